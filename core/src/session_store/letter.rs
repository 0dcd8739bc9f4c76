//! What the processes of one store tell each other. Any letter may be lost or come twice.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Metadata;
use super::numbers::{Address, Key, StreamId, Token};
use super::request::Stage;
use crate::protocol::Operation;
use crate::vocabulary::{Event, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Letter {
    /// To a worker: the session has a request, or is due.
    Wake { id: Arc<str> },
    /// To the holder.
    Read { id: Arc<str>, key: Key, query: Query, reader: Address, ticket: i64 },
    /// To the holder: send a snapshot, and then the events.
    Watch { id: Arc<str>, watcher: Address, stream: StreamId },
    /// To the holder.
    Unwatch { id: Arc<str>, stream: StreamId },
    /// To a sender.
    Progress { id: Arc<str>, key: Key, request: String, stage: Stage },
    /// To a reader. With no answer, this worker does not have the session open.
    Reading { ticket: i64, answer: Option<Result<Value>> },
    /// To a watcher.
    Events(Frame),
    /// To all whom it concerns.
    Deleted { id: Arc<str>, key: Key },
}

/// A question that changes nothing, and so need not be stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Query {
    Operation(Operation),
    /// The changes that a fork starts with.
    Fork {
        message_id: Option<String>,
    },
}

/// Some events of one feed, which is what one worker sends to one stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Frame {
    pub stream: StreamId,
    pub feed: i64,
    /// Counts the feed's frames from 0.
    pub index: u64,
    /// Only in the first.
    pub start: Option<FeedStart>,
    pub events: Vec<Arc<Event>>,
    /// The session's number, if it is at rest after these events.
    pub rest: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FeedStart {
    pub key: Key,
    pub token: Token,
    pub metadata: Metadata,
    /// The number at which the session had been at rest. Without one, the first event is a snapshot.
    pub from: Option<i64>,
}
