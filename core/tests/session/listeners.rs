use std::future::pending;
use std::sync::{Arc, mpsc};

use futures_util::StreamExt;
use midrun::{ErrorCode, Event, Input, OutcomeStop};
use parking_lot::Mutex;

use crate::support::*;

#[tokio::test]
async fn a_listener_steers_in_time_and_has_seen_the_end_when_the_prompt_returns() {
    let rig = Rig::new([work("now"), say("steered")]);
    let (session, seen) = (rig.session.downgrade(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    rig.session.subscribe(|event| assert_ne!(kind(event), "turn_start", "this listener is broken")).unwrap();
    rig.session
        .subscribe(move |event| {
            if let Event::TurnEnd { .. } = event {
                session.upgrade().unwrap().steer(Input::from("turn left").with_id("once")).unwrap();
            }
            log.lock().push(kind(event));
        })
        .unwrap();
    rig.session.prompt("go").await.unwrap();
    assert_eq!(rig.requests()[1], "go | [] | now done | turn left");
    assert_eq!(seen.lock().last().unwrap(), "agent_settled");
}

#[tokio::test]
async fn a_listener_aborts_in_time_to_stop_a_call() {
    let rig = Rig::new([work("now")]);
    let session = rig.session.downgrade();
    rig.session
        .subscribe(move |event| {
            if let Event::ToolExecutionStart { .. } = event {
                session.upgrade().unwrap().abort();
            }
        })
        .unwrap();
    assert_eq!(rig.session.prompt("go").await.unwrap().stop_reason, OutcomeStop::Aborted);
    assert!(!rig.gates.is_open("started now"));
}

#[tokio::test]
async fn a_stalled_listener_holds_the_stream_and_loses_nothing() {
    let text = "word ".repeat(20_000);
    let mut rig = Rig::new([say(&text), say("followed")]);
    let ((release, stalled), heard) = (mpsc::channel::<()>(), Arc::new(Mutex::new(String::new())));
    let (stalled, log) = (Mutex::new(stalled), heard.clone());
    rig.session
        .subscribe(move |event| {
            if !event.text_delta().is_empty() {
                let _ = stalled.lock().recv();
                log.lock().push_str(event.text_delta());
            }
        })
        .unwrap();
    let run = rig.session.prompt("go");
    rig.first_delta().await;
    // Other sessions go on meanwhile, which gives this one every chance to run ahead.
    Rig::new([say(&text)]).session.prompt("go").await.unwrap();
    assert_eq!(rig.session.messages().len(), 1);
    rig.session.follow_up("still listening").unwrap();
    drop(release);
    run.await.unwrap();
    assert_eq!(*heard.lock(), text + "followed");
}

#[tokio::test]
async fn awaited_listeners_run_in_order_before_the_loop_goes_on() {
    let rig = Rig::new([work("now"), say("done")]);
    let log = Arc::new(Mutex::new(Vec::new()));
    for name in ["first", "second"] {
        let (log, gates) = (log.clone(), rig.gates.clone());
        rig.session
            .subscribe_and_wait(move |event| {
                let (log, gates) = (log.clone(), gates.clone());
                async move {
                    tokio::task::yield_now().await;
                    if let Event::ToolExecutionStart { .. } | Event::AgentSettled { .. } = event {
                        log.lock().push((name, gates.is_open("started now")));
                    }
                }
            })
            .unwrap();
    }
    rig.session.prompt("go").await.unwrap();
    assert_eq!(*log.lock(), [("first", false), ("second", false), ("first", true), ("second", true)]);
}

#[tokio::test]
async fn abort_leaves_a_stuck_awaited_listener_behind() {
    let rig = Rig::new([say("next answer")]);
    let gates = rig.gates.clone();
    let stuck = rig.session.subscribe_and_wait(move |_| {
        gates.open("stuck");
        pending()
    });
    let run = rig.session.prompt("go");
    rig.gates.opened("stuck").await;
    rig.session.abort().await;
    assert_eq!(run.await.unwrap().stop_reason, OutcomeStop::Aborted);
    stuck.unwrap().unsubscribe();
    assert_eq!(rig.session.prompt("next").await.unwrap().text, "next answer");
}

#[tokio::test]
async fn a_snapshot_and_the_deltas_after_it_add_up() {
    let text = "word ".repeat(300);
    let mut rig = Rig::new([say(&text).pace(std::time::Duration::from_millis(1)).hang()]);
    rig.session.follow_up("later").unwrap();
    rig.session.submit("go", None).unwrap();
    rig.first_delta().await;
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    rig.session.subscribe_with_snapshot(move |event| drop(tell.send(event.clone()))).unwrap();
    let Some(Event::Snapshot { messages, partial, queue, is_streaming: true, .. }) = told.recv().await else {
        panic!("no snapshot")
    };
    assert_eq!((texts(&messages), queue.follow_up), (vec!["go".to_owned()], vec!["later".into()]));
    let mut joined = partial.unwrap().text();
    while joined.len() < text.len() {
        joined += told.recv().await.unwrap().text_delta();
    }
    assert_eq!(joined, text);
    rig.session.close().await;
}

#[tokio::test]
async fn an_event_stream_never_holds_the_loop_and_ends_with_the_session() {
    let mut rig = Rig::with([say(&"word ".repeat(1000))], |options| options.limits.event_buffer_bytes = 10_000);
    rig.session.prompt("go").await.unwrap();
    assert_eq!(rig.events.next().await.unwrap().unwrap_err().code, ErrorCode::Lagged);
    let fresh = rig.session.events().unwrap();
    rig.session.steer("last").unwrap();
    rig.session.close().await;
    assert_eq!(fresh.map(|event| kind(&event.unwrap())).collect::<Vec<_>>().await, ["queue_update"]);
}
