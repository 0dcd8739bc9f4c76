//! What a caller may do to messages that are still queued.

use super::Machine;
use crate::store::{Change, Queued};
use crate::vocabulary::{Cleared, Content, Error, ErrorCode, Input, QueueMode, QueueName, Result};

impl Machine {
    /// Hands back the user's messages. Notices stay.
    pub fn clear_queue(&mut self) -> Result<Cleared> {
        self.check_open()?;
        let queues = &self.ledger.queues;
        let texts = |queue| queues.shown(queue).map(|message| message.text.to_string()).collect();
        let shown = || queues.shown(QueueName::Steering).chain(queues.shown(QueueName::FollowUp));
        let cleared = Cleared {
            steering: texts(QueueName::Steering),
            follow_up: texts(QueueName::FollowUp),
            documents: Vec::new(),
            images: shown().flat_map(|message| message.images.iter().cloned().map(Content::Image)).collect(),
        };
        let ids: Vec<_> = shown().map(|message| message.id.clone()).collect();
        if !ids.is_empty() {
            self.commit(Change::Remove { ids })?;
            self.announce_queues();
        }
        Ok(cleared)
    }

    pub fn withdraw(&mut self, id: &str) -> Result<Input> {
        let Queued { id, text, images, notice } = self.queued(id)?.clone();
        self.commit(Change::Remove { ids: vec![id] })?;
        if notice.is_none() {
            self.announce_queues();
        }
        Ok(Input { text: text.to_string(), images, ..Input::default() })
    }

    pub fn edit(&mut self, id: &str, text: &str) -> Result<()> {
        let message = self.queued(id)?;
        self.policy.limits.check_message(text, &message.images)?;
        Input::check_not_empty(text, &message.images)?;
        self.ledger.queues.check_room(0, text.len().saturating_sub(message.text.len()), 0, &self.policy.limits)?;
        self.commit(Change::Edit { id: message.id.clone(), text: text.into() })?;
        self.announce_queues();
        Ok(())
    }

    /// `index` counts the user's messages. Without one, or past the end, the message goes last.
    pub fn move_queued(&mut self, id: &str, queue: QueueName, index: Option<usize>) -> Result<()> {
        let id = self.queued(id)?.id.clone();
        let mut others = self.ledger.queues.shown(queue).map(|message| &message.id).filter(|other| **other != id);
        let before = index.and_then(|index| others.nth(index)).cloned();
        drop(others);
        self.commit(Change::Move { id, queue, before })?;
        self.announce_queues();
        Ok(())
    }

    pub fn set_mode(&mut self, queue: QueueName, mode: QueueMode) -> Result<()> {
        self.check_open()?;
        self.commit(Change::Mode { queue, mode })
    }

    pub fn queued(&self, id: &str) -> Result<&Queued> {
        self.check_open()?;
        self.ledger.queues.get(id).ok_or_else(|| {
            let why = "it was delivered or handed back, or never accepted";
            Error::new(ErrorCode::NotQueued, format!("the message {id:.64} is not queued: {why}"))
        })
    }
}
