//! A handle's events: a snapshot, then what the session's workers send, and a new snapshot wherever there is a gap.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::Stream;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use super::read::{FIRST_PATIENCE, MAX_PATIENCE};
use super::{Client, LOOK_INTERVAL};
use crate::runtime;
use crate::session_store::letter::{Frame, Letter};
use crate::session_store::location::{Found, closed};
use crate::session_store::naming::Name;
use crate::session_store::numbers::{Address, Key, StreamId, Token, random};
use crate::session_store::view;
use crate::vocabulary::{ErrorCode, Event, Result, size};

/// A reader that is further behind than this misses events, and gets a snapshot when it has caught up.
const BUFFER_BYTES: usize = 16 * 1024 * 1024;
/// How long the first frame of a new worker waits for the last frame of the one before.
const REORDER_TIME: Duration = Duration::from_millis(200);
/// After a pause this long, the location may have forgotten this process's watchers.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// The events of a stored session, from any process. It ends when the store closes or the session is deleted.
pub struct StoreEvents {
    events: mpsc::UnboundedReceiver<(Result<Arc<Event>>, usize)>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    emptied: Notify,
}

#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<StreamId, Inbox>>);

/// The id of a stream's session, and the way to the stream's task.
type Inbox = (Arc<str>, mpsc::UnboundedSender<News>);

enum News {
    Frame(Frame),
    /// What the location says of the session.
    Seen(Option<Found>),
    Missed,
    Deleted(Key),
}

/// Where a stream stands in the session's story.
#[derive(Default)]
struct Place {
    /// Set once the session is known to have been written to.
    key: Option<Key>,
    /// The key and the token of the feed that it follows.
    fed_key: Option<Key>,
    token: Option<Token>,
    /// The feed that it follows, and the index of its next frame.
    feed: Option<(i64, u64)>,
    /// The session's number, while it is at rest.
    rest: Option<i64>,
}

struct Watcher {
    client: Arc<Client>,
    name: Arc<Name>,
    stream: StreamId,
    news: mpsc::UnboundedReceiver<News>,
    events: mpsc::UnboundedSender<(Result<Arc<Event>>, usize)>,
    backlog: Arc<Backlog>,
    place: Place,
    holder: Option<Address>,
}

impl Watchers {
    pub fn deliver(&self, frame: Frame) {
        if let Some((_, news)) = self.0.lock().get(&frame.stream) {
            let _ = news.send(News::Frame(frame));
        }
    }

    pub fn missed(&self) {
        self.0.lock().values().for_each(|(_, news)| drop(news.send(News::Missed)));
    }

