//! Settings that a session keeps only in memory. In a store they are recorded, so that they hold after a move.

use crate::protocol::Operation;
use crate::session::Session;
use crate::store::Change;
use crate::vocabulary::{Result, json};

/// The operations that are recorded, each as a note of its last use.
const KINDS: [&str; 4] = ["set_model", "set_thinking_level", "set_auto_compaction", "set_auto_retry"];

fn key(kind: &str) -> String {
    format!("store.{kind}")
}

pub(super) fn record(session: &Session, kind: &str, operation: &Operation) -> Result<()> {
    if KINDS.contains(&kind) { session.set_note(&key(kind), json::to_value(operation)) } else { Ok(()) }
}

pub(super) fn notes(session: &Session) -> impl Iterator<Item = Change> {
    KINDS.into_iter().map(key).filter_map(|key| Some(Change::Note { value: session.note(&key)?, key }))
}

/// One that no longer works, such as a model whose key is gone, yields to the options: it must not lock the session.
pub(super) fn restore(session: &Session) {
    for operation in KINDS.into_iter().filter_map(|kind| session.note(&key(kind))) {
        let _ = Operation::from_json(operation).and_then(|operation| operation.execute(session));
    }
}
