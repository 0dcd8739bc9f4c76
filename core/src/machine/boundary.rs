//! The decisions between runs: retry, recover, go on, or settle.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Machine;
use super::activity::{Logged, Plan, Signal};
use crate::vocabulary::{Error, ErrorCode, Event, Message, QueueName, Result};

/// What the driver does next, before it asks again.
pub(crate) enum Next {
    Run,
    Compact {
        instructions: Option<String>,
    },
    BackOff {
        delay: Duration,
        cut: CancellationToken,
    },
    Recover,
    /// Ask the `agent_before_settle` handlers. `reply` is the last one of this activity.
    Consult {
        reply: Option<Arc<Message>>,
    },
    Sync(Box<dyn FnOnce() -> Result<()> + Send>),
}

impl Machine {
    /// `None` means that the session has settled. Finding no work and settling are this one step.
    pub fn advance(&mut self) -> Option<(Next, Arc<Signal>)> {
        loop {
            let activity = self.activities.front()?;
            let continues = self.activities.len() == 1 && self.continues_queue(activity);
            if let Some(next) = self.decide(continues).or_else(|| self.sync_before_settling()) {
                if matches!(next, Next::Run) {
                    self.current().answer_compaction();
                }
                return Some((next, self.current().signal.clone()));
            }
            self.settle();
        }
    }

    fn decide(&mut self, continues: bool) -> Option<Next> {
        let (has_work, max_attempts) = (self.has_work(), self.policy.retry.max_retries);
        let activity = self.current();
        activity.back_off = None;
        if activity.abort.is_some() && activity.plan != Plan::Fail {
            if activity.prompt.is_some() {
                return Some(Next::Run);
            }
            self.end_retries("aborted");
            return continues.then(|| self.continue_after_abort());
        }
        match activity.plan.clone() {
            Plan::Run => Some(Next::Run),
            Plan::Compact { instructions } => {
                activity.plan = Plan::Settle;
                Some(Next::Compact { instructions })
            }
            Plan::BackOff(delay) => {
                let cut = activity.signal.abort.child_token();
                (activity.plan, activity.reply_owed, activity.back_off) = (Plan::Run, true, Some(cut.clone()));
                activity.retries += 1;
                let error_message =
                    activity.failure.as_ref().map(|failure| failure.error.to_string()).unwrap_or_default();
                let (attempt, delay_ms) = (activity.retries, delay.as_millis() as u64);
                self.events.push(Event::AutoRetryStart { attempt, max_attempts, delay_ms, error_message });
                Some(Next::BackOff { delay, cut })
            }
            // A compaction that succeeds changes the plan.
            Plan::Recover if !activity.recovered_from_overflow => {
                activity.recovered_from_overflow = true;
                Some(Next::Recover)
            }
            Plan::Consult => {
                activity.plan = Plan::RunOrSettle;
                let reply = activity.log.iter().rev().find_map(|logged| match logged {
                    Logged::Message(message) if message.as_assistant().is_some() => Some(message.clone()),
                    _ => None,
                });
                Some(Next::Consult { reply })
            }
            Plan::RunOrSettle => has_work.then_some(Next::Run),
            Plan::Settle => (activity.is_agent && has_work).then_some(Next::Run),
            Plan::Recover | Plan::Fail => {
                activity.plan = Plan::Fail;
                let error = activity.failure.as_ref().map(|failure| failure.error.to_string()).unwrap_or_default();
                self.end_retries(&error);
                None
            }
        }
    }

    /// The aborted work is not redone.
    fn continue_after_abort(&mut self) -> Next {
        let activity = self.current();
        std::mem::take(&mut activity.signal).ended.cancel();
        (activity.abort, activity.reply_owed, activity.recovered_from_overflow) = (None, false, false);
        Next::Run
    }

    pub fn begin_run(&mut self) {
        let activity = self.current();
        (activity.is_agent, activity.synced, activity.failure) = (true, false, None);
        activity.run_start = activity.log.len();
        self.events.push(Event::AgentStart);
    }

    pub fn end_run(&mut self) {
        let (retry, can_recover) = (self.policy.retry, self.policy.compaction.enabled);
        let activity = self.current();
        activity.plan = match &mut activity.failure {
            None if activity.cut_short => Plan::RunOrSettle,
            None => Plan::Consult,
            Some(failure) if failure.error.code == ErrorCode::ContextOverflow && can_recover => Plan::Recover,
            Some(failure) => retry.delay(failure, activity.retries).map(Plan::BackOff).unwrap_or_else(|error| {
                failure.error = error;
                Plan::Fail
            }),
        };
        let will_retry = matches!(activity.plan, Plan::BackOff(_)) && activity.abort.is_none();
        if will_retry || activity.plan == Plan::Recover {
            activity.turns = activity.turns.saturating_sub(1);
        }
        let messages = Logged::messages(&activity.log[activity.run_start..]);
        self.events.push(Event::AgentEnd { messages, will_retry });
    }

    /// Ends the run under way, or the activity if it is between runs, for a reason that is not the model's.
    pub fn fail(&mut self, error: Error) {
        let activity = self.current();
        (activity.plan, activity.failure) = (Plan::Fail, Some(error.into()));
    }

    /// After a panic in the driver: fails all work, so that no caller is left waiting and no prompt is lost.
    pub fn collapse(&mut self, error: &Error) {
        (self.draft, self.compacting) = (None, false);
        self.running_tools.clear();
        for prompt in self.activities.iter_mut().rev().filter_map(|activity| activity.prompt.take()).collect::<Vec<_>>()
        {
            self.requeue(prompt);
        }
        while self.is_busy() {
            self.fail(error.clone());
            if let Some(manual) = &mut self.current().manual {
                manual.result = Err(error.clone());
            }
            self.settle();
        }
    }

    /// A prompt that could not be delivered goes where the store already has it.
    pub(super) fn requeue(&mut self, prompt: crate::store::Queued) {
        let first = self.ledger.queues.front(QueueName::Steering).map(|first| first.id.clone());
        self.ledger.queues.insert(prompt, QueueName::Steering, first.as_deref());
        self.announce_queues();
    }

    /// After an abort, notices alone are no reason to go on.
    pub(super) fn has_work(&self) -> bool {
        let queues = &self.ledger.queues;
        self.activities.front().is_some_and(|activity| {
            activity.reply_owed || if activity.cut_short { queues.pending() > 0 } else { queues.len() > 0 }
        })
    }

    fn end_retries(&mut self, error: &str) {
        let attempt = std::mem::take(&mut self.current().retries);
        if attempt > 0 {
            self.events.push(Event::AutoRetryEnd { success: false, attempt, final_error: Some(error.into()) });
        }
    }

    fn sync_before_settling(&mut self) -> Option<Next> {
        if std::mem::replace(&mut self.current().synced, true) {
            return None;
        }
        self.store.as_mut()?.sync_job().map(Next::Sync)
    }

    fn settle(&mut self) {
        let Some(activity) = self.activities.pop_front() else { return };
        if activity.is_agent {
            self.last_run_aborted = activity.cut_short;
            self.events.push(Event::AgentSettled {
                aborted: activity.cut_short,
                error: activity.final_failure(),
                pending_calls: Vec::new(),
            });
        }
        activity.settle(self.ledger.queues.all().map(|message| message.id.clone()).collect());
    }
}
