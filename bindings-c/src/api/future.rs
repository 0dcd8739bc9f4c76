//! The end of something that a call has set going.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::bridge::ROOT;
use midrun::{ErrorCode, Result};
use serde_json::{Value, json};

use crate::engine::function::{Code, DestroyFn, DoneFn, UserData};
use crate::engine::handle::Handle;
use crate::engine::promise::{Promise, deadline};
use crate::engine::scope;
use crate::status::{Status, free, guard, guard_wait, required, set};
use crate::value::Data;

/// A timeout that never passes.
pub const MIDRUN_FOREVER: i64 = -1;

/// The end of something that is under way. It goes on whether or not its future is kept.
pub struct Future {
    promise: Arc<Promise>,
    ticket: Option<u64>,
    /// The target of the session that must get on for this to end.
    session: Option<u64>,
}

impl Future {
    pub fn new(promise: Arc<Promise>, ticket: Option<u64>) -> Self {
        Self { promise, ticket, session: None }
    }

    pub fn start(handle: &Handle, operation: Value) -> Result<Self> {
        handle.start(operation).map(|(promise, ticket)| Self::new(promise, ticket))
    }

    pub fn of_session(session: &Handle, operation: Value) -> Result<Self> {
        Ok(Self { session: Some(session.target), ..Self::start(session, operation)? })
    }

    pub fn wait(&self, timeout_ms: i64) -> Result<(Status, Option<&Data>)> {
        if timeout_ms != 0 && self.promise.ended().is_none() {
            self.check_not_awaited()?;
        }
        let ended = self.promise.wait(deadline(timeout_ms))?;
        Ok(ended.map_or((Status::MIDRUN_PENDING, None), |ended| (ended.status(), ended.value.as_ref())))
    }

    /// A future may be made outside a tool and waited for inside it, so the core is asked again at the wait.
    fn check_not_awaited(&self) -> Result<()> {
        let Some(session) = self.session.filter(|_| !scope::requests().is_empty()) else { return Ok(()) };
        let owner = &self.promise.owner;
        match owner.host.call(session, json!({"type": "settled"})) {
            Err(error) if error.code == ErrorCode::WouldDeadlock => Err(error),
            asked => {
                let ticket = asked.ok().and_then(|called| called.ticket);
                ticket.inspect(|&ticket| owner.host.expect_ticket(ticket, Promise::new(owner)));
                self.cancel(ticket)
            }
        }
    }

    fn cancel(&self, ticket: Option<u64>) -> Result<()> {
        let Some(ticket) = ticket else { return Ok(()) };
        self.promise.owner.host.call(ROOT, json!({"type": "cancel", "ticket": ticket})).map(drop)
    }
}

/// Blocks until the future ends and gives its status, or MIDRUN_PENDING after `timeout_ms`; 0 only looks. `value` is
/// borrowed from the future. After a failure it is the partial outcome, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_wait(
    future: Option<&Future>,
    timeout_ms: i64,
    mut value: Option<&mut *const Data>,
) -> Status {
    set(value.as_deref_mut(), std::ptr::null());
    guard_wait(|| {
        let (status, data) = required(future, "future")?.wait(timeout_ms)?;
        set(value, data.map_or(std::ptr::null(), std::ptr::from_ref));
        Ok(status)
    })
}

/// Calls `done` once the future has ended, where listeners are called and never inside this call. The future may be
/// freed meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_then(
    future: Option<&Future>,
    done: DoneFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let promise = required(future, "future")?.promise.clone();
        promise.then(promise.owner.register(Code::Done(required(done, "done")?), data)?);
        Ok(())
    })
}

/// Gives up on a prompt: withdraws it if it is still queued, and otherwise aborts its run with `keep`. Any other wait
/// for a session or an agent ends with MIDRUN_ABORTED, and what it waited for goes on.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_cancel(future: Option<&Future>) -> Status {
    guard(|| required(future, "future").and_then(|future| future.cancel(future.ticket)))
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_free(future: Option<Box<Future>>) {
    free(future);
}
