//! The one error type, and its codes.

use std::any::Any;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Outcome;

/// A result that fails with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every failure of midrun. The code is stable, and the message is for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ErrorInfo")]
pub struct Error {
    /// What a program should test for.
    pub code: ErrorCode,
    /// Names the cause. Its wording may change.
    pub message: String,
    /// What a prompt had achieved before it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Box<Outcome>>,
    /// Set when the fate of a call of a store's handle is unknown. Repeating the call with this id gets its answer.
    #[serde(default, rename = "requestId", skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

/// Stable, and the same in every language. docs/errors.md says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// An option, a tool or a command is malformed, or there is no model.
    InvalidOptions,
    /// The model's name starts with no known provider.
    UnknownProvider,
    /// The provider's variable is not set, or the key is empty.
    MissingKey,
    /// A message, an attachment, a command or an answer is malformed, or names something unknown.
    InvalidInput,
    /// The protocol has no command of that type.
    UnknownCommand,
    /// A size or a count is past its limit, which the message names.
    LimitExceeded,
    /// The session or agent is running, and the call needs it idle.
    Busy,
    /// The session, supervisor or store has been closed, or the stored session deleted.
    Closed,
    /// A tool, a handler or an awaited listener tried to wait for its own session.
    WouldDeadlock,
    /// The message has left its queue.
    NotQueued,
    /// The call was already answered or refused, or never waited.
    NotWaiting,
    /// The call to stop is neither running nor detached.
    NotRunning,
    /// There is nothing to resume, or nothing old enough to compact.
    NothingToDo,
    /// A function of the program's threw or gave a bad answer, so nothing was queued or sent.
    HandlerFailed,
    /// A compaction or a wait was cancelled. An aborted prompt is no error.
    Aborted,
    /// A reader of `events()` fell past `limits.eventBufferBytes`.
    Lagged,
    /// The provider could not be reached, or its reply broke off.
    Connection,
    /// The provider refused the key, or the function that gives it threw.
    Authentication,
    /// The account is empty, or has reached a spending limit.
    Quota,
    /// The provider limits the rate of requests or tokens.
    RateLimited,
    /// The conversation does not fit the model, and no compaction made it fit.
    ContextOverflow,
    /// Any other failure of the model or its server.
    Provider,
    /// The model declined, or a content filter stopped it.
    Refused,
    /// The reply reached `maxTokens` before it had any text.
    OutputLimit,
    /// The work needed more than `maxTurns`.
    MaxTurns,
    /// Every call of ten turns in a row was invalid.
    InvalidCalls,
    /// The budget is spent. Raise it, and resume.
    BudgetExceeded,
    /// The model gave no valid structured output within its retries.
    InvalidOutput,
    /// The summary failed, was cut short or was empty.
    CompactionFailed,
    /// An MCP server could not be reached. This fails no run.
    Mcp,
    /// A session file or a store's database cannot be used. With a `requestId`, the call may have taken effect.
    Store,
    /// Another session has the file open, or another store the folder.
    FileInUse,
    /// A session file, a template or a skill is malformed. The message gives the file.
    InvalidFile,
    /// The stored session differs in a key of the handle's metadata.
    MetadataMismatch,
    /// No worker took a handle's call within `timeoutMs`.
    NoWorker,
    /// There is no such agent type, or the agent was evicted.
    UnknownAgent,
    /// The agent cannot be steered any more. Resume it.
    AgentEnded,
    /// The process was forked after midrun's first run.
    Forked,
    /// A bug in midrun. The call fails, and the host lives on.
    Internal,
}

impl Error {
    /// An error with no outcome and no request id.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), outcome: None, request_id: None }
    }

    /// `option` is the field of `limits` that was passed.
    pub(crate) fn limit(what: &str, option: &str, limit: usize) -> Self {
        Self::new(ErrorCode::LimitExceeded, format!("{what} is past the limit of {limit} (limits.{option})"))
    }

    /// Turns what `catch_unwind` caught into an error.
    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::new(ErrorCode::Internal, format!("panic: {}", text.unwrap_or("no message")))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
