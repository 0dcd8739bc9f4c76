//! What an agent's events and settlements come to: more work, a rest, a wait, or the end.

use super::entry::{Entry, Invocation};
use super::record::AgentStatus;
use super::roster::{Job, Roster};
use crate::machine::AbortMode;
use crate::vocabulary::{Event, Outcome, OutcomeStop, Result};

impl Roster {
    pub fn stop(&mut self, number: u64) {
        let entry = self.entry(number);
        if entry.record.status.has_ended() || entry.shelved {
            return;
        }
        entry.invocation.stopped = true;
        entry.invocation.stop.cancel();
        if entry.invocation.working {
            entry.session().iter().for_each(|session| drop(session.abort_with(AbortMode::Keep)));
            self.set_waits(number, Vec::new());
            self.save(number).ok();
        } else {
            self.end(number, AgentStatus::Stopped);
        }
    }

    /// Counts the events that the agent's session has emitted so far.
    pub fn absorb(&mut self, number: u64) {
        let Some(live) = self.agents.get(&number).and_then(|entry| entry.live.as_ref()) else { return };
        let (session, events) = (live.session.clone(), live.feed.take());
        live.feed.finish();
        let (mut waits_changed, mut has_started) = (false, false);
        for event in events {
            let entry = self.entry(number);
            if entry.record.status.has_ended() {
                return;
            }
            match &*event {
                Event::AgentStart => has_started = true,
                Event::ToolCallWaiting(_) | Event::ToolCallResolved { .. } => waits_changed = true,
                Event::MessageEnd { message }
                    if entry.invocation.task.is_some() && message.id() == Some(&entry.task_id()) =>
                {
                    entry.invocation.task = None;
                }
                _ => {}
            }
            // Before its task, a session only winds up the calls of the invocation before.
            let is_own = entry.invocation.task.is_none() || matches!(*event, Event::CompactionEnd { .. });
            if is_own && let Some(change) = entry.invocation.progress.count(&mut entry.record, &event) {
                entry.record.usage = session.usage().own.into();
                self.announce(number, change);
            }
        }
        if waits_changed {
            self.read_waits(number);
        }
        // The program has set its session going directly.
        let Entry { record, invocation, shelved, .. } = self.entry(number);
        if has_started && !invocation.working && !*shelved && record.status != AgentStatus::Queued {
            self.launch(number);
        }
    }

    /// Decides what follows a stretch of work.
    pub fn settle(&mut self, number: u64, settled: Result<Outcome>) {
        self.absorb(number);
        let has_active_descendants = self.descendants(number).iter().any(|below| self.active.contains(below));
        let Entry { record, invocation, live, shelved, .. } = self.entry(number);
        let status = if *shelved { AgentStatus::Stopped } else { judge(invocation, &settled) };
        let went_well = matches!(status, AgentStatus::Completed | AgentStatus::Steered);
        let standing = live.as_ref().map(|live| live.session.standing_as_child()).unwrap_or_default();
        let may_go_on = status == AgentStatus::Completed && !invocation.progress.is_empty();
        let has_more = match () {
            () if !went_well => false,
            () if standing.is_busy || invocation.stirred => true,
            () if standing.is_blocked => invocation.is_unblocked(),
            () => may_go_on && (standing.has_queued || !invocation.inbox.is_empty()),
        };
        if has_more {
            self.jobs.push(Job::Work(number));
        } else if went_well && standing.is_blocked || may_go_on && has_active_descendants {
            (invocation.working, invocation.blocked) = (false, standing.is_blocked);
            self.rest(number);
        } else {
            match settled {
                Ok(outcome) => record.output = outcome.output.filter(|_| went_well),
                Err(error) => record.error = Some(error.message).filter(|_| status == AgentStatus::Error),
            }
            self.end(number, status);
        }
    }

    /// It holds no slot and no task until an answer comes, or a descendant ends.
    fn rest(&mut self, number: u64) {
        self.slots.release(number);
        self.read_waits(number);
        self.follow_descendants(number);
        self.entry(number).invocation.end.send_modify(|_| ());
        self.fill_slots();
    }

    /// The one way in which an invocation ends.
    pub fn end(&mut self, number: u64, status: AgentStatus) {
        self.active.remove(&number);
        self.slots.forget(number);
        let entry = self.entry(number);
        (entry.record.status, entry.invocation.working) = (status, false);
        std::mem::take(&mut entry.invocation.progress).conclude(&mut entry.record);
        if let Some(session) = entry.session() {
            entry.record.usage = session.usage().own.into();
        }
        if entry.shelved {
            entry.record.pending_calls.clear();
            self.publish(number);
        } else {
            self.wind_up(number);
        }
        self.entry(number).invocation.origin = None;
        self.fill_slots();
    }

    /// The record is stored before the queue is emptied, so that no crash loses what it hands back.
    fn wind_up(&mut self, number: u64) {
        let entry = self.entry(number);
        let queued = match (entry.session(), &entry.home) {
            (Some(session), _) => session.queued_texts(&entry.task_id()),
            (None, Some(home)) => home.queued_texts_of(&entry.record.id, &entry.task_id()),
            (None, None) => Vec::new(),
        };
        let Entry { record, invocation, .. } = entry;
        record.kept_task = invocation.task.take();
        record.undelivered.extend(queued.into_iter().chain(invocation.inbox.drain(..).map(|steer| steer.text)));
        (invocation.answers, invocation.rejoins) = Default::default();
        entry.has_stale_queue = entry.live.is_none();
        self.set_waits(number, Vec::new());
        self.stop_unawaited(number);
        self.pass_up(number);
        self.publish(number);
        if let Some(session) = self.entry(number).session() {
            session.drop_unfinished();
            self.jobs.push(Job::Release(number));
        }
    }
}

fn judge(invocation: &Invocation, settled: &Result<Outcome>) -> AgentStatus {
    let outcome = settled.as_ref().map_or_else(|error| error.outcome.as_deref(), Some);
    let was_aborted = outcome.is_some_and(|outcome| outcome.stop_reason == OutcomeStop::Aborted);
    match () {
        () if invocation.stopped || was_aborted && !invocation.hit_hard_limit => AgentStatus::Stopped,
        () if invocation.hit_hard_limit => AgentStatus::Aborted,
        () if settled.is_err() => AgentStatus::Error,
        () if invocation.wrap_up => AgentStatus::Steered,
        () => AgentStatus::Completed,
    }
}
