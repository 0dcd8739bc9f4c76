//! The steering and follow-up queues.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::store::Queued;
use crate::vocabulary::{Error, Limits, QueueMode, QueueName, QueueState, Result, size};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Queues {
    lists: [VecDeque<Queued>; 2],
    modes: [QueueMode; 2],
    text_bytes: usize,
    attachment_bytes: usize,
    notices: usize,
}

impl Queued {
    pub(crate) fn attachment_bytes(&self) -> usize {
        size::attachment_bytes(&self.images, &self.documents)
    }
}

impl Queues {
    pub fn mode(&self, queue: QueueName) -> QueueMode {
        self.modes[queue as usize]
    }

    pub fn set_mode(&mut self, queue: QueueName, mode: QueueMode) {
        self.modes[queue as usize] = mode;
    }

    pub fn len(&self) -> usize {
        self.lists.iter().map(VecDeque::len).sum()
    }

    /// How many messages are the user's.
    pub fn pending(&self) -> usize {
        self.len() - self.notices
    }

    pub fn front(&self, queue: QueueName) -> Option<&Queued> {
        self.lists[queue as usize].front()
    }

    pub fn all(&self) -> impl Iterator<Item = &Queued> {
        self.lists.iter().flatten()
    }

    /// The user's messages in one queue.
    pub fn shown(&self, queue: QueueName) -> impl Iterator<Item = &Queued> {
        self.lists[queue as usize].iter().filter(|message| message.notice.is_none())
    }

    pub fn get(&self, id: &str) -> Option<&Queued> {
        self.find(id).map(|(list, at)| &self.lists[list][at])
    }

    pub fn queue_of(&self, id: &str) -> Option<QueueName> {
        self.find(id).map(|(list, _)| [QueueName::Steering, QueueName::FollowUp][list])
    }

    pub fn state(&self) -> QueueState {
        let columns = |queue| self.shown(queue).map(|message| (message.text.shared(), message.id.clone())).unzip();
        let (steering, steering_ids) = columns(QueueName::Steering);
        let (follow_up, follow_up_ids) = columns(QueueName::FollowUp);
        QueueState { steering, follow_up, steering_ids, follow_up_ids }
    }

    pub fn check_room(
        &self,
        messages: usize,
        text_bytes: usize,
        attachment_bytes: usize,
        limits: &Limits,
    ) -> Result<()> {
        let checks = [
            (self.len(), messages, limits.queue_messages, "the number of queued messages", "queueMessages"),
            (self.text_bytes, text_bytes, limits.queue_text_bytes, "the size of the queued text", "queueTextBytes"),
            (
                self.attachment_bytes,
                attachment_bytes,
                limits.queue_image_bytes,
                "the size of the queued images and documents",
                "queueImageBytes",
            ),
        ];
        match checks.into_iter().find(|&(held, added, limit, ..)| added > 0 && held + added > limit) {
            Some((_, _, limit, what, option)) => Err(Error::limit(what, option, limit)),
            None => Ok(()),
        }
    }

    pub fn insert(&mut self, message: Queued, queue: QueueName, before: Option<&str>) {
        self.text_bytes += message.text.len();
        self.attachment_bytes += message.attachment_bytes();
        self.notices += usize::from(message.notice.is_some());
        let list = &mut self.lists[queue as usize];
        let at = before.and_then(|id| list.iter().position(|other| *other.id == *id));
        list.insert(at.unwrap_or(list.len()), message);
    }

    pub fn remove(&mut self, id: &str) -> Option<Queued> {
        let (list, at) = self.find(id)?;
        let message = self.lists[list].remove(at)?;
        self.text_bytes -= message.text.len();
        self.attachment_bytes -= message.attachment_bytes();
        self.notices -= usize::from(message.notice.is_some());
        Some(message)
    }

    pub fn edit(&mut self, id: &str, text: Arc<str>) {
        if let Some((list, at)) = self.find(id) {
            let message = &mut self.lists[list][at];
            self.text_bytes = self.text_bytes - message.text.len() + text.len();
            message.text = (&*text).into();
        }
    }

    fn find(&self, id: &str) -> Option<(usize, usize)> {
        (0..2).find_map(|list| Some((list, self.lists[list].iter().position(|message| *message.id == *id)?)))
    }
}
