//! Every rule about admission, turns and calls, as a synchronous state machine with no clock, no chance and no I/O.
//!
//! A caller's operation gives a [`Proposal`], and the loop gives its next [`Change`] when it is polled. Neither takes
//! effect until the store has accepted it and it is applied. What listeners should hear collects in `events`, and what
//! the driver should do in `jobs`; the driver reports back how each job ended. `turn_loop.rs` is the place to start.

mod activity;
mod admission;
mod batch;
mod boundary;
mod branches;
mod call;
mod children;
mod compaction;
mod delivery;
mod draft;
mod effect;
mod hurry;
mod ledger;
mod lifecycle;
mod outcome;
mod output;
mod policy;
mod queue_edits;
mod reply;
mod restore;
#[cfg(test)]
mod tests;
mod turn_loop;
mod view;
mod waiting;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use fastrand::Rng;
use indexmap::IndexMap;

pub use self::activity::AbortMode;
pub(crate) use self::activity::AbortSignal;
use self::activity::{Activity, Expected};
pub(crate) use self::admission::{Admitted, Route};
use self::call::ActiveCall;
use self::compaction::Pause;
use self::draft::Draft;
pub(crate) use self::effect::*;
pub(crate) use self::ledger::CallIds;
use self::ledger::Ledger;
use self::outcome::Logged;
pub(crate) use self::outcome::Settled;
pub(crate) use self::policy::Policy;
pub use self::policy::{CompactionOptions, RetryOptions};
use self::turn_loop::{Step, Turn};
use self::view::View;
pub(crate) use self::view::valid_request;
pub(crate) use self::waiting::check_answer;
use crate::store::{Change, ChildCall};
use crate::tool::OutputSpec;
use crate::vocabulary::{Error, Event, Message, Origin, QueueName, Result, Usage};

