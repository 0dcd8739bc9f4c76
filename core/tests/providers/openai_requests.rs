use midrun::ThinkingLevel;
use midrun::model::Request;
use serde_json::{Value, json};

use crate::support::*;

/// Options that put a preset's rules on the test's own server.
fn preset(name: &str) -> Value {
    json!({"provider": name, "api": null, "maxTokens": 7})
}

async fn replayed(options: Value, reply: Value) -> Value {
    let request = request([user("hi"), reply, result("c1", json!("1"))]);
    sent(OPENAI, options, &request).await.body["messages"][2].clone()
}

#[tokio::test]
async fn a_whole_conversation() {
    let request = request([
        json!({"role": "user", "content": [image(), {"type": "text", "text": "say \"hi\"\0"}]}),
        assistant(OPENAI, json!([{"type": "text", "text": " "}, call("c1"), call("c2")])),
        result("c1", json!([image()])),
        result("c2", json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}])),
        user("one"),
        user("two"),
    ]);
    let got = sent(OPENAI, json!({"maxTokens": 7, "temperature": 0.5}), &request).await;
    let picture = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    let made = |id| json!({"id": id, "type": "function", "function": {"name": "add", "arguments": "{\"a\":1}"}});
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true}, "max_tokens": 7, "temperature": 0.5,
        "tools": [
            {"type": "function", "function": {"name": "add", "description": "Adds", "parameters": {"type": "object"}}},
        ],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "say \"hi\"\0"}, picture]},
            {"role": "assistant", "content": null, "tool_calls": [made("c1"), made("c2")]},
            {"role": "tool", "tool_call_id": "c1", "content": "(No text. Any attachment follows.)"},
            {"role": "tool", "tool_call_id": "c2", "content": "a\nb"},
            {"role": "user", "content": [{"type": "text", "text": "The attachments of the tool results above:"}, picture]},
            {"role": "user", "content": "one"},
            {"role": "user", "content": "two"},
        ],
    });
    assert_eq!(got.body, expected);
    assert_eq!(got.path, "/chat/completions");
    assert_eq!(got.headers["authorization"], format!("Bearer {KEY}"));
}

