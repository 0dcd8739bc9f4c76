//! Tools: what the model may call.

pub(crate) mod mcp;
mod output;
mod schema;
mod set;

use std::fmt::Display;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::mcp::McpServer;
pub use self::output::OutputSpec;
pub(crate) use self::schema::Schema;
pub(crate) use self::set::ToolSet;
use crate::callback::{self, Callback, Context};
use crate::model::ToolSpec;
use crate::vocabulary::{Error, ErrorCode, Result};

const MAX_NAME: usize = 64;

/// Cheap to clone and to share between sessions.
#[derive(Clone)]
pub struct Tool {
    pub(crate) spec: Arc<ToolSpec>,
    pub(crate) schema: Schema,
    pub(crate) run: Arc<dyn Callback>,
    pub(crate) sequential: bool,
}

/// Tools that must be fetched before use and released afterwards, such as those of an MCP server.
pub trait ToolSource: Send + Sync + 'static {
    /// Asked before each run until it succeeds. The future is dropped if the run is aborted.
    ///
    /// An error in the list is a tool that was left out, and becomes an `extension_error` event. A tool whose name is
    /// taken gets a number after it.
    fn tools(&self) -> BoxFuture<'_, Result<Vec<Result<Tool>>>>;
    fn close(&self) -> BoxFuture<'_, ()>;
}

impl Tool {
    /// A tool whose schema is that of its argument type.
    ///
    /// It may return text, a [`ToolOutput`](crate::ToolOutput), or any data, which the model sees as JSON. It runs on
    /// midrun's runtime, so it must hand blocking work to `tokio::task::spawn_blocking`.
    pub fn new<A, O, E, F>(
        name: &str,
        description: &str,
        run: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        A: DeserializeOwned + JsonSchema + 'static,
        O: Serialize,
        E: Display,
        F: Future<Output = Result<O, E>> + Send + 'static,
    {
        Self::with_schema(name, description, schema::of::<A>(), run)
    }

    /// As [`Tool::new`], with a JSON Schema of your own.
    pub fn with_schema<A, O, E, F>(
        name: &str,
        description: &str,
        parameters: Value,
        run: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        A: DeserializeOwned + 'static,
        O: Serialize,
        E: Display,
        F: Future<Output = Result<O, E>> + Send + 'static,
    {
        let spec = ToolSpec { name: name.into(), description: description.into(), parameters };
        Self::from_callback(spec, callback::from_async(run))
    }

    pub(crate) fn from_callback(mut spec: ToolSpec, run: Arc<dyn Callback>) -> Result<Self> {
        let invalid = |why: String| Error::new(ErrorCode::InvalidOptions, format!("tool {:?}: {why}", spec.name));
        if spec.name != provider_name(&spec.name) {
            return Err(invalid(format!("a name is 1 to {MAX_NAME} ASCII letters, digits, `_` and `-`")));
        }
        match spec.parameters.as_object_mut().map(|schema| schema.entry("type").or_insert("object".into())) {
            Some(kind) if *kind == "object" => {}
            _ => return Err(invalid("parameters must be a JSON Schema of type \"object\"".into())),
        }
        let schema = Schema::compile(&spec.parameters).map_err(invalid)?;
        Ok(Self { spec: Arc::new(spec), schema, run, sequential: false })
    }

    /// A batch that calls this tool runs its calls one after another.
    pub fn sequential(self) -> Self {
        Self { sequential: true, ..self }
    }

    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }
}

/// The nearest name that every provider accepts.
pub(crate) fn provider_name(name: &str) -> String {
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().take(MAX_NAME).map(allowed).collect() }
}