pub(crate) struct Machine {
    pub ledger: Ledger,
    pub policy: Policy,
    pub events: Vec<Event>,
    pub jobs: Vec<Job>,
    /// Without listeners, `queue_update` is not worth building and nobody needs to catch up.
    pub watched: bool,
    /// Unix milliseconds, as of the step under way.
    pub now: u64,
    /// The context of the prompt that is being worked on.
    pub origin: Option<Origin>,
    /// The queue that the latest message to enter the conversation came from.
    pub latest_queue: Option<QueueName>,
    /// Which of the session's models is in use. 0 is its own, and the others are its fallbacks.
    pub model: usize,
    /// What was used since the session last told its ancestors.
    pub unreported: Usage,
    /// A call that waited for a child has ended some other way, and the session has yet to tell its supervisor.
    pub has_left_child: bool,
    rng: Rng,
    view: View,
    gate: Gate,
    /// The first is under way. The others were accepted while an aborted one was ending.
    activities: VecDeque<Activity>,
    step: Step,
    /// Whether the driver is at work on the loop's own job, and otherwise how the last one ended.
    awaiting: bool,
    report: Option<Report>,
    /// Why the store did not take the loop's last change.
    refusal: Option<Error>,
    turn: Turn,
    draft: Option<Box<Draft>>,
    /// The calls that are being checked, run or reviewed, detached ones included.
    active: IndexMap<String, ActiveCall>,
    /// The suspended calls whose children have stopped waiting.
    rejoining: HashSet<String>,
    /// The queued steers that cannot wait.
    hurried: Vec<Arc<str>>,
    /// Set until the calls that wait have been refused, for this reason.
    refuse_waits: Option<Refusal>,
    /// What came with a queued prompt and cannot be stored.
    senders: HashMap<Arc<str>, Sender>,
    expected: Option<Box<Expected>>,
    child_calls: Vec<ChildCall>,
    compacting: bool,
    pause: Pause,
    last_run_aborted: bool,
    /// Until it has, the record of whether work is under way is the last worker's.
    has_worked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gate {
    /// What a crash left unfinished is being recorded.
    Restoring,
    Open,
    /// A new conversation begins as soon as the run has ended.
    Restarting,
    /// Running calls may end, and nothing else happens.
    Draining,
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Refusal {
    Aborted,
    Steered,
    Prompted,
}

#[derive(Default)]
struct Sender {
    origin: Option<Origin>,
    output: Option<OutputSpec>,
}

/// What one look at a part of the machine came to.
enum Progress {
    None,
    Made,
    Write(Change),
}

impl Machine {
    /// Rebuilds a session from its changes. It starts nothing. `seed` is the source of all its ids and jitter.
    pub fn new(
        policy: Policy,
        seed: u64,
        call_ids: CallIds,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<Self> {
        let mut ledger = Ledger::new(policy.limits.tool_result_bytes, call_ids);
        changes.into_iter().try_for_each(|change| ledger.replay(change))?;
        let mut machine = Self {
            ledger,
            view: View::new(policy.keep_interrupted_text, policy.limits.tool_result_bytes),
            policy,
            events: Vec::new(),
            jobs: Vec::new(),
            watched: false,
            now: 0,
            origin: None,
            latest_queue: None,
            model: 0,
            unreported: Usage::default(),
            has_left_child: false,
            rng: Rng::with_seed(seed),
            gate: Gate::Restoring,
            activities: VecDeque::new(),
            step: Step::Decide,
            awaiting: false,
            report: None,
            refusal: None,
            turn: Turn::default(),
            draft: None,
            active: IndexMap::new(),
            rejoining: HashSet::new(),
            hurried: Vec::new(),
            refuse_waits: None,
            senders: HashMap::new(),
            expected: None,
            child_calls: Vec::new(),
            compacting: false,
            pause: Pause::default(),
            last_run_aborted: false,
            has_worked: false,
        };
        machine.restore_expected();
        machine.set_child_calls(machine.ledger.descendants.waiting_calls());
        machine.events.clear();
        Ok(machine)
    }

    /// Goes on until the next change, which must then be applied or refused. `None` when all waits for the outside.
    pub fn poll(&mut self, inputs: &Inputs) -> Option<Change> {
        loop {
            debug_assert!(self.events.len() < 1 << 18, "the loop goes round without an end");
            if let Some(change) = self.next_repair().or_else(|| self.next_refusal()).or_else(|| self.next_work()) {
                return Some(change);
            }
            let progress = match self.is_busy().then(|| self.advance_calls(inputs))? {
                Progress::None if !self.awaiting && self.gate != Gate::Draining => self.take_step(inputs),
                progress => progress,
            };
            match progress {
                Progress::None => return None,
                Progress::Made => {}
                Progress::Write(change) => return Some(change),
            }
        }
    }

    /// The store has taken the change.
    pub fn apply(&mut self, change: Change) {
        let logged = match &change {
            Change::Append { message, .. } => Some(Logged::Message(message.clone())),
            Change::Compact { usage, .. } | Change::Spend { usage } => Some(Logged::Spent(*usage)),
            Change::ChildSpend { usage } => Some(Logged::SpentByChild(*usage)),
            Change::Refuse { ids, .. } => {
                ids.iter().for_each(|id| self.announce_resolved(id));
                None
            }
            Change::Detach { message } => {
                self.mark_detached(message);
                None
            }
            _ => None,
        };
        let delivered = if let Change::Append { message, .. } = &change { self.take_delivered(message) } else { None };
        let refuses = matches!(change, Change::Refuse { .. });
        self.ledger.apply(change);
        if refuses {
            self.leave_children();
        }
        let (Some(logged), true) = (logged, self.is_busy()) else { return };
        self.unreported += logged.usage().own;
        if let Logged::Message(message) = &logged {
            self.entered(message, delivered);
        }
        self.current().log.push(logged);
    }

    /// The store has not taken a change that [`Self::poll`] gave.
    pub fn refuse(&mut self, change: Change, error: Error) {
        match change {
            // The session goes on without these. If the store stays broken, its next change will say so.
            Change::Work { .. } | Change::End(_) | Change::Spend { .. } => return self.apply(change),
            Change::Compact { .. } => return self.refusal = Some(error),
            // Held in memory, so that a later turn can still record what really happened.
            Change::EarlyResult { .. } | Change::LateResult { .. } | Change::Refuse { .. } => self.apply(change),
            _ => self.refusal = Some(error.clone()),
        }
        if self.is_busy() {
            self.current().store_failed = true;
            self.fail(error);
        } else if self.gate == Gate::Restoring {
            // A full disk must not keep a file from opening: the next turn tries again.
            (self.gate, self.refusal) = (Gate::Open, None);
        }
    }

    /// The driver has done the loop's own job.
    pub fn report(&mut self, report: Report) {
        if !std::mem::take(&mut self.awaiting) {
            return;
        }
        match report {
            Report::Failed(error) => self.fail(error),
            report => self.report = Some(report),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.activities.is_empty()
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked
    }

    pub fn is_streaming(&self) -> bool {
        self.activities.iter().any(|activity| activity.is_agent)
    }

    pub fn is_compacting(&self) -> bool {
        self.compacting || self.activities.front().is_some_and(|activity| activity.manual.is_some())
    }

    /// Resolves when all that has been accepted so far has settled.
    pub fn settled(&self) -> Option<Settled> {
        self.activities.back().map(|activity| activity.settled.clone())
    }

    pub fn snapshot(&self) -> Event {
        Event::Snapshot {
            messages: self.ledger.messages(),
            partial: self.draft.as_ref().map(|draft| Arc::new(Message::Assistant(draft.message.clone()))),
            partial_arguments: self.draft.as_ref().map(|draft| draft.arguments()).unwrap_or_default(),
            running_tools: self.active.values().filter_map(ActiveCall::shown).collect(),
            pending_calls: self.pending_calls(),
            queue: self.ledger.queues.state(),
            is_streaming: self.is_streaming(),
            run_start: self
                .activities
                .front()
                .map(|activity| self.ledger.transcript.partition_point(|entry| entry.ordinal < activity.first_ordinal)),
        }
    }

    /// An id for a message or an entry. 64 bits keep a file of millions of entries free of collisions.
    fn fresh_id(&mut self) -> String {
        format!("{:016x}", self.rng.u64(..))
    }

    /// Gives a new message its id and its time.
    fn stamp(&mut self, mut message: Message) -> Arc<Message> {
        if message.id().is_none() {
            *message.id_mut() = Some(self.fresh_id());
        }
        *message.timestamp_mut() = self.now;
        Arc::new(message)
    }

    fn append(&mut self, message: Arc<Message>) -> Change {
        Change::Append { entry: self.fresh_id(), message, proposed: None }
    }

    fn start_job(&mut self, effect: Effect) {
        let signal = self.current().signal.clone();
        self.jobs.push(Job { effect, signal, origin: self.origin.clone() });
    }

    fn announce_queues(&mut self) {
        if self.watched {
            self.events.push(Event::QueueUpdate(self.ledger.queues.state()));
        }
    }

    /// Whether a request now would give the model something to answer.
    fn awaits_reply(&mut self) -> bool {
        self.view.follow(&self.ledger.transcript);
        self.view.awaits_reply()
    }

    /// Whether the run under way may start another request or call.
    fn may_go_on(&self) -> bool {
        self.activities.front().is_some_and(Activity::may_go_on)
    }

    /// The activity under way. Only the loop may ask.
    fn current(&mut self) -> &mut Activity {
        self.activities.front_mut().expect("the loop runs only while there is an activity")
    }
}
