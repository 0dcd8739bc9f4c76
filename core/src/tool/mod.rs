//! Tools: what the model may call.

mod approved;
pub(crate) mod mcp;
mod output;
mod schema;
mod set;

use std::fmt::Display;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::approved::pin_defaults;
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
    /// Gives the JSON of the values that `run` will make of the same arguments, or refuses them. It is asked, with the
    /// call's id, only when a handler or a person will judge the call.
    pub(crate) prepare: Option<Arc<dyn Callback>>,
    /// The tool's own validator is the only judge of its arguments, and the schema only describes them.
    pub(crate) judges_arguments: bool,
    /// False for the tool that hands in an output, which stays as the model wrote it.
    pub(crate) gets_defaults: bool,
    pub(crate) approval: Approval,
    pub(crate) sequential: bool,
    pub(crate) external: bool,
    pub(crate) idempotent: bool,
    pub(crate) on_steer: Option<OnSteer>,
}

/// Which of a tool's calls wait for approval.
#[derive(Clone, Default)]
pub(crate) enum Approval {
    #[default]
    Never,
    Always,
    /// Is given the prepared arguments, with the call's id, and answers true or false. Anything else blocks the call.
    When(Arc<dyn Callback>),
}

/// What becomes of a running call when a steer cannot wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnSteer {
    /// It goes on in the background, and its result enters later as a notice. This is the default.
    Detach,
    /// It is cancelled, as by an abort.
    Cancel,
    /// The steer waits for it. This is the default for a sequential tool.
    Wait,
}

/// Tools that must be fetched before use and released afterwards, such as those of an MCP server.
pub trait ToolSource: Send + Sync + 'static {
    /// Asked before each run until it succeeds, and then while [`Self::has_more`]. The future is dropped if the run is aborted.
    ///
    /// An error in the list is a tool that was left out, and becomes an `extension_error` event. A tool whose name is
    /// taken gets a number after it.
    fn tools(&self) -> BoxFuture<'_, Result<Vec<Result<Tool>>>>;

    /// Releases whatever the tools need.
    fn close(&self) -> BoxFuture<'_, ()>;

    /// Whether asking again may give further tools, beside those already given.
    fn has_more(&self) -> bool {
        false
    }

    /// What the system prompt should say about the tools given so far.
    fn instructions(&self) -> Option<String> {
        None
    }

    /// Takes the source's credentials out of a text, such as any tool's exception.
    fn redact(&self, text: String) -> String {
        text
    }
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
        Ok(Self {
            spec: Arc::new(spec),
            schema,
            run,
            prepare: None,
            judges_arguments: false,
            gets_defaults: true,
            approval: Approval::Never,
            sequential: false,
            external: false,
            idempotent: false,
            on_steer: None,
        })
    }

    /// A tool that never runs here: each call waits until `resolve_call` brings its result.
    pub fn external(name: &str, description: &str, parameters: Value) -> Result<Self> {
        let never = |_: Value, _| std::future::ready(Err::<(), _>("an external tool does not run here"));
        Ok(Self { external: true, ..Self::with_schema(name, description, parameters, never)? })
    }

    /// Each call waits until `resolve_call` approves it.
    pub fn needs_approval(self) -> Self {
        Self { approval: Approval::Always, ..self }
    }

    /// The calls for whose arguments this is true wait until `resolve_call` approves them.
    pub fn needs_approval_if<A: DeserializeOwned>(self, needs: impl Fn(A) -> bool + Send + Sync + 'static) -> Self {
        let needs = callback::from_sync(move |arguments| Ok::<_, String>(needs(arguments)));
        Self { approval: Approval::When(needs), ..self }
    }

    /// A call that a crash cut off is run again, with the same id.
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Chooses what a steer that cannot wait does to a running call.
    pub fn on_steer(self, on_steer: OnSteer) -> Self {
        Self { on_steer: Some(on_steer), ..self }
    }

    /// The arguments as the tool is given them, or else what the model is told.
    pub(crate) fn admit(&self, arguments: Map<String, Value>) -> Result<Map<String, Value>, String> {
        let misfit = |why| format!("The arguments do not fit the schema of {}: {why}", self.spec.name);
        let mut arguments = self.schema.coerce(arguments.into()).map_err(misfit)?;
        if !self.judges_arguments {
            // A host's validator applies its own defaults.
            if self.gets_defaults && self.prepare.is_none() {
                arguments = self.schema.fill(arguments);
            }
            self.schema.check(&arguments).map_err(misfit)?;
        }
        let Value::Object(arguments) = arguments else { unreachable!("an object is repaired into an object") };
        Ok(arguments)
    }

    /// A batch that calls this tool runs its calls one after another.
    pub fn sequential(self) -> Self {
        Self { sequential: true, ..self }
    }

    /// The same for a tool and its clones.
    pub(crate) fn identity(&self) -> (*const ToolSpec, *const ()) {
        (Arc::as_ptr(&self.spec), Arc::as_ptr(&self.run).cast())
    }

    /// What the model is told of it.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }
}

/// The nearest name that every provider accepts.
pub(crate) fn provider_name(name: &str) -> String {
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().take(MAX_NAME).map(allowed).collect() }
}
