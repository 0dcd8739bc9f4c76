//! What `list` takes and gives.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Metadata;
use crate::vocabulary::{Error, ErrorCode};

/// One entry of a store's list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredSession {
    /// What `get` takes.
    pub id: String,
    /// That of the handle which first wrote to it.
    pub metadata: Metadata,
    /// As of its last commit.
    pub status: SessionStatus,
    /// When it last changed, in milliseconds since 1970.
    pub updated_at: i64,
}

/// What a stored session is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionStatus {
    /// Nothing.
    #[default]
    Idle,
    /// Work is under way, or will go on when a worker takes it.
    Running,
    /// It has settled with calls that wait for an answer.
    Waiting,
}

/// Which sessions to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListOptions {
    /// Only those that have each of these keys, with an equal value.
    pub metadata: Option<Metadata>,
    /// At most this many. The default is 100.
    pub limit: Option<u32>,
    /// Where the page before ended.
    pub after: Option<ListCursor>,
}

/// A place in a store's list.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an entry of the list, or its id")]
pub enum ListCursor {
    /// Where that session is now.
    Id(String),
    /// Where that session was when it was listed, even if it has changed or been deleted since.
    Entry(StoredSession),
}

impl ListCursor {
    pub(super) fn id(&self) -> &str {
        match self {
            Self::Id(id) | Self::Entry(StoredSession { id, .. }) => id,
        }
    }

    /// The time in microseconds and the key that the next page is below, given those that the session has now.
    pub(super) fn place(&self, now: Option<(i64, i64)>) -> Result<(i64, i64), Error> {
        match (self, now) {
            (Self::Id(_), Some(now)) => Ok(now),
            (Self::Entry(entry), Some(now)) if entry.updated_at == now.0 / 1000 => Ok(now),
            // Others of the same millisecond may come again, but none is left out.
            (Self::Entry(entry), _) => Ok((entry.updated_at.clamp(0, 1 << 42) * 1000 + 999, i64::MAX)),
            (Self::Id(id), None) => {
                let why = format!("after: there is no session {id:?}; pass the last entry of the page before");
                Err(Error::new(ErrorCode::InvalidInput, why))
            }
        }
    }
}
