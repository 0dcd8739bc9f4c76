//! Child agents. The supervisor owns the policy around a run, and reaches the run only through the session's methods.
//!
//! The `Roster` holds every agent under one lock and makes every decision. What takes time it leaves as jobs, which
//! `Supervisor::step` sets going.

mod agent;
mod delegation;
mod entry;
mod kinship;
mod options;
mod progress;
mod record;
mod retention;
mod roster;
mod slots;
mod turn_limit;
mod work;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::agent::Agent;
use self::entry::Invocation;
pub use self::options::{AgentType, Setup, SpawnOptions, SupervisorOptions};
pub use self::record::{AgentChange, AgentRecord, AgentStatus, AgentUsage, SupervisorClosed, SupervisorEvent};
pub(crate) use self::roster::Watcher;
use self::roster::{Job, Roster};
use crate::outbox::Outbox;
use crate::runtime;
use crate::session::{Done, Session, Subscription};
use crate::vocabulary::{Error, ErrorCode, Result};

/// Runs child agents, each in a session of its own. Clones share the same agents.
#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

#[derive(Clone)]
struct WeakSupervisor(Weak<Shared>);

struct Shared {
    options: SupervisorOptions,
    /// Taken before a session's lock, never after.
    roster: Mutex<Roster>,
}

impl Supervisor {
    /// Checks the options, and starts nothing.
    pub fn new(options: SupervisorOptions) -> Result<Self> {
        options.check()?;
        Ok(Self(Arc::new(Shared { roster: Mutex::new(Roster::new(options.max_concurrent)), options })))
    }

    /// Starts a background agent, or queues it, and returns at once.
    pub fn spawn(&self, kind: &str, task: impl Into<String>) -> Result<Agent> {
        self.spawn_with(kind, task, SpawnOptions::default())
    }

    /// As [`Self::spawn`], with options.
    pub fn spawn_with(&self, kind: &str, task: impl Into<String>, options: SpawnOptions) -> Result<Agent> {
        self.spawn_for(None, kind, task.into(), options)
    }

