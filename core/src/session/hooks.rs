//! The points where a program's handlers are asked, with what each is told and may answer.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::callback::Answer;
use crate::model::{ModelInfo, ModelSpec, ToolChoice};
use crate::vocabulary::{Content, ErrorCode, Message, ThinkingLevel, ToolOutput, TotalUsage, json};

/// The points at which a handler can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    /// Before a text starts a run or joins a queue. It can take the text, or replace it.
    Input,
    /// Before each request. It can change that request's model, tools and system prompt.
    BeforeRequest,
    /// Before each request. It can change the messages that the model sees.
    Context,
    /// Before a call runs. It can block the call, or make it wait for approval.
    ToolCall,
    /// Before a result is shown to anyone. It can replace the result.
    ToolResult,
    /// After each turn that neither failed nor was aborted. It can add entries, and ask for another request.
    TurnEnd,
    /// After each run that neither failed nor was aborted. It can add entries, and ask for another request.
    AgentBeforeSettle,
    /// Once for a conversation: before its next run, or at `close` if none came.
    SessionStart,
    /// At `close`. Its handlers run side by side, and have 3 s in all.
    SessionShutdown,
}

impl Hook {
    pub(crate) fn name(self) -> String {
        json::to_value(self).as_str().unwrap_or_default().into()
    }

    /// What a handler of this hook is given: the fields, and the hook's name as `type`.
    pub(crate) fn event(self, fields: impl Serialize) -> Value {
        let mut event = json::to_value(fields);
        event["type"] = json::to_value(self);
        event
    }
}

/// What an `input` handler is told.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct InputEvent {
    /// As earlier handlers have left it. Templates and skills are not yet expanded.
    pub text: String,
    /// The message's image blocks.
    pub images: Vec<Content>,
    /// The message's document blocks. Absent when there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Content>,
}

/// What an `input` handler makes of a text.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum InputAction {
    /// Passes it on as it is, as does no answer.
    Continue,
    /// Takes it: nothing is queued, and the sender is told `handled`.
    Handled,
    /// Passes other text on in its place.
    Transform {
        /// What later handlers get, and then the model.
        text: String,
    },
}

/// What a `tool_call` handler is told.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolCallEvent {
    /// Unique over the session's life.
    pub tool_call_id: String,
    /// The tool that would run.
    pub tool_name: String,
    /// The values that the tool will get.
    pub input: Map<String, Value>,
    /// True when the call has waited and was approved. It can then be blocked, but not deferred again.
    #[serde(default)]
    pub approved: bool,
    /// The agent that made the call, if a child agent did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
}

/// A field that is misspelled blocks the call, as any other failure of the handler does.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolCallVerdict {
    /// Keeps the call from running. It gets an error result.
    pub block: bool,
    /// What the model is told of a block. An answer that has it must also have `block` or `defer`.
    pub reason: Option<String>,
    /// Makes the call wait for approval, unless it is blocked.
    pub defer: bool,
}

/// What a `before_request` handler is told. It includes what earlier handlers have changed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BeforeRequestEvent {
    /// 1 for the first request of a prompt.
    pub turn: u32,
    /// Empty when there is none.
    pub system_prompt: String,
    /// The names of the tools.
    pub tools: Vec<String>,
    /// The model that is about to be asked.
    pub model: ModelInfo,
    /// Of the whole session so far.
    pub usage: TotalUsage,
}

/// Each field that is given applies to this request alone.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct BeforeRequestAnswer {
    /// Replaces the whole of it.
    pub system_prompt: Option<String>,
    /// Some of the event's tools. The others cannot be called in this turn.
    pub tools: Option<Vec<String>>,
    /// Whether the model may, must or must not call a tool.
    pub tool_choice: Option<ToolChoice>,
    /// `provider/id`, or the JSON of an endpoint.
    #[schemars(with = "Option<ModelSpec>")]
    pub model: Option<Value>,
    /// In place of the session's.
    pub thinking_level: Option<ThinkingLevel>,
}

/// What a `context` handler is told.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContextEvent {
    /// What the model would see.
    pub messages: Vec<Arc<Message>>,
}

/// What the model sees this time. The transcript stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ContextAnswer {
    /// Without it, they stay as they are. Calls and results that it leaves unpaired are repaired.
    pub messages: Option<Vec<Arc<Message>>>,
}

/// What a `tool_result` handler is told.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResultEvent {
    /// The call that this answers.
    pub tool_call_id: String,
    /// The tool that was called.
    pub tool_name: String,
    /// The arguments of the call.
    pub input: Map<String, Value>,
    /// What the model would see, as earlier handlers have left it.
    pub content: Vec<Content>,
    /// For the program; the model never sees it.
    pub details: Option<Value>,
    /// Whether the model would be told that the call failed.
    pub is_error: bool,
    /// The agent that made the call, if a child agent did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
}

/// Replaces the fields that it has. A handler may also return anything that a tool may, which replaces the content.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolResultPatch {
    /// What the model sees.
    pub content: Option<Vec<Content>>,
    /// For the program; the model never sees it.
    pub details: Option<Value>,
    /// Whether the model is told that the call failed.
    pub is_error: Option<bool>,
    /// When every result of a batch has this, the model is not asked again.
    pub terminate: Option<bool>,
}

