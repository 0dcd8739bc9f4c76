//! What a running tool, handler, command, model or setup function can do with its call.

use midrun::bridge::Answer;
use midrun::{Error, ErrorCode, Result};
use serde_json::Value;

use super::future::Future;
use super::session::Session;
use crate::engine::call::Call;
use crate::status::{Status, free, guard, guard_read, invalid, make, required};
use crate::text::Text;
use crate::value::Data;

/// An answer that cannot be read fails the call: taken for no answer, it would let through what a handler blocks.
fn finish(call: Option<&Call>, answer: impl FnOnce() -> Result<Answer>) -> Status {
    guard(|| {
        let open = required(call, "call")?.0.clone();
        answer().map(|answer| open.finish(answer)).inspect_err(|error| open.finish(Err(error.message.clone())))
    })
}

fn update(call: Option<&Call>, value: Value) -> Result<()> {
    let sent = required(call, "call")?.0.update(value);
    sent.then_some(()).ok_or_else(|| Error::new(ErrorCode::Aborted, "the call is over"))
}

/// Answers with text. Only a call's first answer counts, and none after its cancellation.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_return(call: Option<&Call>, text: Text) -> Status {
    finish(call, || Ok(Ok(text.read("text")?.into())))
}

/// Answers with JSON: a handler's answer, or a tool's data, content blocks or `{content, details?, isError?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_return_json(call: Option<&Call>, json: Text) -> Status {
    finish(call, || json.json("json").map(Ok))
}

/// Fails the call, as a throw does in other languages.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_fail(call: Option<&Call>, message: Text) -> Status {
    finish(call, || Ok(Err(message.read("message")?.into())))
}

/// Sends a tool's progress, or a piece of a model's text. MIDRUN_ABORTED says that the call is over.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_update(call: Option<&Call>, text: Text) -> Status {
    guard(|| update(call, text.read("text")?.into()))
}

/// As midrun_call_update, for anything that a tool may return, or any delta of a model.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_update_json(call: Option<&Call>, json: Text) -> Status {
    guard(|| update(call, json.json("json")?))
}

/// True once nobody waits for the answer: the call was cancelled, or has been answered.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_is_cancelled(call: Option<&Call>) -> bool {
    guard_read(|| call.map(|call| midrun::check_process().is_err() || call.0.is_cancelled()))
}

/// A future that ends with `true` when the call is cancelled, or with `false` when it is answered first.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_cancelled(call: Option<&Call>, future: Option<&mut *mut Future>) -> Status {
    make(future, || Ok(Future::new(required(call, "call")?.0.cancelled.clone(), None)))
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

/// In a setup function, whose input is the agent's record: a handle to the child's session.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_child(call: Option<&Call>, session: Option<&mut *mut Session>) -> Status {
    make(session, || {
        let child = required(call, "call")?.0.child.clone();
        Ok(Session { handle: child.ok_or_else(|| invalid("only a setup function has a child"))?, is_child: true })
    })
}

/// Keeps the call open, and its input valid, after the function has returned, to answer later from any thread.
/// Commands and input handlers must answer before they return.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_keep(call: Option<&Call>) -> Option<Box<Call>> {
    call.cloned().map(Box::new)
}

/// Lets go of a call that was kept. If it has no answer by then, it is answered with nothing.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_call_free(call: Option<Box<Call>>) {
    free(call);
}
