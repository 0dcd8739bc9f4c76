//! The durable part of a session: the sum of its changes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::queues::Queues;
use crate::store::Change;
use crate::vocabulary::{Disposition, Message, ToolCall, Usage, size};

pub(crate) struct Ledger {
    pub transcript: Vec<Entry>,
    pub queues: Queues,
    /// The first answer to each id that a caller chose.
    pub receipts: HashMap<Arc<str>, Receipt>,
    /// Results that wait for the rest of their batch, by call id.
    pub early_results: HashMap<String, Arc<Message>>,
    pub usage: Usage,
    /// The provider's last count, plus an estimate of what came after it.
    pub context_tokens: u64,
    /// Whether `context_tokens` rests on a provider's count, which includes the system prompt and the tools.
    pub measured: bool,
    tool_result_bytes: usize,
}

pub(crate) struct Entry {
    pub id: String,
    pub message: Arc<Message>,
}

#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub disposition: Disposition,
    pub delivered: bool,
}

impl Ledger {
    pub fn new(tool_result_bytes: usize) -> Self {
        Self {
            transcript: Vec::new(),
            queues: Queues::default(),
            receipts: HashMap::new(),
            early_results: HashMap::new(),
            usage: Usage::default(),
            context_tokens: 0,
            measured: false,
            tool_result_bytes,
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Accept { message, queue, before, receipt } => {
                if let Some(disposition) = receipt {
                    self.receipts.insert(message.id.clone(), Receipt { disposition, delivered: false });
                }
                self.queues.insert(message, queue, before.as_deref());
            }
            Change::Handled { id } => {
                self.receipts.insert(id, Receipt { disposition: Disposition::Handled, delivered: false });
            }
            Change::Edit { id, text } => self.queues.edit(&id, text),
            Change::Move { id, queue, before } => {
                if let Some(message) = self.queues.remove(&id) {
                    self.queues.insert(message, queue, before.as_deref());
                }
            }
            Change::Remove { ids } => ids.iter().for_each(|id| drop(self.queues.remove(id))),
            Change::Mode { queue, mode } => self.queues.set_mode(queue, mode),
            Change::Append { entry, message } => self.append(Entry { id: entry, message }),
            Change::EarlyResult { message } => {
                if let Message::ToolResult(result) = &*message {
                    self.early_results.insert(result.tool_call_id.clone(), message.clone());
                }
            }
            Change::Compact { entry, summary, first_kept, usage } => {
                let kept = first_kept.and_then(|id| self.transcript.iter().rposition(|entry| entry.id == id));
                self.transcript.drain(..kept.unwrap_or(self.transcript.len()));
                self.transcript.retain(|entry| !matches!(*entry.message, Message::CompactionSummary(_)));
                self.transcript.insert(0, Entry { id: entry, message: summary });
                self.usage += usage;
                self.context_tokens = self.transcript.iter().map(|entry| self.tokens(&entry.message)).sum();
                self.measured = false;
            }
            Change::Spend { usage } => self.usage += usage,
        }
    }

    fn append(&mut self, entry: Entry) {
        if let Some(id) = entry.message.id() {
            self.queues.remove(id);
            if let Some(receipt) = self.receipts.get_mut(id) {
                receipt.delivered = true;
            }
        }
        match &*entry.message {
            Message::ToolResult(result) => drop(self.early_results.remove(&result.tool_call_id)),
            Message::Assistant(reply) => {
                self.usage += reply.usage;
                self.early_results.clear();
            }
            _ => {}
        }
        match entry.message.as_assistant() {
            Some(reply) if reply.is_complete() && reply.usage.total_tokens > reply.usage.output => {
                (self.context_tokens, self.measured) = (reply.usage.total_tokens, true);
            }
            _ => self.context_tokens = self.context_tokens.saturating_add(self.tokens(&entry.message)),
        }
        self.transcript.push(entry);
    }

    pub fn tokens(&self, message: &Message) -> u64 {
        size::tokens(message, self.tool_result_bytes)
    }

    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.transcript.iter().map(|entry| entry.message.clone()).collect()
    }

    /// The calls of the last reply that have no result in the transcript.
    pub fn open_calls(&self) -> Vec<ToolCall> {
        let mut answered = HashSet::new();
        for entry in self.transcript.iter().rev() {
            match &*entry.message {
                Message::ToolResult(result) => drop(answered.insert(&result.tool_call_id)),
                Message::Assistant(reply) if reply.is_complete() => {
                    return reply.calls().filter(|call| !answered.contains(&call.id)).cloned().collect();
                }
                _ => break,
            }
        }
        Vec::new()
    }
}
