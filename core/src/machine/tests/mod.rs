//! Races callers, a model, tools, a failing store and crashes against the machine, and audits every step.

mod audit;
mod outside;

use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;

use self::audit::Audit;
use self::outside::{Outside, Task, check_request};
use super::{AbortMode, CallIds, CompactionOptions, Inputs, Machine, Policy, Proposal, Route};
use crate::model::{Model, Script, ScriptedModel};
use crate::session::Journal;
use crate::store::{Change, Reliance, Store};
use crate::tool::{OutputSpec, ToolSet};
use crate::vocabulary::{
    Budget, CallAnswer, Destination, Disposition, Error, ErrorCode, Input, Limits, Message, Notice, PendingKind,
    QueueMode, QueueName, Result, StreamingBehavior, WhenWaiting,
};

const SEEDS: u64 = 350;
const STEPS: usize = 700;

#[derive(Default)]
struct Disk {
    changes: Mutex<Vec<Change>>,
    is_full: Mutex<bool>,
}

impl Store for Disk {
    fn append(&self, number: u64, change: &Change) -> Result<()> {
        if *self.is_full.lock() {
            return Err(Error::new(ErrorCode::Store, "the disk is full"));
        }
        let changes = &mut *self.changes.lock();
        changes.push(serde_json::from_str(&serde_json::to_string(change).unwrap()).unwrap());
        assert_eq!((changes.len() as u64, changes.last()), (number, Some(change)));
        Ok(())
    }

    fn flush(&self, _: u64, _: Reliance) -> Option<BoxFuture<'static, Result<()>>> {
        None
    }
}

struct World {
    rng: Rng,
    policy: Policy,
    tools: Arc<ToolSet>,
    models: Vec<Arc<dyn Model>>,
    disk: Arc<Disk>,
    journal: Journal,
    machine: Machine,
    tasks: Vec<Task>,
    audit: Audit,
    sent: usize,
}

impl World {
    fn new(seed: u64, tools: &Arc<ToolSet>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let policy = Policy {
            limits: Limits { queue_messages: 6, concurrent_calls: 3, ..Limits::default() },
            compaction: CompactionOptions { keep_recent_tokens: Some(4), ..CompactionOptions::default() },
            when_waiting: if rng.bool() { WhenWaiting::Hold } else { WhenWaiting::Deny },
            max_turns: rng.bool().then_some(12),
            shared: rng.bool(),
            ..Policy::default()
        };
        let script: Script = serde_json::from_value(json!({"replies": [], "contextWindow": 1000})).unwrap();
        let mut world = Self {
            machine: Machine::new(policy.clone(), 0, CallIds::default(), []).unwrap(),
            rng,
            policy,
            tools: tools.clone(),
            models: std::iter::repeat_n(Arc::new(ScriptedModel::from_script(script)) as _, 2).collect(),
            disk: Arc::default(),
            journal: Journal::default(),
            tasks: Vec::new(),
            audit: Audit::default(),
            sent: 0,
        };
        world.reopen(Vec::new());
        world
    }

    fn reopen(&mut self, changes: Vec<Change>) {
        self.machine = Machine::new(self.policy.clone(), self.rng.u64(..), CallIds::default(), changes).unwrap();
        self.journal = Journal::new(self.disk.clone(), self.disk.changes.lock().len() as u64);
        self.tasks.clear();
        self.advance();
        self.machine.watched = self.rng.u8(..4) > 0;
        self.audit.reopened(&mut self.machine);
        if self.rng.bool() {
            self.machine.recover().unwrap();
        }
    }

    fn crash(&mut self) {
        let changes = self.disk.changes.lock().clone();
        self.reopen(changes);
    }

    fn advance(&mut self) {
        let (tools, models) = (&*self.tools, &self.models[..]);
        let inputs = Inputs {
            tools,
            models,
            overhead: &|| 0,
            check_ancestors: &|| Ok(()),
            has_store: true,
            has_awaited_listeners: self.rng.bool(),
        };
        self.journal.advance(&mut self.machine, &inputs, |_| {});
        self.tasks.extend(self.machine.jobs.drain(..).map(|job| Task { job, has_begun: false }));
    }

    fn step(&mut self) {
        self.advance();
        if !self.machine.watched {
            self.machine.events.push(crate::Event::QueueUpdate(self.machine.ledger.queues.state()));
        }
        self.audit.check(&mut self.machine, &self.disk.changes.lock());
        assert!(
            !self.machine.is_busy() || !self.tasks.is_empty() || self.machine.check_open().is_err(),
            "a busy session has work under way"
        );
    }

