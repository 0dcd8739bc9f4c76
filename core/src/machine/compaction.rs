//! When to compact, where to cut, and what a summary changes.

use std::sync::Arc;

use super::Machine;
use super::activity::{Logged, Plan};
use crate::store::Change;
use crate::vocabulary::ids::{self, now_ms};
use crate::vocabulary::size::BYTES_PER_TOKEN;
use crate::vocabulary::{
    CompactionReason, CompactionResult, CompactionSummaryMessage, Error, ErrorCode, Event, Message, QueueName, Result,
    Usage,
};

/// What came of the summary requests. They cost tokens also when they fail.
pub(crate) struct Summary {
    pub text: Result<String>,
    pub usage: Usage,
}

impl Machine {
    /// `overhead` estimates the system prompt and the tools, for when no provider has counted them.
    pub fn is_over_threshold(&self, window: Option<u64>, overhead: impl FnOnce() -> u64) -> bool {
        let (Some(window), Some(activity)) = (window, self.activities.front()) else { return false };
        if !(self.policy.compaction.enabled && activity.may_go_on() && self.wants_turn()) {
            return false;
        }
        let queues = &self.ledger.queues;
        let follow_up = queues.front(QueueName::FollowUp).filter(|_| !activity.reply_owed);
        let next = activity.prompt.as_ref().or(queues.front(QueueName::Steering)).or(follow_up);
        let coming = next.map_or(0, |message| (message.text.len() / BYTES_PER_TOKEN) as u64);
        let overhead = if self.ledger.measured { 0 } else { overhead() };
        self.ledger.context_tokens.saturating_add(coming + overhead) > self.policy.compaction.threshold(window)
    }

    /// Returns the messages to summarize, which are the first of the transcript, if compacting would make room.
    pub fn begin_compaction(&mut self, reason: CompactionReason, window: Option<u64>) -> Option<Vec<Arc<Message>>> {
        let Some(cut) = self.find_cut(reason, window) else {
            if let Some(manual) = &mut self.current().manual {
                let why = "nothing to compact: the conversation fits in compaction.keepRecentTokens";
                manual.result = Err(Error::new(ErrorCode::NothingToDo, why));
            }
            return None;
        };
        self.compacting = true;
        self.events.push(Event::CompactionStart { reason });
        Some(self.ledger.transcript[..cut].iter().map(|entry| entry.message.clone()).collect())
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

        let forced =
            [latest, last_prompt().unwrap_or(end)].into_iter().filter(|_| reason == CompactionReason::Overflow);
        std::iter::once(recent.min(latest)).chain(forced).find(gains)
    }

    /// `cut` is the number of messages that were summarized. A summary that failed or was aborted changes nothing.
    pub fn end_compaction(&mut self, reason: CompactionReason, cut: usize, Summary { text, usage }: Summary) {
        self.compacting = false;
        let aborted = self.current().abort.is_some();
        let result = match text {
            _ if aborted => Err(Error::new(ErrorCode::Aborted, "the compaction was aborted")),
            Ok(summary) => self.replace_with_summary(cut, summary, usage),
            Err(error) => Err(Error::new(ErrorCode::CompactionFailed, format!("the summary failed: {error}"))),
        };
        if usage != Usage::default() && (result.is_ok() || self.commit(Change::Spend { usage }).is_ok()) {
            self.current().log.push(Logged::Spent(usage));
        }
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
    }

    fn replace_with_summary(&mut self, cut: usize, summary: String, usage: Usage) -> Result<CompactionResult> {
        let (entry, tokens_before) = (ids::fresh(), self.ledger.context_tokens);
        let first_kept = self.ledger.transcript.get(cut).map(|entry| entry.id.clone());
        let first_kept_entry_id = first_kept.clone().unwrap_or_else(|| entry.clone());
        let message = CompactionSummaryMessage {
            id: None,
            usage: None,
            summary: summary.clone(),
            tokens_before,
            timestamp: now_ms(),
        };
        self.commit(Change::Compact {
            entry,
            summary: Arc::new(Message::CompactionSummary(message)),
            first_kept,
            usage,
        })?;
        self.view.reset();
        let estimated_tokens_after = self.ledger.context_tokens;
        Ok(CompactionResult { summary, first_kept_entry_id, tokens_before, estimated_tokens_after, usage })
    }
}
