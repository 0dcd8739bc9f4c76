//! What callers send to a session, and what they are told of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Content, Document, Error, ErrorCode, Image, Origin, Result};

/// A user's message. `&str` and `String` convert to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    /// It may be empty if there is an image or a document.
    pub text: String,
    /// They follow the text.
    pub images: Vec<Image>,
    /// They follow the images.
    pub documents: Vec<Document>,
    /// Makes a resend harmless: once accepted, the same id again changes nothing and gets the first answer.
    pub message_id: Option<String>,
    /// Skips commands, input handlers, templates and skills.
    pub verbatim: bool,
    /// The context that the work on this prompt runs in.
    pub origin: Option<Origin>,
}

impl Input {
    /// Gives it an id, so that sending it again changes nothing.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { message_id: Some(id.into()), ..self }
    }

    /// Attaches a picture.
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Attaches a document.
    pub fn with_document(mut self, document: Document) -> Self {
        self.documents.push(document);
        self
    }

    pub(crate) fn attachment_bytes(&self) -> usize {
        super::size::attachment_bytes(&self.images, &self.documents)
    }

    pub(crate) fn check_not_empty(text: &str, attachment_bytes: usize) -> Result<()> {
        if attachment_bytes == 0 && text.trim().is_empty() {
            return Err(Error::new(
                ErrorCode::InvalidInput,
                "the message is empty: it needs text, an image or a document",
            ));
        }
        Ok(())
    }
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// What became of a message when it was accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Disposition {
    /// It began a run.
    Started,
    /// It joined a queue.
    Queued,
    /// A command or an input handler took it, and the model will not see it.
    Handled,
}

/// One of a session's two queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum QueueName {
    /// Its messages enter before the next request.
    Steering,
    /// Its messages enter when there is no other work.
    #[serde(alias = "follow_up")]
    FollowUp,
}

/// Where a prompt goes if the session is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StreamingBehavior {
    /// It enters before the next request.
    #[default]
    Steer,
    /// It enters when there is no other work.
    #[serde(alias = "follow_up")]
    FollowUp,
    /// A steer that does not wait for the reply or the calls that are under way.
    Now,
}

/// Where a queued message can be moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Destination {
    /// To enter before the next request.
    Steering,
    /// To enter when there is no other work.
    #[serde(alias = "follow_up")]
    FollowUp,
    /// Steering, as a steer that does not wait.
    Now,
}

impl From<QueueName> for Destination {
    fn from(queue: QueueName) -> Self {
        match queue {
            QueueName::Steering => Self::Steering,
            QueueName::FollowUp => Self::FollowUp,
        }
    }
}

impl From<StreamingBehavior> for QueueName {
    fn from(behavior: StreamingBehavior) -> Self {
        match behavior {
            StreamingBehavior::Steer | StreamingBehavior::Now => Self::Steering,
            StreamingBehavior::FollowUp => Self::FollowUp,
        }
    }
}

/// How many of a queue's messages enter at one boundary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum QueueMode {
    /// Each gets a reply of its own. This is the default.
    #[default]
    OneAtATime,
    /// They enter together, as separate messages in one request.
    All,
}

/// The messages that were handed back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cleared {
    /// The texts of the steers, in their order.
    pub steering: Vec<String>,
    /// The texts of the follow-ups, in their order.
    pub follow_up: Vec<String>,
    /// The image blocks of those messages, in the same order. Absent when there were none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Content>,
    /// Their document blocks, likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Content>,
}

/// A message from the program and not from the user. It rides the queues, but is not shown or cleared with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Notice {
    /// The model reads it as a user's message.
    pub text: String,
    /// When it enters. The default is `steer`.
    pub deliver_as: StreamingBehavior,
    /// Starts a run if the session is idle and its last run was not aborted.
    pub trigger_turn: bool,
    /// Goes ahead of all that is queued, and past the queue limits.
    pub urgent: bool,
    /// Tells the program's notices apart in the transcript. The default is `notice`.
    pub custom_type: Option<String>,
}
