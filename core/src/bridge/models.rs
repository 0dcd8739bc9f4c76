//! Reads a model in which a host has put numbers in place of its functions.
//!
//! Besides all that a `ModelSpec` may be, it is `{script: target}` or a [`ModelFunction`]. An endpoint's `apiKey` and
//! `headers` may each be `{callback}`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::functions::HostFunction;
use super::host_model::HostModel;
use super::{Bridge, objects};
use crate::model::{Endpoint, Model, ModelInfo, ModelSpec, Prices, Supplier};
use crate::vocabulary::{Error, ErrorCode, Result, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ModelFunction {
    callback: u64,
    id: Option<String>,
    provider: Option<String>,
    context_window: Option<u64>,
    max_tokens: Option<u64>,
    cost: Option<Prices>,
}

impl Bridge {
    pub(super) fn model(&self, model: Value) -> Result<ModelSpec> {
        self.read_model(model).map_err(|error| Error::new(error.code, format!("model: {error}")))
    }

    fn read_model(&self, mut model: Value) -> Result<ModelSpec> {
        if let Some(target) = model["script"].as_u64() {
            return objects::script(target).map(Into::into);
        }
        if model.get("callback").is_some() {
            return self.model_function(json::convert(model, ErrorCode::InvalidOptions)?);
        }
        match ["apiKey", "headers"].map(|field| self.take_supplier(&mut model, field)) {
            [None, None] => json::convert(model, ErrorCode::InvalidOptions),
            [api_key_from, headers_from] => {
                Ok(Endpoint { api_key_from, headers_from, ..json::convert(model, ErrorCode::InvalidOptions)? }.into())
            }
        }
    }

    fn take_supplier(&self, endpoint: &mut Value, field: &str) -> Option<Supplier> {
        let callback = endpoint[field]["callback"].as_u64()?;
        endpoint.as_object_mut()?.shift_remove(field);
        Some(Supplier::from_callback(self.function(callback)))
    }

    fn model_function(&self, described: ModelFunction) -> Result<ModelSpec> {
        let ModelFunction { callback, id, provider, context_window, max_tokens, cost } = described;
        let function = HostFunction::new(&self.link, callback);
        let mut prices =
            cost.iter().flat_map(|own| [Some(own.input), Some(own.output), own.cache_read, own.cache_write]);
        if prices.any(|price| price.is_some_and(|price| price < 0.0)) {
            return Err(Error::new(ErrorCode::InvalidOptions, "a price in cost must not be negative"));
        }
        let (id, provider) = (id.unwrap_or_else(|| "function".into()), provider.unwrap_or_else(|| "host".into()));
        let info = ModelInfo { id, api: "function".into(), provider, context_window, max_tokens, ..Default::default() };
        Ok(ModelSpec::from(Arc::new(HostModel { info, prices: cost, function }) as Arc<dyn Model>))
    }
}
