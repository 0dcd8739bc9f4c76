//! When to compact, where to cut, and what a summary changes.

use super::activity::Plan;
use super::turn_loop::{Move, Step};
use super::{Inputs, LoopEffect, Machine, Report};
use crate::store::Change;
use crate::vocabulary::size::BYTES_PER_TOKEN;
use crate::vocabulary::{
    CompactionReason, CompactionResult, CompactionSummaryMessage, Error, ErrorCode, Event, Message, Result, Usage,
};

/// Spaces out compactions that free too little: each one that is due as soon as it is allowed doubles the pause.
#[derive(Default)]
pub(super) struct Pause {
    turns: u32,
    /// Since the last compaction at the threshold, if there was one.
    turns_since: Option<u32>,
    /// The ledger's `tokens_added` when that one ended.
    tokens_added: u64,
}

impl Pause {
    pub fn count_turn(&mut self) {
        self.turns_since = self.turns_since.map(|turns| turns.saturating_add(1));
    }

    fn is_over(&self) -> bool {
        self.turns_since.is_none_or(|turns| turns >= self.turns)
    }

    fn begin(&mut self) {
        let is_soon = self.turns_since.is_some_and(|turns| turns <= self.turns.saturating_add(1));
        (self.turns, self.turns_since) = (if is_soon { self.turns.saturating_mul(2).max(2) } else { 0 }, Some(0));
    }
}

impl Machine {
    pub(super) fn is_over_threshold(&self, inputs: &Inputs) -> bool {
        let Some(window) = inputs.models[self.model].info().context_window else { return false };
        if !self.policy.compaction.enabled
            || !self.may_go_on()
            || self.ledger.calls.is_open()
            || !self.wants_turn(inputs)
        {
            return false;
        }
        let threshold = self.policy.compaction.threshold(window);
        let coming = self.next_message().map_or(0, |message| (message.text.len() / BYTES_PER_TOKEN) as u64);
        let overhead = if self.ledger.measured { 0 } else { (inputs.overhead)() };
        let has_grown = self.ledger.tokens_added.saturating_sub(self.pause.tokens_added) + coming > threshold / 4;
        self.ledger.context_tokens.saturating_add(coming + overhead) > threshold && (has_grown || self.pause.is_over())
    }

    /// Asks for a summary of the first messages of the transcript, if that would make room.
    pub(super) fn compact(&mut self, reason: CompactionReason, instructions: Option<String>, inputs: &Inputs) -> Move {
        let nothing = || {
            Error::new(
                ErrorCode::NothingToDo,
                "nothing to compact: the conversation fits in compaction.keepRecentTokens",
            )
        };
        let window = inputs.models[self.model].info().context_window;
        match self.check_budgets(inputs).and_then(|()| self.find_cut(reason, window).ok_or_else(nothing)) {
            Ok(cut) => {
                self.compacting = true;
                self.events.push(Event::CompactionStart { reason });
                let messages = self.ledger.transcript[..cut].iter().map(|entry| entry.message.clone()).collect();
                Move::Ask(
                    LoopEffect::Summarize { messages, instructions, insists: reason == CompactionReason::Overflow },
                    Step::RecordSummary(reason, cut),
                )
            }
            Err(error) => {
                if let Some(manual) = &mut self.current().manual {
                    manual.result = Err(error);
                }
                Move::Go(after_compaction(reason))
            }
        }
    }

