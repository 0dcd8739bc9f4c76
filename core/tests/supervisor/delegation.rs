use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use midrun::{AgentChange, AgentStatus, ScriptedModel, ScriptedReply};
use serde_json::json;

use crate::support::*;
use crate::{Crew, add_lead, collect, delegate, delegate_to, knowing_ids};

#[tokio::test]
async fn a_model_delegates_steers_and_collects_and_hears_nothing_after_reading() {
    let crew = Crew::new([work("a"), say("child's answer")], |_| {});
    let rig = crew.parent_on(knowing_ids(|turn, ids| match turn {
        0 => delegate("dig", true),
        1 => work("child runs"),
        2 => ScriptedReply::call("steer_subagent", json!({"agent_id": ids[0], "message": "/hurry"})),
        3 => work("steered"),
        4 => collect(ids[0]),
        _ => say("done"),
    }));
    let run = rig.session.prompt("go");
    crew.gates.started("a").await;
    rig.gates.open("child runs");
    rig.gates.started("steered").await;
    rig.gates.open("steered");
    crew.gates.open("a");
    assert_eq!(run.await.unwrap().text, "done");
    assert_eq!(crew.requests()[1], "dig | [] | a done | /hurry");
    let messages = texts(&rig.session.messages());
    assert!(messages.len() == 12 && messages[10].ends_with("status: completed\n\nchild's answer"), "{messages:?}");
    assert_eq!(crew.model.requests()[0].tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["work"]);
}

#[tokio::test]
async fn a_background_end_wakes_an_idle_parent_once_and_no_other_session_can_reach_the_child() {
    let crew = Crew::new([work("a"), say("found it")], |_| {});
    let mut rig = crew.parent([delegate("dig", true), say("waiting"), say("woken")]);
    rig.session.prompt("go").await.unwrap();
    let id = crew.id(0);
    let stranger = crew.parent([collect(&id), say("oh")]);
    assert_eq!(stranger.session.prompt("peek").await.unwrap().messages[2].text(), format!("there is no agent {id}"));
    crew.gates.open("a");
    rig.event("agent_settled").await;
    rig.event("agent_settled").await;
    let requests = rig.requests();
    assert_eq!((requests.len(), requests[2].matches(&format!("{id} (worker) has ended: completed")).count()), (3, 1));
}

#[tokio::test]
async fn two_supervisors_never_give_the_same_id() {
    let ids = [(); 2].map(|()| Crew::new([say("done")], |_| {}).supervisor.spawn("worker", "go").unwrap().id());
    assert_ne!(ids[0], ids[1]);
}

#[tokio::test]
async fn a_new_conversation_neither_hears_of_nor_reaches_the_old_ones_children() {
    let crew = Crew::new([work("a"), say("about tenant a")], |_| {});
    let rig = crew.parent([delegate("dig", true), say("started")]);
    rig.session.prompt("go").await.unwrap();
    rig.session.new_session().await.unwrap();
    let mut changes = crew.changes();
    crew.gates.open("a");
    while !changes.recv().await.unwrap().record.status.has_ended() {}
    let id = crew.id(0);
    rig.session.set_model(ScriptedModel::new([collect(&id), say("nothing")])).unwrap();
    rig.session.prompt("hi").await.unwrap();
    assert_eq!(texts(&rig.session.messages()), ["hi", "[]", &format!("there is no agent {id}"), "nothing"]);
}

#[tokio::test]
async fn the_unread_children_of_a_closed_or_dropped_parent_are_evicted() {
    for closes in [true, false] {
        let crew = Crew::new([work("a"), say("unread")], |options| options.retain_ms = 0);
        let rig = crew.parent([delegate("dig", true), say("started")]);
        rig.session.prompt("go").await.unwrap();
        let mut changes = crew.changes();
        if closes {
            rig.session.close().await;
        } else {
            drop(rig);
        }
        crew.gates.open("a");
        while changes.recv().await.unwrap().r#type != AgentChange::Evicted {}
        assert_eq!(crew.supervisor.records(), []);
    }
}

#[tokio::test]
async fn the_parent_reads_that_an_answer_was_cut() {
    let crew = Crew::new([say("orders, tmp and").length()], |_| {});
    let told =
        crew.parent([delegate("list", false), say("done")]).session.prompt("go").await.unwrap().messages[2].text();
    assert!(told.contains("status: completed\nincomplete: its answer was cut off"), "{told}");
    assert!(crew.supervisor.records()[0].truncated);
}

#[tokio::test]
async fn a_late_steer_does_not_replace_the_report() {
    let crew = Crew::new([say("the report"), say("noted")], |options| {
        options.setup = Some(midrun::Setup::new(|session, _| {
            let child = session.downgrade();
            let steer_once = session.on_turn_end(move |event, _| {
                if event.message.text() == "the report" {
                    child.upgrade().unwrap().steer("keep it short").unwrap();
                }
                ok(midrun::BoundaryAnswer::default())
            });
            std::future::ready(steer_once.map(drop))
        }));
    });
    let told =
        crew.parent([delegate("dig", false), say("done")]).session.prompt("go").await.unwrap().messages[2].text();
    assert!(told.ends_with("the report\n\n[It then got another message.]\n\nnoted"), "{told}");
    let record = &crew.supervisor.records()[0];
    assert_eq!((&record.earlier_answers[..], &*record.result), (&["the report".to_owned()][..], "noted"));
}

