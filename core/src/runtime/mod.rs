//! The tokio runtimes that serve every session of a process. The first starts at the first run.

mod pacing;
mod threads;

use std::cell::Cell;
use std::sync::OnceLock;

use tokio::runtime::{Handle, Runtime, RuntimeFlavor};
use tokio::task::JoinHandle;

pub(crate) use self::pacing::count_wake;
pub(crate) use self::threads::spawn_run;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Work on more bytes than this takes about a millisecond, which other sessions should not wait for.
const HEAVY_BYTES: usize = 512 * 1024;

/// The id of the process that started a thread: threads do not survive a fork.
static STARTED_IN: OnceLock<u32> = OnceLock::new();

pub(crate) fn runtime() -> &'static Runtime {
    threads::FIRST.runtime()
}

/// Tells the threads apart, for what each should have its own of.
pub(crate) fn thread_number() -> usize {
    threads::current().number
}

/// From now on, runs take turns with the tasks of [`spawn`].
#[cfg(feature = "rpc")]
pub(crate) fn use_one_thread() {
    threads::USES_FIRST_ONLY.store(true, std::sync::atomic::Ordering::Relaxed);
}

pub(crate) fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    runtime().spawn(task)
}

/// Does the work on a thread where it may block. A panic in it goes on in the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    runtime().spawn_blocking(work).await.unwrap_or_else(|fault| std::panic::resume_unwind(fault.into_panic()))
}

/// Runs `wake` within 5 ms, together with all others. If the process is quiet it does nothing, and gives false.
pub(crate) fn postpone(wake: impl FnOnce() + Send + 'static) -> bool {
    pacing::postpone(threads::current().runtime(), wake)
}

/// Whether this thread lets its work pile up, as it does under load.
pub(crate) fn is_batching() -> bool {
    threads::current().is_batching()
}

/// A timer of this runtime, which any executor can await.
pub(crate) fn sleep(duration: std::time::Duration) -> tokio::time::Sleep {
    let _entered = threads::current().runtime().enter();
    tokio::time::sleep(duration)
}

/// As [`sleep`], for a short timer that is set at every turn and hardly ever fires.
pub(crate) fn watchdog(duration: std::time::Duration) -> tokio::time::Sleep {
    threads::current().keep_alarm(duration);
    sleep(duration)
}

thread_local!(static KEEPS_TURN: Cell<bool> = const { Cell::new(false) });

/// Does blocking work on this thread. If the thread runs tasks, another takes them over meanwhile.
pub(crate) fn block<T>(work: impl FnOnce() -> T) -> T {
    let has_tasks = Handle::try_current().is_ok_and(|handle| handle.runtime_flavor() == RuntimeFlavor::MultiThread);
    if has_tasks && !KEEPS_TURN.get() { tokio::task::block_in_place(work) } else { work() }
}

/// Does work on that many bytes, as [`block`] does if they are many.
pub(crate) fn weighing<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > HEAVY_BYTES { block(work) } else { work() }
}

/// Runs `body` without letting this thread's other tasks get ahead of it, even if it blocks.
#[cfg(feature = "rpc")]
pub(crate) fn keeping_turn<T>(body: impl FnOnce() -> T) -> T {
    KEEPS_TURN.set(true);
    let result = body();
    KEEPS_TURN.set(false);
    result
}

/// Fails in a process that was forked after the runtime started, where any wait would hang.
pub fn check_process() -> Result<()> {
    match STARTED_IN.get() {
        Some(owner) if *owner != std::process::id() => Err(Error::new(
            ErrorCode::Forked,
            format!("midrun was started in process {owner} and cannot be used after a fork; use the spawn method"),
        )),
        _ => Ok(()),
    }
}
