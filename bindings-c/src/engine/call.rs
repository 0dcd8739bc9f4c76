//! One run of a C function that the core waits for.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use midrun::bridge::{Answer, Sent};
use serde_json::{Map, Value};

use super::function::{Code, Function, Question};
use super::owner::{Handle, Owner};
use super::promise::Promise;
use super::tables::Signal;
use crate::scope::Doing;
use crate::value::Data;

const FREED: &str = "The session of this function has been freed.";
const UNANSWERED: &str = "The handler kept its call and gave no answer.";

/// One run of a tool, handler, command, model or setup function.
#[derive(Clone)]
pub struct Call(pub(crate) Arc<OpenCall>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A handler that decides what may pass. An answer that it put off and never gave allows nothing.
    Gate,
    /// Its input names a session.
    Setup,
}

/// It ends at the latest when C has let go of it.
pub struct OpenCall {
    pub owner: Arc<Owner>,
    role: Role,
    /// `None` for a function that runs on its caller's thread, whose answer waits in `answer`.
    request: Option<u64>,
    answer: OnceLock<Answer>,
    pub was_kept: AtomicBool,
    pub input: Data,
    /// Both ids have a NUL at their end.
    pub tool_call_id: Option<String>,
    pub session_id: Option<String>,
    pub metadata: Data,
    pub session: Option<Arc<Handle>>,
    pub cancelled: Arc<Promise>,
}

/// The code of a function that answers through a [`Call`].
pub fn answering(owner: &Arc<Owner>, role: Role, run: impl Fn(*mut c_void, &Call) + Send + Sync + 'static) -> Code {
    let owner = owner.clone();
    Code::Answering(Box::new(move |function: &Function, question| {
        let call = Call(Arc::new(OpenCall::begin(&owner, role, question)?));
        let doing = call.0.request.map_or(Doing::Callback, Doing::Request);
        if function.enter(doing, |data| run(data, &call)).is_none() {
            call.0.finish(Err(FREED.into()));
        }
        if call.0.request.is_none() {
            call.0.finish_unanswered();
        }
        call.0.answer.get().cloned()
    }))
}

impl OpenCall {
    /// `None` if the call must not start. The core has its own answer for that.
    fn begin(owner: &Arc<Owner>, role: Role, question: Question) -> Option<Self> {
        let Question { request, mut input, tool_call_id, session_id, metadata } = question;
        let host = &owner.host;
        let cancelled = request.map(|request| host.tables.expect(Signal::Cancelled(request))).unwrap_or_default();
        if let Some(refused) = request.filter(|&request| !host.bridge.begin(request)) {
            host.tables.end_request(refused, true);
            return None;
        }
        let mut session = None;
        if role == Role::Setup {
            session = Handle::new(owner, &input["target"]).ok();
            input = input.get_mut("record").map(Value::take).unwrap_or_default();
        }
        Some(Self {
            owner: owner.clone(),
            role,
            request,
            answer: OnceLock::new(),
            was_kept: false.into(),
            input: input.into(),
            tool_call_id: tool_call_id.map(|id| id + "\0"),
            session_id: session_id.map(|id| id + "\0"),
            metadata: metadata.unwrap_or_else(|| Map::new().into()).into(),
            session,
            cancelled,
        })
    }

    /// Only the first answer counts.
    pub fn finish(&self, answer: Answer) {
        let host = &self.owner.host;
        match self.request {
            Some(request) => {
                let was_cancelled = host.bridge.is_cancelled(request);
                host.bridge.reply(request, answer);
                host.tables.end_request(request, was_cancelled);
            }
            None => {
                let _ = self.answer.set(answer);
                self.cancelled.resolve(Ok(false.into()));
            }
        }
    }

    fn finish_unanswered(&self) {
        let is_lost = self.role == Role::Gate && self.was_kept.load(Ordering::Acquire);
        self.finish(if is_lost { Err(UNANSWERED.into()) } else { Ok(Value::Null) });
    }

    /// Waits while the readers are far behind, unless this thread is the one that feeds them. False if the call is over.
    pub fn update(&self, value: Value) -> bool {
        let (Some(request), host) = (self.request, &self.owner.host) else { return false };
        let writable = host.tables.expect(Signal::Writable(request));
        let sent = host.bridge.send(request, value);
        match sent {
            Sent::More => {}
            Sent::Full => _ = host.wait(&writable, None),
            Sent::Over => host.tables.signal(Signal::Writable(request), false),
        }
        sent != Sent::Over
    }

    pub fn is_cancelled(&self) -> bool {
        self.request.is_some_and(|request| self.owner.host.bridge.is_cancelled(request))
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.finish_unanswered();
    }
}
