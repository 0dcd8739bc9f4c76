//! Children of a session that has a file.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use midrun::{
    AgentChange, AgentStatus, Context, ErrorCode, OutcomeStop, ScriptedModel, ScriptedReply, Session, SessionOptions,
    Tool, ToolCallVerdict,
};
use serde_json::{Value, json};

use crate::support::*;
use crate::{APPROVE, Crew, add_lead, collect, delegate, delegate_to, needs_approval};

fn open(crew: &Crew, file: &Path, model: ScriptedModel) -> Session {
    let session =
        Session::new(SessionOptions { session_file: Some(file.into()), ..SessionOptions::new(model) }).unwrap();
    crew.supervisor.attach(&session).unwrap();
    session
}

#[tokio::test]
async fn a_child_that_has_ended_keeps_its_record_and_its_conversation_until_it_is_evicted() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("chat.jsonl");
    let crew = Crew::new([work("now").usage(5, 1), say("first")], |_| {});
    let session = open(&crew, &file, ScriptedModel::new([delegate("dig", false), say("done")]));
    session.prompt("go").await.unwrap();
    let (records, old) = (crew.supervisor.records(), crew.agent(0));
    session.close().await;
    assert_eq!(old.resume("more").unwrap_err().code, ErrorCode::Closed);

    let crew = Crew::new([say("second")], |options| options.retain_ms = 1000);
    let mut changes = crew.changes();
    let again = json!({"subagent_type": "worker", "prompt": "more", "resume": records[0].id});
    let session = open(&crew, &file, ScriptedModel::new([ScriptedReply::call("Agent", again), say("done")]));
    let held = crew.agent(0);
    assert_eq!((crew.supervisor.records(), session.usage().children.total_tokens), (records, 6));
    assert!(session.prompt("again").await.unwrap().messages[2].text().ends_with("second"));
    assert_eq!(crew.requests(), ["dig | [] | now done | first | more"]);

    drop(held);
    while changes.recv().await.unwrap().r#type != AgentChange::Evicted {}
    session.close().await;
    open(&crew, &file, ScriptedModel::new([""; 0]));
    assert_eq!(crew.supervisor.records(), []);
}

#[tokio::test]
async fn a_waiting_childs_call_and_steers_are_there_without_a_supervisor_and_with_the_same_one() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("chat.jsonl");
    let crew = Crew::new([work("now"), say("approved")], needs_approval);
    let session = open(&crew, &file, ScriptedModel::new([delegate("dig", false)]));
    let calls = session.prompt("go").await.unwrap().pending_calls;
    crew.agent(0).steer("be brief").unwrap();
    session.close().await;

    let options = SessionOptions { session_file: Some(file.clone()), ..SessionOptions::new(crew.model.clone()) };
    let alone = Session::new(options).unwrap();
    assert_eq!(alone.pending_calls(), calls);
    assert_eq!(alone.resolve_call(&calls[0].tool_call_id, APPROVE).await.unwrap_err().code, ErrorCode::InvalidOptions);
    alone.close().await;

    let session = open(&crew, &file, ScriptedModel::new(["done"]));
    assert_eq!(
        crew.supervisor.records().iter().map(|record| record.status).collect::<Vec<_>>(),
        [AgentStatus::Waiting]
    );
    assert_eq!(session.resolve_call(&calls[0].tool_call_id, APPROVE).await.unwrap().text, "done");
    assert_eq!(crew.requests()[1], "dig | [] | now done | be brief");
}

#[tokio::test]
async fn a_running_child_goes_on_only_once_its_parent_does_and_so_under_its_handlers() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("chat.jsonl");
    let crew = Crew::new([work("cut off")], |options| options.session.abort_grace_ms = 0);
    let session = open(&crew, &file, ScriptedModel::new([delegate("dig", true), say("started")]));
    session.prompt("go").await.unwrap();
    crew.gates.started("cut off").await;
    crew.supervisor.close().await;
    session.close().await;

    let crew = Crew::new([work("forbidden"), say("went on")], |_| {});
    let session = open(&crew, &file, ScriptedModel::new(["heard"]));
    assert_eq!(crew.supervisor.records()[0].status, AgentStatus::Queued);
    session.on_tool_call(|_, _| ok(ToolCallVerdict { block: true, ..ToolCallVerdict::default() })).unwrap();
    session.resume().await.unwrap();
    crew.until(&crew.id(0), AgentStatus::Completed).await;
    session.settled().await.unwrap();
    let seen = crew.requests().remove(1);
    assert!(seen.contains("Its effect is unknown") && seen.ends_with("The call was blocked."), "{seen}");
    assert_eq!(session.last_assistant_text().unwrap(), "heard");
}

