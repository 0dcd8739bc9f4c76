//! How a caller names a session: its id, and the metadata that it must have.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::text::to_text;
use crate::vocabulary::{Error, ErrorCode, Result, json};

const MAX_ID_BYTES: usize = 256;
const MAX_METADATA_BYTES: usize = 64 * 1024;

/// What a program keeps about a stored session, such as its tenant. It never changes.
pub type Metadata = Map<String, Value>;

/// Metadata in the form in which it is compared: its values are equal whenever their JSON is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Labels(Vec<(String, Value)>);

/// A handle's view of a session.
#[derive(Debug)]
pub(super) struct Name {
    pub id: Arc<str>,
    pub metadata: Metadata,
    pub labels: Labels,
}

impl Labels {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.iter().map(|(key, value)| (key.clone(), canonical(value))).collect())
    }

    pub fn fit(&self, metadata: &Metadata) -> bool {
        self.0.iter().all(|(key, value)| metadata.get(key).is_some_and(|its| canonical(its) == *value))
    }

    /// One text for each key and its value.
    #[cfg(feature = "postgres")]
    pub fn texts(&self) -> Vec<String> {
        self.0.iter().map(to_text).collect()
    }
}

/// Keys are sorted, and a whole number loses its fraction, which JavaScript could not have kept.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let mut fields: Metadata = fields.iter().map(|(key, value)| (key.clone(), canonical(value))).collect();
            fields.sort_keys();
            fields.into()
        }
        Value::Number(number) if number.is_f64() => match number.as_f64() {
            Some(whole) if whole.fract() == 0.0 && whole.abs() < 9e15 => (whole as i64).into(),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

impl Name {
    pub fn new(id: &str, metadata: Metadata) -> Self {
        Self { id: id.into(), labels: Labels::of(&metadata), metadata }
    }

    pub fn check(&self) -> Result<()> {
        check_id("a session's id", &self.id)?;
        check_metadata(&self.metadata)
    }

    /// The tenant check. Its error tells nothing of the session's own metadata.
    pub fn check_against(&self, stored: &Metadata) -> Result<()> {
        if self.labels.fit(stored) { Ok(()) } else { Err(self.mismatch()) }
    }

    pub fn mismatch(&self) -> Error {
        let why = format!("the session {:?} exists, and its metadata differs from this handle's", self.id);
        Error::new(ErrorCode::MetadataMismatch, why)
    }
}

pub(super) fn check_id(what: &str, id: &str) -> Result<()> {
    if id.is_empty() || id.len() > MAX_ID_BYTES {
        let why = format!("{what} has 1 to {MAX_ID_BYTES} bytes, and this has {}", id.len());
        return Err(Error::new(ErrorCode::InvalidInput, why));
    }
    Ok(())
}

pub(super) fn check_metadata(metadata: &Metadata) -> Result<()> {
    let text = to_text(metadata);
    if text.len() > MAX_METADATA_BYTES {
        let why = format!("metadata of {} bytes is past the limit of {MAX_METADATA_BYTES}", text.len());
        return Err(Error::new(ErrorCode::LimitExceeded, why));
    }
    // What could not be read back must not be written.
    let read = json::parse::<Value>(text.as_bytes());
    read.map(drop).map_err(|fault| Error::new(ErrorCode::InvalidInput, format!("metadata: {fault}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn labels(metadata: Value) -> Labels {
        Labels::of(metadata.as_object().unwrap())
    }

    #[test]
    fn values_are_compared_whole_and_as_json() {
        let stored = json!({"plan": {"seats": 2, "tier": "pro"}, "tenant": 1, "tags": ["a", "b"]});
        let stored = stored.as_object().unwrap();
        assert!(labels(json!({"tenant": 1.0, "plan": {"tier": "pro", "seats": 2}})).fit(stored));
        for other in [json!({"tenant": "1"}), json!({"tags": ["a"]}), json!({"plan": {}}), json!({"user": null})] {
            assert!(!labels(other).fit(stored));
        }
    }
}
