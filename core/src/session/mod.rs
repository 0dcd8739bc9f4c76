//! A session: the machine behind a lock, the driver that does its I/O, and the public face of both.

mod control;
mod driver;
mod event_stream;
mod handlers;
mod hooks;
mod intake;
mod lifecycle;
mod listeners;
mod options;
mod report;
mod run;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared as SharedFuture};
use parking_lot::Mutex;

pub use self::event_stream::EventStream;
use self::handlers::Handlers;
pub use self::hooks::*;
pub use self::lifecycle::Closed;
pub use self::listeners::Subscription;
use self::listeners::Taps;
pub(crate) use self::listeners::{Pace, Tap};
pub use self::options::{Paths, SessionOptions};
pub use self::report::{ContextUsage, SessionState, SessionStats, TokenTotals};
pub use self::run::{Canceller, Done, PromptOptions, Run};
use crate::machine::Machine;
use crate::model::{Model, ModelSpec};
use crate::resources::Resources;
use crate::store::{self, Change};
use crate::tool::{ToolSet, ToolSource, mcp};
use crate::vocabulary::{Error, ErrorCode, QueueName, Result, ThinkingLevel};
use crate::{callback, runtime};

/// One conversation with a model. Clones share it.
///
/// Every method takes effect at the call, from any thread and from inside any callback. A future that one returns
/// only waits: dropping it changes nothing, and it may be awaited on any executor.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

/// For a tool or handler that needs its own session, which it would otherwise keep alive until `close`.
#[derive(Clone)]
pub struct WeakSession(Weak<Shared>);

struct Shared {
    /// Tells sessions apart for `would_deadlock`.
    serial: u64,
    system_prompt: Arc<str>,
    resources: Resources,
    stream_idle_timeout: Duration,
    abort_grace: Duration,
    /// How many events the driver has emitted since listeners were last woken.
    unflushed: AtomicUsize,
    state: Mutex<State>,
}

/// No code of the program runs under this lock, not even a destructor.
struct State {
    machine: Machine,
    session_id: Arc<str>,
    model_spec: ModelSpec,
    model: Arc<dyn Model>,
    thinking_level: ThinkingLevel,
    /// What the model remembers of earlier requests, and which model that was.
    memo: Option<(Arc<dyn Model>, crate::model::Memo)>,
    tools: Arc<ToolSet>,
    sources: Vec<Arc<dyn ToolSource>>,
    sources_loaded: usize,
    handlers: Arc<Handlers>,
    taps: Taps,
    driving: bool,
    closing: Option<SharedFuture<BoxFuture<'static, Closed>>>,
}

impl Session {
    /// Checks the options and opens the session file, if any. It starts no thread and makes no request.
    pub fn new(options: SessionOptions) -> Result<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let model_spec = options.model.clone().map_or_else(ModelSpec::from_env, Ok)?;
        let model = ModelSpec::resolve(Some(&model_spec))?;
        let policy = options.policy(model.info().context_window)?;
        let tools = ToolSet::default().with(&options.tools)?;
        let servers = mcp::source(&options.mcp_servers, &options.limits)?;
        let resources = Resources::load(Paths::list(&options.prompts_dir), Paths::list(&options.skills_dir))?;
        let sections = [options.system_prompt, resources.skill_listing()].into_iter().flatten();
        let system_prompt = sections.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n").into();

        let fresh_id = uuid::Uuid::new_v4().to_string();
        let (store, session_id, changes) = match &options.session_file {
            Some(path) => store::open(path, options.sync, &fresh_id)
                .map(|file| (Some(file.store), file.session_id, file.changes))?,
            None => (None, fresh_id, Vec::new()),
        };
        let modes = [(QueueName::Steering, options.steering_mode), (QueueName::FollowUp, options.follow_up_mode)];
        let modes = modes.into_iter().map(|(queue, mode)| Change::Mode { queue, mode });
        let mut machine = Machine::new(policy, store, modes.chain(changes));
        if !options.messages.is_empty() && !machine.ledger.transcript.is_empty() {
            let why = "messages cannot be given with a sessionFile that already holds a conversation";
            return Err(Error::new(ErrorCode::InvalidOptions, why));
        }
        machine.import(options.messages)?;

        let state = State {
            machine,
            session_id: session_id.into(),
            model_spec,
            model,
            thinking_level: options.thinking_level,
            memo: None,
            tools,
            sources: options.tool_sources.into_iter().chain(servers).collect(),
            sources_loaded: 0,
            handlers: Arc::default(),
            taps: Taps::default(),
            driving: false,
            closing: None,
        };
        Ok(Self(Arc::new(Shared {
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            system_prompt,
            resources,
            stream_idle_timeout: Duration::from_millis(options.stream_idle_timeout_ms),
            abort_grace: Duration::from_millis(options.abort_grace_ms),
            unflushed: AtomicUsize::new(0),
            state: Mutex::new(state),
        })))
    }

    pub fn downgrade(&self) -> WeakSession {
        WeakSession(Arc::downgrade(&self.0))
    }

    /// Whether the running code is a tool, handler or awaited listener that this session is waiting for.
    pub fn is_waiting_for_caller(&self) -> bool {
        callback::is_inside(self.0.serial)
    }

    pub(crate) fn serial(&self) -> u64 {
        self.0.serial
    }

    fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.0.state.lock())
    }

    /// Makes one transition, wakes the listeners, and starts the driver if there is now work for it.
    fn step<T>(&self, transition: impl FnOnce(&mut State) -> T) -> T {
        let (result, starts) = self.step_quietly(|state| {
            let result = transition(state);
            (result, state.machine.is_busy() && !std::mem::replace(&mut state.driving, true))
        });
        if starts {
            runtime::spawn(driver::drive(self.clone()));
        }
        self.flush();
        result
    }

    /// Events join the listeners' lanes under the lock, so all see them in the order of the transitions.
    fn step_quietly<T>(&self, transition: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.0.state.lock();
        let result = transition(state);
        if !state.machine.events.is_empty() {
            self.0.unflushed.fetch_add(state.machine.events.len(), Ordering::Relaxed);
            state.machine.events.drain(..).for_each(|event| state.taps.publish(event));
        }
        result
    }

    pub(crate) fn check_may_wait(&self) -> Result<()> {
        if self.is_waiting_for_caller() {
            let why =
                "a tool, handler or awaited listener cannot wait for its own session; use submit, steer or followUp";
            return Err(Error::new(ErrorCode::WouldDeadlock, why));
        }
        Ok(())
    }
}

impl WeakSession {
    pub fn upgrade(&self) -> Option<Session> {
        self.0.upgrade().map(Session)
    }
}
