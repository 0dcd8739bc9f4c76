//! Agents that are stored with their conversation: what is saved, how they come back, and how they are put away.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Invocation};
use super::record::{AgentRecord, AgentStatus};
use super::roster::Roster;
use crate::session::{Done, Lineage};
use crate::store::{AgentState, Change, ChildCall};
use crate::vocabulary::{Error, ErrorCode, Origin, Result, json};

const GIVEN_UP: &str = "its work was given up, because its session could not go on with it";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved<R, I> {
    record: R,
    /// The id of its parent, if that is an agent.
    parent: Option<String>,
    has_stale_queue: bool,
    invocation: I,
}

impl Roster {
    /// Writes where the agent stands to its home, if it has one.
    pub fn save(&mut self, number: u64) -> Result<()> {
        let entry = &self.agents[&number];
        let Some(home) = entry.home.as_ref().filter(|_| !entry.shelved) else { return Ok(()) };
        let line: Vec<_> = self.line_of(number).iter().filter_map(|above| self.agents.get(above)).collect();
        let topmost = line.last().filter(|_| line.iter().all(|entry| entry.invocation.foreground));
        let via = topmost.and_then(|topmost| topmost.invocation.call.as_ref());
        let calls =
            entry.invocation.waits.iter().map(|call| ChildCall { call: call.clone(), via: via.cloned() }).collect();
        let Entry { record, invocation, has_stale_queue, .. } = entry;
        let parent = line.get(1).map(|parent| parent.record.id.clone());
        let saved = json::to_value(Saved { record, parent, has_stale_queue: *has_stale_queue, invocation });
        let working = matches!(record.status, AgentStatus::Queued | AgentStatus::Running);
        home.save(&record.id, Some(AgentState { working, calls, saved }))
    }

    /// Brings back the agents that the conversation's store holds. None of them goes on before [`Self::wake`].
    pub fn restore(&mut self, lineage: Lineage) -> Result<u64> {
        let stored = lineage.stored_agents().into_iter().map(|(state, changes)| {
            let saved = Saved::<AgentRecord, Invocation>::deserialize(&state.saved);
            let damaged =
                |fault| Error::new(ErrorCode::Store, format!("the record of a child agent is damaged: {fault}"));
            Ok((saved.map_err(damaged)?, state.working, changes))
        });
        let stored = stored.collect::<Result<Vec<_>>>()?;
        let root = self.add_conversation(lineage.clone());
        self.conversations.entry(root).and_modify(|conversation| conversation.dormant = true);
        for (Saved { record, parent, has_stale_queue, invocation }, working, changes) in stored {
            let lineage = parent.is_none().then(|| lineage.clone());
            let parent = parent.map_or(Some(root), |id| self.numbers.get(&id).copied());
            if parent.is_some_and(|parent| parent == root || self.agents[&parent].root == root) {
                let mut entry = Entry { record, parent, lineage, has_stale_queue, invocation, ..Entry::default() };
                entry.catch_up(working, &changes);
                let has_ended = entry.record.status.has_ended();
                let number = self.add(entry);
                self.active.extend((!has_ended).then_some(number));
            }
        }
        for number in self.descendants(root) {
            self.show_calls(number);
            self.review(number);
        }
        Ok(root)
    }

    /// The program goes on with the conversation, so its handlers are in place, and its agents may go on too.
    pub fn wake(&mut self, conversation: u64, origin: Option<Origin>) {
        if !self.conversations.get_mut(&conversation).is_some_and(|root| std::mem::take(&mut root.dormant)) {
            return;
        }
        let mut family = self.descendants(conversation);
        family.retain(|number| self.active.contains(number) && !self.agents[number].shelved);
        let dormant: Vec<_> =
            family.iter().copied().filter(|number| self.agents[number].record.status == AgentStatus::Queued).collect();
        family.iter().for_each(|&number| self.entry(number).invocation.origin.clone_from(&origin));
        let parents = [conversation].into_iter().chain(self.descendants(conversation));
        parents.for_each(|parent| self.stop_unawaited(parent));
        for number in dormant {
            let Entry { record, invocation, .. } = self.entry(number);
            match () {
                () if record.status.has_ended() => {}
                () if invocation.stopped => self.end(number, AgentStatus::Stopped),
                () if invocation.hit_hard_limit => self.end(number, AgentStatus::Aborted),
                () if record.error.is_some() => self.end(number, AgentStatus::Error),
                () => self.launch(number),
            }
        }
        self.report_below(conversation);
    }

    /// Comes before all that the program does with an agent or a conversation.
    pub fn wake_family(&mut self, member: u64, origin: Option<Origin>) -> Result<()> {
        let Some(entry) = self.agents.get(&member) else {
            self.wake(member, origin);
            return Ok(());
        };
        if entry.shelved {
            let why = format!("{} is stored with a session that has closed; open that again", entry.record.id);
            return Err(Error::new(ErrorCode::Closed, why));
        }
        self.wake(entry.root, origin);
        Ok(())
    }

    /// The conversation is over here. Agents that are stored with it are put away, and the others go on as orphans.
    pub fn leave(&mut self, conversation: u64, time: Duration) -> Vec<Done<Result<()>>> {
        self.conversations.remove(&conversation);
        let family = self.descendants(conversation);
        let stored: Vec<_> = family.iter().copied().filter(|number| self.agents[number].home.is_some()).collect();
        let drains = self.shelve(&stored, time);
        family.into_iter().for_each(|number| self.review(number));
        drains
    }

    /// Stops the agents here and leaves them in the store as they are. Their running calls get `time` to end.
    pub fn shelve(&mut self, agents: &[u64], time: Duration) -> Vec<Done<Result<()>>> {
        let mut agents = agents.to_vec();
        agents.retain(|&number| !std::mem::replace(&mut self.entry(number).shelved, true));
        agents.iter().for_each(|&number| self.slots.forget(number));
        let mut drains = Vec::new();
        for number in agents {
            let entry = self.entry(number);
            entry.invocation.stop.cancel();
            drains.extend(entry.session().map(|session| session.drain(time)));
            if !entry.record.status.has_ended() {
                // What it did not finish here is not its result.
                entry.invocation.stopped = true;
                if !entry.invocation.working {
                    self.end(number, AgentStatus::Stopped);
                }
            }
        }
        self.fill_slots();
        drains
    }
}

impl Entry {
    /// Its own changes are newer than what was saved of it.
    fn catch_up(&mut self, working: bool, changes: &[Change]) {
        if self.record.status.has_ended() {
            self.has_stale_queue = true;
            self.invocation.end.send_replace(Some(self.record.clone()));
            return;
        }
        if self.record.status != AgentStatus::Waiting {
            (self.record.status, self.record.error) = (AgentStatus::Queued, (!working).then(|| GIVEN_UP.into()));
        }
        let task_id = self.task_id();
        let Self { record, invocation, .. } = self;
        (record.turns, record.tool_uses, record.compactions, record.active_tools) = Default::default();
        for change in changes {
            match change {
                Change::Accept { message, .. } => invocation.inbox.retain(|steer| *steer.id != *message.id),
                Change::Compact { .. } => record.compactions += 1,
                Change::Append { message, .. } if message.id() == Some(&task_id) => {
                    (invocation.task, invocation.progress, record.turns) = Default::default();
                }
                Change::Append { message, .. } => invocation.progress.recount(record, message),
                _ => {}
            }
        }
        if invocation.task.is_some() {
            (invocation.progress, record.turns) = Default::default();
        }
        invocation.good_turns = record.turns.saturating_sub(u32::from(invocation.progress.has_open_calls()));
    }
}
