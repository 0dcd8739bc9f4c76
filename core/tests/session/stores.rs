//! A store of the program's own, and a session that moves from one worker to another.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use midrun::{Change, ErrorCode, Input, Reliance, ScriptedModel, ScriptedReply, Session, Store, Stored};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

/// With `slow`, a flush before a tool's start waits for the gate `disk`.
#[derive(Default)]
struct Memory {
    changes: Mutex<Vec<Change>>,
    slow: Option<Gates>,
}

impl Store for Memory {
    fn append(&self, number: u64, change: &Change) -> midrun::Result<()> {
        self.changes.lock().push(change.clone());
        assert_eq!(self.changes.lock().len() as u64, number);
        Ok(())
    }

    fn flush(&self, _: u64, reliance: Reliance) -> Option<BoxFuture<'static, midrun::Result<()>>> {
        let gates = self.slow.as_ref().filter(|_| reliance == Reliance::ToolStart)?;
        gates.open("flushing");
        Some(gates.opened("disk").map(Ok).boxed())
    }
}

fn worker(
    store: &Arc<Memory>,
    gates: &Gates,
    replies: impl IntoIterator<Item = ScriptedReply>,
) -> (Session, ScriptedModel) {
    let (changes, model) = (store.changes.lock().clone(), ScriptedModel::new(replies));
    let stored = Stored {
        store: store.clone(),
        session_id: "s".into(),
        last_number: changes.len() as u64,
        changes,
        shared: true,
    };
    let mut options = options(&model, gates);
    options.tools = vec![options.tools.remove(0).sequential()];
    (Session::open(options, stored).unwrap(), model)
}

#[tokio::test]
async fn a_tool_waits_for_its_start_to_be_durable_and_other_sessions_do_not() {
    let gates = Gates::default();
    let (session, _) = worker(
        &Arc::new(Memory { slow: Some(gates.clone()), ..Memory::default() }),
        &gates,
        [work("now"), say("done")],
    );
    let run = session.prompt("go");
    gates.opened("flushing").await;
    assert_eq!(Rig::new([work("now"), say("other")]).session.prompt("go").await.unwrap().text, "other");
    assert!(!gates.is_open("started now"));
    gates.open("disk");
    assert_eq!(run.await.unwrap().text, "done");
}

#[tokio::test]
async fn a_drained_session_finishes_its_running_call_and_the_next_worker_does_the_rest() {
    let (store, gates) = (Arc::default(), Gates::default());
    let (first, _) = worker(&store, &gates, [work("slow").and_call("work", json!({"name": "now"}))]);
    first.set_system_prompt("Recorded.").unwrap();
    let prompt = || Input::from("go").with_id("m");
    let run = first.prompt(prompt());
    gates.started("slow").await;
    let drained = first.drain(Duration::from_secs(60));
    gates.open("slow");
    drained.await.unwrap();
    assert_eq!((run.await.unwrap_err().code, gates.is_open("started now")), (ErrorCode::Closed, false));

    let (second, model) = worker(&store, &gates, [say("done")]);
    assert!(second.recover().unwrap().is_some());
    assert_eq!(
        texts(&second.prompt(prompt()).await.unwrap().messages),
        ["go", "[][]", "slow done", "now done", "done"]
    );
    assert_eq!(&*model.requests()[0].system_prompt, "Recorded.");
    assert!(worker(&store, &gates, []).0.recover().unwrap().is_none());
}

#[tokio::test]
async fn an_abandoned_session_records_nothing_more() {
    let (store, gates): (Arc<Memory>, _) = (Arc::default(), Gates::default());
    let (session, _) = worker(&store, &gates, [work("slow")]);
    session.submit("go", None).unwrap();
    gates.started("slow").await;
    let recorded = store.changes.lock().len();
    session.abandon().await;
    assert_eq!(store.changes.lock().len(), recorded);
}
