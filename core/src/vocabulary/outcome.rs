//! How a prompt ended.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Disposition, Message, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub disposition: Disposition,
    /// False when the prompt never entered the conversation.
    pub delivered: bool,
    /// The last reply before the settlement. An earlier call's answer never stands in.
    pub text: String,
    pub stop_reason: OutcomeStop,
    /// The messages of this call alone, from its prompt on.
    pub messages: Vec<Arc<Message>>,
    /// The usage of this call alone.
    pub usage: Usage,
    /// The validated value, when the prompt asked for structured output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

/// `error` occurs only in the partial outcome that an error carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OutcomeStop {
    Stop,
    Length,
    Aborted,
    Error,
}

impl Outcome {
    /// The outcome of a prompt that never reached the model.
    pub(crate) fn undelivered(disposition: Disposition) -> Self {
        Self {
            disposition,
            delivered: false,
            text: String::new(),
            stop_reason: OutcomeStop::Stop,
            messages: Vec::new(),
            usage: Usage::default(),
            output: None,
        }
    }
}
