//! The messages of a transcript, in Pi's shapes. Timestamps are Unix milliseconds.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::tagged::{self, Tagged};
use super::{AssistantContent, Content, ToolCall, ToolOutput, Usage};

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "role", rename_all = "camelCase")]
pub enum Message {
    /// A prompt, a steer or a follow-up.
    User(UserMessage),
    /// A model's reply, also one that failed or was aborted.
    Assistant(AssistantMessage),
    /// The answer to one tool call.
    ToolResult(ToolResultMessage),
    /// A notice, or a handler's entry.
    Custom(CustomMessage),
    /// Stands for the messages that a compaction removed.
    CompactionSummary(CompactionSummaryMessage),
    /// Occurs only in a conversation that Pi wrote.
    BranchSummary(BranchSummaryMessage),
}

/// What a user said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserMessage {
    /// The id that the message had in its queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its text, images and documents. A plain string is read as one block of text.
    #[serde(deserialize_with = "Content::list")]
    pub content: Vec<Content>,
    /// Unix milliseconds.
    #[serde(default)]
    pub timestamp: u64,
}

/// A model's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AssistantMessage {
    /// Every message of a transcript has one. History that a program writes may leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its thinking, text and calls, in the order that they came. A plain string is read as one block of text.
    #[serde(deserialize_with = "assistant_blocks")]
    pub content: Vec<AssistantContent>,
    /// The wire format that it came in, such as `anthropic-messages`.
    pub api: String,
    /// The preset, or the label of the endpoint.
    pub provider: String,
    /// The id of the model that was asked.
    pub model: String,
    /// The provider's own id for it, if it gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_id: Option<String>,
    /// Identifies the prompt that the thinking signatures are bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature_scope: Option<String>,
    /// Opaque data that the provider wants back with each text block, in their order. An empty one stands for none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub text_signatures: Vec<String>,
    /// Of this one request.
    pub usage: Usage,
    /// A reply that failed or was aborted runs no calls, and stays out of later requests.
    pub stop_reason: StopReason,
    /// Why the request failed. Absent for a reply that is whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// A steer that could not wait cut this reply short. The model is shown its text, ahead of that steer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut_by_steer: bool,
    /// When it began, in Unix milliseconds.
    pub timestamp: u64,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    /// It is still streaming.
    Pending,
    /// The model finished, and called no tool.
    #[default]
    Stop,
    /// It was cut at the output limit. Its calls get an error result.
    Length,
    /// The model finished, and called tools.
    ToolUse,
    /// The request failed. `errorMessage` says why.
    #[serde(alias = "deferred")]
    Error,
    /// An abort, or a steer that could not wait, cut it short.
    Aborted,
}

/// The answer to one tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResultMessage {
    /// Every message of a transcript has one. It is not the call's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The `id` of the call that it answers.
    pub tool_call_id: String,
    /// The tool that was called.
    #[serde(default)]
    pub tool_name: String,
    /// The whole result. The model sees its text up to `limits.toolResultBytes`.
    #[serde(deserialize_with = "Content::list")]
    pub content: Vec<Content>,
    /// For the program; the model never sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    /// The call failed, or never ran.
    #[serde(default)]
    pub is_error: bool,
    /// When every result of a batch has this, the model is not asked again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub terminate: bool,
    /// Unix milliseconds.
    #[serde(default)]
    pub timestamp: u64,
}

/// A notice, or a handler's entry. The model reads it as a user message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomMessage {
    /// Every message of a transcript has one. For a notice, it is the id that it had in its queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// `notice`, `handler`, `tool_result` for the result of a detached call, or a label of the program's.
    pub custom_type: String,
    /// What the model reads. A plain string is read as one block of text.
    #[serde(deserialize_with = "Content::list")]
    pub content: Vec<Content>,
    /// Whether Pi shows it to the user. It is false in the messages that midrun makes.
    #[serde(default)]
    pub display: bool,
    /// For the program; the model never sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    /// Unix milliseconds.
    #[serde(default)]
    pub timestamp: u64,
}

/// Stands for the messages that a compaction removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactionSummaryMessage {
    /// Every message of a transcript has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What the model reads in place of those messages.
    pub summary: String,
    /// The size of the context before the compaction.
    #[serde(default)]
    pub tokens_before: u64,
    /// What the conversation had used apart from the messages that follow this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Unix milliseconds.
    #[serde(default)]
    pub timestamp: u64,
}

/// What happened on a branch that Pi left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BranchSummaryMessage {
    /// Every message of a transcript has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What the model reads of that branch.
    pub summary: String,
    /// The entry of the session file from which the branch was left.
    #[serde(default)]
    pub from_id: Option<String>,
    /// Unix milliseconds.
    #[serde(default)]
    pub timestamp: u64,
}

/// How hard a model is asked to think.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ThinkingLevel {
    /// No thinking, or the least for a model that cannot stop. This is the default.
    #[default]
    Off,
    /// As a budget: 1,024 tokens for Claude, and 512 for Gemini.
    Minimal,
    /// As a budget: 2,048 tokens.
    Low,
    /// As a budget: 8,192 tokens.
    Medium,
    /// As a budget: 16,384 tokens for Claude, and 24,576 for Gemini.
    High,
    /// Above `high`, for the models that have such a level.
    Xhigh,
    /// As much as the model allows.
    Max,
}

