use midrun::model::fuzzing::parse_gemini;
use midrun::model::{Delta, Request, Stop, ToolSpec};
use midrun::{ErrorCode, ThinkingLevel, Usage};
use serde_json::{Value, json};

use crate::support::*;

fn parse(reply: impl IntoIterator<Item = Value>) -> Result<Vec<Delta>, (ErrorCode, bool)> {
    let reply: Vec<_> = reply.into_iter().collect();
    let (deltas, failure) = parse_gemini(events(reply.clone()).as_bytes().chunks(3), 9999);
    if failure.is_none() {
        assert_eq!(parse_gemini([Value::from(reply).to_string().as_bytes()], 9999), (deltas.clone(), None));
    }
    failure.map_or(Ok(deltas), |failure| Err((failure.error.code, failure.transient)))
}

fn history() -> Request {
    let mut signed = call("c1");
    signed["thoughtSignature"] = "of-call".into();
    let mut reply = assistant(
        GEMINI,
        json!([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "On it"}, signed, call("c2")]),
    );
    reply["textSignatures"] = json!(["of-text"]);
    let mut failed = result("c2", json!("no"));
    failed["isError"] = true.into();
    request([user("first"), reply, result("c1", json!([image()])), failed, user("stop")])
}

#[tokio::test]
async fn a_whole_conversation() {
    let request = Request { thinking_level: ThinkingLevel::Low, ..history() };
    let got = sent(GEMINI, json!({"maxTokens": 7, "temperature": 0.5}), &request).await;
    let made = |id| json!({"id": id, "name": "add", "args": {"a": 1}});
    let picture = json!({"inlineData": {"mimeType": "image/png", "data": "AAAA"}});
    let expected = json!({
        "tools": [{"functionDeclarations": [{"name": "add", "description": "Adds", "parametersJsonSchema": {"type": "object"}}]}],
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "generationConfig": {
            "maxOutputTokens": 7, "temperature": 0.5, "thinkingConfig": {"thinkingLevel": "LOW", "includeThoughts": true},
        },
        "contents": [
            {"role": "user", "parts": [{"text": "first"}]},
            {"role": "model", "parts": [
                {"text": "On it", "thoughtSignature": "of-text"},
                {"functionCall": made("c1"), "thoughtSignature": "of-call"},
                {"functionCall": made("c2")},
            ]},
            {"role": "user", "parts": [
                {"functionResponse": {"id": "c1", "name": "add", "response": {"output": "(No text.)"}, "parts": [picture]}},
                {"functionResponse": {"id": "c2", "name": "add", "response": {"error": "no"}}},
            ]},
            {"role": "user", "parts": [{"text": "stop"}]},
        ],
    });
    assert_eq!(got.body, expected);
    assert_eq!((&*got.path, &*got.headers["x-goog-api-key"]), ("/v1beta/models/m:streamGenerateContent?alt=sse", KEY));
}

#[tokio::test]
async fn an_older_model_gets_no_ids_no_foreign_signatures_and_images_after_the_results() {
    let contents = sent(GEMINI, json!({"id": "gemini-2.5-flash"}), &history()).await.body["contents"].take();
    let made = json!({"name": "add", "args": {"a": 1}});
    let placeholder = json!({"functionCall": made, "thoughtSignature": "skip_thought_signature_validator"});
    assert_eq!(contents[1]["parts"], json!([{"text": "On it"}, placeholder, {"functionCall": made}]));
    assert!(!contents[2].to_string().contains("AAAA") && contents[3]["parts"][1]["inlineData"]["data"] == "AAAA");
}

#[tokio::test]
async fn documents_are_named_in_text() {
    let document = |name| json!({"type": "document", "data": "JVBE", "mimeType": "application/pdf", "name": name});
    let content = json!([{"type": "text", "text": "See"}, document(None), document(Some("b.pdf"))]);
    let history =
        [json!({"role": "user", "content": content}), assistant(GEMINI, json!([call("c1")])), result("c1", content)];
    let contents = sent(GEMINI, json!({}), &request(history)).await.body["contents"].take();
    let blob = json!({"inlineData": {"mimeType": "application/pdf", "data": "JVBE"}});
    let caption = r#"(The document "b.pdf" is attached.)"#;
    assert_eq!(contents[0]["parts"], json!([{"text": "See"}, blob, {"text": caption}, blob]));
    let answer = &contents[2]["parts"][0]["functionResponse"];
    assert_eq!(answer["response"]["output"], format!("See\n(A document is attached.)\n{caption}"));
    assert_eq!(answer["parts"], json!([blob, blob]));
}

