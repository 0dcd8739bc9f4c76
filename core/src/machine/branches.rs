//! Going back in a conversation, copying it, and starting from a copy.

use std::sync::Arc;

use super::admission::busy;
use super::ledger::{Entry, late_id};
use super::{Machine, Proposal};
use crate::store::Change;
use crate::vocabulary::{Content, Error, ErrorCode, Event, Input, Message, Result, ToolOutput, Usage};

const ELSEWHERE: &str = "This conversation was forked before this call had its result. The call stays with the original, and does not run here.";

impl Machine {
    /// Drops a user's message and all after it, and gives that message back. Its id stays used.
    pub fn rewind(&mut self, id: &str) -> Result<Proposal<Input>> {
        self.check_idle()?;
        if self.ledger.calls.has_any() || !self.child_calls.is_empty() {
            return Err(busy("a call waits; resolve it, or abort"));
        }
        let (at, entry) = (self.position(id)?, self.fresh_id());
        let transcript = &self.ledger.transcript;
        let Message::User(message) = &*transcript[at].message else {
            return Err(Error::new(
                ErrorCode::InvalidInput,
                format!("the message {id:.64} is not a user's, so it cannot be rewound"),
            ));
        };
        let mut input = Input::from(transcript[at].message.text());
        for block in message.content.iter().cloned() {
            match block {
                Content::Image(image) => input.images.push(image),
                Content::Document(document) => input.documents.push(document),
                Content::Text { .. } => {}
            }
        }
        let (summary, kept) = match &transcript[..at] {
            [first, kept @ ..] if matches!(*first.message, Message::CompactionSummary(_)) => {
                (Some(first.message.clone()), kept)
            }
            kept => (None, kept),
        };
        let id_of = |entry: &Entry| entry.id.clone();
        let (parent, first_kept) = (kept.last().map(id_of), kept.first().map(id_of));
        let change = Change::Rewind { from: transcript[at].id.clone(), entry, parent, summary, first_kept };
        let message_id = id.to_owned();
        Ok(Proposal::new(Some(change), |machine| {
            machine.view.reset();
            machine.expected = None;
            machine.events.push(Event::Rewound { message_id });
            input
        }))
    }

    /// The changes that give a new session this conversation, up to and including that message, and what it has spent.
    pub fn fork(&mut self, id: Option<&str>) -> Result<Vec<Change>> {
        let kept = id.map_or(Ok(self.ledger.transcript.len()), |id| self.position(id).map(|at| at + 1))?;
        let messages: Vec<_> = self.ledger.transcript[..kept].iter().map(|entry| entry.message.clone()).collect();
        let (own, children) = (self.ledger.usage_beside(kept), self.ledger.usage.children);
        let mut changes = Vec::new();
        changes.extend((own != Usage::default()).then_some(Change::Spend { usage: own }));
        changes.extend((children != Usage::default()).then_some(Change::ChildSpend { usage: children }));
        for message in &messages {
            let receipt = message.id().and_then(|id| Some((id.into(), self.ledger.answers.disposition(id)?)));
            changes.extend(receipt.map(|(id, disposition)| Change::Receipt { id, disposition }));
            changes.push(self.append(message.clone()));
        }
        for message in self.unfinished_in(&messages) {
            changes.push(self.append(message));
        }
        Ok(changes)
    }

    /// What a copy of these messages says of the calls whose results they lack: the last reply's, and detached ones.
    fn unfinished_in(&mut self, messages: &[Arc<Message>]) -> Vec<Arc<Message>> {
        let is_result = |message: &&Arc<Message>| matches!(***message, Message::ToolResult(_));
        let answered = messages.iter().rev().take_while(is_result).count();
        let reply = messages.iter().rev().nth(answered).and_then(|message| message.as_assistant());
        let mut endings = Vec::new();
        for call in reply.filter(|reply| reply.is_complete()).into_iter().flat_map(|reply| reply.calls()).skip(answered)
        {
            endings.push(self.stamp(Message::tool_result(call, ToolOutput::error(ELSEWHERE))));
        }
        endings.extend(self.missing_notices(messages, ELSEWHERE));
        endings
    }

    /// A notice for each detached call whose result is not among these messages.
    fn missing_notices(&mut self, messages: &[Arc<Message>], why: &str) -> Vec<Arc<Message>> {
        let mut calls: Vec<_> = messages.iter().filter_map(|message| super::hurry::detached_call(message)).collect();
        if !calls.is_empty() {
            let ids: std::collections::HashSet<_> = messages.iter().filter_map(|message| message.id()).collect();
            calls.retain(|call| !ids.contains(&*late_id(&call.id)));
        }
        calls.iter().map(|call| self.late_notice(call, ToolOutput::error(why))).collect()
    }

    /// The notices that end an imported history, which may promise results that will never come here.
    pub fn endings_of_import(&mut self) -> Vec<Message> {
        let messages: Vec<_> = self.ledger.transcript.iter().map(|entry| entry.message.clone()).collect();
        self.missing_notices(&messages, super::call::UNKNOWN).into_iter().map(Arc::unwrap_or_clone).collect()
    }

    /// The change that adds one message of a history from elsewhere.
    pub fn import(&mut self, message: Message) -> Change {
        self.append(Arc::new(message))
    }

    fn position(&self, id: &str) -> Result<usize> {
        self.ledger.transcript.iter().rposition(|entry| entry.message.id() == Some(id)).ok_or_else(|| {
            let why = "it was rewound or summarized, or never entered";
            Error::new(ErrorCode::InvalidInput, format!("the message {id:.64} is not in the conversation: {why}"))
        })
    }
}
