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

/// `{input, output, cacheRead, cacheWrite, totalTokens, cost}`, summed over every request.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_usage(session: Borrowed<Session>, usage: Out<*mut Data>) -> Status {
    read(session, Operation::GetUsage {}, usage)
}

/// `{userMessages, toolCalls, tokens, contextUsage, ...}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_stats(session: Borrowed<Session>, stats: Out<*mut Data>) -> Status {
    read(session, Operation::GetSessionStats {}, stats)
}
