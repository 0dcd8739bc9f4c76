//! The program's own functions (tools, handlers, commands, awaited listeners), whichever language they are in.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::runtime;
use crate::vocabulary::{Error, ErrorCode, Origin, json};

/// What a function returned, or the bare message of what it threw.
pub type Answer = Result<Value, String>;

/// The answer of a function that was cancelled before it had one.
pub(crate) const ABORTED: &str = "Aborted before it finished; what it had done by then is unknown.";

pub trait Callback: Send + Sync + 'static {
    /// Starts the function at the call. Dropping the future leaves it behind.
    fn call(&self, input: Value, context: Context) -> BoxFuture<'static, Answer>;

    /// Runs a synchronous function on this thread.
    fn call_here(&self, _input: Value) -> Answer {
        Err("this handler must be synchronous".into())
    }

    /// Gives the `ModelSpec` for a model in the function's answer, if its host writes models in a way of its own.
    fn read_model(&self, _model: &Value) -> Option<Result<Box<dyn Any>, Error>> {
        None
    }

    /// Whether the function starts only after its host's listeners have seen every earlier event.
    fn follows_events(&self) -> bool {
        false
    }
}

/// Lets a running tool or handler see that it was cancelled, and report progress.
#[derive(Clone)]
pub struct Context {
    cancel: CancellationToken,
    scope: Arc<Scope>,
    tool_call_id: Option<Arc<str>>,
    identity: Option<Identity>,
    origin: Option<Origin>,
    progress: Option<Arc<dyn Fn(Value) + Send + Sync>>,
    room: Option<Arc<Room>>,
    may_begin: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

/// The session that a tool works for.
#[derive(Clone)]
pub(crate) struct Identity {
    pub session_id: Arc<str>,
    pub metadata: Arc<Map<String, Value>>,
}

type Room = dyn Fn() -> Option<BoxFuture<'static, ()>> + Send + Sync;

/// One call of a function, for as long as its session waits for it.
pub(crate) struct Scope {
    session: u64,
    open: AtomicBool,
    refused_arguments: AtomicBool,
    suspended: AtomicBool,
}

tokio::task_local! {
    /// The calls that the running code is inside.
    static SCOPES: Vec<Arc<Scope>>;
}

impl Context {
    /// `session` is the serial number of the session that waits for the call; 0 is none.
    pub(crate) fn new(session: u64, cancel: CancellationToken) -> Self {
        let scope = Scope { session, open: true.into(), refused_arguments: false.into(), suspended: false.into() };
        Self {
            cancel,
            scope: Arc::new(scope),
            tool_call_id: None,
            identity: None,
            origin: None,
            progress: None,
            room: None,
            may_begin: None,
        }
    }

    pub(crate) fn with_origin(self, origin: Option<Origin>) -> Self {
        Self { origin, ..self }
    }

    pub(crate) fn with_room(self, room: impl Fn() -> Option<BoxFuture<'static, ()>> + Send + Sync + 'static) -> Self {
        Self { room: Some(Arc::new(room)), ..self }
    }

    /// While a listener is far behind, this gives a wait for it. A tool that reports much progress awaits it in between.
    pub fn room(&self) -> Option<BoxFuture<'static, ()>> {
        self.room.as_ref().and_then(|room| room())
    }

    /// Marks the call of a tool, which has the last word on whether it starts, and whose late answer is kept.
    pub(crate) fn with_start(self, may_begin: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { may_begin: Some(Arc::new(may_begin)), ..self }
    }

    pub(crate) fn for_call(self, tool_call_id: &str) -> Self {
        Self { tool_call_id: Some(tool_call_id.into()), ..self }
    }

