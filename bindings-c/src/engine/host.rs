//! Carries a bridge's items to C functions: on the pool, or inside the program's own loop once that has asked to.

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::Instant;

use midrun::bridge::{Bridge, Call, Called, Caller, Item};
use midrun::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use serde_json::Value;

use super::function::{Code, Question, UserData};
use super::promise::{Ended, Promise};
use super::tables::{Signal, Tables, next_number};
use super::{atfork, pool};
use crate::scope::{self, Doing};
use crate::status::invalid;
use crate::value::Data;

/// Asks for a dispatch. It runs on any thread, and must neither block nor call midrun.
pub type WakeFn = Option<extern "C" fn(user_data: *mut c_void)>;

/// A supervisor shares its host with its children and with the sessions that it is given to, as a fork does.
pub struct Host {
    pub id: u64,
    pub bridge: Bridge,
    pub tables: Tables,
    /// How many of the things that C opened on it have not been freed.
    pub owners: AtomicUsize,
    schedule: Mutex<Schedule>,
}

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Schedule {
    /// A thread is carrying a batch, or is on its way to.
    dispatching: bool,
    /// There was a wake meanwhile.
    again: bool,
    event_loop: Option<EventLoop>,
    posted: Vec<Job>,
}

struct EventLoop {
    wake: extern "C" fn(*mut c_void),
    data: UserData,
    /// The thread that dispatched last, which must not block on what only a dispatch can bring.
    thread: usize,
}

impl Host {
    pub fn new() -> Arc<Self> {
        atfork::watch();
        Arc::new_cyclic(|host: &Weak<Self>| {
            let host = host.clone();
            let bridge = Bridge::new(move || host.upgrade().iter().for_each(Self::wake));
            Self { id: next_number(), bridge, tables: Tables::default(), owners: 0.into(), schedule: Mutex::default() }
        })
    }

    pub fn call(&self, target: u64, operation: impl Into<Call>) -> Result<Called> {
        let run = |callback, input| {
            // The function is let go of inside the scope, since freeing that it has put off until then waits for that.
            let ask = || self.tables.function(callback)?.ask(Question { input, ..Question::default() });
            scope::inside(self.id, Doing::Callback, ask).unwrap_or(Ok(Value::Null))
        };
        self.bridge.call(target, operation, &Caller { within: &scope::requests(), run: &run })
    }

    /// Runs the job where listeners are called.
    pub fn post(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        self.schedule.lock().posted.push(Box::new(job));
        self.wake();
    }

    fn wake(self: &Arc<Self>) {
        let mut schedule = self.schedule.lock();
        if schedule.dispatching {
            schedule.again = true;
        } else if let Some(EventLoop { wake, data, .. }) = &schedule.event_loop {
            // Under the lock, so that it is not running once it has been replaced.
            scope::waking(|| wake(data.pointer));
        } else {
            schedule.dispatching = true;
            drop(schedule);
            let host = self.clone();
            pool::run(move || host.dispatch_on_pool());
        }
    }

    pub fn set_wake(self: &Arc<Self>, wake: WakeFn, data: UserData) {
        let event_loop = wake.map(|wake| EventLoop { wake, data, thread: scope::thread() });
        let replaced = std::mem::replace(&mut self.schedule.lock().event_loop, event_loop);
        if replaced.is_some() {
            // It may have been given a wake that nobody will act on now.
            self.wake();
        }
    }

    pub fn has_loop(&self) -> bool {
        self.schedule.lock().event_loop.is_some()
    }

    pub fn check_may_block(&self) -> Result<()> {
        let is_loop = self.schedule.lock().event_loop.as_ref().is_some_and(|own| own.thread == scope::thread());
        if is_loop || scope::is_dispatching(self.id) {
            let why = "this thread delivers the session's events, so it cannot wait for them; use midrun_future_then";
            return Err(Error::new(ErrorCode::WouldDeadlock, why));
        }
        Ok(())
    }

