//! Child agents. The supervisor owns the policy around a run, and reaches the run only through the session's methods.
//!
//! The `Roster` holds every agent under one lock and makes every decision. What takes time it leaves as jobs, which
//! `Supervisor::step` sets going.

mod agent;
mod delegation;
mod ending;
mod entry;
mod kinship;
mod options;
mod parent;
mod progress;
mod record;
mod retention;
mod roster;
mod slots;
mod storage;
mod turn_limit;
mod waiting;
mod work;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::agent::Agent;
use self::entry::{Entry, Invocation};
pub use self::options::{AgentType, Setup, SpawnOptions, SupervisorOptions};
pub use self::record::{AgentChange, AgentRecord, AgentStatus, AgentUsage, SupervisorClosed, SupervisorEvent};
pub(crate) use self::roster::Watcher;
use self::roster::{Delay, Job, Roster};
use crate::outbox::Outbox;
use crate::runtime;
use crate::session::{Done, Session, Subscription};
use crate::telemetry::Sink;
use crate::vocabulary::{Origin, Result};

const EVICTION_RETRY: Duration = Duration::from_secs(1);

/// Runs child agents, each in a session of its own. Clones share the same agents.
#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

#[derive(Clone)]
struct WeakSupervisor(Weak<Shared>);

struct Shared {
    options: SupervisorOptions,
    /// Where the agents' spans go.
    host: OnceLock<Arc<dyn Sink>>,
    /// Taken before a session's lock, never after.
    roster: Mutex<Roster>,
    /// The parents that have gone on or left a call. A session may say so under the roster's lock, so it waits here.
    news: Mutex<Vec<(u64, Option<Origin>)>>,
}

impl Supervisor {
    /// Checks the options, and starts nothing.
    pub fn new(options: SupervisorOptions) -> Result<Self> {
        options.check()?;
        Ok(Self(Arc::new(Shared {
            roster: Mutex::new(Roster::new(options.max_concurrent)),
            news: Mutex::default(),
            options,
            host: OnceLock::new(),
        })))
    }

    /// Starts a background agent, or queues it, and returns at once.
    pub fn spawn(&self, kind: &str, task: impl Into<String>) -> Result<Agent> {
        self.spawn_with(kind, task, SpawnOptions::default())
    }

    /// As [`Self::spawn`], with options.
    pub fn spawn_with(&self, kind: &str, task: impl Into<String>, mut options: SpawnOptions) -> Result<Agent> {
        let task = task.into();
        self.check_text(&task)?;
        let invocation = Invocation::new(task, options.foreground, options.origin.take());
        self.step(|roster| {
            let number = self.enrol(roster, kind, Entry { options, invocation, ..Entry::default() })?;
            Ok(Agent::new(self, roster, number))
        })
    }

