//! Writes a Messages request.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::ReplyParser;
use super::settings::signature;
use crate::model::Request;
use crate::model::target::Target;
use crate::model::wire::{
    Context, Dialect, Json, PDF, StableHash, Visible, call_id, call_name, says_something, text_of,
};
use crate::vocabulary::{AssistantContent, AssistantMessage, Message, ToolResultMessage};

pub(in crate::model) struct Anthropic;

impl Dialect for Anthropic {
    type Parser = ReplyParser;

    const TAKES_TEXT_DOCUMENTS: bool = true;

    fn open(json: &mut Json, context: &Context) {
        let (request, mark) = (context.request, Self::cache_mark(context).unwrap_or_default());
        let has_system = context.system_prompt().is_some();
        json.raw("{");
        if !request.tools.is_empty() {
            json.raw(r#""tools":["#);
            for (index, tool) in request.tools.iter().enumerate() {
                json.item(r#"{"name":"#).value(&tool.name).raw(r#","description":"#).value(&tool.description);
                json.raw(r#","input_schema":"#).schema(tool, context.repairs.schema_form());
                // The system prompt's mark covers the tools before it.
                json.raw(if !has_system && index + 1 == request.tools.len() { mark } else { "" }).raw("}");
            }
            json.raw("],");
        }
        if has_system {
            json.raw(r#""system":[{"type":"text","text":"#).value(&request.system_prompt).raw(mark).raw("}],");
        }
        json.raw(r#""messages":["#);
    }

    fn assistant(json: &mut Json, reply: &AssistantMessage, context: &Context) {
        // A message may not end in thinking.
        let Some(last) = reply.content.iter().rposition(says_something) else { return };
        json.item(r#"{"role":"assistant","content":["#);
        for block in &reply.content[..=last] {
            match block {
                AssistantContent::Text { text } if says_something(block) => text_block(json, text),
                AssistantContent::Thinking { thinking, redacted, .. } => {
                    let Some(signature) = signature(block, reply, context) else { continue };
                    if *redacted {
                        json.item(r#"{"type":"redacted_thinking","data":"#);
                    } else {
                        json.item(r#"{"type":"thinking","thinking":"#).value(thinking).raw(r#","signature":"#);
                    }
                    json.value(signature).raw("}");
                }
                AssistantContent::ToolCall(call) => {
                    json.item(r#"{"type":"tool_use","id":"#).value(&call_id(&call.id, context));
                    json.raw(r#","name":"#).value(&call_name(&call.name, context));
                    json.raw(r#","input":"#).value(&call.arguments).raw("}");
                }
                AssistantContent::Text { .. } => {}
            }
        }
        json.raw("]}");
    }

    fn inputs(json: &mut Json, messages: &[Arc<Message>], _: Option<&AssistantMessage>, context: &Context) {
        // Anthropic joins user messages that follow one another. llama.cpp, given a single one, puts its text first.
        let is_result = |message: &Message| matches!(message, Message::ToolResult(_));
        for group in messages.chunk_by(|one, next| is_result(one) == is_result(next)) {
            user_message(json, group, context);
        }
    }

    fn settings(context: &Context) -> Map<String, Value> {
        super::settings::settings(context)
    }

    /// Later messages only grow at the end, except in a compaction, which also replaces the first one.
    fn signature_scope(target: &Target, request: &Request) -> String {
        let mut hash = StableHash::new();
        hash.add(&target.info.id).add(&request.system_prompt);
        for tool in request.tools.iter() {
            hash.add(&tool.name).add(&tool.description).add(&tool.parameters.to_string());
        }
        for block in request.messages.first().map_or(&[][..], |first| first.content()) {
            let text = block.as_text().or(block.data()).unwrap_or_default();
            hash.add(text);
        }
        format!("{:016x}", hash.finish())
    }

    fn attaches_to(result: &ToolResultMessage, _: &Context) -> bool {
        !result.is_error
    }

    fn cache_mark(context: &Context) -> Option<&'static str> {
        context.cache_control()
    }
}

fn user_message(json: &mut Json, messages: &[Arc<Message>], context: &Context) {
    json.item(r#"{"role":"user","content":["#);
    for message in messages {
        let mut visible = Visible::of(message);
        let result = if let Message::ToolResult(result) = &**message { Some(result) } else { None };
        if visible.texts.is_empty() && (result.is_some() || !visible.has_attachments()) {
            visible.texts.push("(No text.)");
        }
        if let Some(result) = result {
            json.item(r#"{"type":"tool_result","tool_use_id":"#).value(&call_id(&result.tool_call_id, context));
            json.raw(if result.is_error { r#","is_error":true,"content":["# } else { r#","content":["# });
            blocks(json, &visible);
            json.raw("]}");
        } else {
            blocks(json, &visible);
        }
    }
    json.raw("]}");
}

fn text_block(json: &mut Json, text: &str) {
    json.item(r#"{"type":"text","text":"#).value(text).raw("}");
}

fn blocks(json: &mut Json, visible: &Visible) {
    visible.texts.iter().for_each(|text| text_block(json, text));
    for image in &visible.images {
        json.item(r#"{"type":"image","source":{"type":"base64","media_type":"#).value(&image.mime_type);
        json.raw(r#","data":"#).value(&image.data).raw("}}");
    }
    for document in &visible.documents {
        json.item(r#"{"type":"document","source":{"media_type":"#).value(&document.mime_type);
        if document.mime_type == PDF {
            json.raw(r#","type":"base64","data":"#).value(&document.data).raw("}");
        } else {
            json.raw(r#","type":"text","data":"#).value(&text_of(document)).raw("}");
        }
        if let Some(name) = document.name.as_ref().filter(|name| !name.is_empty()) {
            json.raw(r#","title":"#).value(name);
        }
        json.raw("}");
    }
}
