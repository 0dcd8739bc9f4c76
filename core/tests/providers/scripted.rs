use futures_util::{FutureExt, StreamExt};
use midrun::model::{Delta, Model, ScriptedModel, ScriptedReply, Stop};
use midrun::{ErrorCode, Usage};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_written_script_streams_its_parts_in_order() {
    let calls = json!([{"name": "f", "arguments": {"x": 1}}, {"name": "g", "arguments": "{", "id": "own"}]);
    let usage = json!({"input": 1, "cacheRead": 2});
    let reply = json!({
        "thinking": "hm", "text": "a b", "toolCalls": calls, "stopReason": "length", "usage": usage, "paceMs": 1,
    });
    let model = resolve(json!({"replies": [reply], "contextWindow": 99})).unwrap();
    let expected = vec![
        Delta::Thinking("hm".into()),
        Delta::Text("a ".into()),
        Delta::Text("b".into()),
        Delta::Call { id: "call_1".into(), name: "f".into() },
        Delta::Arguments { call: 0, text: r#"{"x":1}"#.into() },
        Delta::Call { id: "own".into(), name: "g".into() },
        Delta::Arguments { call: 1, text: "{".into() },
        Delta::Usage(Usage::new(1, 0, 2, 0)),
        Delta::Stop(Stop::Length),
    ];
    assert_eq!((ask(&*model).await, model.info().context_window), ((expected, None), Some(99)));
}

#[tokio::test]
async fn failures_are_judged_like_a_provider_s_until_the_script_runs_out() {
    let model = ScriptedModel::new([
        ScriptedReply::text("half").and_failure(503, "busy"),
        ScriptedReply::failure(401, "bad key"),
        ScriptedReply::error("prompt is too long"),
        ScriptedReply::error("boom"),
    ]);
    for expected in [
        ("half", "busy", ErrorCode::Provider, true),
        ("", "bad key", ErrorCode::Authentication, false),
        ("", "prompt is too long", ErrorCode::ContextOverflow, false),
        ("", "boom", ErrorCode::Provider, false),
        ("", "the script ran out: it has no reply for request 5, only 4", ErrorCode::Provider, false),
    ] {
        let (deltas, failure) = ask(&model.clone()).await;
        let failure = failure.unwrap();
        assert_eq!((&*text_of(&deltas), &*failure.error.message, failure.error.code, failure.transient), expected);
    }
    assert_eq!(model.requests().iter().map(|request| request.messages[0].text()).collect::<Vec<_>>(), ["hi"; 5]);
}

#[tokio::test]
async fn a_function_answers_each_request_and_may_hang() {
    let model = ScriptedModel::from_fn(|request| ScriptedReply::text(request.messages[0].text()).hang());
    let mut stream = model.stream(&request([user("echo")]), &mut None);
    assert_eq!(stream.next().await, Some(Ok(Delta::Text("echo".into()))));
    assert!(stream.next().now_or_never().is_none() && model.requests().is_empty());
}

#[tokio::test]
#[should_panic = "the script asked for a panic"]
async fn a_script_can_panic() {
    ask(&*resolve(json!({"replies": [{"panic": true}]})).unwrap()).await;
}