/// History that a program writes by hand may give a reply as a plain string.
fn assistant_blocks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<AssistantContent>, D::Error> {
    tagged::blocks(deserializer, |text| AssistantContent::Text { text })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    User,
    Assistant,
    ToolResult,
    Custom,
    CompactionSummary,
    BranchSummary,
}

impl Tagged for Message {
    const TAG: &str = "role";
    type Kind = Role;

    fn read<'de, D: Deserializer<'de>>(role: Role, fields: D) -> Result<Self, D::Error> {
        match role {
            Role::User => Deserialize::deserialize(fields).map(Self::User),
            Role::Assistant => Deserialize::deserialize(fields).map(Self::Assistant),
            Role::ToolResult => Deserialize::deserialize(fields).map(Self::ToolResult),
            Role::Custom => Deserialize::deserialize(fields).map(Self::Custom),
            Role::CompactionSummary => Deserialize::deserialize(fields).map(Self::CompactionSummary),
            Role::BranchSummary => Deserialize::deserialize(fields).map(Self::BranchSummary),
        }
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        tagged::object(deserializer)
    }
}

impl Message {
    /// A user's message of plain text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(UserMessage { id: None, content: vec![Content::text(text)], timestamp: 0 })
    }

    /// A notice from the program.
    pub fn custom(custom_type: &str, text: impl Into<String>) -> Self {
        Self::Custom(CustomMessage {
            id: None,
            custom_type: custom_type.into(),
            content: vec![Content::text(text)],
            display: false,
            details: None,
            timestamp: 0,
        })
    }

    /// The answer to that call.
    pub fn tool_result(call: &ToolCall, output: ToolOutput) -> Self {
        Self::ToolResult(ToolResultMessage {
            id: None,
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            content: output.content,
            details: output.details,
            is_error: output.is_error,
            terminate: output.terminate,
            timestamp: 0,
        })
    }

    /// Every message of a transcript has one. For a message that was queued, it is the id that it had there.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::User(UserMessage { id, .. })
            | Self::Assistant(AssistantMessage { id, .. })
            | Self::ToolResult(ToolResultMessage { id, .. })
            | Self::Custom(CustomMessage { id, .. })
            | Self::CompactionSummary(CompactionSummaryMessage { id, .. })
            | Self::BranchSummary(BranchSummaryMessage { id, .. }) => id.as_deref(),
        }
    }

    pub(crate) fn id_mut(&mut self) -> &mut Option<String> {
        match self {
            Self::User(UserMessage { id, .. })
            | Self::Assistant(AssistantMessage { id, .. })
            | Self::ToolResult(ToolResultMessage { id, .. })
            | Self::Custom(CustomMessage { id, .. })
            | Self::CompactionSummary(CompactionSummaryMessage { id, .. })
            | Self::BranchSummary(BranchSummaryMessage { id, .. }) => id,
        }
    }

    pub(crate) fn timestamp_mut(&mut self) -> &mut u64 {
        match self {
            Self::User(UserMessage { timestamp, .. })
            | Self::Assistant(AssistantMessage { timestamp, .. })
            | Self::ToolResult(ToolResultMessage { timestamp, .. })
            | Self::Custom(CustomMessage { timestamp, .. })
            | Self::CompactionSummary(CompactionSummaryMessage { timestamp, .. })
            | Self::BranchSummary(BranchSummaryMessage { timestamp, .. }) => timestamp,
        }
    }

    /// What the message adds to a conversation's totals.
    pub(crate) fn usage(&self) -> Usage {
        match self {
            Self::Assistant(reply) => reply.usage,
            Self::CompactionSummary(summary) => summary.usage.unwrap_or_default(),
            _ => Usage::default(),
        }
    }

    /// The reply, if it is one.
    pub fn as_assistant(&self) -> Option<&AssistantMessage> {
        match self {
            Self::Assistant(reply) => Some(reply),
            _ => None,
        }
    }

    /// The text and image blocks of a user message, a notice or a tool result.
    pub fn content(&self) -> &[Content] {
        match self {
            Self::User(UserMessage { content, .. })
            | Self::Custom(CustomMessage { content, .. })
            | Self::ToolResult(ToolResultMessage { content, .. }) => content,
            _ => &[],
        }
    }

    /// All of the message's text, without thinking.
    pub fn text(&self) -> String {
        match self {
            Self::Assistant(reply) => reply.text(),
            Self::CompactionSummary(CompactionSummaryMessage { summary, .. })
            | Self::BranchSummary(BranchSummaryMessage { summary, .. }) => summary.clone(),
            _ => self.content().iter().filter_map(Content::as_text).collect(),
        }
    }
}

impl AssistantMessage {
    /// Its text blocks joined, without its thinking.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            AssistantContent::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The tools that it calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            AssistantContent::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// False for a reply that failed or was aborted: its calls never run, and it stays out of requests.
    pub fn is_complete(&self) -> bool {
        matches!(self.stop_reason, StopReason::Stop | StopReason::Length | StopReason::ToolUse)
    }
}
