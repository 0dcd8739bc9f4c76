//! The turn loop. It does the I/O that the machine asks for, and decides nothing itself.

mod batch;
mod reply;
mod summary;

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;

use super::handlers::read_answer;
use super::hooks::{BoundaryAnswer, BoundaryEntry, BoundaryEvent, Hook};
use super::{Pace, Session};
use crate::machine::{Machine, Next, Signal};
use crate::runtime;
use crate::vocabulary::{CompactionReason, Error, ErrorCode, Event, Message, Result};

/// In a burst, listeners are woken after this many events at the latest.
const BATCH_EVENTS: usize = 512;

/// Does one step of an activity, under that step's abort signal.
struct Driver<'a> {
    session: &'a Session,
    signal: Arc<Signal>,
}

/// Works until the session has settled.
pub(super) async fn drive(session: Session) {
    let mut work = pin!(AssertUnwindSafe(work(&session)).catch_unwind());
    let unflushed = || session.0.unflushed.load(Ordering::Relaxed);
    let ended = poll_fn(|context| {
        let before = unflushed();
        let poll = work.as_mut().poll(context);
        if poll.is_pending() && (before + 1..BATCH_EVENTS).contains(&unflushed()) {
            // More may be at hand. Look again once other tasks have run, and wake the listeners when there is no news.
            let _ = pin!(tokio::task::yield_now()).poll(context);
        } else {
            session.flush();
        }
        poll
    });
    if let Err(panic) = ended.await {
        session.step(|state| {
            state.machine.collapse(&Error::from_panic(panic));
            state.driving = false;
        });
    }
}

async fn work(session: &Session) {
    while let Some((next, signal)) = session.step_quietly(|state| {
        let next = state.machine.advance();
        state.driving = next.is_some();
        next
    }) {
        let driver = Driver { session, signal };
        match next {
            Next::Run => driver.run().await,
            Next::BackOff { delay, cut } => drop(cut.run_until_cancelled(runtime::sleep(delay)).await),
            Next::Recover => driver.compact(CompactionReason::Overflow, None).await,
            Next::Compact { instructions } => driver.compact(CompactionReason::Manual, instructions).await,
            Next::Consult { reply: Some(reply) } => driver.consult(Hook::AgentBeforeSettle, reply, Vec::new()).await,
            Next::Consult { reply: None } => {}
            Next::Sync(job) => {
                let crashed = |fault: tokio::task::JoinError| Err(Error::new(ErrorCode::Internal, fault.to_string()));
                driver.check(tokio::task::spawn_blocking(job).await.unwrap_or_else(crashed));
            }
        }
        driver.catch_up(Pace::holds_boundaries).await;
    }
}

impl Driver<'_> {
    async fn run(&self) {
        self.session.announce_start(&self.signal.abort).await;
        self.step(Machine::begin_run);
        self.check(self.load_tools().await);
        loop {
            self.catch_up(Pace::holds_boundaries).await;
            if self.is_over_threshold() {
                self.compact(CompactionReason::Threshold, None).await;
                self.catch_up(Pace::holds_boundaries).await;
            }
            if !self.step(Machine::begin_turn) {
                break;
            }
            let tools = self.tools();
            let reply = self.request(&tools).await;
            let results = self.run_batch(&reply, &tools).await;
            if self.step(|machine| machine.end_turn(reply.message.clone(), results.clone())) {
                self.judge_output(&reply, &results).await;
                self.consult(Hook::TurnEnd, reply.message, results).await;
            }
        }
        self.step(Machine::end_run);
    }

    /// Asks the handlers of a boundary, each of which sees what the earlier ones asked for.
    async fn consult(&self, hook: Hook, message: Arc<Message>, tool_results: Vec<Arc<Message>>) {
        let mut event = BoundaryEvent { message, tool_results, entries: Vec::new(), r#continue: false };
        let mut entries = Vec::new();
        for handler in self.session.handlers().of(hook) {
            self.catch_up_before(&*handler).await;
            let Some(answer) = self.session.ask(&handler, hook.event(&event), &self.signal.abort).await else { return };
            let chained = read_answer(answer).and_then(|answer| {
                let BoundaryAnswer { entries: asked, r#continue } = answer.unwrap_or_default();
                if let Some(asked) = asked {
                    entries = asked.iter().cloned().map(BoundaryEntry::into_message).collect::<Result<_, _>>()?;
                    event.entries = asked;
                }
                event.r#continue = r#continue.unwrap_or(event.r#continue);
                Ok(())
            });
            chained.unwrap_or_else(|error| self.session.report_handler(hook, error));
        }
        self.step(|machine| machine.add_entries(entries, event.r#continue));
    }

    async fn load_tools(&self) -> Result<()> {
        while let Some(source) = self.session.read(|state| state.sources.get(state.sources_loaded).cloned()) {
            let Some(tools) = self.signal.abort.run_until_cancelled(source.tools()).await else { break };
            let (mut usable, mut faults) = (Vec::new(), Vec::new());
            for tool in tools? {
                match tool {
                    Ok(tool) => usable.push(tool),
                    Err(error) => faults.push(Event::ExtensionError { event: "tools".into(), error: error.message }),
                }
            }
            self.session.step_quietly(|state| {
                state.tools = state.tools.with_renamed(usable);
                state.sources_loaded += 1;
                state.machine.events.extend(faults);
            });
        }
        Ok(())
    }

    fn step<T>(&self, transition: impl FnOnce(&mut Machine) -> T) -> T {
        self.session.step_quietly(|state| transition(&mut state.machine))
    }

    fn check(&self, result: Result<()>) {
        result.unwrap_or_else(|error| self.step(|machine| machine.fail(error)));
    }

    async fn catch_up(&self, which: fn(Pace) -> bool) {
        self.session.catch_up(which, &self.signal).await;
    }

    /// A listener that aborts must be in time to keep the function from starting.
    async fn catch_up_before(&self, function: &dyn crate::callback::Callback) {
        self.catch_up(if function.follows_events() { Pace::holds_results } else { Pace::holds_boundaries }).await;
    }
}
