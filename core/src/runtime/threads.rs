//! Which thread a run gets. Each has a runtime of its own, so that a delta never passes from one thread to another.
//!
//! The first thread takes a few runs and all other tasks, and always answers at once. Further runs fill one more thread
//! for each core. Under load those nap between batches, since waking up costs more than reading a delta does.

use std::cell::Cell;
use std::future::poll_fn;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};
use tokio::runtime::{Builder, Runtime};

use super::pacing;

const FIRST_THREAD_RUNS: usize = 8;
/// A further thread takes this many runs before the next one starts.
const FURTHER_THREAD_RUNS: usize = 32;

pub(super) static FIRST: Thread = Thread::new(0);
static FURTHER: LazyLock<Vec<Thread>> = LazyLock::new(|| {
    let most = std::env::var("MIDRUN_THREADS").ok().and_then(|count| count.parse::<NonZeroUsize>().ok());
    let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    (1..=most.map_or_else(cores, |most| most.get() - 1)).map(Thread::new).collect()
});
pub(super) static USES_FIRST_ONLY: AtomicBool = AtomicBool::new(false);

thread_local!(static CURRENT: Cell<&'static Thread> = const { Cell::new(&FIRST) });

pub(super) struct Thread {
    pub number: usize,
    runtime: OnceCell<Runtime>,
    runs: AtomicUsize,
    /// Whether another thread has given it work since its last nap.
    is_roused: Mutex<bool>,
    nap: Condvar,
    has_napped: AtomicBool,
    /// When the runtime is next due to wake in any case.
    alarm: Mutex<Option<Instant>>,
}

/// The thread that the caller is on, or else the first.
pub(super) fn current() -> &'static Thread {
    CURRENT.get()
}

/// Starts a run on the first thread that has room, or else on the least busy one.
pub(crate) fn spawn_run(run: impl Future<Output = ()> + Send + 'static) {
    let runs = |thread: &&Thread| thread.runs.load(Relaxed);
    let further = (runs(&&FIRST) >= FIRST_THREAD_RUNS && !USES_FIRST_ONLY.load(Relaxed)).then(|| {
        FURTHER.iter().find(|thread| runs(thread) < FURTHER_THREAD_RUNS).or_else(|| FURTHER.iter().min_by_key(runs))
    });
    let thread = further.flatten().unwrap_or(&FIRST);
    thread.runs.fetch_add(1, Relaxed);
    thread.runtime().spawn(async move {
        let task = poll_fn(|context| context.waker().clone().into()).await;
        let waker = if thread.number == 0 { task } else { Arc::new(Rouser { task, thread }).into() };
        let mut run = pin!(run);
        poll_fn(|_| run.as_mut().poll(&mut Context::from_waker(&waker))).await;
        thread.runs.fetch_sub(1, Relaxed);
    });
    thread.rouse();
}

impl Thread {
    const fn new(number: usize) -> Self {
        let (runs, is_roused) = (AtomicUsize::new(0), Mutex::new(false));
        Self {
            number,
            runtime: OnceCell::new(),
            runs,
            is_roused,
            nap: Condvar::new(),
            has_napped: AtomicBool::new(false),
            alarm: Mutex::new(None),
        }
    }

    pub fn runtime(&'static self) -> &'static Runtime {
        self.runtime.get_or_init(|| {
            super::STARTED_IN.get_or_init(std::process::id);
            Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("midrun")
                .on_thread_start(move || {
                    CURRENT.set(self);
                    block_sigpipe();
                })
                .on_thread_park(|| self.nap())
                .enable_all()
                .build()
                .expect("the operating system refused to start midrun's runtime")
        })
    }

    /// Lets what the sockets receive pile up, for as long as a host's wake would have waited.
    fn nap(&self) {
        let until = (self.number > 0).then(pacing::release_early).flatten().filter(|until| *until > Instant::now());
        self.has_napped.store(until.is_some(), Relaxed);
        let Some(until) = until else { return };
        let mut is_roused = self.is_roused.lock();
        self.nap.wait_while_until(&mut is_roused, |is_roused| !*is_roused, until);
        *is_roused = false;
    }

    /// A timer that is due before all others costs its runtime two system calls. So one that stays is set ahead of it.
    pub fn keep_alarm(&'static self, within: Duration) {
        let (now, mut alarm) = (Instant::now(), self.alarm.lock());
        if alarm.is_none_or(|alarm| alarm <= now || alarm > now + within) {
            let due = *alarm.insert(now + within);
            self.runtime().spawn(async move { tokio::time::sleep_until(due.into()).await });
        }
    }

    pub fn is_batching(&self) -> bool {
        self.has_napped.load(Relaxed)
    }

    fn rouse(&self) {
        if self.number > 0 && current().number != self.number {
            *self.is_roused.lock() = true;
            self.nap.notify_one();
        }
    }
}

/// Wakes a run, and ends its thread's nap: a steer, a stop or a tool's result never waits.
struct Rouser {
    task: Waker,
    thread: &'static Thread,
}

impl Wake for Rouser {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.task.wake_by_ref();
        self.thread.rouse();
    }
}

/// A write to a closed socket would otherwise kill a host that keeps the default disposition.
fn block_sigpipe() {
    #[cfg(unix)]
    let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGPIPE).thread_block();
}
