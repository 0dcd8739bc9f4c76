//! What goes into the machine and what comes out of it, apart from changes and events.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::{AbortSignal, Machine};
use crate::model::{Failure, Model};
use crate::store::Change;
use crate::tool::{OutputSpec, ToolSet};
use crate::vocabulary::{CallAnswer, Error, Message, Origin, Result, ToolCall, ToolOutput, Usage};

/// What the machine needs to know of its session in order to decide. It calls none of these tools and models.
pub(crate) struct Inputs<'a> {
    /// The tools of the turn under way.
    pub tools: &'a ToolSet,
    /// The session's own, then its fallbacks.
    pub models: &'a [Arc<dyn Model>],
    /// Estimates the tokens of the system prompt and the tools.
    pub overhead: &'a dyn Fn() -> u64,
    /// Fails if the budget of an ancestor is spent.
    pub check_ancestors: &'a dyn Fn() -> Result<()>,
    pub has_store: bool,
    pub has_awaited_listeners: bool,
}

/// What a caller's operation comes to. Nothing has happened yet, and nothing will if the store refuses the change.
pub(crate) struct Proposal<T> {
    pub change: Option<Change>,
    /// To be called once the change has been applied.
    pub then: Box<dyn FnOnce(&mut Machine) -> T>,
}

/// An effect, with the abort that can stop it and the context that its functions run in.
pub(crate) struct Job {
    pub effect: Effect,
    pub signal: Arc<AbortSignal>,
    pub origin: Option<Origin>,
}

pub(crate) enum Effect {
    /// The loop waits for its [`Report`], so there is one at a time.
    Loop(LoopEffect),
    /// Any number run side by side. Each ends with [`Machine::report_call`].
    Call { call: ToolCall, cancel: CancellationToken, effect: CallEffect },
}

pub(crate) enum LoopEffect {
    /// Tell the `session_start` handlers that have not heard of this conversation.
    AnnounceStart,
    LoadTools,
    /// Let the listeners see all events so far: every listener, or only the awaited ones.
    CatchUp {
        awaited_only: bool,
    },
    /// Stream a reply into the machine, unless `cut` fires.
    Request {
        turn: u32,
        cut: CancellationToken,
    },
    /// Find the structured output in a plain reply.
    ReadOutput {
        spec: OutputSpec,
        text: String,
    },
    /// Ask the `turn_end` handlers, or without results those of `agent_before_settle`.
    Consult {
        reply: Arc<Message>,
        results: Option<Vec<Arc<Message>>>,
    },
    Summarize {
        messages: Vec<Arc<Message>>,
        instructions: Option<String>,
        /// The session cannot go on without a summary, so an incomplete one is better than none.
        insists: bool,
    },
    BackOff {
        delay: Duration,
        cut: CancellationToken,
    },
    /// Make the changes so far durable.
    Flush,
}

pub(crate) enum Report {
    Done,
    /// The run cannot go on.
    Failed(Error),
    Streamed(Result<(), Failure>),
    Output(Result<Value, String>),
    /// What the handlers of a boundary asked for.
    Entries {
        entries: Vec<Message>,
        go_on: bool,
    },
    /// The requests for a summary cost tokens also when they fail.
    Summary {
        text: Result<String>,
        usage: Usage,
    },
}

pub(crate) enum CallEffect {
    /// Check the arguments, and ask the `tool_call` handlers and `needsApproval` as far as `scrutiny` says.
    ///
    /// `shown` is the input that an approver saw.
    Check { approved: bool, shown: Option<Map<String, Value>>, scrutiny: Scrutiny },
    /// Once the start is durable, run the tool and pass its result through the `tool_result` handlers.
    Run { input: Map<String, Value>, approved: bool },
    /// Pass an external call's answer through the `tool_result` handlers.
    Review(CallAnswer),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scrutiny {
    /// The call was cleared before, and only rejoins its child.
    None,
    /// It was approved or had started, so it can be blocked but does not wait for approval.
    Blocks,
    Full,
}

pub(crate) enum CallReport {
    /// `arguments` are for the tool, and `input` is what it will make of them.
    Cleared { arguments: Map<String, Value>, input: Map<String, Value>, needs_approval: bool },
    /// `invalid` says that the model is to blame. A call that did not run has no duration.
    Ended { output: ToolOutput, invalid: bool, duration_ms: Option<u64> },
    /// The tool waits for a child agent that itself waits.
    Suspended,
    /// Its start could not be made durable.
    Failed(Error),
}

impl<T> Proposal<T> {
    pub fn new(change: Option<Change>, then: impl FnOnce(&mut Machine) -> T + 'static) -> Self {
        Self { change, then: Box::new(then) }
    }
}

impl From<Change> for Proposal<()> {
    fn from(change: Change) -> Self {
        Self::new(Some(change), |_| ())
    }
}

impl CallReport {
    pub fn not_run(why: impl Into<String>) -> Self {
        Self::Ended { output: ToolOutput::error(why), invalid: false, duration_ms: None }
    }

    pub fn invalid(why: impl Into<String>) -> Self {
        Self::Ended { output: ToolOutput::error(why), invalid: true, duration_ms: None }
    }
}
