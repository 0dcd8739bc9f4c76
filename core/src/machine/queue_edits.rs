//! What a caller may do to messages that are still queued.

use std::sync::Arc;

use super::{Machine, Proposal};
use crate::store::{Change, Queued};
use crate::vocabulary::{Cleared, Content, Destination, Error, ErrorCode, Input, Origin, QueueMode, QueueName, Result};

impl Machine {
    /// Hands back the user's messages. Notices stay.
    pub fn clear_queue(&self) -> Result<Proposal<Cleared>> {
        self.check_open()?;
        let queues = &self.ledger.queues;
        let texts = |queue| queues.shown(queue).map(|message| message.text.to_string()).collect();
        let shown = || queues.shown(QueueName::Steering).chain(queues.shown(QueueName::FollowUp));
        let cleared = Cleared {
            steering: texts(QueueName::Steering),
            follow_up: texts(QueueName::FollowUp),
            images: shown().flat_map(|message| message.images.iter().cloned().map(Content::Image)).collect(),
            documents: shown().flat_map(|message| message.documents.iter().cloned().map(Content::Document)).collect(),
        };
        let ids: Vec<_> = shown().map(|message| message.id.clone()).collect();
        let change = (!ids.is_empty()).then(|| Change::Remove { ids: ids.clone(), forget: false });
        Ok(Proposal::new(change, move |machine| {
            machine.removed(&ids, !ids.is_empty());
            cleared
        }))
    }

    /// Hands one message back. With `forget`, its id can be accepted anew.
    pub fn remove(&self, id: &str, forget: bool) -> Result<Proposal<Input>> {
        let Queued { id, text, images, documents, notice, .. } = self.queued(id)?.clone();
        Ok(Proposal::new(Some(Change::Remove { ids: vec![id.clone()], forget }), move |machine| {
            machine.removed(&[id], notice.is_none());
            Input { text: text.to_string(), images, documents, ..Input::default() }
        }))
    }

    pub(super) fn removed(&mut self, ids: &[Arc<str>], were_shown: bool) {
        ids.iter().for_each(|id| drop(self.senders.remove(id)));
        self.hurried.retain(|id| !ids.contains(id));
        if were_shown {
            self.announce_queues();
        }
    }

    pub fn edit(&self, id: &str, text: &str) -> Result<Proposal<()>> {
        let message = self.queued(id)?;
        self.policy.limits.check_message(text, message.attachment_bytes())?;
        Input::check_not_empty(text, message.attachment_bytes())?;
        self.ledger.queues.check_room(0, text.len().saturating_sub(message.text.len()), 0, &self.policy.limits)?;
        Ok(Proposal::new(Some(Change::Edit { id: message.id.clone(), text: text.into() }), Self::announce_queues))
    }

    /// `index` counts the user's messages. Without one, or past the end, the message goes last, except that a steer
    /// which is only hurried keeps its place.
    pub fn move_queued(
        &self,
        id: &str,
        to: Destination,
        index: Option<usize>,
        origin: Option<Origin>,
    ) -> Result<Proposal<()>> {
        let (message, queues) = (self.queued(id)?, &self.ledger.queues);
        let (id, from_user) = (message.id.clone(), message.notice.is_none());
        let queue = if to == Destination::FollowUp { QueueName::FollowUp } else { QueueName::Steering };
        let mut others = queues.shown(queue).map(|message| &message.id).filter(|other| **other != id);
        let before = index.and_then(|index| others.nth(index)).cloned();
        drop(others);
        let stays = to == Destination::Now && index.is_none() && queues.queue_of(&id) == Some(queue);
        Ok(Proposal::new((!stays).then(|| Change::Move { id: id.clone(), queue, before }), move |machine| {
            if !stays {
                machine.announce_queues();
            }
            machine.enqueued(queue, from_user);
            match to {
                Destination::Now => machine.hurry(id, origin),
                Destination::FollowUp => machine.hurried.retain(|other| *other != id),
                Destination::Steering => {}
            }
        }))
    }

    pub fn set_mode(&self, queue: QueueName, mode: QueueMode) -> Result<Proposal<()>> {
        self.check_open().map(|()| Change::Mode { queue, mode }.into())
    }

    pub fn queued(&self, id: &str) -> Result<&Queued> {
        self.check_open()?;
        self.ledger.queues.get(id).ok_or_else(|| {
            let why = "it was delivered or handed back, or never accepted";
            Error::new(ErrorCode::NotQueued, format!("the message {id:.64} is not queued: {why}"))
        })
    }
}
