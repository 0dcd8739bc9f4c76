//! Writes a Chat Completions request.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{REASONING_FIELDS, ReplyParser, THINKING_PART};
use crate::model::catalogue::Trait;
use crate::model::gemini::UNSIGNED;
use crate::model::wire::{Context, Dialect, Json, Visible, call_id, call_name, fields};
use crate::model::{MaxTokensField, ToolChoice};
use crate::vocabulary::json::{parse, to_value};
use crate::vocabulary::{
    AssistantContent, AssistantMessage, Document, Image, Message, ThinkingLevel, ToolResultMessage,
};

pub(in crate::model) struct OpenAi;

impl Dialect for OpenAi {
    type Parser = ReplyParser;

    fn open(json: &mut Json, context: &Context) {
        let (tools, system, mark) = (&context.request.tools, context.system_prompt(), Self::cache_mark(context));
        json.raw("{");
        if !tools.is_empty() {
            json.raw(r#""tools":["#);
            for (index, tool) in tools.iter().enumerate() {
                json.item(r#"{"type":"function","function":{"name":"#).value(&tool.name);
                json.raw(r#","description":"#).value(&tool.description);
                json.raw(r#","parameters":"#).schema(tool, context.repairs.schema_form()).raw("}");
                // The system prompt's mark covers the tools before it.
                json.raw(mark.filter(|_| system.is_none() && index + 1 == tools.len()).unwrap_or_default()).raw("}");
            }
            json.raw("],");
        }
        json.raw(r#""messages":["#);
        match (system, mark) {
            (Some(text), None) => json.raw(r#"{"role":"system","content":"#).value(text).raw("}"),
            (Some(text), Some(mark)) => {
                json.raw(r#"{"role":"system","content":[{"type":"text","text":"#).value(text).raw(mark).raw("}]}")
            }
            (None, _) => json,
        };
    }

    fn assistant(json: &mut Json, reply: &AssistantMessage, context: &Context) {
        let text = Some(reply.text()).filter(|text| !text.trim().is_empty());
        let has_calls = reply.calls().next().is_some();
        if text.is_none() && !has_calls {
            return;
        }
        json.item(r#"{"role":"assistant","content":"#);
        match thinking_part(reply, context) {
            Some(part) => {
                let text = text.map(|text| json!({"type": "text", "text": text}));
                json.value(&[part].into_iter().chain(text).collect::<Vec<_>>())
            }
            None => json.value(&text),
        };
        let required = context.repairs.quirks.needs_reasoning.then(|| (REASONING_FIELDS[0], "".into()));
        if let Some((field, value)) = reasoning(reply, context).or(required) {
            json.raw(",").value(field).raw(":").value(&value);
        }
        if has_calls {
            calls(json, reply, context);
        }
        json.raw("}");
    }

    fn inputs(json: &mut Json, messages: &[Arc<Message>], _: Option<&AssistantMessage>, context: &Context) {
        // Only a part can carry a cache mark.
        let takes_text = Self::cache_mark(context).is_none();
        for message in messages {
            let visible = Visible::of(message);
            let is_one_text = match &**message {
                Message::ToolResult(result) => {
                    json.item(r#"{"role":"tool","tool_call_id":"#).value(&call_id(&result.tool_call_id, context));
                    true
                }
                _ => {
                    json.item(r#"{"role":"user""#);
                    visible.texts.len() <= 1 && !visible.has_attachments()
                }
            };
            json.raw(r#","content":"#);
            match (is_one_text, takes_text) {
                (true, true) => json.value(&visible.text()),
                (true, false) => json.raw(r#"[{"type":"text","text":"#).value(&visible.text()).raw("}]"),
                (false, _) => parts(json, &visible),
            };
            json.raw("}");
        }
    }

    fn settings(context: &Context) -> Map<String, Value> {
        let (target, quirks) = (context.target, &context.repairs.quirks);
        let limit_field = match quirks.max_tokens_field {
            MaxTokensField::MaxTokens => "max_tokens",
            MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
        };
        let level = match context.level() {
            _ if target.has(Trait::ChatToolsWithoutThinking) && !context.request.tools.is_empty() => ThinkingLevel::Off,
            ThinkingLevel::Max if !quirks.max_effort => ThinkingLevel::Xhigh,
            level => level,
        };
        let thinks = level != ThinkingLevel::Off;
        let effort = if thinks { Some(to_value(level)) } else { target.has(Trait::SaysNone).then(|| "none".into()) };
        let is_switched_off = quirks.thinking_switch && target.facts.is_some() && !thinks;
        let tool_choice = match context.tool_choice() {
            ToolChoice::Auto => None,
            ToolChoice::Name(name) => Some(json!({"type": "function", "function": {"name": name}})),
            word => Some(to_value(word)),
        };
        fields([
            ("model", Some(target.info.id.as_str().into())),
            ("stream", Some(true.into())),
            ("stream_options", quirks.stream_options.then(|| json!({"include_usage": true}))),
            (limit_field, target.max_tokens.map(Value::from)),
            ("temperature", target.temperature(level).map(Value::from)),
            ("reasoning_effort", effort),
            ("thinking", is_switched_off.then(|| json!({"type": "disabled"}))),
            ("tool_choice", tool_choice),
            ("prompt_cache_key", context.cache_key().map(Value::from)),
        ])
    }

    /// A tool message takes only text.
    fn attaches_to(_: &ToolResultMessage, _: &Context) -> bool {
        false
    }

    fn cache_mark(context: &Context) -> Option<&'static str> {
        context.cache_control().filter(|_| context.repairs.quirks.cache_marks)
    }
}

fn parts<'j>(json: &'j mut Json, visible: &Visible) -> &'j mut Json {
    json.raw("[");
    for text in &visible.texts {
        json.item(r#"{"type":"text","text":"#).value(text).raw("}");
    }
    for Image { data, mime_type } in &visible.images {
        let url = format_args!("data:{mime_type};base64,{data}");
        json.item(r#"{"type":"image_url","image_url":{"url":"#).value(&url).raw("}}");
    }
    for Document { data, mime_type, name } in &visible.documents {
        json.item(r#"{"type":"file","file":{"filename":"#).value(name.as_deref().unwrap_or("document.pdf"));
        json.raw(r#","file_data":"#).value(&format_args!("data:{mime_type};base64,{data}")).raw("}}");
    }
    json.raw("]")
}

fn calls(json: &mut Json, reply: &AssistantMessage, context: &Context) {
    json.raw(r#","tool_calls":["#);
    for (index, call) in reply.calls().enumerate() {
        let arguments = serde_json::to_string(&call.arguments).expect("a JSON object serializes");
        json.item(r#"{"id":"#).value(&call_id(&call.id, context));
        json.raw(r#","type":"function","function":{"name":"#).value(&call_name(&call.name, context));
        json.raw(r#","arguments":"#).value(&arguments).raw("}");
        let was_signed = call.thought_signature.is_some() && context.wrote(reply);
        let required = (index == 0 && (was_signed || context.repairs.quirks.needs_call_signature)).then_some(UNSIGNED);
        if let Some(signature) = context.signature(reply, call.thought_signature.as_ref()).or(required) {
            json.raw(r#","extra_content":{"google":{"thought_signature":"#).value(signature).raw("}}");
        }
        json.raw("}");
    }
    json.raw("]");
}

/// The text and signature of each thinking block that may go back.
fn thoughts<'a>(reply: &'a AssistantMessage, context: &Context) -> impl Iterator<Item = (&'a str, &'a str)> {
    reply.content.iter().filter_map(move |block| match block {
        AssistantContent::Thinking { thinking, thinking_signature, .. } => {
            Some((thinking.as_str(), context.signature(reply, thinking_signature.as_ref())?))
        }
        _ => None,
    })
}

/// The field in which the model's own reasoning goes back, and its value.
fn reasoning(reply: &AssistantMessage, context: &Context) -> Option<(&'static str, Value)> {
    let (mut field, mut text) = (None, String::new());
    for (thinking, signature) in thoughts(reply, context) {
        if let Some(name) = REASONING_FIELDS.into_iter().find(|name| *name == signature) {
            field = Some(name);
            text.push_str(thinking);
        } else if let Ok(details @ Value::Array(_)) = parse(signature.as_bytes()) {
            return Some(("reasoning_details", details));
        }
    }
    Some((field?, text.into()))
}

/// Mistral refuses more than one.
fn thinking_part(reply: &AssistantMessage, context: &Context) -> Option<Value> {
    let own =
        thoughts(reply, context).filter_map(|(text, signature)| Some((text, signature.strip_prefix(THINKING_PART)?)));
    let (texts, signatures): (Vec<_>, Vec<_>) = own.unzip();
    let signature = Some(*signatures.last()?).filter(|signature| !signature.is_empty());
    let thinking = json!([{"type": "text", "text": texts.concat()}]);
    Some(
        fields([
            ("type", Some("thinking".into())),
            ("thinking", Some(thinking)),
            ("signature", signature.map(Value::from)),
        ])
        .into(),
    )
}