/// What `turn_end` and `agent_before_settle` handlers are given.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoundaryEvent {
    /// The last reply.
    pub message: Arc<Message>,
    /// The results of its calls. Empty for `agent_before_settle`.
    pub tool_results: Vec<Arc<Message>>,
    /// What earlier handlers have asked for.
    pub entries: Vec<BoundaryEntry>,
    /// Whether an earlier handler has asked for one more request.
    pub r#continue: bool,
}

/// A field that is given replaces what earlier handlers asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BoundaryAnswer {
    /// Added to the transcript. To keep those of earlier handlers, begin with the event's `entries`.
    pub entries: Option<Vec<BoundaryEntry>>,
    /// Asks for one more request.
    pub r#continue: Option<bool>,
}

/// What a handler adds to the conversation at a boundary.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an entry must be text, or a message whose role is user or custom")]
pub enum BoundaryEntry {
    /// Becomes a `custom` message of the type `handler`.
    Text(String),
    /// Its role must be `user` or `custom`. Its `id` is not kept.
    Message(Box<Message>),
}

/// Only an object is an answer: a short handler often returns some other value by accident.
pub(super) fn read_answer<T: DeserializeOwned>(answer: Answer) -> Result<Option<T>, String> {
    match answer? {
        object @ Value::Object(_) => {
            json::convert(object, ErrorCode::HandlerFailed).map(Some).map_err(|why| format!("bad answer: {why}"))
        }
        _ => Ok(None),
    }
}

/// For a handler that restricts something: what it meant by any other value must not be taken for no objection.
pub(super) fn read_strict_answer<T: DeserializeOwned + Default>(answer: Value) -> Result<T, String> {
    match answer {
        Value::Null | Value::Object(_) => read_answer(Ok(answer)).map(Option::unwrap_or_default),
        other => Err(format!("bad answer: expected an object or nothing, not {:.100}", other.to_string())),
    }
}

impl ToolCallVerdict {
    /// Only no answer, or a verdict that is well formed, can let a call run.
    pub(crate) fn from_answer(answer: Answer) -> Result<Self, String> {
        let answer = answer?;
        if !answer["reason"].is_null() && answer.get("block").or(answer.get("defer")).is_none() {
            return Err("bad answer: it has a reason, but does not say whether to block".into());
        }
        read_strict_answer(answer)
    }
}

impl ToolResultPatch {
    pub(crate) fn from_answer(mut answer: Value) -> Self {
        if let Some(content) = answer.get_mut("content").filter(|content| content.is_string()) {
            *content = json::to_value(ToolOutput::from_value(content.take()).content);
        }
        let names_a_part = |fields: &Map<_, _>| {
            ["content", "details", "isError", "terminate"].iter().any(|&part| fields.contains_key(part))
        };
        let patch = match &answer {
            Value::Null | Value::Bool(_) | Value::Number(_) => Some(Self::default()),
            Value::Object(fields) if fields.is_empty() || names_a_part(fields) => Self::deserialize(&answer).ok(),
            _ => None,
        };
        patch.unwrap_or_else(|| Self { content: Some(ToolOutput::from_value(answer).content), ..Self::default() })
    }

    pub(crate) fn apply(self, output: ToolOutput) -> ToolOutput {
        ToolOutput {
            content: self.content.unwrap_or(output.content),
            details: self.details.or(output.details),
            is_error: self.is_error.unwrap_or(output.is_error),
            terminate: self.terminate.unwrap_or(output.terminate),
        }
    }
}

impl BoundaryAnswer {
    /// Adds one entry to those of earlier handlers, and asks for one more request.
    pub fn continue_with(event: BoundaryEvent, text: impl Into<String>) -> Self {
        let entries = event.entries.into_iter().chain([BoundaryEntry::Text(text.into())]).collect();
        Self { entries: Some(entries), r#continue: Some(true) }
    }
}

impl BoundaryEntry {
    /// An entry has no id, so it cannot pass for a message that was queued.
    pub(crate) fn into_message(self) -> Result<Message, String> {
        let mut message = match self {
            Self::Text(text) => Message::custom("handler", text),
            Self::Message(message) => *message,
        };
        match &mut message {
            Message::User(user) => user.id = None,
            Message::Custom(custom) => custom.id = None,
            _ => return Err("an entry's role must be user or custom".into()),
        }
        Content::check_attachments(message.content())?;
        Ok(message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_handler_may_answer_in_any_natural_way() {
        let after = |answer| ToolResultPatch::from_answer(answer).apply(ToolOutput::error("old"));
        let block = json!({"type": "text", "text": "new"});
        for answer in
            [json!("new"), json!([block]), json!({"content": "new"}), json!({"toolName": "a", "content": [block]})]
        {
            assert_eq!(after(answer), ToolOutput::error("new"));
        }
        for nothing in [json!(null), json!(1), json!({})] {
            assert_eq!(after(nothing), ToolOutput::error("old"));
        }
        assert_eq!(after(json!({"isError": false})), ToolOutput::text("old"));
        assert_eq!(after(json!({"rows": 1})), ToolOutput::error(r#"{"rows":1}"#));
    }
}
