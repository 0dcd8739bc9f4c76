//! A handle to one child agent.

use super::entry::{Invocation, Steer};
use super::roster::Roster;
use super::{AgentRecord, AgentStatus, Supervisor};
use crate::session::{Done, Session};
use crate::vocabulary::{CallAnswer, Error, ErrorCode, Origin, Result};

/// The agent is not evicted while a handle to it lives.
pub struct Agent {
    pub(super) supervisor: Supervisor,
    pub(super) number: u64,
    origin: Option<Origin>,
}

impl Agent {
    pub(super) fn new(supervisor: &Supervisor, roster: &mut Roster, number: u64) -> Self {
        roster.entry(number).handles += 1;
        roster.review(number);
        Self { supervisor: supervisor.clone(), number, origin: None }
    }

    /// A handle whose resumes run in this context.
    pub fn with_origin(&self, origin: Option<Origin>) -> Self {
        let mut agent = self.clone();
        agent.origin = origin;
        agent
    }

    /// The id that its record, its parent's model and [`Supervisor::agent`] know it by.
    pub fn id(&self) -> String {
        self.supervisor.step(|roster| roster.entry(self.number).record.id.clone())
    }

    /// The record as it stands. Looking at it does not count as reading the result.
    pub fn record(&self) -> AgentRecord {
        self.supervisor.step(|roster| {
            roster.absorb(self.number);
            roster.entry(self.number).record.clone()
        })
    }

    /// Steers the agent, also before it has started. One that never arrives is listed in the record's `undelivered`.
    pub fn steer(&self, text: impl Into<String>) -> Result<()> {
        self.send(Steer::new(text.into(), false))
    }

    /// As [`Self::steer`], and ends the agent's current turn for it as [`Session::steer_now`] does.
    pub fn steer_now(&self, text: impl Into<String>) -> Result<()> {
        self.send(Steer::new(text.into(), true))
    }

    fn send(&self, steer: Steer) -> Result<()> {
        self.supervisor.check_text(&steer.text)?;
        let limit = self.supervisor.0.options.session.limits.queue_messages;
        self.supervisor.step(|roster| {
            roster.wake_family(self.number, self.origin.clone())?;
            let entry = roster.entry(self.number);
            if entry.record.status.has_ended() {
                let why = format!("{} has ended ({}); resume it to say more", entry.record.id, entry.record.status);
                return Err(Error::new(ErrorCode::AgentEnded, why));
            }
            let queued = entry.session().map_or(0, |session| session.state().pending_message_count);
            if entry.invocation.inbox.len() + queued >= limit {
                return Err(Error::limit("the number of queued messages", "queueMessages", limit));
            }
            let refuses_waits = steer.now;
            entry.invocation.inbox.push_back(steer);
            roster.save(self.number).inspect_err(|_| drop(roster.entry(self.number).invocation.inbox.pop_back()))?;
            if refuses_waits {
                roster.set_waits(self.number, Vec::new());
            }
            roster.nudge(self.number);
            Ok(())
        })
    }

    /// Answers one of the record's `pending_calls`. The first answer wins, here or on an ancestor.
    ///
    /// The wait gives the record when the agent has ended, or waits again. It does not count as reading the result.
    pub fn resolve_call(&self, tool_call_id: &str, answer: CallAnswer) -> Result<Done<AgentRecord>> {
        let limits = &self.supervisor.0.options.session.limits;
        let (mut changes, may_wait) = self.supervisor.step(|roster| {
            roster.absorb(self.number);
            roster.resolve(self.number, tool_call_id, answer, self.origin.clone(), limits)?;
            let may_wait = self.supervisor.calling_agent(roster).is_none();
            Ok::<_, Error>((roster.entry(self.number).invocation.end.subscribe(), may_wait))
        })?;
        let agent = self.clone();
        Ok(Done::new(async move {
            loop {
                let ended = changes.borrow_and_update().clone();
                let record = ended.unwrap_or_else(|| agent.record());
                let is_at_work = matches!(record.status, AgentStatus::Queued | AgentStatus::Running);
                if !(is_at_work && may_wait) || changes.changed().await.is_err() {
                    return record;
                }
            }
        }))
    }

    /// Stops the agent, whether it is queued, starting, running or waiting. It does nothing to one that has ended.
    pub fn abort(&self) {
        self.supervisor.step(|roster| {
            roster.stop(self.number);
            roster.wake_family(self.number, self.origin.clone()).ok();
        });
    }

    /// Gives an agent that has ended a new prompt in the same conversation, in the background.
    pub fn resume(&self, prompt: impl Into<String>) -> Result<()> {
        self.resume_with(prompt, false)
    }

    /// As [`Self::resume`], in the foreground or the background.
    pub fn resume_with(&self, prompt: impl Into<String>, foreground: bool) -> Result<()> {
        let prompt = prompt.into();
        self.supervisor.check_text(&prompt)?;
        self.supervisor
            .step(|roster| roster.renew(self.number, Invocation::new(prompt, foreground, self.origin.clone())))
    }

    /// Waits for the end of the current invocation, however long it waits for answers on the way.
    ///
    /// Dropping the wait leaves the agent running and its result unread.
    pub fn result(&self) -> Done<Result<AgentRecord>> {
        let waiting = self.supervisor.step(|roster| {
            if roster.entry(self.number).session().is_some_and(Session::is_waiting_for_caller) {
                return Err(Error::new(ErrorCode::WouldDeadlock, "an agent cannot wait for its own result"));
            }
            roster.wake_family(self.number, self.origin.clone()).ok();
            self.supervisor.calling_agent(roster).into_iter().for_each(|caller| roster.lend_slot(caller, self.number));
            let invocation = &roster.entry(self.number).invocation;
            let (serial, end) = (invocation.serial, invocation.end.subscribe());
            Ok((Self::new(&self.supervisor, roster, self.number), serial, end))
        });
        Done::new(async move {
            let (agent, serial, mut end) = waiting?;
            let record = end.wait_for(Option::is_some).await.ok().and_then(|record| record.clone());
            agent.supervisor.step(|roster| {
                if roster.entry(agent.number).invocation.serial == serial {
                    roster.mark_read(agent.number);
                }
            });
            record.ok_or_else(|| Error::new(ErrorCode::Internal, "the agent was dropped"))
        })
    }
}

impl Clone for Agent {
    fn clone(&self) -> Self {
        let mut agent = self.supervisor.step(|roster| Self::new(&self.supervisor, roster, self.number));
        agent.origin.clone_from(&self.origin);
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.supervisor.step(|roster| {
            roster.entry(self.number).handles -= 1;
            roster.review(self.number);
        });
    }
}
