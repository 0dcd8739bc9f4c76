//! What a supervisor, an agent type and a spawn are given.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::Deserialize;

use super::record::AgentRecord;
use crate::model::ModelSpec;
use crate::session::{Session, SessionOptions};
use crate::tool::{McpServer, OutputSpec, Tool};
use crate::vocabulary::{Error, ErrorCode, Origin, Result, WhenWaiting};

/// All that a supervisor is opened with.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct SupervisorOptions {
    /// For the types that name none.
    pub model: Option<ModelSpec>,
    /// The types that can be spawned, by name. There must be at least one.
    pub agents: BTreeMap<String, AgentType>,
    /// Past this many, background agents wait in order.
    pub max_concurrent: usize,
    /// 1 allows children, 2 grandchildren.
    pub max_depth: u32,
    /// The turn after which an agent is told to wrap up. 0 is unlimited, as is the default.
    pub max_turns: Option<u32>,
    /// How many more turns it gets before it is stopped.
    pub grace_turns: u32,
    /// How long an agent is kept once its result has been read and no handle to it lives.
    pub retain_ms: u64,
    /// What every child's session starts from, such as `retry` and `compaction`.
    pub session: SessionOptions,
    /// Runs for every child, before its type's own.
    #[serde(skip)]
    pub setup: Option<Setup>,
}

/// A kind of agent that can be spawned.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct AgentType {
    /// Tells a parent's model what this type is for.
    pub description: String,
    /// By default, that of the supervisor's `session`.
    pub system_prompt: Option<String>,
    /// By default, the supervisor's.
    pub model: Option<ModelSpec>,
    /// It inherits no tools from its parent.
    #[serde(skip)]
    pub tools: Vec<Tool>,
    /// Each agent of this type has its own connections to them.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The turn after which it is told to wrap up, or 0 for no limit. By default, the supervisor's.
    pub max_turns: Option<u32>,
    /// How many more turns it gets before it is stopped. By default, the supervisor's.
    pub grace_turns: Option<u32>,
    /// The types that this one may spawn in turn. With none, it is not offered the `Agent` tool.
    pub delegates: Vec<String>,
    /// Asks each agent of this type for a validated value, which becomes its record's `output`.
    #[serde(skip)]
    pub output: Option<OutputSpec>,
    /// Runs for each agent of this type, after the supervisor's.
    #[serde(skip)]
    pub setup: Option<Setup>,
}

/// What one spawn may set.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct SpawnOptions {
    /// The turn after which it is told to wrap up, or 0 for no limit. By default, its type's.
    pub max_turns: Option<u32>,
    /// How many more turns it gets before it is stopped. By default, its type's.
    pub grace_turns: Option<u32>,
    /// For an agent that a caller waits on, and stops if it is itself cancelled. It never waits for a slot.
    pub foreground: bool,
    /// Asks for a validated value, in place of its type's `output`.
    #[serde(skip)]
    pub output: Option<OutputSpec>,
    /// The context that its tools and handlers run in.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

/// Gets a child's session before its first prompt, to add listeners and handlers. An error fails the child.
#[derive(Clone)]
pub struct Setup(pub(crate) Arc<SetupFn>);

type SetupFn = dyn Fn(Session, AgentRecord, Option<Origin>) -> BoxFuture<'static, Result<(), String>> + Send + Sync;

impl Setup {
    /// Wraps an async function.
    pub fn new<E: Display, F: Future<Output = Result<(), E>> + Send + 'static>(
        setup: impl Fn(Session, AgentRecord) -> F + Send + Sync + 'static,
    ) -> Self {
        Self::in_origin(move |session, record, _| setup(session, record))
    }

    /// As [`Self::new`], for a function that is also told the context of the child's spawner.
    pub fn in_origin<E: Display, F: Future<Output = Result<(), E>> + Send + 'static>(
        setup: impl Fn(Session, AgentRecord, Option<Origin>) -> F + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |session, record, origin| {
            setup(session, record, origin).map_err(|error| error.to_string()).boxed()
        }))
    }
}

impl Default for SupervisorOptions {
    fn default() -> Self {
        Self {
            model: None,
            agents: BTreeMap::new(),
            max_concurrent: 10,
            max_depth: 2,
            max_turns: None,
            grace_turns: 5,
            retain_ms: 600_000,
            session: SessionOptions::default(),
            setup: None,
        }
    }
}

impl SupervisorOptions {
    /// Finds now what would otherwise fail each child later.
    pub(super) fn check(&self) -> Result<()> {
        let invalid = |why: String| Err(Error::new(ErrorCode::InvalidOptions, why));
        if self.agents.is_empty() {
            return invalid("agents must name at least one type".into());
        }
        if self.max_concurrent == 0 || self.max_depth == 0 {
            return invalid("maxConcurrent and maxDepth must be above 0".into());
        }
        if self.session.session_file.is_some() {
            return invalid("session.sessionFile cannot be shared by the children".into());
        }
        if !self.session.mcp_servers.is_empty() {
            return invalid("session.mcpServers: a child has only the tools of its type; name them there".into());
        }
        if self.session.when_waiting == WhenWaiting::Hold {
            return invalid("session.whenWaiting: a child that waits is never prompted; set it on the parent".into());
        }
        for (name, kind) in &self.agents {
            if let Some(unknown) = kind.delegates.iter().find(|other| !self.agents.contains_key(*other)) {
                return invalid(format!("agents.{name}.delegates: there is no type {unknown:?}"));
            }
            Session::new(self.for_child(kind))
                .map_err(|error| Error::new(error.code, format!("agents.{name}: {error}")))?;
        }
        Ok(())
    }

    pub(super) fn kind(&self, name: &str) -> Result<&AgentType> {
        self.agents.get(name).ok_or_else(|| {
            let known = self.agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            Error::new(ErrorCode::UnknownAgent, format!("there is no agent type {name:.64}; there are: {known}"))
        })
    }

    pub(super) fn for_child(&self, kind: &AgentType) -> SessionOptions {
        let base = self.session.clone();
        SessionOptions {
            model: kind.model.as_ref().or(self.model.as_ref()).cloned().or(base.model),
            system_prompt: kind.system_prompt.clone().or(base.system_prompt),
            tools: kind.tools.clone(),
            tool_sources: Vec::new(),
            mcp_servers: kind.mcp_servers.clone(),
            notices_wait_for_prompt: true,
            ..base
        }
    }
}
