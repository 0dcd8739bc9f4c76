//! Sending to a session, stopping it, and waiting for it.

use midrun::{Error, ErrorCode, Result};
use serde_json::{Map, Value, json};

use super::future::{Future, MIDRUN_FOREVER};
use super::session::{Session, call, handle, start};
use crate::status::{Status, give, guard, guard_wait, set};
use crate::text::Text;
use crate::value::Data;

/// What became of a message at the call.
#[repr(C)]
#[allow(non_camel_case_types)]
pub enum Disposition {
    MIDRUN_STARTED = 0,
    MIDRUN_QUEUED = 1,
    /// A command or an input handler took it.
    MIDRUN_HANDLED = 2,
}

/// The text joined with its options, which may be `images`, `messageId` and the `others`.
fn message(text: Text, options: Text, others: &[&str]) -> Result<Map<String, Value>> {
    let mut fields = options.options("options")?;
    let known = [&["images", "messageId"], others].concat();
    if let Some(unknown) = fields.keys().find(|name| !known.contains(&name.as_str())) {
        let why = format!("unknown option `{unknown:.100}`, expected one of: {}", known.join(", "));
        return Err(Error::new(ErrorCode::InvalidOptions, why));
    }
    fields.insert("message".into(), text.read("text")?.into());
    Ok(fields)
}

fn send(session: Option<&Session>, kind: &str, mut fields: Map<String, Value>) -> Result<Disposition> {
    fields.insert("type".into(), kind.into());
    Ok(match call(session, fields.into())?["disposition"].as_str() {
        Some("started") => Disposition::MIDRUN_STARTED,
        Some("queued") => Disposition::MIDRUN_QUEUED,
        _ => Disposition::MIDRUN_HANDLED,
    })
}

/// Starts a run, or joins a queue if the session is busy. Options: `streamingBehavior`, `images`, `messageId`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_submit(
    session: Option<&Session>,
    text: Text,
    options: Text,
    disposition: Option<&mut Disposition>,
) -> Status {
    guard(|| send(session, "prompt", message(text, options, &["streamingBehavior"])?).map(|got| set(disposition, got)))
}

/// As midrun_session_submit, with a future that gives the outcome. The option `output`, `{schema, retries?}`, asks for
/// a validated value at "/output".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_prompt(
    session: Option<&Session>,
    text: Text,
    options: Text,
    future: Option<&mut *mut Future>,
) -> Status {
    give(future, || {
        let mut input = message(text, options, &["streamingBehavior", "output"])?;
        let mut operation = json!({"type": "run", "output": input.remove("output")});
        operation["input"] = input.into();
        start(session, operation)
    })
}

/// Queues a message for the end of the current turn. Options: `images`, `messageId`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_steer(
    session: Option<&Session>,
    text: Text,
    options: Text,
    disposition: Option<&mut Disposition>,
) -> Status {
    guard(|| send(session, "steer", message(text, options, &[])?).map(|got| set(disposition, got)))
}

/// Queues a message for when there is no other work. Options: `images`, `messageId`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_follow_up(
    session: Option<&Session>,
    text: Text,
    options: Text,
    disposition: Option<&mut Disposition>,
) -> Status {
    guard(|| send(session, "follow_up", message(text, options, &[])?).map(|got| set(disposition, got)))
}

/// Queues a notice from the program. Options: `deliverAs`, `triggerTurn`, `urgent`, `customType`. `id` is a string.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_send_message(
    session: Option<&Session>,
    text: Text,
    options: Text,
    id: Option<&mut *mut Data>,
) -> Status {
    give(id, || {
        let mut notice = Value::from(options.options("options")?);
        (notice["type"], notice["text"]) = ("send_message".into(), text.read("text")?.into());
        call(session, notice).map(Data::from)
    })
}

/// Runs from the transcript and the queues as they stand. The future gives the outcome.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_resume(session: Option<&Session>, future: Option<&mut *mut Future>) -> Status {
    give(future, || start(session, json!({"type": "resume"})))
}

/// Stops the run. Queued messages continue in a new one, unless `keep_queued`. The future ends with the stopped run.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_abort(
    session: Option<&Session>,
    keep_queued: bool,
    future: Option<&mut *mut Future>,
) -> Status {
    give(future, || start(session, json!({"type": "abort", "queued": keep_queued.then_some("keep")})))
}

/// Clears the queues and aborts, as one step. `cleared` is as for midrun_session_clear_queue.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_interrupt(session: Option<&Session>, cleared: Option<&mut *mut Data>) -> Status {
    give(cleared, || call(session, json!({"type": "interrupt"})).map(Data::from))
}

/// Blocks until the session has settled and its listeners have seen every event.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_wait(session: Option<&Session>) -> Status {
    guard_wait(|| {
        handle(session)?.owner.host.check_may_block()?;
        Ok(start(session, json!({"type": "settled"}))?.wait(MIDRUN_FOREVER)?.0)
    })
}

/// As midrun_session_wait, as a future.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_settled(session: Option<&Session>, future: Option<&mut *mut Future>) -> Status {
    give(future, || start(session, json!({"type": "settled"})))
}

/// Summarizes the older part of an idle session's conversation. `instructions` is optional.
/// The future gives `{summary, tokensBefore, ...}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_compact(
    session: Option<&Session>,
    instructions: Text,
    future: Option<&mut *mut Future>,
) -> Status {
    give(future, || {
        start(session, json!({"type": "compact", "customInstructions": instructions.optional("instructions")?}))
    })
}

/// Stops the run and begins an empty conversation. The future gives what was queued.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_new_session(session: Option<&Session>, future: Option<&mut *mut Future>) -> Status {
    give(future, || start(session, json!({"type": "new_session"})))
}

/// Serves one command of the protocol (docs/protocol.md). The future gives the response, also for a refusal.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_request(
    session: Option<&Session>,
    command: Text,
    future: Option<&mut *mut Future>,
) -> Status {
    give(future, || start(session, json!({"type": "request", "command": command.json("command")?})))
}
