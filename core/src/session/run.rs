//! Waiting for a session: a prompt's outcome, and the futures that control calls return.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::listeners::Backpressure;
use super::{Session, WeakSession};
use crate::machine::{Admitted, Settled};
use crate::tool::OutputSpec;
use crate::vocabulary::{Disposition, Error, ErrorCode, Outcome, OutcomeStop, Result, StreamingBehavior};

/// How a prompt is admitted, and what it should end with.
#[derive(Clone, Default)]
pub struct PromptOptions {
    /// The queue to join if the session is busy. Without one, a busy session refuses.
    pub streaming_behavior: Option<StreamingBehavior>,
    /// Asks for a validated value in the outcome's `output`.
    pub output: Option<OutputSpec>,
}

/// A prompt that is under way. Await it for the outcome; dropping it leaves the run alone.
#[must_use = "a refusal shows only when this is awaited; use `submit` to send without waiting"]
pub struct Run {
    session: Session,
    admitted: Result<Admitted>,
    withdrawn: CancellationToken,
}

/// Gives up on one prompt, from anywhere.
#[derive(Clone)]
pub struct Canceller {
    session: WeakSession,
    target: Option<(Option<Arc<str>>, Settled)>,
    withdrawn: CancellationToken,
}

/// The end of something that has already been set going. It need not be awaited.
pub struct Done<T>(BoxFuture<'static, T>);

impl Run {
    pub(super) fn new(session: &Session, admitted: Result<Admitted>) -> Self {
        Self { session: session.with_origin(None), admitted, withdrawn: CancellationToken::new() }
    }

    /// What became of the prompt at the call, or why it was refused.
    pub fn disposition(&self) -> Result<Disposition> {
        self.admitted.as_ref().map(|admitted| admitted.disposition).map_err(Error::clone)
    }

    pub(crate) fn is_duplicate(&self) -> bool {
        self.admitted.as_ref().is_ok_and(|admitted| admitted.duplicate)
    }

    /// Can cancel this prompt from elsewhere, while the run is awaited.
    pub fn canceller(&self) -> Canceller {
        let admitted = self.admitted.as_ref().ok();
        let target = admitted.and_then(|admitted| Some((admitted.id.clone(), admitted.settled.clone()?)));
        Canceller { session: self.session.downgrade(), target, withdrawn: self.withdrawn.clone() }
    }

    async fn outcome(self) -> Result<Outcome> {
        let Admitted { disposition, id, settled, duplicate } = self.admitted?;
        let recorded = || self.session.read(|state| state.machine.recorded_outcome(id.as_deref(), disposition));
        let outcome = match settled {
            None if disposition == Disposition::Handled => Ok(Outcome::undelivered(disposition)),
            None => recorded(),
            Some(settled) => tokio::select! {
                biased;
                () = self.withdrawn.cancelled() => {
                    let delivered = id.is_none() || recorded().is_ok_and(|outcome| outcome.delivered);
                    Ok(Outcome { stop_reason: OutcomeStop::Aborted, delivered, ..Outcome::undelivered(disposition) })
                }
                settlement = settled => {
                    let settlement = settlement.map_err(|_| Error::new(ErrorCode::Internal, "the run was dropped"))?;
                    self.session.catch_up(Backpressure::holds_results, &settlement.signal).await;
                    // A resend may have joined work that began before a restart.
                    if duplicate && settlement.began_after(id.as_deref()) { recorded() } else { settlement.outcome(id.as_deref(), disposition) }
                }
            },
        };
        let mark = |outcome| Outcome { duplicate, ..outcome };
        outcome
            .map(mark)
            .map_err(|error| Error { outcome: error.outcome.map(|partial| Box::new(mark(*partial))), ..error })
    }
}

impl IntoFuture for Run {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Result<Outcome>>;

    fn into_future(self) -> Self::IntoFuture {
        self.outcome().boxed()
    }
}

impl Canceller {
    /// Withdraws the prompt if it is still queued, and otherwise aborts its run with `keep`. No later run is touched.
    pub fn cancel(&self) -> Result<()> {
        if let (Some(session), Some((id, settled))) = (self.session.upgrade(), &self.target)
            && session.act(|state| state.machine.cancel(id.as_deref(), settled))?
        {
            self.withdrawn.cancel();
        }
        Ok(())
    }
}

impl<T: Send + 'static> Done<T> {
    pub(crate) fn new(wait: impl Future<Output = T> + Send + 'static) -> Self {
        Self(wait.boxed())
    }

    pub(crate) fn now(value: T) -> Self {
        Self::new(std::future::ready(value))
    }
}

impl<T> Future for Done<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        self.0.poll_unpin(context)
    }
}
