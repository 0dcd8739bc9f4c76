//! The durable part of a session: the sum of its changes.

mod answers;
mod call_ids;
mod calls;
mod descendants;
mod queues;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::answers::Answers;
pub(crate) use self::call_ids::{CallIds, made_up_id};
pub(crate) use self::calls::{CallState, Calls, OpenCall, late_id};
use self::descendants::Descendants;
use self::queues::Queues;
use crate::store::{Change, Work};
use crate::vocabulary::{Disposition, Error, ErrorCode, Message, Result, TotalUsage, Usage, size};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub transcript: Vec<Entry>,
    pub queues: Queues,
    pub answers: Answers,
    pub calls: Calls,
    pub call_ids: CallIds,
    pub usage: TotalUsage,
    /// The part of the session's own usage that no reply of the transcript shows.
    unlisted: Usage,
    pub work: Work,
    #[serde(default)]
    pub descendants: Descendants,
    pub notes: BTreeMap<String, Value>,
    /// The provider's last count, plus an estimate of what came after it.
    pub context_tokens: u64,
    /// Whether `context_tokens` rests on a provider's count, which includes the system prompt and the tools.
    pub measured: bool,
    /// An estimate of all that has entered the transcript since the last compaction.
    pub tokens_added: u64,
    #[serde(skip)]
    tool_result_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub id: String,
    /// How many messages came before it in the session's life.
    pub ordinal: u64,
    pub message: Arc<Message>,
}

impl Ledger {
    pub fn new(tool_result_bytes: usize, call_ids: CallIds) -> Self {
        Self { tool_result_bytes, call_ids, ..Self::default() }
    }

