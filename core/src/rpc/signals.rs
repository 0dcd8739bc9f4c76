//! The signals that ask the program to stop.

use std::time::Duration;

use crate::runtime;
use crate::vocabulary::{Error, ErrorCode, Result};

/// After a signal: longer than a close can take, so only a client that has stopped reading runs into it.
const STALLED_READER_TIME: Duration = Duration::from_secs(10);

#[cfg(unix)]
pub(super) struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn watch() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::hangup())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

#[cfg(windows)]
pub(super) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn watch() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

impl Signals {
    pub fn new() -> Result<Self> {
        Self::watch().map_err(|fault| Error::new(ErrorCode::Internal, format!("cannot watch signals: {fault}")))
    }

    /// A signal is often sent together with the end of the input, so only a second one cuts the closing short.
    pub async fn finish(mut self, signalled: bool, closing: impl Future<Output = ()>) {
        let cut_short = async {
            if !signalled {
                self.next().await;
            }
            tokio::select! {
                () = self.next() => {}
                () = runtime::sleep(STALLED_READER_TIME) => {}
            }
        };
        tokio::select! {
            () = closing => {}
            () = cut_short => {}
        }
    }
}
