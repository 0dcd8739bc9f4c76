//! An ordered queue from the core to one reader, who is woken once for a batch and can be waited for.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::runtime::{self, runtime};

/// The size of a batch, and how far a reader may fall behind before the model's stream waits.
const ROOM_BYTES: usize = 256 * 1024;
/// This much is worth a wake of its own.
const UNHURRIED_BYTES: usize = ROOM_BYTES / 8;

pub(crate) struct Outbox<T> {
    state: Mutex<State<T>>,
    progress: Notify,
    wake: Box<dyn Fn() + Send + Sync>,
    /// Only an outbox that is [`Outbox::paced`] has one.
    itself: Weak<Self>,
}

struct State<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    /// Counts of items since the start.
    pushed: u64,
    taken: u64,
    handled: u64,
    /// True from a wake until the reader finishes its batch.
    woken: bool,
    /// Whether another batch is due after this one. What was pushed and not flushed can wait for more.
    due: bool,
    /// Whether it holds an item whose wake must not wait.
    pressing: bool,
    /// Whether a wake is waiting for its moment.
    postponed: bool,
    closed: bool,
}

impl<T> State<T> {
    /// Lets nothing wait any longer. Gives whether the reader needs a wake for that.
    fn hurry(&mut self) -> bool {
        self.pressing = !self.items.is_empty();
        self.due = self.pressing;
        self.due && !self.woken
    }
}

/// The writer's view of an outbox, whatever it carries.
pub(crate) trait AnyOutbox: Send + Sync {
    /// Wakes the reader if it has news. Call it with no lock held.
    fn flush(&self);
    fn is_full(&self) -> bool;
    /// Resolves when the reader has handled all that was pushed before this call. `None` if it already has.
    fn caught_up(self: Arc<Self>) -> Option<BoxFuture<'static, ()>>;
}

impl<T: Send + 'static> Outbox<T> {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        let state = State {
            items: VecDeque::new(),
            bytes: 0,
            pushed: 0,
            taken: 0,
            handled: 0,
            woken: false,
            due: false,
            pressing: false,
            postponed: false,
            closed: false,
        };
        Self { state: Mutex::new(state), progress: Notify::new(), wake: Box::new(wake), itself: Weak::new() }
    }

    /// An outbox that takes [`Self::push_unhurried`].
    pub fn paced(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new_cyclic(|itself| Self { itself: itself.clone(), ..Self::new(wake) })
    }

    /// Never waits and never wakes, so it may be called under a lock.
    pub fn push(&self, item: T, bytes: usize) {
        self.append(item, bytes, true);
    }

    /// As [`Self::push`], but while the process is under load, a flush may wake the reader up to 5 ms later.
    pub fn push_unhurried(&self, item: T, bytes: usize) {
        self.append(item, bytes, false);
    }

    fn append(&self, item: T, bytes: usize, pressing: bool) {
        let mut state = self.state.lock();
        if !state.closed {
            state.items.push_back((item, bytes));
            state.bytes += bytes;
            state.pushed += 1;
            state.pressing |= pressing || state.bytes >= UNHURRIED_BYTES;
        }
    }

    /// False if the wake is to be made now.
    fn postpone(&self) -> bool {
        let itself = self.itself.clone();
        runtime::postpone(move || {
            let Some(outbox) = itself.upgrade() else { return };
            let mut state = outbox.state.lock();
            state.postponed = false;
            if state.hurry() {
                outbox.wake(state);
            }
        })
    }

    fn wake(&self, mut state: MutexGuard<State<T>>) {
        state.woken = true;
        drop(state);
        (self.wake)();
    }

    /// The next batch. Call [`Self::finish`] once it has been handled.
    pub fn take(&self) -> Vec<T> {
        let mut state = self.state.lock();
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while batch_bytes < ROOM_BYTES
            && let Some((item, bytes)) = state.items.pop_front()
        {
            batch.push(item);
            batch_bytes += bytes;
        }
        state.bytes -= batch_bytes;
        state.taken += batch.len() as u64;
        state.due = !state.items.is_empty();
        if !state.due {
            state.pressing = false;
            state.items.shrink_to(16);
        }
        batch
    }

    pub fn finish(&self) {
        let mut state = self.state.lock();
        state.handled = state.taken;
        state.woken = false;
        let more = state.due;
        drop(state);
        self.progress.notify_waiters();
        if more {
            self.flush();
        }
    }

    #[cfg(feature = "rpc")]
    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    pub fn is_drained(&self) -> bool {
        let state = self.state.lock();
        state.closed || state.handled == state.pushed
    }

    /// The reader is gone: drops what is left, and lets go of whoever waits.
    pub fn close(&self) {
        let mut state = self.state.lock();
        (state.closed, state.bytes) = (true, 0);
        let dropped = std::mem::take(&mut state.items);
        drop(state);
        drop(dropped);
        self.progress.notify_waiters();
    }

    fn has_handled(&self, count: u64) -> bool {
        let state = self.state.lock();
        state.closed || state.handled >= count
    }
}

impl<E: Send + Sync + 'static> Outbox<Arc<E>> {
    /// An outbox whose reader is a Rust function, called on a thread where it may block, for as long as it is `active`.
    pub fn for_listener(listener: impl Fn(&E) + Send + Sync + 'static, active: Arc<AtomicBool>) -> Arc<Self> {
        let reader = Arc::new((listener, active));
        Arc::new_cyclic(|outbox: &Weak<Self>| {
            let outbox = outbox.clone();
            Self::new(move || {
                let (Some(outbox), reader) = (outbox.upgrade(), reader.clone()) else { return };
                runtime().spawn_blocking(move || {
                    let (listener, active) = &*reader;
                    for event in outbox.take().iter().take_while(|_| active.load(Ordering::Acquire)) {
                        // The panic hook has reported it.
                        let _ = catch_unwind(AssertUnwindSafe(|| listener(event)));
                    }
                    outbox.finish();
                });
            })
        })
    }
}

impl<T: Send + 'static> AnyOutbox for Outbox<T> {
    fn flush(&self) {
        let mut state = self.state.lock();
        state.due = !state.items.is_empty();
        if !state.due || state.woken {
            return;
        }
        if !state.pressing && (state.postponed || self.postpone()) {
            state.postponed = true;
            return;
        }
        if state.pressing && self.itself.strong_count() > 0 {
            runtime::count_wake();
        }
        self.wake(state);
    }

    fn is_full(&self) -> bool {
        self.state.lock().bytes >= ROOM_BYTES
    }

    fn caught_up(self: Arc<Self>) -> Option<BoxFuture<'static, ()>> {
        let count = self.state.lock().pushed;
        if self.has_handled(count) {
            return None;
        }
        self.state.lock().hurry();
        self.flush();
        let wait = async move {
            loop {
                let progress = self.progress.notified();
                if self.has_handled(count) {
                    return;
                }
                progress.await;
            }
        };
        Some(wait.boxed())
    }
}
