//! What can be read from a session. All of it stays readable after `close`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Session;
use crate::model::ModelInfo;
use crate::vocabulary::{
    Event, Limits, Message, PendingCall, QueueMode, QueueName, QueueState, ThinkingLevel, TotalUsage, Usage,
};

/// A session's settings, and what it is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionState {
    /// The session's own, also while a fallback stands in for it.
    pub model: ModelInfo,
    /// As it was set, whether or not the model has that level.
    pub thinking_level: ThinkingLevel,
    /// True from `started` until the settlement.
    pub is_streaming: bool,
    /// True while a compaction is under way, whatever set it off.
    pub is_compacting: bool,
    /// How many steers a turn takes.
    pub steering_mode: QueueMode,
    /// How many follow-ups a turn takes.
    pub follow_up_mode: QueueMode,
    /// Its absolute path. Absent for a session without a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_file: Option<String>,
    /// A new conversation gets a new one.
    pub session_id: String,
    /// Whether compaction runs by itself.
    pub auto_compaction_enabled: bool,
    /// The length of the transcript, which a compaction shortens.
    pub message_count: usize,
    /// The messages in both queues, notices aside.
    pub pending_message_count: usize,
}

/// The counts are of the messages since the last compaction; the tokens and the cost are of the whole session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionStats {
    /// Its absolute path. Absent for a session without a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_file: Option<String>,
    /// A new conversation gets a new one.
    pub session_id: String,
    /// Prompts, steers and follow-ups that were delivered.
    pub user_messages: usize,
    /// Replies, failed and aborted ones included.
    pub assistant_messages: usize,
    /// The calls in those replies, whether or not they ran.
    pub tool_calls: usize,
    /// Results, errors included.
    pub tool_results: usize,
    /// Of every role, so notices and summaries count too.
    pub total_messages: usize,
    /// Of the session's own requests, without its children's.
    pub tokens: TokenTotals,
    /// US dollars for those tokens. Zero unless the model has prices.
    pub cost: f64,
    /// Absent when the model's context window is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_usage: Option<ContextUsage>,
}

/// The tokens that a session has used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenTotals {
    /// Of prompts, apart from the cached ones.
    pub input: u64,
    /// Of replies, thinking included.
    pub output: u64,
    /// Of prompts, read from the provider's cache.
    pub cache_read: u64,
    /// Of prompts, written to the provider's cache.
    pub cache_write: u64,
    /// The sum of the four.
    pub total: u64,
}

/// How much of the model's context window the conversation fills.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContextUsage {
    /// The provider's last count, plus an estimate for what came after it.
    pub tokens: u64,
    /// In tokens.
    pub context_window: u64,
    /// `tokens` as a percentage of the window. It can pass 100.
    pub percent: f64,
}

impl Session {
    /// The transcript. After a compaction it starts with the summary.
    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.read(|state| state.machine.ledger.messages())
    }

    /// The session as it stands, as a `snapshot` event.
    pub fn snapshot(&self) -> Event {
        self.read(|state| state.machine.snapshot())
    }

    /// The calls that wait for an answer: the session's own, then its descendants'.
    pub fn pending_calls(&self) -> Vec<PendingCall> {
        self.read(|state| state.machine.pending_calls())
    }

    /// The messages that are queued.
    pub fn queue(&self) -> QueueState {
        self.read(|state| state.machine.ledger.queues.state())
    }

    /// The sum over every request of the conversation, summaries included, and apart from it that of the children.
    pub fn usage(&self) -> TotalUsage {
        self.read(|state| state.machine.ledger.usage)
    }

    /// The limits in force.
    pub fn limits(&self) -> Limits {
        self.read(|state| state.machine.policy.limits)
    }

    /// The text of the last reply that has any.
    pub fn last_assistant_text(&self) -> Option<String> {
        self.read(|state| {
            let replies = state.machine.ledger.transcript.iter().rev().filter_map(|entry| entry.message.as_assistant());
            replies.map(|reply| reply.text()).find(|text| !text.trim().is_empty())
        })
    }

    /// Its settings, and what it is doing.
    pub fn state(&self) -> SessionState {
        self.read(|state| {
            let (machine, queues) = (&state.machine, &state.machine.ledger.queues);
            SessionState {
                model: state.models[0].info().clone(),
                thinking_level: state.options.thinking_level,
                is_streaming: machine.is_streaming(),
                is_compacting: machine.is_compacting(),
                steering_mode: queues.mode(QueueName::Steering),
                follow_up_mode: queues.mode(QueueName::FollowUp),
                session_file: state.journal.file.clone(),
                session_id: state.session_id.to_string(),
                auto_compaction_enabled: machine.policy.compaction.enabled,
                message_count: machine.ledger.transcript.len(),
                pending_message_count: queues.pending(),
            }
        })
    }

    /// Its counts of messages, tokens and cost.
    pub fn stats(&self) -> SessionStats {
        self.read(|state| {
            let ledger = &state.machine.ledger;
            let messages = || ledger.transcript.iter().map(|entry| &*entry.message);
            let Usage { input, output, cache_read, cache_write, total_tokens: total, cost } = ledger.usage.own;
            let tokens = ledger.context_tokens;
            SessionStats {
                session_file: state.journal.file.clone(),
                session_id: state.session_id.to_string(),
                user_messages: messages().filter(|message| matches!(message, Message::User(_))).count(),
                assistant_messages: messages().filter_map(Message::as_assistant).count(),
                tool_calls: messages().filter_map(Message::as_assistant).map(|reply| reply.calls().count()).sum(),
                tool_results: messages().filter(|message| matches!(message, Message::ToolResult(_))).count(),
                total_messages: ledger.transcript.len(),
                tokens: TokenTotals { input, output, cache_read, cache_write, total },
                cost: cost.total,
                context_usage: state.models[0].info().context_window.map(|context_window| ContextUsage {
                    tokens,
                    context_window,
                    percent: tokens as f64 * 100.0 / context_window.max(1) as f64,
                }),
            }
        })
    }

    /// Whether anything will still happen by itself, a call of an awaited listener included.
    pub(crate) fn is_working(&self) -> bool {
        self.read(|state| state.machine.is_busy() || state.subscribers.has_awaited_work())
    }
}
