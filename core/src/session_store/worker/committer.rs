//! Commits the batches of all of a worker's sessions, as many together as have gathered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::journal::Journal;
use crate::runtime;
use crate::session_store::letter::Letter;
use crate::session_store::location::{Address, Batch, Location, Saved};
use crate::session_store::post::Post;

/// How long a change that nobody waits for may wait for one that somebody does.
const LINGER: Duration = Duration::from_millis(5);
const RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_GROUP: usize = 256;

#[derive(Default)]
pub(super) struct Committer {
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    journals: VecDeque<Arc<Journal>>,
    urgent: bool,
}

impl Committer {
    pub fn enqueue(&self, journal: Arc<Journal>) {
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

    pub async fn run(self: &Arc<Self>, location: &dyn Location, post: &Arc<Post>) {
        let mut group_size = MAX_GROUP;
        loop {
            self.until(|queue| !queue.journals.is_empty()).await;
            let _ = tokio::time::timeout(LINGER, self.until(|queue| queue.urgent)).await;
            let (journals, batches) = self.take_group(group_size);
            if batches.is_empty() {
                continue;
            }
            let (results, mut failed) = (location.save(&batches).await, Vec::new());
            for ((journal, batch), result) in journals.into_iter().zip(&batches).zip(results) {
                match result {
                    Ok(Saved::Whole(senders)) => {
                        journal.committed();
                        announce(&journal, batch, senders, post);
                    }
                    Ok(Saved::Refused) => {
                        tracing::warn!(session = ?journal.id, "lost the lease: another worker has the session, or it was deleted");
                        journal.lose();
                    }
                    Err(error) => {
                        journal.failed(error);
                        failed.push(journal);
                    }
                }
            }
            // Smaller groups keep one batch that the location cannot take from holding up the others.
            group_size = if failed.is_empty() { MAX_GROUP.min(group_size * 2) } else { batches.len().div_ceil(2) };
            self.retry_later(failed);
        }
    }

    async fn until(&self, reached: impl Fn(&Queue) -> bool) {
        while !reached(&self.queue.lock()) {
            self.changed.notified().await;
        }
    }

    fn take_group(&self, size: usize) -> (Vec<Arc<Journal>>, Vec<Arc<Batch>>) {
        let mut queue = self.queue.lock();
        let size = size.min(queue.journals.len());
        let mut group: Vec<_> = queue.journals.drain(..size).collect();
        queue.urgent = !queue.journals.is_empty();
        drop(queue);
        // One that is being retried may be there twice.
        group.sort_by_key(Arc::as_ptr);
        group.dedup_by(|one, other| Arc::ptr_eq(one, other));
        group.into_iter().filter_map(|journal| journal.next_batch().map(|batch| (journal, batch))).unzip()
    }

    fn retry_later(self: &Arc<Self>, journals: Vec<Arc<Journal>>) {
        if !journals.is_empty() {
            let committer = self.clone();
            runtime::spawn(async move {
                runtime::sleep(RETRY_DELAY).await;
                journals
                    .into_iter()
                    .filter(|journal| !journal.is_lost())
                    .for_each(|journal| committer.enqueue(journal));
            });
        }
    }
}

fn announce(journal: &Journal, batch: &Batch, senders: Vec<(usize, Vec<Address>)>, post: &Arc<Post>) {
    for (index, addresses) in senders {
        let record = &batch.records[index];
        for address in addresses {
            let (request, stage) = (record.request.clone(), record.progress.clone().into());
            post.send(address, Letter::Progress { id: journal.id.clone(), key: batch.key, request, stage });
        }
    }
}
