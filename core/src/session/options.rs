//! What a session is opened with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::machine::{CompactionOptions, Policy, RetryOptions};
use crate::model::ModelSpec;
use crate::store::SyncMode;
use crate::tool::{McpServer, Tool, ToolSource};
use crate::vocabulary::{Budget, Error, ErrorCode, Limits, Message, QueueMode, Result, ThinkingLevel, WhenWaiting};

/// All that a session is opened with.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct SessionOptions {
    /// Without one, the variable `MIDRUN_MODEL` is read.
    pub model: Option<ModelSpec>,
    /// Tried in order when a model's retries run out or its account is empty.
    pub fallback_models: Vec<ModelSpec>,
    /// Sent with every request. By default there is none.
    pub system_prompt: Option<String>,
    /// The functions that the model may call.
    #[serde(skip)]
    pub tools: Vec<Tool>,
    /// Each is asked for further tools before a run, and is closed with the session.
    #[serde(skip)]
    pub tool_sources: Vec<Arc<dyn ToolSource>>,
    /// MCP servers by name, whose tools the model is offered. They connect before the first run.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// History to start from.
    pub messages: Vec<Message>,
    /// The default is `off`. A level that the model lacks becomes the nearest that it has.
    pub thinking_level: ThinkingLevel,
    /// How many steers a turn takes. A mode that was set later, and stored, outranks this.
    pub steering_mode: QueueMode,
    /// How many follow-ups a turn takes. A mode that was set later, and stored, outranks this.
    pub follow_up_mode: QueueMode,
    /// How a request is made again after a transient failure.
    pub retry: RetryOptions,
    /// When the older messages are replaced by a summary.
    pub compaction: CompactionOptions,
    /// The sizes and counts past which the session refuses.
    pub limits: Limits,
    /// A prompt that needs more turns than this fails. 0 is unlimited, as is the default.
    pub max_turns: Option<u32>,
    /// The most that the session may spend over its life, its children included.
    pub budget: Budget,
    /// What a prompt does to calls that wait.
    pub when_waiting: WhenWaiting,
    /// A stream that makes no progress for this long is a transient failure.
    pub stream_idle_timeout_ms: u64,
    /// How long an abort waits for a tool or a listener before it leaves it behind.
    pub abort_grace_ms: u64,
    /// Shows the model the text of a reply that was aborted.
    pub keep_interrupted_text: bool,
    /// Keeps every notice from starting a run, for a session whose runs something else manages.
    pub notices_wait_for_prompt: bool,
    /// Without one, the session lives in memory.
    pub session_file: Option<PathBuf>,
    /// When the session file is flushed to the disk. The default is `settlement`.
    pub sync: SyncMode,
    /// Folders or files of prompt templates.
    pub prompts_dir: Option<Paths>,
    /// Folders or files of skills.
    pub skills_dir: Option<Paths>,
}

/// One path, or several.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path or a list of paths")]
pub enum Paths {
    /// A file or a folder.
    One(PathBuf),
    /// Files and folders. Of two entries with one name, the first wins.
    Many(Vec<PathBuf>),
}

impl Paths {
    pub(crate) fn list(paths: &Option<Self>) -> &[PathBuf] {
        match paths {
            None => &[],
            Some(Self::One(path)) => std::slice::from_ref(path),
            Some(Self::Many(paths)) => paths,
        }
    }
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            model: None,
            fallback_models: Vec::new(),
            system_prompt: None,
            tools: Vec::new(),
            tool_sources: Vec::new(),
            mcp_servers: BTreeMap::new(),
            messages: Vec::new(),
            thinking_level: ThinkingLevel::default(),
            steering_mode: QueueMode::default(),
            follow_up_mode: QueueMode::default(),
            retry: RetryOptions::default(),
            compaction: CompactionOptions::default(),
            limits: Limits::default(),
            max_turns: None,
            budget: Budget::default(),
            when_waiting: WhenWaiting::default(),
            stream_idle_timeout_ms: 300_000,
            abort_grace_ms: 1000,
            keep_interrupted_text: false,
            notices_wait_for_prompt: false,
            session_file: None,
            sync: SyncMode::default(),
            prompts_dir: None,
            skills_dir: None,
        }
    }
}

impl SessionOptions {
    /// The defaults, with this model.
    pub fn new(model: impl Into<ModelSpec>) -> Self {
        Self { model: Some(model.into()), ..Self::default() }
    }

    /// Adds a tool.
    pub fn with_tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    pub(super) fn policy(&self, window: Option<u64>) -> Result<Policy> {
        let invalid = |why: String| Err(Error::new(ErrorCode::InvalidOptions, why));
        if self.stream_idle_timeout_ms == 0 {
            return invalid("streamIdleTimeoutMs must be above 0".into());
        }
        if self.limits.concurrent_calls == 0 {
            return invalid("limits.concurrentCalls must be above 0".into());
        }
        if let (Some(reserve), Some(window)) = (self.compaction.reserve_tokens, window)
            && reserve >= window
        {
            return invalid(format!(
                "compaction.reserveTokens ({reserve}) must be below the context window ({window})"
            ));
        }
        Ok(Policy {
            limits: self.limits,
            retry: self.retry,
            compaction: self.compaction,
            max_turns: self.max_turns.filter(|&turns| turns > 0),
            keep_interrupted_text: self.keep_interrupted_text,
            notices_wait_for_prompt: self.notices_wait_for_prompt,
            when_waiting: self.when_waiting,
            budget: self.budget,
            shared: false,
        })
    }
}
