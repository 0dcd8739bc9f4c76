//! How a prompt ended.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Disposition, Message, PendingCall, TotalUsage};

/// How a prompt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// What became of the prompt when it was accepted.
    pub disposition: Disposition,
    /// False when the prompt never entered the conversation.
    pub delivered: bool,
    /// True when the `messageId` had been accepted before, so that this is the first outcome again.
    pub duplicate: bool,
    /// The last reply to this prompt. Another prompt's answer never stands in.
    pub text: String,
    /// Why the work ended.
    pub stop_reason: OutcomeStop,
    /// The messages of this call alone, from its prompt on.
    pub messages: Vec<Arc<Message>>,
    /// The usage of this call alone.
    pub usage: TotalUsage,
    /// The calls that the work waits for.
    pub pending_calls: Vec<PendingCall>,
    /// The validated value, when the prompt asked for structured output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

/// `error` occurs only in the partial outcome that an error carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OutcomeStop {
    /// There was nothing left to do.
    Stop,
    /// The last reply was cut at the output limit.
    Length,
    /// An abort ended the work.
    Aborted,
    /// Nothing more can happen until one of `pendingCalls` is resolved.
    Waiting,
    /// The work failed.
    Error,
}

impl Outcome {
    /// The outcome of a prompt that never reached the model.
    pub(crate) fn undelivered(disposition: Disposition) -> Self {
        Self {
            disposition,
            delivered: false,
            duplicate: false,
            pending_calls: Vec::new(),
            text: String::new(),
            stop_reason: OutcomeStop::Stop,
            messages: Vec::new(),
            usage: TotalUsage::default(),
            output: None,
        }
    }
}
