use std::time::Duration;

use midrun::{
    Disposition, ErrorCode, OutcomeStop, PromptOptions, ScriptedReply, Session, SessionOptions, StreamingBehavior,
};
use serde_json::json;

use crate::support::*;

pub fn queued(behavior: StreamingBehavior) -> PromptOptions {
    PromptOptions { streaming_behavior: Some(behavior), ..PromptOptions::default() }
}

#[tokio::test]
async fn an_outcome_holds_only_its_own_call() {
    let rig = Rig::new([
        say("one").usage(1, 2),
        work("a").usage(10, 20),
        say("two").usage(100, 200),
        say("three").usage(1000, 2000),
    ]);
    rig.session.prompt("first").await.unwrap();
    let run = rig.session.prompt("second");
    let later = rig.session.prompt_with("third", queued(StreamingBehavior::FollowUp));
    rig.gates.open("a");
    let (run, later) = (run.await.unwrap(), later.await.unwrap());
    assert_eq!(texts(&run.messages), ["second", "[]", "a done", "two"]);
    assert_eq!((run.disposition, run.text.as_str(), run.usage.input), (Disposition::Started, "two", 110));
    assert_eq!(texts(&later.messages), ["third", "three"]);
    assert_eq!((later.disposition, later.delivered, later.usage.output), (Disposition::Queued, true, 2000));
    assert_eq!(rig.session.usage().input, 1111);
}

#[tokio::test]
async fn a_prompt_that_was_cleared_has_no_text() {
    let rig = Rig::new([work("a"), say("answer")]);
    let run = rig.session.prompt("start");
    let cleared = rig.session.prompt_with("never", queued(StreamingBehavior::FollowUp));
    assert_eq!(rig.session.clear_queue().unwrap().follow_up, ["never"]);
    rig.gates.open("a");
    let cleared = cleared.await.unwrap();
    assert_eq!((cleared.delivered, cleared.text.as_str(), cleared.messages.len()), (false, "", 0));
    assert_eq!(run.await.unwrap().text, "answer");
}

#[tokio::test]
async fn a_final_failure_carries_the_partial_outcome_and_resume_goes_on() {
    let rig = Rig::new([say("old"), say("half").and_failure(401, "bad key"), say("whole"), say("followed")]);
    rig.session.prompt("first").await.unwrap();
    rig.session.follow_up("later").unwrap();
    let error = rig.session.prompt("second").await.unwrap_err();
    assert_eq!((error.code, error.outcome.unwrap().text.as_str()), (ErrorCode::Authentication, "half"));
    assert_eq!(rig.session.queue().follow_up.len(), 1);
    assert_eq!(texts(&rig.session.resume().await.unwrap().messages), ["whole", "later", "followed"]);
    assert_eq!(rig.session.resume().await.unwrap_err().code, ErrorCode::NothingToDo);
}

#[tokio::test]
async fn length_fails_only_without_text() {
    let rig = Rig::new([say("cut").length(), say("").length(), say("fine")]);
    assert_eq!(rig.session.prompt("a").await.unwrap().stop_reason, OutcomeStop::Length);
    assert_eq!(rig.session.prompt("b").await.unwrap_err().code, ErrorCode::OutputLimit);
    rig.session.prompt("c").await.unwrap();
    assert_eq!(rig.requests()[2], "a | cut | b | c");
}

#[tokio::test]
async fn max_turns_counts_no_retried_failure() {
    let replies = [work("now"), ScriptedReply::failure(503, "busy"), say("done"), work("now"), work("now")];
    let rig = Rig::with(replies, |options| options.max_turns = Some(2));
    assert_eq!(rig.session.prompt("a").await.unwrap().text, "done");
    assert_eq!(rig.session.prompt("b").await.unwrap_err().code, ErrorCode::MaxTurns);
    assert_eq!(rig.requests().len(), 5);
}

#[tokio::test]
async fn a_silent_stream_is_retried() {
    let rig = Rig::with([say("stuck").hang(), say("moving")], |options| options.stream_idle_timeout_ms = 200);
    assert_eq!(rig.session.prompt("go").await.unwrap().text, "moving");
    assert_eq!(rig.requests(), ["go", "go"]);
}

#[tokio::test]
async fn abort_retry_settles_with_the_failure() {
    let mut rig = Rig::with([ScriptedReply::failure(503, "busy")], |options| options.retry.base_delay_ms = 60_000);
    let run = rig.session.prompt("go");
    rig.event("auto_retry_start").await;
    assert!(rig.session.state().is_streaming);
    rig.session.abort_retry();
    assert!(run.await.unwrap_err().message.contains("busy"));
}

#[tokio::test]
async fn a_reply_past_the_limit_fails_and_the_session_lives_on() {
    let rig = Rig::with([say(&"word ".repeat(1000)), say("short")], |options| options.limits.reply_bytes = 1000);
    let error = rig.session.prompt("a").await.unwrap_err();
    assert_eq!((error.code, error.message.contains("replyBytes")), (ErrorCode::LimitExceeded, true));
    assert_eq!(rig.session.prompt("b").await.unwrap().text, "short");
}

