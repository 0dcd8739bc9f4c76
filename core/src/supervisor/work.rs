//! The tasks that act on a child's session: opening it, seeing it through a stretch of work, and passing it steers.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use super::entry::{Entry, Live};
use super::{Supervisor, progress, turn_limit};
use crate::outbox::Outbox;
use crate::runtime;
use crate::session::{BoundaryAnswer, BoundaryEvent, Pace, Session, Tap};
use crate::vocabulary::{Disposition, Error, ErrorCode, Event, Input, Outcome, Result};

impl Supervisor {
    /// Sees the agent's session to its next settlement.
    pub(super) async fn work(self, number: u64) {
        let turn = self.step(|roster| roster.entry(number).session_turn.clone());
        let _turn = turn.lock().await;
        let settled = AssertUnwindSafe(self.run(number)).catch_unwind().await;
        self.step(|roster| roster.settle(number, settled.unwrap_or_else(|panic| Err(Error::from_panic(panic)))));
    }

    async fn run(&self, number: u64) -> Result<Outcome> {
        let (stop, task) = self.step(|roster| {
            let entry = roster.entry(number);
            let origin = entry.invocation.origin.clone();
            let task = entry.invocation.task.as_ref().map(|task| Input { origin, ..Input::from(task) });
            (entry.invocation.stop.clone(), task.map(|task| task.with_id(entry.task_id())))
        });
        let stopped = || Error::new(ErrorCode::Aborted, "the agent was stopped");
        let prepare = async {
            let session = self.open(number).await?;
            let task = match task {
                Some(task) => Some(session.screen(task).await?),
                None => None,
            };
            self.clone().forward(number).await;
            Ok::<_, Error>((session, task))
        };
        let (session, task) = stop.run_until_cancelled(prepare).await.ok_or_else(stopped)??;
        // Under the lock, so that a stop comes either before the run or in time to abort it.
        let run = self.step(|roster| {
            if stop.is_cancelled() {
                return Err(stopped());
            }
            roster.report_below(number);
            Ok(match task {
                Some(Some(task)) => Some(session.prompt(task)),
                Some(None) => roster.entry(number).invocation.task.take().and(None),
                None => Some(session.resume()),
            })
        })?;
        let Some(run) = run else { return Ok(Outcome::undelivered(Disposition::Handled)) };
        match run.await {
            // What it was woken for has been taken back.
            Err(error) if error.code == ErrorCode::NothingToDo => {
                self.step(|roster| roster.entry(number).invocation.notices.clear());
                Ok(Outcome::undelivered(Disposition::Handled))
            }
            settled => settled,
        }
    }

    /// The agent's session. One whose setup did not finish is closed and not kept, as it may lack its guards.
    async fn open(&self, number: u64) -> Result<Session> {
        struct Unfinished(Option<Session>);
        impl Drop for Unfinished {
            fn drop(&mut self) {
                self.0.iter().for_each(|session| drop(session.close()));
            }
        }

        let (existing, record, depth, origin) = self.step(|roster| {
            let entry = roster.entry(number);
            (entry.session().cloned(), entry.record.clone(), entry.depth, entry.invocation.origin.clone())
        });
        if let Some(session) = existing {
            return Ok(session);
        }
        let options = &self.0.options;
        let kind = &options.agents[&record.r#type];
        let session = Session::new(options.for_child(kind))?;
        let mut unfinished = Unfinished(Some(session.clone()));
        if depth < options.max_depth && !kind.delegates.is_empty() {
            self.let_agent_delegate(&session, number, &kind.delegates)?;
        }
        for setup in options.setup.iter().chain(&kind.setup) {
            let failed = |why| Error::new(ErrorCode::HandlerFailed, format!("setup failed: {why}"));
            (setup.0)(session.clone(), record.clone(), origin.clone()).await.map_err(failed)?;
        }
        self.watch_turn_ends(number, &session)?;
        let feed = self.feed(number, &session)?;
        self.step(|roster| roster.entry(number).live = unfinished.0.take().map(|session| Live { session, feed }));
        Ok(session)
    }

    /// The loop waits for a `turn_end` handler before it makes the next request.
    fn watch_turn_ends(&self, number: u64, session: &Session) -> Result<()> {
        let supervisor = self.downgrade();
        let at_turn_end = move |event: BoundaryEvent, _| {
            let supervisor = supervisor.upgrade();
            async move {
                if let Some(supervisor) = supervisor {
                    // A steer that was sent during this turn makes the next request.
                    supervisor.clone().forward(number).await;
                    supervisor.step(|roster| {
                        turn_limit::count(roster.agents.get_mut(&number)?, &supervisor.0.options, &event)
                    });
                }
                Ok::<_, Infallible>(BoundaryAnswer::default())
            }
        };
        session.on_turn_end(at_turn_end).map(drop)
    }

    /// Carries the few events that a record counts. They have no size, so one batch takes them all.
    fn feed(&self, number: u64, session: &Session) -> Result<Arc<Outbox<Arc<Event>>>> {
        let supervisor = self.downgrade();
        let feed = Arc::new(Outbox::new(move || {
            let supervisor = supervisor.clone();
            runtime::spawn(async move { supervisor.upgrade().map(|owner| owner.step(|roster| roster.absorb(number))) });
        }));
        let outbox = feed.clone();
        let push = Box::new(move |event: &Arc<Event>, _, _: Option<&_>| {
            if progress::counts(event) {
                outbox.push(event.clone(), 0);
            }
        });
        session.add_tap(Tap { push, lane: feed.clone(), pace: Pace::Free }, false, Arc::default())?;
        Ok(feed)
    }

    /// Passes the inbox through the session's input handlers and into its queue, in order.
    pub(super) async fn forward(self, number: u64) {
        let current = self.step(|roster| {
            let entry = roster.agents.get(&number)?;
            Some((entry.session()?.clone(), entry.invocation.serial, entry.invocation.inbox_turn.clone()))
        });
        let Some((session, serial, turn)) = current else { return };
        let _turn = turn.lock().await;
        let this = |entry: &&mut Entry| entry.invocation.serial == serial;
        while let Some(steer) = self.step(|roster| {
            let invocation = &roster.agents.get_mut(&number).filter(this)?.invocation;
            Some(Input { origin: invocation.origin.clone(), ..Input::from(invocation.inbox.front()?) })
        }) {
            let screened = session.screen(steer).await;
            self.step(|roster| {
                let entry = roster.agents.get_mut(&number).filter(this)?;
                let text = entry.invocation.inbox.pop_front()?;
                let refused = screened.and_then(|input| input.map(|input| session.steer(input)).transpose()).is_err();
                refused.then(|| entry.record.undelivered.push(text))
            });
        }
    }
}
