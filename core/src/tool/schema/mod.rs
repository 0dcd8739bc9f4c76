//! Checks values against a JSON Schema, and repairs those whose meaning is clear.
//!
//! The library alone says whether a value is valid, in time that grows with the value. Its error reports cover every
//! branch of every union, which takes exponential time, so the walks here follow one branch: [`weigh`] chooses it,
//! [`repair`] rewrites the value along it, and [`explain`] says what is still wrong.

mod explain;
mod node;
mod repair;
#[cfg(test)]
mod tests;
mod weigh;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use once_cell::sync::Lazy;
use parking_lot::Mutex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use self::node::Compiled;
use self::repair::Repairs;
use crate::weak_table::make_room;

/// Thousands of sessions with the same tools share their compiled schemas.
static COMPILED: Lazy<Mutex<HashMap<String, Weak<Compiled>>>> = Lazy::new(Mutex::default);

#[derive(Clone)]
pub(crate) struct Schema(Arc<Compiled>);

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let key = schema.to_string();
        if let Some(known) = COMPILED.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(Self(known));
        }
        let new = Arc::new(Compiled::new(schema).map_err(|fault| format!("invalid JSON Schema: {fault}"))?);
        let mut compiled = COMPILED.lock();
        make_room(&mut compiled, |known| known.strong_count() > 0);
        compiled.insert(key, Arc::downgrade(&new));
        Ok(Self(new))
    }

    /// About the length of its JSON.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// The error is written for the model, as are those below.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.validator.is_valid(value) { Ok(()) } else { Err(explain::faults(&self.0, value)) }
    }

    /// The value with each misfit that has one clear meaning put right. It may still be invalid.
    pub fn coerce(&self, value: Value) -> Result<Value, String> {
        let repairs = Repairs { coerce: !self.0.validator.is_valid(&value), fill: false };
        if repairs.coerce || repair::has_whole_float(&value) { repairs.apply(&self.0, &value) } else { Ok(value) }
    }

    /// The value with the defaults of the properties that it leaves out, unless that would break another rule.
    pub fn fill(&self, value: Value) -> Value {
        let filled = self.0.has_defaults.then(|| Repairs { coerce: false, fill: true }.apply(&self.0, &value));
        filled.and_then(Result::ok).filter(|filled| self.0.validator.is_valid(filled)).unwrap_or(value)
    }
}

pub(super) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.meta_schema = None);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
