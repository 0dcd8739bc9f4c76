//! What can be read from a session, also once it is closed.

use midrun::protocol::Operation;

use super::session::Session;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, make};
use crate::value::Data;

fn read(session: Borrowed<Session>, operation: Operation, out: Out<*mut Data>) -> Status {
    make(out, || session.call(operation).map(Data::from))
}

/// The transcript, as an array.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_messages(session: Borrowed<Session>, messages: Out<*mut Data>) -> Status {
    make(messages, || Ok(session.call(Operation::GetMessages {})?["messages"].take().into()))
}

/// `{text}`: the last reply that has any, or null.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_last_assistant_text(session: Borrowed<Session>, last: Out<*mut Data>) -> Status {
    read(session, Operation::GetLastAssistantText {}, last)
}

/// `{model, isStreaming, isCompacting, pendingMessageCount, ...}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_state(session: Borrowed<Session>, state: Out<*mut Data>) -> Status {
    read(session, Operation::GetState {}, state)
}

/// `{steering, followUp, steeringIds, followUpIds}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_queue(session: Borrowed<Session>, queue: Out<*mut Data>) -> Status {
    read(session, Operation::GetQueue {}, queue)
}

/// `{input, output, cacheRead, cacheWrite, totalTokens, cost}`, summed over every request, and the same as
/// `children` for the descendants.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_usage(session: Borrowed<Session>, usage: Out<*mut Data>) -> Status {
    read(session, Operation::GetUsage {}, usage)
}

/// `{userMessages, toolCalls, tokens, contextUsage, ...}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_stats(session: Borrowed<Session>, stats: Out<*mut Data>) -> Status {
    read(session, Operation::GetSessionStats {}, stats)
}

/// The calls that wait, as an array of `{toolCallId, toolName, input, kind, agentId?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_pending_calls(session: Borrowed<Session>, calls: Out<*mut Data>) -> Status {
    make(calls, || Ok(session.call(Operation::GetPendingCalls {})?["pendingCalls"].take().into()))
}

/// The `snapshot` event.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_snapshot(session: Borrowed<Session>, snapshot: Out<*mut Data>) -> Status {
    read(session, Operation::GetSnapshot {}, snapshot)
}
