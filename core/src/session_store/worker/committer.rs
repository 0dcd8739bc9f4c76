//! Commits the batches of all of a worker's sessions, as many together as have gathered.

use std::sync::Arc;
use std::time::Duration;

use super::commit_queue::CommitQueue;
use super::journal::Journal;
use crate::runtime;
use crate::session_store::letter::Letter;
use crate::session_store::location::{Batch, Location, Saved};
use crate::session_store::numbers::Address;
use crate::session_store::post::Post;

/// How long a change that nobody waits for may wait for one that somebody does.
const LINGER: Duration = Duration::from_millis(5);
const RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_GROUP: usize = 256;

pub(super) async fn run(queue: &Arc<CommitQueue<Journal>>, location: &dyn Location, post: &Arc<Post>) {
    let mut group_size = MAX_GROUP;
    loop {
        queue.filled().await;
        let _ = tokio::time::timeout(LINGER, queue.hurried()).await;
        let (journals, batches) = take_group(queue, group_size);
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
        retry_later(queue, failed);
    }
}

fn take_group(queue: &CommitQueue<Journal>, size: usize) -> (Vec<Arc<Journal>>, Vec<Arc<Batch>>) {
    let mut group = queue.take(size);
    // One that is being retried may be there twice.
    group.sort_by_key(Arc::as_ptr);
    group.dedup_by(|one, other| Arc::ptr_eq(one, other));
    group.into_iter().filter_map(|journal| journal.next_batch().map(|batch| (journal, batch))).unzip()
}

fn retry_later(queue: &Arc<CommitQueue<Journal>>, journals: Vec<Arc<Journal>>) {
    if !journals.is_empty() {
        let queue = queue.clone();
        runtime::spawn(async move {
            runtime::sleep(RETRY_DELAY).await;
            journals.into_iter().filter(|journal| !journal.is_lost()).for_each(|journal| queue.enqueue(journal));
        });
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
