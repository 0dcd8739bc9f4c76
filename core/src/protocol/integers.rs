//! Keeps an operation that carries a program's data from rounding its integers.

use serde_json::Value;

use crate::vocabulary::{Error, ErrorCode, Result, json};

/// `text` is what `operation` was parsed from. Other operations may hold schemas, whose bounds can be of any size.
pub(crate) fn check_integers(operation: &Value, text: &[u8]) -> Result<()> {
    let kind = operation.get("command").unwrap_or(operation)["type"].as_str();
    if !matches!(kind, Some("resolve_call" | "send_message")) {
        return Ok(());
    }
    json::check_integers(text).map_err(|fault| Error::new(ErrorCode::InvalidInput, fault.to_string()))
}
