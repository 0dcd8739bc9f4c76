//! Passes a session's events on to one watcher.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Worker;
use super::journal::Journal;
use crate::outbox::AnyOutbox;
use crate::runtime;
use crate::session::{Backpressure, Session, Subscriber};
use crate::session_store::Metadata;
use crate::session_store::letter::{FeedStart, Frame, Letter};
use crate::session_store::numbers::{Address, StreamId, random};
use crate::vocabulary::Event;

/// Events for another process gather for this long.
const FRAME_TIME: Duration = Duration::from_millis(8);
/// How often a feed that has events makes sure that its watcher still lives.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// Dropped, it ends. If the session is at rest, it first sends what it has.
pub(super) struct Feed {
    stop: DropGuard,
}

#[derive(Default)]
struct Gathered {
    events: Mutex<Vec<Arc<Event>>>,
    news: Notify,
}

impl Feed {
    /// Without a snapshot, the watcher is taken to have the session as it was at the number `from`.
    pub fn start(
        worker: &Arc<Worker>,
        (session, journal, metadata): (&Session, &Arc<Journal>, &Metadata),
        (watcher, stream): (Address, StreamId),
        from: Option<i64>,
    ) -> Option<Self> {
        let gathered = Arc::<Gathered>::default();
        let events = gathered.clone();
        let push = Box::new(move |event: &Arc<Event>, _, _: Option<&_>| events.events.lock().push(event.clone()));
        let subscriber = Subscriber { push, backlog: gathered.clone(), backpressure: Backpressure::Free };
        let subscription = session.add_subscriber(subscriber, from.is_none(), Arc::default()).ok()?;

        let mut start = Some(FeedStart { key: journal.key, token: journal.token, metadata: metadata.clone(), from });
        let (worker, session, journal) = (worker.clone(), session.clone(), journal.clone());
        let stop = CancellationToken::new();
        let feed = Self { stop: stop.clone().drop_guard() };
        runtime::spawn(async move {
            let (feed, mut checked) = (random(), Instant::now());
            for index in 0.. {
                let (events, rest) = session.with_standing(|standing| {
                    let is_at_rest = standing.is_quiet && !journal.has_work();
                    (std::mem::take(&mut *gathered.events.lock()), is_at_rest.then(|| journal.number()))
                });
                // How a session stops when it is taken away is no part of its story.
                if (journal.is_lost() || stop.is_cancelled()) && (rest.is_none() || !journal.has_saved_all()) {
                    break;
                }
                let frame = Frame { stream, feed, index, start: start.take(), events, rest };
                worker.post.send(watcher, Letter::Events(frame));
                if checked.elapsed() > CHECK_INTERVAL {
                    checked = Instant::now();
                    tokio::spawn(end_if_unwatched(worker.clone(), journal.id.clone(), stream, stop.clone()));
                }
                if watcher != worker.post.address {
                    runtime::sleep(FRAME_TIME).await;
                }
                if stop.run_until_cancelled(gathered.news.notified()).await.is_none()
                    && gathered.events.lock().is_empty()
                {
                    break;
                }
            }
            subscription.unsubscribe();
            stop.cancel();
        });
        Some(feed)
    }

    pub fn has_ended(&self) -> bool {
        self.stop.token().is_cancelled()
    }
}

async fn end_if_unwatched(worker: Arc<Worker>, id: Arc<str>, stream: StreamId, stop: CancellationToken) {
    if worker.location.watchers(&id).await.is_ok_and(|streams| !streams.contains(&stream)) {
        stop.cancel();
    }
}

impl AnyOutbox for Gathered {
    fn flush(&self) {
        if !self.events.lock().is_empty() {
            self.news.notify_one();
        }
    }

    fn is_full(&self) -> bool {
        false
    }

    fn caught_up(self: Arc<Self>) -> Option<BoxFuture<'static, ()>> {
        None
    }
}
