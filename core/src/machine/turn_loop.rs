//! The loop: a run is a series of turns, and a turn takes messages, gets a reply and answers that reply's calls.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Effect, Inputs, LoopEffect, Machine, Progress, Report};
use crate::store::Change;
use crate::vocabulary::{CompactionReason, CompactionResult, Error, ErrorCode, Event, Message, Result, Usage};

/// After this many turns in a row in which every call was invalid, the prompt fails.
const MAX_INVALID_TURNS: u32 = 10;

/// Where the loop goes on.
pub(super) enum Step {
    /// Between runs: retry, recover, run again or settle. See `boundary.rs`.
    Decide,
    BeginRun,
    Listen,
    BeforeTurn,
    BeginTurn,
    TakeMessages,
    RecordReply,
    EndReply(Arc<Message>),
    /// Waits until `batch.rs` has done all that it can for the reply's calls.
    Calls,
    EndTurn,
    JudgeOutput,
    Consult,
    /// With the step that follows them.
    ReadEntries(Box<Step>),
    AddEntries {
        entries: VecDeque<Message>,
        go_on: bool,
        next: Box<Step>,
    },
    /// With the number of messages that were summarized.
    RecordSummary(CompactionReason, usize),
    EndCompaction(CompactionReason, Box<Result<CompactionResult>>, Usage),
    EndRun,
    CatchUp(Box<Step>),
}

/// What a step does, and the step that follows.
pub(super) enum Move {
    Go(Step),
    Write(Change, Step),
    Ask(LoopEffect, Step),
    /// Nothing can happen until a call ends or a caller acts.
    Wait(Step),
}

#[derive(Default)]
pub(super) struct Turn {
    pub reply: Option<Arc<Message>>,
    /// Those that have entered the transcript.
    pub results: Vec<Arc<Message>>,
    /// Cuts the request short, for as long as there is one.
    pub cut: Option<CancellationToken>,
    pub took_steering: bool,
    pub took_follow_up: bool,
    /// No call of the batch before this one is ready to be taken up.
    pub cursor: usize,
    pub sequential: bool,
    pub invalid_calls: usize,
}

impl Machine {
    fn next_move(&mut self, step: Step, inputs: &Inputs) -> Move {
        match step {
            Step::Decide => self.decide(inputs),
            Step::BeginRun => {
                self.begin_run();
                Move::Ask(LoopEffect::LoadTools, Step::Listen)
            }
            Step::Listen => {
                self.current().has_tools = true;
                self.catch_up(Step::BeforeTurn)
            }
            Step::BeforeTurn if self.is_over_threshold(inputs) => {
                self.compact(CompactionReason::Threshold, None, inputs)
            }
            Step::BeforeTurn | Step::BeginTurn => self.begin_turn(inputs),
            Step::TakeMessages => match self.next_delivery() {
                Some(change) => Move::Write(change, Step::TakeMessages),
                None => Move::Ask(self.request(), Step::RecordReply),
            },
            Step::RecordReply => {
                let (change, reply) = self.finish_reply(inputs);
                Move::Write(change, Step::EndReply(reply))
            }
            Step::EndReply(reply) => {
                self.end_reply(reply, inputs);
                self.await_listeners(Step::Calls, inputs)
            }
            Step::Calls if self.has_calls_in_foreground() => Move::Wait(Step::Calls),
            Step::Calls => match self.next_result() {
                Some(change) => Move::Write(change, Step::Calls),
                None => self.await_listeners(Step::EndTurn, inputs),
            },
            Step::EndTurn => self.end_turn(),
            Step::JudgeOutput => self.judge_output(),
            Step::Consult => match (self.turn.reply.take(), std::mem::take(&mut self.turn.results)) {
                (Some(reply), results) if self.may_go_on() => {
                    let consult = LoopEffect::Consult { reply, results: Some(results) };
                    Move::Ask(consult, Step::ReadEntries(Box::new(Step::BeforeTurn)))
                }
                _ => self.catch_up(Step::BeforeTurn),
            },
            Step::ReadEntries(next) => match self.report.take() {
                Some(Report::Entries { entries, go_on }) => {
                    Move::Go(Step::AddEntries { entries: entries.into(), go_on, next })
                }
                _ => self.catch_up(*next),
            },
            Step::AddEntries { entries, go_on, next } => self.add_entries(entries, go_on, next),
            Step::RecordSummary(reason, cut) => self.record_summary(reason, cut),
            Step::EndCompaction(reason, result, usage) => self.end_compaction(reason, *result, usage),
            Step::EndRun => {
                self.end_run(inputs);
                self.catch_up(Step::Decide)
            }
            Step::CatchUp(next) => self.catch_up(*next),
        }
    }

