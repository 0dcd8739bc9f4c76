//! What the sender of a prompt is told in the end.

use std::sync::Arc;

use futures_util::future::Shared;
use tokio::sync::oneshot;

use super::{AbortSignal, Machine};
use crate::store::Ending;
use crate::vocabulary::{
    Disposition, Error, ErrorCode, Message, Outcome, OutcomeStop, PendingCall, Result, StopReason, TotalUsage, Usage,
    size,
};

/// How much of what compactions have replaced an activity keeps for its outcome and for `agent_end`.
const SUMMARIZED_BYTES: usize = 2 << 20;
/// What a message takes in memory beyond its content.
const MESSAGE_BYTES: usize = 600;

pub(crate) enum Logged {
    Message(Arc<Message>),
    Spent(Usage),
    SpentByChild(Usage),
    /// Stands for replies and results that were summarized long ago.
    Forgotten(Box<TotalUsage>),
    /// One prompt has its answer, and what follows is the next one's.
    Ended(Box<Ending>),
}

pub(crate) type Settled = Shared<oneshot::Receiver<Arc<Settlement>>>;

/// What an activity leaves for those who wait.
pub(crate) struct Settlement {
    pub(super) log: Vec<Logged>,
    pub(super) ending: Ending,
    pub(super) pending_calls: Vec<PendingCall>,
    pub(super) still_queued: Vec<Arc<str>>,
    pub signal: Arc<AbortSignal>,
}

impl Logged {
    pub fn message(&self) -> Option<&Arc<Message>> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }

    pub fn is_message(&self, id: Option<&str>) -> bool {
        self.message().is_some_and(|message| message.id() == id)
    }

    pub fn usage(&self) -> TotalUsage {
        let none = TotalUsage::default();
        match self {
            Self::Message(message) => TotalUsage { own: message.usage(), ..none },
            Self::Spent(own) => TotalUsage { own: *own, ..none },
            Self::SpentByChild(children) => TotalUsage { children: *children, ..none },
            Self::Forgotten(usage) => **usage,
            Self::Ended(_) => none,
        }
    }
}

impl Settlement {
    /// Whether that message had left its queue before this work began, which then went on to its end on this worker.
    pub fn began_after(&self, id: Option<&str>) -> bool {
        let has_left = self.ending.error.as_ref().is_some_and(|error| error.code == ErrorCode::Closed);
        !has_left && !self.log.iter().any(|logged| logged.is_message(id)) && !self.is_queued(id)
    }

    fn is_queued(&self, id: Option<&str>) -> bool {
        self.still_queued.iter().any(|queued| Some(&**queued) == id)
    }

    /// The outcome of the message with that id, or of the work that the activity began with.
    pub fn outcome(&self, id: Option<&str>, disposition: Disposition) -> Result<Outcome> {
        let mut outcome = Outcome { pending_calls: self.pending_calls.clone(), ..Outcome::undelivered(disposition) };
        let Some(start) = self.log.iter().position(|logged| logged.is_message(id)).or(id.is_none().then_some(0)) else {
            let Ending { stop, error, .. } = self.ending.clone();
            let is_queued = self.is_queued(id) || error.as_ref().is_some_and(|error| error.code == ErrorCode::Closed);
            let stop = if is_queued || stop == OutcomeStop::Aborted { stop } else { OutcomeStop::Stop };
            return conclude(outcome, None, Ending { stop, error: error.filter(|_| is_queued), output: None });
        };
        // A compaction just before the prompt that started the run is part of its cost.
        let prelude = self.log[..start].iter().filter(|logged| matches!(logged, Logged::Spent(_)));
        let mut ending = &self.ending;
        for logged in prelude.filter(|_| disposition == Disposition::Started).chain(&self.log[start..]) {
            if let Logged::Ended(own) = logged {
                ending = own;
                break;
            }
            outcome.messages.extend(logged.message().cloned());
            outcome.usage += logged.usage();
        }
        let reply = outcome.messages.iter().rfind(|message| message.as_assistant().is_some()).cloned();
        conclude(Outcome { delivered: true, ..outcome }, reply, ending.clone())
    }
}

