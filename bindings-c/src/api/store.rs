//! A store of sessions by id, and a worker's part in it.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::Result;
use midrun::bridge::{OnRoot, OnStore, ROOT};
use midrun::protocol::Operation;

use super::callbacks::{Attached, Attachment, RunFn};
use super::future::Future;
use super::open::{free_opened, open};
use super::session::{Session, open_session};
use super::supervisor::Supervisor;
use crate::engine::call::{Call, Role, answering};
use crate::engine::function::{DestroyFn, UserData};
use crate::engine::host::{Host, WakeFn};
use crate::engine::lifetime::Count;
use crate::engine::owner::Handle;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, give, guard, invalid, make, required};
use crate::text::Text;

/// Holds sessions by id, in a folder or in Postgres.
#[derive(Clone)]
pub struct Store {
    handle: Arc<Handle>,
}

/// A session that a worker has open. Dropping this frees it.
struct Lent(*mut Session);

// SAFETY: a session may be used and freed on any thread.
unsafe impl Send for Lent {}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: it was boxed for this, and C only borrows it. Its store closes it: a close of ours would abort work
        // that another worker is to go on with.
        unsafe { free_opened(self.0, |session| &session.handle, || Operation::Settled {}.into()) }
    }
}

impl Borrowed<Store> {
    pub fn handle(self) -> Result<Arc<Handle>> {
        Ok(required(self.cloned(), "store")?.handle)
    }

    fn start(self, operation: OnStore) -> Result<Future> {
        Future::start(&*self.handle()?, operation)
    }
}

/// The store has closed a session. Freeing the store waits for that session's destructors.
fn free_closed(_: *mut c_void, Call(call): &Call) {
    let closed = call.input.tree()["opening"].as_u64().and_then(|number| call.owner.sessions.lock().remove(&number));
    if let Some((session, _lent)) = closed {
        session.remains.lock().push(Box::new(call.owner.listeners.hold(Count::Waits)));
    }
}

/// Opens a store. `location` is a folder or a postgresql:// URL, and `options` a JSON object (docs/server.md).
/// With `open_session` this process is a worker: that function is given `{id, metadata}` each time that a session is
/// to run here, and calls midrun_call_open_session. With NULL it is only a client.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_new(
    location: Text,
    options: Text,
    open_session: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    store: Out<*mut Store>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    make(store, || {
        let (location, options) = (location.string("location")?, options.options("options")?.into());
        let handle = open(Host::new(), ROOT, |offer| {
            let open = open_session.map(|_| offer.function(Role::Gate, open_session, data)).transpose()?;
            let close = answering(&offer.owner, Role::Plain, free_closed);
            let close = Some(offer.add(offer.owner.functions.clone(), close, UserData::none())?);
            Ok(OnRoot::OpenStore { location, options, open, close })
        })?;
        Ok(Store { handle })
    })
}

/// In a store's `open_session` function: opens that session, as midrun_session_new_with does. Give it its tools and
/// handlers before the call ends. The store frees it, so `session` is valid until its callbacks' destructors have run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_call_open_session(
    call: Borrowed<Call>,
    options: Text,
    supervisor: Borrowed<Supervisor>,
    attachments: *const Attachment,
    count: usize,
    session: Out<*const Session>,
) -> Status {
    // SAFETY: the caller passes `count` attachments.
    let attached = unsafe { Attached::new(attachments, count) };
    session.set(std::ptr::null());
    guard(|| {
        let Call(call) = required(call.cloned(), "call")?;
        let opening = call.input.tree()["opening"].as_u64().filter(|_| call.tool_call_id.is_none());
        let number = opening.ok_or_else(|| invalid("only a store's open_session function can open a session"))?;
        if call.owner.sessions.lock().contains_key(&number) {
            return Err(invalid("this call has opened its session already"));
        }
        let opened = open_session(|| call.owner.host.clone(), options, supervisor, attached, opening)?;
        let (owner, lent) = (opened.handle.owner.clone(), Lent(Box::into_raw(Box::new(opened))));
        session.set(lent.0);
        call.owner.sessions.lock().insert(number, (owner, Box::new(lent)));
        Ok(())
    })
}

/// A future that ends when the store has connected, or with MIDRUN_STORE. Other calls need not wait for it.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_ready(store: Borrowed<Store>, future: Out<*mut Future>) -> Status {
    make(future, || store.start(OnStore::Ready {}))
}

/// The future gives an array of `{id, metadata, status, updatedAt}`, newest first.
/// Options: `metadata`, `limit`, `after`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_list(store: Borrowed<Store>, options: Text, future: Out<*mut Future>) -> Status {
    make(future, || store.start(OnStore::List(options.typed_options("options")?)))
}

/// Stops a session and removes it, if it has that `metadata`, which is optional. The future gives whether it existed.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_delete(
    store: Borrowed<Store>,
    id: Text,
    metadata: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || {
        store.start(OnStore::Delete { id: id.string("id")?, metadata: Some(metadata.options("metadata")?) })
    })
}

/// As midrun_session_set_wake, for the store and for those of its sessions that have no supervisor.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_set_wake(
    store: Borrowed<Store>,
    wake: WakeFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| store.handle().map(|handle| handle.owner.host.set_wake(wake, data)))
}

/// As midrun_session_dispatch.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_dispatch(store: Borrowed<Store>) -> Status {
    guard(|| store.handle()?.owner.host.dispatch())
}

/// Hands over: running calls get `drainMs` to end, and another worker goes on with the work.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_close(store: Borrowed<Store>, future: Out<*mut Future>) -> Status {
    give(future, || store.start(OnStore::Close {}))
}

/// As midrun_session_free, for the store's callbacks and those of the sessions that it opened.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_store_free(store: *mut Store) {
    // SAFETY: the caller passes NULL or a store that it owns, which `make` boxed.
    unsafe { free_opened(store, |store| &store.handle, || OnStore::Close {}.into()) }
}
