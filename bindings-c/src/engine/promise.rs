//! A result that comes later, for threads that wait and for functions that are to be told.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use midrun::{Error, Result, json};
use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use crate::status::{Status, report};
use crate::value::Data;

#[derive(Default)]
pub struct Promise {
    ended: OnceLock<Arc<Ended>>,
    /// Its lock also orders these, and the threads that wait, against the end.
    reactions: Mutex<Vec<Reaction>>,
    changed: Condvar,
}

type Reaction = Box<dyn FnOnce(Arc<Ended>) + Send>;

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
    pub fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    /// Only the first result counts.
    pub fn resolve(&self, result: Result<Value>) {
        let ended = match result {
            Ok(value) => Ended { error: None, value: Some(value.into()) },
            Err(mut error) => {
                Ended { value: error.outcome.take().map(json::to_value).map(Data::from), error: Some(error) }
            }
        };
        let mut waiting = self.reactions.lock();
        let (ended, reactions) = (self.ended.get_or_init(|| ended.into()), std::mem::take(&mut *waiting));
        drop(waiting);
        self.changed.notify_all();
        reactions.into_iter().for_each(|react| react(ended.clone()));
    }

    pub fn then(&self, react: impl FnOnce(Arc<Ended>) + Send + 'static) {
        let mut reactions = self.reactions.lock();
        let Some(ended) = self.ended.get() else { return reactions.push(Box::new(react)) };
        drop(reactions);
        react(ended.clone());
    }

    /// `None` if the deadline came first.
    pub fn wait(&self, deadline: Option<Instant>) -> Option<&Ended> {
        let (mut reactions, pending) = (self.reactions.lock(), |_: &mut Vec<Reaction>| !self.has_ended());
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut reactions, pending, deadline),
            None => self.changed.wait_while(&mut reactions, pending),
        }
        self.ended.get().map(|ended| &**ended)
    }
}

/// A negative timeout is none.
pub fn deadline(timeout_ms: i64) -> Option<Instant> {
    Instant::now().checked_add(Duration::from_millis(timeout_ms.try_into().ok()?))
}
