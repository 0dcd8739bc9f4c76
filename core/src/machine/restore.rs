//! What a session that is opened again makes of the work that was cut off.

use super::call::UNKNOWN;
use super::ledger::{CallState, OpenCall};
use super::{AbortMode, Gate, Machine};
use crate::store::{Change, Work};
use crate::vocabulary::{Message, OutcomeStop, QueueName, Result, ToolOutput, json};

const NEVER_STARTED: &str = "The session stopped before this call started; it was not run.";

impl Machine {
    /// Looks again for calls without a result, after history was added from elsewhere.
    pub fn repair(&mut self) {
        self.gate = Gate::Restoring;
    }

    /// Gives a result to each call that cannot go on, so that the transcript is whole before anything runs.
    pub(super) fn next_repair(&mut self) -> Option<Change> {
        if self.gate != Gate::Restoring {
            return None;
        }
        let calls = &self.ledger.calls;
        let is_lost = |open: &&OpenCall| open.state == CallState::Started { idempotent: false };
        if let Some(call) = calls.detached().values().find(is_lost).map(|open| open.call().clone()) {
            return Some(Change::LateResult {
                message: self.late_notice(&call, ToolOutput::error(UNKNOWN)),
                id: call.id,
            });
        }
        let message = match (calls.next_to_enter().filter(|_| !self.batch_survives()), calls.late_result()) {
            (Some(OpenCall { state: CallState::Done(result), .. }), _) | (None, Some(result)) => result.clone(),
            (Some(open), _) => {
                let why = match &open.state {
                    CallState::Proposed => NEVER_STARTED,
                    CallState::Invalid(why) | CallState::Refused(why) => why,
                    _ => UNKNOWN,
                };
                self.stamp(Message::tool_result(open.call(), ToolOutput::error(why)))
            }
            (None, None) => {
                self.gate = Gate::Open;
                return None;
            }
        };
        Some(self.append(message))
    }

    /// Whether some call of the batch waits, has its answer, or may run again.
    fn batch_survives(&self) -> bool {
        let batch = || self.ledger.calls.batch().values();
        let is_in_order = self.ledger.work == Work::HandedOver
            && batch().all(|open| open.state != CallState::Started { idempotent: false });
        batch().any(|open| match open.state {
            CallState::Proposed => open.approved || is_in_order,
            CallState::Waiting { .. } | CallState::Suspended | CallState::Answered(_) => true,
            CallState::Started { idempotent } => idempotent,
            _ => false,
        })
    }

    /// Goes on with the work that was under way when the last worker left. False if there was none.
    pub fn recover(&mut self) -> Result<bool> {
        self.check_idle()?;
        match self.ledger.work {
            Work::Idle => return Ok(false),
            Work::Running | Work::HandedOver => {
                // If the last prompt's work had ended, the run was for what is queued.
                let had_ended =
                    self.ledger.answers.ending.as_ref().is_some_and(|ending| ending.stop == OutcomeStop::Stop);
                let reply_owed = !had_ended && self.is_reply_owed();
                self.go_on(None).reply_owed = reply_owed;
            }
            Work::Aborting => {
                self.go_on(None);
                self.abort(AbortMode::Continue);
            }
        }
        Ok(true)
    }

    /// Changes that rebuild the session as it stands, without the past that it no longer needs.
    pub fn checkpoint(&self) -> Vec<Change> {
        let mut changes = vec![Change::Checkpoint { state: json::to_value(&self.ledger) }];
        let mut first = self.ledger.queues.front(QueueName::Steering).map(|first| first.id.clone());
        for prompt in self.activities.iter().rev().filter_map(|activity| activity.prompt.clone()) {
            let before = first.replace(prompt.id.clone());
            changes.push(Change::Accept { message: prompt, queue: QueueName::Steering, before, receipt: None });
        }
        changes
    }
}
