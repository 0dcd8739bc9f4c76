//! Writes a Chat Completions request.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{REASONING_FIELDS, ReplyParser};
use crate::model::wire::{Context, Dialect, Json, call_id, call_name, visible};
use crate::model::{MaxTokensField, PromptCache};
use crate::vocabulary::json::{parse, to_value};
use crate::vocabulary::{AssistantContent, AssistantMessage, Image, Message, ThinkingLevel};

/// Gemini takes this for the signature of a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(in crate::model) struct OpenAi;

impl Dialect for OpenAi {
    type Parser = ReplyParser;

    fn open(json: &mut Json, Context { request, .. }: &Context) {
        json.raw("{");
        if !request.tools.is_empty() {
            json.raw(r#""tools":["#);
            for tool in request.tools.iter() {
                json.item(r#"{"type":"function","function":"#).value(tool).raw("}");
            }
            json.raw("],");
        }
        json.raw(r#""messages":["#);
        if !request.system_prompt.trim().is_empty() {
            json.raw(r#"{"role":"system","content":"#).value(&request.system_prompt).raw("}");
        }
    }

    fn assistant(json: &mut Json, reply: &AssistantMessage, context: &Context) {
        let text = Some(reply.text()).filter(|text| !text.trim().is_empty());
        let has_calls = reply.calls().next().is_some();
        if text.is_none() && !has_calls {
            return;
        }
        json.item(r#"{"role":"assistant","content":"#).value(&text);
        let required = (has_calls && context.target.quirks.needs_reasoning).then(|| (REASONING_FIELDS[0], "".into()));
        if let Some((field, value)) = reasoning(reply, context).or(required) {
            json.raw(",").value(field).raw(":").value(&value);
        }
        if has_calls {
            calls(json, reply, context);
        }
        json.raw("}");
    }

    fn inputs(json: &mut Json, messages: &[Arc<Message>], context: &Context) {
        // A tool message takes only text, and nothing may come between the results of a batch.
        let mut result_images = Vec::new();
        for message in messages {
            let Message::ToolResult(result) = &**message else { continue };
            let (texts, images) = visible(&result.content, context.target);
            json.item(r#"{"role":"tool","tool_call_id":"#).value(&call_id(&result.tool_call_id, context));
            match texts[..] {
                [] => json.raw(r#","content":"(No text. Any image follows.)""#),
                [text] => json.raw(r#","content":"#).value(text),
                _ => json.raw(r#","content":"#).value(&texts.join("\n")),
            };
            json.raw("}");
            result_images.extend(images);
        }
        if !result_images.is_empty() {
            user(json, &["The images from the tool results above:"], &result_images);
        }
        for message in messages.iter().filter(|message| !matches!(***message, Message::ToolResult(_))) {
            let (texts, images) = visible(message.content(), context.target);
            user(json, &texts, &images);
        }
    }

    fn settings(Context { target, request, .. }: &Context) -> Map<String, Value> {
        let limit_field = match target.quirks.max_tokens_field {
            MaxTokensField::MaxTokens => "max_tokens",
            MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
        };
        let cache_key = target.quirks.cache_key && target.prompt_cache != PromptCache::Off;
        let session = &request.session_id[..request.session_id.floor_char_boundary(64)];
        let thinks = request.thinking_level != ThinkingLevel::Off;
        let fields = [
            ("model", Some(target.info.id.as_str().into())),
            ("stream", Some(true.into())),
            ("stream_options", target.quirks.stream_options.then(|| json!({"include_usage": true}))),
            (limit_field, target.info.max_tokens.map(Value::from)),
            ("temperature", target.temperature.map(Value::from)),
            ("reasoning_effort", thinks.then(|| to_value(request.thinking_level))),
            ("prompt_cache_key", cache_key.then(|| session.into())),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}

fn user(json: &mut Json, texts: &[&str], images: &[&Image]) {
    json.item(r#"{"role":"user","content":"#);
    if let ([text], []) = (texts, images) {
        json.value(text).raw("}");
        return;
    }
    json.raw("[");
    for text in texts {
        json.item(r#"{"type":"text","text":"#).value(text).raw("}");
    }
    for Image { data, mime_type } in images {
        let url = format_args!("data:{mime_type};base64,{data}");
        json.item(r#"{"type":"image_url","image_url":{"url":"#).value(&url).raw("}}");
    }
    json.raw("]}");
}

fn calls(json: &mut Json, reply: &AssistantMessage, context: &Context) {
    json.raw(r#","tool_calls":["#);
    for (index, call) in reply.calls().enumerate() {
        let arguments = serde_json::to_string(&call.arguments).expect("a JSON object serializes");
        json.item(r#"{"id":"#).value(&call_id(&call.id, context));
        json.raw(r#","type":"function","function":{"name":"#).value(&call_name(&call.name, context));
        json.raw(r#","arguments":"#).value(&arguments).raw("}");
        let required = (index == 0 && context.target.quirks.needs_call_signature).then_some(UNSIGNED);
        if let Some(signature) = call.thought_signature.as_deref().filter(|_| context.wrote(reply)).or(required) {
            json.raw(r#","extra_content":{"google":{"thought_signature":"#).value(signature).raw("}}");
        }
        json.raw("}");
    }
    json.raw("]");
}

/// The field in which the model's own reasoning goes back, and its value.
fn reasoning(reply: &AssistantMessage, context: &Context) -> Option<(&'static str, Value)> {
    if !context.wrote(reply) {
        return None;
    }
    let (mut field, mut text) = (None, String::new());
    for block in &reply.content {
        let AssistantContent::Thinking { thinking, thinking_signature: Some(signature), .. } = block else { continue };
        if let Some(name) = REASONING_FIELDS.into_iter().find(|name| name == signature) {
            field = Some(name);
            text.push_str(thinking);
        } else if let Ok(details @ Value::Array(_)) = parse(signature.as_bytes()) {
            return Some(("reasoning_details", details));
        }
    }
    Some((field?, text.into()))
}
