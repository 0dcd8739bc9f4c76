//! A call of a handle as it is stored, from its sending to its answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::Operation;
use crate::vocabulary::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub id: String,
    /// The operation's `type`.
    pub kind: String,
    pub operation: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Value>,
}

/// What has become of a request that a worker took.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Progress {
    /// It has taken effect, and its answer is still to come.
    Accepted(Wait),
    Answered(Value),
    Failed(Error),
    /// The session could not be opened for it. Sent again, it is tried again.
    NotRun(Error),
}

/// What another worker needs to know to answer an accepted request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Wait {
    /// The outcome of that message. `duplicate` is whether another request had sent it before.
    Prompt { message_id: String, duplicate: bool },
    /// The outcome of the next settlement.
    Outcome,
    /// The end of the work, with no data.
    End,
    /// Something that does not outlive its worker.
    Local,
}

impl Progress {
    pub fn of(answer: Result<Value>) -> Self {
        answer.map_or_else(Self::Failed, Self::Answered)
    }

    /// `None` while it is only accepted.
    pub fn into_answer(self) -> Option<Result<Value>> {
        match self {
            Self::Accepted(_) => None,
            Self::Answered(data) => Some(Ok(data)),
            Self::Failed(error) | Self::NotRun(error) => Some(Err(error)),
        }
    }
}

/// How a request stands, as its sender is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Stage {
    Pending,
    Accepted,
    Ended(Result<Value>),
    /// No worker took it in time.
    Dropped,
    /// The session has been deleted.
    Gone,
}

impl From<Progress> for Stage {
    fn from(progress: Progress) -> Self {
        progress.into_answer().map_or(Self::Accepted, Self::Ended)
    }
}