#[tokio::test]
async fn empty_text_goes_back_only_for_its_signature() {
    let mut reply = assistant(GEMINI, json!(["", "Hi", ""].map(|text| json!({"type": "text", "text": text}))));
    reply["textSignatures"] = json!(["", "", "last"]);
    let contents = sent(GEMINI, json!({}), &request([user("hi"), reply, user("more")])).await.body["contents"].take();
    assert_eq!(contents[1]["parts"], json!([{"text": "Hi"}, {"text": "", "thoughtSignature": "last"}]));
}

#[tokio::test]
async fn what_gemini_would_refuse_or_ignore_is_respelled() {
    let parameters = json!({"type": "object", "properties": {"kind": {"const": "a"}}});
    let tools = [ToolSpec { name: "3d".into(), description: String::new(), parameters }.into()].into();
    let body = sent(GEMINI, json!({}), &Request { tools, ..request([assistant(GEMINI, json!("Hello")), user("hi")]) })
        .await
        .body;
    let declared = &body["tools"][0]["functionDeclarations"][0];
    assert_eq!(declared["parametersJsonSchema"]["properties"]["kind"], json!({"enum": ["a"]}));
    assert_eq!((&declared["name"], &body["contents"][0]["role"]), (&json!("_tool_3d"), &json!("user")));
    let called = parse([candidate(json!([{"functionCall": {"name": declared["name"]}}]), Some("STOP"))]).unwrap();
    assert_eq!(called[0], Delta::Call { id: String::new(), name: "3d".into() });
}

#[test]
fn parts_signatures_and_usage() {
    let counts = json!({"promptTokenCount": 10, "cachedContentTokenCount": 6, "candidatesTokenCount": 2, "thoughtsTokenCount": 3});
    let reply = [
        candidate(json!([{"text": "hm", "thought": true}, {"text": "On it"}]), None),
        candidate(json!([{"text": "", "thoughtSignature": "t"}]), None),
        candidate(
            json!([{"functionCall": {"id": "a", "name": "f", "args": {"x": 1}}, "thoughtSignature": "c"}]),
            Some("STOP"),
        ),
        json!({"usageMetadata": counts}),
    ];
    let expected = vec![
        Delta::Thinking("hm".into()),
        Delta::Text("On it".into()),
        Delta::TextSignature("t".into()),
        Delta::EndBlock,
        Delta::Call { id: "a".into(), name: "f".into() },
        Delta::Arguments { call: 0, text: r#"{"x":1}"#.into() },
        Delta::CallSignature { call: 0, signature: "c".into() },
        Delta::Stop(Stop::Done),
        Delta::Usage(Usage::new(4, 5, 6, 0)),
    ];
    assert_eq!(parse(reply), Ok(expected));
}

#[test]
fn endings() {
    let ended = |reason| candidate(json!([]), Some(reason));
    for (event, expected) in [
        (ended("MAX_TOKENS"), Ok(vec![Delta::Stop(Stop::Length)])),
        (ended("RECITATION"), Err((ErrorCode::Refused, false))),
        (ended("MALFORMED_FUNCTION_CALL"), Err((ErrorCode::Provider, true))),
        (ended("OTHER"), Err((ErrorCode::Provider, true))),
        (json!({"promptFeedback": {"blockReason": "OTHER"}}), Err((ErrorCode::Refused, false))),
        (json!({"error": {"code": 503, "status": "UNAVAILABLE", "message": "busy"}}), Err((ErrorCode::Provider, true))),
        (candidate(json!([{"text": "half"}]), None), Err((ErrorCode::Connection, true))),
    ] {
        assert_eq!(parse([event.clone()]), expected, "{event}");
    }
}
