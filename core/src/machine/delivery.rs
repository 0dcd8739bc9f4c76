//! Which messages enter the conversation at the start of a turn, and whose answer the turn then belongs to.

use std::sync::Arc;

use super::activity::Expected;
use super::outcome::Logged;
use super::{Inputs, Machine};
use crate::store::{Change, Ending, Queued, SentAs};
use crate::tool::OutputSpec;
use crate::vocabulary::{Content, CustomMessage, Event, Message, OutcomeStop, QueueMode, QueueName, UserMessage};

/// Where a message that is entering came from.
pub(super) struct Delivered {
    /// `None` for the prompt that started the run, and for a detached call's result.
    queue: Option<QueueName>,
    opens: bool,
    output: Option<OutputSpec>,
}

impl Machine {
    /// A prompt that was `started` gets its turn even when the run is already aborted, so it reaches the transcript.
    pub(super) fn wants_turn(&self, inputs: &Inputs) -> bool {
        let Some(activity) = self.activities.front() else { return false };
        if self.ledger.calls.is_open() {
            return !activity.store_failed && activity.failure.is_none() && self.batch_can_go_on(inputs);
        }
        // After an abort, notices alone are no reason to go on.
        let has_message = if activity.cut_short {
            self.ledger.queues.pending() > 0 && self.next_queue(false, false).is_some()
        } else {
            self.ledger.calls.late_result().is_some() || self.next_queue(false, false).is_some()
        };
        activity.prompt.is_some() && !activity.store_failed
            || activity.may_go_on() && (activity.reply_owed || has_message)
    }

    /// The queue whose first message enters next, after what this turn has taken.
    fn next_queue(&self, took_steering: bool, took_follow_up: bool) -> Option<QueueName> {
        let (queues, activity) = (&self.ledger.queues, self.activities.front()?);
        let takes_all = |queue| queues.mode(queue) == QueueMode::All;
        if queues.front(QueueName::Steering).is_some() && !took_follow_up {
            let has_room = !took_steering || takes_all(QueueName::Steering) || !self.hurried.is_empty();
            return has_room.then_some(QueueName::Steering);
        }
        let is_free = !activity.reply_owed && self.ledger.calls.detached().is_empty();
        let has_room = if took_follow_up { takes_all(QueueName::FollowUp) } else { is_free };
        (has_room && queues.front(QueueName::FollowUp).is_some()).then_some(QueueName::FollowUp)
    }

    /// The message that the coming turn would take first.
    pub(super) fn next_message(&self) -> Option<&Queued> {
        let prompt = self.activities.front()?.prompt.as_ref();
        prompt.or_else(|| self.ledger.queues.front(self.next_queue(false, false)?))
    }

    /// How much the next delivery would copy.
    pub fn next_message_bytes(&self) -> usize {
        self.next_message().map_or(0, |message| message.text.len() + message.attachment_bytes())
    }

    pub(super) fn next_message_opens(&self) -> bool {
        self.ledger.calls.late_result().is_none() && self.next_message().is_some_and(|message| self.opens(message))
    }

    /// Whether the work from this message on is its own, and no longer the last prompt's.
    fn opens(&self, message: &Queued) -> bool {
        let Some(activity) = self.activities.front() else { return false };
        let starts = activity.prompt.as_ref().is_some_and(|prompt| prompt.id == message.id);
        let is_unfinished = activity.reply_owed || !self.ledger.calls.detached().is_empty();
        starts || message.sent_as == Some(SentAs::Prompt) && (!is_unfinished || message.output.is_some())
    }

    /// The change that brings in this turn's next message. Each leaves its queue and enters in one step.
    pub(super) fn next_delivery(&mut self) -> Option<Change> {
        let activity = self.activities.front().filter(|activity| !activity.store_failed)?;
        if let Some(notice) = self.ledger.calls.late_result().cloned() {
            return Some(self.append(notice));
        }
        let queue = || self.next_queue(self.turn.took_steering, self.turn.took_follow_up).filter(|_| self.may_go_on());
        let next = activity.prompt.as_ref().or_else(|| self.ledger.queues.front(queue()?))?;
        if self.opens(next)
            && self.needs_ending()
            && self.ledger.answers.ending.is_none()
            && !self.ledger.transcript.is_empty()
        {
            return Some(Change::End(self.last_prompts_ending()));
        }
        let Queued { id, text, images, documents, notice, .. } = next.clone();
        let text = (!text.trim().is_empty()).then(|| Content::text(&*text));
        let attachments = images.into_iter().map(Content::Image).chain(documents.into_iter().map(Content::Document));
        let (id, content, timestamp) = (Some(id.to_string()), text.into_iter().chain(attachments).collect(), self.now);
        Some(self.append(Arc::new(match notice {
            None => Message::User(UserMessage { id, content, timestamp }),
            Some(custom_type) => {
                Message::Custom(CustomMessage { id, custom_type, content, display: false, details: None, timestamp })
            }
        })))
    }