#[tokio::test]
async fn a_panic_in_the_driver_fails_the_prompt_and_the_session_lives_on() {
    let rig = Rig::new([serde_json::from_value(json!({"panic": true})).unwrap(), say("fine")]);
    let error = rig.session.prompt("a").await.unwrap_err();
    assert_eq!((error.code, error.message.starts_with("panic")), (ErrorCode::Internal, true));
    assert_eq!(rig.session.prompt("b").await.unwrap().text, "fine");
}

#[tokio::test]
async fn history_from_elsewhere_is_made_valid() {
    let call = json!({"type": "toolCall", "id": "same", "name": "my tool", "arguments": {}});
    let history = json!([
        {"role": "user", "content": "hi"},
        {"role": "toolResult", "toolCallId": "orphan", "content": "lost"},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": " "},
        {"role": "assistant", "content": [call]},
        {"role": "toolResult", "toolCallId": "same", "content": []},
        {"role": "assistant", "content": "hello"},
    ]);
    let rig = Rig::with([say("ok")], |options| options.messages = serde_json::from_value(history).unwrap());
    rig.session.prompt("next").await.unwrap();
    assert_eq!(rig.requests(), ["hi | [] | No result was recorded. | [] | (no output) | hello | next"]);
    let request = &rig.model.requests()[0];
    let calls: Vec<_> = request.messages.iter().filter_map(|message| message.as_assistant()?.calls().next()).collect();
    assert!(calls[0].id != calls[1].id && calls[0].name == "my_tool");
}

#[tokio::test]
async fn a_new_session_hands_the_queue_back_and_forgets_the_conversation() {
    let rig = Rig::new([work("a"), say("fresh")]);
    let run = rig.session.prompt("old");
    rig.gates.started("a").await;
    rig.session.steer("waiting").unwrap();
    let old_id = rig.session.state().session_id;
    assert_eq!(rig.session.new_session().await.unwrap().steering, ["waiting"]);
    assert_eq!(run.await.unwrap().stop_reason, OutcomeStop::Aborted);
    rig.session.prompt("new").await.unwrap();
    assert_eq!(rig.requests()[1], "new");
    assert_ne!(rig.session.state().session_id, old_id);
}

#[test]
fn an_outcome_can_be_awaited_without_tokio() {
    let model = midrun::ScriptedModel::new([say("plain").delay(Duration::from_millis(1))]);
    let session = Session::new(SessionOptions::new(model)).unwrap();
    let mut run = session.prompt("go").into_future();
    let (wake, woken) = std::sync::mpsc::channel();
    struct Signal(std::sync::mpsc::Sender<()>);
    impl std::task::Wake for Signal {
        fn wake(self: std::sync::Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let waker = std::sync::Arc::new(Signal(wake)).into();
    let outcome = loop {
        match run.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
            std::task::Poll::Ready(outcome) => break outcome,
            std::task::Poll::Pending => woken.recv().unwrap(),
        }
    };
    assert_eq!(outcome.unwrap().text, "plain");
}

#[tokio::test]
async fn a_prompt_keeps_its_answer_and_its_context_when_the_one_behind_it_fails() {
    let seen = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let rig = Rig::new([work("a"), say("for a"), work("now"), ScriptedReply::failure(401, "bad key")]);
    let log = seen.clone();
    let gate = move |_, context: midrun::Context| {
        log.lock().push(*context.origin().unwrap().get::<&str>().unwrap());
        ok(midrun::ToolCallVerdict::default())
    };
    rig.session.on_tool_call(gate).unwrap();
    let of = |tenant: &'static str| rig.session.with_origin(Some(midrun::Origin::new(tenant)));
    let (first, second) = (of("a").prompt("A"), of("b").prompt_with("B", queued(StreamingBehavior::FollowUp)));
    rig.gates.open("a");
    assert_eq!((&*first.await.unwrap().text, second.await.unwrap_err().code), ("for a", ErrorCode::Authentication));
    assert_eq!(*seen.lock(), ["a", "b"]);
}

#[tokio::test]
async fn a_prompt_that_its_caller_cancelled_before_delivery_is_accepted_anew() {
    let rig = Rig::new([work("a"), say("one"), say("two")]);
    rig.session.submit("first", None).unwrap();
    let send =
        || rig.session.prompt_with(midrun::Input::from("second").with_id("m"), queued(StreamingBehavior::FollowUp));
    send().canceller().cancel().unwrap();
    let again = send();
    rig.gates.open("a");
    assert!(again.await.is_ok_and(|outcome| outcome.text == "two" && !outcome.duplicate));
}

#[tokio::test]
async fn an_idle_submit_enters_behind_the_steers_that_are_queued() {
    let rig = Rig::new([say("one"), say("two")]);
    rig.session.steer("older").unwrap();
    let outcome = rig.session.prompt_with("newer", queued(StreamingBehavior::Steer)).await.unwrap();
    assert_eq!(
        (outcome.disposition, texts(&outcome.messages)),
        (Disposition::Started, vec!["newer".into(), "two".into()])
    );
    assert_eq!(rig.requests()[1], "older | one | newer");
}
