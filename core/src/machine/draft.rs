//! Builds a reply from a model's deltas, and says what each one adds.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::model::{Delta, ModelInfo, Stop};
use crate::vocabulary::{
    AssistantContent, AssistantMessage, AssistantMessageEvent as Update, Event, PartialArguments, StopReason, ToolCall,
    Usage, json,
};

/// What a block costs beyond its text, so that endless empty blocks reach the limit too.
const BLOCK_BYTES: usize = 128;

pub(crate) struct Draft {
    pub message: AssistantMessage,
    pub stop: Option<Stop>,
    pub bytes: usize,
    pub may_call: bool,
    /// The text or thinking block that pieces extend.
    open: Option<usize>,
    /// Each call's block and argument text.
    calls: Vec<(usize, String)>,
    usage: Arc<Usage>,
}

impl Draft {
    pub fn new(model: &ModelInfo, id: String, timestamp: u64, may_call: bool) -> Self {
        let message = AssistantMessage {
            id: Some(id),
            api: model.api.clone(),
            provider: model.provider.clone(),
            model: model.id.clone(),
            stop_reason: StopReason::Pending,
            timestamp,
            ..AssistantMessage::default()
        };
        Self { message, stop: None, bytes: 0, open: None, calls: Vec::new(), may_call, usage: Arc::default() }
    }

    pub fn add(&mut self, delta: Delta, events: &mut Vec<Event>) {
        match delta {
            Delta::Text(delta) | Delta::Thinking(delta) | Delta::Signature(delta) if delta.is_empty() => {}
            Delta::Text(delta) => {
                let content_index = self.extend(false, &delta, events);
                self.emit(Update::TextDelta { content_index, delta }, events);
            }
            Delta::Thinking(delta) => {
                let content_index = self.extend(true, &delta, events);
                self.emit(Update::ThinkingDelta { content_index, delta }, events);
            }
            Delta::Signature(signature) => self.sign(&signature, false, events),
            Delta::RedactedThinking(data) => {
                self.end_block(events);
                self.sign(&data, true, events);
                self.end_block(events);
            }
            Delta::TextSignature(signature) => self.sign_text(signature),
            Delta::Alive => {}
            Delta::EndBlock => self.end_block(events),
            Delta::Call { id, name } => {
                self.end_block(events);
                self.bytes += BLOCK_BYTES + id.len() + name.len();
                let content_index = self.message.content.len();
                self.calls.push((content_index, String::new()));
                self.emit(Update::ToolcallStart { content_index, id: id.clone(), tool_name: name.clone() }, events);
                let call = ToolCall { id, name, arguments: Map::new(), thought_signature: None };
                self.message.content.push(AssistantContent::ToolCall(call));
            }
            Delta::Arguments { call, text: delta } => {
                if let Some(&mut (content_index, ref mut text)) = self.calls.get_mut(call).filter(|_| !delta.is_empty())
                {
                    text.push_str(&delta);
                    self.bytes += delta.len();
                    self.emit(Update::ToolcallDelta { content_index, delta }, events);
                }
            }
            Delta::CallSignature { call, signature } => {
                self.bytes += signature.len();
                if let Some(AssistantContent::ToolCall(call)) =
                    self.calls.get(call).map(|(at, _)| &mut self.message.content[*at])
                {
                    call.thought_signature = Some(signature);
                }
            }
            Delta::Repaired { repair, error_message } => events.push(Event::RequestRepaired { repair, error_message }),
            Delta::ResponseId(id) => self.message.response_id = Some(id),
            Delta::SignatureScope(scope) => self.message.signature_scope = Some(scope),
            Delta::Usage(usage) => (self.message.usage, self.usage) = (usage, Arc::new(usage)),
            Delta::Stop(stop) => self.stop = Some(stop),
        }
    }

    /// The argument text of each call so far, which its block shows only once it has ended.
    pub fn arguments(&self) -> Vec<PartialArguments> {
        self.calls.iter().cloned().map(|(content_index, text)| PartialArguments { content_index, text }).collect()
    }

