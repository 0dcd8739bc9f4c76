//! Every way in which the durable part of a session can change.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::queued_text::QueuedText;
use crate::vocabulary::{
    CallAnswer, Disposition, Document, Error, Image, Message, OutcomeStop, PendingCall, PendingKind, QueueMode,
    QueueName, Usage,
};

/// One atomic step. A live session and a reopened one are both built by applying these in order.
///
/// A store need not look inside: it keeps each one as serde writes it, and gives them back in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Change {
    /// Puts a message in a queue, ahead of `before` or else last. `receipt` is set when the caller chose the id.
    Accept {
        #[serde(flatten)]
        message: Queued,
        queue: QueueName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        before: Option<Arc<str>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<Disposition>,
    },
    /// A command or an input handler consumed a message whose id the caller chose.
    Handled { id: Arc<str> },
    /// The id was accepted by the session that this one was forked from.
    Receipt { id: Arc<str>, disposition: Disposition },
    /// Gives a queued message new text.
    Edit { id: Arc<str>, text: Arc<str> },
    /// Gives a queued message a new place.
    Move {
        id: Arc<str>,
        queue: QueueName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        before: Option<Arc<str>>,
    },
    /// Hands messages back. With `forget`, their ids can be accepted anew.
    Remove {
        ids: Vec<Arc<str>>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        forget: bool,
    },
    /// Sets how many messages a queue gives up in a turn.
    Mode { queue: QueueName, mode: QueueMode },
    /// Adds to the transcript. A message that was queued leaves its queue in the same step.
    ///
    /// `proposed` says that each start of this reply's calls will be recorded. It has the reason, if any, why each of
    /// them is invalid. Without it, any of them may have run.
    Append {
        entry: String,
        message: Arc<Message>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proposed: Option<Vec<Option<String>>>,
    },
    /// A message on a branch that was left. It counts in all but the transcript.
    LeftOut { message: Arc<Message> },
    /// A call is about to run.
    Start {
        id: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        idempotent: bool,
    },
    /// A call begins to wait for an answer.
    Wait { id: String, kind: PendingKind, input: Map<String, Value> },
    /// A call stops running for as long as its child agent waits.
    Suspend { id: String },
    /// Ends a call's wait.
    Answer { id: String, answer: CallAnswer },
    /// These calls, none of which is running, will get `reason` as their result.
    Refuse { ids: Vec<String>, reason: String },
    /// The result of a call that ended while others of its batch had not.
    #[serde(rename = "result")]
    EarlyResult { message: Arc<Message> },
    /// A call goes on in the background, and `message` stands in for its result.
    Detach { message: Arc<Message> },
    /// A detached call has ended. `message` is the notice that will tell the model.
    LateResult { id: String, message: Arc<Message> },
    /// Replaces the transcript before the entry `first_kept`, or all of it, with a summary message.
    Compact { entry: String, summary: Arc<Message>, first_kept: Option<String>, usage: Usage },
    /// Drops the entry `from` and all after it. A new branch, `entry`, continues from `parent`. If the transcript starts
    /// with a summary, that is repeated on the new branch, and keeps from `first_kept`.
    Rewind {
        from: String,
        entry: String,
        parent: Option<String>,
        summary: Option<Arc<Message>>,
        first_kept: Option<String>,
    },
    /// Usage that belongs to no message, such as that of a summary that failed.
    Spend { usage: Usage },
    /// What a descendant has used.
    ChildSpend { usage: Usage },
    /// Where a descendant that is stored with the session stands. Without a state it is forgotten, with its changes.
    Agent { agent: Arc<str>, state: Option<Arc<AgentState>> },
    /// A change of that descendant's own session.
    Child { agent: Arc<str>, change: Box<Change> },
    /// How the work on the latest prompt ended.
    End(Ending),
    /// Whether work is under way, for a worker that takes the session over.
    Work { state: Work },
    /// A value that the session keeps for someone else. Null deletes it.
    Note { key: String, value: Value },
    /// The sum of all earlier changes.
    Checkpoint { state: Value },
}

/// A message that has been accepted and has not entered the conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub(crate) id: Arc<str>,
    pub(crate) text: QueuedText,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) documents: Vec<Document>,
    /// The `customType` of a notice. A user's message has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) notice: Option<String>,
    /// Version 0.1 did not record it.
    #[serde(default, rename = "as", skip_serializing_if = "Option::is_none")]
    pub(crate) sent_as: Option<SentAs>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<Arc<OutputSchema>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SentAs {
    /// Its sender wants an answer of its own.
    Prompt,
    /// `submit` sent it to a busy session as a steer. It is part of the work under way, but does not wait for approvals.
    Correction,
    /// From `steer`, `followUp` or `sendMessage`.
    Addition,
}

/// The structured output that a prompt asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutputSchema {
    pub schema: Value,
    pub retries: u32,
}

/// How the work on a prompt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub(crate) stop: OutcomeStop,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Error>,
    /// In a list, because null is a value too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<[Value; 1]>,
}

/// Where a child agent stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentState {
    /// It is queued or running, so the session needs a worker.
    pub(crate) working: bool,
    /// Its own calls that wait.
    pub(crate) calls: Vec<ChildCall>,
    /// The rest, which only its supervisor reads.
    pub(crate) saved: Value,
}

/// A descendant's call that waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChildCall {
    pub call: PendingCall,
    /// The session's own call that waits for that descendant in the foreground. Refusing that one refuses this too.
    pub via: Option<String>,
}

/// What a worker that takes a session over should do with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// Nothing: it has settled, or was aborted with `keep`.
    #[default]
    Idle,
    /// Go on with the run.
    Running,
    /// Go on with the run, which was left in good order: its calls that have not started may still run.
    HandedOver,
    /// The run was aborted, and only what is queued goes on.
    Aborting,
}
