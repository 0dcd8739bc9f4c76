//! Fresh ids and timestamps.

use std::time::{SystemTime, UNIX_EPOCH};

use super::{Error, ErrorCode, Result};

const MAX_ID_BYTES: usize = 256;

/// From the operating system, because a forked process would repeat the numbers of a generator that it inherited.
pub fn seed() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}

/// A random id of 64 bits.
pub fn fresh() -> String {
    format!("{:016x}", seed())
}

/// For an id that a caller chose. `what` names it.
pub fn check_length(what: &str, id: &str) -> Result<()> {
    if id.is_empty() || id.len() > MAX_ID_BYTES {
        return Err(Error::new(ErrorCode::InvalidInput, format!("{what} has 1 to {MAX_ID_BYTES} bytes")));
    }
    Ok(())
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}
