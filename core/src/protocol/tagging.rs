//! Converts between `{"type": name, …fields}` and serde's `{name: {…fields}}`, in which it can name a wrong field.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::vocabulary::{Error, ErrorCode, Result};

/// Reads a record as the variant that its `type` names.
pub(crate) fn read<T: DeserializeOwned>(mut record: Value) -> Result<T> {
    let Some(Value::String(name)) = record.as_object_mut().and_then(|fields| fields.shift_remove("type")) else {
        return Err(Error::new(ErrorCode::InvalidInput, "a command is a JSON object with a string field `type`"));
    };
    serde_path_to_error::deserialize(Value::Object(Map::from_iter([(name.clone(), record)]))).map_err(|fault| {
        if fault.path().iter().next().is_none() {
            Error::new(ErrorCode::UnknownCommand, format!("midrun does not support the command `{name:.100}`"))
        } else {
            Error::new(ErrorCode::InvalidInput, format!("{:.500}", fault.to_string()))
        }
    })
}

pub(super) fn with_type_field(by_name: Value) -> Map<String, Value> {
    let entries = |value| if let Value::Object(entries) = value { entries } else { Map::new() };
    let tagged = |(name, fields)| [("type".into(), Value::String(name))].into_iter().chain(entries(fields));
    entries(by_name).into_iter().flat_map(tagged).collect()
}
