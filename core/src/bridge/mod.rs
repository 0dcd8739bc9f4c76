//! The one bridge under the Python, Node and C bindings. It is not part of the Rust interface.
//!
//! A host makes a [`Bridge`] for each session, supervisor or scripted model that its user opens; a supervisor's
//! children, and the sessions that it is given to, share the supervisor's. Commands go in through [`Bridge::call`].
//! One ordered outbox carries events, requests and the results of waits out. No thread of the core ever runs host code,
//! apart from `wake`.
//!
//! The host keeps its functions in a table, and names each by a number of its own choosing, its `callback`. An
//! operation's `origin` is such a number too: it stands for the caller's context, and comes back with the requests and
//! events of the work that the operation started. After a wake the host does this, on one thread at a time:
//!
//! ```text
//! for item in bridge.take():
//!     events    for each event, call each of the listeners that is still in the table
//!     request   if bridge.begin(request): start the function; bridge.send(request, …) for progress and model deltas;
//!               bridge.reply(request, …) once when it ends, from any thread and at any later time
//!     writable  the function that runs that request may send again
//!     cancel    tell the function that runs that request
//!     done      resolve the wait that has this ticket
//!     readable  that event stream has more to `read`
//!     span      take that step of a span; a request that names the span runs within it
//!     release   forget those functions and origins
//! busy = bridge.finish()
//! ```
//!
//! While `busy` is true the host keeps the bridge, and its own process, alive: another wake is certain to come.

mod functions;
mod host_model;
mod item;
mod link;
mod models;
mod objects;
mod open_requests;
mod operations;
mod options;
mod origin;
mod requests;
mod room;
mod sink;
mod spans;
mod streams;
mod texts;
mod tools;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

pub use self::host_model::{ModelDelta, ModelStop};
pub use self::item::{Item, Notification, Payload};
use self::link::HostLink;
use self::objects::Objects;
pub use self::operations::{Call, OnAgent, OnRoot, OnScript, OnSession, OnStore, OnSupervisor};
pub use self::requests::Sent;
pub use self::room::room_for_text;
pub use self::sink::{Sink, pour};
pub use self::streams::Next;
pub use self::texts::{Fingerprint, HUGE_TEXT_BYTES, LONG_TEXT_BYTES, LongTexts};
pub use self::tools::{HostOutput, HostTool, ToolDefinition};
use crate::callback;
pub use crate::callback::Answer;
use crate::outbox::AnyOutbox;
use crate::runtime::check_process;
use crate::telemetry::Instrumentation;
pub use crate::telemetry::{LogLevel, LogQueue, LogRecord, SpanStep, log_to_stderr, route_logs};
use crate::vocabulary::{Error, ErrorCode, Result, json};

/// The target of the operations that open something, or that name a ticket or a callback.
pub const ROOT: u64 = 0;

/// Dropping it stops whatever it still runs.
pub struct Bridge {
    link: Arc<HostLink>,
    objects: Arc<Objects>,
    instrumentation: Mutex<Option<Instrumentation>>,
}

/// Where a call comes from.
pub struct Caller<'a> {
    /// The requests that the calling code is inside, of any bridge. The core needs them to refuse a deadlock.
    pub within: &'a [u64],
    /// Runs the function with that callback number now, on this thread: a command or an input handler.
    pub run: &'a dyn Fn(u64, Value) -> Answer,
}

/// What a call gave at once. With a ticket, a `done` item follows.
#[derive(Debug, Default, Serialize)]
pub struct Called {
    pub value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<u64>,
}

#[derive(Serialize)]
struct Envelope {
    #[serde(flatten)]
    called: Option<Called>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    busy: bool,
}