#[tokio::test]
async fn a_drain_lets_a_childs_call_end_and_the_next_owner_rejoins_that_child() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("chat.jsonl");
    let crew = Crew::new([work("slow")], |_| {});
    let session = open(&crew, &file, ScriptedModel::new([delegate("dig", false)]));
    session.submit("go", None).unwrap();
    crew.gates.started("slow").await;
    let drained = session.drain(Duration::from_secs(600));
    crew.gates.open("slow");
    drained.await.unwrap();

    let crew = Crew::new([say("found it")], |_| {});
    let session = open(&crew, &file, ScriptedModel::new(["done"]));
    session.resume().await.unwrap();
    assert!(session.messages()[2].text().ends_with("status: completed\n\nfound it"));
    assert_eq!(crew.requests(), ["dig | [] | slow done"]);
}

/// A model that replies by the number of its calls that ran, so it makes one again that a crash kept from starting.
fn persisting(reply: impl Fn(usize, &[&str]) -> ScriptedReply + Send + Sync + 'static) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| {
        let results = request.messages.iter().filter(|message| matches!(***message, midrun::Message::ToolResult(_)));
        let results: Vec<_> = results.map(|result| result.text()).filter(|text| !text.ends_with("not run.")).collect();
        let ids: Vec<_> = results.iter().filter_map(|text| text.strip_prefix("agent_id: ")?.lines().next()).collect();
        reply(results.len(), &ids)
    })
}

/// A lead in the foreground with a worker in the background, and beside it another worker that the top collects. Each
/// worker has one call that needs approval. Gives how many calls ran.
async fn finish_family(file: &Path) -> usize {
    let (runs, worker) =
        (Arc::new(AtomicUsize::new(0)), persisting(|turn, _| if turn == 0 { work("") } else { say("dug") }));
    let count = runs.clone();
    let tool =
        Tool::with_schema("work", "", json!({}), move |_: Value, _: Context| ok(count.fetch_add(1, Ordering::Relaxed)));
    let lead = persisting(|turn, _| if turn == 0 { delegate("below", true) } else { say("led") });
    let crew = Crew::on(worker, |options| {
        options.agents.get_mut("worker").unwrap().tools = vec![tool.unwrap()];
        needs_approval(options);
        add_lead(options, &lead);
        options.max_concurrent = 1;
    });
    let top = persisting(|turn, ids| match turn {
        0 => delegate("beside", true),
        1 => delegate_to("lead", "lead", false),
        2 => collect(ids[0]),
        _ => say("done"),
    });
    let session = open(&crew, file, top);
    let mut outcome = session.prompt(midrun::Input::from("go").with_id("first")).await.unwrap();
    if outcome.duplicate {
        outcome = session.resume().await.or_else(|_| session.latest_outcome()).unwrap();
    }
    while outcome.stop_reason == OutcomeStop::Waiting {
        outcome = match session.pending_calls().last() {
            Some(call) => session.resolve_call(&call.tool_call_id, APPROVE).await.unwrap(),
            None => session.resume().await.unwrap(),
        };
    }
    let records = crew.supervisor.records();
    let ends: Vec<_> = records.iter().map(|record| (record.status, &*record.result)).collect();
    assert_eq!(ends, ["dug", "led", "dug"].map(|result| (AgentStatus::Completed, result)));
    let appended = childrens(&std::fs::read_to_string(file).unwrap(), "append");
    let count = |field, value| appended.iter().filter(|append| append["message"][field] == value).count() as u32;
    let counters = records.iter().fold((0, 0), |(turns, uses), record| (turns + record.turns, uses + record.tool_uses));
    assert_eq!(counters, (count("role", "assistant"), count("role", "toolResult")));
    assert_eq!(count("customType", "agent_end"), 1, "the lead hears of its worker once");
    let told = texts(&session.messages()).join(" | ");
    assert!(
        told.matches("status: completed").count() == 2 && !told.contains("unknown") && told.ends_with("done"),
        "{told}"
    );
    session.close().await;
    runs.load(Ordering::Relaxed)
}

/// The records of the file's child agents that hold a change of that name.
fn childrens(file: &str, change: &str) -> Vec<Value> {
    let entries = file.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let own = entries.filter(|entry| entry["customType"] == "midrun:child");
    own.filter_map(|entry| entry["data"]["change"].get(change).cloned()).collect()
}

#[tokio::test]
async fn a_crash_after_any_change_of_a_family_loses_and_repeats_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let whole = folder.path().join("whole.jsonl");
    assert_eq!(finish_family(&whole).await, 2);
    let whole = std::fs::read_to_string(whole).unwrap();
    for (line, (end, _)) in whole.match_indices('\n').enumerate() {
        eprintln!("cut after line {line}");
        let (file, survived) = (folder.path().join(format!("{line}.jsonl")), &whole[..=end]);
        std::fs::write(&file, survived).unwrap();
        let started = childrens(survived, "start").iter().filter(|start| start["idempotent"] != true).count();
        assert_eq!(started + finish_family(&file).await, 2, "each call starts once");
    }
}
