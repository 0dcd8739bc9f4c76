//! The replies that a scripted model gives.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::vocabulary::{ErrorCode, json};

/// A model that gives these replies in order, for tests and demos.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Script {
    /// One for each request. In JSON, a string stands for a reply of that text.
    #[serde(deserialize_with = "replies")]
    #[schemars(with = "Vec<WrittenReply>")]
    pub replies: Vec<ScriptedReply>,
    /// In tokens. With one, the session compacts at its threshold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
}

/// One reply: its thinking, text and calls in that order, and then its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ScriptedReply {
    /// Streams word by word.
    pub text: String,
    /// Streams word by word, before the text.
    pub thinking: String,
    /// They follow the text.
    pub tool_calls: Vec<ScriptedCall>,
    /// The default is `stop`.
    pub stop_reason: ScriptedStop,
    /// Fails with this message, after any text.
    pub error: Option<String>,
    /// Fails as this HTTP status would: 503 is retried, 401 is not.
    pub status: Option<u16>,
    /// Without it, every count is 0.
    pub usage: Option<ScriptedUsage>,
    /// The wait before the first piece.
    pub delay_ms: u64,
    /// The wait between pieces.
    pub pace_ms: u64,
    /// Streams its pieces, then waits until it is aborted.
    pub hang: bool,
    /// Makes the stream panic, to test what guards a language boundary.
    #[doc(hidden)]
    #[schemars(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub panic: bool,
}

/// A tool call in a scripted reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptedCall {
    /// The tool to call. It need not exist.
    pub name: String,
    /// An object, or a string that is sent as it is, to test broken JSON.
    #[serde(default)]
    pub arguments: Value,
    /// By default `call_1`, `call_2` and so on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

/// Why a scripted reply ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ScriptedStop {
    /// The reply is whole.
    #[default]
    Stop,
    /// As if it were cut at the output limit.
    Length,
}

/// The token counts that a scripted reply reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ScriptedUsage {
    /// Tokens of the prompt, apart from the cached ones.
    pub input: u64,
    /// Tokens of the reply.
    pub output: u64,
    /// Tokens of the prompt that were read from the cache.
    pub cache_read: u64,
    /// Tokens of the prompt that were written to the cache.
    pub cache_write: u64,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum WrittenReply {
    Text(String),
    Reply(ScriptedReply),
}

/// By hand, because the error of an untagged enum would not name the wrong field.
impl<'de> Deserialize<'de> for WrittenReply {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self::Text(text)),
            reply @ Value::Object(_) => {
                json::convert(reply, ErrorCode::InvalidOptions).map(Self::Reply).map_err(D::Error::custom)
            }
            _ => Err(D::Error::custom("a reply must be a string or an object")),
        }
    }
}

fn replies<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ScriptedReply>, D::Error> {
    let replies = Vec::deserialize(deserializer)?.into_iter().map(|written| match written {
        WrittenReply::Text(text) => ScriptedReply::text(text),
        WrittenReply::Reply(reply) => reply,
    });
    Ok(replies.collect())
}

impl ScriptedReply {
    /// Says this.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Calls that tool.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Fails as that HTTP status would.
    pub fn failure(status: u16, message: impl Into<String>) -> Self {
        Self::default().and_failure(status, message)
    }

    /// Fails without a status, so that the message alone decides whether it is retried.
    pub fn error(message: impl Into<String>) -> Self {
        Self { error: Some(message.into()), ..Self::default() }
    }

    /// Also calls that tool.
    pub fn and_call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.tool_calls.push(ScriptedCall { name: name.into(), arguments, id: None });
        self
    }

    /// Streams its pieces, and then fails as that HTTP status would.
    pub fn and_failure(self, status: u16, message: impl Into<String>) -> Self {
        Self { status: Some(status), error: Some(message.into()), ..self }
    }

    /// Thinks this first.
    pub fn thinking(self, thinking: impl Into<String>) -> Self {
        Self { thinking: thinking.into(), ..self }
    }

    /// Ends at the output limit.
    pub fn length(self) -> Self {
        Self { stop_reason: ScriptedStop::Length, ..self }
    }

    /// Reports these token counts.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some(ScriptedUsage { input, output, ..self.usage.unwrap_or_default() }), ..self }
    }

    /// Reports these counts of cached tokens.
    pub fn cache_usage(self, cache_read: u64, cache_write: u64) -> Self {
        Self { usage: Some(ScriptedUsage { cache_read, cache_write, ..self.usage.unwrap_or_default() }), ..self }
    }

    /// Waits this long before the first piece.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay_ms: delay.as_millis() as u64, ..self }
    }

    /// Waits this long between pieces.
    pub fn pace(self, pace: Duration) -> Self {
        Self { pace_ms: pace.as_millis() as u64, ..self }
    }

    /// Streams its pieces, and then waits until it is aborted.
    pub fn hang(self) -> Self {
        Self { hang: true, ..self }
    }
}

impl From<&str> for ScriptedReply {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for ScriptedReply {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}
