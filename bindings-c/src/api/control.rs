//! The controls that only a session in this process has.

use midrun::bridge::OnSession;
use midrun::protocol::Operation;

use super::future::{Future, MIDRUN_FOREVER};
use super::session::Session;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, give, guard, guard_wait};
use crate::text::{Name, Text};

/// Blocks until the session has settled and its listeners have seen every event.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_wait(session: Borrowed<Session>) -> Status {
    guard_wait(|| {
        let session = session.handle()?;
        session.owner.host.check_may_block()?;
        Ok(Future::of_session(&session, Operation::Settled {})?.wait(MIDRUN_FOREVER)?.0)
    })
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
