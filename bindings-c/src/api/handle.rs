//! A handle to one session of a store, which works from any process.

use std::sync::Arc;

use midrun::Result;
use midrun::bridge::OnStore;
use midrun::protocol::Operation;
use serde_json::{Map, Value};

use super::events::Events;
use super::future::Future;
use super::store::Store;
use crate::engine::owner::Handle;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, free, give, make, required};
use crate::text::Text;

/// Names a session of a store. Each function takes what the midrun_session_ function of its name does, and its future
/// gives what that one would, once the effect is durable. Calls keep their order, waited for or not.
#[derive(Clone)]
pub struct SessionHandle {
    store: Arc<Handle>,
    id: String,
    metadata: Option<Map<String, Value>>,
    request_id: Option<String>,
}

impl Borrowed<SessionHandle> {
    fn get(self) -> Result<SessionHandle> {
        required(self.cloned(), "handle")
    }

    pub fn call(self, future: Out<*mut Future>, operation: impl FnOnce() -> Result<Operation>) -> Status {
        give(future, || {
            let SessionHandle { store, id, metadata, request_id } = self.get()?;
            Future::start(&store, OnStore::Call { id, metadata, request_id, trace: None, operation: operation()? })
        })
    }
}

/// A handle to the session with that id. The first write creates it, with `metadata`, an optional JSON object. If the
/// session exists and differs in one of those keys, every call fails with MIDRUN_METADATA_MISMATCH.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_store_get(
    store: Borrowed<Store>,
    id: Text,
    metadata: Text,
    handle: Out<*mut SessionHandle>,
) -> Status {
    make(handle, || {
        let (id, metadata) = (id.string("id")?, Some(metadata.options("metadata")?));
        Ok(SessionHandle { store: store.handle()?, id, metadata, request_id: None })
    })
}

/// A second handle, for one call with this request id. Repeating that call gives its first answer.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_with_request_id(
    handle: Borrowed<SessionHandle>,
    request_id: Text,
    second: Out<*mut SessionHandle>,
) -> Status {
    make(second, || Ok(SessionHandle { request_id: Some(request_id.string("request_id")?), ..handle.get()? }))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_snapshot(handle: Borrowed<SessionHandle>, future: Out<*mut Future>) -> Status {
    handle.call(future, || Ok(Operation::GetSnapshot {}))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_request(
    handle: Borrowed<SessionHandle>,
    command: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || {
        let (SessionHandle { store, id, metadata, request_id }, command) = (handle.get()?, command.json("command")?);
        Future::start(&store, OnStore::Request { id, metadata, request_id, trace: None, command })
    })
}

/// Makes the session `new_id` of the conversation up to and including that message, or with MIDRUN_NONE all of it.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_fork(
    handle: Borrowed<SessionHandle>,
    new_id: Text,
    message_id: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || {
        let SessionHandle { store, id, metadata, request_id } = handle.get()?;
        let (new_id, message_id) = (new_id.string("new_id")?, message_id.optional_string("message_id")?);
        Future::start(&store, OnStore::Fork { id, metadata, request_id, new_id, message_id })
    })
}

/// Starts to collect the session's events, from a `snapshot` on. Another snapshot follows any gap.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_events(handle: Borrowed<SessionHandle>, events: Out<*mut Events>) -> Status {
    make(events, || {
        let SessionHandle { store, id, metadata, .. } = handle.get()?;
        Events::open(&store, OnStore::Events { id, metadata })
    })
}

/// Frees the handle. The session stays.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_free(handle: Option<Box<SessionHandle>>) {
    free(handle);
}
