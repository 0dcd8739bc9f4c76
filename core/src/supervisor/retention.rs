//! How long an agent is kept.

use tokio_util::sync::CancellationToken;

use super::entry::{Entry, Retention};
use super::record::{AgentChange, AgentStatus};
use super::roster::{Delay, Job, Roster};

impl Roster {
    /// Starts the agent's last `retainMs` if nothing needs it any more, and ends that wait if something does again.
    pub fn review(&mut self, number: u64) {
        let has_hearer = self.hearer(number).is_some();
        let closing = self.closing.is_some();
        let Entry { record, invocation, parent, shelved, handles, retention, .. } = self.entry(number);
        let is_at_work = matches!(record.status, AgentStatus::Queued | AgentStatus::Running);
        let is_awaited = !invocation.read && !*shelved && (has_hearer || parent.is_none());
        if *handles > 0 || is_at_work || is_awaited || closing {
            *retention = Retention::Needed;
        } else if matches!(retention, Retention::Needed) {
            // The record of one that goes on elsewhere would mislead.
            let delay = if *shelved && invocation.stopped { Delay::None } else { Delay::Retention };
            self.expire_after(number, delay);
        }
    }

    fn expire_after(&mut self, number: u64, delay: Delay) {
        let timer = CancellationToken::new();
        self.entry(number).retention = Retention::Ending { _timer: timer.clone().drop_guard() };
        self.jobs.push(Job::Expire(number, delay, timer));
    }

    /// The agent's last `retainMs` is over.
    pub fn expire(&mut self, number: u64) {
        let entry = &self.agents[&number];
        let call = entry.invocation.call.as_ref().filter(|_| entry.home.is_some() && !entry.shelved);
        let parent = call.zip(entry.parent.and_then(|parent| self.lineage_of(parent)));
        // A call that is run again after a crash must find it, or it would spawn another.
        if parent.is_some_and(|(call, parent)| !parent.has_left(call)) {
            return self.expire_after(number, Delay::Retry);
        }
        self.entry(number).retention = Retention::Due;
        // An orphan that waits has nobody to answer it.
        self.stop(number);
        self.evict(number);
    }

    /// An agent outlasts its children, since its handlers cover them.
    fn evict(&mut self, number: u64) -> Option<()> {
        let is_due = matches!(self.agents.get(&number)?.retention, Retention::Due);
        if !is_due || self.closing.is_some() || self.children_of(number).next().is_some() {
            return None;
        }
        let id = &self.agents[&number].record.id;
        // Its session may have been opened again, with another entry for it.
        if self.numbers.get(id) == Some(&number) {
            self.numbers.remove(id);
            self.announce(number, AgentChange::Evicted);
        }
        let entry = self.agents.remove(&number)?;
        entry.home.iter().filter(|_| !entry.shelved).for_each(|home| drop(home.save(&entry.record.id, None)));
        let (parent, call) = (entry.parent, entry.invocation.call.clone());
        self.jobs.push(Job::Close(Box::new(entry)));
        self.children.remove(&(parent?, number));
        parent.zip(call).and_then(|call| self.calls.remove(&call));
        self.evict(parent?)
    }
}
