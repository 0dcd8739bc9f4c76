//! Carries out the machine's jobs, and reports how each ended. It decides nothing.

mod boundary;
mod check;
mod lulls;
mod reply;
mod run_call;
mod shaping;
mod summary;
mod watched;

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::lulls::Lulls;
pub(super) use self::shaping::Recall;
use super::{Backpressure, DriverState, Session, State};
use crate::callback::{Answer, Callback, Context};
use crate::machine::{AbortSignal, CallEffect, Effect, Job, LoopEffect, Machine, Report};
use crate::runtime;
use crate::store::Reliance;
use crate::vocabulary::{Error, Origin, Result, ToolCall};

/// Does one job.
struct Driver<'a> {
    session: &'a Session,
    signal: Arc<AbortSignal>,
    origin: Option<Origin>,
}

/// The jobs under way. The loop's own stands apart, so that a delta costs no look at the others.
#[derive(Default)]
struct Jobs<'a> {
    of_loop: Option<BoxFuture<'a, ()>>,
    of_calls: Option<FuturesUnordered<BoxFuture<'a, ()>>>,
}

/// Works for as long as there are jobs.
pub(super) async fn drive(session: Session) {
    let (mut jobs, mut lulls) = (Jobs::default(), Lulls::default());
    let panic = {
        let mut work = pin!(AssertUnwindSafe(poll_fn(|context| jobs.poll(&session, context))).catch_unwind());
        let ended = poll_fn(|context| {
            let poll = work.as_mut().poll(context);
            if poll.is_pending() {
                lulls.flush(&session)
            } else {
                session.flush()
            }
            poll
        });
        ended.await.err()
    };
    drop(jobs);
    if let Some(panic) = panic {
        session.step(|state| {
            state.machine.collapse(&Error::from_panic(panic));
            state.driver = DriverState::Stopped;
        });
    }
}

impl<'a> Jobs<'a> {
    fn poll(&mut self, session: &'a Session, context: &mut TaskContext) -> Poll<()> {
        loop {
            self.of_loop.take_if(|job| job.poll_unpin(context).is_ready());
            if let Some(calls) = &mut self.of_calls {
                while let Poll::Ready(Some(())) = calls.poll_next_unpin(context) {}
            }
            let mut state = session.0.state.lock();
            let mut new_jobs = std::mem::take(&mut state.machine.jobs);
            if new_jobs.is_empty() {
                if self.of_loop.is_none() && self.of_calls.as_ref().is_none_or(FuturesUnordered::is_empty) {
                    state.driver = DriverState::Stopped;
                    state.recall.shrink();
                    return Poll::Ready(());
                }
                if !matches!(&state.driver, DriverState::Started(Some(waker)) if waker.will_wake(context.waker())) {
                    state.driver = DriverState::Started(Some(context.waker().clone()));
                }
                return Poll::Pending;
            }
            let State { tracer, session_id, .. } = &mut *state;
            new_jobs.iter_mut().for_each(|job| tracer.see_job(session_id, job));
            drop(state);
            for Job { effect, signal, origin } in new_jobs {
                let driver = Driver { session, signal, origin };
                match effect {
                    Effect::Loop(effect) => self.of_loop = Some(driver.work_for_loop(effect)),
                    Effect::Call { call, cancel, effect } => {
                        self.of_calls.get_or_insert_default().push(driver.work_for_call(call, cancel, effect));
                    }
                }
            }
        }
    }
}

/// Boxes each kind of job by itself, since most are far smaller than a request.
macro_rules! job {
    ($driver:ident, $report:expr, |$machine:ident, $ended:ident| $tell:expr) => {
        async move {
            let $ended = $report;
            $driver.step(|$machine| $tell)
        }
        .boxed()
    };
}

impl<'a> Driver<'a> {
    fn work_for_loop(self, effect: LoopEffect) -> BoxFuture<'a, ()> {
        macro_rules! reporting {
            ($report:expr) => {
                job!(self, $report, |machine, report| machine.report(report))
            };
        }
        match effect {
            LoopEffect::AnnounceStart => reporting!({
                self.session.announce_start(&self.signal.abort, self.origin.clone()).await;
                Report::Done
            }),
            LoopEffect::LoadTools => reporting!(self.load_tools().await.into()),
            LoopEffect::CatchUp { awaited_only } => reporting!({
                self.catch_up(if awaited_only { Backpressure::holds_steps } else { Backpressure::holds_boundaries })
                    .await;
                Report::Done
            }),
            LoopEffect::Request { turn, cut } => reporting!(self.request(turn, &cut).await),
            LoopEffect::ReadOutput { spec, text } => reporting!(Report::Output(self.read_output(&spec, &text).await)),
            LoopEffect::Consult { reply, results } => reporting!(self.consult(reply, results).await),
            LoopEffect::Summarize { messages, instructions, insists } => {
                reporting!(self.summarize(&messages, instructions.as_deref(), insists).await)
            }
            LoopEffect::BackOff { delay, cut } => reporting!({
                cut.run_until_cancelled(runtime::sleep(delay)).await;
                Report::Done
            }),
            LoopEffect::Flush => reporting!(self.flush(Reliance::Settlement).await.into()),
        }
    }

    fn work_for_call(self, call: ToolCall, cancel: CancellationToken, effect: CallEffect) -> BoxFuture<'a, ()> {
        macro_rules! reporting {
            ($report:expr) => {
                job!(self, $report, |machine, report| machine.report_call(&call.id, report))
            };
        }
        match effect {
            CallEffect::Check { approved, shown, scrutiny } => {
                reporting!(self.check(&call, approved, shown.as_ref(), scrutiny, &cancel).await)
            }
            CallEffect::Run { input, approved } => reporting!(self.run_call(&call, input, approved, &cancel).await),
            CallEffect::Review(answer) => reporting!(self.review_answer(&call, answer, &cancel).await),
        }
    }

    fn step<T>(&self, transition: impl FnOnce(&mut Machine) -> T) -> T {
        self.session.step_quietly(|state| transition(&mut state.machine))
    }

    async fn flush(&self, reliance: Reliance) -> Result<()> {
        OptionFuture::from(self.session.read(|state| state.journal.flush(reliance))).await.unwrap_or(Ok(()))
    }

    fn context(&self, cancel: &CancellationToken) -> Context {
        Context::new(self.session.serial(), cancel.clone()).with_origin(self.origin.clone())
    }

    /// `None` if the cancellation came first.
    async fn ask(&self, function: &Arc<dyn Callback>, input: Value, cancel: &CancellationToken) -> Option<Answer> {
        self.context(cancel).ask(&**function, input).await
    }

    async fn catch_up(&self, which: fn(Backpressure) -> bool) {
        self.session.catch_up(which, &self.signal).await;
    }

    /// A listener that aborts must be in time to keep the function from starting.
    async fn catch_up_before(&self, function: &dyn Callback) {
        self.catch_up(if function.follows_events() {
            Backpressure::holds_results
        } else {
            Backpressure::holds_boundaries
        })
        .await;
    }
}

impl From<Result<()>> for Report {
    fn from(result: Result<()>) -> Self {
        result.map_or_else(Self::Failed, |()| Self::Done)
    }
}
