//! Carries events to listeners, and lets the loop wait for them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Session;
use crate::callback::{self, Callback, Context};
use crate::machine::AbortSignal;
use crate::outbox::{AnyOutbox, Outbox};
use crate::runtime;
use crate::vocabulary::{Event, Origin, Result, json, size};

/// Where one listener's events go.
pub(crate) struct Subscriber {
    pub push: Box<Push>,
    pub backlog: Arc<dyn AnyOutbox>,
    pub backpressure: Backpressure,
}

/// Gets each event, its size and its origin under the session's lock, so it only queues.
type Push = dyn Fn(&Arc<Event>, usize, Option<&Origin>) + Send + Sync;

/// When the loop waits for a listener.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backpressure {
    /// Never.
    Free,
    /// Only when it has fallen far behind: a reader in another process cannot act in time for a boundary anyway.
    #[cfg(feature = "rpc")]
    Remote,
    /// Before each boundary. The host's requests and results travel in the same outbox, so they need no wait.
    Hosted,
    /// Before each boundary, call and result.
    Plain,
    /// Before every step.
    Awaited,
}

impl Backpressure {
    pub fn holds_stream(self) -> bool {
        self != Self::Free
    }

    pub fn holds_boundaries(self) -> bool {
        matches!(self, Self::Hosted | Self::Plain | Self::Awaited)
    }

    pub fn holds_results(self) -> bool {
        matches!(self, Self::Plain | Self::Awaited)
    }

    pub fn holds_steps(self) -> bool {
        self == Self::Awaited
    }
}

#[derive(Clone, Default)]
pub(super) struct Subscribers {
    list: Arc<Vec<Arc<Subscriber>>>,
    awaited: Option<Arc<AwaitedListeners>>,
}

/// Ends a listener, handler or command. Dropping it does not.
pub struct Subscription(pub(crate) Box<dyn FnOnce() + Send + Sync>);

/// All awaited listeners of a session share a outbox, which gives them their order.
struct AwaitedListeners {
    outbox: Arc<Outbox<AwaitedCall>>,
    /// Cancelled, and replaced, to stop waiting for all that has been pushed so far.
    give_up: Mutex<CancellationToken>,
}

struct AwaitedCall {
    listener: Arc<dyn Callback>,
    active: Arc<AtomicBool>,
    event: Arc<Event>,
    origin: Option<Origin>,
    give_up: CancellationToken,
}

impl Subscribers {
    pub fn publish(&self, event: Event, origin: Option<&Origin>) {
        if !self.list.is_empty() {
            let (bytes, event) = (size::event_bytes(&event), Arc::new(event));
            self.list.iter().for_each(|subscriber| (subscriber.push)(&event, bytes, origin));
        }
    }

    pub fn any_full(&self) -> bool {
        self.backlogs(Backpressure::holds_stream).any(|backlog| backlog.is_full())
    }

    pub fn has_awaited(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn has_awaited_work(&self) -> bool {
        self.awaited.as_ref().is_some_and(|awaited| !awaited.outbox.is_drained())
    }

    pub fn flush(&self) {
        self.backlogs(|_| true).for_each(|backlog| backlog.flush());
    }

    /// A host's listeners share one, which comes once for all that stand together.
    fn backlogs(&self, which: impl Fn(Backpressure) -> bool) -> impl Iterator<Item = &Arc<dyn AnyOutbox>> {
        let sharing = self.list.chunk_by(|one, next| Arc::ptr_eq(&one.backlog, &next.backlog));
        let wanted = sharing.filter(move |group| group.iter().any(|subscriber| which(subscriber.backpressure)));
        wanted.map(|group| &group[0].backlog)
    }

    pub fn leave_behind(&self) {
        self.awaited.iter().for_each(|awaited| std::mem::take(&mut *awaited.give_up.lock()).cancel());
    }
}

impl Subscription {
    pub(super) fn new(session: &Session, end: impl FnOnce(&Session) + Send + Sync + 'static) -> Self {
        let session = session.downgrade();
        Self(Box::new(move || session.upgrade().as_ref().map_or((), end)))
    }

