use midrun::{AgentStatus, AgentUsage, ScriptedReply, SpawnOptions};

use crate::Crew;
use crate::support::*;

const LIMITED: SpawnOptions = SpawnOptions { max_turns: Some(3), grace_turns: Some(2), foreground: false };

#[tokio::test]
async fn a_child_that_wraps_up_in_time_is_steered() {
    let crew =
        Crew::new([work("now"), work("now"), work("now"), say("wrapped up")], |options| options.max_turns = Some(1));
    let record = crew.supervisor.spawn_with("worker", "go", LIMITED).unwrap().result().await.unwrap();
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
    let record = crew.supervisor.spawn_with("worker", "go", LIMITED).unwrap().result().await.unwrap();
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
    let agent = crew.supervisor.spawn_with("worker", "go", LIMITED).unwrap();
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