    fn commit<T>(&mut self, proposal: impl FnOnce(&mut Machine) -> Result<Proposal<T>>) -> Option<T> {
        proposal(&mut self.machine).and_then(|proposal| self.journal.commit(&mut self.machine, proposal)).ok()
    }

    fn work(&mut self, calm: bool) {
        if !self.tasks.is_empty() {
            // The newest job first, mostly, so that some calls run for long.
            let at = if self.rng.u8(..4) > 0 { self.tasks.len() - 1 } else { self.rng.usize(..self.tasks.len()) };
            let task = self.tasks.remove(at);
            let left =
                Outside { machine: &mut self.machine, audit: &mut self.audit, rng: &mut self.rng, calm }.work_on(task);
            self.tasks.splice(0..0, left);
        }
    }

    /// A message's text is its id, perhaps with marks of editing.
    fn send(&mut self, id: String, route: Route) {
        if let Some(admitted) = self.commit(|machine| machine.admit(Input::from(&id).with_id(&id), route)) {
            self.audit.accepted(id, admitted.disposition);
        }
    }

    fn answer_a_call(&mut self, approve: bool) {
        let Some(call) = self.rng.choice(self.machine.pending_calls()) else { return };
        let answer = match call.kind {
            PendingKind::Approval if approve => CallAnswer::Approve { input: None },
            PendingKind::Approval => CallAnswer::Deny { reason: None },
            PendingKind::Result => CallAnswer::Result("found".into()),
        };
        if self.commit(|machine| machine.resolve_call(&call.tool_call_id, answer.clone(), None)).is_some() {
            let again = self.machine.resolve_call(&call.tool_call_id, answer, None);
            assert_eq!(again.err().map(|error| error.code), Some(ErrorCode::NotWaiting), "the first answer wins");
        }
    }

    fn act(&mut self) {
        use StreamingBehavior::{FollowUp, Now, Steer};
        let behavior = [Steer, Steer, FollowUp, FollowUp, Now, Now][self.rng.usize(..6)];
        // A recent id, whether or not it is still queued.
        let id = format!("m{}", self.sent.saturating_sub(self.rng.usize(..4)));
        let (either, index) = (self.rng.bool(), Some(self.rng.usize(..3)));
        match self.rng.usize(..400) {
            0..290 => self.work(false),
            roll @ 290..326 => {
                self.sent += 1;
                let output = (roll == 291).then(|| OutputSpec::new(json!({"type": "integer"})).unwrap());
                let prompt =
                    Route::Prompt { when_busy: Some(behavior).filter(|_| roll > 293), output, wants_outcome: either };
                self.send(format!("m{}", self.sent), if roll < 310 { prompt } else { Route::Queue(behavior) });
            }
            326..330 => self.send(id, Route::Prompt { when_busy: Some(behavior), output: None, wants_outcome: true }),
            330..334 => {
                let cleared = self.commit(|machine| machine.clear_queue()).unwrap_or_default();
                cleared.steering.iter().chain(&cleared.follow_up).for_each(|text| self.audit.handed_back(text));
            }
            334..339 => self
                .commit(|machine| machine.remove(&id, false))
                .into_iter()
                .for_each(|input| self.audit.handed_back(&input.text)),
            339..342 => _ = self.commit(|machine| machine.edit(&id, &format!("{id} edited"))),
            342..346 => {
                let to = if behavior == Now { Destination::Now } else { QueueName::from(behavior).into() };
                self.commit(|machine| machine.move_queued(&id, to, index.filter(|_| either), None));
            }
            346..348 => {
                _ = self.commit(|machine| {
                    machine.set_mode(behavior.into(), if either { QueueMode::All } else { QueueMode::OneAtATime })
                })
            }
            348..354 => drop(self.machine.abort(if either { AbortMode::Keep } else { AbortMode::Continue })),
            354..357 => self.cancel(&id),
            357 => self.machine.abort_retry(),
            358..361 => drop(self.machine.resume(None)),
            361..363 => drop(self.machine.compact_on_request(None, None)),
            363..365 => {
                let notice =
                    Notice { text: "notice".into(), trigger_turn: true, deliver_as: behavior, ..Notice::default() };
                self.commit(|machine| machine.notify(notice, None));
            }
            365..377 => self.answer_a_call(behavior != FollowUp),
            377..379 => self
                .rng
                .choice(self.machine.active.keys().cloned().collect::<Vec<_>>())
                .into_iter()
                .for_each(|id| drop(self.machine.stop_call(&id))),
            379..382 => _ = self.commit(|machine| machine.rewind(&id)),
            382 => self.fork(either.then_some(&id)),
            383..385 => {
                self.machine.policy.budget =
                    Budget { tokens: either.then_some(self.machine.ledger.usage.total_tokens + 20), cost_usd: None }
            }
            385..387 => *self.disk.is_full.lock() = true,
            387..395 => *self.disk.is_full.lock() = false,
            395 => self.leave(|machine| machine.close()),
            396 => self.leave(|machine| drop(machine.drain())),
            397 => self.restart_from_checkpoint(),
            _ => self.crash(),
        }
        self.step();
    }

