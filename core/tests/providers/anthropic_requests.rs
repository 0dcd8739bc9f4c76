use std::sync::Arc;

use midrun::ThinkingLevel;
use midrun::model::{Delta, Request};
use serde_json::{Value, json};

use crate::server::{Answer, Server};
use crate::support::*;

#[tokio::test]
async fn a_whole_conversation() {
    let mut failed = result("c2", json!("no"));
    failed["isError"] = true.into();
    let request = request([
        user("first"),
        assistant(ANTHROPIC, json!("sure")),
        json!({"role": "user", "content": [image(), {"type": "text", "text": "look"}, {"type": "text", "text": " "}]}),
        assistant(ANTHROPIC, json!([{"type": "text", "text": "\n"}, call("c1"), call("c2")])),
        result("c1", json!([image()])),
        failed,
        user("one"),
        user("two"),
    ]);
    let got = sent(ANTHROPIC, json!({"maxTokens": 7, "temperature": 0.5}), &request).await;
    let mark = json!({"type": "ephemeral"});
    let text = |text| json!({"type": "text", "text": text});
    let source = json!({"type": "base64", "media_type": "image/png", "data": "AAAA"});
    let made = |id| json!({"type": "tool_use", "id": id, "name": "add", "input": {"a": 1}});
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 7, "temperature": 0.5,
        "tools": [{"name": "add", "description": "Adds", "input_schema": {"type": "object"}}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
        "messages": [
            {"role": "user", "content": [text("first")]},
            {"role": "assistant", "content": [text("sure")]},
            {"role": "user", "content": [text("look"), {"type": "image", "source": source, "cache_control": mark}]},
            {"role": "assistant", "content": [made("c1"), made("c2")]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": [
                    text("(No text.)"), {"type": "image", "source": source},
                ]},
                {"type": "tool_result", "tool_use_id": "c2", "is_error": true, "content": [text("no")]},
            ]},
            {"role": "user", "content": [text("one"), {"type": "text", "text": "two", "cache_control": mark}]},
        ],
    });
    assert_eq!(got.body, expected);
    assert_eq!(got.path, "/v1/messages");
    assert_eq!((&*got.headers["x-api-key"], &*got.headers["anthropic-version"]), (KEY, "2023-06-01"));
}

#[tokio::test]
async fn caching_can_be_long_or_off() {
    let request = Request { system_prompt: "".into(), ..request([user("hi")]) };
    let long = sent(ANTHROPIC, json!({"promptCache": "long"}), &request).await.body;
    assert_eq!(long["tools"][0]["cache_control"], json!({"type": "ephemeral", "ttl": "1h"}));
    assert_eq!(long["messages"][0]["content"][0]["cache_control"]["ttl"], "1h");
    assert!(!sent(ANTHROPIC, json!({"promptCache": "off"}), &request).await.body.to_string().contains("cache_control"));
}

#[tokio::test]
async fn thinking_follows_the_model_and_the_output_limit() {
    let request = Request { thinking_level: ThinkingLevel::High, ..request([user("hi")]) };
    let budget = |tokens: u64| json!({"type": "enabled", "budget_tokens": tokens});
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    for (mut options, thinking, max_tokens) in [
        (json!({"id": "claude-sonnet-4-5-20250929"}), budget(16_384), 32_000),
        (json!({"id": "claude-opus-4-20250514"}), budget(16_384), 32_000),
        (json!({"id": "claude-3-7-sonnet-latest"}), budget(16_384), 32_000),
        (json!({"id": "claude-opus-4-6"}), adaptive.clone(), 32_000),
        (json!({"id": "anthropic/claude-sonnet-5"}), adaptive.clone(), 32_000),
        (json!({"thinkingMode": "adaptive"}), adaptive.clone(), 8192),
        (json!({}), budget(6144), 8192),
        (json!({"maxTokens": 1025}), budget(1024), 1025),
        (json!({"contextWindow": 2048}), Value::Null, 512),
    ] {
        options["temperature"] = 0.into();
        let body = sent(ANTHROPIC, options.clone(), &request).await.body;
        assert_eq!((&body["thinking"], &body["max_tokens"]), (&thinking, &json!(max_tokens)), "{options}");
        assert_eq!(body["output_config"]["effort"] == "high", thinking == adaptive);
        assert_eq!(body["temperature"].is_null(), !thinking.is_null());
    }
}

#[tokio::test]
async fn thinking_goes_back_only_while_its_signature_holds() {
    let signed = block(0, json!({"type": "thinking"}), &[json!({"type": "signature_delta", "signature": "sig"})]);
    let server = Server::start([Answer::events(&events([signed, vec![message_delta("end_turn")]].concat()))]);
    let model = model(ANTHROPIC, &server.url, json!({}));
    let Delta::SignatureScope(scope) = ask(&*model).await.0.remove(0) else { panic!("no scope") };
    assert_eq!(scope, "4b74bd5f8205e81c", "session files hold this hash, so it must not change");

    let mut reply = assistant(
        ANTHROPIC,
        json!([
            {"type": "thinking", "thinking": "", "thinkingSignature": "sig"},
            {"type": "thinking", "thinking": "unsigned"},
            {"type": "thinking", "thinking": "", "thinkingSignature": "secret", "redacted": true},
            {"type": "text", "text": "ok"},
        ]),
    );
    reply["signatureScope"] = scope.into();
    let same = request([user("hi"), reply.clone(), user("more")]);
    let mut memo = None;
    let mut replayed = async |request: Request| {
        ask_with(&*model, &request, &mut memo).await;
        server.last().body["messages"][1]["content"].clone()
    };
    let text = json!({"type": "text", "text": "ok"});
    let whole = json!([
        {"type": "thinking", "thinking": "", "signature": "sig"}, {"type": "redacted_thinking", "data": "secret"}, text
    ]);
    let mut compacted = same.clone();
    Arc::make_mut(&mut compacted.messages)[0] = message(user("a summary"));
    for changed in [
        Request { system_prompt: "New.".into(), ..same.clone() },
        Request { tools: [].into(), ..same.clone() },
        compacted,
    ] {
        assert_eq!(replayed(same.clone()).await, whole);
        assert_eq!(replayed(changed).await, json!([text]));
    }
    reply["model"] = "other".into();
    assert_eq!(replayed(request([user("hi"), reply, user("more")])).await, json!([text]));
}

#[tokio::test]
async fn a_reply_with_nothing_but_thinking_is_left_out() {
    for api in APIS {
        let reply = assistant(api, json!([{"type": "thinking", "thinking": "hm"}]));
        let body = sent(api, json!({}), &request([user("hi"), reply, user("more")])).await.body;
        assert!(body["messages"].as_array().unwrap().iter().all(|message| message["role"] != "assistant"));
    }
}
