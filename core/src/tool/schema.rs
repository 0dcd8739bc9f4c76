//! Checks values against a JSON Schema.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use jsonschema::Validator;
use once_cell::sync::Lazy;
use parking_lot::Mutex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

const FAULTS_SHOWN: usize = 5;
const FAULT_CHARS: usize = 300;

/// Thousands of sessions with the same tools share their compiled schemas.
static COMPILED: Lazy<Mutex<HashMap<String, Weak<Validator>>>> = Lazy::new(Mutex::default);

#[derive(Clone)]
pub(crate) struct Schema(Arc<Validator>);

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let key = schema.to_string();
        if let Some(validator) = COMPILED.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(Self(validator));
        }
        // Offline, so that a `$ref` reads no URL or file, whichever features another crate turns on.
        let validator = jsonschema::options().offline().build(schema);
        let validator = Arc::new(validator.map_err(|fault| format!("invalid JSON Schema: {fault}"))?);
        let mut compiled = COMPILED.lock();
        if compiled.len() == compiled.capacity() {
            compiled.retain(|_, validator| validator.strong_count() > 0);
        }
        compiled.insert(key, Arc::downgrade(&validator));
        Ok(Self(validator))
    }

    /// The error is written for the model.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let faults = self.0.iter_errors(value).take(FAULTS_SHOWN).map(|fault| {
            let place = fault.instance_path().to_string();
            let line =
                if place.is_empty() { fault.masked().to_string() } else { format!("{place}: {}", fault.masked()) };
            line.chars().take(FAULT_CHARS).collect::<String>()
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}

pub(super) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.meta_schema = None);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
