//! Values as the JSON text that a store keeps.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::vocabulary::{Error, ErrorCode, Result, json};

pub(super) fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string keys")
}

/// Reads what a store wrote, which wraps values that may themselves be at the limit of nesting.
pub(super) fn from_text<T: DeserializeOwned>(text: &str) -> Result<T> {
    json::parse_nested(text.as_bytes(), 2 * json::MAX_NESTING).map_err(|fault| {
        let why = format!("the store holds something that is damaged, or that a newer midrun wrote: {fault}");
        Error::new(ErrorCode::InvalidFile, why)
    })
}
