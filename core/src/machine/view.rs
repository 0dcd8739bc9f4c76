//! The transcript as the model sees it: whatever the history, a request that a strict provider accepts.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use super::ledger::Entry;
use crate::tool::provider_name;
use crate::vocabulary::{
    AssistantContent, AssistantMessage, Content, Message, StopReason, ToolCall, ToolOutput, ToolResultMessage,
    UserMessage,
};

/// Grows with the transcript, so each message is looked at once.
pub(crate) struct View {
    /// Shared with the request, so that a turn does not cost a step for each earlier message.
    pub messages: Arc<Vec<Arc<Message>>>,
    pub call_ids: CallIds,
    /// Calls that still need a result, each with the id that it has in the transcript.
    waiting: VecDeque<(String, ToolCall)>,
    entries_seen: usize,
    keep_interrupted_text: bool,
    tool_result_bytes: usize,
}

#[derive(Default)]
pub(crate) struct CallIds(HashSet<String>);

impl CallIds {
    /// `id` if it is new, or else one that is. Nine letters and digits suit every provider.
    pub fn unused(&self, id: &str, also_taken: impl Fn(&str) -> bool) -> String {
        let made_up = std::iter::repeat_with(|| std::iter::repeat_with(fastrand::alphanumeric).take(9).collect());
        let mut candidates = std::iter::once(id.to_owned()).chain(made_up);
        candidates.find(|id| !id.is_empty() && !self.0.contains(id) && !also_taken(id)).unwrap_or_default()
    }
}

impl View {
    pub fn new(keep_interrupted_text: bool, tool_result_bytes: usize) -> Self {
        Self {
            messages: Arc::default(),
            call_ids: CallIds::default(),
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
        for Entry { message, .. } in &transcript[self.entries_seen..] {
            match &**message {
                Message::ToolResult(result) => self.add_result(message, result),
                Message::Assistant(reply) => self.add_reply(message, reply),
                Message::User(_) | Message::Custom(_) => self.add_input(message),
                Message::CompactionSummary(summary) => self.add_summary("The conversation so far", &summary.summary),
                Message::BranchSummary(summary) => self.add_summary("A path that was tried and left", &summary.summary),
            }
        }
        self.entries_seen = transcript.len();
    }

    /// Whether a request now would give the model something to answer.
    pub fn awaits_reply(&self) -> bool {
        !self.waiting.is_empty() || self.messages.last().is_some_and(|last| last.as_assistant().is_none())
    }

    fn add(&mut self, message: Arc<Message>) {
        // Only history from elsewhere goes on without a result.
        for (_, call) in self.waiting.drain(..) {
            Arc::make_mut(&mut self.messages)
                .push(Arc::new(Message::tool_result(&call, ToolOutput::error("No result was recorded."))));
        }
        Arc::make_mut(&mut self.messages).push(message);
    }

    fn add_summary(&mut self, title: &str, summary: &str) {
        self.add(Arc::new(Message::user(format!("{title}, summarized:\n\n<summary>\n{summary}\n</summary>"))));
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
            if self.keep_interrupted_text && reply.stop_reason == StopReason::Aborted && reply.content.iter().any(says)
            {
                let content = vec![AssistantContent::Text { text: reply.text() }];
                let kept = AssistantMessage { content, stop_reason: StopReason::Stop, ..AssistantMessage::default() };
                self.add(Arc::new(Message::Assistant(kept)));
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
            let (id, name) = (self.call_ids.unused(&call.id, |_| false), provider_name(&call.name));
            if (&id, &name) != (&call.id, &call.name)
                && let Message::Assistant(copy) = Arc::make_mut(&mut seen)
            {
                copy.content[at] =
                    AssistantContent::ToolCall(ToolCall { id: id.clone(), name: name.clone(), ..call.clone() });
            }
            self.call_ids.0.insert(id.clone());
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
        let mut text = message.text();
        if text_bytes > self.tool_result_bytes {
            let mark = format!("\n[Cut here: the whole result has {text_bytes} bytes.]");
            text =
                text[..text.floor_char_boundary(self.tool_result_bytes.saturating_sub(mark.len()))].to_owned() + &mark;
        }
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

fn is_blank(block: &Content) -> bool {
    block.as_text().is_some_and(|text| text.trim().is_empty())
}
