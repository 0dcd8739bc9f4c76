//! The steps of one turn: take messages, build the reply, record the results.

use std::sync::Arc;

use serde_json::Value;

use super::Machine;
use super::draft::Draft;
use crate::model::{Delta, Failure, ModelInfo, Stop};
use crate::store::{Change, Queued};
use crate::tool::OutputSpec;
use crate::vocabulary::ids::now_ms;
use crate::vocabulary::{
    Content, CustomMessage, Error, ErrorCode, Event, Message, QueueMode, QueueName, Result, RunningTool, StopReason,
    ToolCall, ToolOutput, UserMessage,
};

pub(crate) struct Reply {
    pub message: Arc<Message>,
    /// The calls to answer, each with the reason, if any, why it must not run.
    pub calls: Vec<(ToolCall, Option<String>)>,
}

impl Machine {
    /// A prompt that was `started` gets its turn even when the run is already aborted, so it reaches the transcript.
    pub fn wants_turn(&self) -> bool {
        self.activities
            .front()
            .is_some_and(|activity| activity.prompt.is_some() || activity.may_go_on() && self.has_work())
    }

    /// Takes this turn's messages off their queues and records them, as one step. False if there is no turn to take.
    pub fn begin_turn(&mut self) -> bool {
        if !self.wants_turn() {
            return false;
        }
        if let Some(limit) = self.policy.max_turns.filter(|&limit| self.current().turns >= limit) {
            self.fail(Error::new(ErrorCode::MaxTurns, format!("the agent needs more than {limit} turns (maxTurns)")));
            return false;
        }
        let activity = self.current();
        activity.turns += 1;
        activity.cut_short = activity.abort.is_some();
        self.events.push(Event::TurnStart);
        if let Err(error) = self.take_messages() {
            self.current().prompt.take().into_iter().for_each(|prompt| self.requeue(prompt));
            self.fail(error);
        }
        true
    }

    fn take_messages(&mut self) -> Result<()> {
        self.close_open_calls()?;
        if let Some(prompt) = self.current().prompt.clone() {
            self.deliver(prompt, false)?;
            self.current().prompt = None;
        }
        if self.current().may_go_on() {
            self.drain(QueueName::Steering)?;
            if !self.current().reply_owed {
                self.drain(QueueName::FollowUp)?;
            }
        }
        Ok(())
    }

    fn drain(&mut self, queue: QueueName) -> Result<()> {
        while let Some(message) = self.ledger.queues.front(queue).cloned() {
            self.deliver(message, true)?;
            if self.ledger.queues.mode(queue) == QueueMode::OneAtATime {
                break;
            }
        }
        Ok(())
    }

    fn deliver(&mut self, Queued { id, text, images, notice }: Queued, was_queued: bool) -> Result<()> {
        let text = (!text.trim().is_empty()).then(|| Content::text(&*text));
        let content = text.into_iter().chain(images.into_iter().map(Content::Image)).collect();
        let (id, timestamp, from_user) = (Some(id.to_string()), now_ms(), notice.is_none());
        let message = Arc::new(match notice {
            None => Message::User(UserMessage { id, content, timestamp }),
            Some(custom_type) => {
                Message::Custom(CustomMessage { id, custom_type, content, display: false, details: None, timestamp })
            }
        });
        self.record(&message)?;
        let activity = self.current();
        activity.reply_owed = true;
        if let Some(expected) = activity.expected.as_mut().filter(|_| from_user) {
            (expected.value, expected.mismatches) = (None, 0);
        }
        if was_queued && from_user {
            self.announce_queues();
        }
        self.announce(message);
        Ok(())
    }

    /// Opens the reply. Returns the messages to send, unless the run was aborted or has failed.
    pub fn begin_reply(&mut self, model: &ModelInfo) -> Option<Arc<Vec<Arc<Message>>>> {
        let draft = Draft::new(model);
        self.events.push(Event::MessageStart { message: Arc::new(Message::Assistant(draft.message.clone())) });
        self.draft = Some(draft);
        self.view.follow(&self.ledger.transcript);
        self.current().may_go_on().then(|| self.view.messages.clone())
    }

    pub fn add_delta(&mut self, delta: Delta) -> Result<(), Failure> {
        let Some(draft) = &mut self.draft else { return Ok(()) };
        draft.add(delta, &self.view.call_ids, &mut self.events);
        let limit = self.policy.limits.reply_bytes;
        if draft.bytes > limit {
            draft.stop = None;
            return Err(Error::limit("the size of the reply", "replyBytes", limit).into());
        }
        Ok(())
    }

    /// A reply is complete only if it gave a stop reason.
    pub fn end_reply(&mut self, streamed: Result<(), Failure>) -> Reply {
        let mut draft = self.draft.take().expect("a reply ends only after it began");
        let mut faults = draft.finish(&mut self.events);
        let (mut reply, activity) = (draft.message, self.current());
        let has_calls = !faults.is_empty();
        reply.stop_reason = match draft.stop {
            _ if activity.failure.is_some() => StopReason::Error,
            Some(Stop::Length) => StopReason::Length,
            Some(_) if has_calls => StopReason::ToolUse,
            Some(_) => StopReason::Stop,
            None if activity.abort.is_some() => StopReason::Aborted,
            None => {
                activity.failure = Some(streamed.err().unwrap_or_else(Failure::ended_early));
                StopReason::Error
            }
        };
        reply.error_message = activity.failure.as_ref().map(|failure| failure.error.to_string());
        if reply.stop_reason == StopReason::Length {
            faults.fill(Some("The reply hit the output limit, so this call may be incomplete and was not run.".into()));
            if !has_calls && reply.text().trim().is_empty() {
                let why = "the model reached its output limit before it wrote any text; raise maxTokens";
                activity.failure = Some(Error::new(ErrorCode::OutputLimit, why).into());
            }
        }
        activity.reply_owed = reply.is_complete() && (has_calls || draft.stop == Some(Stop::Pause));

        let mut message = Arc::new(Message::Assistant(reply));
        if let Err(error) = self.record(&message) {
            if let Message::Assistant(lost) = Arc::make_mut(&mut message) {
                (lost.stop_reason, lost.error_message) = (StopReason::Error, Some(error.to_string()));
            }
            self.fail(error);
        }
        self.events.push(Event::MessageEnd { message: message.clone() });
        let Some(reply) = message.as_assistant().filter(|reply| reply.is_complete()) else {
            return Reply { message, calls: Vec::new() };
        };
        self.current().recovered_from_overflow = false;
        if let attempt @ 1.. = std::mem::take(&mut self.current().retries) {
            self.events.push(Event::AutoRetryEnd { success: true, attempt, final_error: None });
        }
        self.calls_left = faults.len();
        Reply { calls: reply.calls().cloned().zip(faults).collect(), message }
    }