    fn spawn_for(&self, parent: Option<u64>, kind: &str, task: String, mut options: SpawnOptions) -> Result<Agent> {
        let types = &self.0.options.agents;
        if !types.contains_key(kind) {
            let known = types.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            return Err(Error::new(
                ErrorCode::UnknownAgent,
                format!("there is no agent type {kind:.64}; there are: {known}"),
            ));
        }
        self.check_text(&task)?;
        // From the operating system, since a forked process would repeat a generator's numbers.
        let id = format!("agent-{:012x}", uuid::Uuid::new_v4().as_u128() >> 80);
        let record = AgentRecord { id, r#type: kind.into(), ..AgentRecord::default() };
        let invocation = Invocation::new(0, task, options.foreground, options.origin.take());
        self.step(|roster| {
            roster.check_open()?;
            let number = roster.add(parent, record, options, invocation);
            roster.launch(number);
            Ok(Agent::new(self, roster, number))
        })
    }

    /// A handle to an agent that has not been evicted.
    pub fn agent(&self, id: &str) -> Result<Agent> {
        self.find(id, |_, _| true)
    }

    fn find(&self, id: &str, reachable: impl FnOnce(&Roster, u64) -> bool) -> Result<Agent> {
        self.step(|roster| match roster.numbers.get(id).copied().filter(|&number| reachable(roster, number)) {
            Some(number) => Ok(Agent::new(self, roster, number)),
            None => Err(Error::new(ErrorCode::UnknownAgent, format!("there is no agent {id:.64}"))),
        })
    }

    /// Every agent that has not been evicted, oldest first.
    pub fn records(&self) -> Vec<AgentRecord> {
        self.0.roster.lock().agents.values().map(|entry| entry.record.clone()).collect()
    }

    /// Calls `listener` with every change of every agent, in order, on a thread where it may block.
    pub fn subscribe(&self, listener: impl Fn(&SupervisorEvent) + Send + Sync + 'static) -> Result<Subscription> {
        let active = Arc::new(AtomicBool::new(true));
        let outbox = Outbox::for_listener(listener, active.clone());
        let watching =
            self.watch(Watcher { lane: outbox.clone(), push: Box::new(move |event| outbox.push(event.clone(), 1)) })?;
        Ok(Subscription(Box::new(move || {
            active.store(false, Ordering::Release);
            watching.unsubscribe();
        })))
    }

    pub(crate) fn watch(&self, watcher: Watcher) -> Result<Subscription> {
        let watcher = Arc::new(watcher);
        self.step(|roster| {
            roster.check_open().map(|()| roster.watchers = roster.watchers.iter().chain([&watcher]).cloned().collect())
        })?;
        let (supervisor, watcher) = (self.downgrade(), Arc::downgrade(&watcher));
        Ok(Subscription(Box::new(move || {
            let (Some(supervisor), Some(watcher)) = (supervisor.upgrade(), watcher.upgrade()) else { return };
            let is_other = |other: &&Arc<Watcher>| !Arc::ptr_eq(other, &watcher);
            supervisor.step(|roster| roster.watchers = roster.watchers.iter().filter(is_other).cloned().collect());
        })))
    }

    /// Stops every agent and closes their sessions side by side, each with its 3 s. Twice is fine.
    pub fn close(&self) -> Done<SupervisorClosed> {
        let waits = self.calling_agent(&self.0.roster.lock()).is_none();
        let closing = self.step(|roster| {
            let start = || runtime::spawn(self.clone().shut_down()).map(Result::unwrap_or_default).boxed().shared();
            let closing = roster.closing.get_or_insert_with(start).clone();
            roster.active.clone().into_iter().for_each(|number| roster.stop(number));
            closing
        });
        if waits { Done::new(closing) } else { Done::now(SupervisorClosed::default()) }
    }

    async fn shut_down(self) -> SupervisorClosed {
        let agents: Vec<_> = self
            .0
            .roster
            .lock()
            .agents
            .iter()
            .map(|(&number, entry)| (number, entry.invocation.ended.clone()))
            .collect();
        let this = &self;
        let closes = agents.into_iter().map(|(number, ended)| async move {
            let id = ended.await.ok()?.id;
            let session = this.step(|roster| roster.entry(number).live.take())?.session;
            (session.close().await.unfinished_handlers > 0).then_some(id)
        });
        let unfinished = join_all(closes).await.into_iter().flatten().collect();
        let watchers = self.step(|roster| std::mem::take(&mut roster.watchers));
        watchers.iter().for_each(|watcher| watcher.lane.flush());
        SupervisorClosed { unfinished }
    }

    /// Resolves when one agent that is active now has ended. `None` if there is none.
    pub(crate) fn some_end(&self) -> Option<impl Future<Output = ()> + Send + use<>> {
        let roster = self.0.roster.lock();
        roster.active.first().map(|number| roster.agents[number].invocation.ended.clone().map(drop))
    }

    /// The agent whose tool or handler is making this call, if any.
    fn calling_agent(&self, roster: &Roster) -> Option<u64> {
        let is_calling = |number: &u64| roster.agents[number].session().is_some_and(Session::is_waiting_for_caller);
        crate::callback::is_inside_any().then(|| roster.active.iter().copied().find(is_calling)).flatten()
    }

    /// Refuses at the call what the child's session would refuse later.
    fn check_text(&self, text: &str) -> Result<()> {
        self.0.options.session.limits.check_message(text, 0)?;
        crate::vocabulary::Input::check_not_empty(text, 0)
    }

    fn step<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> T {
        let mut roster = self.0.roster.lock();
        let result = change(&mut roster);
        let (watchers, jobs) = (roster.watchers.clone(), std::mem::take(&mut roster.jobs));
        drop(roster);
        jobs.into_iter().for_each(|job| self.set_going(job));
        watchers.iter().for_each(|watcher| watcher.lane.flush());
        result
    }

    fn set_going(&self, job: Job) {
        match job {
            Job::Work(number) => drop(runtime::spawn(self.clone().work(number))),
            Job::Forward(number) => drop(runtime::spawn(self.clone().forward(number))),
            Job::Expire(number, timer) => {
                let retain = Duration::from_millis(self.0.options.retain_ms);
                runtime::spawn(self.downgrade().expire_after(retain, number, timer));
            }
            Job::Close(entry) => entry.session().iter().for_each(|session| drop(session.close())),
        }
    }

    fn downgrade(&self) -> WeakSupervisor {
        WeakSupervisor(Arc::downgrade(&self.0))
    }
}

impl WeakSupervisor {
    fn upgrade(&self) -> Option<Supervisor> {
        self.0.upgrade().map(Supervisor)
    }

    async fn expire_after(self, retain: Duration, number: u64, timer: CancellationToken) -> Option<()> {
        timer.run_until_cancelled(runtime::sleep(retain)).await?;
        self.upgrade()?.step(|roster| (!timer.is_cancelled()).then(|| roster.expire(number)))
    }
}