    fn last_prompts_ending(&self) -> Ending {
        let activity = &self.activities[0];
        if activity.prompt.is_some() || activity.log.is_empty() {
            return self.ledger.answers.apparent_ending();
        }
        let stop = if activity.prompt_aborted { OutcomeStop::Aborted } else { OutcomeStop::Stop };
        Ending { stop, error: None, output: self.output() }
    }

    /// Looks at a message just before the ledger takes it. `None` unless it is one that the model should answer.
    pub(super) fn take_delivered(&mut self, message: &Message) -> Option<Delivered> {
        let id = message.id().filter(|_| matches!(message, Message::User(_) | Message::Custom(_)))?;
        let started = self.activities.front()?.prompt.as_ref().filter(|prompt| *prompt.id == *id);
        let queue = self.ledger.queues.queue_of(id);
        let Some(queued) = started.or_else(|| self.ledger.queues.get(id)) else {
            let is_late = self.ledger.calls.late_result().is_some_and(|notice| notice.id() == Some(id));
            return is_late.then_some(Delivered { queue: None, opens: false, output: None });
        };
        let (opens, schema) = (self.opens(queued), queued.output.clone());
        if opens && self.activities[0].log.iter().any(|logged| logged.message().is_some()) {
            let ending = self.last_prompts_ending();
            self.current().log.push(Logged::Ended(Box::new(ending)));
        }
        if let Some(prompt) = self.current().prompt.take_if(|prompt| *prompt.id == *id) {
            // The ledger reads how it was sent as it leaves the queue.
            self.ledger.queues.insert(prompt, QueueName::Steering, None);
        }
        let sender = self.senders.remove(id);
        let (origin, output) = sender.map_or((self.origin.clone(), None), |sender| (sender.origin, sender.output));
        if opens {
            self.origin = origin;
        }
        Some(Delivered { queue, opens, output: output.or_else(|| schema?.spec()) })
    }

    /// A message has entered the transcript during an activity.
    pub(super) fn entered(&mut self, message: &Arc<Message>, delivered: Option<Delivered>) {
        match &**message {
            // A reply is announced as it streams.
            Message::Assistant(_) => return,
            Message::ToolResult(_) => self.turn.results.push(message.clone()),
            _ => {}
        }
        self.latest_queue = delivered.as_ref().and_then(|delivered| delivered.queue);
        if let Some(Delivered { queue, opens, output }) = delivered {
            let from_user = matches!(**message, Message::User(_));
            let activity = self.current();
            activity.reply_owed |= !activity.concluded && (queue.is_some() || from_user || activity.may_go_on());
            activity.prompt_aborted &= !from_user || activity.abort.is_some();
            if opens {
                (activity.turns, activity.invalid_turns) = (0, 0);
                (self.model, self.expected) = (0, output.map(Expected::new));
            } else if let Some(expected) = self.expected.as_mut().filter(|_| from_user || queue.is_none()) {
                (expected.value, expected.mismatches) = (None, 0);
            }
            self.turn.took_steering |= queue == Some(QueueName::Steering);
            self.turn.took_follow_up |= queue == Some(QueueName::FollowUp);
            self.hurried.retain(|id| Some(&**id) != message.id());
            if queue.is_some() && from_user {
                self.announce_queues();
            }
        }
        self.events.push(Event::MessageStart { message: message.clone() });
        self.events.push(Event::MessageEnd { message: message.clone() });
    }

    /// A prompt that could not be delivered goes where the store already has it.
    pub(super) fn requeue(&mut self, prompt: Queued) {
        let first = self.ledger.queues.front(QueueName::Steering).map(|first| first.id.clone());
        self.ledger.queues.insert(prompt, QueueName::Steering, first.as_deref());
        self.announce_queues();
    }
}
