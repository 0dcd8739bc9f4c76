//! The agents of one supervisor, and how each moves from queued to running to ended.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::CancellationToken;

use super::entry::{Entry, Invocation, Retention};
use super::options::SpawnOptions;
use super::record::{AgentChange, AgentRecord, AgentStatus, SupervisorClosed, SupervisorEvent};
use super::slots::{Pool, Slots};
use crate::machine::AbortMode;
use crate::outbox::Lane;
use crate::session::{Session, WeakSession};
use crate::vocabulary::{Error, ErrorCode, Event, Outcome, OutcomeStop, Result};

/// Agents and conversations have numbers from one count. Only ids are shown outside.
pub(super) struct Roster {
    pub agents: BTreeMap<u64, Entry>,
    pub numbers: HashMap<String, u64>,
    /// The conversations that have spawned agents and are still going on.
    pub conversations: HashMap<u64, Conversation>,
    /// Each parent with each of its children.
    pub children: BTreeSet<(u64, u64)>,
    /// The agents that have not ended.
    pub active: BTreeSet<u64>,
    pub slots: Slots,
    last_number: u64,
    pub watchers: Arc<[Arc<Watcher>]>,
    /// What is to be set going once the lock is released.
    pub jobs: Vec<Job>,
    pub closing: Option<Shared<BoxFuture<'static, SupervisorClosed>>>,
}

/// What a session that is not itself an agent holds between two calls of `new_session`.
pub(super) struct Conversation {
    pub session: WeakSession,
    pub id: String,
}

pub(super) enum Job {
    /// Sees the agent's session through a stretch of work.
    Work(u64),
    /// Passes the agent's inbox to its session.
    Forward(u64),
    /// Waits `retainMs` for the agent's eviction, unless the token is cancelled.
    Expire(u64, CancellationToken),
    /// Closes the session of an agent that was evicted.
    Close(Box<Entry>),
}

pub(crate) struct Watcher {
    pub push: Box<Push>,
    pub lane: Arc<dyn Lane>,
}

/// Called under the supervisor's lock, so it only queues.
type Push = dyn Fn(&Arc<SupervisorEvent>) + Send + Sync;

