//! Writes a Messages request.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::ReplyParser;
use crate::model::target::Target;
use crate::model::wire::{Context, Dialect, Json, StableHash, call_id, call_name, visible};
use crate::model::{PromptCache, Request};
use crate::vocabulary::{AssistantContent, AssistantMessage, Image, Message};

pub(in crate::model) struct Anthropic;

impl Dialect for Anthropic {
    type Parser = ReplyParser;

    fn open(json: &mut Json, Context { target, request, .. }: &Context) {
        let mark = Self::cache_mark(target).map_or("", |(mark, _)| mark);
        let has_system = !request.system_prompt.trim().is_empty();
        json.raw("{");
        if !request.tools.is_empty() {
            json.raw(r#""tools":["#);
            for (index, tool) in request.tools.iter().enumerate() {
                json.item(r#"{"name":"#).value(&tool.name).raw(r#","description":"#).value(&tool.description);
                json.raw(r#","input_schema":"#).value(&tool.parameters);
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
        let says_something = |block: &AssistantContent| match block {
            AssistantContent::Text { text } => !text.trim().is_empty(),
            AssistantContent::Thinking { .. } => false,
            AssistantContent::ToolCall(_) => true,
        };
        // A message may not end in thinking.
        let Some(last) = reply.content.iter().rposition(says_something) else { return };
        let signatures_hold = context.wrote(reply) && reply.signature_scope.as_deref() == Some(context.signature_scope);
        json.item(r#"{"role":"assistant","content":["#);
        for block in &reply.content[..=last] {
            match block {
                AssistantContent::Text { text } if says_something(block) => blocks(json, &[text], &[]),
                AssistantContent::Thinking { thinking, thinking_signature: Some(signature), redacted }
                    if signatures_hold && !signature.is_empty() =>
                {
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
                AssistantContent::Text { .. } | AssistantContent::Thinking { .. } => {}
            }
        }
        json.raw("]}");
    }

    fn inputs(json: &mut Json, messages: &[Arc<Message>], context: &Context) {
        // Anthropic joins user messages that follow one another. llama.cpp, given a single one, puts its text first.
        let is_result = |message: &Message| matches!(message, Message::ToolResult(_));
        for group in messages.chunk_by(|one, next| is_result(one) == is_result(next)) {
            user_message(json, group, context);
        }
    }

    fn settings(context: &Context) -> Map<String, Value> {
        super::settings::settings(context.target, context.request.thinking_level)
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

    fn cache_mark(target: &Target) -> Option<(&'static str, usize)> {
        let mark = match target.prompt_cache {
            PromptCache::Off => return None,
            PromptCache::Short => r#","cache_control":{"type":"ephemeral"}"#,
            PromptCache::Long => r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#,
        };
        // Inside the last block of the message.
        Some((mark, "}]}".len()))
    }
}

fn user_message(json: &mut Json, messages: &[Arc<Message>], context: &Context) {
    json.item(r#"{"role":"user","content":["#);
    for message in messages {
        let (mut texts, images) = visible(message.content(), context.target);
        let result = if let Message::ToolResult(result) = &**message { Some(result) } else { None };
        if texts.is_empty() && (result.is_some() || images.is_empty()) {
            texts.push("(No text.)");
        }
        if let Some(result) = result {
            json.item(r#"{"type":"tool_result","tool_use_id":"#).value(&call_id(&result.tool_call_id, context));
            json.raw(if result.is_error { r#","is_error":true,"content":["# } else { r#","content":["# });
            blocks(json, &texts, &images);
            json.raw("]}");
        } else {
            blocks(json, &texts, &images);
        }
    }
    json.raw("]}");
}

fn blocks(json: &mut Json, texts: &[&str], images: &[&Image]) {
    for text in texts {
        json.item(r#"{"type":"text","text":"#).value(text).raw("}");
    }
    for image in images {
        json.item(r#"{"type":"image","source":{"type":"base64","media_type":"#).value(&image.mime_type);
        json.raw(r#","data":"#).value(&image.data).raw("}}");
    }
}
