//! Calls that wait for approval or for a result, and what a crash leaves of any call.

use std::sync::Arc;

use midrun::{
    AbortMode, CallAnswer, Disposition, ErrorCode, Input, OutcomeStop, OutputSpec, PendingKind, PromptOptions,
    ScriptedReply, SessionOptions, StreamingBehavior, Tool, ToolCallVerdict, ToolResultPatch, WhenWaiting,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

const APPROVE: CallAnswer = CallAnswer::Approve { input: None };

/// Every call of `work` but `free` needs approval.
fn gated(options: &mut SessionOptions) {
    options.tools = vec![options.tools.remove(0).needs_approval_if(|arguments: Value| arguments["name"] != "free")];
}

fn in_file(file: &Scratch, adjust: impl FnOnce(&mut SessionOptions)) -> impl FnOnce(&mut SessionOptions) {
    |options| {
        options.session_file = file.path();
        adjust(options);
    }
}

async fn waiting_id(rig: &Rig) -> String {
    let outcome = rig.session.prompt("go").await.unwrap();
    assert_eq!((outcome.stop_reason, &outcome.pending_calls), (OutcomeStop::Waiting, &rig.session.pending_calls()));
    outcome.pending_calls[0].tool_call_id.clone()
}

#[tokio::test]
async fn an_approval_survives_a_crash_with_the_prompts_output_and_the_first_answer_wins() {
    let file = Scratch::new();
    let rig = Rig::with([work("now").and_call("work", json!({"name": "free"}))], in_file(&file, gated));
    rig.gates.open("free");
    let output = Some(OutputSpec::of::<u8>().unwrap());
    let outcome = rig.session.prompt_with("go", PromptOptions { output, ..Default::default() }).await.unwrap();
    let [call] = &outcome.pending_calls[..] else { panic!("one call waits") };
    assert_eq!(
        (call.kind, &call.input["name"], rig.gates.is_open("started now")),
        (PendingKind::Approval, &json!("now"), false)
    );

    let crashed = file.after_a_crash();
    let rig = Rig::with([say("7")], in_file(&crashed, gated));
    assert_eq!(rig.session.resume().await.unwrap().stop_reason, OutcomeStop::Waiting);
    let refusal = |id: &str, answer| rig.session.resolve_call(id, answer).disposition().unwrap_err().code;
    assert_eq!(refusal("other", APPROVE), ErrorCode::NotWaiting);
    assert_eq!(refusal(&call.tool_call_id, CallAnswer::Result("x".into())), ErrorCode::InvalidInput);
    let run = rig.session.resolve_call(&call.tool_call_id, APPROVE);
    assert_eq!(refusal(&call.tool_call_id, CallAnswer::Deny { reason: None }), ErrorCode::NotWaiting);
    assert_eq!(run.await.unwrap().output, Some(json!(7)));
    assert_eq!(
        (results(&rig.session), rig.gates.is_open("started free")),
        (vec!["now done".into(), "free done".into()], false)
    );
}

#[tokio::test]
async fn an_edited_input_is_checked_again_and_the_model_is_told() {
    for (input, told) in
        [(json!({"name": "now"}), "now done"), (json!({}), "schema"), (json!({"name": "bad"}), "blocked")]
    {
        let (rig, seen) = (Rig::new([work("first"), say("done")]), Arc::new(Mutex::new(Vec::new())));
        let log = seen.clone();
        let gate = move |event: midrun::ToolCallEvent, _| {
            log.lock().push(event.approved);
            ok(ToolCallVerdict { defer: true, block: event.input["name"] == "bad", reason: None })
        };
        rig.session.on_tool_call(gate).unwrap();
        let id = waiting_id(&rig).await;
        rig.session.resolve_call(&id, CallAnswer::Approve { input: input.as_object().cloned() }).await.unwrap();
        let result = &results(&rig.session)[0];
        assert!(result.contains(&input.to_string()) && result.contains(told), "{result}");
        assert_eq!(*seen.lock(), if told == "schema" { vec![false] } else { vec![false, true] });
    }
}

#[tokio::test]
async fn an_external_result_passes_the_handlers_and_may_come_while_the_batch_runs() {
    let batch = ScriptedReply::call("ask", json!({})).and_call("work", json!({"name": "slow"}));
    let mut rig =
        Rig::with([batch, say("done")], |options| options.tools.push(Tool::external("ask", "", json!({})).unwrap()));
    rig.session
        .on_tool_result(|event, _| {
            ok(ToolResultPatch { is_error: Some(event.tool_name == "ask"), ..Default::default() })
        })
        .unwrap();
    let first = rig.session.prompt("go");
    rig.event("tool_call_waiting").await;
    let second =
        rig.session.resolve_call(&rig.session.pending_calls()[0].tool_call_id, CallAnswer::Result("blue".into()));
    assert!(matches!(*rig.event("tool_execution_end").await, midrun::Event::ToolExecutionEnd { is_error: true, .. }));
    rig.gates.open("slow");
    assert_eq!((&*first.await.unwrap().text, &*second.await.unwrap().text), ("done", "done"));
    assert_eq!(results(&rig.session), ["blue", "slow done"]);
}

#[tokio::test]
async fn in_a_sequential_batch_later_calls_stay_behind_also_after_a_restart() {
    let sequential = |options: &mut SessionOptions| {
        gated(options);
        options.tools = vec![options.tools.remove(0).sequential()];
    };
    let file = Scratch::new();
    let batch = work("now").and_call("work", "{\"name\": \"fr".into()).and_call("work", json!({"name": "free"}));
    let rig = Rig::with([batch], in_file(&file, sequential));
    let id = waiting_id(&rig).await;
    rig.session.close().await;
    assert!(!rig.gates.is_open("started free"));
    let rig = Rig::with([say("done")], in_file(&file, sequential));
    rig.gates.open("free");
    rig.session.resolve_call(&id, CallAnswer::Deny { reason: Some("too risky".into()) }).await.unwrap();
    let results = results(&rig.session);
    assert!(results[0].ends_with("too risky") && results[1].contains("not valid JSON") && results[2] == "free done");
}

#[tokio::test]
async fn a_prompt_denies_or_is_held_and_a_steer_only_queues() {
    let rig = Rig::with([work("now"), say("as you wrote"), say("steered")], gated);
    waiting_id(&rig).await;
    rig.session.steer("queued").unwrap();
    assert_eq!(rig.session.submit("later", Some(StreamingBehavior::FollowUp)).unwrap(), Disposition::Queued);
    rig.session.withdraw_queued(&rig.session.queue().follow_up_ids[0]).unwrap();
    assert_eq!(rig.session.pending_calls().len(), 1);
    assert_eq!(rig.session.prompt("instead").await.unwrap().text, "as you wrote");
    assert!(rig.requests()[1].contains("instead of answering") && !rig.gates.is_open("started now"));

    let rig = Rig::with([work("now"), say("both")], |options| {
        gated(options);
        options.when_waiting = WhenWaiting::Hold;
    });
    let id = waiting_id(&rig).await;
    let held = rig.session.prompt("meanwhile").await.unwrap();
    assert_eq!(
        (held.disposition, held.delivered, held.stop_reason),
        (Disposition::Queued, false, OutcomeStop::Waiting)
    );
    rig.session.resolve_call(&id, APPROVE).await.unwrap();
    assert_eq!(rig.requests()[1], "go | [] | now done | meanwhile");
}

#[tokio::test]
async fn a_submit_that_is_still_queued_when_the_session_would_wait_denies_too() {
    let rig = Rig::with([work("now").and_call("work", json!({"name": "free"})), say("as you wrote")], gated);
    let run = rig.session.prompt("go");
    rig.gates.started("free").await;
    rig.session.submit("instead", Some(StreamingBehavior::Steer)).unwrap();
    rig.gates.open("free");
    assert_eq!((&*run.await.unwrap().text, rig.gates.is_open("started now")), ("as you wrote", false));
}

#[tokio::test]
async fn now_abort_and_interrupt_refuse_what_waits_and_keep_leaves_it() {
    type Stop = fn(&midrun::Session);
    let stops: [(Stop, usize); 4] = [
        (|session| drop(session.steer_now("no")), 0),
        (|session| drop(session.abort()), 0),
        (|session| drop(session.interrupt()), 0),
        (|session| drop(session.abort_with(AbortMode::Keep)), 1),
    ];
    for (stop, left) in stops {
        let rig = Rig::with([work("now"), say("heard")], gated);
        waiting_id(&rig).await;
        stop(&rig.session);
        assert_eq!(rig.session.pending_calls().len(), left);
        rig.session.settled().await.unwrap();
        assert_eq!((results(&rig.session).len(), rig.gates.is_open("started now")), (1 - left, false));
    }
}

#[tokio::test]
async fn a_needs_approval_that_fails_blocks() {
    let rig = Rig::with([work("now"), say("done")], |options| {
        options.tools = vec![options.tools.remove(0).needs_approval_if(|_: u8| false)]
    });
    assert_eq!(rig.session.prompt("go").await.unwrap().stop_reason, OutcomeStop::Stop);
    assert!(results(&rig.session)[0].contains("blocked") && !rig.gates.is_open("started now"));
}

#[tokio::test]
async fn after_a_crash_only_an_idempotent_call_runs_again_and_one_that_never_started_is_not_said_to_have() {
    for idempotent in [false, true] {
        let mark = |options: &mut SessionOptions| {
            let tool = options.tools.remove(0).sequential();
            options.tools = vec![if idempotent { tool.idempotent() } else { tool }];
        };
        let file = Scratch::new();
        let rig = Rig::with([work("slow").and_call("work", json!({"name": "now"}))], in_file(&file, mark));
        rig.session.submit("go", None).unwrap();
        rig.gates.started("slow").await;
        let crashed = file.after_a_crash();
        let rig = Rig::with([say("done")], in_file(&crashed, mark));
        rig.gates.open("slow");
        rig.session.resume().await.unwrap();
        let told =
            if idempotent { ["slow done", "now done"] } else { ["effect is unknown", "before this call started"] };
        assert!(results(&rig.session).iter().zip(told).all(|(result, told)| result.contains(told)));
        assert_eq!(rig.gates.is_open("started slow"), idempotent);
    }
}

#[tokio::test]
async fn a_resend_gets_its_first_outcome_after_later_prompts_a_compaction_and_a_restart() {
    let file = Scratch::new();
    let small = |options: &mut SessionOptions| options.compaction.keep_recent_tokens = Some(1);
    let replies = [say("5").usage(1, 2), say("half").and_failure(401, "bad key"), say("third"), say("notes")];
    let rig = Rig::with(replies, in_file(&file, small));
    let send = |rig: &Rig, id: &str, output| {
        rig.session.prompt_with(Input::from("go").with_id(id), PromptOptions { output, ..Default::default() })
    };
    send(&rig, "a", OutputSpec::of::<u8>().ok()).await.unwrap();
    send(&rig, "b", None).await.unwrap_err();
    rig.session.prompt("c").await.unwrap();
    rig.session.compact(None).unwrap().await.unwrap();
    let crashed = file.after_a_crash();
    for rig in [rig, Rig::with([], in_file(&crashed, small))] {
        let (first, second) = (send(&rig, "a", None).await.unwrap(), send(&rig, "b", None).await.unwrap_err());
        assert_eq!((&*first.text, first.output, first.usage.output, first.duplicate), ("5", Some(json!(5)), 2, true));
        assert_eq!((second.code, &*second.outcome.unwrap().text), (ErrorCode::Authentication, "half"));
    }
}