    fn enrol(&self, roster: &mut Roster, kind: &str, entry: Entry) -> Result<u64> {
        self.0.options.kind(kind)?;
        roster.check_open()?;
        entry.parent.map(|parent| roster.wake_family(parent, None)).transpose()?;
        // From the operating system, since a forked process would repeat a generator's numbers.
        let id = format!("agent-{:012x}", uuid::Uuid::new_v4().as_u128() >> 80);
        let number =
            roster.add(Entry { record: AgentRecord { id, r#type: kind.into(), ..AgentRecord::default() }, ..entry });
        roster.launch(number);
        Ok(number)
    }

    /// A handle to an agent that has not been evicted.
    pub fn agent(&self, id: &str) -> Result<Agent> {
        self.step(|roster| roster.find(id, |_, _| true).map(|number| Agent::new(self, roster, number)))
    }

    /// Every agent that has not been evicted, oldest first.
    pub fn records(&self) -> Vec<AgentRecord> {
        self.step(|roster| {
            let current =
                roster.agents.iter().filter(|(number, entry)| roster.numbers.get(&entry.record.id) == Some(number));
            current.map(|(_, entry)| entry.record.clone()).collect()
        })
    }

    /// Calls `listener` with every change of every agent, in order, on a thread where it may block.
    pub fn subscribe(&self, listener: impl Fn(&SupervisorEvent) + Send + Sync + 'static) -> Result<Subscription> {
        let active = Arc::new(AtomicBool::new(true));
        let outbox = Outbox::for_listener(listener, active.clone());
        let watching = self
            .watch(Watcher { backlog: outbox.clone(), push: Box::new(move |event| outbox.push(event.clone(), 1)) })?;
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
    ///
    /// An agent that is stored with its parent goes on when that is opened again, unless a running call waits for it.
    pub fn close(&self) -> Done<SupervisorClosed> {
        let waits = self.calling_agent(&self.0.roster.lock()).is_none();
        let closing = self.step(|roster| {
            let start = || runtime::spawn(self.clone().shut_down()).map(Result::unwrap_or_default).boxed().shared();
            let closing = roster.closing.get_or_insert_with(start).clone();
            let is_attended = |entry: &Entry| {
                let is_running = entry.invocation.working && !entry.invocation.blocked;
                entry.depth == 1 && entry.invocation.foreground && is_running
            };
            let stays = |number: &u64| roster.agents[number].home.is_some() && !is_attended(&roster.agents[number]);
            let (stored, others): (Vec<_>, Vec<_>) = roster.active.iter().copied().partition(stays);
            roster.shelve(&stored, Duration::from_millis(self.0.options.session.abort_grace_ms));
            others.into_iter().for_each(|number| roster.stop(number));
            closing
        });
        if waits { Done::new(closing) } else { Done::now(SupervisorClosed::default()) }
    }

    async fn shut_down(self) -> SupervisorClosed {
        let agents: Vec<_> = self.step(|roster| {
            roster.agents.iter().map(|(&number, entry)| (number, entry.invocation.end.subscribe())).collect()
        });
        let this = &self;
        let closes = agents.into_iter().map(|(number, mut end)| async move {
            let id = end.wait_for(Option::is_some).await.ok()?.as_ref()?.id.clone();
            let session = this.step(|roster| roster.entry(number).live.take())?.session;
            (session.close().await.unfinished_handlers > 0).then_some(id)
        });
        let unfinished = join_all(closes).await.into_iter().flatten().collect();
        let watchers = self.step(|roster| std::mem::take(&mut roster.watchers));
        watchers.iter().for_each(|watcher| watcher.backlog.flush());
        SupervisorClosed { unfinished }
    }

    /// Resolves when one agent that is at work now has another status. `None` if nothing will happen by itself.
    pub(crate) fn some_end(&self) -> Option<impl Future<Output = ()> + Send + use<>> {
        let roster = self.0.roster.lock();
        let at_work =
            roster.active.iter().map(|number| &roster.agents[number].invocation).find(|invocation| invocation.working);
        at_work.map(|invocation| invocation.end.subscribe()).map(|mut end| async move { drop(end.changed().await) })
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

    pub(crate) fn send_spans_to(&self, host: Arc<dyn Sink>) {
        self.0.host.get_or_init(|| host);
    }

    fn step<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> T {
        let mut roster = self.0.roster.lock();
        let news = std::mem::take(&mut *self.0.news.lock());
        for (parent, origin) in news {
            roster.wake(parent, origin);
            roster.stop_unawaited(parent);
        }
        let result = change(&mut roster);
        let (watchers, jobs) = (roster.watchers.clone(), std::mem::take(&mut roster.jobs));
        drop(roster);
        jobs.into_iter().for_each(|job| self.set_going(job));
        watchers.iter().for_each(|watcher| watcher.backlog.flush());
        result
    }

    fn set_going(&self, job: Job) {
        match job {
            Job::Work(number) => drop(runtime::spawn(self.clone().work(number))),
            Job::Forward(number) => drop(runtime::spawn(self.clone().forward(number))),
            Job::Release(number) => drop(runtime::spawn(self.clone().release_servers(number))),
            Job::Expire(number, delay, timer) => {
                let delay = match delay {
                    Delay::None => Duration::ZERO,
                    Delay::Retention => Duration::from_millis(self.0.options.retain_ms),
                    Delay::Retry => EVICTION_RETRY,
                };
                runtime::spawn(self.downgrade().expire_after(delay, number, timer));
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

    async fn expire_after(self, delay: Duration, number: u64, timer: CancellationToken) -> Option<()> {
        timer.run_until_cancelled(runtime::sleep(delay)).await?;
        self.upgrade()?.step(|roster| (!timer.is_cancelled()).then(|| roster.expire(number)))
    }
}
