//! The decisions between runs: retry, fall back, recover, go on, or settle.

use std::sync::Arc;

use super::activity::{Expected, Plan};
use super::outcome::{Logged, Settlement};
use super::turn_loop::{Move, Step};
use super::{Inputs, LoopEffect, Machine};
use crate::store::{Change, Ending};
use crate::vocabulary::{CompactionReason, Error, ErrorCode, Event, OutcomeStop};

impl Machine {
    /// Finding no work and settling are one step, so no message can slip in between.
    pub(super) fn decide(&mut self, inputs: &Inputs) -> Move {
        self.begin_activity();
        self.current().back_off = None;
        let has_work = self.wants_turn(inputs);
        let (has_running_calls, is_waiting) = (!self.active.is_empty(), self.is_waiting());
        let continues = self.activities.len() == 1 && self.continues_queue(&self.activities[0]);
        let activity = self.current();
        match activity.plan.clone() {
            Plan::Fail => {
                let error = activity.failure_text();
                self.end_retries(error);
            }
            _ if activity.abort.is_some() => {
                if has_work {
                    return self.start_run();
                }
                self.end_retries("aborted".into());
                if continues && !has_running_calls {
                    return self.continue_after_abort();
                }
            }
            Plan::Run => return self.start_run(),
            Plan::Compact { instructions } => {
                activity.plan = Plan::Settle;
                return self.compact(CompactionReason::Manual, instructions, inputs);
            }
            Plan::BackOff(delay) => return self.back_off(delay),
            Plan::FallBack => return self.fall_back(inputs),
            // A compaction that succeeds changes the plan.
            Plan::Recover if !std::mem::replace(&mut activity.recovered_from_overflow, true) => {
                return self.compact(CompactionReason::Overflow, None, inputs);
            }
            Plan::Recover => {
                activity.plan = Plan::Fail;
                return Move::Go(Step::Decide);
            }
            Plan::Consult if !has_running_calls && !is_waiting => {
                activity.plan = Plan::RunOrSettle;
                let mut replies = activity.log.iter().filter_map(Logged::message);
                return match replies.rfind(|message| message.as_assistant().is_some()).cloned() {
                    Some(reply) => Move::Ask(
                        LoopEffect::Consult { reply, results: None },
                        Step::ReadEntries(Box::new(Step::Decide)),
                    ),
                    None => Move::Go(Step::Decide),
                };
            }
            Plan::Consult | Plan::RunOrSettle | Plan::Settle if has_work && activity.is_agent => {
                return self.start_run();
            }
            Plan::Consult | Plan::RunOrSettle | Plan::Settle => {}
        }
        if has_running_calls { Move::Wait(Step::Decide) } else { self.conclude(inputs) }
    }

    /// Takes up the context and the output type of whoever began the activity.
    fn begin_activity(&mut self) {
        let activity = self.current();
        if std::mem::replace(&mut activity.has_begun, true) {
            return;
        }
        let (origin, is_new_work) = (activity.origin.take(), activity.is_new_work);
        if is_new_work || origin.is_some() {
            self.origin = origin;
        }
        let unfinished = self.expected.take().filter(|_| !is_new_work);
        self.expected = unfinished.map(|expected| Box::new(Expected { mismatches: 0, ..*expected }));
        (self.model, self.has_worked) = (0, true);
        self.current().first_ordinal = self.ledger.answers.count;
    }

    fn start_run(&mut self) -> Move {
        let activity = self.current();
        activity.answer_compaction();
        (activity.is_agent, activity.concluded) = (true, false);
        Move::Ask(LoopEffect::AnnounceStart, Step::BeginRun)
    }

    /// The aborted work is not redone.
    fn continue_after_abort(&mut self) -> Move {
        let activity = self.current();
        std::mem::take(&mut activity.signal).ended.cancel();
        (activity.abort, activity.reply_owed, activity.recovered_from_overflow) = (None, false, false);
        self.start_run()
    }

    fn back_off(&mut self, delay: std::time::Duration) -> Move {
        let max_attempts = self.policy.retry.max_retries;
        let activity = self.current();
        let cut = activity.signal.abort.child_token();
        (activity.plan, activity.reply_owed, activity.back_off) = (Plan::Run, true, Some(cut.clone()));
        activity.retries += 1;
        let (attempt, delay_ms, error_message) = (activity.retries, delay.as_millis() as u64, activity.failure_text());
        self.events.push(Event::AutoRetryStart { attempt, max_attempts, delay_ms, error_message });
        Move::Ask(LoopEffect::BackOff { delay, cut }, Step::CatchUp(Box::new(Step::Decide)))
    }

    fn fall_back(&mut self, inputs: &Inputs) -> Move {
        let error_message = self.current().failure_text();
        self.end_retries(error_message.clone());
        let [from, to] = [self.model, self.model + 1].map(|at| inputs.models[at].info().name());
        self.events.push(Event::ModelFallback { from, to, error_message });
        self.model += 1;
        let activity = self.current();
        (activity.plan, activity.reply_owed) = (Plan::Run, true);
        self.catch_up(Step::Decide)
    }

