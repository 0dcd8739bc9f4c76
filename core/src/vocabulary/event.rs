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
    /// A run begins. One prompt may take several.
    AgentStart,
    /// One run ended. A retry or a queued message may still follow: wait for `agent_settled`.
    AgentEnd {
        /// What this run added. Of those that a compaction has replaced, only the last 2 MiB are kept.
        messages: Vec<Arc<Message>>,
        /// It failed, and a retry or a fallback model comes next.
        will_retry: bool,
    },
    /// Nothing more will happen by itself. This, and not `agent_end`, is the end of the work.
    AgentSettled {
        /// An abort cut the work short.
        aborted: bool,
        /// The final failure, for those who have no outcome to read it from. Not every one leaves a failed reply.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<super::Error>,
        /// The calls that the work waits for.
        #[serde(default)]
        pending_calls: Vec<PendingCall>,
    },
    /// A turn begins: one reply, with its calls and their results.
    TurnStart,
    /// The reply has ended, and so have its calls, unless they wait or were detached.
    TurnEnd {
        /// The reply.
        message: Arc<Message>,
        /// The results of its calls, in call order.
        tool_results: Vec<Arc<Message>>,
    },
    /// A message is about to enter the transcript, or a reply begins to stream.
    MessageStart {
        /// A reply is still empty here. Any other message is whole.
        message: Arc<Message>,
    },
    /// The reply that is streaming has grown.
    MessageUpdate {
        /// Only what is new.
        assistant_message_event: AssistantMessageEvent,
        /// The reply's usage so far. Only the RPC wire shows it.
        #[serde(skip)]
        usage: Arc<Usage>,
    },
    /// A message has entered the transcript.
    MessageEnd {
        /// In its final form.
        message: Arc<Message>,
    },
    /// A call is about to be checked and run.
    ToolExecutionStart {
        /// The call's `id` in the reply.
        tool_call_id: String,
        /// As the model wrote it, so there may be no such tool.
        tool_name: String,
        /// The arguments, before they are checked.
        args: Arc<Map<String, Value>>,
    },
    /// A running tool has reported progress.
    ToolExecutionUpdate {
        /// The call's `id` in the reply.
        tool_call_id: String,
        /// The tool that is running.
        tool_name: String,
        /// As in `tool_execution_start`.
        args: Arc<Map<String, Value>>,
        /// What the tool reported. The model never sees it.
        partial_result: Arc<ToolOutput>,
    },
    /// A call has ended. Its result enters the transcript later, in call order.
    ToolExecutionEnd {
        /// The call's `id` in the reply.
        tool_call_id: String,
        /// As in `tool_execution_start`.
        tool_name: String,
        /// As the `tool_result` handlers have left it.
        result: Arc<ToolOutput>,
        /// The call failed, or never ran.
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
        /// The call's `id` in the reply.
        tool_call_id: String,
        /// The tool that goes on running.
        tool_name: String,
    },
    /// The call has joined `pendingCalls`.
    ToolCallWaiting(PendingCall),
    /// The call has left `pendingCalls`: it was answered or refused.
    ToolCallResolved {
        /// As in its `tool_call_waiting`.
        tool_call_id: String,
    },
    /// A queue has changed. Notices are not shown.
    QueueUpdate(QueueState),
    /// A request has failed for a passing reason, and the wait before the next try begins.
    AutoRetryStart {
        /// 1 for the first retry.
        attempt: u32,
        /// The option `retry.maxRetries`.
        max_attempts: u32,
        /// How long this wait is.
        delay_ms: u64,
        /// Why the request failed.
        error_message: String,
    },
    /// A series of retries is over.
    AutoRetryEnd {
        /// A reply succeeded.
        success: bool,
        /// How many retries there were.
        attempt: u32,
        /// Why they were given up. Absent after a success.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        final_error: Option<String>,
    },
    /// A model has failed for good, and the next of `fallbackModels` takes over. Both are `provider/id`.
    ModelFallback {
        /// The model that failed.
        from: String,
        /// The model that is asked from now until the next prompt.
        to: String,
        /// The last failure of `from`.
        error_message: String,
    },
    /// The provider refused a request for something in it. It was repaired and sent again.
    RequestRepaired {
        /// Which repair was made, such as `attachments`. docs/models.md lists them.
        repair: String,
        /// The provider's refusal.
        error_message: String,
    },
    /// That message and all after it have left the conversation.
    Rewound {
        /// The first message that left.
        message_id: String,
    },
    /// The model is about to be asked for a summary of the older messages.
    CompactionStart {
        /// What set it off.
        reason: CompactionReason,
    },
    /// A compaction is over. Without a `result`, it changed nothing.
    CompactionEnd {
        /// As in its `compaction_start`.
        reason: CompactionReason,
        /// Absent if it failed or was aborted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        result: Option<Box<CompactionResult>>,
        /// An abort ended it.
        aborted: bool,
        /// It answered an overflow, and the request is now made again.
        will_retry: bool,
        /// Why it failed. Absent after a success or an abort.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    /// The thinking level was changed, from the next request on.
    ThinkingLevelChanged {
        /// The new level.
        level: ThinkingLevel,
    },
    /// A handler threw, and `event` is the name it was registered under. Or a tool was left out, and it is `tools`.
    ExtensionError {
        /// The handler's name, or what was left out: `tools`, `prompts` or `skills`.
        event: String,
        /// What went wrong, for a person.
        error: String,
    },
    /// The session at one point of the stream, for a listener that asked for it.
    Snapshot {
        /// The transcript, without the reply that is streaming.
        messages: Vec<Arc<Message>>,
        /// The reply that is streaming, as far as it has come.
        partial: Option<Arc<Message>>,
        /// The argument text of that reply's calls, which later `toolcall_delta`s extend.
        partial_arguments: Vec<PartialArguments>,
        /// The calls that have started and not ended, detached ones included.
        running_tools: Vec<RunningTool>,
        /// The calls that wait for an answer, those of descendants included.
        pending_calls: Vec<PendingCall>,
        /// The messages that are queued.
        queue: QueueState,
        /// Whether work is under way, so that an `agent_settled` is still to come.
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
    /// A block of text opens.
    TextStart {
        /// The block's place in the reply's `content`.
        content_index: usize,
    },
    /// A block of text grows.
    TextDelta {
        /// The block's place in the reply's `content`.
        content_index: usize,
        /// Only the new text.
        delta: String,
    },
    /// A block of text is whole.
    TextEnd {
        /// The block's place in the reply's `content`.
        content_index: usize,
        /// All of its text.
        content: String,
    },
    /// A block of thinking opens.
    ThinkingStart {
        /// The block's place in the reply's `content`.
        content_index: usize,
    },
    /// A block of thinking grows.
    ThinkingDelta {
        /// The block's place in the reply's `content`.
        content_index: usize,
        /// Only the new text.
        delta: String,
    },
    /// A block of thinking is whole.
    ThinkingEnd {
        /// The block's place in the reply's `content`.
        content_index: usize,
        /// All of its text.
        content: String,
    },
    /// A call opens. Its arguments are still to come.
    ToolcallStart {
        /// The block's place in the reply's `content`.
        content_index: usize,
        /// The `toolCallId` of later events.
        id: String,
        /// The tool that it calls.
        tool_name: String,
    },
    /// A call's arguments grow. The pieces of different calls may interleave.
    ToolcallDelta {
        /// The block's place in the reply's `content`.
        content_index: usize,
        /// A piece of JSON text, which need not parse by itself.
        delta: String,
    },
    /// A call's arguments have ended. It runs only once the whole reply has.
    ToolcallEnd {
        /// The block's place in the reply's `content`.
        content_index: usize,
        /// The `toolCall` block, with its arguments parsed.
        tool_call: Box<AssistantContent>,
    },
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
    /// The texts of the steers, the next to enter first.
    pub steering: Vec<Arc<str>>,
    /// The texts of the follow-ups, the next to enter first.
    pub follow_up: Vec<Arc<str>>,
    /// One for each of `steering`, to edit, move or withdraw it by.
    pub steering_ids: Vec<Arc<str>>,
    /// One for each of `followUp`, to edit, move or withdraw it by.
    pub follow_up_ids: Vec<Arc<str>>,
}

/// A call that has started and not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunningTool {
    /// The call's `id` in the reply.
    pub tool_call_id: String,
    /// The tool that is running.
    pub tool_name: String,
    /// As in `tool_execution_start`.
    pub args: Arc<Map<String, Value>>,
    /// The latest progress, if it has reported any.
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
    /// The program called `compact`.
    Manual,
    /// The context came within `compaction.reserveTokens` of the window.
    Threshold,
    /// The provider refused a request as too long.
    Overflow,
}

/// What a compaction made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactionResult {
    /// The text that now stands for the older messages.
    pub summary: String,
    /// The session file's entry for the first message that stays, or for the summary if none does.
    pub first_kept_entry_id: String,
    /// The size of the context before it.
    pub tokens_before: u64,
    /// The size of the summary and the messages that stay.
    pub estimated_tokens_after: u64,
    /// What the requests for the summary used.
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
