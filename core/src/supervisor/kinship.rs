//! Who is whose child, and who hears of an agent's end.

use super::roster::{Conversation, Roster};
use crate::session::Lineage;
use crate::vocabulary::{Notice, StreamingBehavior};

impl Roster {
    pub fn add_conversation(&mut self, lineage: Lineage) -> u64 {
        let number = self.next_number();
        self.conversations.insert(number, Conversation { lineage, dormant: false });
        number
    }

    pub fn children_of(&self, parent: u64) -> impl Iterator<Item = u64> {
        self.children.range((parent, 0)..=(parent, u64::MAX)).map(|&(_, child)| child)
    }

    /// Each comes after its parent.
    pub fn descendants(&self, ancestor: u64) -> Vec<u64> {
        let mut found: Vec<_> = self.children_of(ancestor).collect();
        let mut visited = 0;
        while let Some(&next) = found.get(visited) {
            found.extend(self.children_of(next));
            visited += 1;
        }
        found
    }

    /// The agent, its parent, and so on.
    pub fn line_of(&self, number: u64) -> Vec<u64> {
        std::iter::successors(Some(number), |below| self.agents.get(below)?.parent).collect()
    }

    pub fn depth_of(&self, number: u64) -> u32 {
        self.agents.get(&number).map_or(0, |entry| entry.depth)
    }

    pub fn ancestor_at(&self, number: u64, depth: u32) -> Option<u64> {
        self.line_of(number).into_iter().find(|&above| self.depth_of(above) == depth)
    }

    /// Who is to hear of the agent's end: the nearest ancestor that has not ended itself.
    pub fn hearer(&self, number: u64) -> Option<u64> {
        let parent = self.agents.get(&number)?.parent?;
        if self.conversations.contains_key(&parent) || self.active.contains(&parent) {
            Some(parent)
        } else {
            self.hearer(parent)
        }
    }

    /// The way to a conversation, or to an agent whose session is open.
    pub fn lineage_of(&self, number: u64) -> Option<Lineage> {
        match self.conversations.get(&number) {
            Some(conversation) => Some(conversation.lineage.clone()),
            None => self.agents.get(&number)?.session()?.lineage().ok(),
        }
    }

    /// Tells of a background agent's end, unless someone has heard of it already. Gives who was told.
    pub fn report(&mut self, number: u64) -> Option<u64> {
        let entry = self.agents.get(&number).filter(|entry| entry.record.status.has_ended() && !entry.shelved)?;
        let (record, invocation) = (&entry.record, &entry.invocation);
        // A foreground agent's own call tells of it.
        if invocation.foreground || invocation.read || invocation.told.is_some() || self.closing.is_some() {
            return None;
        }
        let notice = Notice {
            text: format!(
                "Background agent {} ({}) has ended: {}. Call get_subagent_result for its result.",
                record.id, record.r#type, record.status
            ),
            deliver_as: StreamingBehavior::FollowUp,
            trigger_turn: true,
            urgent: false,
            custom_type: Some("agent_end".into()),
        };
        let hearer = self.hearer(number)?;
        if let Some(lineage) = self.lineage_of(hearer) {
            lineage.notify_once(&entry.notice_id(), notice, invocation.origin.clone()).ok()?;
            self.entry(number).invocation.told = Some(self.depth_of(hearer));
        }
        if self.active.contains(&hearer) {
            self.nudge(hearer);
        }
        Some(hearer)
    }

    /// Tells of the ends that came while the ancestor could not be told.
    pub fn report_below(&mut self, ancestor: u64) {
        for number in self.descendants(ancestor) {
            if self.report(number).is_some() {
                self.save(number).ok();
            }
        }
    }

    /// An agent has ended. What it had yet to hear of its descendants goes to its own ancestors.
    pub fn pass_up(&mut self, ended: u64) {
        let (depth, lineage) = (self.depth_of(ended), self.lineage_of(ended));
        for number in self.descendants(ended) {
            let entry = self.entry(number);
            if entry.invocation.told.take_if(|told| *told == depth).is_some() {
                entry.invocation.read |= lineage.as_ref().is_some_and(|lineage| !lineage.take_back(&entry.notice_id()));
                self.report(number);
                self.save(number).ok();
            } else if self.report(number).is_some() {
                self.save(number).ok();
            }
            self.review(number);
        }
    }

    /// The result has been read, or is about to be replaced, so nobody need hear of it.
    pub fn mark_read(&mut self, number: u64) {
        let entry = self.entry(number);
        if std::mem::replace(&mut entry.invocation.read, true) {
            return;
        }
        let (told, id) = (entry.invocation.told, entry.notice_id());
        told.and_then(|depth| self.lineage_of(self.ancestor_at(number, depth)?)).map(|hearer| hearer.take_back(&id));
        self.save(number).ok();
    }
}