impl Roster {
    pub fn new(max_concurrent: usize) -> Self {
        Self {
            agents: BTreeMap::new(),
            numbers: HashMap::new(),
            conversations: HashMap::new(),
            children: BTreeSet::new(),
            active: BTreeSet::new(),
            slots: Slots::new(max_concurrent),
            last_number: 0,
            watchers: Arc::default(),
            jobs: Vec::new(),
            closing: None,
        }
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closing.is_some() { Err(Error::new(ErrorCode::Closed, "the supervisor is closed")) } else { Ok(()) }
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// For an agent that is active or has a handle, and so cannot have been evicted.
    pub fn entry(&mut self, number: u64) -> &mut Entry {
        self.agents.get_mut(&number).expect("an agent is kept while it is active or has a handle")
    }

    pub fn announce(&mut self, number: u64, change: AgentChange) {
        if !self.watchers.is_empty() {
            let event = Arc::new(SupervisorEvent { r#type: change, record: self.entry(number).record.clone() });
            self.watchers.iter().for_each(|watcher| (watcher.push)(&event));
        }
    }

    pub fn add(
        &mut self,
        parent: Option<u64>,
        record: AgentRecord,
        options: SpawnOptions,
        invocation: Invocation,
    ) -> u64 {
        let number = self.next_number();
        let above = parent.and_then(|parent| self.agents.get(&parent));
        let (root, depth) = above.map_or((parent.unwrap_or(number), 1), |above| (above.root, above.depth + 1));
        self.children.extend(parent.map(|parent| (parent, number)));
        self.numbers.insert(record.id.clone(), number);
        let (session_turn, retention) = (Arc::default(), Retention::Needed);
        let entry =
            Entry { record, parent, root, depth, options, live: None, invocation, session_turn, handles: 0, retention };
        self.agents.insert(number, entry);
        number
    }

    /// Gives the agent a slot, or a place in the line for one.
    pub fn launch(&mut self, number: u64) {
        self.active.insert(number);
        let entry = self.entry(number);
        entry.record.status = AgentStatus::Queued;
        let pool = match (entry.invocation.foreground, entry.parent) {
            (true, None) => return self.start(number),
            (true, Some(_)) => Pool::Foreground(entry.root),
            (false, _) => Pool::Background,
        };
        self.slots.enqueue(number, pool);
        self.fill_slots();
        if self.entry(number).record.status == AgentStatus::Queued {
            self.announce(number, AgentChange::Status);
        }
    }

    pub fn fill_slots(&mut self) {
        while self.closing.is_none()
            && let Some(number) = self.slots.admit()
        {
            self.start(number);
        }
    }

    fn start(&mut self, number: u64) {
        let entry = self.entry(number);
        (entry.record.status, entry.invocation.working) = (AgentStatus::Running, true);
        self.announce(number, AgentChange::Status);
        self.jobs.push(Job::Work(number));
    }

    /// Has the agent attend to its inbox and its queue.
    pub fn nudge(&mut self, number: u64) {
        let entry = self.entry(number);
        if entry.invocation.working {
            self.jobs.push(Job::Forward(number));
        } else if entry.record.status == AgentStatus::Running {
            self.launch(number);
        }
    }

    pub fn stop(&mut self, number: u64) {
        let entry = self.entry(number);
        if entry.record.status.has_ended() {
            return;
        }
        entry.invocation.stop.cancel();
        if entry.invocation.working {
            entry.session().iter().for_each(|session| drop(session.abort_with(AbortMode::Keep)));
        } else {
            self.end(number, AgentStatus::Stopped);
        }
    }

    /// Counts the events that the agent's session has emitted so far.
    pub fn absorb(&mut self, number: u64) {
        let Some(live) = self.agents.get(&number).and_then(|entry| entry.live.as_ref()) else { return };
        let (session, events) = (live.session.clone(), live.feed.take());
        live.feed.finish();
        for event in events {
            let entry = self.entry(number);
            if entry.record.status.has_ended() {
                return;
            }
            if let Event::MessageEnd { message } = &*event
                && let Some(id) = message.id()
            {
                entry.invocation.notices.remove(id);
                if entry.invocation.task.is_some() && id == entry.task_id() {
                    entry.invocation.task = None;
                }
            }
            if let Some(change) = entry.invocation.progress.count(&mut entry.record, &event) {
                entry.record.usage = session.usage().own.into();
                self.announce(number, change);
            }
        }
    }

    /// Decides what follows a stretch of work: more of it, a rest until its children end, or the end.
    pub fn settle(&mut self, number: u64, settled: Result<Outcome>) {
        self.absorb(number);
        let status = judge(&self.entry(number).invocation, &settled);
        let entry = self.entry(number);
        entry.record.error = settled.err().map(|error| error.message).filter(|_| status == AgentStatus::Error);
        let has_news = || {
            let queued = entry.session().map_or(0, |session| session.state().pending_message_count);
            queued + entry.invocation.inbox.len() + entry.invocation.notices.len() > 0
        };
        if status != AgentStatus::Completed || entry.invocation.progress.is_empty() {
            self.end(number, status);
        } else if has_news() {
            self.jobs.push(Job::Work(number));
        } else if self.descendants(number).iter().any(|below| self.active.contains(below)) {
            self.entry(number).invocation.working = false;
            self.slots.release(number);
            self.fill_slots();
        } else {
            self.end(number, status);
        }
    }

    /// The one way in which an invocation ends.
    fn end(&mut self, number: u64, status: AgentStatus) {
        let entry = self.entry(number);
        let task_id = entry.task_id();
        let Entry { record, invocation, live, .. } = entry;
        (record.status, invocation.working) = (status, false);
        std::mem::take(&mut invocation.progress).conclude(record);
        record.kept_task = invocation.task.take();
        if let Some(live) = live {
            let own = invocation.wrap_up.iter().chain(invocation.notices.keys()).map(|id| &**id).chain([&*task_id]);
            own.for_each(|id| drop(live.session.withdraw_queued(id)));
            record.undelivered.extend(take_queued(&live.session));
            record.usage = live.session.usage().own.into();
        }
        record.undelivered.extend(invocation.inbox.drain(..));
        let (end, record) = (invocation.end.take(), record.clone());
        self.active.remove(&number);
        self.slots.forget(number);
        self.report(number);
        self.pass_up(number);
        // One that rests until its descendants have ended may not have been told of this one.
        self.hearer(number).filter(|above| self.active.contains(above)).into_iter().for_each(|above| self.nudge(above));
        self.entry(number).invocation.origin = None;
        self.announce(number, AgentChange::Status);
        end.into_iter().for_each(|end| drop(end.send(record.clone())));
        self.review(number);
        self.fill_slots();
    }
}

fn judge(invocation: &Invocation, settled: &Result<Outcome>) -> AgentStatus {
    let outcome = settled.as_ref().map_or_else(|error| error.outcome.as_deref(), Some);
    let was_aborted = outcome.is_some_and(|outcome| outcome.stop_reason == OutcomeStop::Aborted);
    match () {
        () if invocation.stop.is_cancelled() || was_aborted && !invocation.hit_hard_limit => AgentStatus::Stopped,
        () if invocation.hit_hard_limit => AgentStatus::Aborted,
        () if settled.is_err() => AgentStatus::Error,
        () if invocation.wrap_up.is_some() => AgentStatus::Steered,
        () => AgentStatus::Completed,
    }
}

fn take_queued(session: &Session) -> Vec<String> {
    let queue = session.queue();
    // Someone closed the child's session, which leaves its queue readable.
    let still_there = |_| queue.steering.iter().chain(&queue.follow_up).map(|text| text.to_string()).collect();
    session.clear_queue().map(|cleared| [cleared.steering, cleared.follow_up].concat()).unwrap_or_else(still_there)
}