    /// Whether it has no text to show.
    pub fn is_blank(&self) -> bool {
        !self
            .message
            .content
            .iter()
            .any(|block| matches!(block, AssistantContent::Text { text } if !text.trim().is_empty()))
    }

    /// Ends every block. For each call it gives the reason, if any, why its arguments are unusable.
    pub fn finish(&mut self, events: &mut Vec<Event>) -> Vec<Option<String>> {
        self.end_block(events);
        let finish_call = |(content_index, text): (usize, String)| {
            let parsed =
                if text.trim().is_empty() { Ok(Value::Object(Map::new())) } else { json::parse_exact(text.as_bytes()) };
            let fault = match (parsed, &mut self.message.content[content_index]) {
                (Ok(Value::Object(arguments)), AssistantContent::ToolCall(call)) => {
                    call.arguments = arguments;
                    None
                }
                (Ok(_), _) => Some("The arguments must be a JSON object.".into()),
                (Err(fault), _) => Some(format!("The arguments are not valid JSON: {fault}")),
            };
            let tool_call = Box::new(self.message.content[content_index].clone());
            let assistant_message_event = Update::ToolcallEnd { content_index, tool_call };
            events.push(Event::MessageUpdate { assistant_message_event, usage: self.usage.clone() });
            fault
        };
        std::mem::take(&mut self.calls).into_iter().map(finish_call).collect()
    }

    /// Adds to the open block if it is of that kind, or else to a new one. Returns the block's index.
    fn extend(&mut self, thinking: bool, piece: &str, events: &mut Vec<Event>) -> usize {
        self.bytes += piece.len();
        if let Some(at) = self.open
            && let (AssistantContent::Text { text }, false) | (AssistantContent::Thinking { thinking: text, .. }, true) =
                (&mut self.message.content[at], thinking)
        {
            text.push_str(piece);
            return at;
        }
        self.end_block(events);
        let (content_index, text) = (self.message.content.len(), piece.to_owned());
        let (block, start) = if thinking {
            let block = AssistantContent::Thinking { thinking: text, thinking_signature: None, redacted: false };
            (block, Update::ThinkingStart { content_index })
        } else {
            (AssistantContent::Text { text }, Update::TextStart { content_index })
        };
        self.message.content.push(block);
        self.bytes += BLOCK_BYTES;
        self.open = Some(content_index);
        self.emit(start, events);
        content_index
    }

    fn sign(&mut self, piece: &str, is_redacted: bool, events: &mut Vec<Event>) {
        let at = self.extend(true, "", events);
        self.bytes += piece.len();
        if let AssistantContent::Thinking { thinking_signature, redacted, .. } = &mut self.message.content[at] {
            thinking_signature.get_or_insert_default().push_str(piece);
            *redacted = is_redacted;
        }
    }

    fn sign_text(&mut self, signature: String) {
        let texts = self.message.content.iter().filter(|block| matches!(block, AssistantContent::Text { .. })).count();
        if let Some(earlier) = texts.checked_sub(1) {
            self.bytes += BLOCK_BYTES + signature.len();
            self.message.text_signatures.resize(earlier, String::new());
            self.message.text_signatures.push(signature);
        }
    }

    fn end_block(&mut self, events: &mut Vec<Event>) {
        let Some(content_index) = self.open.take() else { return };
        let end = match &self.message.content[content_index] {
            AssistantContent::Text { text } => Update::TextEnd { content_index, content: text.clone() },
            AssistantContent::Thinking { thinking, .. } => {
                Update::ThinkingEnd { content_index, content: thinking.clone() }
            }
            AssistantContent::ToolCall(_) => return,
        };
        self.emit(end, events);
    }

    fn emit(&self, assistant_message_event: Update, events: &mut Vec<Event>) {
        events.push(Event::MessageUpdate { assistant_message_event, usage: self.usage.clone() });
    }
}