    /// Waits for a promise that one of this host's items ends. `None` if the deadline came first.
    pub fn wait<'a>(&self, promise: &'a Promise, deadline: Option<Instant>) -> Result<Option<&'a Ended>> {
        if !promise.has_ended() && deadline.is_none_or(|deadline| deadline > Instant::now()) {
            self.check_may_block()?;
        }
        Ok(promise.wait(deadline))
    }

    /// Carries one batch on the program's thread.
    pub fn dispatch(self: &Arc<Self>) -> Result<()> {
        if scope::is_dispatching(self.id) {
            return Err(Error::new(ErrorCode::WouldDeadlock, "a dispatch cannot run inside another"));
        }
        let mut schedule = self.schedule.lock();
        let event_loop = schedule.event_loop.as_mut().ok_or_else(|| invalid("dispatch needs a wake callback"))?;
        event_loop.thread = scope::thread();
        if std::mem::replace(&mut schedule.dispatching, true) {
            schedule.again = true;
            return Ok(());
        }
        drop(schedule);
        scope::inside(self.id, Doing::Dispatch, || {
            self.carry(|job| job()).into_iter().for_each(|job| job());
            self.bridge.finish();
            self.stop_dispatching();
        });
        Ok(())
    }

    fn dispatch_on_pool(self: Arc<Self>) {
        while !self.has_loop() {
            let last = scope::inside(self.id, Doing::Dispatch, || self.carry(pool::run));
            self.bridge.finish();
            let mut schedule = self.schedule.lock();
            schedule.dispatching = std::mem::take(&mut schedule.again);
            let more = schedule.dispatching;
            drop(schedule);
            if !more {
                // This thread is free now, which saves a hand-off for the usual batch that ends with a tool call.
                return last.into_iter().for_each(|job| job());
            }
            last.into_iter().for_each(pool::run);
        }
        self.schedule.lock().again = true;
        self.stop_dispatching();
    }

    fn stop_dispatching(self: &Arc<Self>) {
        let mut schedule = self.schedule.lock();
        schedule.dispatching = false;
        if std::mem::take(&mut schedule.again) {
            drop(schedule);
            self.wake();
        }
    }

    /// Handles a batch. A request at its very end is given back, not started.
    fn carry(&self, start: impl Fn(Job)) -> Option<Job> {
        let mut last = None;
        self.run_posted();
        for item in self.bridge.take() {
            last.take().into_iter().for_each(&start);
            match item {
                Item::Events { listeners, events, .. } => {
                    events.into_iter().for_each(|event| self.notify(&listeners, &event.into()));
                }
                Item::Request { request, callback, input, tool_call_id, session_id, metadata, .. } => {
                    match self.tables.function(callback) {
                        Some(function) => {
                            let question =
                                Question { request: Some(request), input, tool_call_id, session_id, metadata };
                            last = Some(Box::new(move || drop(function.ask(question))) as Job);
                        }
                        // It was unsubscribed meanwhile.
                        None => self.bridge.reply(request, Ok(Value::Null)),
                    }
                }
                Item::Done { ticket, value, error } => {
                    self.tables.end_ticket(ticket, error.map_or(Ok(value.into()), Err));
                    self.run_posted();
                }
                Item::Cancel { request } => self.tables.end_request(request, true),
                Item::Writable { request } => self.tables.signal(Signal::Writable(request), true),
                Item::Readable { target } => self.tables.signal(Signal::Readable(target), true),
                Item::Span { .. } => {}
                Item::Release { callbacks } => {
                    callbacks.into_iter().for_each(|number| self.tables.remove_function(number))
                }
            }
        }
        last
    }

    fn notify(&self, listeners: &[u64], event: &Data) {
        for function in listeners.iter().filter_map(|&listener| self.tables.function(listener)) {
            if let Code::Listener(listener) = function.code {
                function.enter(Doing::Callback, |data| listener(data, event));
            }
        }
    }

    fn run_posted(&self) {
        let jobs = std::mem::take(&mut self.schedule.lock().posted);
        jobs.into_iter().for_each(|job| job());
    }
}
