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
    pub code: ErrorCode,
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
    InvalidOptions,
    UnknownProvider,
    MissingKey,
    InvalidInput,
    UnknownCommand,
    LimitExceeded,
    Busy,
    Closed,
    WouldDeadlock,
    NotQueued,
    NotWaiting,
    NotRunning,
    NothingToDo,
    HandlerFailed,
    Aborted,
    Lagged,
    Connection,
    Authentication,
    Quota,
    RateLimited,
    ContextOverflow,
    Provider,
    Refused,
    OutputLimit,
    MaxTurns,
    InvalidCalls,
    BudgetExceeded,
    InvalidOutput,
    CompactionFailed,
    Mcp,
    Store,
    FileInUse,
    InvalidFile,
    MetadataMismatch,
    NoWorker,
    UnknownAgent,
    AgentEnded,
    Forked,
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
