use std::sync::Arc;

use futures_util::StreamExt;
use midrun::model::{Delta, Failure, Memo, Model, ModelSpec, Request, ToolSpec};
use midrun::{Message, ThinkingLevel};
use serde_json::{Value, json};

use crate::server::{Answer, Received, Server};

pub const OPENAI: &str = "openai-completions";
pub const ANTHROPIC: &str = "anthropic-messages";
pub const RESPONSES: &str = "openai-responses";
pub const GEMINI: &str = "google-generative-ai";
/// Those whose streams have an end marker.
pub const APIS: [&str; 2] = [OPENAI, ANTHROPIC];
pub const ALL_APIS: [&str; 4] = [OPENAI, ANTHROPIC, RESPONSES, GEMINI];
pub const KEY: &str = "sk-planted/0123456789";

pub fn events(events: impl IntoIterator<Item = Value>) -> String {
    let frame = |event: Value| match (event.as_str(), event["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    };
    events.into_iter().map(frame).collect()
}

pub fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

pub fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub fn block(index: usize, start: Value, deltas: &[Value]) -> Vec<Value> {
    let mut events = vec![json!({"type": "content_block_start", "index": index, "content_block": start})];
    events.extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
    events.push(json!({"type": "content_block_stop", "index": index}));
    events
}

pub fn message_delta(reason: &str) -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": reason}})
}

/// A reply of that text, whose last two events are the stop reason and the end marker.
pub fn saying(api: &str, text: &str) -> Vec<Value> {
    if api == OPENAI {
        return vec![chunk(json!({"content": text})), finish("stop"), json!("[DONE]")];
    }
    let text = block(0, json!({"type": "text", "text": ""}), &[json!({"type": "text_delta", "text": text})]);
    [text, vec![message_delta("end_turn"), json!({"type": "message_stop"})]].concat()
}

pub fn candidate(parts: Value, reason: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]})
}

pub fn hello(api: &str) -> Answer {
    Answer::events(&events(match api {
        RESPONSES => vec![
            json!({"type": "response.output_text.delta", "delta": "hello"}),
            json!({"type": "response.completed", "response": {}}),
        ],
        GEMINI => vec![candidate(json!([{"text": "hello"}]), Some("STOP"))],
        _ => saying(api, "hello"),
    }))
}

pub fn resolve(spec: Value) -> midrun::Result<Arc<dyn Model>> {
    ModelSpec::resolve(Some(&serde_json::from_value(spec).unwrap()))
}

/// A null in `options` removes a default.
pub fn model(api: &str, url: &str, options: Value) -> Arc<dyn Model> {
    let mut spec = json!({"api": api, "baseUrl": url, "id": "m", "apiKey": KEY});
    spec.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    resolve(spec).unwrap()
}

pub fn message(value: Value) -> Arc<Message> {
    serde_json::from_value(value).unwrap()
}

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub fn assistant(api: &str, content: Value) -> Value {
    json!({"role": "assistant", "api": api, "model": "m", "content": content})
}

pub fn call(id: &str) -> Value {
    json!({"type": "toolCall", "id": id, "name": "add", "arguments": {"a": 1}})
}

pub fn result(id: &str, content: Value) -> Value {
    json!({"role": "toolResult", "toolCallId": id, "content": content})
}

pub fn image() -> Value {
    json!({"type": "image", "data": "AAAA", "mimeType": "image/png"})
}

pub fn request(messages: impl IntoIterator<Item = Value>) -> Request {
    Request {
        tool_choice: Default::default(),
        origin: None,
        system_prompt: "Be brief.".into(),
        messages: Arc::new(messages.into_iter().map(message).collect()),
        tools: [
            ToolSpec { name: "add".into(), description: "Adds".into(), parameters: json!({"type": "object"}) }.into()
        ]
        .into(),
        thinking_level: ThinkingLevel::Off,
        session_id: "s1".into(),
        stream_event_bytes: 1 << 20,
        session_serial: 0,
    }
}

pub async fn ask_with(model: &dyn Model, request: &Request, memo: &mut Memo) -> (Vec<Delta>, Option<Failure>) {
    let mut items: Vec<_> = model.stream(request, memo).collect().await;
    let failure = items.pop_if(|item| item.is_err()).and_then(Result::err);
    (items.into_iter().map(Result::unwrap).collect(), failure)
}

pub async fn ask(model: &dyn Model) -> (Vec<Delta>, Option<Failure>) {
    ask_with(model, &request([user("hi")]), &mut None).await
}

/// What the server gets for that request.
pub async fn sent(api: &str, options: Value, request: &Request) -> Received {
    let server = Server::start([hello(api)]);
    assert_eq!(ask_with(&*model(api, &server.url, options), request, &mut None).await.1, None);
    server.last()
}

pub fn text_of(deltas: &[Delta]) -> String {
    deltas.iter().filter_map(|delta| if let Delta::Text(text) = delta { Some(text.as_str()) } else { None }).collect()
}
