//! Messages in the conventions' shapes, for those who ask for content. An attachment is named, without its bytes.

use serde_json::{Value, json};

use super::conventions::{Attributes, attributes};
use crate::model::{Delta, Request};
use crate::vocabulary::{AssistantContent, Content, Message};

pub(super) fn of_request(request: &Request) -> Attributes {
    let system = Some(&request.system_prompt).filter(|text| !text.is_empty());
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters})
    });
    attributes(json!({
        "gen_ai.system_instructions": system.map(|text| json!([text_part("text", text)]).to_string()),
        "gen_ai.tool.definitions": (!request.tools.is_empty()).then(|| Value::from_iter(tools).to_string()),
        "gen_ai.input.messages": Value::from_iter(request.messages.iter().map(|sent| message(sent))).to_string(),
    }))
}

pub(super) fn text_of(content: &[Content]) -> String {
    content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
}

fn message(message: &Message) -> Value {
    match message {
        Message::Assistant(reply) => {
            json!({"role": "assistant", "parts": Value::from_iter(reply.content.iter().map(reply_part))})
        }
        Message::ToolResult(result) => {
            let part =
                json!({"type": "tool_call_response", "id": result.tool_call_id, "response": text_of(&result.content)});
            json!({"role": "tool", "parts": [part]})
        }
        other => json!({"role": "user", "parts": Value::from_iter(other.content().iter().map(input_part))}),
    }
}

fn text_part(kind: &str, text: &str) -> Value {
    json!({"type": kind, "content": text})
}

fn input_part(block: &Content) -> Value {
    match block {
        Content::Text { text } => text_part("text", text),
        Content::Image(image) => json!({"type": "image", "mime_type": image.mime_type}),
        Content::Document(document) => json!({"type": "document", "mime_type": document.mime_type}),
    }
}

fn reply_part(block: &AssistantContent) -> Value {
    match block {
        AssistantContent::Text { text, .. } => text_part("text", text),
        AssistantContent::Thinking { thinking, .. } => text_part("reasoning", thinking),
        AssistantContent::ToolCall(call) => {
            json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
        }
    }
}

/// A reply as it streams.
#[derive(Default)]
pub(super) struct Reply {
    thinking: String,
    text: String,
    /// The id, name and argument text of each.
    calls: Vec<(String, String, String)>,
}

impl Reply {
    pub fn add(&mut self, delta: &Delta) {
        match delta {
            Delta::Text(piece) => self.text.push_str(piece),
            Delta::Thinking(piece) => self.thinking.push_str(piece),
            Delta::Call { id, name } => self.calls.push((id.clone(), name.clone(), String::new())),
            Delta::Arguments { call, text } => self.calls.get_mut(*call).into_iter().for_each(|call| call.2 += text),
            _ => {}
        }
    }

    pub fn content(&self, finish_reason: &str) -> Attributes {
        let texts = [("reasoning", &self.thinking), ("text", &self.text)].into_iter();
        let texts = texts.filter(|(_, text)| !text.is_empty()).map(|(kind, text)| text_part(kind, text));
        let calls = self.calls.iter().map(|(id, name, text)| {
            let arguments = serde_json::from_str(text).unwrap_or_else(|_| json!(text));
            json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments})
        });
        let parts = Value::from_iter(texts.chain(calls));
        let messages = json!([{"role": "assistant", "parts": parts, "finish_reason": finish_reason}]);
        attributes(json!({"gen_ai.output.messages": messages.to_string()}))
    }
}
