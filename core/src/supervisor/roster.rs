//! The agents of one supervisor, and how each moves from queued to running to ended to evicted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::delegation::Parent;
use super::slots::Slots;
use super::{
    AgentChange, AgentRecord, AgentStatus, SpawnOptions, Supervisor, SupervisorClosed, SupervisorEvent, invocation,
};
use crate::machine::AbortMode;
use crate::outbox::Lane;
use crate::runtime;
use crate::session::Session;
use crate::vocabulary::{Error, ErrorCode, Notice, Result, StreamingBehavior};

pub(super) struct Roster {
    pub agents: BTreeMap<u64, Entry>,
    /// Those that are queued or running.
    pub active: BTreeSet<u64>,
    pub slots: Slots,
    pub spawned: u64,
    pub watchers: Arc<[Arc<Watcher>]>,
    pub closing: Option<Shared<BoxFuture<'static, SupervisorClosed>>>,
}

pub(crate) struct Watcher {
    pub push: Box<Push>,
    pub lane: Arc<dyn Lane>,
}

/// Called under the supervisor's lock, so it only queues.
type Push = dyn Fn(&Arc<SupervisorEvent>) + Send + Sync;

pub(super) struct Entry {
    pub record: AgentRecord,
    pub parent: Option<Arc<Parent>>,
    pub options: SpawnOptions,
    /// Set once its setup has succeeded.
    pub session: Option<Session>,
    pub invocation: Invocation,
    pub handles: usize,
    pub eviction: Option<AbortOnDropHandle<()>>,
}

/// One prompt of an agent: its spawn, or a resume.
pub(super) struct Invocation {
    /// Tells this one from the agent's others.
    pub serial: u32,
    pub task: String,
    pub foreground: bool,
    /// Steers on their way to the session. One leaves only as the session takes it.
    pub inbox: VecDeque<String>,
    pub inbox_turn: Arc<tokio::sync::Mutex<()>>,
    pub stop: CancellationToken,
    pub good_turns: u32,
    pub wrap_up: Option<Arc<str>>,
    pub hit_hard_limit: bool,
    pub unread: bool,
    /// The notice that tells the parent of the end.
    pub notice: Option<Arc<str>>,
    end: Option<oneshot::Sender<AgentRecord>>,
    pub ended: Shared<oneshot::Receiver<AgentRecord>>,
}

impl Invocation {
    pub fn new(serial: u32, task: String, foreground: bool) -> Self {
        let (end, ended) = oneshot::channel();
        Self {
            serial,
            task,
            foreground,
            inbox: VecDeque::new(),
            inbox_turn: Arc::default(),
            stop: CancellationToken::new(),
            good_turns: 0,
            wrap_up: None,
            hit_hard_limit: false,
            unread: true,
            notice: None,
            end: Some(end),
            ended: ended.shared(),
        }
    }
}

