//! Calls that wait: their answers, and what refuses them.

use super::call::STEERED;
use super::ledger::{CallState, OpenCall};
use super::turn_loop::Step;
use super::{Admitted, Gate, Machine, Proposal, Refusal};
use crate::store::{Change, SentAs};
use crate::vocabulary::{
    CallAnswer, Error, ErrorCode, Event, Limits, Origin, PendingCall, PendingKind, QueueName, Result, ToolOutput,
    WhenWaiting,
};

impl Machine {
    /// The session's own, then its descendants'.
    pub fn pending_calls(&self) -> Vec<PendingCall> {
        let own = self.ledger.calls.batch().values().filter_map(OpenCall::pending);
        own.chain(self.child_calls.iter().map(|child| child.call.clone())).collect()
    }

    /// Whether the session's own work cannot end without an answer.
    pub fn is_waiting(&self) -> bool {
        let calls = &self.ledger.calls;
        calls.has_waits() || calls.detached().values().any(|open| open.state.waits())
    }

    /// The first answer wins. The work goes on at once, in the run under way or in a new one.
    pub fn resolve_call(&self, id: &str, answer: CallAnswer, origin: Option<Origin>) -> Result<Proposal<Admitted>> {
        self.check_startable()?;
        let Some((at, _, OpenCall { state: CallState::Waiting { kind, .. }, .. })) =
            self.ledger.calls.batch().get_full(id)
        else {
            let why = "it was answered or refused, or never waited";
            return Err(Error::new(ErrorCode::NotWaiting, format!("the call {id:.64} is not waiting: {why}")));
        };
        check_answer(id, *kind, &answer, &self.policy.limits)?;
        let tool_call_id = id.to_owned();
        Ok(Proposal::new(Some(Change::Answer { id: id.into(), answer }), move |machine| {
            machine.events.push(Event::ToolCallResolved { tool_call_id });
            machine.turn.cursor = machine.turn.cursor.min(at);
            machine.go_on(origin);
            machine.next_settlement()
        }))
    }

    /// The change that refuses the calls which wait, and those behind them, if anything calls for that.
    pub(super) fn next_refusal(&mut self) -> Option<Change> {
        let refusal = self.refuse_waits.take().or_else(|| self.overdue_refusal())?;
        let calls = &self.ledger.calls;
        let detached = calls.detached().iter().filter(|_| refusal == Refusal::Aborted);
        let batch = calls.batch().iter().filter(|_| calls.has_waits());
        let refusable = |(id, open): &(&String, &OpenCall)| {
            open.state.waits() || open.state == CallState::Proposed && !self.active.contains_key(*id)
        };
        let ids: Vec<_> = batch.chain(detached).filter(refusable).map(|(id, _)| id.clone()).collect();
        let reason = match refusal {
            Refusal::Aborted => "The run was aborted while this call waited; it was not run.",
            Refusal::Steered => STEERED,
            Refusal::Prompted => "The user wrote a new message instead of answering this call; it was not run.",
        };
        if ids.is_empty() {
            return None;
        }
        self.turn.cursor = 0;
        Some(Change::Refuse { ids, reason: reason.into() })
    }

    /// For a call that began to wait after the message had come.
    fn overdue_refusal(&self) -> Option<Refusal> {
        if !self.ledger.calls.has_waits() || !self.may_go_on() || self.gate != Gate::Open {
            return None;
        }
        if !self.hurried.is_empty() {
            return Some(Refusal::Steered);
        }
        let would_settle = matches!(self.step, Step::BeforeTurn | Step::Decide) && !self.has_calls_ready();
        let mut steering = self.activities[0].prompt.iter().chain(self.ledger.queues.shown(QueueName::Steering));
        let is_prompted =
            || steering.any(|message| matches!(message.sent_as, Some(SentAs::Prompt | SentAs::Correction)));
        (would_settle && self.policy.when_waiting == WhenWaiting::Deny).then(is_prompted)?.then_some(Refusal::Prompted)
    }

    /// Whether an answer has come that the loop has yet to act on.
    fn has_calls_ready(&self) -> bool {
        let is_answered = |open: &OpenCall| match open.state {
            CallState::Proposed => open.approved,
            CallState::Answered(_) | CallState::Started { .. } => true,
            _ => false,
        };
        self.ledger.calls.batch().values().any(is_answered)
    }

    pub(super) fn announce_resolved(&mut self, id: &str) {
        if matches!(self.ledger.calls.get(id), Some(OpenCall { state: CallState::Waiting { .. }, .. })) {
            self.events.push(Event::ToolCallResolved { tool_call_id: id.into() });
        }
    }
}

/// Whether the answer can end that kind of wait.
pub(crate) fn check_answer(id: &str, kind: PendingKind, answer: &CallAnswer, limits: &Limits) -> Result<()> {
    let checked = match (kind, answer) {
        (PendingKind::Result, CallAnswer::Result(result)) => {
            limits.check_result(&ToolOutput::from_value(result.clone()))
        }
        _ if kind == answer.kind() => Ok(()),
        (PendingKind::Approval, _) => Err(format!("the call {id} waits for approval: answer with `approve`")),
        (PendingKind::Result, _) => Err(format!("the call {id} waits for its result: answer with `result` or `error`")),
    };
    checked.map_err(|why| Error::new(ErrorCode::InvalidInput, why))
}
