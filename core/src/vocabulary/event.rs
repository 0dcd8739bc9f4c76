//! Everything that a session tells its listeners, in Pi's shapes.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{AssistantContent, Message, PendingCall, ThinkingLevel, ToolOutput, Usage};

/// What a session tells its listeners.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    AgentStart,
    /// One run ended. A retry or a queued message may still follow: wait for `agent_settled`.
    AgentEnd {
        messages: Vec<Arc<Message>>,
        will_retry: bool,
    },
    AgentSettled {
        aborted: bool,
        /// The final failure, for those who have no outcome to read it from. Not every one leaves a failed reply.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<super::Error>,
        /// The calls that the work waits for.
        #[serde(default)]
        pending_calls: Vec<PendingCall>,
    },
    TurnStart,
    TurnEnd {
        message: Arc<Message>,
        tool_results: Vec<Arc<Message>>,
    },
    MessageStart {
        message: Arc<Message>,
    },
    MessageUpdate {
        assistant_message_event: AssistantMessageEvent,
        /// The reply's usage so far. Only the RPC wire shows it.
        #[serde(skip)]
        usage: Arc<Usage>,
    },
    MessageEnd {
        message: Arc<Message>,
    },
    ToolExecutionStart {
        tool_call_id: String,
        tool_name: String,
        args: Arc<Map<String, Value>>,
    },
    ToolExecutionUpdate {
        tool_call_id: String,
        tool_name: String,
        args: Arc<Map<String, Value>>,
        partial_result: Arc<ToolOutput>,
    },
    ToolExecutionEnd {
        tool_call_id: String,
        tool_name: String,
        result: Arc<ToolOutput>,
        is_error: bool,
        /// Absent when the tool did not run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
        /// The call has no result yet, because it waits. It gets a new start and end when it goes on.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        waiting: bool,
    },
    /// A steer that could not wait has sent the call to the background. Its `tool_execution_end` is still to come.
    ToolExecutionDetached {
        tool_call_id: String,
        tool_name: String,
    },
    /// The call has joined `pendingCalls`.
    ToolCallWaiting(PendingCall),
    /// The call has left `pendingCalls`: it was answered or refused.
    ToolCallResolved {
        tool_call_id: String,
    },
    QueueUpdate(QueueState),
    AutoRetryStart {
        attempt: u32,
        max_attempts: u32,
        delay_ms: u64,
        error_message: String,
    },
    AutoRetryEnd {
        success: bool,
        attempt: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        final_error: Option<String>,
    },
    /// A model has failed for good, and the next of `fallbackModels` takes over. Both are `provider/id`.
    ModelFallback {
        from: String,
        to: String,
        error_message: String,
    },
    /// The provider refused a request for something in it. It was repaired and sent again.
    RequestRepaired {
        repair: String,
        error_message: String,
    },
    /// That message and all after it have left the conversation.
    Rewound {
        message_id: String,
    },
    CompactionStart {
        reason: CompactionReason,
    },
    CompactionEnd {
        reason: CompactionReason,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        result: Option<Box<CompactionResult>>,
        aborted: bool,
        will_retry: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    ThinkingLevelChanged {
        level: ThinkingLevel,
    },
    /// A handler threw, and `event` is the name it was registered under. Or a tool was left out, and it is `tools`.
    ExtensionError {
        event: String,
        error: String,
    },
    /// The session at one point of the stream, for a listener that asked for it.
    Snapshot {
        messages: Vec<Arc<Message>>,
        /// The reply that is streaming, as far as it has come.
        partial: Option<Arc<Message>>,
        /// The argument text of that reply's calls, which later `toolcall_delta`s extend.
        partial_arguments: Vec<PartialArguments>,
        running_tools: Vec<RunningTool>,
        pending_calls: Vec<PendingCall>,
        queue: QueueState,
        is_streaming: bool,
        /// Where in `messages` the work under way began.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run_start: Option<usize>,
    },
}

/// One step of a reply that is streaming.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum AssistantMessageEvent {
    TextStart { content_index: usize },
    TextDelta { content_index: usize, delta: String },
    TextEnd { content_index: usize, content: String },
    ThinkingStart { content_index: usize },
    ThinkingDelta { content_index: usize, delta: String },
    ThinkingEnd { content_index: usize, content: String },
    ToolcallStart { content_index: usize, id: String, tool_name: String },
    ToolcallDelta { content_index: usize, delta: String },
    ToolcallEnd { content_index: usize, tool_call: Box<AssistantContent> },
}

/// As much of a call's arguments as has streamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartialArguments {
    /// The call's block in the reply.
    pub content_index: usize,
    /// The start of a JSON text.
    pub text: String,
}

/// Both queues, whole: the texts, and their ids in the same order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueState {
    pub steering: Vec<Arc<str>>,
    pub follow_up: Vec<Arc<str>>,
    pub steering_ids: Vec<Arc<str>>,
    pub follow_up_ids: Vec<Arc<str>>,
}

/// A call that has started and not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunningTool {
    pub tool_call_id: String,
    pub tool_name: String,
    pub args: Arc<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial_result: Option<Arc<ToolOutput>>,
    /// Whether it runs in the background, since a steer could not wait for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub detached: bool,
}

/// What set a compaction off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum CompactionReason {
    Manual,
    Threshold,
    Overflow,
}

/// What a compaction made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactionResult {
    pub summary: String,
    pub first_kept_entry_id: String,
    pub tokens_before: u64,
    pub estimated_tokens_after: u64,
    pub usage: Usage,
}

impl Event {
    /// The new piece of the reply's text, or `""` for any other event.
    pub fn text_delta(&self) -> &str {
        match self {
            Self::MessageUpdate { assistant_message_event: AssistantMessageEvent::TextDelta { delta, .. }, .. } => {
                delta
            }
            _ => "",
        }
    }
}
