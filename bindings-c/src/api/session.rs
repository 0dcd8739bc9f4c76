//! Opening a session, fitting it into an event loop, and ending it.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::Result;
use midrun::bridge::{Call, OnRoot, OnSession, ROOT};
use serde_json::Value;

use super::callbacks::{Attached, Attachment};
use super::future::Future;
use super::open::{free_opened, open};
use super::supervisor::Supervisor;
use crate::engine::function::{DestroyFn, UserData};
use crate::engine::host::{Host, WakeFn};
use crate::engine::owner::Handle;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, free, give, guard, make, required};
use crate::text::Text;

/// A conversation with its queues, tools and listeners.
#[derive(Clone)]
pub struct Session {
    pub(crate) handle: Arc<Handle>,
    /// A child's session belongs to its supervisor.
    pub(crate) is_child: bool,
}

impl Borrowed<Session> {
    pub fn handle(self) -> Result<Arc<Handle>> {
        Ok(required(self.cloned(), "session")?.handle)
    }

    pub fn call(self, operation: impl Into<Call>) -> Result<Value> {
        self.handle()?.call(operation)
    }

    pub fn start(self, operation: impl Into<Call>) -> Result<Future> {
        Future::of_session(&*self.handle()?, operation)
    }
}

/// A session with a supervisor shares its host. `opening` is what a store's function was given.
pub fn open_session(
    own_host: impl FnOnce() -> Arc<Host>,
    options: Text,
    supervisor: Borrowed<Supervisor>,
    attached: Attached,
    opening: Option<u64>,
) -> Result<Session> {
    let supervisor = supervisor.handle().ok();
    let host = supervisor.as_ref().map_or_else(own_host, |supervisor| supervisor.owner.host.clone());
    let supervisor = supervisor.as_ref().map(|supervisor| supervisor.target);
    let handle = open(host, ROOT, |offer| {
        Ok(OnRoot::OpenSession { options: offer.options(options, attached)?, supervisor, opening })
    })?;
    Ok(Session { handle, is_child: false })
}

/// Opens a session. `options` is a JSON object (docs/options.md), or MIDRUN_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_new(options: Text, session: Out<*mut Session>) -> Status {
    // SAFETY: there are no attachments.
    unsafe { midrun_session_new_with(options, Borrowed::NULL, std::ptr::null(), 0, session) }
}

/// As midrun_session_new, with a supervisor that its model may delegate to (or NULL), and functions for its options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_session_new_with(
    options: Text,
    supervisor: Borrowed<Supervisor>,
    attachments: *const Attachment,
    count: usize,
    session: Out<*mut Session>,
) -> Status {
    // SAFETY: the caller passes `count` attachments.
    let attached = unsafe { Attached::new(attachments, count) };
    make(session, || open_session(Host::new, options, supervisor, attached, None))
}

/// A new session with the conversation up to and including that message, or with MIDRUN_NONE all of it. It inherits
/// the tools, the handlers and the options, which `options` outrank. The two share those functions and the wake
/// callback, so their destructors run only when both have been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_session_fork(
    session: Borrowed<Session>,
    message_id: Text,
    options: Text,
    attachments: *const Attachment,
    count: usize,
    fork: Out<*mut Session>,
) -> Status {
    // SAFETY: the caller passes `count` attachments.
    let attached = unsafe { Attached::new(attachments, count) };
    make(fork, || {
        let (original, message_id) = (session.handle()?, message_id.optional_string("message_id")?);
        let handle = open(original.owner.host.clone(), original.target, |offer| {
            Ok(OnSession::ForkSession { message_id, options: offer.options(options, attached)? })
        })?;
        handle.owner.inherit(&original.owner);
        Ok(Session { handle, is_child: false })
    })
}

/// From now on callbacks run only inside midrun_session_dispatch, and `wake` says when to call that. NULL goes back to
/// midrun's threads. A supervisor, its children and the sessions that it was given to share one wake callback.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_wake(
    session: Borrowed<Session>,
    wake: WakeFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| session.handle().map(|handle| handle.owner.host.set_wake(wake, data)))
}

/// Runs the callbacks that are due, on this thread. If more are due afterwards, the wake callback is called again.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_dispatch(session: Borrowed<Session>) -> Status {
    guard(|| session.handle()?.owner.host.dispatch())
}

/// Aborts with `keep` and runs the `session_shutdown` handlers. Messages and queues stay readable.
/// The future gives `{unfinishedHandlers}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_close(session: Borrowed<Session>, future: Out<*mut Future>) -> Status {
    give(future, || session.start(OnSession::Close {}))
}

/// Closes the session, waits for its callbacks to return, and runs their destructors. From one of those callbacks it
/// returns at once, no more of them start, and the rest follows. For a child's session it only frees the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_session_free(session: *mut Session) {
    // SAFETY: the caller passes NULL or a session that it owns, which `make` boxed.
    unsafe {
        if session.as_ref().is_some_and(|session| session.is_child) {
            return free(Some(Box::from_raw(session)));
        }
        free_opened(session, |session| &session.handle, || OnSession::Close {}.into());
    }
}
