//! Who is whose child, and who hears of an agent's end.

use std::sync::Arc;

use super::roster::{Conversation, Roster};
use crate::session::Session;
use crate::vocabulary::{Notice, StreamingBehavior};

impl Roster {
    pub fn add_conversation(&mut self, session: &Session) -> u64 {
        let number = self.next_number();
        self.conversations
            .insert(number, Conversation { session: session.downgrade(), id: session.state().session_id });
        number
    }

    /// The conversation is over. Its agents go on, but nobody is left to read their results.
    pub fn leave(&mut self, conversation: u64) {
        self.conversations.remove(&conversation);
        self.descendants(conversation).into_iter().for_each(|number| self.review(number));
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

    /// Who is to hear of the agent's end: the nearest ancestor that has not ended itself.
    pub fn hearer(&self, number: u64) -> Option<u64> {
        let parent = self.agents.get(&number)?.parent?;
        if self.conversations.contains_key(&parent) || self.active.contains(&parent) {
            Some(parent)
        } else {
            self.hearer(parent)
        }
    }

    /// The session of a conversation or an agent.
    pub fn session_of(&self, number: u64) -> Option<Session> {
        match self.conversations.get(&number) {
            Some(Conversation { session, id }) => session.upgrade().filter(|session| session.state().session_id == *id),
            None => self.agents.get(&number)?.session().cloned(),
        }
    }

    /// Tells of a background agent's end, unless someone has heard of it already.
    pub fn report(&mut self, number: u64) -> Option<()> {
        let hearer = self.hearer(number).filter(|_| self.closing.is_none())?;
        let (record, invocation) = self.agents.get(&number).map(|entry| (&entry.record, &entry.invocation))?;
        if !record.status.has_ended() || invocation.foreground || !invocation.unread || invocation.told.is_some() {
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
        let session = self.session_of(hearer)?;
        let past_full_queues = |_| session.send_message(Notice { urgent: true, ..notice.clone() });
        let id: Arc<str> = session.send_message(notice.clone()).or_else(past_full_queues).ok()?;
        self.entry(number).invocation.told = Some((hearer, id.clone()));
        self.agents.get_mut(&hearer)?.invocation.notices.insert(id, number);
        self.nudge(hearer);
        Some(())
    }

    /// Tells of the ends that came while the ancestor could not be told.
    pub fn report_below(&mut self, ancestor: u64) {
        for number in self.descendants(ancestor) {
            self.report(number);
        }
    }

    /// An agent has ended. What it had yet to hear of its descendants goes to its own ancestors.
    pub fn pass_up(&mut self, ended: u64) {
        let unheard = std::mem::take(&mut self.entry(ended).invocation.notices);
        for number in self.descendants(ended) {
            let invocation = &mut self.entry(number).invocation;
            if let Some((_, id)) = invocation.told.take_if(|(hearer, _)| *hearer == ended) {
                invocation.unread &= unheard.contains_key(&id);
            }
            self.report(number);
            self.review(number);
        }
    }

    /// The result has been read, or is about to be replaced, so nobody need hear of it.
    pub fn mark_read(&mut self, number: u64) {
        let invocation = &mut self.entry(number).invocation;
        invocation.unread = false;
        if let Some((hearer, id)) = invocation.told.clone() {
            self.session_of(hearer).iter().for_each(|session| drop(session.withdraw_queued(&id)));
            self.agents.get_mut(&hearer).and_then(|entry| entry.invocation.notices.remove(&id));
        }
    }
}
