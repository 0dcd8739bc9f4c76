//! Events for a program that would rather pull them.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::Arc;

use midrun::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::session::{Session, handle};
use crate::engine::handle::Handle;
use crate::engine::promise::deadline;
use crate::status::{Status, free, guard_wait, make, required, set};
use crate::value::Data;

/// A session's events, in a buffer of their own that never holds up the run.
pub struct Events {
    handle: Arc<Handle>,
    unread: Mutex<VecDeque<Value>>,
}

impl Events {
    fn try_next(&self) -> Result<Option<Value>> {
        let mut unread = self.unread.lock();
        if unread.is_empty() {
            let Value::Array(events) = self.handle.call(json!({"type": "read"}))? else {
                return Err(Error::new(ErrorCode::Closed, "the session is closed, and all its events have been read"));
            };
            *unread = events.into();
        }
        Ok(unread.pop_front())
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.handle.owner.host.signal(self.handle.target, false);
    }
}

/// Starts to collect the session's events.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_events(session: Option<&Session>, events: Option<&mut *mut Events>) -> Status {
    make(events, || {
        let session = handle(session)?;
        let handle = Handle::new(&session.owner, &session.call(json!({"type": "events"}))?)?;
        Ok(Events { handle, unread: Mutex::default() })
    })
}

/// Blocks until the next event. Gives MIDRUN_PENDING after `timeout_ms`, and MIDRUN_CLOSED at the end.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_events_next(
    events: Option<&Events>,
    timeout_ms: i64,
    mut event: Option<&mut *mut Data>,
) -> Status {
    set(event.as_deref_mut(), null_mut());
    guard_wait(|| {
        let (events, event) = (required(events, "events")?, required(event, "the output parameter")?);
        let (Handle { owner, target }, deadline) = (&*events.handle, deadline(timeout_ms));
        loop {
            let readable = owner.host.expect_signal(*target, owner);
            if let Some(next) = events.try_next()? {
                *event = Box::into_raw(Box::new(next.into()));
                return Ok(Status::MIDRUN_OK);
            }
            if readable.wait(deadline)?.is_none() {
                return Ok(Status::MIDRUN_PENDING);
            }
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_events_free(events: Option<Box<Events>>) {
    free(events);
}
