//! The parts of the file format that writing and reading share.

use crate::vocabulary::json::MAX_NESTING;

/// Pi's version, in the header.
pub const FILE_VERSION: u64 = 3;
/// Ours, in the `data` of each record.
pub const RECORD_VERSION: u64 = 1;
/// An entry wraps tool arguments and details that may themselves be at the limit.
pub const ENTRY_NESTING: usize = MAX_NESTING + 16;

/// A record is a `custom` entry whose type is a prefix and the name of a change, and whose data is that change's fields.
///
/// A midrun that does not know a record with this prefix refuses the file, because it would misread it.
pub const ESSENTIAL: &str = "midrun.";
/// One that does not know a record with this prefix skips it, so that a program can go back to an older midrun.
pub const OPTIONAL: &str = "midrun:";
pub const OPTIONAL_RECORDS: [&str; 9] =
    ["start", "receipt", "rewind", "childSpend", "end", "work", "note", "agent", "child"];

/// An `accept` has this name if it has documents, which an older midrun would drop.
pub const ACCEPT_DOCUMENTS: &str = "acceptDocuments";
