use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use midrun::model::Request;
use midrun::{ErrorCode, Message, ScriptedModel, ScriptedReply, Session, SessionOptions, Tool};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

const WINDOW: usize = 2000;

fn tokens(request: &Request) -> usize {
    line(request).len() / 4
}

/// Refuses what a provider would: a request over the window, or a result without its call.
fn strict(
    summaries: &Arc<Mutex<Vec<String>>>,
    reply: impl Fn() -> ScriptedReply + Send + Sync + 'static,
) -> ScriptedModel {
    let summaries = summaries.clone();
    ScriptedModel::from_fn(move |request| {
        let calls: usize = request
            .messages
            .iter()
            .filter_map(|message| message.as_assistant())
            .map(|reply| reply.calls().count())
            .sum();
        assert_eq!(
            calls,
            request.messages.iter().filter(|message| matches!(***message, Message::ToolResult(_))).count()
        );
        assert!(matches!(*request.messages[0], Message::User(_)));
        if tokens(request) > WINDOW {
            return ScriptedReply::failure(400, "prompt is too long");
        }
        if request.tools.is_empty() {
            summaries.lock().push(line(request));
            return say("NOTES").usage(0, 1);
        }
        reply().usage(tokens(request) as u64, 1)
    })
}

fn reading(model: ScriptedModel, bytes: usize) -> Session {
    let tool = Tool::with_schema("read", "", json!({}), move |_: Value, _| ok("x".repeat(bytes))).unwrap();
    Session::new(SessionOptions::new(model).with_tool(tool)).unwrap()
}

fn reads(times: u64) -> impl Fn() -> ScriptedReply {
    let turns = AtomicU64::new(0);
    move || {
        if turns.fetch_add(1, Ordering::Relaxed) < times { ScriptedReply::call("read", json!({})) } else { say("done") }
    }
}

#[tokio::test]
async fn fifty_compactions_in_a_row_keep_every_request_valid_and_the_usage_whole() {
    let summaries = Arc::default();
    let session = reading(strict(&summaries, reads(200)).with_context_window(WINDOW as u64), 1600);
    let outcome = session.prompt("read on").await.unwrap();
    let summaries = summaries.lock().len() as u64;
    assert!(outcome.text == "done" && summaries >= 50 && session.messages().len() < 12, "{summaries} summaries");
    assert_eq!((session.usage().output, outcome.usage.output), (201 + summaries, 201 + summaries));
}

#[tokio::test]
async fn results_larger_than_the_window_are_summarized_in_pieces_whether_or_not_the_window_is_known() {
    for known in [true, false] {
        let summaries = Arc::default();
        let model = strict(&summaries, reads(1));
        let session = reading(if known { model.with_context_window(WINDOW as u64) } else { model }, 100_000);
        assert_eq!(session.prompt("read it").await.unwrap().text, "done");
        let summaries = summaries.lock();
        assert!(summaries[0].contains("read it") && summaries[1].contains("NOTES"));
        assert!(summaries.iter().map(|request| request.matches('x').count()).sum::<usize>() >= 100_000);
    }
}

#[tokio::test]
async fn a_prompt_that_alone_overflows_fails_and_does_not_wedge_the_session() {
    let session = reading(strict(&Arc::default(), reads(0)).with_context_window(WINDOW as u64), 0);
    assert_eq!(session.prompt("x".repeat(10_000)).await.unwrap_err().code, ErrorCode::ContextOverflow);
    assert_eq!(session.prompt("short").await.unwrap().text, "done");
    assert!(texts(&session.messages()).contains(&"short".into()));
}

fn compactable(replies: impl IntoIterator<Item = ScriptedReply>) -> Rig {
    Rig::with(replies, |options| {
        options.compaction.keep_recent_tokens = Some(1);
        options.messages = serde_json::from_value(
            json!([{"role": "user", "content": "old"}, {"role": "assistant", "content": "a long answer"}]),
        )
        .unwrap();
    })
}

#[tokio::test]
async fn a_summary_that_fails_or_is_cut_short_changes_nothing() {
    let rig = compactable([
        ScriptedReply::failure(401, "no"),
        say("half").length(),
        say(" "),
        ScriptedReply::failure(503, "busy"),
        say("NOTES"),
    ]);
    for _ in 0..3 {
        assert_eq!(rig.session.compact(None).unwrap().await.unwrap_err().code, ErrorCode::CompactionFailed);
        assert_eq!(texts(&rig.session.messages()), ["old", "a long answer"]);
    }
    assert_eq!(rig.session.compact(Some("Mind the dates.".into())).unwrap().await.unwrap().summary, "NOTES");
    assert!(rig.requests()[4].ends_with("Mind the dates."));
    assert_eq!(rig.session.compact(None).unwrap().await.unwrap_err().code, ErrorCode::NothingToDo);
}

#[tokio::test]
async fn what_is_queued_during_a_compaction_then_runs_even_if_it_was_aborted() {
    let mut rig = compactable([say("never ends").hang(), say("answered")]);
    let compaction = rig.session.compact(None).unwrap();
    rig.event("compaction_start").await;
    while rig.requests().is_empty() {
        tokio::task::yield_now().await;
    }
    assert!(rig.session.state().is_compacting);
    assert_eq!(rig.session.submit("plain", None).unwrap_err().code, ErrorCode::Busy);
    rig.session.steer("meanwhile").unwrap();
    rig.session.abort();
    assert_eq!(compaction.await.unwrap_err().code, ErrorCode::Aborted);
    rig.session.settled().await.unwrap();
    assert_eq!(rig.requests()[1], "old | a long answer | meanwhile");
}

#[tokio::test]
async fn a_compaction_runs_only_what_was_queued_during_it() {
    let rig = compactable([say("NOTES")]);
    rig.session.steer("held").unwrap();
    rig.session.compact(None).unwrap().await.unwrap();
    assert_eq!((rig.session.state().is_streaming, rig.session.state().pending_message_count), (false, 1));
}

#[tokio::test]
async fn a_long_run_lets_go_of_what_it_summarized_and_still_counts_it() {
    let turns = AtomicU64::new(0);
    let model = ScriptedModel::from_fn(move |request| match request.tools.is_empty() {
        true => say("NOTES").usage(0, 0),
        false if turns.fetch_add(1, Ordering::Relaxed) < 60 => ScriptedReply::call("read", json!({})).usage(0, 1),
        false => say("done").usage(0, 1),
    });
    let read = Tool::with_schema("read", "", json!({}), |_: Value, _| ok("x".repeat(100_000))).unwrap();
    let session = Session::new(SessionOptions::new(model.with_context_window(200_000)).with_tool(read)).unwrap();
    let outcome = session.prompt("go").await.unwrap();
    assert_eq!((&*outcome.messages[0].text(), &*outcome.text, outcome.usage.output), ("go", "done", 61));
    assert!((40..70).contains(&outcome.messages.len()), "{}", outcome.messages.len());
}