impl Bridge {
    /// `wake` is called from any thread, once for a batch, and must neither block nor call the bridge.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { link: HostLink::new(wake), objects: Arc::default(), instrumentation: Mutex::default() }
    }

    /// Runs an operation on a target.
    ///
    /// It never waits for the model or a tool, and never panics. If it fails, the host forgets the callbacks that it
    /// passed, for which a `release` may or may not follow.
    pub fn call(&self, target: u64, operation: impl Into<Call>, caller: &Caller) -> Result<Called> {
        check_process()?;
        let mut scopes = self.link.scopes(caller.within);
        if !caller.within.is_empty() && matches!(self.objects.get(target), Ok(objects::Object::Store(_))) {
            scopes.extend(operations::scopes_in_stored_sessions(caller.within));
        }
        let mut operation = operation.into();
        let origin = if let Call::Json(record) = &mut operation { origin::take_from(record, &self.link) } else { None };
        let operate = || functions::with_caller(caller, origin, || self.operate(target, operation));
        let run = || callback::within(scopes, operate);
        let result = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(Error::from_panic(panic)));
        self.link.outbox.flush();
        result
    }

    /// [`Self::call`] as data: `{"value", "ticket"?, "busy"}` or `{"error": {"code", "message"}, "busy"}`.
    pub fn call_enveloped(&self, target: u64, operation: Answer, caller: &Caller) -> impl Serialize + Send + use<> {
        let parsed = operation.map_err(|why| Error::new(ErrorCode::InvalidInput, why));
        let result = parsed.and_then(|operation| self.call(target, operation, caller));
        let (called, error) = result.map_or_else(|error| (None, Some(error)), |called| (Some(called), None));
        Envelope { called, error, busy: self.is_busy() }
    }

    pub fn take(&self) -> Vec<Item> {
        item::gather(self.link.outbox.take())
    }

    /// Whether a prompt's outcome is still to be put in the outbox.
    pub fn awaits_outcome(&self) -> bool {
        self.link.awaits_outcome()
    }

    /// Says that the batch has been handled. If more is due, `wake` is called again. Returns `busy`.
    pub fn finish(&self) -> bool {
        self.link.outbox.finish();
        self.link.has_waits() || self.is_busy()
    }

    /// False if the request was cancelled on its way, perhaps by a listener in the same batch. It must then not run.
    pub fn begin(&self, request: u64) -> bool {
        self.link.begin(request)
    }

    /// Passes on a tool's progress or a model's delta. It never waits.
    pub fn send(&self, request: u64, value: Value) -> Sent {
        self.link.send(request, value)
    }

    /// Only the first reply counts. After a cancellation only a tool's result does, within the grace time.
    pub fn reply(&self, request: u64, answer: Answer) {
        self.link.reply(request, answer);
    }

    /// In place of a reply: the tool's own validator found the arguments wrong, so the call counts as invalid.
    pub fn refuse(&self, request: u64, why: String) {
        self.link.refuse(request, why);
    }

    /// True also once the request is over.
    pub fn is_cancelled(&self, request: u64) -> bool {
        self.link.is_cancelled(request)
    }

    /// Whether anything is still to come. If so, a wake follows when that may have changed.
    pub fn is_busy(&self) -> bool {
        if check_process().is_err() {
            return false;
        }
        // Work is looked at first, because what it leaves behind is in the outbox by the time it ends.
        let working = self.link.has_waits() || self.objects.some_end().map(|end| self.link.wake_after(end)).is_some();
        working || {
            self.link.outbox.flush();
            !self.link.outbox.is_drained()
        }
    }

    /// The host is gone: fails its requests, stops what is running, and drops the outbox. Twice is fine.
    pub fn close(&self) {
        if check_process().is_ok() {
            self.objects.release_all();
            self.link.close();
        }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        if check_process().is_err() {
            // Locks and threads that the parent held at the fork do not exist here.
            std::mem::forget((self.link.clone(), self.objects.clone()));
        }
        self.close();
    }
}

/// Reads data that a host wrote, such as progress or a delta. An integer that would be rounded is an error.
pub fn parse(json: &[u8]) -> Answer {
    json::check_integers(json).map_err(|fault| fault.to_string())?;
    parse_options(json)
}

/// Reads a function's result. Plain data with an integer past 64 bits stays the JSON text that the model will see.
pub fn parse_result(json: &[u8]) -> Answer {
    let value = parse_options(json)?;
    let Err(rounded) = json::check_integers(json) else { return Ok(value) };
    let is_plain = ["content", "details", "terminate"].iter().all(|key| value.get(key).is_none());
    if is_plain { Ok(String::from_utf8_lossy(json).into()) } else { Err(rounded.to_string()) }
}

/// Reads options, whose schemas may have bounds of any size. The wrapping is not held against the nesting limit.
pub fn parse_options(json: &[u8]) -> Answer {
    json::parse_nested(json, json::MAX_NESTING + 1).map_err(|fault| format!("invalid JSON: {fault}"))
}

/// Reads an operation.
pub fn parse_operation(json: &[u8]) -> Answer {
    let operation = parse_options(json)?;
    crate::protocol::check_integers(&operation, json).map(|()| operation).map_err(|error| error.message)
}
