//! A session: the machine behind a lock, the driver that does its I/O, and the public face of both.

mod branches;
mod children;
mod control;
mod driver;
mod event_stream;
mod family;
mod handlers;
mod handover;
mod hooks;
mod intake;
mod journal;
mod lifecycle;
mod lineage;
mod listeners;
mod open;
mod options;
mod report;
mod run;
mod settings;
mod spans;
mod standing;
mod toolbox;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared as SharedFuture};
use parking_lot::Mutex;

pub(crate) use self::children::Children;
pub use self::event_stream::EventStream;
use self::family::Family;
use self::handlers::Handlers;
pub use self::hooks::*;
pub(crate) use self::intake::Screened;
pub(crate) use self::journal::Journal;
pub use self::lifecycle::Closed;
pub(crate) use self::lineage::Lineage;
use self::listeners::Subscribers;
pub use self::listeners::Subscription;
pub(crate) use self::listeners::{Backpressure, Subscriber};
pub use self::options::{Paths, SessionOptions};
pub use self::report::{ContextUsage, SessionState, SessionStats, TokenTotals};
pub use self::run::{Canceller, Done, PromptOptions, Run};
pub(crate) use self::standing::{Standing, Workload};
use self::toolbox::Toolbox;
use crate::machine::{Inputs, Machine, Proposal};
use crate::model::Model;
use crate::resources::Resources;
use crate::telemetry::Tracer;
use crate::vocabulary::size::BYTES_PER_TOKEN;
use crate::vocabulary::{Error, ErrorCode, Origin, Result, ids};
use crate::{callback, runtime};

/// One conversation with a model. Clones share it.
///
/// Every method takes effect at the call, from any thread and from inside any callback. A future that one returns
/// only waits: dropping it changes nothing, and it may be awaited on any executor.
#[derive(Clone)]
pub struct Session(Arc<Shared>, Option<Origin>);

/// For a tool or handler that needs its own session, which it would otherwise keep alive until `close`.
#[derive(Clone)]
pub struct WeakSession(Weak<Shared>);

struct Shared {
    /// Tells sessions apart for `would_deadlock`.
    serial: u64,
    resources: Resources,
    stream_idle_timeout: Duration,
    abort_grace: Duration,
    /// How many events have been published since listeners were last woken.
    unflushed: AtomicUsize,
    /// Whether a task is about to wake them.
    awaits_lull: AtomicBool,
    state: Mutex<State>,
}

/// No code of the program runs under this lock, not even a destructor.
struct State {
    machine: Machine,
    journal: Journal,
    session_id: Arc<str>,
    /// As they stand now, but for the tools and the messages. A fork starts from them.
    options: SessionOptions,
    /// With the listing of the skills.
    system_prompt: Arc<str>,
    /// The session's own, then its fallbacks.
    models: Vec<Arc<dyn Model>>,
    recall: driver::Recall,
    toolbox: Toolbox,
    handlers: Arc<Handlers>,
    family: Family,
    subscribers: Subscribers,
    tracer: Tracer,
    driver: DriverState,
    closing: Option<SharedFuture<BoxFuture<'static, Closed>>>,
}

enum DriverState {
    Stopped,
    /// With the way to wake it, while it waits.
    Started(Option<Waker>),
}

impl Session {
    /// The same session, for a caller in that context. The work that its calls begin runs there.
    pub fn with_origin(&self, origin: Option<Origin>) -> Self {
        Self(self.0.clone(), origin)
    }

    /// A reference that does not keep the session alive.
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

    fn origin(&self) -> Option<Origin> {
        self.1.clone()
    }

    fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.0.state.lock())
    }

    /// Carries out a caller's operation. If the store wants that, the caller waits here until it is durable.
    fn act<T>(&self, propose: impl FnOnce(&mut State) -> Result<Proposal<T>>) -> Result<T> {
        let acted = self.step_quietly(|state| {
            state.tracer.see_caller(&state.machine);
            let proposal = propose(state)?;
            let store = proposal.change.as_ref().and(state.journal.store.clone());
            Ok((state.commit(proposal)?, store))
        });
        let result = acted.and_then(|(value, store)| store.map_or(Ok(()), |store| store.flush_here()).map(|()| value));
        self.wake();
        result
    }

    /// Makes one transition from outside the driver.
    fn step<T>(&self, transition: impl FnOnce(&mut State) -> T) -> T {
        let result = self.step_quietly(transition);
        self.wake();
        result
    }

    /// Makes one transition and all that follows from it, and wakes nobody.
    fn step_quietly<T>(&self, transition: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        state.machine.now = ids::now_ms();
        let result = transition(&mut state);
        state.advance(&self.0.unflushed);
        let (charge, news) = (state.take_charge(), state.take_news());
        drop(state);
        charge.into_iter().for_each(family::Charge::pass_up);
        news.into_iter().for_each(|(children, origin)| children.attend(origin));
        result
    }

    /// Wakes the listeners, and the driver if there is work for it.
    fn wake(&self) {
        let mut state = self.0.state.lock();
        let driver =
            (!state.machine.jobs.is_empty()).then(|| std::mem::replace(&mut state.driver, DriverState::Started(None)));
        drop(state);
        match driver {
            Some(DriverState::Stopped) => runtime::spawn_run(driver::drive(self.with_origin(None))),
            Some(DriverState::Started(Some(waker))) => waker.wake(),
            _ => {}
        }
        self.flush();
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

impl State {
    fn commit<T>(&mut self, proposal: Proposal<T>) -> Result<T> {
        self.journal.commit(&mut self.machine, proposal)
    }

    /// Events join the listeners' outboxes under the lock, so all see them in the order of the transitions.
    fn advance(&mut self, unflushed: &AtomicUsize) {
        let Self { machine, journal, system_prompt, models, toolbox, family, subscribers, tracer, session_id, .. } =
            self;
        let inputs = Inputs {
            tools: &toolbox.offered,
            models,
            overhead: &|| ((system_prompt.len() + toolbox.spec_bytes()) / BYTES_PER_TOKEN) as u64,
            check_ancestors: &|| family.check_ancestors_budgets(),
            has_store: journal.store.is_some(),
            has_awaited_listeners: subscribers.has_awaited(),
        };
        journal.advance(machine, &inputs, |machine| {
            tracer.see_events(session_id, machine, models);
            publish(machine, subscribers, unflushed);
        });
        tracer.see_rest(machine);
    }

    /// The model that the next request goes to, unless a handler chooses another.
    fn model(&self) -> &Arc<dyn Model> {
        &self.models[self.machine.model]
    }
}

fn publish(machine: &mut Machine, subscribers: &Subscribers, unflushed: &AtomicUsize) {
    if !machine.events.is_empty() {
        unflushed.fetch_add(machine.events.len(), Ordering::Relaxed);
        machine.events.drain(..).for_each(|event| subscribers.publish(event, machine.origin.as_ref()));
    }
}

impl WeakSession {
    /// The session, unless every handle to it has been dropped.
    pub fn upgrade(&self) -> Option<Session> {
        self.0.upgrade().map(|shared| Session(shared, None))
    }
}
