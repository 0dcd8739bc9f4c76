//! What callers send to a session, and what they are told of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Content, Image};

/// A user's message. `&str` and `String` convert to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    pub text: String,
    pub images: Vec<Image>,
    /// Makes a resend harmless: once accepted, the same id again changes nothing and gets the first answer.
    pub message_id: Option<String>,
}

impl Input {
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { message_id: Some(id.into()), ..self }
    }

    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Disposition {
    Started,
    Queued,
    Handled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum QueueName {
    Steering,
    #[serde(alias = "follow_up")]
    FollowUp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StreamingBehavior {
    #[default]
    Steer,
    #[serde(alias = "follow_up")]
    FollowUp,
}

impl From<StreamingBehavior> for QueueName {
    fn from(behavior: StreamingBehavior) -> Self {
        match behavior {
            StreamingBehavior::Steer => Self::Steering,
            StreamingBehavior::FollowUp => Self::FollowUp,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum QueueMode {
    #[default]
    OneAtATime,
    All,
}

/// The messages that were handed back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cleared {
    pub steering: Vec<String>,
    pub follow_up: Vec<String>,
    /// The image blocks of those messages, in the same order. Absent when there were none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Content>,
}
