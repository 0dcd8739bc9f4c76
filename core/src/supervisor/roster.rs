//! The agents of one supervisor, and how each comes to run.
//!
//! `ending.rs`, `waiting.rs`, `kinship.rs`, `storage.rs` and `retention.rs` have the roster's other decisions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::CancellationToken;

use super::entry::{Entry, Invocation};
use super::record::{AgentChange, AgentStatus, SupervisorClosed, SupervisorEvent};
use super::slots::{Pool, Slots};
use crate::outbox::AnyOutbox;
use crate::session::Lineage;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Agents and conversations have numbers from one count. Only ids are shown outside.
pub(super) struct Roster {
    pub agents: BTreeMap<u64, Entry>,
    pub numbers: HashMap<String, u64>,
    /// The agent whose current invocation that parent's call began.
    pub calls: HashMap<(u64, String), u64>,
    /// The conversations that have agents and are still going on.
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
    pub lineage: Lineage,
    /// Its agents were restored, and wait for the program to go on with it.
    pub dormant: bool,
}

pub(super) enum Job {
    /// Sees the agent's session through a stretch of work.
    Work(u64),
    /// Passes the agent's inbox to its session.
    Forward(u64),
    /// Has the session of an agent that has ended let go of its MCP servers.
    Release(u64),
    /// Times the agent's eviction, unless the token is cancelled.
    Expire(u64, Delay, CancellationToken),
    /// Closes the session of an agent that was evicted.
    Close(Box<Entry>),
}

pub(super) enum Delay {
    None,
    /// The option `retainMs`.
    Retention,
    /// A moment, after which it is tried again.
    Retry,
}

pub(crate) struct Watcher {
    pub push: Box<Push>,
    pub backlog: Arc<dyn AnyOutbox>,
}

/// Called under the supervisor's lock, so it only queues.
type Push = dyn Fn(&Arc<SupervisorEvent>) + Send + Sync;

impl Roster {
    pub fn new(max_concurrent: usize) -> Self {
        Self {
            agents: BTreeMap::new(),
            numbers: HashMap::new(),
            calls: HashMap::new(),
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

    pub fn find(&self, id: &str, is_reachable: impl FnOnce(u64, &Entry) -> bool) -> Result<u64> {
        let number = self.numbers.get(id).copied().filter(|number| is_reachable(*number, &self.agents[number]));
        number.ok_or_else(|| Error::new(ErrorCode::UnknownAgent, format!("there is no agent {id:.64}")))
    }

    pub fn announce(&mut self, number: u64, change: AgentChange) {
        if !self.watchers.is_empty() {
            let event = Arc::new(SupervisorEvent { r#type: change, record: self.entry(number).record.clone() });
            self.watchers.iter().for_each(|watcher| (watcher.push)(&event));
        }
    }

    /// Gives an entry its place below its parent.
    pub fn add(&mut self, mut entry: Entry) -> u64 {
        let number = self.next_number();
        let above = entry.parent.and_then(|parent| self.agents.get(&parent));
        (entry.root, entry.depth) =
            above.map_or((entry.parent.unwrap_or(number), 1), |above| (above.root, above.depth + 1));
        let conversation = self.conversations.get(&entry.root);
        entry.home = conversation.map(|root| root.lineage.clone()).filter(Lineage::is_stored);
        self.children.extend(entry.parent.map(|parent| (parent, number)));
        self.calls.extend(entry.parent.zip(entry.invocation.call.clone()).map(|call| (call, number)));
        self.numbers.insert(entry.record.id.clone(), number);
        self.agents.insert(number, entry);
        number
    }

    /// Gives an agent that has ended its next invocation.
    pub fn renew(&mut self, number: u64, next: Invocation) -> Result<()> {
        self.check_open()?;
        self.wake_family(number, next.origin.clone())?;
        let record = &self.entry(number).record;
        if !record.status.has_ended() {
            let why = format!("{} is still {}; steer it instead", record.id, record.status);
            return Err(Error::new(ErrorCode::Busy, why));
        }
        self.mark_read(number);
        let entry = self.entry(number);
        let [earlier, call] = [&entry.invocation, &next].map(|invocation| entry.parent.zip(invocation.call.clone()));
        entry.renew(next);
        earlier.and_then(|earlier| self.calls.remove(&earlier));
        self.calls.extend(call.map(|call| (call, number)));
        self.launch(number);
        Ok(())
    }

    /// Gives the agent a slot, or a place in the line for one.
    pub fn launch(&mut self, number: u64) {
        self.active.insert(number);
        let entry = self.entry(number);
        (entry.record.status, entry.invocation.blocked) = (AgentStatus::Queued, false);
        let pool = match (entry.invocation.foreground, entry.parent) {
            (true, None) => return self.start(number),
            (true, Some(_)) => Pool::Foreground(entry.root),
            (false, _) => Pool::Background,
        };
        self.slots.enqueue(number, pool);
        self.fill_slots();
        if self.entry(number).record.status == AgentStatus::Queued {
            self.publish(number);
        }
    }

    /// If the waiter is an agent, the one that it waits for may run on its slot.
    pub fn lend_slot(&mut self, waiter: u64, awaited: u64) {
        if self.active.contains(&waiter) && self.active.contains(&awaited) {
            self.slots.offer(waiter, awaited);
            self.fill_slots();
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
        self.jobs.push(Job::Work(number));
        self.publish(number);
    }

    /// Has the agent attend to what it was sent.
    pub fn nudge(&mut self, number: u64) {
        let Entry { record, invocation, shelved: false, .. } = self.entry(number) else { return };
        match record.status {
            _ if invocation.working => self.jobs.push(Job::Forward(number)),
            AgentStatus::Waiting if invocation.blocked && !invocation.is_unblocked() => {}
            AgentStatus::Running | AgentStatus::Waiting => self.launch(number),
            _ => {}
        }
    }

    /// Does all that follows from a new status.
    ///
    /// The ancestors are set going before the status is stored, so that a crash in between only repeats this.
    pub fn publish(&mut self, number: u64) {
        if !self.entry(number).shelved {
            self.rejoin_ancestors(number);
            self.report(number);
            self.save(number).ok();
        }
        self.announce(number, AgentChange::Status);
        let Entry { record, invocation, .. } = self.entry(number);
        invocation.end.send_replace(record.status.has_ended().then(|| record.clone()));
        self.review(number);
        self.hearer(number).into_iter().for_each(|above| self.follow_descendants(above));
    }
}
