//! Writes a Responses request.

use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::ReplyParser;
use crate::model::ToolChoice;
use crate::model::catalogue::Trait;
use crate::model::wire::{Context, Dialect, Json, Visible, call_id, call_name, fields, says_something};
use crate::vocabulary::json::to_value;
use crate::vocabulary::{AssistantContent, AssistantMessage, Document, Image, Message, ThinkingLevel};

const SMALLEST_LIMIT: u64 = 16;
const PHASES: [&str; 2] = ["commentary", "final_answer"];

pub(in crate::model) struct Responses;

impl Dialect for Responses {
    type Parser = ReplyParser;

    fn open(json: &mut Json, context: &Context) {
        json.raw("{");
        if !context.request.tools.is_empty() {
            json.raw(r#""tools":["#);
            for tool in context.request.tools.iter() {
                json.item(r#"{"type":"function","name":"#).value(&tool.name);
                json.raw(r#","description":"#).value(&tool.description);
                // Left to itself, the API makes optional parameters required.
                json.raw(r#","parameters":"#).schema(tool, context.repairs.schema_form()).raw(r#","strict":false}"#);
            }
            json.raw("],");
        }
        if let Some(text) = context.system_prompt() {
            json.raw(r#""instructions":"#).value(text).raw(",");
        }
        json.raw(r#""input":["#);
    }

    /// Messages and calls go back without their ids, which would tie them to reasoning that may be left out.
    fn assistant(json: &mut Json, reply: &AssistantMessage, context: &Context) {
        // Reasoning needs an item after it.
        let Some(last) = reply.content.iter().rposition(says_something) else { return };
        let (said, trailing) = reply.content.split_at(last + 1);
        let late = trailing.iter().filter(|block| matches!(block, AssistantContent::Thinking { redacted: true, .. }));
        let mut phases = reply.text_signatures.iter();
        for block in late.chain(said) {
            match block {
                AssistantContent::Thinking { thinking_signature, .. } => {
                    let item =
                        context.signature(reply, thinking_signature.as_ref()).filter(|item| item.starts_with('{'));
                    if let Some(Ok(item)) = item.map(serde_json::from_str::<&RawValue>) {
                        json.item(item.get());
                    }
                }
                AssistantContent::Text { text } => {
                    let phase = phases.next().filter(|phase| context.wrote(reply) && PHASES.contains(&phase.as_str()));
                    if says_something(block) {
                        json.item(r#"{"type":"message","role":"assistant","status":"completed","#);
                        if let Some(phase) = phase {
                            json.raw(r#""phase":"#).value(phase).raw(",");
                        }
                        json.raw(r#""content":[{"type":"output_text","annotations":[],"text":"#).value(text).raw("}]}");
                    }
                }
                AssistantContent::ToolCall(call) => {
                    let arguments = serde_json::to_string(&call.arguments).expect("a JSON object serializes");
                    json.item(r#"{"type":"function_call","call_id":"#).value(&call_id(&call.id, context));
                    json.raw(r#","name":"#).value(&call_name(&call.name, context));
                    json.raw(r#","arguments":"#).value(&arguments).raw(r#","status":"completed"}"#);
                }
            }
        }
    }

    fn inputs(json: &mut Json, messages: &[Arc<Message>], _: Option<&AssistantMessage>, context: &Context) {
        for message in messages {
            let visible = Visible::of(message);
            let Message::ToolResult(result) = &**message else {
                parts(json.item(r#"{"role":"user","content":"#), &visible);
                continue;
            };
            json.item(r#"{"type":"function_call_output","call_id":"#).value(&call_id(&result.tool_call_id, context));
            json.raw(r#","output":"#);
            if visible.has_attachments() {
                parts(json, &visible);
            } else {
                json.value(&visible.text()).raw("}");
            }
        }
    }

    fn settings(context: &Context) -> Map<String, Value> {
        let (target, level) = (context.target, context.level());
        let reasoning = match level {
            ThinkingLevel::Off => target.has(Trait::SaysNone).then(|| json!({"effort": "none"})),
            _ if context.shows_thinking() => Some(json!({"effort": to_value(level), "summary": "auto"})),
            _ => Some(json!({"effort": to_value(level)})),
        };
        let tool_choice = match context.tool_choice() {
            ToolChoice::Auto => None,
            ToolChoice::Name(name) => Some(json!({"type": "function", "name": name})),
            word => Some(to_value(word)),
        };
        fields([
            ("model", Some(target.info.id.as_str().into())),
            ("stream", Some(true.into())),
            ("store", Some(false.into())),
            ("max_output_tokens", target.max_tokens.map(|limit| limit.max(SMALLEST_LIMIT).into())),
            ("temperature", target.temperature(level).map(Value::from)),
            ("reasoning", reasoning),
            ("include", (level != ThinkingLevel::Off).then(|| json!(["reasoning.encrypted_content"]))),
            ("tool_choice", tool_choice),
            ("prompt_cache_key", context.cache_key().map(Value::from)),
        ])
    }
}

/// Also closes the item.
fn parts(json: &mut Json, visible: &Visible) {
    json.raw("[");
    for text in &visible.texts {
        json.item(r#"{"type":"input_text","text":"#).value(text).raw("}");
    }
    for Image { data, mime_type } in &visible.images {
        json.item(r#"{"type":"input_image","detail":"auto","image_url":"#);
        json.value(&format_args!("data:{mime_type};base64,{data}")).raw("}");
    }
    for Document { data, mime_type, name } in &visible.documents {
        json.item(r#"{"type":"input_file","filename":"#).value(name.as_deref().unwrap_or("document.pdf"));
        json.raw(r#","file_data":"#).value(&format_args!("data:{mime_type};base64,{data}")).raw("}");
    }
    json.raw("]}");
}
