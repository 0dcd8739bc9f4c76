//! Sees one prompt of a child through: opens its session, watches the run, and judges the end.

use std::panic::AssertUnwindSafe;

use futures_util::{FutureExt, StreamExt};

use super::roster::Roster;
use super::{AgentChange, AgentRecord, AgentStatus, Supervisor, turn_limit};
use crate::session::Session;
use crate::vocabulary::{Disposition, Error, ErrorCode, Event, Outcome, OutcomeStop, Result};

pub(super) async fn invoke(supervisor: Supervisor, number: u64) {
    let ended = AssertUnwindSafe(run(&supervisor, number)).catch_unwind().await;
    let ended = ended.unwrap_or_else(|panic| Err(Error::from_panic(panic)));
    supervisor.step(|roster| {
        let status = judge(roster, number, ended);
        roster.end(&supervisor, number, status);
    });
}

async fn run(supervisor: &Supervisor, number: u64) -> Result<Outcome> {
    let (stop, task) = supervisor.step(|roster| {
        let invocation = &mut roster.entry(number).invocation;
        (invocation.stop.clone(), std::mem::take(&mut invocation.task))
    });
    let stopped = || Error::new(ErrorCode::Aborted, "the agent was stopped");
    let prepare = async {
        let session = open(supervisor, number).await?;
        let task = session.screen(task).await?;
        forward_steers(supervisor.clone(), number).await;
        Ok::<_, Error>((session, task))
    };
    let (session, task) = stop.run_until_cancelled(prepare).await.ok_or_else(stopped)??;
    let Some(task) = task else { return Ok(Outcome::undelivered(Disposition::Handled)) };
    let mut events = session.events()?.fuse();
    // Under the lock, so that a stop comes either before the prompt or in time to abort it.
    let run = supervisor.step(|_| (!stop.is_cancelled()).then(|| session.prompt(task))).ok_or_else(stopped)?;
    let mut run = run.into_future();
    loop {
        tokio::select! {
            biased;
            Some(Ok(event)) = events.next() => observe(supervisor, number, &session, &event),
            outcome = &mut run => {
                while let Some(Some(Ok(event))) = events.next().now_or_never() {
                    observe(supervisor, number, &session, &event);
                }
                return outcome;
            }
        }
    }
}

/// The agent's session. One whose setup did not finish is closed and not kept, as it may lack its guards.
async fn open(supervisor: &Supervisor, number: u64) -> Result<Session> {
    struct Unfinished(Option<Session>);
    impl Drop for Unfinished {
        fn drop(&mut self) {
            self.0.iter().for_each(|session| drop(session.close()));
        }
    }

    let (existing, record, depth) = supervisor.step(|roster| {
        let entry = roster.entry(number);
        (entry.session.clone(), entry.record.clone(), entry.parent.as_ref().map_or(0, |parent| parent.depth) + 1)
    });
    if let Some(session) = existing {
        return Ok(session);
    }
    let options = &supervisor.0.options;
    let kind = &options.agents[&record.r#type];
    let session = Session::new(options.for_child(kind))?;
    let mut unfinished = Unfinished(Some(session.clone()));
    if depth < options.max_depth && !kind.delegates.is_empty() {
        supervisor.offer_tools(&session, depth, &kind.delegates)?;
    }
    for setup in options.setup.iter().chain(&kind.setup) {
        let failed = |why| Error::new(ErrorCode::HandlerFailed, format!("setup failed: {why}"));
        (setup.0)(session.clone(), record.clone()).await.map_err(failed)?;
    }
    turn_limit::enforce(supervisor, number, &session)?;
    supervisor.step(|roster| roster.entry(number).session = unfinished.0.take());
    Ok(session)
}

/// Passes the inbox through the session's input handlers and into its queue, in order.
pub(super) async fn forward_steers(supervisor: Supervisor, number: u64) {
    let current = supervisor.step(|roster| {
        let entry = roster.agents.get(&number)?;
        Some((entry.session.clone()?, entry.invocation.serial, entry.invocation.inbox_turn.clone()))
    });
    let Some((session, serial, turn)) = current else { return };
    let _turn = turn.lock().await;
    let this = |entry: &&mut super::Entry| entry.invocation.serial == serial;
    while let Some(text) =
        supervisor.step(|roster| roster.agents.get_mut(&number).filter(this)?.invocation.inbox.front().cloned())
    {
        let screened = session.screen(text).await;
        supervisor.step(|roster| {
            let entry = roster.agents.get_mut(&number).filter(this)?;
            let text = entry.invocation.inbox.pop_front()?;
            let refused = screened.and_then(|input| input.map(|input| session.steer(input)).transpose()).is_err();
            refused.then(|| entry.record.undelivered.push(text))
        });
    }
}

fn observe(supervisor: &Supervisor, number: u64, session: &Session, event: &Event) {
    if matches!(event, Event::MessageUpdate { .. }) {
        return;
    }
    supervisor.step(|roster| {
        if let Some(change) = apply(&mut roster.entry(number).record, session, event) {
            roster.announce(number, change);
        }
    });
}

fn apply(record: &mut AgentRecord, session: &Session, event: &Event) -> Option<AgentChange> {
    Some(match event {
        Event::TurnEnd { message, .. } if message.as_assistant()?.is_complete() => {
            record.turns += 1;
            AgentChange::Turn
        }
        Event::ToolExecutionStart { tool_name, .. } => {
            record.tool_uses += 1;
            record.active_tools.push(tool_name.clone());
            AgentChange::ToolStart
        }
        Event::ToolExecutionEnd { tool_name, .. } => {
            record.active_tools.remove(record.active_tools.iter().position(|name| name == tool_name)?);
            AgentChange::ToolEnd
        }
        Event::MessageEnd { message } if message.as_assistant().is_some() => {
            record.usage = session.usage().into();
            AgentChange::Usage
        }
        Event::CompactionEnd { result: Some(_), .. } => {
            record.compactions += 1;
            record.usage = session.usage().into();
            AgentChange::Compaction
        }
        _ => return None,
    })
}

/// Only this invocation's messages count, so an earlier answer never stands in.
fn judge(roster: &mut Roster, number: u64, ended: Result<Outcome>) -> AgentStatus {
    let entry = roster.entry(number);
    let (outcome, error) = ended.map_or_else(
        |error| (error.outcome.map(|partial| *partial), Some(error.message)),
        |outcome| (Some(outcome), None),
    );
    let messages = outcome.as_ref().map_or(&[][..], |outcome| &outcome.messages);
    let invocation = &entry.invocation;
    let was_aborted = outcome.as_ref().is_some_and(|outcome| outcome.stop_reason == OutcomeStop::Aborted);
    let status = match () {
        () if invocation.stop.is_cancelled() || was_aborted && !invocation.hit_hard_limit => AgentStatus::Stopped,
        () if invocation.hit_hard_limit => AgentStatus::Aborted,
        () if error.is_some() => AgentStatus::Error,
        () if invocation.wrap_up.is_some() => AgentStatus::Steered,
        () => AgentStatus::Completed,
    };
    let mut replies = messages.iter().rev().filter_map(|message| message.as_assistant()).peekable();
    // A last reply that failed was not retried, so its turn counts.
    entry.record.turns += u32::from(replies.peek().is_some_and(|reply| !reply.is_complete()));
    let cut_off = matches!(status, AgentStatus::Stopped | AgentStatus::Aborted);
    entry.record.result =
        replies.map(|reply| reply.text()).find(|text| !cut_off || !text.is_empty()).unwrap_or_default();
    entry.record.error = error.filter(|_| status == AgentStatus::Error);
    status
}
