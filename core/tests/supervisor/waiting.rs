//! A child's calls that wait, and steers that cannot.

use midrun::{
    AgentStatus, CallAnswer, ErrorCode, OutcomeStop, ScriptedModel, ScriptedReply, StreamingBehavior, SupervisorOptions,
};
use serde_json::json;

use crate::support::*;
use crate::{APPROVE, Crew, add_lead, collect, delegate, delegate_to, knowing_ids, needs_approval};

/// Its workers make one call, which needs approval, and answer with its result.
fn careful(adjust: impl FnOnce(&mut SupervisorOptions)) -> Crew {
    let model = ScriptedModel::from_fn(|request| match &request.messages[..] {
        [task] => work(&task.text()),
        later => say(&texts(&later[2..]).join(" | ")),
    });
    Crew::on(model, |options| {
        needs_approval(options);
        adjust(options);
    })
}

#[tokio::test]
async fn a_grandchilds_approval_reaches_the_top_which_holds_nothing_meanwhile() {
    let lead = ScriptedModel::new([delegate("now", false), say("led")]);
    let crew = careful(|options| add_lead(options, &lead));
    let mut rig = crew.parent([delegate_to("lead", "lead", false), say("done")]);
    let waiting = rig.session.prompt("go").await.unwrap();
    let [call] = &waiting.pending_calls[..] else { panic!("{waiting:?}") };
    assert_eq!(
        (waiting.stop_reason, &*call.tool_name, &call.agent_id),
        (OutcomeStop::Waiting, "work", &Some(crew.id(1)))
    );
    assert_eq!(*rig.event("tool_call_waiting").await, midrun::Event::ToolCallWaiting(call.clone()));
    for record in crew.supervisor.records() {
        assert_eq!(
            (record.status, &record.pending_calls, record.active_tools),
            (AgentStatus::Waiting, &waiting.pending_calls, vec![])
        );
    }
    assert_eq!(rig.session.resume().await.unwrap().stop_reason, OutcomeStop::Waiting);
    let wrong_kind = rig.session.resolve_call(&call.tool_call_id, CallAnswer::Result(json!(1)));
    assert_eq!(wrong_kind.await.unwrap_err().code, ErrorCode::InvalidInput);

    let resolved = rig.session.resolve_call(&call.tool_call_id, APPROVE);
    assert_eq!(crew.agent(1).resolve_call(&call.tool_call_id, APPROVE).err().unwrap().code, ErrorCode::NotWaiting);
    let done = resolved.await.unwrap();
    assert_eq!((&*done.text, done.pending_calls), ("done", vec![]));
    let ends: Vec<_> = crew.supervisor.records().into_iter().map(|it| (it.result, it.turns, it.tool_uses)).collect();
    assert_eq!(ends, [("led".into(), 2, 1), ("now done".into(), 2, 1)]);
}

#[tokio::test]
async fn an_agent_that_waits_gives_up_its_slot_and_takes_its_turn_again() {
    let crew = careful(|options| options.max_concurrent = 1);
    let [first, second] = ["a", "b"].map(|task| crew.supervisor.spawn("worker", task).unwrap());
    crew.until(&second.id(), AgentStatus::Waiting).await;
    let [call_a, call_b] = [&first, &second].map(|agent| agent.record().pending_calls.remove(0).tool_call_id);
    first.steer("and be brief").unwrap();
    assert_eq!(first.record().status, AgentStatus::Waiting);
    assert_eq!(first.resolve_call(&call_b, APPROVE).err().unwrap().code, ErrorCode::NotWaiting);

    second.resolve_call(&call_b, APPROVE).unwrap();
    let denied = first.resolve_call(&call_a, CallAnswer::Deny { reason: Some("no".into()) }).unwrap();
    assert_eq!([&first, &second].map(|agent| agent.record().status), [AgentStatus::Queued, AgentStatus::Running]);
    crew.gates.open("b");
    assert_eq!(denied.await.result, "The call was denied, and was not run: no | and be brief");
}

