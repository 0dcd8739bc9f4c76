//! Steers that land now.

use midrun::{
    AbortMode, Destination, ErrorCode, Event, Input, Message, OnSteer, OutcomeStop, OutputSpec, PromptOptions,
    ScriptedReply, SessionOptions, StopReason, ToolResultPatch,
};
use serde_json::json;

use crate::support::*;

fn with_tool(change: impl FnOnce(midrun::Tool) -> midrun::Tool) -> impl FnOnce(&mut SessionOptions) {
    |options| options.tools = vec![change(options.tools.remove(0))]
}

fn notices(rig: &Rig) -> Vec<String> {
    rig.session
        .messages()
        .iter()
        .filter(|message| matches!(***message, Message::Custom(_)))
        .map(|notice| notice.text())
        .collect()
}

/// Starts a run whose first reply calls `name`, and steers it into the background.
async fn detach(rig: &mut Rig, name: &str) -> midrun::Run {
    let run = rig.session.prompt("go");
    rig.gates.started(name).await;
    rig.session.steer_now("turn left").unwrap();
    rig.event("agent_end").await;
    run
}

#[tokio::test]
async fn a_reply_is_cut_and_the_model_sees_its_text_and_the_earlier_steers() {
    let cut = say("I will drop").and_call("work", json!({"name": "now"})).hang();
    let mut rig = Rig::with([cut, say("left")], |options| options.max_turns = Some(1));
    let run = rig.session.prompt("go");
    while !matches!(
        &*rig.event("message_update").await,
        Event::MessageUpdate { assistant_message_event: midrun::AssistantMessageEvent::ToolcallStart { .. }, .. }
    ) {}
    rig.session.steer("first").unwrap();
    rig.session.steer_now("second").unwrap();
    let outcome = run.await.unwrap();
    assert_eq!((outcome.stop_reason, &*outcome.text), (OutcomeStop::Stop, "left"));
    assert_eq!(outcome.messages[1].as_assistant().unwrap().stop_reason, StopReason::Aborted);
    assert_eq!(rig.requests()[1], "go | I will drop | first | second");
    assert!(!rig.gates.is_open("started now"));
}

#[tokio::test]
async fn a_cut_request_is_made_again_if_the_steer_is_taken_back() {
    let mut rig = Rig::new([say("half").hang(), say("whole"), say("later")]);
    let session = rig.session.downgrade();
    rig.session
        .subscribe(move |event| {
            drop(matches!(event, Event::TurnEnd { .. }).then(|| session.upgrade().unwrap().clear_queue()))
        })
        .unwrap();
    let run = rig.session.prompt("go");
    rig.first_delta().await;
    rig.session.steer_now("never mind").unwrap();
    assert_eq!(run.await.unwrap().text, "whole");
    rig.session.prompt("next").await.unwrap();
    assert_eq!(rig.requests(), ["go", "go", "go | whole | next"]);
}

#[tokio::test]
async fn a_running_call_detaches_and_its_result_enters_once_after_the_handlers() {
    let mut rig = Rig::new([work("slow"), say("heard"), say("noted"), say("followed")]);
    rig.session
        .on_tool_result(|event, _| ok(ToolResultPatch { details: Some(json!(event.tool_name)), ..Default::default() }))
        .unwrap();
    rig.session.follow_up("afterwards").unwrap();
    let run = detach(&mut rig, "slow").await;
    let id = call_id(&rig.session, "slow");
    assert!(rig.requests()[1].contains("still running") && rig.requests()[1].ends_with("turn left"));
    assert_eq!(rig.model.requests()[1].tools.last().unwrap().name, "stop_call");
    let Event::Snapshot { running_tools, is_streaming: true, queue, .. } = rig.session.snapshot() else {
        panic!("it has settled")
    };
    assert_eq!((running_tools[0].detached, queue.follow_up.len()), (true, 1));

    rig.gates.open("slow");
    assert_eq!(run.await.unwrap().text, "followed");
    let [notice] = &notices(&rig)[..] else { panic!("one notice") };
    assert!(notice.contains(&id) && notice.contains("\nslow done\n") && notice.contains("not from the user"));
    let Message::Custom(notice) = &*rig.session.messages()[5] else { panic!("a notice") };
    assert_eq!(
        notice.details,
        Some(json!({"toolCallId": id, "toolName": "work", "isError": false, "details": "work"}))
    );
}

#[tokio::test]
async fn a_call_that_has_not_started_never_runs_and_a_sequential_one_is_waited_for() {
    let batch = work("slow").and_call("work", json!({"name": "now"}));
    let rig = Rig::with([batch, say("spared")], with_tool(midrun::Tool::sequential));
    let run = rig.session.prompt("go");
    rig.gates.started("slow").await;
    rig.session.steer(Input::from("no drop").with_id("m")).unwrap();
    rig.session.move_queued("m", Destination::Now, None).unwrap();
    rig.gates.open("slow");
    assert_eq!(run.await.unwrap().text, "spared");
    let results = results(&rig.session);
    assert!(results[0] == "slow done" && results[1].contains("not run") && !rig.gates.is_open("started now"));
}

