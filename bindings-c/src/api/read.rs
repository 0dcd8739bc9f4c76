//! What can be read from a session, also once it is closed.

use serde_json::json;

use super::session::{Session, call};
use crate::status::{Status, make};
use crate::value::Data;

fn read(session: Option<&Session>, operation: &str, out: Option<&mut *mut Data>) -> Status {
    make(out, || call(session, json!({"type": operation})).map(Data::from))
}

/// The transcript, as an array.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_messages(session: Option<&Session>, messages: Option<&mut *mut Data>) -> Status {
    make(messages, || Ok(call(session, json!({"type": "get_messages"}))?["messages"].take().into()))
}

/// `{text}`: the last reply that has any, or null.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_last_assistant_text(
    session: Option<&Session>,
    last: Option<&mut *mut Data>,
) -> Status {
    read(session, "get_last_assistant_text", last)
}

/// `{model, isStreaming, isCompacting, pendingMessageCount, ...}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_state(session: Option<&Session>, state: Option<&mut *mut Data>) -> Status {
    read(session, "get_state", state)
}

/// `{steering, followUp, steeringIds, followUpIds}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_queue(session: Option<&Session>, queue: Option<&mut *mut Data>) -> Status {
    read(session, "get_queue", queue)
}

/// `{input, output, cacheRead, cacheWrite, totalTokens, cost}`, summed over every request.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_usage(session: Option<&Session>, usage: Option<&mut *mut Data>) -> Status {
    read(session, "get_usage", usage)
}

/// `{userMessages, toolCalls, tokens, contextUsage, ...}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_stats(session: Option<&Session>, stats: Option<&mut *mut Data>) -> Status {
    read(session, "get_session_stats", stats)
}
