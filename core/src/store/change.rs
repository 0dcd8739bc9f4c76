//! Every way in which the durable part of a session can change.

use std::sync::Arc;

use crate::vocabulary::{Disposition, Image, Message, QueueMode, QueueName, Usage};

/// One atomic step. A live session and a reopened one are both built by applying these in order.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Puts a message in a queue, ahead of `before` or else last. `receipt` is set when the caller chose the id.
    Accept {
        message: Queued,
        queue: QueueName,
        before: Option<Arc<str>>,
        receipt: Option<Disposition>,
    },
    /// A command or an input handler consumed a message whose id the caller chose.
    Handled {
        id: Arc<str>,
    },
    Edit {
        id: Arc<str>,
        text: Arc<str>,
    },
    Move {
        id: Arc<str>,
        queue: QueueName,
        before: Option<Arc<str>>,
    },
    /// Hands messages back.
    Remove {
        ids: Vec<Arc<str>>,
    },
    Mode {
        queue: QueueName,
        mode: QueueMode,
    },
    /// Adds to the transcript. A message that has an id leaves its queue in the same step.
    Append {
        entry: String,
        message: Arc<Message>,
    },
    /// The result of a call that ended while others of its batch still ran.
    EarlyResult {
        message: Arc<Message>,
    },
    /// Replaces the transcript before the entry `first_kept`, or all of it, with a summary message.
    Compact {
        entry: String,
        summary: Arc<Message>,
        first_kept: Option<String>,
        usage: Usage,
    },
    /// Usage that belongs to no message, such as that of a summary that failed.
    Spend {
        usage: Usage,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queued {
    pub id: Arc<str>,
    pub text: Arc<str>,
    pub images: Vec<Image>,
    /// The `customType` of a notice. A user's message has none.
    pub notice: Option<String>,
}
