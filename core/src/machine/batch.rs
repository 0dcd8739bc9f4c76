//! Which calls are taken up, and when: side by side or in order, and never past one that waits in a sequential batch.

use super::ledger::{CallState, OpenCall};
use super::turn_loop::Step;
use super::{Gate, Inputs, Machine, Progress};
use crate::store::Change;

impl Machine {
    /// Does the next thing that any call is ready for.
    pub(super) fn advance_calls(&mut self, inputs: &Inputs) -> Progress {
        if let Some(id) = self.next_call().filter(|_| self.gate != Gate::Draining) {
            self.take_up(id, inputs);
            return Progress::Made;
        }
        for at in 0..self.active.len() {
            match self.advance_call(at, inputs) {
                Progress::None => {}
                progress => return progress,
            }
        }
        Progress::None
    }

    fn next_call(&mut self) -> Option<String> {
        let activity = self.activities.front()?;
        // A detached call is idle only after a restart or while its child waits. It needs its tool to go on.
        let mut detached = self.ledger.calls.detached().iter().filter(|_| activity.has_tools || !activity.may_go_on());
        let is_idle = |(id, open): &(&String, &OpenCall)| {
            !open.state.has_result() && !open.state.waits() && !self.active.contains_key(*id)
        };
        if let Some((id, _)) = detached.find(is_idle) {
            return Some(id.clone());
        }
        if self.awaiting || !matches!(self.step, Step::Calls) {
            return None;
        }
        let width = if self.turn.sequential { 1 } else { self.policy.limits.concurrent_calls };
        if self.active.values().filter(|call| !call.is_detached()).count() >= width {
            return None;
        }
        let (cursor, is_ready) = self.first_ready(self.turn.cursor, self.turn.sequential);
        self.turn.cursor = cursor;
        self.ledger.calls.batch().get_index(cursor).filter(|_| is_ready).map(|(id, _)| id.clone())
    }

    /// Where in the batch a search from `from` ends, and whether the call there can be taken up.
    fn first_ready(&self, from: usize, sequential: bool) -> (usize, bool) {
        let calls = &self.ledger.calls;
        // An abort that leaves some calls waiting also leaves those that have yet to run, for when the work goes on.
        let is_paused = calls.has_waits() && !self.may_go_on();
        for (at, (id, open)) in calls.batch().iter().enumerate().skip(from) {
            let is_held = open.state.waits()
                || is_paused && matches!(open.state, CallState::Proposed | CallState::Started { idempotent: true });
            match () {
                () if open.state.has_result() || self.active.contains_key(id) => {}
                () if !is_held => return (at, true),
                () if sequential => return (at, false),
                () => {}
            }
        }
        (calls.batch().len(), false)
    }

    pub(super) fn is_sequential(&self, inputs: &Inputs) -> bool {
        let tool = |open: &OpenCall| inputs.tools.get(&open.call().name);
        self.ledger.calls.batch().values().filter_map(tool).any(|tool| tool.sequential)
    }

    pub(super) fn batch_can_go_on(&self, inputs: &Inputs) -> bool {
        self.ledger.calls.unfinished() == 0 || self.first_ready(0, self.is_sequential(inputs)).1
    }

    pub(super) fn has_calls_in_foreground(&self) -> bool {
        self.active.values().any(|call| !call.is_detached())
    }

    /// Once every call has its result, they enter the transcript in call order.
    pub(super) fn next_result(&mut self) -> Option<Change> {
        let may_enter = self.ledger.calls.unfinished() == 0 && !self.current().store_failed;
        match &self.ledger.calls.next_to_enter().filter(|_| may_enter)?.state {
            CallState::Done(result) => Some(self.append(result.clone())),
            _ => None,
        }
    }
}
