//! What a folder and a database have in common. They keep state and decide races; every other rule is above them.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::letter::Letter;
use super::listing::{ListCursor, SessionStatus, StoredSession};
use super::naming::{Labels, Metadata, Name};
use super::numbers::{Address, Key, StreamId, Token};
use super::request::{Progress, Request, Stage, Wait};
use crate::store::Change;
use crate::vocabulary::{Error, ErrorCode, Result};

pub(super) type Pending<'a, T> = BoxFuture<'a, Result<T>>;

pub(super) trait Location: Send + Sync {
    /// Connects, and makes the tables if there are none.
    fn ready(&self) -> Pending<'_, ()>;
    /// Hands letters from other processes to the mailbox, until the future is dropped.
    fn receive(&self, mailbox: Weak<dyn Mailbox>) -> BoxFuture<'_, ()>;
    fn post<'a>(&'a self, letters: &'a [(Address, Letter)]) -> Pending<'a, ()>;
    /// Lets go of connections and locks. Whatever is asked later fails.
    fn close(&self) -> BoxFuture<'_, ()>;

    /// With a stream, that also becomes a watcher of the session, for some seconds.
    fn look<'a>(&'a self, sessions: &'a [(Arc<str>, Option<StreamId>)]) -> Pending<'a, Vec<Option<Found>>>;
    fn watchers<'a>(&'a self, id: &'a str) -> Pending<'a, Vec<StreamId>>;
    fn unwatch(&self, stream: StreamId) -> Pending<'_, ()>;
    /// The session's changes, and its number with them.
    fn load(&self, key: Key) -> Pending<'_, (i64, Vec<Change>)>;
    fn list<'a>(
        &'a self,
        labels: &'a Labels,
        limit: u32,
        after: Option<&'a ListCursor>,
    ) -> Pending<'a, Vec<StoredSession>>;
    /// Makes a session whole. False if the id is taken, other than by this same request.
    fn make<'a>(&'a self, name: &'a Name, request: &'a str, changes: Vec<Change>) -> Pending<'a, bool>;
    fn remove<'a>(&'a self, name: &'a Name) -> Pending<'a, Removed>;

    /// Leaves a request for the session's worker, or joins the one that has its id.
    fn send<'a>(&'a self, sending: Sending<'a>) -> Pending<'a, Sent>;
    /// How these requests stand. One whose time is up is dropped, unless a live worker has taken it.
    fn follow<'a>(&'a self, requests: &'a [(Key, String)]) -> Pending<'a, Vec<Stage>>;
    fn forget<'a>(&'a self, key: Key, request: &'a str) -> Pending<'a, ()>;

    /// Makes this process a worker that holds nothing.
    fn enrol(&self, lease: Duration) -> Pending<'_, ()>;
    /// Renews its leases. It gives up to `room` sessions that are due, and its own that have new requests. `None` if
    /// it has been taken for dead. A pause longer than `gap` since the last renewal may have been an outage.
    fn renew(&self, gap: Duration, room: usize) -> Pending<'_, Option<Vec<Arc<str>>>>;
    fn leave(&self) -> Pending<'_, ()>;
    /// Takes the session's lease, unless another worker holds it. Asking again is harmless.
    fn claim<'a>(&'a self, claim: Claim<'a>) -> Pending<'a, Option<Claimed>>;
    fn knows<'a>(&'a self, key: Key, request: &'a str) -> Pending<'a, bool>;
    /// The pending requests in order, those that were taken before included.
    fn take(&self, key: Key, token: Token) -> Pending<'_, Vec<Request>>;
    /// Commits each batch whole or not at all. One that is sent again is applied once.
    fn save<'a>(&'a self, batches: &'a [Arc<Batch>]) -> BoxFuture<'a, Vec<Result<Saved>>>;
    /// The worker no longer has the session open under that token.
    fn put_away(&self, key: Key, token: Token);
}

pub(super) trait Mailbox: Send + Sync {
    fn deliver(&self, letter: Letter);
    /// Letters may have been lost.
    fn missed(&self);
    /// Whether polling is worth its cost.
    fn expects_letters(&self) -> bool;
}

#[derive(Clone, Debug)]
pub(super) struct Found {
    pub key: Key,
    pub metadata: Metadata,
    /// Rises with each change. `None` while the session has never been written to.
    pub number: Option<i64>,
    pub token: Option<Token>,
    /// The live worker that holds it.
    pub holder: Option<Address>,
    /// Whether it is held, is due, or has pending requests.
    pub has_work: bool,
}

#[derive(Default)]
pub(super) struct Removed {
    pub existed: bool,
    pub key: Option<Key>,
    /// The processes that run it, watch it or wait for it.
    pub concerned: Vec<Address>,
}

#[derive(Clone, Copy)]
pub(super) struct Sending<'a> {
    pub name: &'a Name,
    /// Set once the request may have reached a session, so that it never reaches a later one of that id.
    pub key: Option<Key>,
    pub request: &'a Request,
    pub timeout: Duration,
    /// Whether the sender would rather run a vacant session itself.
    pub may_claim: bool,
}

pub(super) enum Sent {
    /// The session's entry is there, nobody holds it, and the request has not been stored.
    Vacant,
    /// `worker` holds the session, or was the last to.
    Stored { key: Key, stage: Stage, worker: Option<Address> },
}

#[derive(Clone, Copy)]
pub(super) struct Claim<'a> {
    pub id: &'a str,
    /// The token under which the session is still open here. It stays if nobody has had the session since.
    pub kept: Option<Token>,
    pub fresh: Token,
    /// Leaves alone a session that has nothing to do.
    pub if_due: bool,
}

pub(super) struct Claimed {
    pub key: Key,
    pub token: Token,
    pub metadata: Metadata,
    pub status: SessionStatus,
    pub number: i64,
    pub suspicion: Suspicion,
    pub has_pending: bool,
    /// With a fresh token, the requests that wait for their answers: id, kind and wait.
    pub waits: Vec<(String, String, Wait)>,
    pub watchers: Vec<(Address, StreamId)>,
}

/// What speaks for a session being the cause of its workers' deaths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Suspicion {
    /// How many workers have died under it since it was last at rest.
    pub crashes: i32,
    /// How many of those deaths it is blamed for.
    pub strikes: i32,
}

/// One commit of one session.
pub(super) struct Batch {
    pub key: Key,
    pub token: Token,
    /// Counts from 1 under each token.
    pub commit: i64,
    /// The session's number after these changes.
    pub number: i64,
    pub changes: Vec<Change>,
    /// Changes that stand for all those up to a number, which is no higher than this batch's.
    pub checkpoint: Option<(Vec<Change>, u64)>,
    pub records: Vec<Record>,
    pub status: SessionStatus,
    /// Whether it needs a worker.
    pub busy: bool,
    /// Whether this worker lets go of it.
    pub released: bool,
    pub suspicion: Suspicion,
}

pub(super) struct Record {
    pub request: String,
    pub kind: String,
    pub progress: Progress,
    /// Whether it came by `take`. If its sender has dropped it since, the batch is refused.
    pub was_sent: bool,
    /// The changes of its batch that it made.
    pub changes: Range<usize>,
}

pub(super) enum Saved {
    /// With the processes that wait for a record, by its index.
    Whole(Vec<(usize, Vec<Address>)>),
    /// The lease is lost.
    Refused,
}

pub(super) fn reused(request: &str, kind: &str) -> Error {
    Error::new(ErrorCode::InvalidInput, format!("the requestId {request:?} has been used for another call: {kind}"))
}

pub(super) fn closed() -> Error {
    Error::new(ErrorCode::Closed, "the store is closed")
}
