use std::future::ready;

use midrun::{Context, ErrorCode, Event, Message, ScriptedReply, Tool, ToolOutput};
use serde_json::{Value, json};

use crate::support::*;

/// The result of calling a tool that returns `value`, in the transcript and as the model saw it.
async fn result_of(value: Value) -> (Message, String) {
    let tool = Tool::with_schema("give", "", json!({}), move |_: Value, _| ok(value.clone())).unwrap();
    let rig = Rig::with([ScriptedReply::call("give", json!({})), say("ok")], |options| {
        options.tools.push(tool);
        options.limits.tool_result_bytes = 100;
    });
    let outcome = rig.session.prompt("go").await.unwrap();
    (Message::clone(&outcome.messages[2]), rig.model.requests()[1].messages[2].text())
}

#[tokio::test]
async fn data_reaches_the_model_as_json_and_nothing_as_a_placeholder() {
    for data in [json!(42), json!([]), json!({"content": "a page"}), json!([{"type": "text", "text": "a", "score": 1}])]
    {
        assert_eq!(result_of(data.clone()).await.1, data.to_string());
    }
    assert_eq!(result_of(Value::Null).await.1, "(no output)");
    assert_eq!(result_of(json!("a\0b")).await.1, "a\0b");
}

#[tokio::test]
async fn a_long_result_is_cut_for_the_model_and_whole_in_the_transcript() {
    let (kept, seen) = result_of("é".repeat(500).into()).await;
    assert_eq!(kept.text(), "é".repeat(500));
    assert!(seen.len() <= 100 && seen.starts_with('é') && seen.ends_with("1000 bytes.]"), "{seen}");
}

#[tokio::test]
async fn an_image_that_would_poison_the_history_becomes_an_error() {
    let image = |kind| json!({"type": "image", "mimeType": kind, "data": "AAAA"});
    assert_eq!(result_of(image("image/png")).await.0.content()[0].as_text(), None);
    assert!(result_of(image("image/tiff")).await.1.contains("image/tiff"));
}

#[tokio::test]
async fn typed_arguments_progress_and_panics() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Halve {
        number: u32,
    }
    let tool = Tool::new("halve", "Halves.", |Halve { number }, call: Context| {
        call.update("halving");
        assert!(number.is_multiple_of(2), "odd");
        ready(Ok::<_, String>(number / 2))
    });
    let calls = [json!({"number": 3}), json!({"number": "x"}), json!("{broken"), json!("[1]")];
    let batch = calls.into_iter().fold(ScriptedReply::call("halve", json!({"number": 8})), |reply, arguments| {
        reply.and_call("halve", arguments)
    });
    let mut rig = Rig::with([batch, say("ok")], |options| options.tools.push(tool.unwrap()));
    let results = texts(&rig.session.prompt("go").await.unwrap().messages[2..7]);
    for (result, expected) in
        results.iter().zip(["4", "panic: odd", "/number", "not valid JSON", "must be a JSON object"])
    {
        assert!(result.contains(expected), "{result}");
    }
    let update = rig.event("tool_execution_update").await;
    assert!(
        matches!(&*update, Event::ToolExecutionUpdate { partial_result, .. } if **partial_result == ToolOutput::text("halving"))
    );
}

#[test]
fn a_bad_tool_is_refused_with_the_reason() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let reference = json!({"$ref": format!("file://{}", file.path().display())});
    for (name, schema, reason) in
        [("a b", json!({}), "letters"), ("a", json!({"type": "string"}), "object"), ("a", reference, "Schema")]
    {
        let error = Tool::with_schema(name, "", schema, |_: Value, _| ok(())).err().unwrap();
        assert!(error.code == ErrorCode::InvalidOptions && error.message.contains(reason), "{error}");
    }
    let rig = Rig::new([]);
    assert!(rig.session.add_tool(rig.gates.tool()).unwrap_err().message.contains("two tools"));
}

#[tokio::test]
async fn a_password_in_what_a_tool_throws_is_redacted() {
    let fails = |_: Value, _| async { Err::<(), _>("cannot reach postgres://app:made-up@db.invalid/shop") };
    let tool = Tool::with_schema("query", "", json!({}), fails).unwrap();
    let rig = Rig::with([ScriptedReply::call("query", json!({})), say("down")], |options| options.tools = vec![tool]);
    rig.session.prompt("go").await.unwrap();
    assert_eq!(results(&rig.session), ["cannot reach postgres://app:[redacted]@db.invalid/shop"]);
}
