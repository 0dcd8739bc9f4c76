//! What a running tool, handler, command, model or setup function can do with its call.

use std::sync::atomic::Ordering;

use midrun::bridge::Answer;
use midrun::{Error, ErrorCode, Result};
use serde_json::Value;

use super::future::Future;
use super::session::Session;
use crate::engine::call::Call;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, free, guard, guard_read, invalid, make, required};
use crate::text::Text;
use crate::value::Data;

/// An answer that cannot be read fails the call: taken for no answer, it would let through what a handler blocks.
fn finish(call: Borrowed<Call>, answer: impl FnOnce() -> Result<Answer>) -> Status {
    guard(|| {
        let open = required(call.cloned(), "call")?.0;
        answer().map(|answer| open.finish(answer)).inspect_err(|error| open.finish(Err(error.message.clone())))
    })
}

fn update(call: Borrowed<Call>, value: Value) -> Result<()> {
    let sent = required(call.cloned(), "call")?.0.update(value);
    sent.then_some(()).ok_or_else(|| Error::new(ErrorCode::Aborted, "the call is over"))
}

/// Answers with text. Only a call's first answer counts. After a cancellation only a tool's does, within `abortGraceMs`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_return(call: Borrowed<Call>, text: Text) -> Status {
    finish(call, || Ok(Ok(text.read("text")?.into())))
}

/// Answers with JSON: a handler's answer, or a tool's data,
/// content blocks or `{content, details?, isError?, terminate?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_return_json(call: Borrowed<Call>, json: Text) -> Status {
    finish(call, || json.result("json").map(Ok))
}

/// Fails the call, as a throw does in other languages.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_fail(call: Borrowed<Call>, message: Text) -> Status {
    finish(call, || Ok(Err(message.read("message")?.into())))
}

/// Sends a tool's progress, or a piece of a model's text. MIDRUN_ABORTED says that the call is over. It waits
/// while listeners are far behind, except on the thread that calls them.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_update(call: Borrowed<Call>, text: Text) -> Status {
    guard(|| update(call, text.read("text")?.into()))
}

/// As midrun_call_update, for anything that a tool may return, or any delta of a model.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_update_json(call: Borrowed<Call>, json: Text) -> Status {
    guard(|| update(call, json.json("json")?))
}

/// True once nobody waits for the answer: the call was cancelled, or has been answered.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_is_cancelled(call: Borrowed<Call>) -> bool {
    guard_read(|| call.cloned().map(|call| midrun::check_process().is_err() || call.0.is_cancelled()))
}

/// A future that ends with `true` when the call is cancelled, or with `false` when it is answered first.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_cancelled(call: Borrowed<Call>, future: Out<*mut Future>) -> Status {
    make(future, || required(call.cloned(), "call").map(|Call(call)| Future::new(&call.owner, call.cancelled.clone())))
}

/// The input that the function was given, for as long as the call is kept.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_input(call: Option<&Call>) -> Option<&Data> {
    call.map(|call| &call.0.input)
}

/// The id of the model's tool call, or MIDRUN_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_tool_call_id(call: Option<&Call>) -> Text {
    guard_read(|| call?.0.tool_call_id.as_deref().map(Text::lend))
}

/// In a tool: the id of its session, which in a store is the id that a handle names. Otherwise MIDRUN_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_session_id(call: Option<&Call>) -> Text {
    guard_read(|| call?.0.session_id.as_deref().map(Text::lend))
}

/// In a tool of a stored session: that session's metadata. Otherwise it is empty. It is valid as long as the call.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_metadata(call: Option<&Call>) -> Option<&Data> {
    call.map(|call| &call.0.metadata)
}

/// In a setup function, whose input is the agent's record: a handle to the child's session.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_child(call: Borrowed<Call>, session: Out<*mut Session>) -> Status {
    make(session, || {
        let child = required(call.cloned(), "call")?.0.session.clone();
        Ok(Session { handle: child.ok_or_else(|| invalid("only a setup function has a child"))?, is_child: true })
    })
}

/// Keeps the call open, and its input valid, after the function has returned, to answer later from any thread.
/// Commands and input handlers must answer before they return.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_keep(call: Borrowed<Call>) -> Option<Box<Call>> {
    call.cloned().inspect(|call| call.0.was_kept.store(true, Ordering::Release)).map(Box::new)
}

/// Lets go of a call that was kept. If it has no answer by then, a `tool_call`, `tool_result`, `before_request` or
/// `context` handler has failed, and any other function has answered with nothing.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_free(call: Option<Box<Call>>) {
    free(call);
}
