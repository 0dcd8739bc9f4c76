//! The journals that have something to commit, and whether anybody waits for that.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(super) struct CommitQueue<J> {
    queue: Mutex<Queue<J>>,
    changed: Notify,
}

struct Queue<J> {
    journals: VecDeque<Arc<J>>,
    urgent: bool,
}

impl<J> CommitQueue<J> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { queue: Mutex::new(Queue { journals: VecDeque::new(), urgent: false }), changed: Notify::new() })
    }

    pub fn enqueue(&self, journal: Arc<J>) {
        let mut queue = self.queue.lock();
        queue.journals.push_back(journal);
        if queue.journals.len() == 1 {
            self.changed.notify_one();
        }
    }

    pub fn hurry(&self) {
        let mut queue = self.queue.lock();
        if !queue.journals.is_empty() && !std::mem::replace(&mut queue.urgent, true) {
            self.changed.notify_one();
        }
    }

    /// Drops the journals that wait, each of which keeps this alive.
    pub fn clear(&self) {
        let journals = std::mem::take(&mut self.queue.lock().journals);
        drop(journals);
    }

    /// Takes the first journals. Any that are left do not linger again.
    pub fn take(&self, most: usize) -> Vec<Arc<J>> {
        let mut queue = self.queue.lock();
        let size = most.min(queue.journals.len());
        let group = queue.journals.drain(..size).collect();
        queue.urgent = !queue.journals.is_empty();
        group
    }

    pub async fn filled(&self) {
        self.until(|queue| !queue.journals.is_empty()).await;
    }

    pub async fn hurried(&self) {
        self.until(|queue| queue.urgent).await;
    }

    async fn until(&self, reached: impl Fn(&Queue<J>) -> bool) {
        while !reached(&self.queue.lock()) {
            self.changed.notified().await;
        }
    }
}
