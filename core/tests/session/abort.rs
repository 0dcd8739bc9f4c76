use std::future::pending;

use midrun::{AbortMode, Disposition, ErrorCode, OutcomeStop, StreamingBehavior, ToolCallVerdict};
use serde_json::json;

use crate::outcomes::queued;
use crate::support::*;

#[tokio::test]
async fn a_prompt_straight_after_interrupt_starts_when_the_old_run_has_ended() {
    let rig = Rig::new([work("stubborn"), say("second answer")]);
    let first = rig.session.prompt("first");
    rig.gates.started("stubborn").await;
    rig.session.steer("typed").unwrap();
    assert_eq!(rig.session.interrupt().unwrap().steering, ["typed"]);
    let second = rig.session.prompt("second");
    assert_eq!(second.disposition().unwrap(), Disposition::Started);
    assert_eq!(first.await.unwrap().stop_reason, OutcomeStop::Aborted);
    assert_eq!(texts(&second.await.unwrap().messages), ["second", "second answer"]);
}

#[tokio::test]
async fn a_prompt_that_is_aborted_before_its_run_still_reaches_the_transcript() {
    let rig = Rig::with([work("stubborn")], |options| options.abort_grace_ms = 60_000);
    rig.session.submit("first", None).unwrap();
    rig.gates.started("stubborn").await;
    rig.session.abort();
    let second = rig.session.prompt("second");
    assert_eq!(rig.session.submit("third", None).unwrap_err().code, ErrorCode::Busy);
    rig.session.abort();
    rig.gates.open("stubborn");
    let second = second.await.unwrap();
    assert_eq!((second.delivered, second.stop_reason, rig.requests().len()), (true, OutcomeStop::Aborted, 1));
    let transcript = texts(&rig.session.messages());
    assert!(transcript.contains(&"second".into()) && transcript.contains(&"stubborn done".into()));
}

#[tokio::test]
async fn cancelling_withdraws_a_queued_prompt_and_never_reaches_a_later_run() {
    let rig = Rig::new([work("a"), work("b"), say("done"), say("kept")]);
    let running = rig.session.prompt("running");
    rig.gates.started("a").await;
    let waiting = rig.session.prompt_with("waiting", queued(StreamingBehavior::Steer));
    waiting.canceller().cancel().unwrap();
    assert!(!waiting.await.unwrap().delivered && rig.session.state().is_streaming);

    rig.session.follow_up("stays").unwrap();
    let canceller = running.canceller();
    canceller.cancel().unwrap();
    assert_eq!(running.await.unwrap().stop_reason, OutcomeStop::Aborted);
    assert_eq!(rig.session.state().pending_message_count, 1);

    let later = rig.session.prompt("later");
    canceller.cancel().unwrap();
    rig.gates.open("b");
    assert_eq!(later.await.unwrap().text, "kept");
}

#[tokio::test]
async fn abort_ends_the_wait_for_an_approval() {
    let rig = Rig::new([work("now")]);
    let gates = rig.gates.clone();
    rig.session
        .on_tool_call(move |_, _| {
            gates.open("asked");
            pending::<Result<ToolCallVerdict, String>>()
        })
        .unwrap();
    rig.session.submit("go", None).unwrap();
    rig.gates.opened("asked").await;
    rig.session.abort().await;
    assert!(!rig.session.state().is_streaming && !rig.gates.is_open("started now"));
}

#[tokio::test]
async fn no_call_of_a_sequential_batch_starts_after_an_abort() {
    let batch = work("a").and_call("work", json!({"name": "now"}));
    let rig = Rig::with([batch], |options| options.tools = vec![options.tools.remove(0).sequential()]);
    rig.session.submit("go", None).unwrap();
    rig.gates.started("a").await;
    rig.session.abort_with(AbortMode::Keep).await;
    assert!(!rig.gates.is_open("started now"));
    assert_eq!(rig.session.stats().tool_results, 2);
}

#[tokio::test]
async fn interrupted_text_is_shown_to_the_model_only_on_request() {
    for (keep, expected) in [(false, "go | next"), (true, "go | half | next")] {
        let mut rig = Rig::with([say("half").hang(), say("ok")], |options| options.keep_interrupted_text = keep);
        let run = rig.session.prompt("go");
        rig.first_delta().await;
        rig.session.abort();
        assert_eq!(run.await.unwrap().text, "half");
        rig.session.prompt("next").await.unwrap();
        assert_eq!(rig.requests()[1], expected);
    }
}

#[tokio::test]
async fn waiting_for_its_own_session_fails_and_stopping_it_does_not() {
    let rig = Rig::new([work("now")]);
    let (session, (tell, mut told)) = (rig.session.downgrade(), tokio::sync::mpsc::unbounded_channel());
    rig.session
        .on_tool_call(move |_, _| {
            let (session, tell) = (session.upgrade().unwrap(), tell.clone());
            async move {
                let errors = [
                    session.prompt_with("x", queued(StreamingBehavior::Steer)).await.err(),
                    session.resume().await.err(),
                    session.compact(None).err(),
                    session.settled().await.err(),
                ];
                session.abort().await;
                session.close().await;
                tell.send(errors.map(|error| error.unwrap().code)).map(|()| ToolCallVerdict::default())
            }
        })
        .unwrap();
    assert_eq!(rig.session.prompt("go").await.unwrap().stop_reason, OutcomeStop::Aborted);
    assert_eq!(told.recv().await.unwrap(), [ErrorCode::WouldDeadlock; 4]);
    assert_eq!(rig.session.state().pending_message_count, 0);
}

#[tokio::test]
async fn a_closed_session_refuses_input_and_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::with([work("a")], |options| options.session_file = Some(folder.path().join("session.jsonl")));
    rig.session.submit("go", None).unwrap();
    rig.gates.started("a").await;
    rig.session.steer("kept").unwrap();
    rig.session.close().await;
    rig.session.close().await;
    assert_eq!(rig.session.steer("late").unwrap_err().code, ErrorCode::Closed);
    assert_eq!((rig.session.messages().len(), &*rig.session.queue().steering[0]), (3, "kept"));
    assert!(rig.session.state().session_file.unwrap().ends_with("session.jsonl"));
}
