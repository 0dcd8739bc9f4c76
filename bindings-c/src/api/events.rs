//! Events for a program that would rather pull them.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::Arc;

use midrun::bridge::{Call, Item, Next, OnSession};
use midrun::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use serde_json::Value;

use super::session::Session;
use crate::engine::owner::Handle;
use crate::engine::promise::deadline;
use crate::engine::tables::Signal;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, free, guard_wait, make, required};
use crate::value::Data;

/// A session's events, in a buffer of their own that never holds up the run.
#[derive(Clone)]
pub struct Events(Arc<Stream>);

struct Stream {
    handle: Arc<Handle>,
    unread: Mutex<VecDeque<Value>>,
}

impl Events {
    pub fn open(source: &Handle, operation: impl Into<Call>) -> Result<Self> {
        let handle = Handle::new(&source.owner, &source.call(operation)?)?;
        Ok(Self(Arc::new(Stream { handle, unread: Mutex::default() })))
    }
}

impl Stream {
    fn try_next(&self) -> Result<Option<Value>> {
        let mut unread = self.unread.lock();
        if unread.is_empty() {
            match self.handle.owner.host.bridge.read(self.handle.target) {
                (_, Next::Error(error)) => return Err(error),
                (Item::Events { events, .. }, Next::More | Next::Wait) => {
                    unread.extend(events.iter().map(|event| serde_json::json!(event)));
                }
                _ => {
                    return Err(Error::new(
                        ErrorCode::Closed,
                        "the session is closed, and all its events have been read",
                    ));
                }
            }
        }
        Ok(unread.pop_front())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.handle.owner.host.tables.signal(Signal::Readable(self.handle.target), false);
    }
}

/// Starts to collect the session's events.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_events(session: Borrowed<Session>, events: Out<*mut Events>) -> Status {
    make(events, || Events::open(&*session.handle()?, OnSession::Events { snapshot: None }))
}

/// Blocks until the next event. Gives MIDRUN_PENDING after `timeout_ms`, and MIDRUN_CLOSED at the end.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_events_next(events: Borrowed<Events>, timeout_ms: i64, event: Out<*mut Data>) -> Status {
    event.set(null_mut());
    guard_wait(|| {
        let Events(events) = required(events.cloned(), "events")?;
        required((!event.is_null()).then_some(()), "the output parameter")?;
        let (Handle { owner, target }, deadline) = (&*events.handle, deadline(timeout_ms));
        loop {
            let readable = owner.host.tables.expect(Signal::Readable(*target));
            if let Some(next) = events.try_next()? {
                event.set(Box::into_raw(Box::new(next.into())));
                return Ok(Status::MIDRUN_OK);
            }
            if owner.host.wait(&readable, deadline)?.is_none() {
                return Ok(Status::MIDRUN_PENDING);
            }
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_events_free(events: Option<Box<Events>>) {
    free(events);
}
