//! Where a session's changes are written before they take effect.

mod change;
mod decode;
mod encode;
mod file;
mod format;
mod lines;
mod log;
mod pi_message;
mod read;
#[cfg(test)]
mod tests;
mod tree;

use std::path::Path;

pub use change::{Change, Queued};
pub use file::{SyncMode, open};
pub use log::after_fork_in_child;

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

/// Reads the bytes of a session file, for fuzzing. Gives the number of changes, or `None` if the file is refused.
pub fn parse_session_file(bytes: &[u8]) -> Option<usize> {
    Some(read::read(bytes).ok()?.map_or(0, |contents| contents.changes.len()))
}
