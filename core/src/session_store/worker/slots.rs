//! Counts the sessions that a worker holds, against `maxRunning`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::sync::Notify;

pub(super) struct Slots {
    limit: usize,
    used: AtomicUsize,
    /// Whether a session may be waiting for room.
    was_full: AtomicBool,
    pub freed: Notify,
}

pub(super) struct Slot(Arc<Slots>);

impl Slots {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into(), was_full: false.into(), freed: Notify::new() })
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Acquire)
    }

    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.used())
    }

    pub fn try_take(self: &Arc<Self>) -> Option<Slot> {
        let slot = self.take();
        (self.used() <= self.limit).then_some(slot)
    }

    /// Goes past the limit, for work that has already begun.
    pub fn take(self: &Arc<Self>) -> Slot {
        if self.used.fetch_add(1, Ordering::AcqRel) + 1 >= self.limit {
            self.was_full.store(true, Ordering::Release);
        }
        Slot(self.clone())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let slots = &self.0;
        if slots.used.fetch_sub(1, Ordering::AcqRel) <= slots.limit && slots.was_full.swap(false, Ordering::AcqRel) {
            slots.freed.notify_one();
        }
    }
}
