//! The transcript as the model sees it: whatever the history, a request that a strict provider accepts.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use fastrand::Rng;

use super::ledger::{Entry, made_up_id};
use crate::tool::provider_name;
use crate::vocabulary::{
    AssistantContent, AssistantMessage, Content, Message, StopReason, ToolCall, ToolOutput, ToolResultMessage,
    UserMessage, size,
};

/// Grows with the transcript, so each message is looked at once.
pub(crate) struct View {
    /// Shared with the request, so that a turn does not cost a step for each earlier message.
    pub messages: Arc<Vec<Arc<Message>>>,
    call_ids: HashSet<String>,
    /// With a fixed seed, so that the ids which it makes up are the same in every request and after a restart.
    rng: Rng,
    /// The text of a reply that a steer cut short. It is shown only if a message follows it.
    cut_reply: Option<Arc<Message>>,
    /// Calls that still need a result, each with the id that it has in the transcript.
    waiting: VecDeque<(String, ToolCall)>,
    entries_seen: usize,
    keep_interrupted_text: bool,
    tool_result_bytes: usize,
}

/// Makes a valid request of the messages that a `context` handler chose.
pub(crate) fn valid_request(messages: &[Arc<Message>], tool_result_bytes: usize) -> Arc<Vec<Arc<Message>>> {
    let mut view = View::new(false, tool_result_bytes);
    messages.iter().for_each(|message| view.look_at(message));
    view.answer_waiting();
    let seen = Arc::make_mut(&mut view.messages);
    if seen.first().is_none_or(|first| !matches!(**first, Message::User(_))) {
        seen.insert(0, user("(Earlier messages were left out.)".into()));
    }
    if seen.last().is_some_and(|last| last.as_assistant().is_some()) {
        seen.push(user("(Continue.)".into()));
    }
    view.messages
}

impl View {
    pub fn new(keep_interrupted_text: bool, tool_result_bytes: usize) -> Self {
        Self {
            messages: Arc::default(),
            call_ids: HashSet::new(),
            rng: Rng::with_seed(0),
            cut_reply: None,
            waiting: VecDeque::new(),
            entries_seen: 0,
            keep_interrupted_text,
            tool_result_bytes,
        }
    }

    /// For when the transcript was replaced.
    pub fn reset(&mut self) {
        *self = Self::new(self.keep_interrupted_text, self.tool_result_bytes);
    }

    pub fn follow(&mut self, transcript: &[Entry]) {
        transcript[self.entries_seen..].iter().for_each(|entry| self.look_at(&entry.message));
        self.entries_seen = transcript.len();
    }

    fn look_at(&mut self, message: &Arc<Message>) {
        match &**message {
            Message::ToolResult(result) => self.add_result(message, result),
            Message::Assistant(reply) => self.add_reply(message, reply),
            Message::User(_) | Message::Custom(_) => self.add_input(message),
            Message::CompactionSummary(summary) => self.add_summary("The conversation so far", &summary.summary),
            Message::BranchSummary(summary) => self.add_summary("A path that was tried and left", &summary.summary),
        }
    }

    /// Whether a request now would give the model something to answer.
    pub fn awaits_reply(&self) -> bool {
        !self.waiting.is_empty() || self.messages.last().is_some_and(|last| last.as_assistant().is_none())
    }

    fn add(&mut self, message: Arc<Message>) {
        self.answer_waiting();
        let cut_reply = self.cut_reply.take().filter(|_| message.as_assistant().is_none());
        Arc::make_mut(&mut self.messages).extend(cut_reply.into_iter().chain([message]));
    }

    /// Only history from elsewhere goes on without a result.
    fn answer_waiting(&mut self) {
        for (_, call) in self.waiting.drain(..) {
            let result = Message::tool_result(&call, ToolOutput::error("No result was recorded."));
            Arc::make_mut(&mut self.messages).push(Arc::new(result));
        }
    }

