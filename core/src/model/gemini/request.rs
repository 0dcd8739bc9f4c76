//! Writes a Gemini request.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{ReplyParser, UNSIGNED, function_name};
use crate::model::repair::{SchemaForm, described_document};
use crate::model::wire::{Context, Dialect, Json, Visible, call_id, says_something};
use crate::vocabulary::{AssistantContent, AssistantMessage, Document, Message, ToolCall, ToolResultMessage};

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
                    if !says_something(block) && signature.is_none() {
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
                images(json, &visible);
                for document in &visible.documents {
                    if document.name.is_some() {
                        json.item(r#"{"text":"#).value(&caption(document)).raw("}");
                    }
                    inline_data(json, &document.mime_type, &document.data);
                }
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
    json.value(&captioned_text(visible)).raw("}");
    if visible.has_attachments() {
        images(json.raw(r#","parts":["#), visible);
        for document in &visible.documents {
            inline_data(json, &document.mime_type, &document.data);
        }
        json.raw("]");
    }
    json.raw("}}");
}

/// A document's name goes as text: a blob's `displayName` reaches the model only beside Google's own tools.
fn caption(document: &Document) -> String {
    format!("({} is attached.)", described_document(document))
}

/// A result's parts cannot be text, so its output names all its documents, in their order.
fn captioned_text<'a>(visible: &Visible<'a>) -> Cow<'a, str> {
    if visible.documents.iter().all(|document| document.name.is_none()) {
        return visible.text();
    }
    let captions = visible.documents.iter().map(|document| Cow::from(caption(document)));
    visible.texts.iter().copied().map(Cow::from).chain(captions).collect::<Vec<_>>().join("\n").into()
}

fn images(json: &mut Json, visible: &Visible) {
    visible.images.iter().for_each(|image| inline_data(json, &image.mime_type, &image.data));
}

fn inline_data(json: &mut Json, mime_type: &str, data: &str) {
    json.item(r#"{"inlineData":{"mimeType":"#).value(mime_type).raw(r#","data":"#).value(data).raw("}}");
}
