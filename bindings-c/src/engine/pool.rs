//! The threads that run callbacks. A job never waits for a busy one, and idle ones end.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

const IDLE_TIME: Duration = Duration::from_secs(5);
/// What C code expects of a thread on Linux.
const STACK_BYTES: usize = 8 << 20;

struct Pool {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    idle: usize,
    /// Idle threads do not survive a fork.
    process: u32,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), idle: 0, process: 0 });
static JOB_ADDED: Condvar = Condvar::new();

pub fn run(job: impl FnOnce() + Send + 'static) {
    let process = std::process::id();
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if pool.process != process {
        (pool.process, pool.idle) = (process, 0);
    }
    pool.jobs.push_back(Box::new(job));
    let has_taker = pool.jobs.len() <= pool.idle;
    drop(pool);
    if has_taker {
        JOB_ADDED.notify_one();
    } else {
        // If the system has no thread to give, the job waits for one of ours.
        let _ = std::thread::Builder::new().name("midrun-callback".into()).stack_size(STACK_BYTES).spawn(work);
    }
}

fn work() {
    #[cfg(unix)]
    let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGPIPE).thread_block();
    while let Some(job) = next_job() {
        // The panic hook has reported it.
        let _ = catch_unwind(AssertUnwindSafe(job));
    }
}

fn next_job() -> Option<Box<dyn FnOnce() + Send>> {
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    pool.idle += 1;
    let waited = JOB_ADDED.wait_timeout_while(pool, IDLE_TIME, |pool| pool.jobs.is_empty());
    let (mut pool, _) = waited.unwrap_or_else(PoisonError::into_inner);
    pool.idle -= 1;
    pool.jobs.pop_front()
}
