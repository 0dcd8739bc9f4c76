//! What a child inherits: its ancestors' handlers and budgets, and its spawner's context. And its structured output.

use std::sync::Arc;

use midrun::{
    AgentStatus, AgentType, Budget, Context, ErrorCode, Input, Origin, OutputSpec, ScriptedModel, ScriptedReply,
    SpawnOptions, SupervisorOptions, Tool, ToolCallVerdict, ToolResultPatch,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;
use crate::{Crew, add_lead, collect, delegate, delegate_to};

fn block() -> ToolCallVerdict {
    ToolCallVerdict { block: true, reason: Some("not allowed".into()), ..ToolCallVerdict::default() }
}

#[tokio::test]
async fn a_parents_handlers_cover_its_grandchildren_and_name_the_agent() {
    let lead = ScriptedModel::new([delegate("dig", false), say("led")]);
    let crew = Crew::new([work("forbidden"), work("now"), say("dug")], |options| add_lead(options, &lead));
    let rig = crew.parent([delegate_to("lead", "lead", false), say("done")]);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let calls = seen.clone();
    let gate = move |call: midrun::ToolCallEvent, _| {
        calls.lock().push((call.tool_name, call.agent_id));
        ok(if call.input.get("name") == Some(&json!("forbidden")) { block() } else { ToolCallVerdict::default() })
    };
    rig.session.on_tool_call(gate).unwrap();
    let redact = |result: midrun::ToolResultEvent, _| {
        let content = (result.tool_name == "work").then(|| vec![midrun::Content::text("redacted")]);
        ok(ToolResultPatch { content, ..ToolResultPatch::default() })
    };
    rig.session.on_tool_result(redact).unwrap();
    rig.session.prompt("go").await.unwrap();
    assert_eq!(crew.requests()[2], "dig | [] | not allowed | [] | redacted");
    let [lead, worker] = [0, 1].map(|index| Some(crew.id(index)));
    let expected = [("Agent", None), ("Agent", lead), ("work", worker.clone()), ("work", worker)];
    assert_eq!(*seen.lock(), expected.map(|(tool, agent)| (tool.to_owned(), agent)));
}

#[tokio::test]
async fn a_child_that_starts_after_its_parent_has_closed_is_still_gated() {
    let crew = Crew::new([work("a"), work("forbidden"), say("done")], |options| options.max_concurrent = 1);
    let busy = crew.supervisor.spawn("worker", "hold the slot").unwrap();
    crew.gates.started("a").await;
    let rig = crew.parent([delegate("dig", true), say("started")]);
    rig.session.on_tool_call(|call, _| ok(call.agent_id.map_or_else(ToolCallVerdict::default, |_| block()))).unwrap();
    rig.session.prompt("go").await.unwrap();
    rig.session.close().await;
    drop(rig);
    busy.abort();
    crew.agent(1).result().await.unwrap();
    assert_eq!(crew.requests()[2], "dig | [] | not allowed");
}

#[tokio::test]
async fn descendants_count_in_the_parents_usage_and_its_budget_stops_them() {
    let lead = ScriptedModel::new([delegate("dig", false).usage(10, 0)]);
    let crew = Crew::new([work("now").usage(100, 0), say("never")], |options| add_lead(options, &lead));
    let rig = crew.parent([delegate_to("lead", "lead", false).usage(1, 0), say("raised")]);
    rig.session.set_budget(Budget { tokens: Some(100), cost_usd: None }).unwrap();
    assert_eq!(rig.session.prompt("go").await.unwrap_err().code, ErrorCode::BudgetExceeded);
    let usage = rig.session.usage();
    assert_eq!((usage.own.total_tokens, usage.children.total_tokens, crew.requests().len()), (1, 110, 1));
    assert!(crew.supervisor.records().iter().all(|record| record.status == AgentStatus::Error));
}

#[tokio::test]
async fn a_fork_has_children_of_its_own_under_its_own_handlers() {
    let crew = Crew::new([say("of the original"), work("now"), say("of the fork")], |_| {});
    let rig = crew.parent([delegate("dig", false), say("done")]);
    rig.session.prompt("go").await.unwrap();
    let (fork, old) = (rig.session.fork(None).unwrap(), crew.id(0));
    fork.set_model(ScriptedModel::new([collect(&old), delegate("dig", false), say("done")])).unwrap();
    fork.on_tool_call(|call, _| ok(call.agent_id.map_or_else(ToolCallVerdict::default, |_| block()))).unwrap();
    let told = texts(&fork.prompt("again").await.unwrap().messages);
    assert!(told[2] == format!("there is no agent {old}") && told[4].ends_with("of the fork"), "{told:?}");
    assert_eq!(crew.requests()[2], "dig | [] | not allowed");
}

#[tokio::test]
async fn the_output_of_a_type_or_a_spawn_is_validated_and_read_as_json() {
    let hand_in = |value| ScriptedReply::call("final_result", value);
    let schema = |field: &str| OutputSpec::new(json!({"type": "object", "required": [field]})).ok();
    let replies = [hand_in(json!({"wrong": 1})), hand_in(json!({"rows": 3})), hand_in(json!({"name": "orders"}))];
    let crew = Crew::new(replies, |options| options.agents.get_mut("worker").unwrap().output = schema("rows"));
    let told =
        crew.parent([delegate("count", false), say("done")]).session.prompt("go").await.unwrap().messages[2].text();
    assert!(told.ends_with("status: completed\n\n{\"rows\":3}"), "{told}");
    let options = SpawnOptions { output: schema("name"), max_turns: Some(1), ..SpawnOptions::default() };
    let record = crew.supervisor.spawn_with("worker", "name it", options).unwrap().result().await.unwrap();
    assert_eq!((record.status, record.output), (AgentStatus::Completed, Some(json!({"name": "orders"}))));
}

#[tokio::test]
async fn a_child_runs_in_the_context_of_whoever_spawned_or_resumed_it() {
    let tenant = |name: &'static str| Some(Origin::new(name));
    let whoami = |_: Value, call: Context| ok(call.origin().and_then(|origin| origin.get::<&str>().copied()));
    let model = ScriptedModel::from_fn(|request| match &**request.messages.last().unwrap() {
        midrun::Message::ToolResult(_) => say(&request.messages.last().unwrap().text()),
        _ => ScriptedReply::call("whoami", json!({})),
    });
    let crew = Crew::on(model, |options: &mut SupervisorOptions| {
        let tools = vec![Tool::with_schema("whoami", "", json!({}), whoami).unwrap()];
        options.agents.insert("worker".into(), AgentType { tools, ..AgentType::default() });
    });
    let options = SpawnOptions { origin: tenant("a"), ..SpawnOptions::default() };
    let agent = crew.supervisor.spawn_with("worker", "go", options).unwrap();
    assert_eq!(agent.result().await.unwrap().result, "a");
    agent.with_origin(tenant("b")).resume("again").unwrap();
    assert_eq!(agent.result().await.unwrap().result, "b");
    let rig = crew.parent([delegate("go", false), say("done")]);
    rig.session.prompt(Input { origin: tenant("c"), ..Input::from("go") }).await.unwrap();
    assert_eq!(crew.supervisor.records()[1].result, "c");
}
