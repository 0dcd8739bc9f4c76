//! Changing what is queued, and how it is delivered.

use midrun::protocol::Operation;

use super::operations;
use super::session::Session;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, give, guard};
use crate::text::{Name, Text};
use crate::value::Data;

/// Empties both queues. `cleared` is `{steering: [texts], followUp: [texts], images?, documents?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_clear_queue(session: Borrowed<Session>, cleared: Out<*mut Data>) -> Status {
    give(cleared, || session.call(Operation::ClearQueue {}).map(Data::from))
}

/// Replaces the text of a queued message.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_edit_queued(session: Borrowed<Session>, id: Text, text: Text) -> Status {
    guard(|| session.call(operations::edit_queued(id, text)?).map(drop))
}

/// Moves a queued message to "steering", "followUp" or "now". An index past the end puts it last. So does SIZE_MAX,
/// but with it a steer that is moved to "now" keeps its place.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_move_queued(
    session: Borrowed<Session>,
    id: Text,
    queue: Name,
    index: usize,
) -> Status {
    guard(|| session.call(operations::move_queued(id, queue, index)?).map(drop))
}

/// Takes one message back. `withdrawn` is `{text, images?, documents?}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_withdraw_queued(
    session: Borrowed<Session>,
    id: Text,
    withdrawn: Out<*mut Data>,
) -> Status {
    give(withdrawn, || session.call(Operation::WithdrawQueued { message_id: id.string("id")? }).map(Data::from))
}

/// `mode` is "one-at-a-time" or "all".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_steering_mode(session: Borrowed<Session>, mode: Name) -> Status {
    guard(|| session.call(Operation::SetSteeringMode { mode: mode.parse("mode")? }).map(drop))
}

/// `mode` is "one-at-a-time" or "all".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_follow_up_mode(session: Borrowed<Session>, mode: Name) -> Status {
    guard(|| session.call(Operation::SetFollowUpMode { mode: mode.parse("mode")? }).map(drop))
}
