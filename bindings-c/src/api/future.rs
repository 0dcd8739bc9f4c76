//! The end of something that a call has set going.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::bridge::{Call, Called, OnRoot, ROOT};
use midrun::protocol::Operation;
use midrun::{ErrorCode, Result};

use super::callbacks::DoneFn;
use crate::engine::function::{Code, DestroyFn, UserData};
use crate::engine::lifetime::Count;
use crate::engine::owner::{Handle, Owner};
use crate::engine::promise::{Promise, deadline};
use crate::pointer::{Borrowed, Out};
use crate::scope::{self, Doing};
use crate::status::{Status, free, guard, guard_wait, required};
use crate::value::Data;

/// A timeout that never passes.
pub const MIDRUN_FOREVER: i64 = -1;

/// The end of something that is under way. It goes on whether or not its future is kept.
#[derive(Clone)]
pub struct Future {
    owner: Arc<Owner>,
    promise: Arc<Promise>,
    ticket: Option<u64>,
    /// The target of the session that must get on for this to end.
    session: Option<u64>,
}

impl Future {
    pub fn new(owner: &Arc<Owner>, promise: Arc<Promise>) -> Self {
        Self { owner: owner.clone(), promise, ticket: None, session: None }
    }

    fn of_call(owner: &Arc<Owner>, called: Called) -> Self {
        Self { ticket: called.ticket, ..Self::new(owner, owner.promise(called)) }
    }

    pub fn start(Handle { owner, target }: &Handle, operation: impl Into<Call>) -> Result<Self> {
        Ok(Self::of_call(owner, owner.host.call(*target, operation)?))
    }

    pub fn of_session(session: &Handle, operation: impl Into<Call>) -> Result<Self> {
        Ok(Self { session: Some(session.target), ..Self::start(session, operation)? })
    }

    pub fn wait(&self, timeout_ms: i64) -> Result<(Status, Option<&Data>)> {
        if timeout_ms != 0 && !self.promise.has_ended() {
            self.check_not_awaited()?;
        }
        let ended = self.owner.host.wait(&self.promise, deadline(timeout_ms))?;
        Ok(ended.map_or((Status::MIDRUN_PENDING, None), |ended| (ended.status(), ended.value.as_ref())))
    }

    /// A future may be made outside a tool and waited for inside it, so the core is asked again at the wait.
    fn check_not_awaited(&self) -> Result<()> {
        let Some(session) = self.session.filter(|_| !scope::requests().is_empty()) else { return Ok(()) };
        match self.owner.host.call(session, Operation::Settled {}) {
            Err(error) if error.code == ErrorCode::WouldDeadlock => Err(error),
            Err(_) => Ok(()),
            Ok(called) => Self::of_call(&self.owner, called).cancel(),
        }
    }

    fn cancel(&self) -> Result<()> {
        self.ticket.map_or(Ok(()), |ticket| self.owner.host.call(ROOT, OnRoot::Cancel { ticket }).map(drop))
    }
}

/// Blocks until the future ends and gives its status, or MIDRUN_PENDING after `timeout_ms`; 0 only looks. `value` is
/// borrowed from the future. After a failure it is the partial outcome, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_wait(future: Borrowed<Future>, timeout_ms: i64, value: Out<*const Data>) -> Status {
    value.set(std::ptr::null());
    guard_wait(|| {
        let future = required(future.cloned(), "future")?;
        let (status, data) = future.wait(timeout_ms)?;
        value.set(data.map_or(std::ptr::null(), std::ptr::from_ref));
        Ok(status)
    })
}

/// Calls `done` once the future has ended, where listeners are called and never inside this call. The future may be
/// freed meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_then(
    future: Borrowed<Future>,
    done: DoneFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let (Future { owner, promise, .. }, done) = (required(future.cloned(), "future")?, required(done, "done")?);
        let number = owner.register(&owner.listeners, Code::Done, data)?;
        promise.then(move |ended| {
            let (host, hold) = (owner.host.clone(), owner.listeners.hold(Count::Waits));
            owner.host.post(move || {
                if let Some(function) = host.tables.function(number) {
                    function.enter(Doing::Callback, |data| done(data, ended.status(), ended.value.as_ref()));
                }
                host.tables.remove_function(number);
                drop(hold);
            });
        });
        Ok(())
    })
}

/// Gives up on a prompt: withdraws it if it is still queued, and otherwise aborts its run with `keep`. Any other wait
/// ends with MIDRUN_ABORTED, and what it waited for goes on.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_cancel(future: Borrowed<Future>) -> Status {
    guard(|| required(future.cloned(), "future")?.cancel())
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_future_free(future: Option<Box<Future>>) {
    free(future);
}
