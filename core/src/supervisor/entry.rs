//! What the supervisor keeps of one agent.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::options::SpawnOptions;
use super::progress::Progress;
use super::record::AgentRecord;
use crate::outbox::Outbox;
use crate::session::{Lineage, Session};
use crate::vocabulary::{CallAnswer, Event, Origin, PendingCall, ids};

#[derive(Default)]
pub(super) struct Entry {
    pub record: AgentRecord,
    /// The number of the conversation or agent whose model spawned it.
    pub parent: Option<u64>,
    /// The number of its topmost ancestor, or its own.
    pub root: u64,
    /// 1 for a child, 2 for a grandchild. A conversation is at 0.
    pub depth: u32,
    /// Puts it under its parent's handlers and budget. A restored grandchild has none until its parent is open.
    pub lineage: Option<Lineage>,
    /// The conversation in whose store it is kept.
    pub home: Option<Lineage>,
    /// Its home has closed or moved. What happens to it here is no longer recorded or reported.
    pub shelved: bool,
    /// Its stored queue may hold messages that were handed back while its session was not open.
    pub has_stale_queue: bool,
    pub options: SpawnOptions,
    /// Set once its setup has succeeded.
    pub live: Option<Live>,
    pub invocation: Invocation,
    /// Held while its session is being opened.
    pub opening: Arc<Mutex<()>>,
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

#[derive(Default)]
pub(super) enum Retention {
    #[default]
    Needed,
    /// Its last `retainMs` is running. Dropping the guard stops the timer.
    Ending { _timer: DropGuard },
    /// It goes as soon as its own children have.
    Due,
}

/// One prompt of an agent: its spawn, or a resume. What serde writes of it outlasts the process.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Invocation {
    /// Tells this one from the agent's others.
    pub serial: u32,
    /// The prompt, until it has entered the conversation.
    pub task: Option<String>,
    pub foreground: bool,
    /// The parent's `Agent` call that began it.
    pub call: Option<String>,
    /// Steers on their way to the session. One leaves only as the session takes it.
    pub inbox: VecDeque<Steer>,
    /// Its own calls that wait.
    pub waits: Vec<PendingCall>,
    /// Answers to its calls, until it has a slot and its session is open.
    pub answers: Vec<(String, CallAnswer)>,
    /// Likewise its calls whose children have stopped waiting.
    pub rejoins: Vec<String>,
    /// The ancestors' calls that are suspended while it waits, each with that ancestor's depth.
    pub suspended: Vec<(u32, String)>,
    /// Its session has settled as waiting, so that an ordinary steer or a notice does not wake it.
    pub blocked: bool,
    pub stopped: bool,
    /// Whether it was told to wrap up.
    pub wrap_up: bool,
    pub hit_hard_limit: bool,
    pub read: bool,
    /// The depth of the ancestor that was told of the end.
    pub told: Option<u32>,
    #[serde(skip)]
    pub origin: Option<Origin>,
    /// Whether a task is seeing its session through a stretch of work.
    #[serde(skip)]
    pub working: bool,
    /// Its session was given more to do during this stretch, perhaps after it had settled.
    #[serde(skip)]
    pub stirred: bool,
    #[serde(skip)]
    pub inbox_turn: Arc<Mutex<()>>,
    /// Ends the opening of its session, and the screening of its task.
    #[serde(skip)]
    pub stop: CancellationToken,
    #[serde(skip)]
    pub progress: Progress,
    #[serde(skip)]
    pub good_turns: u32,
    /// Signals each change of status, and holds the record once it has ended.
    #[serde(skip)]
    pub end: watch::Sender<Option<AgentRecord>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Steer {
    /// Lets the session take it once, whatever crashes.
    pub id: String,
    pub text: String,
    pub now: bool,
}

impl Entry {
    pub fn session(&self) -> Option<&Session> {
        self.live.as_ref().map(|live| &live.session)
    }

    /// The id under which the session knows the prompt of the current invocation.
    pub fn task_id(&self) -> String {
        format!("{}-task-{}", self.record.id, self.invocation.serial)
    }

    /// The id of the notice of its end, which no ancestor accepts twice.
    pub fn notice_id(&self) -> String {
        format!("{}-end-{}", self.record.id, self.invocation.serial)
    }

    /// Begins the next invocation. A task that never entered the conversation goes first.
    pub fn renew(&mut self, mut next: Invocation) {
        if let Some(kept) = self.record.kept_task.take() {
            next.inbox.extend(next.task.replace(kept).map(|prompt| Steer::new(prompt, false)));
        }
        self.invocation = Invocation { serial: self.invocation.serial + 1, ..next };
        let AgentRecord { id, r#type, tool_uses, compactions, usage, pending_calls, .. } =
            std::mem::take(&mut self.record);
        self.record =
            AgentRecord { id, r#type, tool_uses, compactions, usage, pending_calls, ..AgentRecord::default() };
    }
}

impl Invocation {
    pub fn new(task: String, foreground: bool, origin: Option<Origin>) -> Self {
        Self { task: Some(task), foreground, origin, ..Self::default() }
    }

    /// Whether it has been sent anything that ends a wait.
    pub fn is_unblocked(&self) -> bool {
        !self.answers.is_empty() || !self.rejoins.is_empty() || self.inbox.iter().any(|steer| steer.now)
    }
}

impl Steer {
    pub fn new(text: String, now: bool) -> Self {
        Self { id: ids::fresh(), text, now }
    }
}
