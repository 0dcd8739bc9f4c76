//! A result that comes later, for threads that wait and for functions that are to be told.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use midrun::{Error, Result};
use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use super::owner::Owner;
use crate::status::{Status, report};
use crate::value::Data;

pub struct Promise {
    pub owner: Arc<Owner>,
    ended: OnceLock<Ended>,
    /// The functions to tell. Its lock also orders them, and the waiters, against the end.
    told: Mutex<Vec<u64>>,
    changed: Condvar,
}

pub struct Ended {
    error: Option<Error>,
    /// With an error, the partial outcome if there is one.
    pub value: Option<Data>,
}

impl Ended {
    pub fn status(&self) -> Status {
        self.error.as_ref().map_or(Status::MIDRUN_OK, report)
    }
}

impl Promise {
    pub fn new(owner: &Arc<Owner>) -> Arc<Self> {
        Arc::new(Self { owner: owner.clone(), ended: OnceLock::new(), told: Mutex::default(), changed: Condvar::new() })
    }

    pub fn ended(&self) -> Option<&Ended> {
        self.ended.get()
    }

    /// Only the first result counts.
    pub fn resolve(self: &Arc<Self>, result: Result<Value>) {
        let ended = match result {
            Ok(value) => Ended { error: None, value: Some(value.into()) },
            Err(mut error) => {
                let partial = error.outcome.take().and_then(|outcome| serde_json::to_value(outcome).ok());
                Ended { error: Some(error), value: partial.map(Data::from) }
            }
        };
        let mut told = self.told.lock();
        let _ = self.ended.set(ended);
        let functions = std::mem::take(&mut *told);
        drop(told);
        self.changed.notify_all();
        functions.into_iter().for_each(|function| self.owner.host.tell(function, self.clone()));
    }

    pub fn then(self: &Arc<Self>, function: u64) {
        let mut told = self.told.lock();
        if self.ended().is_none() {
            return told.push(function);
        }
        drop(told);
        self.owner.host.tell(function, self.clone());
    }

    /// `None` if the deadline came first.
    pub fn wait(&self, deadline: Option<Instant>) -> Result<Option<&Ended>> {
        if self.ended().is_none() && deadline.is_none_or(|deadline| deadline > Instant::now()) {
            self.owner.host.check_may_block()?;
            let (mut told, pending) = (self.told.lock(), |_: &mut Vec<u64>| self.ended().is_none());
            match deadline {
                Some(deadline) => _ = self.changed.wait_while_until(&mut told, pending, deadline),
                None => self.changed.wait_while(&mut told, pending),
            }
        }
        Ok(self.ended())
    }
}

/// A negative timeout is none.
pub fn deadline(timeout_ms: i64) -> Option<Instant> {
    Instant::now().checked_add(Duration::from_millis(timeout_ms.try_into().ok()?))
}
