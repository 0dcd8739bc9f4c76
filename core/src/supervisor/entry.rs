//! What the supervisor keeps of one agent.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::Shared;
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::options::SpawnOptions;
use super::progress::Progress;
use super::record::AgentRecord;
use crate::outbox::Outbox;
use crate::session::Session;
use crate::vocabulary::{Event, Origin};

pub(super) struct Entry {
    pub record: AgentRecord,
    /// The number of the conversation or agent whose model spawned it.
    pub parent: Option<u64>,
    /// The number of its topmost ancestor, or its own.
    pub root: u64,
    /// 1 for a child, 2 for a grandchild.
    pub depth: u32,
    pub options: SpawnOptions,
    /// Set once its setup has succeeded.
    pub live: Option<Live>,
    pub invocation: Invocation,
    /// Held while its session is worked on, and while that lets go of its servers.
    pub session_turn: Arc<Mutex<()>>,
    pub handles: usize,
    pub retention: Retention,
}

pub(super) struct Live {
    pub session: Session,
    /// The events that the record has yet to count. None is ever dropped.
    pub feed: Arc<Outbox<Arc<Event>>>,
}

pub(super) enum Retention {
    Needed,
    /// Its last `retainMs` is running. Dropping the guard stops the timer.
    Ending {
        _timer: DropGuard,
    },
    /// It goes as soon as its own children have.
    Due,
}

/// One prompt of an agent: its spawn, or a resume.
pub(super) struct Invocation {
    /// Tells this one from the agent's others.
    pub serial: u32,
    /// The prompt, until it has entered the conversation.
    pub task: Option<String>,
    pub foreground: bool,
    pub origin: Option<Origin>,
    /// Whether a task is seeing its session through a stretch of work.
    pub working: bool,
    /// Steers on their way to the session. One leaves only as the session takes it.
    pub inbox: VecDeque<String>,
    pub inbox_turn: Arc<Mutex<()>>,
    /// The notices of its descendants' ends that are still in its queue, with those agents.
    pub notices: HashMap<Arc<str>, u64>,
    pub stop: CancellationToken,
    pub progress: Progress,
    pub good_turns: u32,
    /// The id of the notice that told it to wrap up.
    pub wrap_up: Option<Arc<str>>,
    pub hit_hard_limit: bool,
    pub unread: bool,
    /// Who was told of the end, and the id of the notice.
    pub told: Option<(u64, Arc<str>)>,
    pub end: Option<oneshot::Sender<AgentRecord>>,
    pub ended: Shared<oneshot::Receiver<AgentRecord>>,
}

impl Entry {
    pub fn session(&self) -> Option<&Session> {
        self.live.as_ref().map(|live| &live.session)
    }

    /// The id under which the session knows the prompt of the current invocation.
    pub fn task_id(&self) -> String {
        format!("{}-task-{}", self.record.id, self.invocation.serial)
    }

    /// Begins the next invocation. A task that never entered the conversation goes first.
    pub fn renew(&mut self, prompt: String, foreground: bool, origin: Option<Origin>) {
        let (task, inbox) = match self.record.kept_task.take() {
            Some(kept) => (kept, [prompt].into()),
            None => (prompt, VecDeque::new()),
        };
        self.invocation = Invocation { inbox, ..Invocation::new(self.invocation.serial + 1, task, foreground, origin) };
        let AgentRecord { id, r#type, tool_uses, compactions, usage, .. } = std::mem::take(&mut self.record);
        self.record = AgentRecord { id, r#type, tool_uses, compactions, usage, ..AgentRecord::default() };
    }
}

impl Invocation {
    pub fn new(serial: u32, task: String, foreground: bool, origin: Option<Origin>) -> Self {
        let (end, ended) = oneshot::channel();
        Self {
            serial,
            task: Some(task),
            foreground,
            origin,
            working: false,
            inbox: VecDeque::new(),
            inbox_turn: Arc::default(),
            notices: HashMap::new(),
            stop: CancellationToken::new(),
            progress: Progress::default(),
            good_turns: 0,
            wrap_up: None,
            hit_hard_limit: false,
            unread: true,
            told: None,
            end: Some(end),
            ended: ended.shared(),
        }
    }
}
