//! A handle to one session of a store, which works from any process.

use std::sync::Arc;

use midrun::Result;
use midrun::bridge::OnStore;
use midrun::protocol::Operation;
use serde_json::{Map, Value};

use super::events::Events;
use super::future::Future;
use super::operations;
use super::store::Store;
use crate::engine::owner::Handle;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, free, give, make, required};
use crate::text::{Name, Text};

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

    fn call(self, future: Out<*mut Future>, operation: impl FnOnce() -> Result<Operation>) -> Status {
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

/// The future gives `{disposition}`, as do those of steer and follow_up.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_submit(
    handle: Borrowed<SessionHandle>,
    text: Text,
    options: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::prompt(text, options))
}

/// Cancelling the future leaves the run alone.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_prompt(
    handle: Borrowed<SessionHandle>,
    text: Text,
    options: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::run(text, options))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_steer(
    handle: Borrowed<SessionHandle>,
    text: Text,
    options: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::steer(text, options))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_follow_up(
    handle: Borrowed<SessionHandle>,
    text: Text,
    options: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::follow_up(text, options))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_send_message(
    handle: Borrowed<SessionHandle>,
    text: Text,
    options: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::notice(text, options))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_resume(handle: Borrowed<SessionHandle>, future: Out<*mut Future>) -> Status {
    handle.call(future, || Ok(Operation::Resume {}))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_resolve_call(
    handle: Borrowed<SessionHandle>,
    tool_call_id: Text,
    answer: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::resolve_call(tool_call_id, answer))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_stop_call(
    handle: Borrowed<SessionHandle>,
    tool_call_id: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || Ok(Operation::StopCall { tool_call_id: tool_call_id.string("tool_call_id")? }))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_abort(
    handle: Borrowed<SessionHandle>,
    keep_queued: bool,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || Ok(operations::abort(keep_queued)))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_interrupt(handle: Borrowed<SessionHandle>, future: Out<*mut Future>) -> Status {
    handle.call(future, || Ok(Operation::Interrupt {}))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_clear_queue(handle: Borrowed<SessionHandle>, future: Out<*mut Future>) -> Status {
    handle.call(future, || Ok(Operation::ClearQueue {}))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_edit_queued(
    handle: Borrowed<SessionHandle>,
    id: Text,
    text: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::edit_queued(id, text))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_move_queued(
    handle: Borrowed<SessionHandle>,
    id: Text,
    queue: Name,
    index: usize,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::move_queued(id, queue, index))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_withdraw_queued(
    handle: Borrowed<SessionHandle>,
    id: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || Ok(Operation::WithdrawQueued { message_id: id.string("id")? }))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_settled(handle: Borrowed<SessionHandle>, future: Out<*mut Future>) -> Status {
    handle.call(future, || Ok(Operation::Settled {}))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_snapshot(handle: Borrowed<SessionHandle>, future: Out<*mut Future>) -> Status {
    handle.call(future, || Ok(Operation::GetSnapshot {}))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_compact(
    handle: Borrowed<SessionHandle>,
    instructions: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::compact(instructions))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_rewind(
    handle: Borrowed<SessionHandle>,
    message_id: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || Ok(Operation::Rewind { message_id: message_id.string("message_id")? }))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_set_system_prompt(
    handle: Borrowed<SessionHandle>,
    text: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || Ok(Operation::SetSystemPrompt { system_prompt: text.string("text")? }))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_remove_tool(
    handle: Borrowed<SessionHandle>,
    name: Name,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || Ok(Operation::RemoveTool { name: name.read("name")?.into() }))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_handle_set_budget(
    handle: Borrowed<SessionHandle>,
    budget: Text,
    future: Out<*mut Future>,
) -> Status {
    handle.call(future, || operations::set_budget(budget))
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
        let (new_id, message_id) = (new_id.string("new_id")?, message_id.optional("message_id")?.map(Into::into));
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
