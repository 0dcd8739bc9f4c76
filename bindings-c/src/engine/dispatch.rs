//! Carries a host's items to its functions: on the pool, or inside the program's own loop once that has asked to.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::bridge::Item;
use midrun::{Error, ErrorCode, Result};

use super::call::Request;
use super::function::{Code, UserData};
use super::host::Host;
use super::pool;
use super::scope::{self, Doing};
use crate::status::invalid;
use crate::value::Data;

#[derive(Default)]
pub(super) struct Schedule {
    /// A thread is carrying a batch, or is on its way to.
    dispatching: bool,
    /// There was a wake meanwhile.
    again: bool,
    event_loop: Option<EventLoop>,
}

struct EventLoop {
    wake: extern "C" fn(*mut c_void),
    data: UserData,
    /// The thread that dispatched last, which must not block on what only a dispatch can bring.
    thread: usize,
}

impl Host {
    pub(super) fn wake(self: &Arc<Self>) {
        let mut schedule = self.schedule.lock();
        if schedule.dispatching {
            schedule.again = true;
        } else if let Some(EventLoop { wake, data, .. }) = &schedule.event_loop {
            // Under the lock, so that it is not running once it has been replaced.
            scope::waking(|| wake(data.pointer()));
        } else {
            schedule.dispatching = true;
            drop(schedule);
            let host = self.clone();
            pool::run(move || host.dispatch_on_pool());
        }
    }

    pub fn set_wake(self: &Arc<Self>, wake: Option<(extern "C" fn(*mut c_void), UserData)>) {
        let event_loop = wake.map(|(wake, data)| EventLoop { wake, data, thread: scope::thread() });
        let replaced = std::mem::replace(&mut self.schedule.lock().event_loop, event_loop);
        if replaced.is_some() {
            // It may have been given a wake that nobody will act on now.
            self.wake();
        }
    }

    pub(super) fn has_loop(&self) -> bool {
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
            self.carry(|request| request.run(self)).into_iter().for_each(|request| request.run(self));
            self.bridge.finish();
            self.stop_dispatching();
        });
        Ok(())
    }

    fn dispatch_on_pool(self: Arc<Self>) {
        let start = |request: Request| {
            let host = self.clone();
            pool::run(move || request.run(&host));
        };
        while !self.has_loop() {
            let last = scope::inside(self.id, Doing::Dispatch, || self.carry(start));
            self.bridge.finish();
            let mut schedule = self.schedule.lock();
            schedule.dispatching = std::mem::take(&mut schedule.again);
            let more = schedule.dispatching;
            drop(schedule);
            if !more {
                // This thread is free now, which saves a hand-off for the usual batch that ends with a tool call.
                return last.into_iter().for_each(|request| request.run(&self));
            }
            last.into_iter().for_each(start);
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
    fn carry(self: &Arc<Self>, start: impl Fn(Request)) -> Option<Request> {
        let mut last = None;
        self.tell_ends();
        for item in self.bridge.take() {
            last.take().into_iter().for_each(&start);
            match item {
                Item::Events { listeners, events, .. } => {
                    events.into_iter().for_each(|event| self.notify(&listeners, &event.into()));
                }
                Item::Request { request, callback, input, tool_call_id, .. } => {
                    last = Some(Request { request, function: self.function(callback), input, tool_call_id });
                }
                Item::Done { ticket, value, error } => {
                    self.end_ticket(ticket, error.map_or(Ok(value), Err));
                    self.tell_ends();
                }
                Item::Cancel { request: number } | Item::Readable { target: number } => self.signal(number, true),
                Item::Writable { .. } => {}
                Item::Release { callback } => self.remove_function(callback),
            }
        }
        last
    }

    fn notify(&self, listeners: &[u64], event: &Data) {
        for function in listeners.iter().filter_map(|&listener| self.function(listener)) {
            if let Code::Listener(listener) = function.code {
                function.enter(Doing::Callback, |data| listener(data, event));
            }
        }
    }

    fn tell_ends(&self) {
        for (number, promise, _hold) in self.take_to_tell() {
            if let (Some(function), Some(ended)) = (self.function(number), promise.ended())
                && let Code::Done(done) = function.code
            {
                function.enter(Doing::Callback, |data| done(data, ended.status(), ended.value.as_ref()));
            }
            self.remove_function(number);
        }
    }
}
