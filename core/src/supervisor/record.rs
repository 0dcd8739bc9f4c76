//! What a supervisor tells of its agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::vocabulary::{PendingCall, Usage};

/// A child agent as it stood at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentRecord {
    /// Random, so that it never names another agent, in any process.
    pub id: String,
    /// The name of its agent type.
    pub r#type: String,
    /// Where the latest invocation stands.
    pub status: AgentStatus,
    /// The last answer of the latest invocation, or as much of it as there was.
    pub result: String,
    /// The answers that it gave before `result`, when a steer or a notice made it go on.
    pub earlier_answers: Vec<String>,
    /// Whether one of these answers was cut at the model's output limit.
    pub truncated: bool,
    /// The validated value, if its spawn or its type asked for one.
    pub output: Option<Value>,
    /// Why its status is `error`.
    pub error: Option<String>,
    /// Of the latest invocation, retried failures aside.
    pub turns: u32,
    /// Over its whole life.
    pub tool_uses: u32,
    /// The names of the tools that are running now.
    pub active_tools: Vec<String>,
    /// Its calls that wait for an answer, and those of its descendants.
    pub pending_calls: Vec<PendingCall>,
    /// Over its whole life.
    pub compactions: u32,
    /// Steers of the latest invocation that were accepted and never reached the conversation.
    pub undelivered: Vec<String>,
    /// Its task, if it ended before that had entered the conversation. A resume begins with it.
    pub kept_task: Option<String>,
    /// Over its whole life.
    pub usage: AgentUsage,
}

/// Where an agent is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AgentStatus {
    /// Its work has yet to start, as when it waits for a slot.
    #[default]
    Queued,
    /// It is at work, or waits for background children of its own.
    Running,
    /// Nothing more can happen until one of its `pendingCalls` is resolved. It holds no slot.
    Waiting,
    /// It gave its answer without being told to wrap up.
    Completed,
    /// It ended after it was told to wrap up.
    Steered,
    /// It hit the hard turn limit.
    Aborted,
    /// It was stopped from outside.
    Stopped,
    /// It failed. The record's `error` says why.
    Error,
}

/// The sum over every request of the agent's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentUsage {
    /// Tokens of prompts, apart from the cached ones.
    pub input: u64,
    /// Tokens of replies, thinking included.
    pub output: u64,
    /// Tokens of prompts that were read from the provider's cache.
    pub cache_read: u64,
    /// Tokens of prompts that were written to the provider's cache.
    pub cache_write: u64,
    /// input + output + cacheWrite. Cache reads would count the same prefix again in each turn.
    pub total: u64,
    /// US dollars. Zero unless the model has prices.
    pub cost: f64,
}

/// Each event carries the agent's record as it then stood.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SupervisorEvent {
    /// What has changed.
    pub r#type: AgentChange,
    /// The whole record, after the change.
    pub record: AgentRecord,
}

/// What has changed in an agent's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentChange {
    /// It has a new `status`.
    Status,
    /// A turn has ended, and `turns` counts it.
    Turn,
    /// A tool has joined `activeTools`.
    ToolStart,
    /// A tool has left `activeTools`.
    ToolEnd,
    /// A reply has ended, and `usage` counts it.
    Usage,
    /// Its conversation was compacted.
    Compaction,
    /// The supervisor keeps it no longer. This is its last event.
    Evicted,
}

/// How a supervisor's closing went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SupervisorClosed {
    /// The ids of the agents whose `session_shutdown` handlers did not finish in time.
    pub unfinished: Vec<String>,
}

impl AgentStatus {
    /// Whether the agent's work is over, in whichever way.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

impl std::fmt::Display for AgentStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl From<Usage> for AgentUsage {
    fn from(Usage { input, output, cache_read, cache_write, total_tokens, cost }: Usage) -> Self {
        Self {
            input,
            output,
            cache_read,
            cache_write,
            total: total_tokens.saturating_sub(cache_read),
            cost: cost.total,
        }
    }
}
