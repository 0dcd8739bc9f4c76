//! Writes a Gemini request.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{ReplyParser, UNSIGNED, function_name};
use crate::model::repair::SchemaForm;
use crate::model::wire::{Context, Dialect, Json, Visible, call_id, says_something};
use crate::vocabulary::{AssistantContent, AssistantMessage, Message, ToolCall, ToolResultMessage};

pub(in crate::model) struct Gemini;

impl Dialect for Gemini {
    type Parser = ReplyParser;

    const TAKES_TEXT_DOCUMENTS: bool = true;
    const STARTS_WITH_USER: bool = true;

    fn open(json: &mut Json, context: &Context) {
        json.raw("{");
        if !context.request.tools.is_empty() {
            json.raw(r#""tools":[{"functionDeclarations":["#);
            let form = SchemaForm { constants_as_enums: true, ..context.repairs.schema_form() };
            for tool in context.request.tools.iter() {
                json.item(r#"{"name":"#).value(&function_name(&tool.name, context));
                json.raw(r#","description":"#).value(&tool.description);
                json.raw(r#","parametersJsonSchema":"#).schema(tool, form).raw("}");
            }
            json.raw("]}],");
        }
        if let Some(text) = context.system_prompt() {
            json.raw(r#""systemInstruction":{"parts":[{"text":"#).value(text).raw("}]},");
        }
        json.raw(r#""contents":["#);
    }

    fn assistant(json: &mut Json, reply: &AssistantMessage, context: &Context) {
        if !reply.content.iter().any(says_something) {
            return;
        }
        json.item(r#"{"role":"model","parts":["#);
        let (mut text_signatures, mut placeholder) = (reply.text_signatures.iter(), Some(UNSIGNED));
        for block in &reply.content {
            let signature = match block {
                AssistantContent::Text { text } => {
                    let signature = context.signature(reply, text_signatures.next());
                    if !says_something(block) {
                        continue;
                    }
                    json.item(r#"{"text":"#).value(text);
                    signature
                }
                AssistantContent::Thinking { thinking, thinking_signature, .. } => {
                    // The text is only a summary: the signature carries the thinking.
                    let Some(signature) = context.signature(reply, thinking_signature.as_ref()) else { continue };
                    json.item(r#"{"thought":true,"text":"#).value(thinking);
                    Some(signature)
                }
                AssistantContent::ToolCall(call) => {
                    head(json.item(r#"{"functionCall":{"#), &call.id, &call.name, context);
                    json.raw(r#","args":"#).value(&call.arguments).raw("}");
                    // Only the first call of a reply needs one.
                    let required = placeholder.take();
                    context.signature(reply, call.thought_signature.as_ref()).or(required)
                }
            };
            if let Some(signature) = signature {
                json.raw(r#","thoughtSignature":"#).value(signature);
            }
            json.raw("}");
        }
        json.raw("]}");
    }

    /// The results of a batch share one content, which may hold nothing else.
    fn inputs(json: &mut Json, messages: &[Arc<Message>], after: Option<&AssistantMessage>, context: &Context) {
        let is_result = |message: &Message| matches!(message, Message::ToolResult(_));
        let calls: Vec<_> = after.into_iter().flat_map(AssistantMessage::calls).collect();
        for group in messages.chunk_by(|one, next| is_result(one) && is_result(next)) {
            json.item(r#"{"role":"user","parts":["#);
            for (at, message) in group.iter().enumerate() {
                let visible = Visible::of(message);
                if let Message::ToolResult(result) = &**message {
                    response(json, result, name_of(result, at, &calls), &visible, context);
                    continue;
                }
                for text in &visible.texts {
                    json.item(r#"{"text":"#).value(text).raw("}");
                }
                attachments(json, &visible);
            }
            json.raw("]}");
        }
    }

    fn settings(context: &Context) -> Map<String, Value> {
        super::settings::settings(context)
    }

    fn attaches_to(_: &ToolResultMessage, context: &Context) -> bool {
        !context.repairs.quirks.plain_calls
    }
}

/// The name must be the call's, which history from elsewhere may not give a result.
fn name_of<'a>(result: &'a ToolResultMessage, at: usize, calls: &[&'a ToolCall]) -> &'a str {
    let mut likeliest_first = calls.get(at).into_iter().chain(calls);
    likeliest_first.find(|call| call.id == result.tool_call_id).map_or(&result.tool_name, |call| &call.name)
}

fn head(json: &mut Json, id: &str, name: &str, context: &Context) {
    if !context.repairs.quirks.plain_calls {
        json.raw(r#""id":"#).value(&call_id(id, context)).raw(",");
    }
    json.raw(r#""name":"#).value(&function_name(name, context));
}

fn response(json: &mut Json, result: &ToolResultMessage, name: &str, visible: &Visible, context: &Context) {
    head(json.item(r#"{"functionResponse":{"#), &result.tool_call_id, name, context);
    json.raw(if result.is_error { r#","response":{"error":"# } else { r#","response":{"output":"# });
    json.value(&visible.text()).raw("}");
    if visible.has_attachments() {
        attachments(json.raw(r#","parts":["#), visible);
        json.raw("]");
    }
    json.raw("}}");
}

fn attachments(json: &mut Json, visible: &Visible) {
    let images = visible.images.iter().map(|image| (&image.mime_type, &image.data));
    for (mime_type, data) in
        images.chain(visible.documents.iter().map(|document| (&document.mime_type, &document.data)))
    {
        json.item(r#"{"inlineData":{"mimeType":"#).value(mime_type).raw(r#","data":"#).value(data).raw("}}");
    }
}