impl Roster {
    pub fn new(max_concurrent: usize) -> Self {
        let slots = Slots::new(max_concurrent);
        Self {
            agents: BTreeMap::new(),
            active: BTreeSet::new(),
            slots,
            spawned: 0,
            watchers: Arc::default(),
            closing: None,
        }
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closing.is_some() { Err(Error::new(ErrorCode::Closed, "the supervisor is closed")) } else { Ok(()) }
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

    /// Starts the entry's invocation, or queues it.
    pub fn launch(&mut self, supervisor: &Supervisor, number: u64) {
        self.active.insert(number);
        self.entry(number).record.status = AgentStatus::Queued;
        if self.entry(number).invocation.foreground {
            return self.start(supervisor, number);
        }
        self.slots.enqueue(number);
        self.fill_slots(supervisor);
        if self.entry(number).record.status == AgentStatus::Queued {
            self.announce(number, AgentChange::Status);
        }
    }

    pub fn fill_slots(&mut self, supervisor: &Supervisor) {
        while let Some(number) = self.slots.admit() {
            self.start(supervisor, number);
        }
    }

    fn start(&mut self, supervisor: &Supervisor, number: u64) {
        self.entry(number).record.status = AgentStatus::Running;
        self.announce(number, AgentChange::Status);
        runtime::spawn(invocation::invoke(supervisor.clone(), number));
    }

    pub fn stop(&mut self, supervisor: &Supervisor, number: u64) {
        let entry = self.entry(number);
        entry.invocation.stop.cancel();
        match (entry.record.status, &entry.session) {
            (AgentStatus::Queued, _) => self.end(supervisor, number, AgentStatus::Stopped),
            (AgentStatus::Running, Some(session)) => drop(session.abort_with(AbortMode::Keep)),
            _ => {}
        }
    }

    /// The one way in which an invocation ends.
    pub fn end(&mut self, supervisor: &Supervisor, number: u64, status: AgentStatus) {
        let closing = self.closing.is_some();
        let Entry { record, invocation, session, parent, .. } = self.entry(number);
        if let Some(session) = session {
            invocation.wrap_up.iter().for_each(|id| drop(session.withdraw_queued(id)));
            let queue = session.queue();
            let left = session.clear_queue().map(|cleared| [cleared.steering, cleared.follow_up].concat());
            // Someone closed the child's session, which leaves its queue readable.
            let still_there = |_| queue.steering.iter().chain(&queue.follow_up).map(|text| text.to_string()).collect();
            record.undelivered.extend(left.unwrap_or_else(still_there));
            record.usage = session.usage().into();
        }
        record.undelivered.extend(invocation.inbox.drain(..));
        record.active_tools.clear();
        record.status = status;
        if let Some(parent) = parent.as_ref().and_then(|parent| parent.session.upgrade())
            && !(invocation.foreground || closing)
        {
            let text = format!(
                "Background agent {} ({}) has ended: {status}. Call get_subagent_result for its result.",
                record.id, record.r#type
            );
            let custom_type = Some("agent_end".into());
            let notice = Notice {
                text,
                deliver_as: StreamingBehavior::FollowUp,
                trigger_turn: true,
                urgent: false,
                custom_type,
            };
            let past_full_queues = |_| parent.send_message(Notice { urgent: true, ..notice.clone() });
            invocation.notice = parent.send_message(notice.clone()).or_else(past_full_queues).ok();
        }
        let (end, record) = (invocation.end.take(), record.clone());
        self.active.remove(&number);
        self.slots.release(number);
        self.announce(number, AgentChange::Status);
        end.into_iter().for_each(|end| drop(end.send(record.clone())));
        if !closing {
            self.fill_slots(supervisor);
        }
    }

    /// The result has been read, or is about to be replaced, so the parent need not hear of it.
    pub fn mark_read(&mut self, number: u64) {
        let Entry { invocation, parent, .. } = self.entry(number);
        invocation.unread = false;
        if let (Some(id), Some(parent)) =
            (invocation.notice.take(), parent.as_ref().and_then(|parent| parent.session.upgrade()))
        {
            let _ = parent.withdraw_queued(&id);
        }
    }

    /// Starts the agent's last `retainMs` if nothing needs it any more. A new handle ends that wait.
    pub fn let_go(&mut self, supervisor: &Supervisor, number: u64) {
        let closing = self.closing.is_some();
        let entry = self.entry(number);
        entry.handles -= 1;
        if entry.handles > 0 || entry.invocation.unread || closing {
            return;
        }
        let (retain, supervisor) = (Duration::from_millis(supervisor.0.options.retain_ms), supervisor.downgrade());
        entry.eviction = Some(AbortOnDropHandle::new(runtime::spawn(async move {
            runtime::sleep(retain).await;
            let evicted = supervisor.upgrade().and_then(|supervisor| supervisor.step(|roster| roster.evict(number)));
            evicted.and_then(|entry| entry.session).iter().for_each(|session| drop(session.close()));
        })));
    }

    fn evict(&mut self, number: u64) -> Option<Entry> {
        let is_due = |entry: &&Entry| {
            entry.eviction.as_ref().is_some_and(|timer| timer.abort_handle().id() == tokio::task::id())
        };
        self.agents.get(&number).filter(is_due).filter(|_| self.closing.is_none())?;
        self.announce(number, AgentChange::Evicted);
        self.agents.remove(&number)
    }
}
