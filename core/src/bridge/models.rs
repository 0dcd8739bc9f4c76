//! Reads a model in which a host has put numbers in place of its functions.
//!
//! Besides all that a `ModelSpec` may be, it is `{script: target}` or a [`ModelFunction`]. An endpoint's `apiKey` and
//! `headers` may each be `{callback}`.

use std::any::Any;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use super::functions::HostFunction;
use super::host_model::HostModel;
use super::link::HostLink;
use super::{Bridge, objects};
use crate::callback::{Answer, Callback, Context};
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
        read(&self.link, model, "model")
    }
}

/// An error names the `option`.
pub(super) fn read(link: &Arc<HostLink>, model: Value, option: &str) -> Result<ModelSpec> {
    read_model(link, model).map_err(|error| Error::new(error.code, format!("{option}: {error}")))
}

fn read_model(link: &Arc<HostLink>, mut model: Value) -> Result<ModelSpec> {
    if let Some(target) = model["script"].as_u64() {
        return objects::script(target).map(Into::into);
    }
    if model.get("callback").is_some() {
        return model_function(link, json::convert(model, ErrorCode::InvalidOptions)?);
    }
    match ["apiKey", "headers"].map(|field| take_supplier(link, &mut model, field)) {
        [None, None] => json::convert(model, ErrorCode::InvalidOptions),
        [api_key_from, headers_from] => {
            Ok(Endpoint { api_key_from, headers_from, ..json::convert(model, ErrorCode::InvalidOptions)? }.into())
        }
    }
}

fn take_supplier(link: &Arc<HostLink>, endpoint: &mut Value, field: &str) -> Option<Supplier> {
    let callback = endpoint[field]["callback"].as_u64()?;
    endpoint.as_object_mut()?.shift_remove(field);
    Some(Supplier::from_callback(HostFunction::new(link, callback)))
}

fn model_function(link: &Arc<HostLink>, described: ModelFunction) -> Result<ModelSpec> {
    let ModelFunction { callback, id, provider, context_window, max_tokens, cost } = described;
    let function = HostFunction::new(link, callback);
    let mut prices = cost.iter().flat_map(|own| [Some(own.input), Some(own.output), own.cache_read, own.cache_write]);
    if prices.any(|price| price.is_some_and(|price| price < 0.0)) {
        return Err(Error::new(ErrorCode::InvalidOptions, "a price in cost must not be negative"));
    }
    let (id, provider) = (id.unwrap_or_else(|| "function".into()), provider.unwrap_or_else(|| "host".into()));
    let info = ModelInfo { id, api: "function".into(), provider, context_window, max_tokens, ..Default::default() };
    Ok(ModelSpec::from(Arc::new(HostModel { info, prices: cost, function }) as Arc<dyn Model>))
}

/// A `before_request` handler, whose answer may hold a model in the bridge's form.
pub(super) struct RequestHandler {
    pub function: Arc<HostFunction>,
    pub link: Arc<HostLink>,
}

impl Callback for RequestHandler {
    fn call(&self, input: Value, context: Context) -> BoxFuture<'static, Answer> {
        self.function.call(input, context)
    }

    fn read_model(&self, model: &Value) -> Option<Result<Box<dyn Any>>> {
        Some(read_model(&self.link, model.clone()).map(|spec| Box::new(spec) as _))
    }

    fn follows_events(&self) -> bool {
        true
    }
}
