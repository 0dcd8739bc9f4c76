//! A turn's request, and what its reply means for the run.

use std::sync::Arc;

use super::draft::Draft;
use super::{Inputs, LoopEffect, Machine, Report};
use crate::model::{Delta, Failure, ModelInfo, Stop};
use crate::store::Change;
use crate::vocabulary::{Error, ErrorCode, Event, Message, StopReason};

impl Machine {
    pub(super) fn request(&mut self) -> LoopEffect {
        let activity = self.current();
        let (turn, cut) = (activity.turns + 1, activity.signal.abort.child_token());
        self.turn.cut = Some(cut.clone());
        LoopEffect::Request { turn, cut }
    }

    /// What the model is to see, unless the request must not be made.
    pub fn request_messages(&mut self) -> Option<Arc<Vec<Arc<Message>>>> {
        self.view.follow(&self.ledger.transcript);
        let is_wanted = self.may_go_on() && self.turn.cut.as_ref().is_some_and(|cut| !cut.is_cancelled());
        is_wanted.then(|| self.view.messages.clone())
    }

    /// Opens the reply. With `may_call` false, the request told the model to call no tool.
    pub fn begin_reply(&mut self, model: &ModelInfo, may_call: bool) {
        if self.turn.cut.is_some() && self.is_busy() {
            let draft = Draft::new(model, self.fresh_id(), self.now, may_call);
            self.events.push(Event::MessageStart { message: Arc::new(Message::Assistant(draft.message.clone())) });
            self.draft = Some(Box::new(draft));
        }
    }

    pub fn add_delta(&mut self, delta: Delta) -> Result<(), Failure> {
        let Some(draft) = &mut self.draft else { return Ok(()) };
        let delta = match delta {
            Delta::Call { id, name } => Delta::Call { id: self.ledger.call_ids.claim(id, &mut self.rng), name },
            delta => delta,
        };
        draft.add(delta, &mut self.events);
        let limit = self.policy.limits.reply_bytes;
        if draft.bytes > limit {
            draft.stop = None;
            return Err(Error::limit("the size of the reply", "replyBytes", limit).into());
        }
        Ok(())
    }

    /// A reply is complete only if it gave a stop reason.
    pub(super) fn finish_reply(&mut self, inputs: &Inputs) -> (Change, Arc<Message>) {
        if self.draft.is_none() {
            self.begin_reply(inputs.models[self.model].info(), false);
        }
        let mut draft = *self.draft.take().expect("the reply has begun");
        let mut faults = draft.finish(&mut self.events);
        let was_cut = self.turn.cut.take().is_some_and(|cut| cut.is_cancelled());
        let mut failure =
            if let Some(Report::Streamed(Err(failure))) = self.report.take() { Some(failure) } else { None };
        let has_calls = !faults.is_empty();
        if draft.stop == Some(Stop::Done) && !has_calls && draft.is_blank() && self.user_awaits_answer() {
            (draft.stop, failure) = (None, Some(Failure::transient(ErrorCode::Provider, "the model's reply is empty")));
        }
        let (mut reply, activity) = (draft.message, self.current());
        reply.stop_reason = match draft.stop {
            _ if activity.failure.is_some() => StopReason::Error,
            Some(Stop::Length) => StopReason::Length,
            Some(_) if has_calls => StopReason::ToolUse,
            Some(_) => StopReason::Stop,
            None if was_cut => StopReason::Aborted,
            None => {
                activity.failure = Some(failure.unwrap_or_else(Failure::ended_early));
                StopReason::Error
            }
        };
        reply.cut_by_steer = reply.stop_reason == StopReason::Aborted && activity.abort.is_none();
        reply.error_message = activity.failure.as_ref().map(|failure| failure.error.to_string());
        if reply.stop_reason == StopReason::Length {
            faults.fill(Some("The reply hit the output limit, so this call may be incomplete and was not run.".into()));
            if !has_calls && reply.text().trim().is_empty() {
                let why = "the model reached its output limit before it wrote any text; raise maxTokens";
                activity.failure = Some(Error::new(ErrorCode::OutputLimit, why).into());
            }
        }
        activity.reply_owed =
            reply.cut_by_steer || reply.is_complete() && (has_calls || draft.stop == Some(Stop::Pause));
        for (call, fault) in reply.calls().zip(&mut faults) {
            if !draft.may_call || inputs.tools.get(&call.name).is_none() {
                *fault = Some(format!("There is no tool named {:.100}.", call.name));
            }
        }
        let proposed = Some(faults).filter(|_| has_calls && reply.is_complete());
        let message = Arc::new(Message::Assistant(reply));
        (Change::Append { entry: self.fresh_id(), message: message.clone(), proposed }, message)
    }

    /// After nothing but tool results and notices, a model may rightly have nothing to add.
    fn user_awaits_answer(&self) -> bool {
        let latest_first = self.ledger.transcript.iter().rev().map(|entry| &*entry.message);
        let mut unanswered =
            latest_first.take_while(|message| !message.as_assistant().is_some_and(|reply| reply.is_complete()));
        unanswered.any(|message| matches!(message, Message::User(_)))
    }

    pub(super) fn end_reply(&mut self, mut message: Arc<Message>, inputs: &Inputs) {
        if let Some(error) = self.refusal.take()
            && let Message::Assistant(lost) = Arc::make_mut(&mut message)
        {
            (lost.stop_reason, lost.error_message) = (StopReason::Error, Some(error.to_string()));
        }
        self.events.push(Event::MessageEnd { message: message.clone() });
        if message.as_assistant().is_some_and(|reply| reply.is_complete()) {
            let activity = self.current();
            (activity.turns, activity.recovered_from_overflow) = (activity.turns + 1, false);
            if let attempt @ 1.. = std::mem::take(&mut activity.retries) {
                self.events.push(Event::AutoRetryEnd { success: true, attempt, final_error: None });
            }
            self.pause.count_turn();
        }
        (self.turn.reply, self.turn.sequential) = (Some(message), self.is_sequential(inputs));
    }
}