    /// Applies a change that a store gave back.
    pub fn replay(&mut self, change: Change) -> Result<()> {
        let Change::Checkpoint { state } = change else {
            self.apply(change);
            return Ok(());
        };
        let damaged = |fault| Error::new(ErrorCode::Store, format!("the session's checkpoint is damaged: {fault}"));
        let saved = Self::deserialize(state).map_err(damaged)?;
        self.call_ids.include(&saved.call_ids);
        *self = Self { tool_result_bytes: self.tool_result_bytes, call_ids: self.call_ids.clone(), ..saved };
        Ok(())
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Accept { message, queue, before, receipt } => {
                receipt.into_iter().for_each(|disposition| self.answers.accept(message.id.clone(), disposition));
                self.queues.insert(message, queue, before.as_deref());
            }
            Change::Handled { id } => self.answers.accept(id, Disposition::Handled),
            Change::Receipt { id, disposition } => self.answers.accept(id, disposition),
            Change::Edit { id, text } => self.queues.edit(&id, text),
            Change::Move { id, queue, before } => {
                if let Some(message) = self.queues.remove(&id) {
                    self.queues.insert(message, queue, before.as_deref());
                }
            }
            Change::Remove { ids, forget } => {
                for id in ids {
                    self.queues.remove(&id);
                    if forget {
                        self.answers.forget(&id);
                    }
                }
            }
            Change::Mode { queue, mode } => self.queues.set_mode(queue, mode),
            Change::Append { entry, message, proposed } => self.append(entry, message, proposed),
            Change::LeftOut { message } => {
                self.count(&message);
                self.unlisted += message.usage();
            }
            Change::Start { id, idempotent } => self.calls.set(&id, CallState::Started { idempotent }),
            Change::Wait { id, kind, input } => self.calls.set(&id, CallState::Waiting { kind, input }),
            Change::Suspend { id } => self.calls.set(&id, CallState::Suspended),
            Change::Answer { id, answer } => self.calls.answer(&id, answer),
            Change::Refuse { ids, reason } => {
                ids.iter().for_each(|id| self.calls.refuse(id, &reason));
            }
            Change::EarlyResult { message } => self.calls.finish(message),
            Change::Detach { message } => self.calls.detach(message),
            Change::LateResult { id, message } => self.calls.set(&id, CallState::Done(message)),
            Change::Compact { entry, summary, first_kept, usage } => {
                self.spend(usage);
                self.summarize(entry, summary, first_kept);
            }
            Change::Rewind { from, entry, summary, first_kept, .. } => {
                let at = self.transcript.iter().rposition(|entry| entry.id == from);
                self.drop_entries(at.unwrap_or(self.transcript.len())..self.transcript.len());
                self.answers.close();
                match summary {
                    Some(summary) => self.summarize(entry, summary, first_kept),
                    None => self.estimate_context(),
                }
            }
            Change::Spend { usage } => self.spend(usage),
            Change::ChildSpend { usage } => {
                self.usage.children += usage;
                self.answers.latest_usage().children += usage;
            }
            Change::Agent { agent, state } => self.descendants.set_state(agent, state),
            Change::Child { agent, change } => {
                if let Change::Append { message, .. } = &*change {
                    let calls = message.as_assistant().into_iter().flat_map(|reply| reply.calls());
                    calls.for_each(|call| _ = self.call_ids.insert(&call.id));
                }
                self.descendants.add_change(&agent, *change);
            }
            Change::End(ending) => self.answers.end(ending),
            Change::Work { state } => self.work = state,
            Change::Note { key, value: Value::Null } => drop(self.notes.remove(&key)),
            Change::Note { key, value } => drop(self.notes.insert(key, value)),
            Change::Checkpoint { .. } => {}
        }
    }

    fn append(&mut self, id: String, mut message: Arc<Message>, proposed: Option<Vec<Option<String>>>) {
        if message.id().is_none() {
            *Arc::make_mut(&mut message).id_mut() = Some(id.clone());
        }
        let ordinal = self.count(&message);
        self.calls.follow(&message, proposed);
        let tokens = self.tokens(&message);
        self.tokens_added = self.tokens_added.saturating_add(tokens);
        match &*message {
            Message::Assistant(reply) if reply.is_complete() && reply.usage.total_tokens > reply.usage.output => {
                (self.context_tokens, self.measured) = (reply.usage.total_tokens, true);
            }
            _ => self.context_tokens = self.context_tokens.saturating_add(tokens),
        }
        if message.as_assistant().is_none() {
            self.unlisted += message.usage();
        }
        self.transcript.push(Entry { id, ordinal, message });
    }

    /// All that a message does outside the transcript. Gives its ordinal.
    fn count(&mut self, message: &Arc<Message>) -> u64 {
        let queued = match (&**message, message.id()) {
            (Message::User(_), Some(id)) => self.queues.remove(id),
            (Message::Custom(_), Some(id)) => {
                self.calls.report(id);
                self.queues.remove(id)
            }
            (Message::Assistant(reply), _) => {
                reply.calls().for_each(|call| _ = self.call_ids.insert(&call.id));
                None
            }
            _ => None,
        };
        self.usage.own += message.usage();
        self.answers.follow(message, queued)
    }

    fn spend(&mut self, usage: Usage) {
        self.usage.own += usage;
        self.unlisted += usage;
        self.answers.latest_usage().own += usage;
    }

    /// The summary carries the usage of all that it replaces, so that a copy of the messages has the same totals.
    fn summarize(&mut self, id: String, mut message: Arc<Message>, first_kept: Option<String>) {
        let kept = first_kept.and_then(|id| self.transcript.iter().rposition(|entry| entry.id == id));
        self.drop_entries(0..kept.unwrap_or(self.transcript.len()));
        self.transcript.retain(|entry| !matches!(*entry.message, Message::CompactionSummary(_)));
        if let Message::CompactionSummary(summary) = Arc::make_mut(&mut message) {
            (summary.id, summary.usage) = (Some(id.clone()), Some(self.unlisted));
        }
        self.transcript.insert(0, Entry { id, ordinal: 0, message });
        self.estimate_context();
    }

    fn drop_entries(&mut self, range: std::ops::Range<usize>) {
        let dropped = self.transcript.drain(range).filter_map(|entry| Some(entry.message.as_assistant()?.usage));
        dropped.for_each(|usage| self.unlisted += usage);
    }

    fn estimate_context(&mut self) {
        self.context_tokens = self.transcript.iter().map(|entry| self.tokens(&entry.message)).sum();
        (self.measured, self.tokens_added) = (false, 0);
    }

    pub fn tokens(&self, message: &Message) -> u64 {
        size::tokens(message, self.tool_result_bytes)
    }

    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.transcript.iter().map(|entry| entry.message.clone()).collect()
    }

    /// What a copy of the first `kept` messages would leave uncounted.
    pub fn usage_beside(&self, kept: usize) -> Usage {
        let mut usage = self.usage.own;
        self.transcript[..kept].iter().for_each(|entry| usage -= entry.message.usage());
        usage
    }

    /// Whether the transcript ends with a batch whose every result asked for no further reply.
    pub fn is_terminated(&self) -> bool {
        let ends = |entry: &Entry| {
            if let Message::ToolResult(result) = &*entry.message { Some(result.terminate) } else { None }
        };
        let mut results = self.transcript.iter().rev().map_while(ends).peekable();
        results.peek().is_some() && results.all(|terminate| terminate)
    }
}
