//! A handle to one child agent.

use super::roster::Roster;
use super::{AgentRecord, Supervisor};
use crate::session::{Done, Session};
use crate::vocabulary::{Error, ErrorCode, Origin, Result};

/// The agent is not evicted while a handle to it lives.
pub struct Agent {
    supervisor: Supervisor,
    number: u64,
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
        self.supervisor.0.roster.lock().entry(self.number).record.id.clone()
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
        let text = text.into();
        self.supervisor.check_text(&text)?;
        let limit = self.supervisor.0.options.session.limits.queue_messages;
        self.supervisor.step(|roster| {
            let entry = roster.entry(self.number);
            if entry.record.status.has_ended() {
                let why = format!("{} has ended ({}); resume it to say more", entry.record.id, entry.record.status);
                return Err(Error::new(ErrorCode::AgentEnded, why));
            }
            let queued = entry.session().map_or(0, |session| session.state().pending_message_count);
            if entry.invocation.inbox.len() + queued >= limit {
                return Err(Error::limit("the number of queued messages", "queueMessages", limit));
            }
            entry.invocation.inbox.push_back(text);
            roster.nudge(self.number);
            Ok(())
        })
    }

    /// Stops the agent, whether it is queued, starting or running. It does nothing to one that has ended.
    pub fn abort(&self) {
        self.supervisor.step(|roster| roster.stop(self.number));
    }

    /// Gives an agent that has ended a new prompt in the same conversation, in the background.
    pub fn resume(&self, prompt: impl Into<String>) -> Result<()> {
        self.resume_with(prompt, false)
    }

    /// As [`Self::resume`], in the foreground or the background.
    pub fn resume_with(&self, prompt: impl Into<String>, foreground: bool) -> Result<()> {
        let prompt = prompt.into();
        self.supervisor.check_text(&prompt)?;
        self.supervisor.step(|roster| {
            roster.check_open()?;
            let record = &roster.entry(self.number).record;
            if !record.status.has_ended() {
                let why = format!("{} is still {}; steer it instead", record.id, record.status);
                return Err(Error::new(ErrorCode::Busy, why));
            }
            roster.mark_read(self.number);
            roster.entry(self.number).renew(prompt, foreground, self.origin.clone());
            roster.launch(self.number);
            Ok(())
        })
    }

    /// Waits for the end of the current invocation. Dropping the wait leaves the agent running and its result unread.
    pub fn result(&self) -> Done<Result<AgentRecord>> {
        let caller = self.supervisor.calling_agent(&self.supervisor.0.roster.lock());
        self.result_for(caller)
    }

    /// `waiter` is the number of whoever waits. If that is an agent, it lends its slot.
    pub(super) fn result_for(&self, waiter: Option<u64>) -> Done<Result<AgentRecord>> {
        let waiting = self.supervisor.step(|roster| {
            let entry = roster.entry(self.number);
            if entry.session().is_some_and(Session::is_waiting_for_caller) {
                return Err(Error::new(ErrorCode::WouldDeadlock, "an agent cannot wait for its own result"));
            }
            let (serial, ended) = (entry.invocation.serial, entry.invocation.ended.clone());
            let is_active = |number: &u64| roster.active.contains(number);
            if let Some(lender) = waiter.filter(|waiter| is_active(waiter) && is_active(&self.number)) {
                roster.slots.offer(lender, self.number);
                roster.fill_slots();
            }
            Ok((Self::new(&self.supervisor, roster, self.number), serial, ended))
        });
        Done::new(async move {
            let (agent, serial, ended) = waiting?;
            let record = ended.await.map_err(|_| Error::new(ErrorCode::Internal, "the agent was dropped"))?;
            agent.supervisor.step(|roster| {
                if roster.entry(agent.number).invocation.serial == serial {
                    roster.mark_read(agent.number);
                }
            });
            Ok(record)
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
