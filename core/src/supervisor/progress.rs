//! What a child's events and replies amount to in its record.

use std::collections::HashSet;

use super::record::{AgentChange, AgentRecord, AgentStatus};
use crate::vocabulary::{AssistantMessage, Event, Message, PendingCall, StopReason};

/// The replies of one invocation, so an earlier invocation's answer never stands in.
#[derive(Default)]
pub(super) struct Progress {
    /// The answers that a later message made it go on from.
    earlier: Vec<Reply>,
    /// The last reply that had text.
    spoken: Option<Reply>,
    last_was_silent: bool,
    last_failed: bool,
    /// A turn that waits ends more than once, and counts the first time.
    counted_reply: Option<String>,
    /// The calls that have been counted, and may start again.
    counted_calls: HashSet<String>,
}

struct Reply {
    text: String,
    /// Whether the agent would have ended with it.
    is_answer: bool,
    truncated: bool,
}

/// Whether the supervisor has any use for the event.
pub(super) fn counts(event: &Event) -> bool {
    matches!(
        event,
        Event::AgentStart
            | Event::TurnEnd { .. }
            | Event::ToolCallWaiting(_)
            | Event::ToolCallResolved { .. }
            | Event::ToolExecutionStart { .. }
            | Event::ToolExecutionEnd { .. }
            | Event::MessageEnd { .. }
            | Event::CompactionEnd { .. }
    )
}

impl Progress {
    /// Brings the record up to the event, all but its usage.
    pub fn count(&mut self, record: &mut AgentRecord, event: &Event) -> Option<AgentChange> {
        Some(match event {
            Event::TurnEnd { message, .. } if message.as_assistant()?.is_complete() => {
                let id = message.id().map(str::to_owned);
                (std::mem::replace(&mut self.counted_reply, id) != self.counted_reply).then(|| record.turns += 1)?;
                AgentChange::Turn
            }
            Event::ToolExecutionStart { tool_call_id, tool_name, .. } => {
                record.tool_uses += u32::from(!self.counted_calls.remove(tool_call_id));
                record.active_tools.push(tool_name.clone());
                AgentChange::ToolStart
            }
            Event::ToolExecutionEnd { tool_call_id, tool_name, waiting, .. } => {
                self.counted_calls.extend(waiting.then(|| tool_call_id.clone()));
                record.active_tools.remove(record.active_tools.iter().position(|name| name == tool_name)?);
                AgentChange::ToolEnd
            }
            Event::ToolCallWaiting(PendingCall { tool_call_id, agent_id: None, .. }) => {
                record.tool_uses += u32::from(self.counted_calls.insert(tool_call_id.clone()));
                return None;
            }
            Event::MessageEnd { message } => {
                self.add_reply(message.as_assistant()?);
                AgentChange::Usage
            }
            Event::CompactionEnd { result: Some(_), .. } => {
                record.compactions += 1;
                AgentChange::Compaction
            }
            _ => return None,
        })
    }

    /// Counts a message that was stored before a restart.
    pub fn recount(&mut self, record: &mut AgentRecord, message: &Message) {
        if let Message::ToolResult(result) = message {
            self.counted_calls.remove(&result.tool_call_id);
        }
        let Some(reply) = message.as_assistant() else { return };
        self.add_reply(reply);
        if reply.is_complete() {
            self.counted_reply.clone_from(&reply.id);
            self.counted_calls.extend(reply.calls().map(|call| call.id.clone()));
            record.turns += 1;
            record.tool_uses += reply.calls().count() as u32;
        }
    }

    pub fn has_open_calls(&self) -> bool {
        !self.counted_calls.is_empty()
    }

    fn add_reply(&mut self, reply: &AssistantMessage) {
        let text = reply.text();
        (self.last_was_silent, self.last_failed) = (text.is_empty(), !reply.is_complete());
        if !text.is_empty() {
            let is_answer = reply.is_complete() && reply.calls().next().is_none();
            let reply = Reply { text, is_answer, truncated: reply.stop_reason == StopReason::Length };
            self.earlier.extend(self.spoken.replace(reply).filter(|reply| reply.is_answer));
        }
    }

    /// True until the model has replied.
    pub fn is_empty(&self) -> bool {
        self.spoken.is_none() && !self.last_was_silent
    }

    /// Writes the result into a record that has its final status.
    pub fn conclude(mut self, record: &mut AgentRecord) {
        // A last reply that failed was not retried, so its turn counts.
        record.turns += u32::from(self.last_failed);
        if self.last_was_silent && !matches!(record.status, AgentStatus::Stopped | AgentStatus::Aborted) {
            self.earlier.extend(self.spoken.take().filter(|reply| reply.is_answer));
        }
        record.truncated = self.earlier.iter().chain(&self.spoken).any(|reply| reply.truncated);
        record.result = self.spoken.map(|reply| reply.text).unwrap_or_default();
        record.earlier_answers = self.earlier.into_iter().map(|reply| reply.text).collect();
        record.active_tools.clear();
    }
}
