//! Where a session's function puts its result. A handle's always gives a future.

use midrun::Result;
use midrun::protocol::Operation;

use crate::api::future::Future;
use crate::api::session::Session;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, give, guard};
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

pub trait ResultPlace {
    /// Performs the operation, and puts its result here.
    fn fill(self, session: Borrowed<Session>, operation: impl FnOnce() -> Result<Operation>) -> Status;
}

impl ResultPlace for () {
    fn fill(self, session: Borrowed<Session>, operation: impl FnOnce() -> Result<Operation>) -> Status {
        guard(|| session.call(operation()?).map(drop))
    }
}

impl ResultPlace for Out<*mut Data> {
    fn fill(self, session: Borrowed<Session>, operation: impl FnOnce() -> Result<Operation>) -> Status {
        give(self, || session.call(operation()?).map(Data::from))
    }
}

impl ResultPlace for Out<*mut Future> {
    fn fill(self, session: Borrowed<Session>, operation: impl FnOnce() -> Result<Operation>) -> Status {
        give(self, || session.start(operation()?))
    }
}

impl ResultPlace for Out<Disposition> {
    fn fill(self, session: Borrowed<Session>, operation: impl FnOnce() -> Result<Operation>) -> Status {
        guard(|| {
            self.set(match session.call(operation()?)?["disposition"].as_str() {
                Some("started") => Disposition::MIDRUN_STARTED,
                Some("queued") => Disposition::MIDRUN_QUEUED,
                _ => Disposition::MIDRUN_HANDLED,
            });
            Ok(())
        })
    }
}
