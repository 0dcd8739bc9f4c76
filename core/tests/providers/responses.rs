use midrun::model::fuzzing::parse_responses;
use midrun::model::{Delta, Request, Stop};
use midrun::{ErrorCode, ThinkingLevel, Usage};
use serde_json::{Value, json};

use crate::support::*;

fn item_event(stage: &str, index: usize, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item})
}

fn piece(kind: &str, index: usize, text: &str) -> Value {
    json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": text})
}

fn ending(status: &str, response: Value) -> Value {
    json!({"type": format!("response.{status}"), "response": response})
}

fn items() -> [Value; 3] {
    [
        json!({"type": "reasoning", "id": "rs_1", "summary": [{"text": "a"}, {"text": "b"}], "encrypted_content": "whole"}),
        json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": [{"text": "On it"}]}),
        json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "add", "arguments": "{\"a\":1}"}),
    ]
}

fn parse(reply: impl IntoIterator<Item = Value>) -> Result<Vec<Delta>, (ErrorCode, bool)> {
    let body = events(reply);
    let whole = parse_responses([body.as_bytes()], 9999);
    assert_eq!(parse_responses(body.as_bytes().chunks(3), 9999), whole);
    whole.1.map_or(Ok(whole.0), |failure| Err((failure.error.code, failure.transient)))
}

#[tokio::test]
async fn a_whole_conversation() {
    let [reasoning, ..] = items();
    let thought = json!({"type": "thinking", "thinking": "a", "thinkingSignature": reasoning.to_string()});
    let mut reply =
        assistant(RESPONSES, json!([thought, {"type": "text", "text": "On it"}, call("c1|fc_1"), call("c2")]));
    reply["textSignatures"] = json!(["commentary"]);
    let history = [user("first"), reply, result("c1|fc_1", json!([image()])), result("c2", json!("3")), user("stop")];
    let request = Request { thinking_level: ThinkingLevel::Max, ..request(history) };
    let got = sent(RESPONSES, json!({"maxTokens": 7}), &request).await;
    let made = |id| json!({"type": "function_call", "call_id": id, "name": "add", "arguments": "{\"a\":1}", "status": "completed"});
    let said = |text| json!({"role": "user", "content": [{"type": "input_text", "text": text}]});
    let picture = json!({"type": "input_image", "detail": "auto", "image_url": "data:image/png;base64,AAAA"});
    let expected = json!({
        "model": "m", "stream": true, "store": false, "max_output_tokens": 16, "instructions": "Be brief.",
        "reasoning": {"effort": "max", "summary": "auto"}, "include": ["reasoning.encrypted_content"],
        "tools": [{"type": "function", "name": "add", "description": "Adds", "parameters": {"type": "object"}, "strict": false}],
        "input": [
            said("first"),
            reasoning,
            {"type": "message", "role": "assistant", "status": "completed", "phase": "commentary",
                "content": [{"type": "output_text", "annotations": [], "text": "On it"}]},
            made("c1"),
            made("c2"),
            {"type": "function_call_output", "call_id": "c1", "output": [picture]},
            {"type": "function_call_output", "call_id": "c2", "output": "3"},
            said("stop"),
        ],
    });
    assert_eq!(got.body, expected);
    assert_eq!((&*got.path, &got.headers["authorization"]), ("/responses", &format!("Bearer {KEY}")));

    let other = sent(RESPONSES, json!({"id": "other"}), &request).await.body["input"].to_string();
    assert!(other.contains("On it") && !other.contains("rs_1") && !other.contains("phase"), "{other}");
}

#[test]
fn deltas_items_and_the_output_each_give_the_same_reply() {
    let items = items();
    let counts = json!({"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 6}});
    let end = ending("completed", json!({"status": "completed", "output": items, "usage": counts}));
    let expected = vec![
        Delta::Thinking("a\n\nb".into()),
        Delta::Signature(items[0].to_string()),
        Delta::EndBlock,
        Delta::Text("On it".into()),
        Delta::TextSignature("commentary".into()),
        Delta::EndBlock,
        Delta::Call { id: "c1".into(), name: "add".into() },
        Delta::Arguments { call: 0, text: "{\"a\":1}".into() },
        Delta::Usage(Usage::new(4, 5, 6, 0)),
        Delta::Stop(Stop::Done),
    ];
    let pieces =
        [("reasoning_summary_text", "a\n\nb"), ("output_text", "On it"), ("function_call_arguments", "{\"a\":1}")];
    let streamed = (0..3).flat_map(|at| {
        [item_event("added", at, &items[at]), piece(pieces[at].0, at, pieces[at].1), item_event("done", at, &items[at])]
    });
    let finished = |count| (0..count).map(|at| item_event("done", at, &items[at])).collect::<Vec<_>>();
    for before in [streamed.collect(), finished(3), finished(2), Vec::new()] {
        assert_eq!(parse(before.into_iter().chain([end.clone()])), Ok(expected.clone()));
    }
    assert_eq!(parse_responses([end["response"].to_string().as_bytes()], 9999), (expected, None));
}

#[tokio::test]
async fn reasoning_whose_content_comes_only_at_the_end_goes_back_first() {
    let [reasoning, message, _] = items();
    let bare = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let end = ending("completed", json!({"output": [reasoning, message]}));
    let deltas = parse([item_event("done", 0, &bare), item_event("done", 1, &message), end]).unwrap();
    assert_eq!(deltas[3..], [Delta::RedactedThinking(reasoning.to_string()), Delta::Stop(Stop::Done)]);

    let late =
        json!({"type": "thinking", "thinking": "", "thinkingSignature": reasoning.to_string(), "redacted": true});
    let reply = assistant(RESPONSES, json!([{"type": "text", "text": "On it"}, late]));
    let input = sent(RESPONSES, json!({}), &request([user("hi"), reply, user("more")])).await.body["input"].take();
    assert_eq!((&input[1], &input[2]["type"]), (&reasoning, &json!("message")));
}

#[test]
fn endings() {
    let incomplete = |reason| ending("incomplete", json!({"incomplete_details": {"reason": reason}}));
    let failed = |code| ending("failed", json!({"error": {"code": code, "message": "no"}}));
    for (event, expected) in [
        (incomplete("max_output_tokens"), Ok(vec![Delta::Stop(Stop::Length)])),
        (incomplete("content_filter"), Err((ErrorCode::Refused, false))),
        (incomplete("steered"), Err((ErrorCode::Provider, true))),
        (ending("incomplete", json!({})), Err((ErrorCode::Provider, true))),
        (ending("completed", json!({"status": "failed"})), Err((ErrorCode::Provider, true))),
        (failed("server_error"), Err((ErrorCode::Provider, true))),
        (failed("invalid_prompt"), Err((ErrorCode::Provider, false))),
        (failed("context_length_exceeded"), Err((ErrorCode::ContextOverflow, false))),
        (json!({"type": "error", "code": "insufficient_quota", "message": "no"}), Err((ErrorCode::Quota, false))),
        (piece("output_text", 0, "half"), Err((ErrorCode::Connection, true))),
    ] {
        assert_eq!(parse([event.clone()]), expected, "{event}");
    }
    assert_eq!(parse([piece("refusal", 0, "No."), ending("completed", json!({}))]), Err((ErrorCode::Refused, false)));
}
