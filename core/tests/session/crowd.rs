//! Many sessions at once.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

use midrun::model::{Deltas, Memo, Model, ModelInfo, Request};
use midrun::{ScriptedModel, Session, SessionOptions};

use crate::support::*;

/// Notes which threads ask it.
struct Observed(ScriptedModel, Arc<Mutex<HashSet<ThreadId>>>);

impl Model for Observed {
    fn info(&self) -> &ModelInfo {
        self.0.info()
    }

    fn stream(&self, request: &Request, memo: &mut Memo) -> Deltas {
        self.1.lock().unwrap().insert(std::thread::current().id());
        self.0.stream(request, memo)
    }
}

#[tokio::test]
async fn runs_that_pile_up_spread_over_threads_and_each_still_hears_its_steer() {
    let (threads, gates) = (Arc::<Mutex<HashSet<_>>>::default(), Gates::default());
    let mut runs = Vec::new();
    for number in 0..60 {
        let script = ScriptedModel::new([work(&format!("job {number}")), say("heard")]);
        let model: Arc<dyn Model> = Arc::new(Observed(script.clone(), threads.clone()));
        let session = Session::new(SessionOptions { model: Some(model.into()), ..options(&script, &gates) }).unwrap();
        runs.push((session.prompt("go"), session, script));
        gates.started(&format!("job {number}")).await;
    }
    assert!(threads.lock().unwrap().len() > 1);
    for (number, (run, session, script)) in runs.into_iter().enumerate() {
        session.steer(format!("steer {number}")).unwrap();
        gates.open(&format!("job {number}"));
        assert_eq!(run.await.unwrap().text, "heard");
        assert!(line(&script.requests()[1]).ends_with(&format!("steer {number}")));
    }
}

#[tokio::test]
async fn a_message_that_is_written_aside_arrives_whole_and_in_order() {
    let (scratch, large) = (Scratch::new(), "é".repeat(1 << 20));
    let rig = Rig::with([say("one"), say("two")], |options| options.session_file = scratch.path());
    rig.session.follow_up("after").unwrap();
    let outcome = rig.session.prompt(large.as_str()).await.unwrap();
    assert_eq!(texts(&outcome.messages), [&large, "one", "after", "two"]);
    rig.session.close().await;
    let reopened = Rig::with([], |options| options.session_file = scratch.path());
    assert_eq!(reopened.session.messages(), outcome.messages);
}
