//! One run of a C function that the core waits for.

use std::sync::Arc;

use midrun::bridge::{Answer, Sent};
use parking_lot::Mutex;
use serde_json::Value;

use super::function::{Code, Function};
use super::handle::Handle;
use super::host::Host;
use super::owner::Owner;
use super::promise::Promise;
use super::scope::{self, Doing};
use crate::value::Data;

const FREED: &str = "The session of this function has been freed.";

/// One run of a tool, handler, command, model or setup function.
#[derive(Clone)]
pub struct Call(pub(crate) Arc<OpenCall>);

/// When C has let go of it, it is answered with nothing.
pub struct OpenCall {
    owner: Arc<Owner>,
    /// `None` for a function that runs on its caller's thread, whose answer waits in `answer`.
    request: Option<u64>,
    answer: Mutex<Option<Answer>>,
    pub input: Data,
    /// With a NUL at its end.
    pub tool_call_id: Option<String>,
    pub child: Option<Arc<Handle>>,
    pub cancelled: Arc<Promise>,
}

/// What the outbox asked for. Its function is `None` if it was unsubscribed meanwhile.
pub(super) struct Request {
    pub request: u64,
    pub function: Option<Arc<Function>>,
    pub input: Value,
    pub tool_call_id: Option<String>,
}

impl Request {
    pub fn run(self, host: &Host) {
        let Self { request, function, mut input, tool_call_id } = self;
        let Some(function) = function else { return host.bridge.reply(request, Ok(Value::Null)) };
        let owner = &function.owner;
        let mut open = OpenCall::new(owner, Some(request), host.expect_signal(request, owner));
        if !host.bridge.begin(request) {
            // The core has its own answer for a call that never started.
            open.request = None;
            return host.signal(request, true);
        }
        if matches!(function.code, Code::Setup(_)) {
            open.child = Handle::new(owner, &input["target"]).ok();
            input = input.get_mut("record").map(Value::take).unwrap_or_default();
        }
        (open.input, open.tool_call_id) = (input.into(), tool_call_id.map(|id| id + "\0"));
        Call(Arc::new(open)).run(function, Doing::Request(request));
    }
}

/// Runs a command or an input handler.
pub(super) fn run_here(function: Option<Arc<Function>>, input: Value) -> Answer {
    let Some(function) = function else { return Ok(Value::Null) };
    let mut open = OpenCall::new(&function.owner, None, Promise::new(&function.owner));
    open.input = input.into();
    let call = Call(Arc::new(open));
    // The function is let go of inside the scope, since freeing that it has put off until then waits for that.
    scope::inside(function.owner.host.id, Doing::Callback, || call.run(function, Doing::Callback));
    call.0.answer.lock().take().unwrap_or(Ok(Value::Null))
}

impl Call {
    fn run(&self, function: Arc<Function>, doing: Doing) {
        let ran = function.enter(doing, |data| match function.code {
            Code::Run(run) | Code::Setup(run) => run(data, &self.0.input, self),
            Code::Listener(listener) => listener(data, &self.0.input),
            Code::Done(_) => {}
        });
        if ran.is_none() {
            self.0.finish(Err(FREED.into()));
        }
    }
}

impl OpenCall {
    fn new(owner: &Arc<Owner>, request: Option<u64>, cancelled: Arc<Promise>) -> Self {
        let (answer, input) = Default::default();
        Self { owner: owner.clone(), request, answer, input, tool_call_id: None, child: None, cancelled }
    }

    /// Only the first answer counts.
    pub fn finish(&self, answer: Answer) {
        let host = &self.owner.host;
        match self.request {
            Some(request) => {
                let was_cancelled = host.bridge.is_cancelled(request);
                host.bridge.reply(request, answer);
                host.signal(request, was_cancelled);
            }
            None => {
                self.answer.lock().get_or_insert(answer);
                self.cancelled.resolve(Ok(false.into()));
            }
        }
    }

    /// False if the call is over.
    pub fn update(&self, value: Value) -> bool {
        self.request.is_some_and(|request| self.owner.host.bridge.send(request, value) != Sent::Over)
    }

    pub fn is_cancelled(&self) -> bool {
        self.request.is_some_and(|request| self.owner.host.bridge.is_cancelled(request))
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.finish(Ok(Value::Null));
    }
}
