//! Fresh ids and timestamps.

use std::time::{SystemTime, UNIX_EPOCH};

/// An id for a message or a session file entry. 64 bits keep a file of millions of entries free of collisions.
pub fn fresh() -> String {
    format!("{:016x}", fastrand::u64(..))
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}