#[tokio::test]
async fn nothing_empty_is_sent() {
    let request = Request { system_prompt: "".into(), tools: [].into(), ..request([user("hi")]) };
    let got = sent(OPENAI, json!({"apiKey": null, "extraBody": {"stream_options": null}}), &request).await;
    assert_eq!(got.body, json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": "hi"}]}));
    assert!(!got.headers.contains_key("authorization"));
}

#[tokio::test]
async fn presets_and_options_choose_the_fields() {
    let request = Request { thinking_level: ThinkingLevel::High, ..request([user("hi")]) };
    let openai = sent(OPENAI, preset("openai"), &request).await.body;
    assert_eq!((&openai["max_completion_tokens"], &openai["max_tokens"]), (&json!(7), &Value::Null));
    assert_eq!((&openai["prompt_cache_key"], &openai["reasoning_effort"]), (&json!("s1"), &json!("high")));

    let mistral = sent(OPENAI, preset("mistral"), &request).await.body;
    assert_eq!((&mistral["max_tokens"], &mistral["stream_options"]), (&json!(7), &Value::Null));

    let extra = json!({"seed": 1, "stream_options": {"more": 2}});
    let options = json!({"maxTokens": 7, "maxTokensField": "max_completion_tokens", "extraBody": extra});
    let own = sent(OPENAI, options, &request).await.body;
    assert_eq!((&own["max_completion_tokens"], &own["seed"]), (&json!(7), &json!(1)));
    assert_eq!(own["stream_options"], json!({"include_usage": true, "more": 2}));
}

#[tokio::test]
async fn a_call_and_its_result_get_the_same_fitting_id() {
    let long = "x".repeat(41);
    for (api, options, id, kept) in [
        (OPENAI, json!({}), "functions.add:0", true),
        (OPENAI, json!({}), long.as_str(), false),
        (OPENAI, preset("mistral"), "call_1", false),
        (OPENAI, preset("mistral"), "abcDEF123", true),
        (OPENAI, json!({"id": "mistralai/Devstral"}), "call_1", false),
        (ANTHROPIC, json!({}), "functions.add:0", false),
        (ANTHROPIC, json!({}), long.as_str(), true),
    ] {
        let request = request([user("hi"), assistant(api, json!([call(id)])), result(id, json!("1"))]);
        let body = sent(api, options, &request).await.body;
        let paths = match api {
            OPENAI => ["/messages/2/tool_calls/0/id", "/messages/3/tool_call_id"],
            _ => ["/messages/1/content/0/id", "/messages/2/content/0/tool_use_id"],
        };
        let [made, answered] = paths.map(|path| body.pointer(path).unwrap().as_str().unwrap());
        assert_eq!((made, made == id), (answered, kept), "{id}");
        assert!(kept || made.len() == 9 && made.bytes().all(|byte| byte.is_ascii_alphanumeric()), "{made}");
    }
}

#[tokio::test]
async fn a_made_up_tool_name_goes_back_in_a_form_that_providers_accept() {
    for (name, expected) in [("multi.use", "multi_use"), ("", "unnamed")] {
        let reply = assistant(OPENAI, json!([{"type": "toolCall", "id": "c1", "name": name, "arguments": {}}]));
        assert_eq!(
            replayed(json!({}), reply).await["tool_calls"][0]["function"],
            json!({"name": expected, "arguments": "{}"})
        );
    }
}

#[tokio::test]
async fn reasoning_goes_back_only_to_its_own_model_in_its_own_field() {
    let thought = |signature: &str| json!({"type": "thinking", "thinking": "hm", "thinkingSignature": signature});
    for field in ["reasoning_content", "reasoning"] {
        let reply = assistant(OPENAI, json!([thought(field), call("c1")]));
        assert_eq!(replayed(json!({}), reply.clone()).await[field], "hm");
        assert_eq!(replayed(json!({"id": "other"}), reply).await[field], Value::Null);
    }
    let detailed = assistant(OPENAI, json!([thought("reasoning"), call("c1"), thought(r#"[{"data":"x"}]"#)]));
    let message = replayed(json!({}), detailed).await;
    assert_eq!((&message["reasoning_details"], &message["reasoning"]), (&json!([{"data": "x"}]), &Value::Null));

    let foreign = assistant(ANTHROPIC, json!([thought("reasoning_content"), call("c1")]));
    assert_eq!(replayed(json!({}), foreign.clone()).await["reasoning_content"], Value::Null);
    assert_eq!(replayed(preset("deepseek"), foreign).await["reasoning_content"], "");
    let without_calls = assistant(ANTHROPIC, json!("Hello"));
    assert_eq!(replayed(preset("deepseek"), without_calls).await["reasoning_content"], "");
}

#[tokio::test]
async fn thinking_that_came_as_parts_goes_back_as_one() {
    let thought = |signature: &str| json!({"type": "thinking", "thinking": "hm", "thinkingSignature": signature});
    let reply =
        assistant(OPENAI, json!([thought("part:"), thought("part:s"), {"type": "text", "text": "ok"}, call("c1")]));
    let part = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hmhm"}], "signature": "s"});
    assert_eq!(replayed(json!({}), reply).await["content"], json!([part, {"type": "text", "text": "ok"}]));
}

#[tokio::test]
async fn gemini_gets_a_signature_on_its_calls() {
    let mut signed = call("c1");
    signed["thoughtSignature"] = "sig".into();
    let signature = |message: Value| message["tool_calls"][0]["extra_content"]["google"]["thought_signature"].clone();
    assert_eq!(signature(replayed(json!({}), assistant(OPENAI, json!([signed]))).await), "sig");
    let foreign = assistant(ANTHROPIC, json!([signed]));
    assert_eq!(signature(replayed(json!({}), foreign.clone()).await), Value::Null);
    assert_eq!(signature(replayed(preset("gemini-compat"), foreign).await), "skip_thought_signature_validator");
}

#[tokio::test]
async fn a_text_model_gets_a_note_for_an_image() {
    for api in ALL_APIS {
        let request = request([json!({"role": "user", "content": [image()]})]);
        let body = sent(api, json!({"images": false}), &request).await.body.to_string();
        assert!(body.contains("An image was left out") && !body.contains("AAAA"), "{body}");
    }
}