    pub(crate) fn of_session(self, identity: Identity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    pub(crate) fn with_progress(self, progress: impl Fn(Value) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// Whether the function has been asked to stop.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Resolves when the function is asked to stop.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await
    }

    /// The id of the call, if the function is a tool.
    pub fn tool_call_id(&self) -> Option<&str> {
        self.tool_call_id.as_deref()
    }

    /// For a tool, the id of its session. In a session store, a child's tools get that of the stored session.
    pub fn session_id(&self) -> Option<&str> {
        self.identity.as_ref().map(|identity| &*identity.session_id)
    }

    /// For a tool, the metadata of its session, which is empty outside a session store.
    pub fn metadata(&self) -> Option<&Map<String, Value>> {
        self.identity.as_ref().map(|identity| &*identity.metadata)
    }

    /// The context of the caller whose prompt is being worked on.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// Asked once, right before the function starts, with no lock held. If it is false the function must not run.
    pub(crate) fn begin(&self) -> bool {
        !self.is_cancelled() && self.may_begin.as_ref().is_none_or(|may_begin| may_begin())
    }

    /// Says that the failure which follows is the fault of the call's arguments, so that the call counts as invalid.
    pub(crate) fn refuse_arguments(&self) {
        self.scope.refused_arguments.store(true, Ordering::Release);
    }

    /// Says that the call waits for a child agent, so that its answer is no result. `Session::rejoin_call` runs it again.
    pub(crate) fn suspend(&self) {
        self.scope.suspended.store(true, Ordering::Release);
    }

    /// Emits `tool_execution_update`. It takes whatever a tool may return, and does nothing once the call has ended.
    pub fn update(&self, partial_result: impl Into<Value>) {
        if let Some(progress) = self.progress.as_ref().filter(|_| self.scope.is_open()) {
            progress(partial_result.into());
        }
    }

    /// Calls a handler. `None` if the cancellation came first: the handler is then told so, and left behind.
    pub(crate) async fn ask(self, handler: &dyn Callback, event: Value) -> Option<Answer> {
        let cancel = self.cancel.clone();
        if cancel.is_cancelled() {
            return None;
        }
        cancel.run_until_cancelled(handler.call(event, self)).await.filter(|_| !cancel.is_cancelled())
    }

    pub(crate) fn scope(&self) -> &Arc<Scope> {
        &self.scope
    }

    /// After a cancellation only a tool's result counts, since it says what the tool had done.
    pub(crate) fn stamp(&self, answer: Answer) -> Answer {
        self.scope.close();
        let is_result = self.may_begin.is_some() && answer.as_ref().is_ok_and(|value| !value.is_null());
        if self.is_cancelled() && !is_result { Err(ABORTED.into()) } else { answer }
    }
}

impl Scope {
    pub(crate) fn has_refused_arguments(&self) -> bool {
        self.refused_arguments.load(Ordering::Acquire)
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.suspended.load(Ordering::Acquire)
    }

    fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    pub(crate) fn close(&self) {
        self.open.store(false, Ordering::Release);
    }
}

/// Whether that session is waiting for the code that is running now.
pub(crate) fn is_inside(session: u64) -> bool {
    let inside = |scopes: &Vec<Arc<Scope>>| scopes.iter().any(|scope| scope.session == session && scope.is_open());
    SCOPES.try_with(inside).unwrap_or(false)
}

pub(crate) fn is_inside_any() -> bool {
    SCOPES.try_with(|scopes| !scopes.is_empty()).unwrap_or(false)
}

/// Runs `body` as code inside those calls.
pub(crate) fn within<T>(scopes: Vec<Arc<Scope>>, body: impl FnOnce() -> T) -> T {
    SCOPES.sync_scope(scopes, body)
}

/// Wraps an async Rust function. It runs as a task of its own, so it can be left behind.
pub(crate) fn from_async<I, O, E, F>(function: impl Fn(I, Context) -> F + Send + Sync + 'static) -> Arc<dyn Callback>
where
    I: DeserializeOwned + 'static,
    O: Serialize,
    E: Display,
    F: Future<Output = Result<O, E>> + Send + 'static,
{
    let function = Arc::new(function);
    Arc::new(Async(move |input, context: Context| {
        let function = function.clone();
        async move {
            let work = function(decode(input).inspect_err(|_| context.refuse_arguments())?, context);
            encode(work.await)
        }
        .boxed()
    }))
}

/// Wraps a synchronous Rust function.
pub(crate) fn from_sync<I: DeserializeOwned, O: Serialize, E: Display>(
    function: impl Fn(I) -> Result<O, E> + Send + Sync + 'static,
) -> Arc<dyn Callback> {
    Arc::new(Immediate(move |input| encode(function(decode(input)?))))
}

fn decode<I: DeserializeOwned>(input: Value) -> Result<I, String> {
    json::convert(input, ErrorCode::InvalidInput).map_err(|error| error.message)
}

fn encode(result: Result<impl Serialize, impl Display>) -> Answer {
    serde_json::to_value(result.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
}

struct Async<F>(F);

impl<F: Fn(Value, Context) -> BoxFuture<'static, Answer> + Send + Sync + 'static> Callback for Async<F> {
    fn call(&self, input: Value, context: Context) -> BoxFuture<'static, Answer> {
        let left_behind = CloseOnDrop(context.scope.clone());
        let work = SCOPES.scope(vec![context.scope.clone()], (self.0)(input, context.clone()));
        let work = work.instrument(context.origin().map_or_else(tracing::Span::none, Origin::tracing_span));
        let task = runtime::spawn(async move {
            if !context.begin() {
                return Err(ABORTED.into());
            }
            let answer = AssertUnwindSafe(work).catch_unwind().await;
            context.stamp(answer.unwrap_or_else(|panic| Err(Error::from_panic(panic).message)))
        });
        async move {
            let _left_behind = left_behind;
            task.await.unwrap_or_else(|fault| Err(fault.to_string()))
        }
        .boxed()
    }
}

struct CloseOnDrop(Arc<Scope>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct Immediate<F>(F);

impl<F: Fn(Value) -> Answer + Send + Sync + 'static> Callback for Immediate<F> {
    fn call(&self, input: Value, _: Context) -> BoxFuture<'static, Answer> {
        std::future::ready(self.call_here(input)).boxed()
    }

    fn call_here(&self, input: Value) -> Answer {
        catch_unwind(AssertUnwindSafe(|| (self.0)(input))).unwrap_or_else(|panic| Err(Error::from_panic(panic).message))
    }
}
