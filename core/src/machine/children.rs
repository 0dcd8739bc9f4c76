//! A session as a parent, whose calls wait for its children, and as a child, whose work a supervisor manages.

use std::collections::HashSet;

use super::activity::Expected;
use super::ledger::CallState;
use super::{Admitted, Machine, Proposal};
use crate::store::{Change, ChildCall};
use crate::tool::OutputSpec;
use crate::vocabulary::{Disposition, Error, ErrorCode, Event, Notice, Origin, Result};

impl Machine {
    /// Runs a call again, with the same id, because the child that it waited for has stopped waiting.
    pub fn rejoin_call(&mut self, id: &str, origin: Option<Origin>) -> Result<Proposal<()>> {
        self.check_startable()?;
        if self.rejoin_active(id) {
            return Ok(Proposal::new(None, |_| ()));
        }
        if self.ledger.calls.get(id).is_none_or(|open| open.state != CallState::Suspended) {
            return Err(Error::new(ErrorCode::NotWaiting, format!("the call {id:.64} is not waiting for a child")));
        }
        let id = id.to_owned();
        Ok(Proposal::new(Some(Change::Start { id: id.clone(), idempotent: true }), move |machine| {
            machine.rejoining.insert(id);
            machine.turn.cursor = 0;
            machine.go_on(origin).is_agent = true;
        }))
    }

    /// Whether the call may still give a result of its own.
    pub fn is_call_open(&self, id: &str) -> bool {
        let is_open = |state: &CallState| !state.has_result() && !matches!(state, CallState::Refused(_));
        self.ledger.calls.get(id).is_some_and(|open| is_open(&open.state))
    }

    pub fn is_child_call(&self, id: &str) -> bool {
        self.child_calls.iter().any(|child| child.call.tool_call_id == id)
    }

    /// Shows the waiting calls of the session's descendants, and announces those that came or went.
    pub fn set_child_calls(&mut self, mut calls: Vec<ChildCall>) {
        calls.retain(|child| child.via.as_ref().is_none_or(|via| self.is_call_open(via)));
        let [old, new] = [&self.child_calls, &calls].map(|calls| calls.iter().map(|child| &child.call));
        let [old_ids, new_ids] =
            [old.clone(), new.clone()].map(|calls| calls.map(|call| &call.tool_call_id).collect::<HashSet<_>>());
        let gone = old.filter(|call| !new_ids.contains(&call.tool_call_id));
        self.events.extend(gone.map(|call| Event::ToolCallResolved { tool_call_id: call.tool_call_id.clone() }));
        self.events
            .extend(new.filter(|call| !old_ids.contains(&call.tool_call_id)).cloned().map(Event::ToolCallWaiting));
        self.child_calls = calls;
    }

    /// Some calls have been refused, and with them whatever their children waited for.
    pub(super) fn leave_children(&mut self) {
        self.has_left_child = true;
        self.set_child_calls(self.child_calls.clone());
    }

    /// As [`Self::notify`], under an id that is accepted once, and past the queue limits if it must be.
    pub fn notify_once(&mut self, id: &str, notice: Notice, origin: Option<Origin>) -> Result<Proposal<()>> {
        if self.ledger.answers.disposition(id).is_some() {
            return Ok(Proposal::new(None, |_| ()));
        }
        let propose = |notice| self.propose_notice(id.into(), Some(Disposition::Queued), notice, origin.clone());
        propose(notice.clone()).or_else(|_| propose(Notice { urgent: true, ..notice }))
    }

    /// Joins the work under way, or goes on with what a crash cut off or what is queued. Otherwise the last outcome stands.
    ///
    /// `output` is asked for again, since the host's check of it is not stored, and each answer of a child needs one.
    pub fn go_on_as_child(&mut self, output: Option<OutputSpec>, origin: Option<Origin>) -> Result<Admitted> {
        self.check_open()?;
        match (&mut self.expected, output) {
            (Some(expected), Some(spec)) => expected.spec = spec,
            (expected, spec) => *expected = expected.take().or(spec.map(Expected::new)),
        }
        if !self.is_busy() {
            self.origin.clone_from(&origin);
            if !self.recover()? && (self.ledger.calls.has_any() || self.ledger.queues.len() > 0) {
                return self.resume(origin);
            }
        }
        Ok(self.next_settlement())
    }

    /// The texts of the user's queued messages, but for the one with that id.
    pub fn queued_texts(&self, except: &str) -> Vec<String> {
        let own = self.ledger.queues.all().filter(|message| message.notice.is_none() && *message.id != *except);
        own.map(|message| message.text.to_string()).collect()
    }

    /// Empties the queues, of notices too. Their ids can be accepted anew.
    pub fn drop_queued(&self) -> Result<Proposal<()>> {
        self.check_open()?;
        let ids: Vec<_> = self.ledger.queues.all().map(|message| message.id.clone()).collect();
        let change = (!ids.is_empty()).then(|| Change::Remove { ids: ids.clone(), forget: true });
        Ok(Proposal::new(change, move |machine| machine.removed(&ids, !ids.is_empty())))
    }
}
