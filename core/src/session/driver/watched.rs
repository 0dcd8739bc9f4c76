//! A model's stream that ends when it is cut, and fails when it makes no progress.

use std::pin::Pin;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use super::Driver;
use crate::model::{Delta, Deltas, Failure, Memo, Model, Request};
use crate::runtime;
use crate::telemetry::Chat;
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
    chat: Option<Box<Chat>>,
    /// Since when nothing but pings has come.
    pinging_since: Option<Instant>,
}

impl Driver<'_> {
    /// Sends a request to the model.
    pub(super) fn watch<'a>(
        &self,
        model: &dyn Model,
        mut request: Request,
        memo: &mut Memo,
        cut: &'a CancellationToken,
    ) -> Watched<'a> {
        let chat = Chat::begin(self.session.read(|state| state.tracer.audience()), model.info(), &mut request);
        let (deltas, idle_timeout) = (model.stream(&request, memo), self.session.0.stream_idle_timeout);
        let timer = Box::pin(runtime::sleep(idle_timeout));
        Watched {
            deltas,
            cut: Box::pin(cut.cancelled()),
            idle_timeout,
            timer,
            waiting_since: None,
            pinging_since: None,
            chat,
        }
    }
}

impl Watched<'_> {
    pub async fn next(&mut self) -> Result<Option<Delta>, Failure> {
        let next = self.next_in_time().await;
        if let Some(chat) = &mut self.chat {
            match &next {
                Ok(Some(delta)) => chat.see(delta),
                Ok(None) if self.cut.as_mut().now_or_never().is_some() => {}
                Ok(None) => chat.fail(&Failure::ended_early()),
                Err(failure) => chat.fail(failure),
            }
        }
        next
    }

    async fn next_in_time(&mut self) -> Result<Option<Delta>, Failure> {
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