    /// Announces a call. False if it must not run, because the run is ending.
    pub fn begin_call(&mut self, call: &ToolCall) -> bool {
        let (tool_call_id, tool_name, args) = (call.id.clone(), call.name.clone(), Arc::new(call.arguments.clone()));
        let running = RunningTool { tool_call_id, tool_name, args, partial_result: None, detached: false };
        let RunningTool { tool_call_id, tool_name, args, .. } = running.clone();
        self.events.push(Event::ToolExecutionStart { tool_call_id, tool_name, args });
        self.running_tools.push(running);
        self.current().may_go_on()
    }

    pub fn update_call(&mut self, call_id: &str, output: ToolOutput) {
        let Some(running) = self.running_tools.iter_mut().find(|running| running.tool_call_id == call_id) else {
            return;
        };
        let partial_result = running.partial_result.insert(Arc::new(output)).clone();
        let RunningTool { tool_call_id, tool_name, args, .. } = running.clone();
        self.events.push(Event::ToolExecutionUpdate { tool_call_id, tool_name, args, partial_result });
    }

    /// Stores a result. The last one of the batch puts them all in the transcript, in call order.
    pub fn end_call(&mut self, call: &ToolCall, output: ToolOutput, duration_ms: Option<u64>) -> Arc<Message> {
        self.running_tools.retain(|running| running.tool_call_id != call.id);
        let message = Arc::new(Message::tool_result(call, output.clone()));
        let (tool_call_id, tool_name, is_error) = (call.id.clone(), call.name.clone(), output.is_error);
        let result = Arc::new(output);
        self.events.push(Event::ToolExecutionEnd {
            tool_call_id,
            tool_name,
            result,
            is_error,
            duration_ms,
            waiting: false,
        });
        // Held in memory even if the write fails, so that a later turn can still record what really happened.
        let change = Change::EarlyResult { message: message.clone() };
        self.ledger.apply(change.clone());
        self.calls_left -= 1;
        let stored = if self.calls_left > 0 { self.write(&change) } else { self.close_open_calls() };
        stored.unwrap_or_else(|error| self.fail(error));
        message
    }

    /// Gives each call of the last reply its result. One that has none was cut off by a crash.
    pub(super) fn close_open_calls(&mut self) -> Result<()> {
        for call in self.ledger.open_calls() {
            let message = self.ledger.early_results.get(&call.id).cloned().unwrap_or_else(|| {
                let why =
                    "The session stopped while this call was running. Its effect is unknown, and it was not run again.";
                Arc::new(Message::tool_result(&call, ToolOutput::error(why)))
            });
            self.record(&message)?;
            self.announce(message);
        }
        Ok(())
    }

    /// False if the turn ends the run.
    pub fn end_turn(&mut self, message: Arc<Message>, tool_results: Vec<Arc<Message>>) -> bool {
        self.events.push(Event::TurnEnd { message, tool_results });
        self.current().may_go_on()
    }

    /// Adds what the handlers of a boundary asked for. With nothing to answer, `go_on` is ignored.
    pub fn add_entries(&mut self, entries: Vec<Message>, go_on: bool) {
        if !self.current().may_go_on() {
            return;
        }
        for message in entries.into_iter().map(Arc::new) {
            match self.record(&message) {
                Ok(()) => self.announce(message),
                Err(error) => return self.fail(error),
            }
        }
        if go_on && self.awaits_reply() {
            self.current().reply_owed = true;
        }
    }

    pub fn expected_output(&self) -> Option<OutputSpec> {
        Some(self.activities.front()?.expected.as_ref()?.spec.clone())
    }

    /// Takes the model's answer to a prompt with an output type. `told` says that a result already explains a mismatch.
    pub fn judge_output(&mut self, answer: Result<Value, String>, told: bool) {
        let steered = self.ledger.queues.shown(QueueName::Steering).next().is_some();
        let activity = self.current();
        let may_go_on = activity.may_go_on();
        let Some(expected) = activity.expected.as_mut().filter(|_| may_go_on) else { return };
        match answer {
            Ok(value) => (expected.value, activity.reply_owed) = (Some(value), false),
            Err(_) if steered || (expected.value.is_some() && !told) => {}
            Err(why) if expected.mismatches >= expected.spec.retries => {
                let message = format!("no valid output after {} tries: {why}", expected.mismatches + 1);
                self.fail(Error::new(ErrorCode::InvalidOutput, message));
            }
            Err(why) => {
                expected.mismatches += 1;
                if !told {
                    let reminder = format!("{why}\nHand in your answer by calling the {} tool.", OutputSpec::TOOL);
                    self.add_entries(vec![Message::custom("output", reminder)], true);
                }
            }
        }
    }
}