    /// Ends it.
    pub fn unsubscribe(self) {
        (self.0)();
    }
}

impl Session {
    /// Calls `listener` with every event, in order, on a thread where it may block. A slow listener slows the stream.
    pub fn subscribe(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Result<Subscription> {
        self.subscribe_plain(listener, false)
    }

    /// As [`Self::subscribe`], starting with a `snapshot` event.
    pub fn subscribe_with_snapshot(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Result<Subscription> {
        self.subscribe_plain(listener, true)
    }

    /// The loop awaits these listeners, in the order they subscribed, before it goes on.
    pub fn subscribe_and_wait<F: Future<Output = ()> + Send + 'static>(
        &self,
        listener: impl Fn(Event) -> F + Send + Sync + 'static,
    ) -> Result<Subscription> {
        let listener = move |event, _| futures_util::FutureExt::map(listener(event), Ok::<_, String>);
        self.subscribe_awaited(callback::from_async(listener), false)
    }

    fn subscribe_plain(
        &self,
        listener: impl Fn(&Event) + Send + Sync + 'static,
        snapshot: bool,
    ) -> Result<Subscription> {
        let active = Arc::new(AtomicBool::new(true));
        let outbox = Outbox::for_listener(listener, active.clone());
        let backlog = outbox.clone();
        let push = Box::new(move |event: &Arc<Event>, bytes, _: Option<&Origin>| outbox.push(event.clone(), bytes));
        self.add_subscriber(Subscriber { push, backlog, backpressure: Backpressure::Plain }, snapshot, active)
    }

    pub(crate) fn subscribe_awaited(&self, listener: Arc<dyn Callback>, snapshot: bool) -> Result<Subscription> {
        let shared = self.step(|state| {
            state.subscribers.awaited.get_or_insert_with(|| AwaitedListeners::new(self.serial())).clone()
        });
        let active = Arc::new(AtomicBool::new(true));
        let (backlog, flag) = (shared.outbox.clone(), active.clone());
        let push = Box::new(move |event: &Arc<Event>, bytes, origin: Option<&Origin>| {
            let give_up = shared.give_up.lock().clone();
            let call = AwaitedCall {
                listener: listener.clone(),
                active: flag.clone(),
                event: event.clone(),
                origin: origin.cloned(),
                give_up,
            };
            shared.outbox.push(call, bytes);
        });
        self.add_subscriber(Subscriber { push, backlog, backpressure: Backpressure::Awaited }, snapshot, active)
    }

    /// `active` turns false at the unsubscription, for events that are already in the outbox.
    pub(crate) fn add_subscriber(
        &self,
        subscriber: Subscriber,
        snapshot: bool,
        active: Arc<AtomicBool>,
    ) -> Result<Subscription> {
        let subscriber = Arc::new(subscriber);
        self.step(|state| {
            state.machine.check_open()?;
            if snapshot {
                let event = Arc::new(state.machine.snapshot());
                (subscriber.push)(&event, size::event_bytes(&event), state.machine.origin.as_ref());
            }
            Arc::make_mut(&mut state.subscribers.list).push(subscriber.clone());
            state.machine.watched = true;
            Ok(())
        })?;
        subscriber.backlog.flush();
        let subscriber = Arc::downgrade(&subscriber);
        Ok(Subscription::new(self, move |session| {
            active.store(false, Ordering::Release);
            let Some(subscriber) = subscriber.upgrade() else { return };
            session.step(|state| {
                Arc::make_mut(&mut state.subscribers.list).retain(|other| !Arc::ptr_eq(other, &subscriber));
                state.machine.watched = !state.subscribers.list.is_empty();
            });
            subscriber.backlog.flush();
        }))
    }

    pub(super) fn flush(&self) {
        if self.0.unflushed.swap(0, Ordering::Relaxed) > 0 {
            let (subscribers, spans) = self.read(|state| (state.subscribers.clone(), state.tracer.busy_sink()));
            subscribers.flush();
            spans.inspect(|sink| sink.flush());
        }
    }

    /// Waits until these listeners have handled every event so far. After an abort they get one grace period in all.
    pub(super) async fn catch_up(&self, which: impl Fn(Backpressure) -> bool, signal: &AbortSignal) {
        let subscribers = self.read(|state| state.subscribers.clone());
        let waits: Vec<_> = subscribers.backlogs(which).filter_map(|backlog| backlog.clone().caught_up()).collect();
        if waits.is_empty() {
            return;
        }
        let grace = async {
            if !signal.listeners_left_behind.load(Ordering::Relaxed) {
                self.grace_after(&signal.abort).await;
            }
        };
        tokio::select! {
            biased;
            _ = join_all(waits) => {}
            () = grace => {
                signal.listeners_left_behind.store(true, Ordering::Relaxed);
                subscribers.leave_behind();
            }
        }
    }

    pub(super) async fn grace_after(&self, abort: &CancellationToken) {
        abort.cancelled().await;
        runtime::sleep(self.0.abort_grace).await;
    }
}

impl AwaitedListeners {
    fn new(session: u64) -> Arc<Self> {
        let outbox = Arc::new_cyclic(|outbox: &Weak<Outbox<AwaitedCall>>| {
            let outbox = outbox.clone();
            Outbox::new(move || drop(outbox.upgrade().map(|outbox| runtime::spawn(Self::deliver(outbox, session)))))
        });
        Arc::new(Self { outbox, give_up: Mutex::default() })
    }

    async fn deliver(outbox: Arc<Outbox<AwaitedCall>>, session: u64) {
        for AwaitedCall { listener, active, event, origin, give_up } in outbox.take() {
            if !active.load(Ordering::Acquire) {
                continue;
            }
            let mut call = listener
                .call(json::to_value(&event), Context::new(session, CancellationToken::new()).with_origin(origin));
            if give_up.run_until_cancelled(&mut call).await.is_none() {
                // It still gets the event, and starts on it before the next one.
                runtime::spawn(call);
                tokio::task::yield_now().await;
            }
        }
        outbox.finish();
    }
}
