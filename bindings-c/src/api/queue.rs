//! Changing what is queued, and how it is delivered.

use serde_json::json;

use super::session::{Session, call};
use crate::status::{Status, give, guard};
use crate::text::{Name, Text};
use crate::value::Data;

/// Empties both queues. `cleared` is `{steering: [texts], followUp: [texts], images?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_clear_queue(session: Option<&Session>, cleared: Option<&mut *mut Data>) -> Status {
    give(cleared, || call(session, json!({"type": "clear_queue"})).map(Data::from))
}

/// Replaces the text of a queued message.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_edit_queued(session: Option<&Session>, id: Text, text: Text) -> Status {
    guard(|| {
        let operation = json!({"type": "edit_queued", "messageId": id.read("id")?, "message": text.read("text")?});
        call(session, operation).map(drop)
    })
}

/// Moves a queued message to "steering" or "followUp". An index past the end, such as SIZE_MAX, puts it last.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_move_queued(session: Option<&Session>, id: Text, queue: Name, index: usize) -> Status {
    guard(|| {
        let (id, queue) = (id.read("id")?, queue.read("queue")?);
        call(session, json!({"type": "move_queued", "messageId": id, "queue": queue, "index": index})).map(drop)
    })
}

/// Takes one message back. `withdrawn` is `{text, images?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_withdraw_queued(
    session: Option<&Session>,
    id: Text,
    withdrawn: Option<&mut *mut Data>,
) -> Status {
    give(withdrawn, || call(session, json!({"type": "withdraw_queued", "messageId": id.read("id")?})).map(Data::from))
}

/// `mode` is "one-at-a-time" or "all".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_steering_mode(session: Option<&Session>, mode: Name) -> Status {
    guard(|| call(session, json!({"type": "set_steering_mode", "mode": mode.read("mode")?})).map(drop))
}

/// `mode` is "one-at-a-time" or "all".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_follow_up_mode(session: Option<&Session>, mode: Name) -> Status {
    guard(|| call(session, json!({"type": "set_follow_up_mode", "mode": mode.read("mode")?})).map(drop))
}
