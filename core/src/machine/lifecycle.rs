//! The ways in which work is stopped: an abort, a close, a new conversation, a hand-over and a collapse.

use std::sync::Arc;

use super::activity::{AbortMode, AbortSignal, Plan};
use super::admission::busy;
use super::{Gate, Machine, Refusal, Step};
use crate::store::{Change, Work};
use crate::vocabulary::{Error, ErrorCode, QueueName, Result};

impl Machine {
    pub fn check_open(&self) -> Result<()> {
        match self.gate {
            Gate::Closed | Gate::Draining => Err(Error::new(ErrorCode::Closed, "the session is closed")),
            _ => Ok(()),
        }
    }

    pub(super) fn check_startable(&self) -> Result<()> {
        self.check_open()?;
        if self.gate == Gate::Restarting { Err(busy("it is starting a new conversation")) } else { Ok(()) }
    }

    /// Stops the latest work that was accepted; all before it is already ending. Only `keep` spares the calls that wait.
    pub fn abort(&mut self, mode: AbortMode) -> Option<Arc<AbortSignal>> {
        if mode == AbortMode::Continue && self.gate == Gate::Open && self.ledger.calls.has_any() {
            self.refuse_waits = Some(Refusal::Aborted);
            match self.activities.back_mut() {
                Some(last) if last.plan != Plan::Fail => last.concluded = false,
                _ if self.active.is_empty() => _ = self.go_on(None),
                _ => {}
            }
        }
        let activity = self.activities.back_mut()?;
        activity.stop(mode);
        Some(activity.signal.clone())
    }

    /// Ends a back-off, and settles with the failure that caused it.
    pub fn abort_retry(&mut self) {
        if let Some(activity) = self.activities.front_mut()
            && (activity.back_off.is_some() || matches!(activity.plan, Plan::BackOff(_)))
        {
            activity.plan = Plan::Fail;
            activity.back_off.take().inspect(|wait| wait.cancel());
        }
    }

    /// Refuses all further input, and stops the run.
    pub fn close(&mut self) {
        self.gate = Gate::Closed;
        self.activities.iter_mut().for_each(|activity| activity.stop(AbortMode::Keep));
    }

    /// Stops the run and lets no other start, until the session has a new machine.
    pub fn begin_restart(&mut self) -> Result<()> {
        self.check_startable()?;
        self.gate = Gate::Restarting;
        self.activities.iter_mut().for_each(|activity| activity.stop(AbortMode::Keep));
        Ok(())
    }

    /// Ends the restart, whether or not it succeeds. Gives the changes that the new conversation starts with.
    pub fn end_restart(&mut self) -> Result<[Change; 2]> {
        self.check_open()?;
        self.gate = Gate::Open;
        Ok([QueueName::Steering, QueueName::FollowUp]
            .map(|queue| Change::Mode { queue, mode: self.ledger.queues.mode(queue) }))
    }

    /// Starts nothing more, so that another worker can go on. Resolves when the calls that are running have ended.
    pub fn drain(&mut self) -> impl Future<Output = ()> + Send + use<> {
        if self.gate != Gate::Closed {
            self.gate = Gate::Draining;
            self.turn.cut.iter().for_each(|cut| cut.cancel());
        }
        let ends: Vec<_> = self.active.values().map(|call| call.ended.clone().cancelled_owned()).collect();
        futures_util::FutureExt::map(futures_util::future::join_all(ends), drop)
    }

    /// After a panic in the driver, or when another worker has the session: fails all work at once, so that no caller is
    /// left waiting and no prompt is lost. Whatever the driver still reports is ignored.
    pub fn collapse(&mut self, error: &Error) {
        (self.draft, self.compacting, self.awaiting, self.step) = (None, false, false, Step::Decide);
        self.active.clear();
        self.jobs.clear();
        let prompts: Vec<_> = self.activities.iter_mut().rev().filter_map(|activity| activity.prompt.take()).collect();
        prompts.into_iter().for_each(|prompt| self.requeue(prompt));
        while self.is_busy() {
            self.fail(error.clone());
            self.current().signal.abort.cancel();
            if let Some(manual) = &mut self.current().manual {
                manual.result = Err(error.clone());
            }
            self.settle();
        }
    }

    /// Keeps the record of whether work is under way in step with the activities.
    pub(super) fn next_work(&self) -> Option<Change> {
        if !self.policy.shared || self.activities.is_empty() && !self.has_worked {
            return None;
        }
        let state = match self.activities.back().filter(|last| last.is_agent && !last.concluded).map(|last| last.abort)
        {
            Some(None) if self.gate == Gate::Draining => Work::HandedOver,
            Some(None) => Work::Running,
            Some(Some(AbortMode::Continue)) => Work::Aborting,
            Some(Some(AbortMode::Keep)) | None => Work::Idle,
        };
        (state != self.ledger.work).then_some(Change::Work { state })
    }
}