impl Machine {
    /// After a compaction: lets go of the oldest of what it replaced, so that a run of any length takes bounded memory.
    /// The user's messages and each prompt's last reply stay, and so does all usage.
    pub(super) fn trim_log(&mut self) {
        let mut in_transcript = self.ledger.transcript.len() - 1;
        let activity = self.current();
        let (mut kept, mut bytes, mut has_reply, mut run_start) = (Vec::new(), 0, false, 0);
        for (at, logged) in std::mem::take(&mut activity.log).into_iter().enumerate().rev() {
            let stays = match &logged {
                Logged::Ended(_) => {
                    has_reply = false;
                    true
                }
                Logged::Message(message) => {
                    match in_transcript.checked_sub(1) {
                        Some(left) => in_transcript = left,
                        None => bytes += MESSAGE_BYTES + size::message_bytes(message),
                    }
                    let is_last_reply = message.as_assistant().is_some() && !std::mem::replace(&mut has_reply, true);
                    bytes <= SUMMARIZED_BYTES || is_last_reply || matches!(**message, Message::User(_))
                }
                _ => bytes <= SUMMARIZED_BYTES,
            };
            match kept.last_mut() {
                _ if stays => kept.push(logged),
                Some(Logged::Forgotten(usage)) => {
                    **usage += logged.usage();
                    continue;
                }
                _ => kept.push(Logged::Forgotten(Box::new(logged.usage()))),
            }
            run_start += usize::from(at < activity.run_start);
        }
        kept.reverse();
        (activity.log, activity.run_start) = (kept, run_start);
    }

    /// The outcome, as the ledger has it, of the message with that id or of the latest prompt.
    pub fn recorded_outcome(&self, id: Option<&str>, disposition: Disposition) -> Result<Outcome> {
        let outcome = Outcome { pending_calls: self.pending_calls(), ..Outcome::undelivered(disposition) };
        let waits = self.is_waiting() || !self.child_calls.is_empty();
        let Some(mut answer) = self.ledger.answers.answer(id) else {
            let is_held = waits && id.is_none_or(|id| self.ledger.queues.get(id).is_some());
            return Ok(Outcome {
                stop_reason: if is_held { OutcomeStop::Waiting } else { OutcomeStop::Stop },
                ..outcome
            });
        };
        let is_final = id.is_some_and(|id| self.ledger.answers.is_final(id));
        answer.ending.stop = match answer.ending.stop {
            OutcomeStop::Aborted if !is_final && self.ledger.answers.ending.is_none() && waits => OutcomeStop::Waiting,
            OutcomeStop::Waiting if is_final => OutcomeStop::Aborted,
            stop => stop,
        };
        let transcript = &self.ledger.transcript;
        let from = transcript.partition_point(|entry| entry.ordinal < answer.ordinals.start);
        let entries = transcript[from..].iter().take_while(|entry| entry.ordinal < answer.ordinals.end);
        let messages =
            entries.map(|entry| &entry.message).filter(|message| !matches!(***message, Message::CompactionSummary(_)));
        let outcome =
            Outcome { delivered: true, messages: messages.cloned().collect(), usage: answer.usage, ..outcome };
        conclude(outcome, answer.reply, answer.ending)
    }
}

fn conclude(mut outcome: Outcome, reply: Option<Arc<Message>>, ending: Ending) -> Result<Outcome> {
    let reply = reply.as_deref().and_then(Message::as_assistant);
    outcome.text = reply.map(|reply| reply.text()).unwrap_or_default();
    outcome.output = ending.output.map(|[value]| value);
    outcome.stop_reason = match (&ending.error, ending.stop) {
        (Some(error), _) if error.code == ErrorCode::OutputLimit => OutcomeStop::Length,
        (Some(_), _) => OutcomeStop::Error,
        (None, OutcomeStop::Stop) if reply.is_some_and(|reply| reply.stop_reason == StopReason::Length) => {
            OutcomeStop::Length
        }
        (None, stop) => stop,
    };
    match ending.error {
        Some(error) => Err(Error { outcome: Some(Box::new(outcome)), ..error }),
        None => Ok(outcome),
    }
}
