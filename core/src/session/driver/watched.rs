//! A model's stream that ends when it is cut, and fails when it makes no progress.

use std::pin::Pin;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, Sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use crate::model::{Delta, Deltas, Failure};
use crate::runtime;
use crate::vocabulary::ErrorCode;

/// A dead stream may still ping, so pings stretch the idle timeout to only this many times its length.
const TIMEOUTS_OF_PINGS: u32 = 12;

pub(super) struct Watched<'a> {
    deltas: Deltas,
    cut: Pin<Box<WaitForCancellationFuture<'a>>>,
    idle_timeout: Duration,
    /// Set again only when it fires, so a delta costs no timer.
    timer: Pin<Box<Sleep>>,
    /// When the wait for the next piece began. Time spent on listeners is not the model's.
    waiting_since: Option<Instant>,
    /// Since when nothing but pings has come.
    pinging_since: Option<Instant>,
}

impl<'a> Watched<'a> {
    pub fn new(deltas: Deltas, cut: &'a CancellationToken, idle_timeout: Duration) -> Self {
        let timer = Box::pin(runtime::sleep(idle_timeout));
        Self { deltas, cut: Box::pin(cut.cancelled()), idle_timeout, timer, waiting_since: None, pinging_since: None }
    }

    pub async fn next(&mut self) -> Result<Option<Delta>, Failure> {
        // A stream that is always ready must not starve the other sessions.
        tokio::task::coop::consume_budget().await;
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        loop {
            tokio::select! {
                biased;
                () = &mut self.cut => return Ok(None),
                delta = self.deltas.next() => {
                    let delta = delta.transpose()?;
                    if delta.as_ref().is_none_or(is_progress) {
                        (self.waiting_since, self.pinging_since) = (None, None);
                    } else if matches!(delta, Some(Delta::Alive)) && self.believes_pings(since) {
                        self.waiting_since = None;
                    } else {
                        self.time_left(since)?;
                    }
                    return Ok(delta);
                }
                () = &mut self.timer => {
                    let left = self.time_left(since)?;
                    self.timer.set(runtime::sleep(left));
                }
            }
        }
    }

    fn believes_pings(&mut self, since: Instant) -> bool {
        self.pinging_since.get_or_insert(since).elapsed() < self.idle_timeout.saturating_mul(TIMEOUTS_OF_PINGS - 1)
    }

    fn time_left(&self, since: Instant) -> Result<Duration, Failure> {
        self.idle_timeout.checked_sub(since.elapsed()).ok_or_else(|| {
            let why = format!("the model sent nothing for {} ms (streamIdleTimeoutMs)", self.idle_timeout.as_millis());
            Failure::transient(ErrorCode::Connection, why)
        })
    }
}

/// Whether the delta adds to the reply.
fn is_progress(delta: &Delta) -> bool {
    match delta {
        Delta::Text(piece)
        | Delta::Thinking(piece)
        | Delta::Signature(piece)
        | Delta::Arguments { text: piece, .. } => !piece.is_empty(),
        Delta::Usage(_)
        | Delta::ResponseId(_)
        | Delta::SignatureScope(_)
        | Delta::EndBlock
        | Delta::Stop(_)
        | Delta::Alive => false,
        _ => true,
    }
}
