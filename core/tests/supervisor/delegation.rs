use midrun::{AgentStatus, AgentType, ScriptedModel, ScriptedReply, SupervisorOptions};
use serde_json::json;

use crate::Crew;
use crate::support::*;

fn delegate(prompt: &str, background: bool) -> ScriptedReply {
    ScriptedReply::call("Agent", json!({"subagent_type": "worker", "prompt": prompt, "run_in_background": background}))
}

fn collect(id: &str) -> ScriptedReply {
    ScriptedReply::call("get_subagent_result", json!({"agent_id": id, "wait": true}))
}

fn parent(crew: &Crew, replies: impl IntoIterator<Item = ScriptedReply>) -> Rig {
    let rig = Rig::new(replies);
    crew.supervisor.attach(&rig.session).unwrap();
    rig
}

fn add_lead(options: &mut SupervisorOptions, model: &ScriptedModel) {
    let tools = options.agents["worker"].tools.clone();
    let lead = AgentType {
        model: Some(model.clone().into()),
        tools,
        delegates: vec!["worker".into()],
        ..AgentType::default()
    };
    options.agents.insert("lead".into(), lead);
}

#[tokio::test]
async fn a_model_delegates_steers_and_collects_and_hears_nothing_after_reading() {
    let crew = Crew::new([work("a"), say("child's answer")], |_| {});
    let steer = ScriptedReply::call("steer_subagent", json!({"agent_id": "agent-1", "message": "/hurry"}));
    let rig = parent(
        &crew,
        [delegate("dig", true), work("child runs"), steer, work("steered"), collect("agent-1"), say("done")],
    );
    let run = rig.session.prompt("go");
    crew.gates.started("a").await;
    rig.gates.open("child runs");
    rig.gates.started("steered").await;
    rig.gates.open("steered");
    crew.gates.open("a");
    assert_eq!(run.await.unwrap().text, "done");
    assert_eq!(crew.requests()[1], "dig | [] | a done | /hurry");
    assert!(rig.requests()[5].ends_with("status: completed\n\nchild's answer"));
    assert_eq!(crew.model.requests()[0].tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["work"]);
}

#[tokio::test]
async fn a_background_end_wakes_an_idle_parent_once_and_no_other_session_can_reach_the_child() {
    let crew = Crew::new([work("a"), say("found it")], |_| {});
    let mut rig = parent(&crew, [delegate("dig", true), say("waiting"), say("woken")]);
    rig.session.prompt("go").await.unwrap();
    let stranger = parent(&crew, [collect("agent-1"), say("oh")]);
    assert_eq!(stranger.session.prompt("peek").await.unwrap().messages[2].text(), "there is no agent agent-1");
    crew.gates.open("a");
    rig.event("agent_settled").await;
    rig.event("agent_settled").await;
    let requests = rig.requests();
    assert_eq!((requests.len(), requests[2].matches("agent-1 (worker) has ended: completed").count()), (3, 1));
}

#[tokio::test]
async fn aborting_a_parent_stops_only_its_foreground_child() {
    let crew = Crew::on(ScriptedModel::from_fn(|request| work(&request.messages[0].text())), |_| {});
    let rig = parent(&crew, [delegate("back", true), delegate("front", false)]);
    rig.session.submit("go", None).unwrap();
    crew.gates.started("back").await;
    crew.gates.started("front").await;
    rig.session.abort().await;
    assert_eq!(crew.supervisor.agent("agent-2").unwrap().result().await.unwrap().status, AgentStatus::Stopped);
    assert_eq!(crew.supervisor.records()[0].status, AgentStatus::Running);
    crew.supervisor.close().await;
}

#[tokio::test]
async fn a_grandchild_reports_to_its_own_parent() {
    let lead = ScriptedModel::new([delegate("dig", true), work("lead"), say("waiting"), say("heard")]);
    let crew = Crew::new([say("found it")], |options| add_lead(options, &lead));
    let top = ScriptedReply::call("Agent", json!({"subagent_type": "lead", "prompt": "lead"}));
    let rig = parent(&crew, [top, say("done")]);
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    crew.supervisor.subscribe(move |event| _ = tell.send(event.record.status)).unwrap();
    let run = rig.session.prompt("go");
    while !told.recv().await.unwrap().has_ended() {}
    crew.gates.open("lead");
    assert_eq!(run.await.unwrap().text, "done");
    assert!(line(&lead.requests()[3]).contains("agent-2 (worker) has ended"));
    assert!(rig.requests().len() == 2 && rig.requests()[1].ends_with("heard"));
}

#[tokio::test]
async fn nesting_stops_at_max_depth() {
    let lead = ScriptedModel::new([say("alone")]);
    let crew = Crew::new([], |options| {
        add_lead(options, &lead);
        options.max_depth = 1;
    });
    crew.supervisor.spawn("lead", "go").unwrap().result().await.unwrap();
    assert_eq!(lead.requests()[0].tools.len(), 1);
}

#[tokio::test]
async fn with_one_slot_a_parent_that_waits_does_not_starve_its_child() {
    let lead =
        ScriptedModel::new([delegate("front", false), delegate("back", true), collect("agent-3"), say("both done")]);
    let crew = Crew::new([say("one"), say("two")], |options| {
        add_lead(options, &lead);
        options.max_concurrent = 1;
    });
    assert_eq!(crew.supervisor.spawn("lead", "go").unwrap().result().await.unwrap().result, "both done");
    assert!(line(&lead.requests()[2]).ends_with("status: queued"));
}
