//! The table of the requests that a host has yet to answer.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::callback::{Answer, Context};
use crate::outbox::AnyOutbox;

/// `None` once the host has gone.
pub(super) struct OpenRequests(Mutex<Option<HashMap<u64, Request>>>);

pub(super) struct Request {
    pub context: Context,
    pub answer: oneshot::Sender<Answer>,
    pub deltas: Option<Arc<dyn AnyOutbox>>,
    /// There from a `Full` until its `writable` item.
    pub backlog: Option<Backlog>,
    pub begun: bool,
    pub told_to_cancel: bool,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub bytes: usize,
    pub latest: Option<Value>,
}

impl OpenRequests {
    pub fn new() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }

    /// Fails every request, now and later.
    pub fn close(&self) {
        let open = self.0.lock().take();
        drop(open);
    }

    pub fn add(&self, number: u64, request: Request) {
        if let Some(open) = &mut *self.0.lock() {
            open.insert(number, request);
        }
    }

    pub fn get(&self, request: u64) -> Option<MappedMutexGuard<'_, Request>> {
        MutexGuard::try_map(self.0.lock(), |open| open.as_mut()?.get_mut(&request)).ok()
    }

    /// A request whose answer is still wanted.
    pub fn wanted(&self, request: u64) -> Option<MappedMutexGuard<'_, Request>> {
        self.get(request).filter(|entry| !entry.context.is_cancelled())
    }

    pub fn remove(&self, request: u64) -> Option<Request> {
        self.0.lock().as_mut()?.remove(&request)
    }

    pub fn answer(&self, request: u64, answer: Answer) {
        let mut open = self.0.lock();
        let Some(entry) = open.as_mut().and_then(|open| open.remove(&request)) else { return };
        // Under the lock, so that a cancellation which finds the request gone finds its answer there.
        let _ = entry.answer.send(entry.context.stamp(answer));
        drop(open);
    }
}
