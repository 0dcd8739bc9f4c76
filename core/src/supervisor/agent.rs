//! A handle to one child agent.

use super::roster::{Invocation, Roster};
use super::{AgentRecord, AgentStatus, Supervisor, invocation};
use crate::runtime;
use crate::session::{Done, Session};
use crate::vocabulary::{Error, ErrorCode, Result};

/// The agent is not evicted while a handle to it lives.
pub struct Agent {
    supervisor: Supervisor,
    number: u64,
}

impl Agent {
    pub(super) fn new(supervisor: &Supervisor, roster: &mut Roster, number: u64) -> Self {
        let entry = roster.entry(number);
        entry.handles += 1;
        entry.eviction = None;
        Self { supervisor: supervisor.clone(), number }
    }

    pub fn id(&self) -> String {
        format!("{}{}", super::ID_PREFIX, self.number)
    }

    /// The record as it stands. Looking at it does not count as reading the result.
    pub fn record(&self) -> AgentRecord {
        self.supervisor.0.roster.lock().entry(self.number).record.clone()
    }

    /// Steers the agent, also before it has started. One that never arrives is listed in the record's `undelivered`.
    pub fn steer(&self, text: impl Into<String>) -> Result<()> {
        let text = text.into();
        self.supervisor.check_text(&text)?;
        let limit = self.supervisor.0.options.session.limits.queue_messages;
        let has_session = self.supervisor.step(|roster| {
            let entry = roster.entry(self.number);
            if entry.record.status.has_ended() {
                let why = format!("{} has ended ({}); resume it to say more", entry.record.id, entry.record.status);
                return Err(Error::new(ErrorCode::AgentEnded, why));
            }
            let queued = entry.session.as_ref().map_or(0, |session| session.state().pending_message_count);
            if entry.invocation.inbox.len() + queued >= limit {
                return Err(Error::limit("the number of queued messages", "queueMessages", limit));
            }
            entry.invocation.inbox.push_back(text);
            Ok(entry.session.is_some() && entry.record.status == AgentStatus::Running)
        })?;
        if has_session {
            runtime::spawn(invocation::forward_steers(self.supervisor.clone(), self.number));
        }
        Ok(())
    }

    /// Stops the agent, whether it is queued, starting or running. It does nothing to one that has ended.
    pub fn abort(&self) {
        self.supervisor.step(|roster| roster.stop(&self.supervisor, self.number));
    }

    /// Gives an agent that has ended a new prompt in the same conversation, in the background.
    pub fn resume(&self, prompt: impl Into<String>) -> Result<()> {
        self.resume_with(prompt, false)
    }

    pub fn resume_with(&self, prompt: impl Into<String>, foreground: bool) -> Result<()> {
        let prompt = prompt.into();
        self.supervisor.check_text(&prompt)?;
        self.supervisor.step(|roster| {
            roster.check_open()?;
            let record = &roster.entry(self.number).record;
            if !record.status.has_ended() {
                return Err(Error::new(
                    ErrorCode::Busy,
                    format!("{} is still {}; steer it instead", record.id, record.status),
                ));
            }
            roster.mark_read(self.number);
            let entry = roster.entry(self.number);
            entry.invocation = Invocation::new(entry.invocation.serial + 1, prompt, foreground);
            (entry.record.result, entry.record.error, entry.record.turns) = (String::new(), None, 0);
            roster.launch(&self.supervisor, self.number);
            Ok(())
        })
    }

    /// Waits for the end of the current invocation. Dropping the wait leaves the agent running and its result unread.
    pub fn result(&self) -> Done<Result<AgentRecord>> {
        let waiting = self.supervisor.step(|roster| {
            let caller = self.supervisor.calling_agent(roster);
            let entry = roster.entry(self.number);
            if entry.session.as_ref().is_some_and(Session::is_waiting_for_caller) {
                return Err(Error::new(ErrorCode::WouldDeadlock, "an agent cannot wait for its own result"));
            }
            let (serial, ended) = (entry.invocation.serial, entry.invocation.ended.clone());
            if let Some(lender) = caller.filter(|_| entry.record.status == AgentStatus::Queued) {
                roster.slots.offer(lender, self.number);
                roster.fill_slots(&self.supervisor);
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
        self.supervisor.step(|roster| Self::new(&self.supervisor, roster, self.number))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.supervisor.step(|roster| roster.let_go(&self.supervisor, self.number));
    }
}
