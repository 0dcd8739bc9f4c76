//! Where a session's changes are written before they take effect.

mod change;

use std::path::Path;

pub use change::{Change, Queued};

use crate::vocabulary::Result;

pub trait Store: Send {
    /// Writes the change whole, or fails and leaves no trace of it.
    fn write(&mut self, change: &Change) -> Result<()>;

    /// A blocking job that makes what was written survive a power cut, or `None` if it already would.
    fn sync_job(&mut self) -> Option<Box<dyn FnOnce() -> Result<()> + Send>>;

    fn path(&self) -> &Path;

    /// An empty store beside this one, for a new conversation.
    fn successor(&self, session_id: &str) -> Result<Box<dyn Store>>;
}