#[tokio::test]
async fn a_prompt_a_now_steer_and_an_abort_refuse_a_foreground_childs_call_and_spare_a_background_ones() {
    for how in ["prompt", "now", "abort"] {
        let crew = careful(|_| {});
        let rig = crew.parent([delegate("back", true), delegate("front", false), say("went on")]);
        let waiting = rig.session.prompt("go").await.unwrap();
        let [back, front] = [0, 1].map(|index| crew.agent(index));
        crew.until(&back.id(), AgentStatus::Waiting).await;
        let refused = front.record().pending_calls.remove(0).tool_call_id;
        assert_eq!(waiting.stop_reason, OutcomeStop::Waiting);
        match how {
            "prompt" => drop(rig.session.submit("never mind", None).unwrap()),
            "now" => drop(rig.session.steer_now("never mind").unwrap()),
            _ => drop(rig.session.abort()),
        }
        assert_eq!(rig.session.pending_calls(), back.record().pending_calls, "{how}");
        assert_eq!(front.resolve_call(&refused, APPROVE).err().unwrap().code, ErrorCode::NotWaiting);
        rig.session.settled().await.unwrap();
        assert_eq!([&back, &front].map(|agent| agent.record().status), [AgentStatus::Waiting, AgentStatus::Stopped]);
        assert_eq!(rig.session.last_assistant_text().is_some(), how != "abort");

        front.resume("why not?").unwrap();
        let resumed = front.result().await.unwrap();
        assert!(resumed.result.ends_with("it was not run. | why not?") && resumed.turns == 1, "{resumed:?}");
        assert!(!crew.gates.is_open("started front"));
    }
}

#[tokio::test]
async fn a_background_childs_call_is_resolved_on_its_idle_parent_or_through_a_wait_for_its_result() {
    for collects in [false, true] {
        let crew = careful(|_| {});
        let mut rig = crew.parent_on(knowing_ids(move |turn, ids| match turn {
            0 => delegate("now", true),
            1 if collects => collect(ids[0]),
            _ => say("idle"),
        }));
        let first = rig.session.prompt("go").await.unwrap();
        assert_eq!(first.stop_reason, if collects { OutcomeStop::Waiting } else { OutcomeStop::Stop });
        crew.until(&crew.id(0), AgentStatus::Waiting).await;
        rig.session.resolve_call(&rig.session.pending_calls()[0].tool_call_id, APPROVE).await.unwrap();
        rig.event("agent_settled").await;
        rig.event("agent_settled").await;
        let told = texts(&rig.session.messages()).join(" | ");
        assert_eq!((told.matches("has ended").count(), told.contains("now done")), (usize::from(!collects), collects));
    }
}

#[tokio::test]
async fn an_agent_waits_while_its_background_child_does() {
    let lead = ScriptedModel::new([delegate("now", true), say("waiting"), say("heard")]);
    let crew = careful(|options| add_lead(options, &lead));
    let rig = crew.parent([delegate_to("lead", "lead", false), say("done")]);
    let waiting = rig.session.prompt("go").await.unwrap();
    assert_eq!(
        (waiting.stop_reason, crew.supervisor.records()[0].status),
        (OutcomeStop::Waiting, AgentStatus::Waiting)
    );
    assert_eq!(rig.session.resolve_call(&waiting.pending_calls[0].tool_call_id, APPROVE).await.unwrap().text, "done");
    assert_eq!(crew.supervisor.records()[0].result, "heard");
}

#[tokio::test]
async fn an_orphan_that_waits_is_evicted() {
    let crew = careful(|options| options.retain_ms = 0);
    let rig = crew.parent([delegate("now", false)]);
    rig.session.prompt("go").await.unwrap();
    let mut changes = crew.changes();
    rig.session.close().await;
    while changes.recv().await.unwrap().r#type != midrun::AgentChange::Evicted {}
}

#[tokio::test]
async fn a_now_steer_to_an_agent_refuses_its_waiting_call_and_its_parent_goes_on() {
    let crew = careful(|_| {});
    let rig = crew.parent([delegate("now", false), say("done")]);
    rig.session.prompt("go").await.unwrap();
    crew.agent(0).steer_now("skip it").unwrap();
    assert_eq!(rig.session.pending_calls(), []);
    rig.session.settled().await.unwrap();
    let told = texts(&rig.session.messages());
    assert!(told[2].ends_with("it was not run. | skip it") && told[3] == "done", "{told:?}");
}

#[tokio::test]
async fn a_now_steer_detaches_the_call_that_waits_for_a_child_and_one_to_the_child_detaches_its_tool() {
    let crew = Crew::new([work("slow"), say("heard"), say("all done")], |_| {});
    let hurry =
        |id: &str| ScriptedReply::call("steer_subagent", json!({"agent_id": id, "message": "hurry", "now": true}));
    let rig = crew.parent([delegate("dig", false)]);
    let run = rig.session.prompt("go");
    crew.gates.started("slow").await;
    rig.session.set_model(ScriptedModel::new([hurry(&crew.id(0)), say("told it"), say("done")])).unwrap();
    let mut changes = crew.changes();
    rig.session.submit("tell it to hurry", Some(StreamingBehavior::Now)).unwrap();
    while changes.recv().await.unwrap().record.turns < 2 {}
    assert!(crew.requests()[1].ends_with("hurry") && crew.supervisor.records()[0].active_tools == ["work"]);
    crew.gates.open("slow");
    let told = texts(&run.await.unwrap().messages).join(" | ");
    assert!(told.matches("all done").count() == 1 && told.contains("heard") && told.ends_with("done"), "{told}");
}
