//! The one tokio runtime that serves every session of a process. It starts at the first run.

use std::cell::Cell;
use std::num::NonZeroUsize;

use once_cell::sync::OnceCell;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::task::JoinHandle;

use crate::vocabulary::{Error, ErrorCode, Result};

/// With the id of the process that started it: threads do not survive a fork.
static RUNTIME: OnceCell<(Runtime, u32)> = OnceCell::new();

pub(crate) fn runtime() -> &'static Runtime {
    let (runtime, _) = RUNTIME.get_or_init(|| {
        // One worker serves thousands of streams, and a second one doubles the wake-ups of each.
        let threads = std::env::var("MIDRUN_THREADS").ok().and_then(|count| count.parse().ok());
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads.map_or(1, NonZeroUsize::get))
            .thread_name("midrun")
            .on_thread_start(block_sigpipe)
            .enable_all()
            .build()
            .expect("the operating system refused to start midrun's runtime");
        (runtime, std::process::id())
    });
    runtime
}

pub(crate) fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    runtime().spawn(task)
}

/// Does the work on a thread where it may block. A panic in it goes on in the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    runtime().spawn_blocking(work).await.unwrap_or_else(|fault| std::panic::resume_unwind(fault.into_panic()))
}

/// A timer of this runtime, which any executor can await.
pub(crate) fn sleep(duration: std::time::Duration) -> tokio::time::Sleep {
    let _entered = runtime().enter();
    tokio::time::sleep(duration)
}

thread_local!(static KEEPS_TURN: Cell<bool> = const { Cell::new(false) });

/// Does blocking work on this thread. If the thread runs tasks, another takes them over meanwhile.
pub(crate) fn block<T>(work: impl FnOnce() -> T) -> T {
    let has_tasks = Handle::try_current().is_ok_and(|handle| handle.runtime_flavor() == RuntimeFlavor::MultiThread);
    if has_tasks && !KEEPS_TURN.get() { tokio::task::block_in_place(work) } else { work() }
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
    match RUNTIME.get() {
        Some((_, owner)) if *owner != std::process::id() => Err(Error::new(
            ErrorCode::Forked,
            format!("midrun was started in process {owner} and cannot be used after a fork; use the spawn method"),
        )),
        _ => Ok(()),
    }
}

/// A write to a closed socket would otherwise kill a host that keeps the default disposition.
fn block_sigpipe() {
    #[cfg(unix)]
    let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGPIPE).thread_block();
}
