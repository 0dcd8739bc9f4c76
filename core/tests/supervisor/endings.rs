use midrun::{AgentStatus, AgentUsage, ScriptedReply, SpawnOptions};

use crate::Crew;
use crate::support::*;

fn limited() -> SpawnOptions {
    SpawnOptions { max_turns: Some(3), grace_turns: Some(2), ..SpawnOptions::default() }
}

#[tokio::test]
async fn a_child_that_wraps_up_in_time_is_steered() {
    let crew =
        Crew::new([work("now"), work("now"), work("now"), say("wrapped up")], |options| options.max_turns = Some(1));
    let record = crew.supervisor.spawn_with("worker", "go", limited()).unwrap().result().await.unwrap();
    assert_eq!(
        (record.status, record.result.as_str(), record.turns, record.tool_uses),
        (AgentStatus::Steered, "wrapped up", 4, 3)
    );
    assert_eq!(
        crew.requests().iter().map(|request| request.contains("Wrap up")).collect::<Vec<_>>(),
        [false, false, false, true]
    );
}

#[tokio::test]
async fn a_child_that_finishes_on_its_last_turn_keeps_its_answer() {
    let crew = Crew::new([work("now"), work("now"), say("the answer")], |_| {});
    let record = crew.supervisor.spawn_with("worker", "go", limited()).unwrap().result().await.unwrap();
    assert_eq!((record.status, record.result.as_str()), (AgentStatus::Completed, "the answer"));
}

#[tokio::test]
async fn no_queued_message_outlives_the_hard_stop_and_a_resume_has_the_same_limit() {
    let turns = || {
        [
            work("now"),
            work("now"),
            work("third"),
            work("now"),
            say("so far").and_call("work", serde_json::json!({"name": "now"})),
        ]
    };
    let (sessions, mut opened) = tokio::sync::mpsc::unbounded_channel();
    let crew = Crew::new([turns(), turns()].concat(), |options| {
        options.session.limits.queue_messages = 4;
        options.setup = Some(midrun::Setup::new(move |session, _| std::future::ready(sessions.send(session))));
    });
    let agent = crew.supervisor.spawn_with("worker", "go", limited()).unwrap();
    crew.gates.started("third").await;
    opened.recv().await.unwrap().follow_up("f1").unwrap();
    for steer in ["s1", "s2", "s3"] {
        agent.steer(steer).unwrap();
    }
    crew.gates.open("third");
    let record = agent.result().await.unwrap();
    assert_eq!((record.status, record.result.as_str(), record.turns), (AgentStatus::Aborted, "so far", 5));
    assert_eq!(record.undelivered, ["s2", "s3", "f1"]);
    let requests = crew.requests();
    assert!(requests.len() == 5 && requests[3].ends_with("with what you have.") && requests[4].ends_with("s1"));
    assert_eq!(requests[4].matches("Wrap up").count(), 1);

    agent.resume("again").unwrap();
    assert_eq!((agent.result().await.unwrap().status, crew.requests().len()), (AgentStatus::Aborted, 10));
}

#[tokio::test]
async fn only_the_last_reply_decides() {
    let cases = [
        (vec![say("half").and_failure(401, "bad key")], AgentStatus::Error, "half"),
        (vec![say("").length()], AgentStatus::Error, ""),
        (vec![say("cut off").length()], AgentStatus::Completed, "cut off"),
        (
            vec![ScriptedReply::call("missing", serde_json::json!({})), say("got past it")],
            AgentStatus::Completed,
            "got past it",
        ),
        (vec![ScriptedReply::failure(503, "busy"), say("retried")], AgentStatus::Completed, "retried"),
    ];
    for (replies, status, result) in cases {
        let turns = replies.len() as u32 - u32::from(result == "retried");
        let record = Crew::new(replies, |_| {}).supervisor.spawn("worker", "go").unwrap().result().await.unwrap();
        assert_eq!((record.status, record.result.as_str(), record.turns), (status, result, turns));
        assert_eq!(record.error.is_some(), status == AgentStatus::Error);
    }
}

#[tokio::test]
async fn a_resume_that_fails_or_is_stopped_never_returns_the_earlier_answer() {
    let crew = Crew::new([say("earlier"), ScriptedReply::failure(401, "bad key"), work("a")], |_| {});
    let agent = crew.supervisor.spawn("worker", "go").unwrap();
    assert_eq!(agent.result().await.unwrap().result, "earlier");
    agent.resume("more").unwrap();
    let failed = agent.result().await.unwrap();
    agent.resume_with("once more", true).unwrap();
    crew.gates.started("a").await;
    agent.abort();
    let stopped = agent.result().await.unwrap();
    assert_eq!(
        [failed, stopped].map(|record| (record.status, record.result)),
        [(AgentStatus::Error, String::new()), (AgentStatus::Stopped, String::new())]
    );
}

#[tokio::test]
async fn lifetime_usage_is_the_sum_over_compactions_and_resumes() {
    let replies = [
        say("a long first answer").usage(1, 2).cache_usage(3, 4),
        ScriptedReply::failure(400, "prompt is too long"),
        say("NOTES").usage(10, 20),
        say("second").usage(100, 200),
    ];
    let crew = Crew::new(replies, |_| {});
    let agent = crew.supervisor.spawn("worker", "go").unwrap();
    agent.result().await.unwrap();
    agent.resume("more").unwrap();
    let record = agent.result().await.unwrap();
    assert_eq!(
        record.usage,
        AgentUsage { input: 111, output: 222, cache_read: 3, cache_write: 4, total: 337, cost: 0.0 }
    );
    assert_eq!((record.compactions, record.result.as_str()), (1, "second"));
}

#[tokio::test]
async fn a_child_that_is_stopped_before_it_starts_begins_its_resume_with_its_task() {
    let crew = Crew::new([work("a"), say("audited")], |options| options.max_concurrent = 1);
    let [busy, queued] = ["hold the slot", "audit"].map(|task| crew.supervisor.spawn("worker", task).unwrap());
    queued.steer("unheard").unwrap();
    queued.abort();
    let stopped = queued.result().await.unwrap();
    assert_eq!((stopped.kept_task.as_deref(), stopped.undelivered), (Some("audit"), vec!["unheard".into()]));
    crew.gates.started("a").await;
    busy.abort();
    queued.resume("go on").unwrap();
    let resumed = queued.result().await.unwrap();
    assert_eq!((resumed.kept_task, resumed.undelivered, &*crew.requests()[1]), (None, vec![], "audit | go on"));
    assert_eq!(busy.result().await.unwrap().kept_task, None);
}

#[tokio::test]
async fn the_counters_do_not_depend_on_the_event_buffer() {
    let step = say(&"word ".repeat(2000)).and_call("work", serde_json::json!({"name": "now"})).usage(10, 1);
    let replies = std::iter::repeat_n(step, 5).chain([say("done").usage(10, 1)]);
    let crew = Crew::new(replies, |options| options.session.limits.event_buffer_bytes = 4096);
    let record = crew.supervisor.spawn("worker", "go").unwrap().result().await.unwrap();
    assert_eq!((record.turns, record.tool_uses, record.usage.total, record.earlier_answers), (6, 5, 66, vec![]));
}
