//! How long an agent is kept.

use tokio_util::sync::CancellationToken;

use super::entry::Retention;
use super::record::AgentChange;
use super::roster::{Job, Roster};

impl Roster {
    /// Starts the agent's last `retainMs` if nothing needs it any more, and ends that wait if something does again.
    pub fn review(&mut self, number: u64) {
        let has_reader = self.hearer(number).is_some();
        let closing = self.closing.is_some();
        let entry = self.entry(number);
        let awaits_reader = entry.invocation.unread && (has_reader || entry.parent.is_none());
        if entry.handles > 0 || !entry.record.status.has_ended() || awaits_reader || closing {
            entry.retention = Retention::Needed;
        } else if matches!(entry.retention, Retention::Needed) {
            let timer = CancellationToken::new();
            entry.retention = Retention::Ending { _timer: timer.clone().drop_guard() };
            self.jobs.push(Job::Expire(number, timer));
        }
    }

    /// The agent's last `retainMs` is over.
    pub fn expire(&mut self, number: u64) {
        self.entry(number).retention = Retention::Due;
        self.evict(number);
    }

    /// An agent outlasts its children, since its handlers cover them.
    fn evict(&mut self, number: u64) -> Option<()> {
        let is_due = matches!(self.agents.get(&number)?.retention, Retention::Due);
        if !is_due || self.closing.is_some() || self.children_of(number).next().is_some() {
            return None;
        }
        self.announce(number, AgentChange::Evicted);
        let entry = self.agents.remove(&number)?;
        self.numbers.remove(&entry.record.id);
        let parent = entry.parent;
        self.jobs.push(Job::Close(Box::new(entry)));
        self.children.remove(&(parent?, number));
        self.evict(parent?)
    }
}