#[tokio::test]
async fn a_listener_is_in_time_to_keep_a_call_from_starting() {
    let rig = Rig::new([work("now"), say("spared")]);
    let session = rig.session.downgrade();
    let at_start = move |event: &Event| {
        drop(matches!(event, Event::ToolExecutionStart { .. }).then(|| session.upgrade().unwrap().steer_now("no")))
    };
    rig.session.subscribe(at_start).unwrap();
    assert_eq!(rig.session.prompt("go").await.unwrap().text, "spared");
    assert!(!rig.gates.is_open("started now") && notices(&rig).is_empty());
}

#[tokio::test]
async fn a_tool_may_ask_to_be_cancelled() {
    let mut rig = Rig::with([work("slow"), say("heard")], with_tool(|tool| tool.on_steer(OnSteer::Cancel)));
    assert_eq!(detach(&mut rig, "slow").await.await.unwrap().text, "heard");
    assert!(results(&rig.session)[0].starts_with("Aborted") && notices(&rig).is_empty());
}

#[tokio::test]
async fn the_model_and_the_program_can_stop_a_detached_call() {
    let first: ScriptedReply =
        serde_json::from_value(json!({"toolCalls": [{"id": "c1", "name": "work", "arguments": {"name": "slow"}}]}))
            .unwrap();
    let mut rig = Rig::new([first, ScriptedReply::call("stop_call", json!({"toolCallId": "c1"})), say("stopped")]);
    assert_eq!(detach(&mut rig, "slow").await.await.unwrap().text, "stopped");
    assert!(notices(&rig)[0].contains("has failed"));
    assert_eq!(rig.session.stop_call("c1").err().unwrap().code, ErrorCode::NotRunning);

    let mut rig = Rig::new([work("stubborn"), say("heard"), say("noted")]);
    let run = detach(&mut rig, "stubborn").await;
    rig.session.stop_call(&call_id(&rig.session, "stubborn")).unwrap().await;
    assert_eq!((run.await.unwrap().stop_reason, notices(&rig).len()), (OutcomeStop::Stop, 1));
}

#[tokio::test]
async fn an_abort_reaches_a_detached_call_and_a_failed_run_waits_for_one() {
    let mut rig = Rig::new([work("slow"), say("heard")]);
    let run = detach(&mut rig, "slow").await;
    rig.session.abort_with(AbortMode::Keep);
    assert_eq!(
        (run.await.unwrap().stop_reason, notices(&rig).len(), rig.requests().len()),
        (OutcomeStop::Aborted, 1, 2)
    );

    let mut rig = Rig::new([work("slow"), ScriptedReply::failure(401, "bad key"), say("resumed")]);
    let run = detach(&mut rig, "slow").await;
    assert!(rig.session.state().is_streaming);
    rig.gates.open("slow");
    assert_eq!(run.await.unwrap_err().code, ErrorCode::Authentication);
    assert_eq!((&*rig.session.resume().await.unwrap().text, notices(&rig).len()), ("resumed", 1));
}

#[tokio::test]
async fn a_late_result_waits_while_another_call_is_unanswered_and_survives_a_crash_there() {
    let file = Scratch::new();
    let mut rig = Rig::with([work("slow"), work("second")], |options| options.session_file = file.path());
    rig.session.submit("go", None).unwrap();
    rig.gates.started("slow").await;
    rig.session.steer_now("turn left").unwrap();
    rig.gates.started("second").await;
    let while_running = file.after_a_crash();
    rig.gates.open("slow");
    rig.event("tool_execution_end").await;
    assert!(notices(&rig).is_empty());

    for (crashed, told) in [(while_running, "effect is unknown"), (file.after_a_crash(), "slow done")] {
        for _ in 0..2 {
            let reopened = Rig::with([], |options| options.session_file = crashed.path());
            let [notice] = &notices(&reopened)[..] else { panic!("one notice") };
            assert!(notice.contains(told) && results(&reopened.session)[1].contains("effect is unknown"));
            reopened.session.close().await;
        }
    }
}

#[tokio::test]
async fn a_late_result_is_cut_inside_its_fence_and_voids_the_output() {
    let hand_in = |size| ScriptedReply::call("final_result", json!({"result": size}));
    let name = "long ".repeat(100);
    let mut rig = Rig::with([work(&name), hand_in(1), hand_in(2)], |options| options.limits.tool_result_bytes = 300);
    let output = Some(OutputSpec::of::<u8>().unwrap());
    let run = rig.session.prompt_with("go", PromptOptions { output, ..Default::default() });
    rig.gates.started(&name).await;
    rig.session.steer_now("turn left").unwrap();
    rig.event("agent_end").await;
    rig.gates.open(&name);
    assert_eq!(run.await.unwrap().output, Some(json!(2)));
    assert!(notices(&rig)[0].contains("505 bytes.]\n</tool-output-"));
}
