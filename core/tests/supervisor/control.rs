use std::future::{pending, ready};
use std::sync::Arc;

use futures_util::FutureExt;
use midrun::{AgentChange, AgentStatus, ErrorCode, InputAction, ScriptedModel, Setup};
use tokio::sync::{Barrier, mpsc};

use crate::Crew;
use crate::support::*;

#[tokio::test]
async fn early_steers_arrive_in_order_and_through_the_input_handlers() {
    let model = ScriptedModel::from_fn(|request| match line(request) {
        line if line.ends_with("BLOCK") => work("a"),
        line => say(&line.replace(" | ", ",")),
    });
    let crew = Crew::on(model, |options| {
        options.max_concurrent = 1;
        options.session.steering_mode = midrun::QueueMode::All;
        options.setup = Some(Setup::new(|session, _| {
            ready(
                session
                    .on_input(|event| Ok::<_, String>(InputAction::Transform { text: event.text.to_uppercase() }))
                    .map(drop),
            )
        }));
    });
    let first = crew.supervisor.spawn("worker", "block").unwrap();
    let second = crew.supervisor.spawn("worker", "go").unwrap();
    assert_eq!([&first, &second].map(|agent| agent.record().status), [AgentStatus::Running, AgentStatus::Queued]);
    second.steer("one").unwrap();
    second.steer("two").unwrap();
    assert_eq!(second.resume("no").unwrap_err().code, ErrorCode::Busy);
    crew.gates.open("a");
    assert_eq!(second.result().await.unwrap().result, "GO,ONE,TWO");
    assert_eq!(second.steer("late").unwrap_err().code, ErrorCode::AgentEnded);
}

#[tokio::test]
async fn a_queued_or_starting_child_can_be_stopped_and_ends_once() {
    let crew = Crew::new([], |options| {
        options.max_concurrent = 1;
        options.setup = Some(Setup::new(|_, _| pending::<Result<(), String>>()));
    });
    let (tell, mut told) = mpsc::unbounded_channel();
    crew.supervisor.subscribe(move |event| drop(tell.send((event.record.id.clone(), event.record.status)))).unwrap();
    let [starting, queued] = [(); 2].map(|()| crew.supervisor.spawn("worker", "go").unwrap());
    for agent in [&queued, &starting] {
        agent.steer("unheard").unwrap();
        agent.abort();
        agent.abort();
        let record = agent.result().await.unwrap();
        assert_eq!((record.status, record.undelivered), (AgentStatus::Stopped, vec!["unheard".into()]));
    }
    crew.supervisor.close().await;
    let mut changes = Vec::new();
    while let Some(change) = told.recv().await {
        changes.push(change);
    }
    let expected = [
        (&starting, AgentStatus::Running),
        (&queued, AgentStatus::Queued),
        (&queued, AgentStatus::Stopped),
        (&starting, AgentStatus::Stopped),
    ];
    assert_eq!(changes, expected.map(|(agent, status)| (agent.id(), status)));
    assert_eq!(crew.supervisor.spawn("worker", "late").err().unwrap().code, ErrorCode::Closed);
}

#[tokio::test]
async fn a_cancelled_wait_leaves_the_child_running_and_unread() {
    let crew = Crew::new([work("a"), say("kept"), say("read")], |options| options.retain_ms = 0);
    let (tell, mut told) = mpsc::unbounded_channel();
    crew.supervisor.subscribe(move |event| drop(tell.send(event.clone()))).unwrap();
    let id = {
        let agent = crew.supervisor.spawn("worker", "go").unwrap();
        assert!(agent.result().now_or_never().is_none());
        agent.id()
    };
    while told.recv().await.unwrap().record.active_tools != ["work"] {}
    crew.gates.open("a");
    while !told.recv().await.unwrap().record.status.has_ended() {}
    crew.supervisor.spawn("worker", "other").unwrap().result().await.unwrap();
    while told.recv().await.unwrap().r#type != AgentChange::Evicted {}
    assert_eq!(crew.supervisor.records().len(), 1);
    assert_eq!(crew.supervisor.agent(&id).unwrap().result().await.unwrap().result, "kept");
}

#[tokio::test]
async fn a_failed_setup_fails_the_child_before_any_request() {
    let crew = Crew::new([], |options| options.setup = Some(Setup::new(|_, _| ready(Err("no sandbox")))));
    let record = crew.supervisor.spawn("worker", "go").unwrap().result().await.unwrap();
    assert_eq!((record.status, record.error.as_deref()), (AgentStatus::Error, Some("setup failed: no sandbox")));
    assert_eq!(crew.supervisor.spawn("poet", "go").err().unwrap().code, ErrorCode::UnknownAgent);
}

#[tokio::test]
async fn ten_hung_shutdown_handlers_run_side_by_side_and_are_named() {
    // Each handler passes the barrier only while the nine others are still within their time.
    let (together, (tell, mut told)) = (Arc::new(Barrier::new(10)), mpsc::unbounded_channel());
    let crew = Crew::on(ScriptedModel::from_fn(|_| say("done")), |options| {
        options.setup = Some(Setup::new(move |session, _| {
            let (together, tell) = (together.clone(), tell.clone());
            ready(
                session
                    .on_session_shutdown(move |_, context| {
                        let (together, tell) = (together.clone(), tell.clone());
                        async move {
                            together.wait().await;
                            tell.send(context.is_cancelled()).unwrap();
                            pending::<Result<(), String>>().await
                        }
                    })
                    .map(drop),
            )
        }));
    });
    let mut ids = Vec::new();
    for _ in 0..10 {
        ids.push(crew.supervisor.spawn("worker", "go").unwrap().result().await.unwrap().id);
    }
    assert_eq!(crew.supervisor.close().await.unfinished, ids);
    assert_eq!(std::iter::from_fn(|| told.try_recv().ok()).collect::<Vec<_>>(), [false; 10]);
}
