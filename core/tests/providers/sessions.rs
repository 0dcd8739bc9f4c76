//! Whole sessions on the adapters: nothing jams them, no failure reads as success, and a model can be changed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use midrun::model::{Delta, Deltas, Memo, Model, ModelInfo, Request, Stop};
use midrun::{Document, ErrorCode, Input, ScriptedModel, ScriptedReply, Session, SessionOptions, Tool};
use serde_json::{Value, json};

use crate::server::{Answer, Server};
use crate::support::*;

fn endpoint(api: &str, server: &Server) -> Value {
    json!({"api": api, "baseUrl": server.url, "id": "m"})
}

fn open(mut options: Value) -> Session {
    options["retry"] = json!({"baseDelayMs": 1});
    with_tool(serde_json::from_value(options).unwrap())
}

fn with_tool(options: SessionOptions) -> Session {
    let add = Tool::with_schema("add", "Adds", json!({}), |_: Value, _| async { Ok::<_, String>(3) }).unwrap();
    Session::new(options.with_tool(add)).unwrap()
}

#[tokio::test]
async fn neither_a_limit_in_bytes_nor_notes_that_come_out_incomplete_jam_a_session() {
    /// Gives the text and the stop reason for a summary request of that size.
    type Rule = fn(usize) -> (&'static str, &'static str);
    let rules: [Rule; 4] = [
        |_| ("Notes.", "stop"),
        |size| ("Notes", if size > 6000 { "length" } else { "stop" }),
        |_| ("Notes", "length"),
        |_| ("", "stop"),
    ];
    for (rule, is_whole) in rules.into_iter().zip([true, true, false, false]) {
        let server = Server::judging(move |body| match body.to_string().len() {
            20_000.. => Answer::status(413, &[], ""),
            _ if body["tools"].is_array() => hello(OPENAI),
            size => Answer::events(&events([chunk(json!({"content": rule(size).0})), finish(rule(size).1)])),
        });
        let session = open(json!({"model": endpoint(OPENAI, &server)}));
        for _ in 0..8 {
            assert_eq!(session.prompt("crate ".repeat(1000)).await.unwrap().text, "hello");
        }
        assert_eq!(!session.messages()[0].text().contains("incomplete"), is_whole);
        assert!(server.received().len() < 40);
    }
}

#[tokio::test]
async fn an_empty_reply_is_a_failure_only_while_the_user_waits_for_an_answer() {
    let blank = || ScriptedReply::text(" ").thinking("hm");
    let session = |replies: Vec<ScriptedReply>| {
        let mut options = SessionOptions::new(ScriptedModel::new(replies));
        options.retry.base_delay_ms = 1;
        with_tool(options)
    };
    assert_eq!(session(vec![blank(), "Here.".into()]).prompt("Go").await.unwrap().text, "Here.");
    let error = session(vec![blank(); 4]).prompt("Go").await.unwrap_err();
    assert!(error.code == ErrorCode::Provider && error.message.contains("empty"), "{error}");
    assert_eq!(session(vec![ScriptedReply::call("add", json!({})), blank()]).prompt("Go").await.unwrap().text, " ");
}

#[tokio::test]
async fn pings_stretch_the_idle_timeout_but_not_for_ever() {
    /// Pings that many times, 10 ms apart, and then answers.
    struct Pinging(ModelInfo, usize);

    impl Model for Pinging {
        fn info(&self) -> &ModelInfo {
            &self.0
        }

        fn stream(&self, _: &Request, _: &mut Memo) -> Deltas {
            let pings = stream::repeat(Delta::Alive).take(self.1).then(|ping| async {
                tokio::time::sleep(Duration::from_millis(10)).await;
                ping
            });
            pings.chain(stream::iter([Delta::Text("Done.".into()), Delta::Stop(Stop::Done)])).map(Ok).boxed()
        }
    }

    for (pings, stream_idle_timeout_ms, expected) in [(60, 500, None), (usize::MAX, 40, Some(ErrorCode::Connection))] {
        let model: Arc<dyn Model> = Arc::new(Pinging(ModelInfo::default(), pings));
        let mut options = SessionOptions { stream_idle_timeout_ms, ..SessionOptions::new(model) };
        options.retry.enabled = false;
        assert_eq!(with_tool(options).prompt("Go").await.err().map(|error| error.code), expected);
    }
}

#[tokio::test]
async fn a_fallback_takes_over_in_mid_turn_and_each_model_gets_only_its_own_signatures() {
    let calling = candidate(json!([{"functionCall": {"name": "add"}, "thoughtSignature": "of-gemini"}]), Some("STOP"));
    let first = Server::start([Answer::events(&events([calling])), Answer::status(402, &[], "Pay"), hello(GEMINI)]);
    let (busy, last) = (Server::start([Answer::status(503, &[], "")]), Server::start([hello(RESPONSES)]));
    let fallbacks = [endpoint(ANTHROPIC, &busy), endpoint(RESPONSES, &last)];
    let session = open(json!({"model": endpoint(GEMINI, &first), "fallbackModels": fallbacks}));
    assert_eq!(session.prompt("One").await.unwrap().text, "hello");
    assert_eq!([&first, &busy, &last].map(|server| server.received().len()), [2, 4, 1]);
    let taken_over = last.last().body.to_string();
    assert!(taken_over.contains("function_call_output") && !taken_over.contains("of-gemini"), "{taken_over}");

    session.prompt("Two").await.unwrap();
    assert!(first.received().len() == 3 && first.last().body.to_string().contains("of-gemini"));
}

#[tokio::test]
async fn signatures_and_a_queued_document_outlast_a_restart() {
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"});
    let message = json!({"type": "message", "phase": "final_answer", "content": [{"text": "Hi"}]});
    let completed = json!({"type": "response.completed", "response": {"output": [reasoning, message]}});
    let signed = candidate(json!([{"text": "Hi"}, {"text": "", "thoughtSignature": "sealed"}]), Some("STOP"));
    for (api, reply, expected) in
        [(RESPONSES, completed, &["sealed", "final_answer"][..]), (GEMINI, signed, &["sealed"])]
    {
        let (server, folder) = (Server::start([Answer::events(&events([reply]))]), tempfile::tempdir().unwrap());
        let options = json!({"model": endpoint(api, &server), "sessionFile": folder.path().join("s.jsonl")});
        let session = open(options.clone());
        session.prompt("One").await.unwrap();
        let document = Document { data: "JVBE".into(), mime_type: "application/pdf".into(), name: None };
        session.steer(Input { documents: vec![document], ..Input::from("Read it") }).unwrap();
        session.close().await;

        open(options).prompt("Two").await.unwrap();
        let sent = server.last().body.to_string();
        assert!(expected.iter().chain(&["JVBE"]).all(|text| sent.contains(text)), "{sent}");
    }
}
