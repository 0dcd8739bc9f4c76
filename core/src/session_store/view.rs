//! Reads a session from its stored changes, with no worker and none of the program's code.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::letter::Query;
use super::settings;
use crate::model::ScriptedModel;
use crate::protocol::Operation;
use crate::session::{Session, SessionOptions};
use crate::store::{Change, Reliance, Store, Stored};
use crate::vocabulary::{Error, ErrorCode, Event, Result, json};

struct Unrecorded;

impl Store for Unrecorded {
    fn append(&self, _: u64, _: &Change) -> Result<()> {
        Ok(())
    }

    fn flush(&self, _: u64, _: Reliance) -> Option<BoxFuture<'static, Result<()>>> {
        None
    }
}

/// What it changes is lost.
pub(super) fn open(id: &str, changes: Vec<Change>) -> Result<Session> {
    open_on(Stored { store: Arc::new(Unrecorded), session_id: id.into(), changes, last_number: 0, shared: true })
}

/// A session that has no model and no tools.
pub(super) fn open_on(stored: Stored) -> Result<Session> {
    Session::open(SessionOptions::new(ScriptedModel::new([""; 0])), stored)
}

pub(super) fn has_work(session: &Session) -> bool {
    session.with_standing(|standing| standing.workload.is_any())
}

/// Whether the answer is the same with any options.
pub(super) fn needs_no_options(query: &Query) -> bool {
    use Operation::*;
    match query {
        Query::Operation(operation) => {
            matches!(
                operation,
                GetSnapshot {}
                    | GetMessages {}
                    | GetQueue {}
                    | GetUsage {}
                    | GetPendingCalls {}
                    | GetLastAssistantText {}
            )
        }
        Query::Fork { .. } => true,
    }
}

pub(super) fn answer(session: &Session, query: Query) -> Result<Value> {
    match query {
        Query::Operation(operation) if operation.only_reads() => {
            let data = operation.execute(session)?.into_future().now_or_never();
            data.unwrap_or_else(|| Err(Error::new(ErrorCode::Internal, "a read had to wait")))
        }
        Query::Operation(_) => Err(Error::new(ErrorCode::Internal, "a write came as a read")),
        Query::Fork { message_id } => {
            let changes = session.fork_changes(message_id.as_deref())?;
            Ok(changes.into_iter().chain(settings::notes(session)).map(json::to_value).collect())
        }
    }
}

/// Work that waits for a worker counts as under way.
pub(super) fn snapshot(session: &Session) -> Event {
    let mut snapshot = session.snapshot();
    if let Event::Snapshot { is_streaming, .. } = &mut snapshot {
        *is_streaming = has_work(session);
    }
    snapshot
}
