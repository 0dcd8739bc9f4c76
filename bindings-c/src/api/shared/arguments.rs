//! The fields of an operation, from a text and its options.

use midrun::{ErrorCode, Result, json};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::status::invalid_options;
use crate::text::Text;

pub fn user_input(text: Text, options: Text, others: &[&str]) -> Result<Map<String, Value>> {
    with_text("message", text, options, &[&["images", "documents", "messageId"], others].concat())
}

/// The protocol skips a field that it does not know, and a program's option must not be skipped.
pub fn with_text(key: &str, text: Text, options: Text, known: &[&str]) -> Result<Map<String, Value>> {
    let mut fields = options.options("options")?;
    if let Some(unknown) = fields.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(invalid_options(format!("unknown option `{unknown:.100}`, expected one of: {}", known.join(", "))));
    }
    fields.insert(key.into(), text.read("text")?.into());
    Ok(fields)
}

pub fn convert<T: DeserializeOwned>(fields: impl Into<Value>) -> Result<T> {
    json::convert(fields.into(), ErrorCode::InvalidInput)
}
