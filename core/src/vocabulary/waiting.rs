//! Calls that wait for a person or another program, and the answers that they take.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A call that waits for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingCall {
    /// What `resolveCall` takes.
    pub tool_call_id: String,
    /// The tool that was called.
    pub tool_name: String,
    /// The values that the tool would get.
    pub input: Map<String, Value>,
    /// What the call waits for.
    pub kind: PendingKind,
    /// The descendant that made the call, if it is not this session's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
}

/// What a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PendingKind {
    /// To be approved or denied.
    Approval,
    /// The result of an external tool.
    Result,
}

/// Ends a call's wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>", into = "Value")]
pub enum CallAnswer {
    /// Lets the call run.
    Approve {
        /// Replaces the arguments that the model gave.
        input: Option<Map<String, Value>>,
    },
    /// The call never runs.
    Deny {
        /// The model is told this.
        reason: Option<String>,
    },
    /// Whatever a tool may return.
    Result(Value),
    /// The message of an external tool's failure.
    Error(String),
}

/// What a prompt does to calls that wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WhenWaiting {
    /// They are refused, and the run goes on with the message.
    #[default]
    Deny,
    /// The message is queued until they are resolved.
    Hold,
}

impl CallAnswer {
    /// The kind of wait that this can end.
    pub fn kind(&self) -> PendingKind {
        match self {
            Self::Approve { .. } | Self::Deny { .. } => PendingKind::Approval,
            Self::Result(_) | Self::Error(_) => PendingKind::Result,
        }
    }
}

impl TryFrom<Map<String, Value>> for CallAnswer {
    type Error = &'static str;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, &'static str> {
        // Null is a result like any other, unless another field is the answer.
        let null_result = fields.get("result").is_some_and(Value::is_null);
        fields.retain(|_, value| !value.is_null());
        let given = ["approve", "input", "reason", "result", "error"].map(|name| fields.shift_remove(name));
        let answer = match given {
            [Some(Value::Bool(true)), None, None, None, None] => Some(Self::Approve { input: None }),
            [Some(Value::Bool(true)), Some(Value::Object(input)), None, None, None] => {
                Some(Self::Approve { input: Some(input) })
            }
            [Some(Value::Bool(false)), None, None, None, None] => Some(Self::Deny { reason: None }),
            [Some(Value::Bool(false)), None, Some(Value::String(reason)), None, None] => {
                Some(Self::Deny { reason: Some(reason) })
            }
            [None, None, None, Some(result), None] => Some(Self::Result(result)),
            [None, None, None, None, Some(Value::String(error))] => Some(Self::Error(error)),
            [None, None, None, None, None] if null_result => Some(Self::Result(Value::Null)),
            _ => None,
        };
        answer.filter(|_| fields.is_empty()).ok_or(
            "an answer is {approve: true, input?: object}, {approve: false, reason?: text}, {result} or {error: text}",
        )
    }
}

impl From<CallAnswer> for Value {
    fn from(answer: CallAnswer) -> Self {
        match answer {
            CallAnswer::Approve { input } => json!({"approve": true, "input": input}),
            CallAnswer::Deny { reason } => json!({"approve": false, "reason": reason}),
            CallAnswer::Result(result) => json!({"result": result}),
            CallAnswer::Error(error) => json!({"error": error}),
        }
    }
}

impl JsonSchema for CallAnswer {
    fn schema_name() -> Cow<'static, str> {
        "CallAnswer".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "`approve`, with `input` or `reason`, for an approval; `result` or `error` for an external call.",
            "type": "object",
            "properties": {
                "approve": {"type": "boolean"},
                "input": {"type": ["object", "null"], "additionalProperties": true},
                "reason": {"type": ["string", "null"]},
                "result": true,
                "error": {"type": "string"},
            },
            "additionalProperties": false,
        })
    }
}
