//! What a session asks of the place that keeps its changes.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Change;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Keeps one session's changes, in order.
pub trait Store: Send + Sync + 'static {
    /// Takes the change whole, or refuses and keeps no trace of it. Changes are numbered from 1, without gaps.
    ///
    /// It is called under the session's lock, so it must not wait for a disk flush or a network.
    fn append(&self, number: u64, change: &Change) -> Result<()>;

    /// Resolves when the changes up to `number` are durable enough for `reliance`. `None` if they already are.
    fn flush(&self, number: u64, reliance: Reliance) -> Option<BoxFuture<'static, Result<()>>>;

    /// Blocks a synchronous method, such as `steer`, until its change is durable. By default that change is provisional.
    fn flush_here(&self) -> Result<()> {
        Ok(())
    }

    /// What the session reports as its `sessionFile`.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// An empty store beside this one, for a new conversation.
    fn successor(&self, _session_id: &str) -> Result<Arc<dyn Store>> {
        Err(Error::new(ErrorCode::InvalidInput, "this session's store cannot begin a new conversation"))
    }
}

/// What is about to rest on the changes so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reliance {
    /// A caller is told that its command has taken effect.
    Acknowledgement,
    /// A request goes to the model.
    Request,
    /// A tool starts.
    ToolStart,
    /// A tool starts because its call was approved.
    AnsweredToolStart,
    /// The session settles or closes.
    Settlement,
}

/// A store with what it already holds, for [`Session::open`](crate::Session::open).
pub struct Stored {
    /// Takes the changes to come.
    pub store: Arc<dyn Store>,
    /// What the session reports as its id.
    pub session_id: String,
    /// Applied in order, these rebuild the session.
    pub changes: Vec<Change>,
    /// The number of the last change that the store holds.
    pub last_number: u64,
    /// Whether workers take turns with this session. It then records that work is under way, and what
    /// `set_system_prompt`, `remove_tool` and `set_budget` did, which outranks the options.
    pub shared: bool,
}
