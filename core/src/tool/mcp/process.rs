//! A server's process, with everything that it starts.

use std::collections::VecDeque;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use rmcp::transport::child_process::process_wrap::tokio::{self as wrap, ChildWrapper, CommandWrap};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::config::Program;
use crate::runtime;

/// For each step of a stop: the end of the input, then SIGTERM.
const PATIENCE: Duration = Duration::from_secs(1);
const STDERR_KEPT: usize = 16 * 1024;

/// Dropping it kills the server.
pub(super) struct Process {
    #[cfg(unix)]
    group: Option<nix::unistd::Pid>,
    kill: CancellationToken,
    ended: Shared<BoxFuture<'static, Ending>>,
}

#[derive(Clone, Default)]
pub(super) struct Ending {
    pub status: Option<ExitStatus>,
    /// The last of it.
    pub stderr: String,
}

impl Process {
    pub fn start(program: &Program) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut command = Command::new(&program.command);
        command.args(&program.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env_clear().envs(program.env.iter().cloned());
        if let Some(cwd) = &program.cwd {
            command.current_dir(cwd);
        }
        let mut child = spawn(command.into())?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let kill = CancellationToken::new();
        let process = Self {
            #[cfg(unix)]
            group: child.id().map(|id| nix::unistd::Pid::from_raw(id.cast_signed())),
            ended: runtime::spawn(watch(child, stderr, kill.clone())).map(Result::unwrap_or_default).boxed().shared(),
            kill,
        };
        Ok((process, stdout, stdin))
    }

    /// `None` if it is still running after a short wait.
    pub async fn ending(&self) -> Option<Ending> {
        timeout(PATIENCE, self.ended.clone()).await.ok()
    }

    /// Call it once the server's input has been closed.
    pub async fn stop(&self) {
        #[cfg(unix)]
        if self.ending().await.is_none() {
            self.signal(nix::sys::signal::SIGTERM);
        }
        self.ending().await;
        self.kill().await;
    }

    pub async fn kill(&self) -> Option<Ending> {
        self.kill.cancel();
        self.ending().await
    }

    /// Not once it has ended, when its number may be another's, nor from a fork, whose parent still uses it.
    #[cfg(unix)]
    fn signal(&self, signal: nix::sys::signal::Signal) {
        if let Some(group) = self.group.filter(|_| !self.kill.is_cancelled() && runtime::check_process().is_ok()) {
            let _ = nix::sys::signal::killpg(group, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // At once, as the program may exit before the watcher runs again.
        #[cfg(unix)]
        self.signal(nix::sys::signal::SIGKILL);
        self.kill.cancel();
    }
}

/// From a thread of its own, because a child would inherit the runtime's blocked SIGPIPE.
#[cfg(unix)]
fn spawn(mut command: CommandWrap) -> io::Result<Box<dyn ChildWrapper>> {
    let spawn = move || {
        nix::sys::signal::SigSet::empty().thread_set_mask()?;
        let _entered = runtime::runtime().enter();
        command.wrap(wrap::ProcessGroup::leader()).spawn()
    };
    std::thread::Builder::new().spawn(spawn)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(windows)]
fn spawn(mut command: CommandWrap) -> io::Result<Box<dyn ChildWrapper>> {
    command.wrap(wrap::JobObject).spawn()
}

/// When the server ends, so does all that it started, which could otherwise hold its pipes open.
async fn watch(mut child: Box<dyn ChildWrapper>, mut stderr: ChildStderr, kill: CancellationToken) -> Ending {
    let mut tail = VecDeque::new();
    let read = async {
        let mut chunk = [0; 4096];
        while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
            tail.extend(&chunk[..count]);
            tail.drain(..tail.len().saturating_sub(STDERR_KEPT));
        }
    };
    let reading = CancellationToken::new();
    let wait = async {
        kill.run_until_cancelled(child.inner_mut().wait()).await;
        kill.cancel();
        let _ = child.start_kill();
        let status = child.inner_mut().wait().await.ok();
        // A process that left the group may never close the pipe.
        let _ = timeout(PATIENCE / 2, reading.cancelled()).await;
        reading.cancel();
        status
    };
    let (status, _) = tokio::join!(wait, reading.run_until_cancelled(read.map(|()| reading.cancel())));
    Ending { status, stderr: String::from_utf8_lossy(tail.make_contiguous()).into() }
}
