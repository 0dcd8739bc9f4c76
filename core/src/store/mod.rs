//! Where a session's changes are written before they take effect.

mod change;
mod contract;
mod decode;
mod encode;
mod file;
mod format;
mod lines;
mod log;
mod pi_message;
mod queued_text;
mod read;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use change::ChildCall;
pub use change::{AgentState, Change, Ending, Queued, Work};
pub(crate) use change::{OutputSchema, SentAs};
pub use contract::{Reliance, Store, Stored};
pub(crate) use file::read_file;
pub use file::{SyncMode, open};
pub(crate) use log::Log;
pub use log::after_fork_in_child;

/// Reads the bytes of a session file, for fuzzing. Gives the number of changes, or `None` if the file is refused.
pub fn parse_session_file(bytes: &[u8]) -> Option<usize> {
    Some(read::read(bytes).ok()?.map_or(0, |contents| contents.changes.len()))
}