#[tokio::test]
async fn aborting_a_parent_stops_only_its_foreground_child() {
    let crew = Crew::on(ScriptedModel::from_fn(|request| work(&request.messages[0].text())), |_| {});
    let rig = crew.parent([delegate("back", true), delegate("front", false)]);
    rig.session.submit("go", None).unwrap();
    crew.gates.started("back").await;
    crew.gates.started("front").await;
    rig.session.abort().await;
    assert_eq!(crew.agent(1).result().await.unwrap().status, AgentStatus::Stopped);
    assert_eq!(crew.supervisor.records()[0].status, AgentStatus::Running);
    crew.supervisor.close().await;
}

#[tokio::test]
async fn an_agent_that_answers_before_its_background_child_hears_of_it_before_it_ends() {
    let lead = knowing_ids(|turn, ids| match turn {
        0 => delegate("dig", true),
        1 => say("waiting"),
        2 => collect(ids[0]),
        _ => say("heard"),
    });
    // With one slot, the worker can start only if the lead gives its own up.
    let (sessions, mut opened) = tokio::sync::mpsc::unbounded_channel();
    let crew = Crew::new([say("found it")], |options| {
        add_lead(options, &lead);
        options.setup = Some(midrun::Setup::new(move |session, _| std::future::ready(sessions.send(session))));
        options.max_concurrent = 1;
    });
    let record = crew.supervisor.spawn("lead", "go").unwrap().result().await.unwrap();
    assert_eq!((record.status, &*record.result, record.turns), (AgentStatus::Completed, "heard", 4));
    assert!(texts(&opened.recv().await.unwrap().messages())[6].ends_with("found it"));
}

#[tokio::test]
async fn the_child_of_an_agent_that_failed_reports_to_the_next_ancestor() {
    let lead = ScriptedModel::new([delegate("dig", true), ScriptedReply::failure(401, "bad key")]);
    let crew = Crew::new([work("a"), say("found it")], |options| add_lead(options, &lead));
    let mut rig = crew.parent([delegate_to("lead", "lead", false), say("too bad")]);
    rig.session.prompt("go").await.unwrap();
    let (id, later) = (crew.id(1), ScriptedModel::new([collect(&crew.id(1)), say("good")]));
    rig.session.set_model(later.clone()).unwrap();
    crew.gates.open("a");
    rig.event("agent_settled").await;
    rig.event("agent_settled").await;
    let seen = line(&later.requests()[1]);
    assert!(seen.contains(&format!("{id} (worker) has ended")) && seen.ends_with("found it"), "{seen}");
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
    let lead = knowing_ids(|turn, ids| match turn {
        0 => delegate("front", false),
        1 => delegate("back", true),
        2 => collect(ids[1]),
        _ => say("both done"),
    });
    let (sessions, mut opened) = tokio::sync::mpsc::unbounded_channel();
    let crew = Crew::new([say("one"), say("two")], |options| {
        add_lead(options, &lead);
        options.setup = Some(midrun::Setup::new(move |session, _| std::future::ready(sessions.send(session))));
        options.max_concurrent = 1;
    });
    assert_eq!(crew.supervisor.spawn("lead", "go").unwrap().result().await.unwrap().result, "both done");
    assert!(texts(&opened.recv().await.unwrap().messages())[4].ends_with("status: queued"));
}

#[tokio::test]
async fn a_foreground_fan_out_is_bounded_and_its_nested_waits_do_not_deadlock() {
    let fan_out = |kind: &'static str, width: usize| {
        knowing_ids(move |turn, _| match turn {
            0 => (1..width).fold(delegate_to(kind, "go", false), |reply, _| {
                reply.and_call("Agent", json!({"subagent_type": kind, "prompt": "go"}))
            }),
            _ => say("done"),
        })
    };
    let crew = Crew::on(ScriptedModel::from_fn(|_| say("done")), |options| add_lead(options, &fan_out("worker", 3)));
    let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();
    let count = move |event: &midrun::SupervisorEvent| match (event.r#type, event.record.status) {
        (AgentChange::Status, AgentStatus::Running) => {
            peak.fetch_max(running.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        }
        (AgentChange::Status, AgentStatus::Completed) => _ = running.fetch_sub(1, Ordering::Relaxed),
        _ => {}
    };
    crew.supervisor.subscribe(count).unwrap();
    crew.parent_on(fan_out("lead", 100)).session.prompt("go").await.unwrap();
    let records = crew.supervisor.records();
    assert!(records.len() == 400 && records.iter().all(|record| record.status == AgentStatus::Completed));
    assert!((64..=128).contains(&most.load(Ordering::Relaxed)), "64 leads, and a worker on the slot of each");
}
