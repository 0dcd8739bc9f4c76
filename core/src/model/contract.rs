//! What the loop asks of a model, and what it gets back.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Secrets;
use crate::vocabulary::{Error, ErrorCode, Message, Origin, ThinkingLevel, Usage};

/// Anything that can answer a conversation. One model may serve many sessions at once.
pub trait Model: Send + Sync + 'static {
    /// Its name and its limits.
    fn info(&self) -> &ModelInfo;

    /// Streams one reply. Dropping the stream cancels the request.
    ///
    /// The loop owns the rules: a stream without [`Delta::Stop`] is a transient failure, as is one that yields nothing
    /// for too long, and a failure after the stop is ignored.
    fn stream(&self, request: &Request, memo: &mut Memo) -> Deltas;

    /// Takes the model's credentials, and the password of any URL, out of a text such as a tool's exception.
    fn redact(&self, text: String) -> String {
        Secrets::default().redact(text)
    }

    /// Whether the usage that it reports has a cost, which a budget in dollars needs.
    fn has_prices(&self) -> bool {
        false
    }
}

/// One reply, as it streams.
pub type Deltas = BoxStream<'static, Result<Delta, Failure>>;

/// What a model keeps between the requests of one session, such as history that it has already serialized.
pub type Memo = Option<Box<dyn Any + Send>>;

/// A model's name and limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelInfo {
    /// What the provider calls the model.
    pub id: String,
    /// The wire format, such as `anthropic-messages`. It is `scripted` for a script, and `function` for a function.
    pub api: String,
    /// The preset, or the label of an endpoint, which by default is `custom`.
    pub provider: String,
    /// Without its query. Absent for a model that is not behind an HTTP API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// In tokens. Without it, compaction waits for the provider's overflow error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// The most tokens of one reply, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
}

impl ModelInfo {
    /// `provider/id`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

/// All that a model is given for one reply.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ModelRequest")]
pub struct Request {
    /// Empty when there is none.
    pub system_prompt: Arc<str>,
    /// User, assistant and tool result messages only. None is empty, and each call has a unique id and one result
    /// straight after it. A message that was in an earlier request of the session is the same allocation.
    pub messages: Arc<Vec<Arc<Message>>>,
    /// The same allocation until the tools change.
    pub tools: Arc<[Arc<ToolSpec>]>,
    /// Whether this reply may, must or must not call a tool.
    pub tool_choice: ToolChoice,
    /// As it was asked for. It is the model's job to fit it to the levels that it has.
    pub thinking_level: ThinkingLevel,
    /// The same for every request of a conversation, so it can key a prompt cache.
    pub session_id: Arc<str>,
    /// The session's limit on one event of the provider's stream, which the model is to enforce.
    #[serde(skip)]
    pub stream_event_bytes: usize,
    /// Which open session waits for the reply, so that a model function cannot wait for it in turn.
    #[serde(skip)]
    pub session_serial: u64,
    /// The context of the caller whose prompt this answers.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

/// Whether the model may, must or must not call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ToolChoice {
    /// It decides.
    #[default]
    Auto,
    /// It answers in text.
    None,
    /// It calls some tool.
    Required,
    /// It calls the tool of this name. In JSON that is `{"name": …}`.
    Name(String),
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolSpec {
    /// Up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// Tells the model what the tool does, and when to call it.
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: Value,
}

/// One piece of a reply.
#[derive(Clone, Debug, PartialEq)]
pub enum Delta {
    /// Extends the open text block, or opens one.
    Text(String),
    /// Extends the open thinking block, or opens one.
    Thinking(String),
    /// Extends the signature of the open thinking block, or opens one that has no text.
    Signature(String),
    /// A whole block of encrypted thinking.
    RedactedThinking(String),
    /// Opaque data that the provider wants back with the last text block.
    TextSignature(String),
    /// The model is thinking unseen. It adds nothing, but the stream is not idle.
    Alive,
    /// Ends the open text or thinking block, so that the next piece opens another.
    EndBlock,
    /// Opens the reply's next call; calls count from 0. An id that is empty or was used before is replaced.
    Call {
        /// The provider's id for the call, which its result will carry.
        id: String,
        /// The tool that it calls.
        name: String,
    },
    /// A piece of the argument text of that call. Pieces of different calls may interleave.
    Arguments {
        /// The call's number in this reply.
        call: usize,
        /// More of its JSON.
        text: String,
    },
    /// Becomes the `thought_signature` of that call.
    CallSignature {
        /// The call's number in this reply.
        call: usize,
        /// Opaque data that the provider wants back with the call.
        signature: String,
    },
    /// The provider's own id for the reply.
    ResponseId(String),
    /// Becomes the reply's `signature_scope`.
    SignatureScope(String),
    /// The provider refused the request, which was repaired and sent again. It becomes `request_repaired`.
    Repaired {
        /// Which repair was made, such as `attachments`.
        repair: String,
        /// The provider's refusal.
        error_message: String,
    },
    /// The whole usage so far.
    Usage(Usage),
    /// The reply is whole. A stream that ends without this has failed.
    Stop(Stop),
}

/// Why a reply ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The model finished. The calls received decide between `stop` and `toolUse`.
    Done,
    /// The reply was cut at the output limit.
    Length,
    /// The provider wants the reply sent back so that it can go on.
    Pause,
}

/// Why a request failed, and whether to make it again.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// What the prompt fails with, if no retry or fallback succeeds.
    pub error: Error,
    /// Whether the same request may succeed later.
    pub transient: bool,
    /// How long the provider asks to wait. It outranks the back-off.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub(crate) fn ended_early() -> Self {
        Self::transient(ErrorCode::Connection, "the stream ended without a stop reason")
    }

    pub(crate) fn lost_call() -> Self {
        Self::transient(ErrorCode::Provider, "the reply stopped for a tool call, but holds none")
    }

    /// A failure that is worth a retry.
    pub fn transient(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { transient: true, ..Error::new(code, message).into() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, transient: false, retry_after: None }
    }
}
