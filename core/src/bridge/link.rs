//! What is open between the core and one host: the outbox, the requests and the waits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::item::{Item, Payload, Queued};
use super::open_requests::OpenRequests;
use crate::outbox::{AnyOutbox, Outbox};
use crate::runtime;
use crate::session::{Canceller, Subscription};
use crate::vocabulary::{Error, ErrorCode, Result};

const ITEM_BYTES: usize = 100;

pub(super) struct HostLink {
    pub outbox: Arc<Outbox<Queued>>,
    pub requests: OpenRequests,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    waits: HashMap<u64, Wait>,
    /// By callback.
    subscriptions: HashMap<u64, Subscription>,
}

/// What cancelling a ticket does.
#[derive(Clone)]
enum Wait {
    Prompt(Canceller),
    Stop(CancellationToken),
}

/// Requests, tickets and targets are numbered across the process, so that one bridge never mistakes another's.
pub(super) fn next_number() -> u64 {
    static NUMBERS: AtomicU64 = AtomicU64::new(1);
    NUMBERS.fetch_add(1, Ordering::Relaxed)
}

fn done(ticket: u64, result: Result<Payload>) -> Queued {
    let (value, error) = result.map_or_else(|error| (Payload::default(), Some(error)), |value| (value, None));
    Queued::Item(Box::new(Item::Done { ticket, value, error }))
}

impl HostLink {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { outbox: Outbox::paced(wake), requests: OpenRequests::new(), open: Mutex::default() })
    }

    pub fn post(&self, item: Item) {
        self.outbox.push(Queued::Item(Box::new(item)), ITEM_BYTES);
    }

    /// The core will not name this function or origin again. It may be called under a lock, and wakes nobody.
    pub fn release(&self, callback: u64) {
        self.outbox.push(Queued::Release(callback), ITEM_BYTES);
    }

    /// Posts an item, and wakes the host for it. Call it with no lock held.
    pub fn announce(&self, item: Item) {
        self.post(item);
        self.outbox.flush();
    }

    /// As [`Self::announce`], for what may wait a moment under load.
    pub fn mention(&self, item: Item) {
        self.outbox.push_unhurried(Queued::Item(Box::new(item)), ITEM_BYTES);
        self.outbox.flush();
    }

    /// Gives a ticket, and sends its `done` item when `result` is there.
    pub fn wait(self: &Arc<Self>, mut result: BoxFuture<'static, Result<Payload>>, prompt: Option<Canceller>) -> u64 {
        if let Some(result) = prompt.is_none().then(|| (&mut result).now_or_never()).flatten() {
            let ticket = next_number();
            self.outbox.push(done(ticket, result), ITEM_BYTES);
            return ticket;
        }
        let stop = CancellationToken::new();
        let wait = prompt.map_or_else(|| Wait::Stop(stop.clone()), Wait::Prompt);
        self.hold(wait, move |ticket| async move {
            let result = tokio::select! {
                biased;
                () = stop.cancelled() => Err(Error::new(ErrorCode::Aborted, "the wait was cancelled")),
                result = result => result,
            };
            done(ticket, result)
        })
    }

    pub fn wake_after(self: &Arc<Self>, end: BoxFuture<'static, ()>) {
        self.hold(Wait::Stop(CancellationToken::new()), |_| end.map(|()| Queued::Nudge));
    }

    /// Keeps the bridge busy until the item is in the outbox.
    fn hold<F: Future<Output = Queued> + Send + 'static>(
        self: &Arc<Self>,
        wait: Wait,
        item: impl FnOnce(u64) -> F,
    ) -> u64 {
        let (ticket, link) = (next_number(), self.clone());
        self.open.lock().waits.insert(ticket, wait);
        let item = item(ticket);
        runtime::spawn(async move {
            let item = item.await;
            let mut open = link.open.lock();
            link.outbox.push(item, ITEM_BYTES);
            let wait = open.waits.remove(&ticket);
            drop((open, wait));
            link.outbox.flush();
        });
        ticket
    }

    /// A prompt is withdrawn or aborted, and its ticket ends with the outcome. Any other wait ends with `aborted`.
    pub fn cancel_wait(&self, ticket: u64) -> Result<()> {
        let wait = self.open.lock().waits.get(&ticket).cloned();
        match wait {
            Some(Wait::Prompt(prompt)) => return prompt.cancel(),
            Some(Wait::Stop(stop)) => stop.cancel(),
            None => {}
        }
        Ok(())
    }

    pub fn has_waits(&self) -> bool {
        !self.open.lock().waits.is_empty()
    }

    pub fn awaits_outcome(&self) -> bool {
        self.open.lock().waits.values().any(|wait| matches!(wait, Wait::Prompt(_)))
    }

    pub fn keep_subscription(&self, callback: u64, subscription: Subscription) {
        self.open.lock().subscriptions.insert(callback, subscription);
    }

    pub fn take_subscription(&self, callback: u64) -> Option<Subscription> {
        self.open.lock().subscriptions.remove(&callback)
    }

    pub fn close(&self) {
        let open = std::mem::take(&mut *self.open.lock());
        self.outbox.close();
        self.requests.close();
        drop(open);
    }
}