    fn cancel(&mut self, id: &str) {
        let (was_queued, Some(settled)) = (self.machine.queued(id).is_ok(), self.machine.settled()) else { return };
        if self.commit(|machine| machine.cancel(Some(id), &settled)).is_some() && was_queued {
            self.audit.cancelled(id);
        }
    }

    /// Stops in good order, lets the jobs end, and opens the session again.
    fn leave(&mut self, stop: impl FnOnce(&mut Machine)) {
        stop(&mut self.machine);
        self.step();
        while !self.tasks.is_empty() {
            self.work(false);
            self.step();
        }
        self.crash();
    }

    fn restart_from_checkpoint(&mut self) {
        // What a full disk refused is in memory only, so a checkpoint would know more than the disk.
        let changes = self.disk.changes.lock().clone();
        let checkpoint = Machine::new(self.policy.clone(), 0, CallIds::default(), changes).unwrap().checkpoint();
        self.reopen(checkpoint);
    }

    /// A fork has what its original had up to there, once, and can be asked to go on.
    fn fork(&mut self, id: Option<&String>) {
        let Ok(changes) = self.machine.fork(id.map(String::as_str)) else { return };
        let mut fork = Machine::new(self.policy.clone(), 0, CallIds::default(), changes).unwrap();
        assert_eq!((fork.ledger.queues.len(), fork.ledger.calls.has_any()), (0, false));
        assert_eq!(fork.ledger.usage.total_tokens, self.machine.ledger.usage.total_tokens);
        for message in fork.ledger.messages().iter().filter(|message| matches!(***message, Message::User(_))) {
            assert!(
                fork.precheck(&Input::from("again").with_id(message.id().unwrap())).unwrap().is_some(),
                "its id stays used"
            );
        }
        let next = fork.import(Message::user("next"));
        fork.apply(next);
        fork.view.follow(&fork.ledger.transcript);
        check_request(&fork.view.messages);
    }

    fn settle(&mut self) {
        for _ in 0..10_000 {
            self.answer_a_call(true);
            self.step();
            if !self.machine.is_busy() {
                return;
            }
            self.work(true);
            self.step();
        }
        panic!("the session never settles");
    }
}

#[test]
fn an_accepted_message_is_delivered_or_handed_back_or_queued_exactly_once() {
    let (mut totals, tools) = ([0; 4], outside::tools());
    let seeds = if std::env::var_os("MIDRUN_STRESS").is_some() { SEEDS * 30 } else { SEEDS };
    for seed in 0..seeds {
        let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut world = World::new(seed, &tools);
            (0..STEPS).for_each(|_| world.act());
            (*world.disk.is_full.lock(), world.machine.policy.budget) = (false, Budget::default());
            world.machine.policy.max_turns = None;
            world.settle();
            world.send("last".into(), Route::Prompt { when_busy: None, output: None, wants_outcome: true });
            assert_eq!(world.audit.first_answer("last"), Some(Disposition::Started));
            world.settle();
            assert_eq!(world.machine.ledger.queues.len(), 0, "a calm run strands nothing");
            world.audit.check_finished();
            world.audit.totals()
        }));
        let counts = played.unwrap_or_else(|_| panic!("seed {seed} broke the promise"));
        totals = std::array::from_fn(|at| totals[at] + counts[at]);
    }
    assert!(
        totals.iter().all(|&total| total > 100),
        "deliveries, returns, approvals and detaching are all well exercised: {totals:?}"
    );
}
