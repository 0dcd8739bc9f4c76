//! A session store's Rust interface, on a folder. tests/store has its behaviour in every location.

use futures_util::StreamExt;
use midrun::{
    CallAnswer, Context, Disposition, ErrorCode, Event, Input, ListOptions, OutcomeStop, ScriptedModel, ScriptedReply,
    SessionOptions, SessionStatus, SessionStore, StoreOptions, Tool, Trace,
};
use serde_json::{Value, json};

use crate::support::{ok, say};

fn worker(replies: impl IntoIterator<Item = ScriptedReply>) -> StoreOptions {
    let whose = |_: Value, call: Context| {
        let trace = call.origin().and_then(|origin| origin.get::<Trace>()).map(|Trace(trace)| trace);
        ok(json!([call.session_id(), call.metadata(), trace]).to_string())
    };
    let tool = Tool::with_schema("whose", "", json!({"type": "object"}), whose).unwrap().needs_approval();
    let options = SessionOptions::new(ScriptedModel::new(replies)).with_tool(tool);
    StoreOptions::default().with_session(move |_, _| ok(options.clone()))
}

#[tokio::test]
async fn a_call_waits_in_one_store_and_runs_in_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let metadata = json!({"tenant": "a"}).as_object().unwrap().clone();
    let store = SessionStore::open(&folder, worker([ScriptedReply::call("whose", json!({}))])).await.unwrap();
    let waiting = store.get_with("chat", metadata).prompt("Go").await.unwrap();
    assert_eq!(waiting.stop_reason, OutcomeStop::Waiting);
    store.close().await;

    let store = SessionStore::open(&folder, worker([say("Done")])).await.unwrap();
    assert_eq!(store.list(ListOptions::default()).await.unwrap()[0].status, SessionStatus::Waiting);
    let (chat, call) = (store.get("chat").with_trace("t1".into()), &waiting.pending_calls[0].tool_call_id);
    let mut events = chat.events().unwrap();
    let outcome = chat.resolve_call(call, CallAnswer::Approve { input: None }).await.unwrap();
    assert_eq!(outcome.messages[0].text(), r#"["chat",{"tenant":"a"},"t1"]"#);
    assert!(matches!(*events.next().await.unwrap().unwrap(), Event::Snapshot { .. }));
    store.close().await;
}

#[tokio::test]
async fn each_answer_comes_as_its_type() {
    let folder = tempfile::tempdir().unwrap();
    let store = SessionStore::open(&folder, worker([say("One")])).await.unwrap();
    let chat = store.get("chat");
    assert_eq!(chat.steer(Input::from("Draft").with_id("m1")).await, Ok(Disposition::Queued));
    chat.edit_queued("m1", "Edited").await.unwrap();
    assert_eq!(chat.withdraw_queued("m1").await.unwrap().text, "Edited");
    chat.follow_up("Later").await.unwrap();
    assert_eq!(chat.clear_queue().await.unwrap().follow_up, ["Later"]);

    chat.prompt(Input::from("Hello").with_id("m2")).await.unwrap();
    let fork = chat.fork("copy", None).await.unwrap();
    assert_eq!(chat.rewind("m2").await.unwrap().text, "Hello");
    assert!(matches!(fork.snapshot().await, Ok(Event::Snapshot { messages, .. }) if messages.len() == 2));
    assert_eq!(chat.request(json!({"type": "dance"})).await.unwrap().code, Some(ErrorCode::UnknownCommand));
    assert_eq!(store.delete("copy").await, Ok(true));
    store.close().await;
    assert_eq!(chat.settled().await.unwrap_err().code, ErrorCode::Closed);
}

#[tokio::test]
async fn a_panic_in_setup_fails_the_call() {
    let folder = tempfile::tempdir().unwrap();
    let options = worker([]).with_setup(|_, _| -> std::future::Ready<Result<(), String>> { panic!("broken") });
    let store = SessionStore::open(&folder, options).await.unwrap();
    assert_eq!(store.get("chat").steer("Hello").await.unwrap_err().code, ErrorCode::HandlerFailed);
    store.close().await;
}