    pub fn deleted(&self, id: &str, key: Key) {
        self.0.lock().values().filter(|(of, _)| **of == *id).for_each(|(_, news)| drop(news.send(News::Deleted(key))));
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

impl Client {
    /// Later calls of this process on the session wait for the snapshot, so the stream has all that they cause.
    pub(in crate::session_store) fn watch(self: &Arc<Self>, name: Arc<Name>) -> Result<StoreEvents> {
        runtime::check_process()?;
        name.check()?;
        if self.ended.is_cancelled() {
            return Err(closed());
        }
        let mut turn = self.lanes.join(&name.id, self.options.timeout());
        let (stream, backlog) = (random(), Arc::<Backlog>::default());
        let ((inbox, news), (events, reader)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let stream_of_events = StoreEvents { events: reader, backlog: backlog.clone() };
        drop(self.start_work(|client| async move {
            let deadline = turn.wait().await;
            client.watchers.0.lock().insert(stream, (name.id.clone(), inbox));
            let (dropped, place) = (events.clone(), Place::default());
            let mut watcher = Watcher { client, name, stream, news, events, backlog, place, holder: None };
            let watching = async {
                watcher.start(Some(deadline)).await?;
                turn.pass();
                watcher.go_on().await
            };
            tokio::select! {
                () = dropped.closed() => {}
                Err(error) = watching => drop(dropped.send((Err(error), 0))),
            }
            drop((turn, dropped));
            watcher.end().await
        }));
        Ok(stream_of_events)
    }

    /// Keeps this process's watchers registered, and tells them how their sessions stand, in one statement.
    pub(super) async fn follow_sessions(&self) {
        let mut looked = Instant::now();
        loop {
            runtime::sleep(LOOK_INTERVAL).await;
            let watched = |(&stream, (id, news)): (_, &(Arc<str>, mpsc::UnboundedSender<_>))| {
                ((id.clone(), Some(stream)), news.clone())
            };
            let (sessions, inboxes): (Vec<_>, Vec<_>) = self.watchers.0.lock().iter().map(watched).unzip();
            let found = if sessions.is_empty() { Ok(Vec::new()) } else { self.location.look(&sessions).await };
            let Ok(found) = found else {
                self.watchers.missed();
                continue;
            };
            if std::mem::replace(&mut looked, Instant::now()).elapsed() > MAX_PAUSE {
                self.watchers.missed();
            }
            inboxes.iter().zip(found).for_each(|(news, found)| drop(news.send(News::Seen(found))));
        }
    }
}

impl Watcher {
    /// Gets a snapshot. Without a deadline it outlasts an outage. It fails with `closed` if the session is deleted.
    async fn start(&mut self, deadline: Option<Instant>) -> Result<()> {
        let mut patience = FIRST_PATIENCE;
        loop {
            match self.try_to_start(patience).await {
                Ok(true) => return Ok(()),
                Ok(false) if deadline.is_some_and(|time| time < Instant::now()) => {
                    return Err(self.client.no_worker(&self.name));
                }
                Ok(false) => patience = MAX_PATIENCE.min(patience * 2),
                Err(error) if error.code == ErrorCode::Store && deadline.is_none() => {
                    runtime::sleep(LOOK_INTERVAL).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn try_to_start(&mut self, patience: Duration) -> Result<bool> {
        while self.news.try_recv().is_ok() {}
        let client = self.client.clone();
        let found = client.find(&self.name, Some(self.stream)).await?;
        if self.is_deleted(found.as_ref()) {
            return Err(closed());
        }
        let key = found.as_ref().filter(|found| found.number.is_some()).map(|found| found.key);
        self.holder = found.as_ref().and_then(|found| client.source(&self.name, found));
        let Some(holder) = self.holder else {
            let (number, session) = client.stored(&self.name, key).await?;
            if number != found.as_ref().and_then(|found| found.number).unwrap_or(0) {
                return Ok(false);
            }
            let is_at_rest = !view::has_work(&session);
            self.place = Place { key, rest: is_at_rest.then_some(number), ..Place::default() };
            self.emit(Arc::new(view::snapshot(&session)));
            return Ok(true);
        };

        let (id, watcher) = (self.name.id.clone(), client.post.address);
        client.post.send(holder, Letter::Watch { id, watcher, stream: self.stream });
        self.place = Place { key, ..Place::default() };
        let deadline = Instant::now() + patience;
        while let Ok(Some(news)) = timeout_at(deadline, self.news.recv()).await {
            if let News::Frame(frame) = news
                && self.follow(frame)?.is_none()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn go_on(&mut self) -> Result<()> {
        loop {
            self.follow_until_gap().await?;
            while self.backlog.bytes.load(Ordering::Acquire) > BUFFER_BYTES {
                self.caught_up().await;
            }
            self.start(None).await?;
        }
    }

    async fn caught_up(&mut self) {
        loop {
            tokio::select! {
                () = self.backlog.emptied.notified() => return,
                Some(_) = self.news.recv() => {}
            }
        }
    }

    async fn follow_until_gap(&mut self) -> Result<()> {
        let (mut early, mut doubts) = (Vec::new(), 0);
        let mut early_until = Instant::now();
        while self.backlog.bytes.load(Ordering::Acquire) <= BUFFER_BYTES {
            let news = tokio::select! {
                biased;
                () = tokio::time::sleep_until(early_until), if !early.is_empty() => break,
                news = self.news.recv() => news.unwrap_or(News::Missed),
            };
            match news {
                News::Frame(frame) => {
                    if early.is_empty() {
                        early_until = Instant::now() + REORDER_TIME;
                    }
                    if let Some(unfit) = self.follow(frame)? {
                        early.push(unfit);
                        continue;
                    }
                    // It may be the one that the others were waiting for.
                    for frame in std::mem::take(&mut early) {
                        early.extend(self.follow(frame)?);
                    }
                }
                News::Seen(found) if self.is_deleted(found.as_ref()) => break,
                News::Seen(found) => {
                    doubts = if self.agrees_with(found) { 0 } else { doubts + 1 };
                    if doubts > 1 {
                        break;
                    }
                }
                News::Deleted(key) if self.place.key.or(self.place.fed_key) == Some(key) => return Err(closed()),
                News::Deleted(_) => {}
                News::Missed => break,
            }
        }
        Ok(())
    }

    /// Passes the frame's events on, or gives it back if it does not continue from the stream's place.
    fn follow(&mut self, frame: Frame) -> Result<Option<Frame>> {
        match (self.place.feed, &frame.start) {
            (Some((feed, next)), _) if feed == frame.feed && frame.index < next => return Ok(None),
            (Some((feed, next)), _) if feed == frame.feed && frame.index == next => {}
            (_, Some(start)) if start.from.is_none() || start.from == self.place.rest => {
                if self.place.key.is_some_and(|key| key != start.key) {
                    return Err(closed());
                }
                self.name.check_against(&start.metadata)?;
                (self.place.fed_key, self.place.token) = (Some(start.key), Some(start.token));
            }
            _ => return Ok(Some(frame)),
        }
        (self.place.feed, self.place.rest) = (Some((frame.feed, frame.index + 1)), frame.rest);
        frame.events.into_iter().for_each(|event| self.emit(event));
        Ok(None)
    }

    fn is_deleted(&self, found: Option<&Found>) -> bool {
        self.place.key.is_some_and(|key| found.is_none_or(|found| found.key != key))
    }

    fn agrees_with(&mut self, found: Option<Found>) -> bool {
        let Some(found) = found else { return self.place.rest == Some(0) };
        if found.number.is_some() && self.name.check_against(&found.metadata).is_err() {
            return false;
        }
        self.place.key = self.place.key.or(found.number.map(|_| found.key));
        self.holder = found.holder.or(self.holder);
        let is_unmoved = found.holder.is_none() && self.place.rest == Some(found.number.unwrap_or(0));
        let is_due = found.holder.is_none() && found.has_work && self.place.feed.is_none();
        is_unmoved || is_due || self.place.feed.is_some() && self.place.token == found.token
    }

    fn emit(&self, event: Arc<Event>) {
        // A snapshot may be of any size, and must not itself count as a backlog.
        let bytes = size::event_bytes(&event).min(BUFFER_BYTES / 4);
        self.backlog.bytes.fetch_add(bytes, Ordering::AcqRel);
        let _ = self.events.send((Ok(event), bytes));
    }

    async fn end(self) -> Result<()> {
        let Self { client, name, stream, holder, events, .. } = self;
        drop(events);
        client.watchers.0.lock().remove(&stream);
        let holder = holder.unwrap_or(client.post.address);
        client.post.send(holder, Letter::Unwatch { id: name.id.clone(), stream });
        client.location.unwatch(stream).await
    }
}

impl Stream for StoreEvents {
    type Item = Result<Arc<Event>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some((event, bytes)) = std::task::ready!(self.events.poll_recv(context)) else { return Poll::Ready(None) };
        if self.backlog.bytes.fetch_sub(bytes, Ordering::AcqRel) == bytes {
            self.backlog.emptied.notify_one();
        }
        Poll::Ready(Some(event).filter(|event| !event.as_ref().is_err_and(|error| error.code == ErrorCode::Closed)))
    }
}