    pub(super) fn take_step(&mut self, inputs: &Inputs) -> Progress {
        let step = std::mem::replace(&mut self.step, Step::Decide);
        let (progress, next) = match self.next_move(step, inputs) {
            Move::Go(next) => (Progress::Made, next),
            Move::Wait(next) => (Progress::None, next),
            Move::Write(change, next) => {
                self.refusal = None;
                (Progress::Write(change), next)
            }
            Move::Ask(effect, next) => {
                (self.awaiting, self.report) = (true, None);
                self.start_job(Effect::Loop(effect));
                (Progress::Made, next)
            }
        };
        self.step = next;
        progress
    }

    /// A batch that was left open is finished first, in a turn of its own.
    fn begin_turn(&mut self, inputs: &Inputs) -> Move {
        if !self.wants_turn(inputs) {
            return Move::Go(Step::EndRun);
        }
        self.turn = Turn::default();
        let is_batch = self.ledger.calls.is_open();
        if !is_batch && let Err(error) = self.check_allowance(inputs) {
            self.fail(error);
            if self.current().prompt.is_none() {
                return Move::Go(Step::EndRun);
            }
        }
        let activity = self.current();
        activity.cut_short = activity.abort.is_some();
        self.events.push(Event::TurnStart);
        if !is_batch {
            return Move::Go(Step::TakeMessages);
        }
        let mut messages = self.ledger.transcript.iter().rev().map(|entry| &entry.message);
        self.turn.reply = messages.find(|message| message.as_assistant().is_some()).cloned();
        self.turn.sequential = self.is_sequential(inputs);
        Move::Go(Step::Calls)
    }

    /// Whether `maxTurns` and the budgets leave room for another request.
    fn check_allowance(&mut self, inputs: &Inputs) -> Result<()> {
        if !self.may_go_on() {
            return Ok(());
        }
        let turns = if self.next_message_opens() { 0 } else { self.current().turns };
        if let Some(limit) = self.policy.max_turns.filter(|&limit| turns >= limit) {
            return Err(Error::new(ErrorCode::MaxTurns, format!("the agent needs more than {limit} turns (maxTurns)")));
        }
        self.check_budgets(inputs)
    }

    pub(super) fn check_budgets(&self, inputs: &Inputs) -> Result<()> {
        self.policy.budget.check(self.ledger.usage).and_then(|()| (inputs.check_ancestors)())
    }

    fn end_turn(&mut self) -> Move {
        let Some(reply) = self.turn.reply.clone() else { return Move::Go(Step::EndRun) };
        self.events.push(Event::TurnEnd { message: reply.clone(), tool_results: self.turn.results.clone() });
        let is_whole = reply.as_assistant().is_some_and(|reply| reply.is_complete()) && !self.ledger.calls.is_open();
        if !(is_whole && self.may_go_on()) {
            return self.catch_up(Step::BeforeTurn);
        }
        let (calls, invalid_calls) = (self.turn.results.len(), self.turn.invalid_calls);
        let terminated = self.ledger.is_terminated();
        let activity = self.current();
        activity.reply_owed = if calls > 0 { !terminated } else { activity.reply_owed };
        activity.invalid_turns = if calls > 0 && invalid_calls == calls { activity.invalid_turns + 1 } else { 0 };
        if activity.invalid_turns >= MAX_INVALID_TURNS {
            let last = self.turn.results[calls - 1].text();
            let why =
                format!("every call of {MAX_INVALID_TURNS} turns in a row was invalid; the last one: {last:.300}");
            self.fail(Error::new(ErrorCode::InvalidCalls, why));
        }
        self.offer_output()
    }

    /// Adds what the handlers of a boundary asked for. With nothing to answer, `go_on` is ignored.
    fn add_entries(&mut self, mut entries: VecDeque<Message>, go_on: bool, next: Box<Step>) -> Move {
        if let Some(entry) = entries.pop_front().filter(|_| self.may_go_on()) {
            let entry = self.stamp(entry);
            return Move::Write(self.append(entry), Step::AddEntries { entries, go_on, next });
        }
        if go_on && self.may_go_on() && self.awaits_reply() {
            self.current().reply_owed = true;
        }
        self.catch_up(*next)
    }

    /// Lets the listeners act on what has happened before the loop decides again.
    pub(super) fn catch_up(&self, next: Step) -> Move {
        if self.watched { Move::Ask(LoopEffect::CatchUp { awaited_only: false }, next) } else { Move::Go(next) }
    }

    fn await_listeners(&self, next: Step, inputs: &Inputs) -> Move {
        if inputs.has_awaited_listeners {
            Move::Ask(LoopEffect::CatchUp { awaited_only: true }, next)
        } else {
            Move::Go(next)
        }
    }
}