    pub(super) fn begin_run(&mut self) {
        let activity = self.current();
        (activity.failure, activity.store_failed, activity.run_start) = (None, false, activity.log.len());
        self.events.push(Event::AgentStart);
    }

    pub(super) fn end_run(&mut self, inputs: &Inputs) {
        let (retry, can_recover) = (self.policy.retry, self.policy.compaction.enabled);
        let (has_fallback, jitter) = (self.model + 1 < inputs.models.len(), self.rng.f64());
        self.turn = Default::default();
        let activity = self.current();
        activity.plan = match &mut activity.failure {
            None if activity.cut_short => Plan::RunOrSettle,
            None => Plan::Consult,
            Some(failure) if failure.error.code == ErrorCode::ContextOverflow && can_recover => Plan::Recover,
            Some(failure) => match retry.delay(failure, activity.retries, jitter) {
                Ok(delay) => Plan::BackOff(delay),
                Err(_) if has_fallback && (failure.transient || failure.error.code == ErrorCode::Quota) => {
                    Plan::FallBack
                }
                Err(error) => {
                    failure.error = error;
                    Plan::Fail
                }
            },
        };
        let will_retry = matches!(activity.plan, Plan::BackOff(_) | Plan::FallBack) && activity.abort.is_none();
        let messages = activity.log[activity.run_start..].iter().filter_map(Logged::message).cloned().collect();
        self.events.push(Event::AgentEnd { messages, will_retry });
    }

    /// Ends the run under way, or the activity if it is between runs, for a reason that is not the model's.
    pub fn fail(&mut self, error: Error) {
        if let Some(activity) = self.activities.front_mut() {
            (activity.plan, activity.failure) = (Plan::Fail, Some(error.into()));
        }
    }

    fn end_retries(&mut self, error: String) {
        let attempt = std::mem::take(&mut self.current().retries);
        if attempt > 0 {
            self.events.push(Event::AutoRetryEnd { success: false, attempt, final_error: Some(error) });
        }
    }

    /// Records what is left, makes it durable, and settles. More work may come meanwhile, so each step decides anew.
    fn conclude(&mut self, inputs: &Inputs) -> Move {
        let may_write = !self.current().store_failed;
        if let Some(notice) = self.ledger.calls.late_result().filter(|_| may_write).cloned() {
            return Move::Write(self.append(notice), Step::Decide);
        }
        let ending = self.ending();
        if self.current().is_agent && self.needs_ending() && self.ledger.answers.ending.as_ref() != Some(&ending) {
            return Move::Write(Change::End(ending), Step::Decide);
        }
        if !std::mem::replace(&mut self.current().concluded, true) && inputs.has_store {
            return Move::Ask(LoopEffect::Flush, Step::CatchUp(Box::new(Step::Decide)));
        }
        self.settle();
        Move::Go(Step::Decide)
    }

    /// Whether anyone could later ask how the latest prompt ended.
    pub(super) fn needs_ending(&self) -> bool {
        let answers = &self.ledger.answers;
        answers.has_open_receipts() || answers.output.is_some() || self.policy.max_turns.is_some() || self.policy.shared
    }

    /// How the work would end if it settled now.
    fn ending(&mut self) -> Ending {
        let is_waiting = self.is_waiting();
        let activity = self.current();
        let error = activity.final_failure();
        let stop = match () {
            () if activity.cut_short => OutcomeStop::Aborted,
            () if error.is_some() => OutcomeStop::Error,
            () if is_waiting => OutcomeStop::Waiting,
            () => OutcomeStop::Stop,
        };
        Ending { stop, error, output: self.output() }
    }

    pub(super) fn settle(&mut self) {
        if let Some(prompt) = self.current().prompt.take() {
            self.requeue(prompt);
        }
        let (ending, pending_calls) = (self.ending(), self.pending_calls());
        let Some(mut activity) = self.activities.pop_front() else { return };
        if activity.is_agent {
            let (aborted, error) = (activity.cut_short, ending.error.clone());
            self.events.push(Event::AgentSettled { aborted, error, pending_calls: pending_calls.clone() });
            self.last_run_aborted = aborted;
            self.expected.take_if(|_| ending.stop == OutcomeStop::Stop);
        }
        if self.activities.is_empty() {
            // An idle session keeps no room for work.
            (self.activities, self.active, self.hurried) = Default::default();
            self.senders.shrink_to_fit();
        }
        activity.answer_compaction();
        activity.signal.ended.cancel();
        let still_queued = self.ledger.queues.all().map(|message| message.id.clone()).collect();
        let settlement = Settlement { log: activity.log, ending, pending_calls, still_queued, signal: activity.signal };
        let _ = activity.settle.send(Arc::new(settlement));
    }
}
