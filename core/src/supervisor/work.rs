//! The tasks that act on a child's session: opening it, seeing it through a stretch of work, and passing it steers.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use super::entry::{Entry, Live};
use super::options::AgentType;
use super::{Supervisor, progress, turn_limit};
use crate::outbox::Outbox;
use crate::runtime;
use crate::session::{Backpressure, BoundaryAnswer, BoundaryEvent, PromptOptions, Session, Subscriber};
use crate::vocabulary::{Disposition, Error, ErrorCode, Event, Input, Origin, Outcome, Result};

/// A session whose setup has not finished. It is closed and not kept, as it may lack its guards.
struct Unfinished(Option<Session>);

impl Supervisor {
    /// Sees the agent's session to its next settlement.
    pub(super) async fn work(self, number: u64) {
        let turn = self.step(|roster| roster.entry(number).session_turn.clone());
        let _turn = turn.lock().await;
        let settled = AssertUnwindSafe(self.run(number)).catch_unwind().await;
        self.step(|roster| roster.settle(number, settled.unwrap_or_else(|panic| Err(Error::from_panic(panic)))));
    }

    /// A resume connects to them again.
    pub(super) async fn release_servers(self, number: u64) -> Option<()> {
        let (turn, session) = self.step(|roster| {
            let entry = roster.agents.get(&number)?;
            Some((entry.session_turn.clone(), entry.session()?.clone()))
        })?;
        let _turn = turn.lock().await;
        self.step(|roster| (!roster.active.contains(&number)).then_some(()))?;
        session.close_sources().await;
        Some(())
    }

    async fn run(&self, number: u64) -> Result<Outcome> {
        let (stop, origin, task) = self.step(|roster| {
            let entry = roster.entry(number);
            let task = entry.invocation.task.as_ref().map(|task| Input::from(task).with_id(entry.task_id()));
            (entry.invocation.stop.clone(), entry.invocation.origin.clone(), task)
        });
        let stopped = || Error::new(ErrorCode::Aborted, "the agent was stopped");
        let prepare = async {
            let session = self.open(number, origin.clone()).await?.with_origin(origin);
            let task = match task.filter(|task| !session.has_accepted(task)) {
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
            let entry = roster.entry(number);
            let output = entry.options.output.clone().or(self.kind(entry)?.output.clone());
            roster.stop_unawaited(number);
            roster.report_below(number);
            roster.deliver(number);
            let invocation = &mut roster.entry(number).invocation;
            invocation.stirred = false;
            Ok(match task {
                Some(Some(task)) => {
                    Some(session.prompt_with(task, PromptOptions { output, ..PromptOptions::default() }))
                }
                Some(None) => invocation.task.take().and(None),
                None => Some(session.go_on(output)),
            })
        })?;
        match run {
            Some(run) => run.await,
            None => Ok(Outcome::undelivered(Disposition::Handled)),
        }
    }

    /// A stored agent may be of a type that the program no longer has.
    fn kind(&self, entry: &Entry) -> Result<&AgentType> {
        self.0.options.kind(&entry.record.r#type)
    }

    /// The agent's session, with its setup done, and that of its ancestors before it.
    async fn open(&self, number: u64, origin: Option<Origin>) -> Result<Session> {
        let opening = self.step(|roster| roster.entry(number).opening.clone());
        let _opening = opening.lock().await;
        let (existing, kind, parent, lineage) = self.step(|roster| {
            let entry = roster.entry(number);
            (entry.session().cloned(), self.kind(entry), entry.parent, entry.lineage.clone())
        });
        if let Some(session) = existing {
            return Ok(session);
        }
        let (options, kind) = (&self.0.options, kind?);
        let lineage = match (lineage, parent) {
            (None, Some(parent)) => Some(Box::pin(self.open(parent, origin.clone())).await?.lineage()?),
            (lineage, _) => lineage,
        };
        let (record, depth, home) = self.step(|roster| {
            let entry = roster.entry(number);
            (entry.record.clone(), entry.depth, entry.home.clone())
        });
        let session = Session::open_agent(options.for_child(kind), &record.id, lineage, home)?;
        session.trace_as_agent(&record.r#type, &record.id, self.0.host.get().cloned());
        let mut unfinished = Unfinished(Some(session.clone()));
        self.step(|roster| {
            if std::mem::take(&mut roster.entry(number).has_stale_queue) {
                session.drop_queued();
                roster.save(number).ok();
            }
        });
        if depth < options.max_depth && !kind.delegates.is_empty() {
            self.let_agent_delegate(&session, number, &kind.delegates)?;
        }
        for setup in options.setup.iter().chain(&kind.setup) {
            let failed = |why| Error::new(ErrorCode::HandlerFailed, format!("setup failed: {why}"));
            (setup.0)(session.clone(), record.clone(), origin.clone()).await.map_err(failed)?;
        }
        self.watch_turn_ends(number, &session)?;
        let feed = self.feed(number, &session)?;
        self.step(|roster| {
            roster.wake_family(number, None)?;
            roster.entry(number).live = unfinished.0.take().map(|session| Live { session, feed });
            roster.show_calls(number);
            Ok(session)
        })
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
                        roster.absorb(number);
                        turn_limit::count(roster.agents.get_mut(&number)?, &supervisor.0.options, &event)?;
                        roster.save(number).ok()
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
        let push = Box::new(move |event: &Arc<Event>, _, _: Option<&Origin>| {
            if progress::counts(event) {
                outbox.push(event.clone(), 0);
            }
        });
        session.add_subscriber(
            Subscriber { push, backlog: feed.clone(), backpressure: Backpressure::Free },
            false,
            Arc::default(),
        )?;
        Ok(feed)
    }

    /// Passes the inbox through the session's input handlers and into its queue, in order.
    pub(super) async fn forward(self, number: u64) -> Option<()> {
        let (session, serial, turn) = self.step(|roster| {
            let Entry { invocation, live, .. } = roster.agents.get(&number)?;
            Some((
                live.as_ref()?.session.with_origin(invocation.origin.clone()),
                invocation.serial,
                invocation.inbox_turn.clone(),
            ))
        })?;
        let _turn = turn.lock().await;
        let is_at_work = |entry: &&mut Entry| {
            let invocation = &entry.invocation;
            invocation.serial == serial && invocation.working && !invocation.stopped
        };
        loop {
            let steer = self.step(|roster| {
                let steer = roster.agents.get_mut(&number).filter(is_at_work)?.invocation.inbox.front()?;
                Some(Input::from(&steer.text).with_id(&steer.id))
            })?;
            let screened = session.screen(steer).await;
            self.step(|roster| {
                let Entry { record, invocation, .. } = roster.agents.get_mut(&number).filter(is_at_work)?;
                let steer = invocation.inbox.pop_front()?;
                let send = |input| if steer.now { session.steer_now(input) } else { session.steer(input) };
                if screened.and_then(|input| input.map(send).transpose()).is_err() {
                    record.undelivered.push(steer.text);
                }
                invocation.stirred |= steer.now;
                roster.save(number).ok();
                Some(())
            })?;
        }
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.iter().for_each(|session| drop(session.close()));
    }
}
