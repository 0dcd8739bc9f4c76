//! Structured output: the model hands in its answer by calling one more tool.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Schema, Tool, schema};
use crate::callback::{self, Answer, Callback, Context};
use crate::model::ToolSpec;
use crate::vocabulary::{Error, ErrorCode, Result, json};

/// Holds a value that is not an object, because a tool's arguments must be one.
const WRAPPER: &str = "result";

/// The shape of the value that a prompt should end with.
#[derive(Clone)]
pub struct OutputSpec {
    pub(crate) tool: Tool,
    pub(crate) retries: u32,
    wrapped: bool,
    /// As it was given.
    schema: Arc<Value>,
}

impl OutputSpec {
    pub(crate) const TOOL: &str = "final_result";

    /// A value that deserializes as `T`.
    pub fn of<T: DeserializeOwned + JsonSchema>() -> Result<Self> {
        Self::checked(schema::of::<T>(), Some(callback::from_sync(|_: T| Ok::<_, String>(()))))
    }

    /// Asks for a value that fits this JSON Schema.
    pub fn new(schema: Value) -> Result<Self> {
        Self::checked(schema, None)
    }

    /// How many mismatches go back to the model before the prompt fails. The default is 3.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// `check` sees each value that fits the schema, and throws to refuse it.
    pub(crate) fn checked(schema: Value, check: Option<Arc<dyn Callback>>) -> Result<Self> {
        Schema::compile(&schema).map_err(|why| Error::new(ErrorCode::InvalidOptions, format!("output: {why}")))?;
        let wrapped = schema.get("type").is_none_or(|kind| kind != "object");
        let given = Arc::new(schema.clone());
        let spec = ToolSpec {
            name: Self::TOOL.into(),
            description: "Hand in your final answer. Call this once, when all other work is done.".into(),
            parameters: if wrapped { wrap(schema) } else { schema },
        };
        Ok(Self {
            tool: Tool { gets_defaults: false, ..Tool::from_callback(spec, Arc::new(Accept { check, wrapped }))? },
            retries: 3,
            wrapped,
            schema: given,
        })
    }

    pub(crate) fn schema(&self) -> Value {
        Value::clone(&self.schema)
    }

    pub(crate) fn value_of(&self, arguments: &Map<String, Value>) -> Value {
        unwrap(self.wrapped, arguments.clone().into())
    }

    /// The arguments that a plain reply amounts to, for a model that writes JSON and does not call the tool.
    pub(crate) fn arguments_in(&self, text: &str) -> Option<Map<String, Value>> {
        let text = text.trim();
        let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let value: Value =
            json::parse_exact(fenced.map_or(text, |code| code.trim_start_matches("json")).as_bytes()).ok()?;
        match value {
            value if self.wrapped => Some(Map::from_iter([(WRAPPER.into(), value)])),
            Value::Object(arguments) => Some(arguments),
            _ => None,
        }
    }
}

fn wrap(mut schema: Value) -> Value {
    let mut wrapper = json!({"type": "object", "required": [WRAPPER]});
    for keyword in ["$schema", "$defs", "definitions"] {
        if let Some(value) = schema.as_object_mut().and_then(|fields| fields.shift_remove(keyword)) {
            wrapper[keyword] = value;
        }
    }
    wrapper["properties"] = json!({WRAPPER: schema});
    repoint(&mut wrapper);
    wrapper
}

/// References to the root must follow it into the wrapper.
fn repoint(schema: &mut Value) {
    if let Some(Value::String(target)) = schema.get_mut("$ref")
        && (target == "#" || target.starts_with("#/"))
        && !["#/$defs/", "#/definitions/"].iter().any(|hoisted| target.starts_with(hoisted))
    {
        target.replace_range(..1, &format!("#/properties/{WRAPPER}"));
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(repoint),
        Value::Array(items) => items.iter_mut().for_each(repoint),
        _ => {}
    }
}

fn unwrap(wrapped: bool, mut arguments: Value) -> Value {
    if wrapped { arguments[WRAPPER].take() } else { arguments }
}

struct Accept {
    check: Option<Arc<dyn Callback>>,
    wrapped: bool,
}

impl Callback for Accept {
    fn call(&self, arguments: Value, context: Context) -> BoxFuture<'static, Answer> {
        let checked = self.check.as_ref().map(|check| check.call(unwrap(self.wrapped, arguments), context));
        async move {
            if let Some(checked) = checked {
                checked.await?;
            }
            Ok("Accepted.".into())
        }
        .boxed()
    }
}