    fn add_summary(&mut self, title: &str, summary: &str) {
        self.add(user(format!("{title}, summarized:\n\n<summary>\n{summary}\n</summary>")));
    }

    fn add_input(&mut self, message: &Arc<Message>) {
        let blocks = message.content();
        let text_first = blocks.is_sorted_by_key(|block| block.as_text().is_none());
        if blocks.iter().all(is_blank) {
        } else if matches!(**message, Message::User(_)) && text_first && !blocks.iter().any(is_blank) {
            self.add(message.clone());
        } else {
            let mut content: Vec<_> = blocks.iter().filter(|block| !is_blank(block)).cloned().collect();
            content.sort_by_key(|block| block.as_text().is_none());
            self.add(Arc::new(Message::User(UserMessage { id: None, content, timestamp: 0 })));
        }
    }

    fn add_reply(&mut self, message: &Arc<Message>, reply: &AssistantMessage) {
        let says =
            |block: &AssistantContent| matches!(block, AssistantContent::Text { text } if !text.trim().is_empty());
        if !reply.is_complete() {
            if reply.stop_reason == StopReason::Aborted && reply.content.iter().any(says) {
                let content = vec![AssistantContent::Text { text: reply.text() }];
                let kept = AssistantMessage { content, stop_reason: StopReason::Stop, ..AssistantMessage::default() };
                if reply.cut_by_steer {
                    self.cut_reply = Some(Arc::new(Message::Assistant(kept)));
                } else if self.keep_interrupted_text {
                    self.add(Arc::new(Message::Assistant(kept)));
                }
            }
            return;
        }
        if reply.calls().next().is_none() && !reply.content.iter().any(says) {
            return;
        }
        let mut seen = message.clone();
        let mut calls = VecDeque::new();
        for (at, block) in reply.content.iter().enumerate() {
            let AssistantContent::ToolCall(call) = block else { continue };
            let (mut id, name) = (call.id.clone(), provider_name(&call.name));
            while id.is_empty() || !self.call_ids.insert(id.clone()) {
                id = made_up_id(&mut self.rng);
            }
            if (&id, &name) != (&call.id, &call.name)
                && let Message::Assistant(copy) = Arc::make_mut(&mut seen)
            {
                copy.content[at] =
                    AssistantContent::ToolCall(ToolCall { id: id.clone(), name: name.clone(), ..call.clone() });
            }
            calls.push_back((
                call.id.clone(),
                ToolCall { id, name, arguments: Default::default(), thought_signature: None },
            ));
        }
        self.add(seen);
        self.waiting = calls;
    }

    fn add_result(&mut self, message: &Arc<Message>, result: &ToolResultMessage) {
        let at = self.waiting.iter().position(|(id, _)| *id == result.tool_call_id);
        let Some((_, call)) = at.and_then(|at| self.waiting.remove(at)) else { return };
        let text_bytes: usize = result.content.iter().filter_map(Content::as_text).map(str::len).sum();
        let clean = !result.content.is_empty() && !result.content.iter().any(is_blank);
        if clean && call.id == result.tool_call_id && text_bytes <= self.tool_result_bytes {
            return Arc::make_mut(&mut self.messages).push(message.clone());
        }
        let text = size::cut_result(message.text(), self.tool_result_bytes);
        let images = result.content.iter().filter(|block| block.as_text().is_none()).cloned();
        let mut content: Vec<_> =
            [Content::text(text)].into_iter().filter(|text| !is_blank(text)).chain(images).collect();
        if content.is_empty() {
            content.push(Content::text("(no output)"));
        }
        let output = ToolOutput { content, details: None, is_error: result.is_error, terminate: false };
        Arc::make_mut(&mut self.messages).push(Arc::new(Message::tool_result(&call, output)));
    }
}

fn user(text: String) -> Arc<Message> {
    Arc::new(Message::User(UserMessage { id: None, content: vec![Content::text(text)], timestamp: 0 }))
}

fn is_blank(block: &Content) -> bool {
    block.as_text().is_some_and(|text| text.trim().is_empty())
}
