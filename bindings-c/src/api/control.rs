//! Sending to a session, stopping it, and waiting for it.

use midrun::Result;
use midrun::bridge::OnSession;
use midrun::protocol::Operation;

use super::future::{Future, MIDRUN_FOREVER};
use super::operations;
use super::session::Session;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, give, guard, guard_wait};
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

fn send(session: Borrowed<Session>, operation: Operation, disposition: Out<Disposition>) -> Result<()> {
    disposition.set(match session.call(operation)?["disposition"].as_str() {
        Some("started") => Disposition::MIDRUN_STARTED,
        Some("queued") => Disposition::MIDRUN_QUEUED,
        _ => Disposition::MIDRUN_HANDLED,
    });
    Ok(())
}

/// Starts a run, or joins a queue if the session is busy.
/// Options: `streamingBehavior` ("steer", "followUp" or "now"), `images`, `documents`, `messageId`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_submit(
    session: Borrowed<Session>,
    text: Text,
    options: Text,
    disposition: Out<Disposition>,
) -> Status {
    guard(|| send(session, operations::prompt(text, options)?, disposition))
}

/// As midrun_session_submit, with a future that gives the outcome. The option `output`, `{schema, retries?}`, asks for
/// a validated value at "/output".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_prompt(
    session: Borrowed<Session>,
    text: Text,
    options: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || session.start(operations::run(text, options)?))
}

/// Queues a message for the end of the current turn. With the option `now`, it ends that turn at once.
/// Other options: `images`, `documents`, `messageId`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_steer(
    session: Borrowed<Session>,
    text: Text,
    options: Text,
    disposition: Out<Disposition>,
) -> Status {
    guard(|| send(session, operations::steer(text, options)?, disposition))
}

/// Queues a message for when there is no other work. Options: `images`, `documents`, `messageId`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_follow_up(
    session: Borrowed<Session>,
    text: Text,
    options: Text,
    disposition: Out<Disposition>,
) -> Status {
    guard(|| send(session, operations::follow_up(text, options)?, disposition))
}

/// Queues a notice from the program. Options: `deliverAs`, `triggerTurn`, `urgent`, `customType`. `id` is a string.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_send_message(
    session: Borrowed<Session>,
    text: Text,
    options: Text,
    id: Out<*mut Data>,
) -> Status {
    give(id, || session.call(operations::notice(text, options)?).map(Data::from))
}

/// Runs from the transcript and the queues as they stand. The future gives the outcome.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_resume(session: Borrowed<Session>, future: Out<*mut Future>) -> Status {
    give(future, || session.start(Operation::Resume {}))
}

/// Answers a call that waits: `{approve: true, input?}` or `{approve: false, reason?}` for an approval, and `{result}`
/// or `{error}` for an external tool. The future gives the outcome of the next settlement.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_resolve_call(
    session: Borrowed<Session>,
    tool_call_id: Text,
    answer: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || session.start(operations::resolve_call(tool_call_id, answer)?))
}

/// Cancels one running or detached call, and lets the run go on. The future ends with the call.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_stop_call(
    session: Borrowed<Session>,
    tool_call_id: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || session.start(Operation::StopCall { tool_call_id: tool_call_id.string("tool_call_id")? }))
}

/// Stops the run. Queued messages continue in a new one, unless `keep_queued`. The future ends with the stopped run.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_abort(
    session: Borrowed<Session>,
    keep_queued: bool,
    future: Out<*mut Future>,
) -> Status {
    give(future, || session.start(operations::abort(keep_queued)))
}

/// Clears the queues and aborts, as one step. `cleared` is as for midrun_session_clear_queue.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_interrupt(session: Borrowed<Session>, cleared: Out<*mut Data>) -> Status {
    give(cleared, || session.call(Operation::Interrupt {}).map(Data::from))
}

/// Blocks until the session has settled and its listeners have seen every event.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_wait(session: Borrowed<Session>) -> Status {
    guard_wait(|| {
        let session = session.handle()?;
        session.owner.host.check_may_block()?;
        Ok(Future::of_session(&session, Operation::Settled {})?.wait(MIDRUN_FOREVER)?.0)
    })
}

/// As midrun_session_wait, as a future.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_settled(session: Borrowed<Session>, future: Out<*mut Future>) -> Status {
    give(future, || session.start(Operation::Settled {}))
}

/// Summarizes the older part of an idle session's conversation. `instructions` is optional.
/// The future gives `{summary, tokensBefore, ...}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_compact(
    session: Borrowed<Session>,
    instructions: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || session.start(operations::compact(instructions)?))
}

/// Drops that message of the user's and all after it. `message` is `{text, images?, documents?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_rewind(
    session: Borrowed<Session>,
    message_id: Text,
    message: Out<*mut Data>,
) -> Status {
    give(message, || session.call(Operation::Rewind { message_id: message_id.string("message_id")? }).map(Data::from))
}

/// Stops the run and begins an empty conversation. The future gives what was queued.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_new_session(session: Borrowed<Session>, future: Out<*mut Future>) -> Status {
    give(future, || session.start(Operation::NewSession {}))
}

/// Serves one command of the protocol (docs/protocol.md). The future gives the response, also for a refusal.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_request(
    session: Borrowed<Session>,
    command: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || session.start(OnSession::Request { command: command.json("command")? }))
}