    /// The index of the first message to keep. It is never a tool result, so a call and its results stay together.
    fn find_cut(&self, reason: CompactionReason, window: Option<u64>) -> Option<usize> {
        let (ledger, options) = (&self.ledger, &self.policy.compaction);
        let message = |at: usize| &*ledger.transcript[at].message;
        let end = ledger.transcript.len();
        let tokens_from = |start: usize| (start..end).map(|at| ledger.tokens(message(at))).sum::<u64>();
        let shrinks =
            |message: &Message| !matches!(message, Message::CompactionSummary(_)) && ledger.tokens(message) > 0;
        let gains = |cut: &usize| (0..*cut).any(|at| shrinks(message(at)));

        let (mut recent, mut tokens) = (end, 0);
        for at in (0..end).rev() {
            tokens += ledger.tokens(message(at));
            if tokens > options.keep(window) {
                break;
            }
            if !matches!(message(at), Message::ToolResult(_)) {
                recent = at;
            }
        }
        // What the model has yet to answer is worth keeping word for word, unless it alone fills the window.
        // Even then the user's last message stays: an answer to a summary of it would pass for the real thing.
        let last_reply = (0..end).rfind(|&at| message(at).as_assistant().is_some_and(|reply| reply.is_complete()));
        let has_results =
            last_reply.is_some_and(|at| at + 1 < end && matches!(message(at + 1), Message::ToolResult(_)));
        let unanswered = last_reply.map_or(0, |at| if has_results { at } else { at + 1 });
        let room = match window {
            Some(window) => options.threshold(window) / 4 * 3,
            None if has_results => options.keep(None),
            None => u64::MAX,
        };
        let last_prompt = || (unanswered..end).rfind(|&at| matches!(message(at), Message::User(_)));
        let latest = if tokens_from(unanswered) <= room { unanswered } else { last_prompt().unwrap_or(end) };

        let usual = Some(recent.min(latest));
        if reason != CompactionReason::Overflow {
            return usual.filter(gains);
        }
        // A server's real limit, in tokens or in bytes, may be below what is usually kept.
        let usual = usual.filter(|cut| tokens_from(*cut) <= tokens_from(0) / 2);
        usual.into_iter().chain([latest, last_prompt().unwrap_or(end)]).find(gains)
    }

    /// `cut` is the number of messages that were summarized. A summary that failed or was aborted changes nothing.
    pub(super) fn record_summary(&mut self, reason: CompactionReason, cut: usize) -> Move {
        let Some(Report::Summary { text, usage }) = self.report.take() else { unreachable!("a summary was asked for") };
        let summary = match text {
            _ if self.current().abort.is_some() => Err(Error::new(ErrorCode::Aborted, "the compaction was aborted")),
            text => {
                text.map_err(|error| Error::new(ErrorCode::CompactionFailed, format!("the summary failed: {error}")))
            }
        };
        let summary = match summary {
            Ok(summary) => summary,
            Err(error) => return Move::Go(Step::EndCompaction(reason, Box::new(Err(error)), usage)),
        };
        let (entry, tokens_before) = (self.fresh_id(), self.ledger.context_tokens);
        let first_kept = self.ledger.transcript.get(cut).map(|entry| entry.id.clone());
        let first_kept_entry_id = first_kept.clone().unwrap_or_else(|| entry.clone());
        let message = CompactionSummaryMessage {
            id: None,
            summary: summary.clone(),
            tokens_before,
            usage: None,
            timestamp: self.now,
        };
        let change = Change::Compact { entry, summary: Message::CompactionSummary(message).into(), first_kept, usage };
        let result = CompactionResult { summary, first_kept_entry_id, tokens_before, estimated_tokens_after: 0, usage };
        Move::Write(change, Step::EndCompaction(reason, Box::new(Ok(result)), usage))
    }

    pub(super) fn end_compaction(
        &mut self,
        reason: CompactionReason,
        result: Result<CompactionResult>,
        usage: Usage,
    ) -> Move {
        let estimated_tokens_after = self.ledger.context_tokens;
        let result = result.and_then(|result| {
            self.refusal.take().map_or(Ok(CompactionResult { estimated_tokens_after, ..result }), Err)
        });
        if result.is_err() && usage != Usage::default() {
            return Move::Write(
                Change::Spend { usage },
                Step::EndCompaction(reason, Box::new(result), Usage::default()),
            );
        }
        self.compacting = false;
        if result.is_ok() {
            self.view.reset();
            self.trim_log();
        }
        self.pause.tokens_added = self.ledger.tokens_added;
        if reason == CompactionReason::Threshold {
            self.pause.begin();
        }
        let aborted = self.current().abort.is_some() && result.is_err();
        let will_retry = reason == CompactionReason::Overflow && result.is_ok();
        let error_message = result.as_ref().err().filter(|_| !aborted).map(Error::to_string);
        let shown = result.as_ref().ok().cloned().map(Box::new);
        self.events.push(Event::CompactionEnd { reason, result: shown, aborted, will_retry, error_message });
        let activity = self.current();
        if will_retry {
            (activity.plan, activity.reply_owed) = (Plan::Run, true);
        }
        if let Some(manual) = &mut activity.manual {
            manual.result = result;
        }
        self.catch_up(after_compaction(reason))
    }
}

fn after_compaction(reason: CompactionReason) -> Step {
    if reason == CompactionReason::Threshold { Step::BeginTurn } else { Step::Decide }
}
