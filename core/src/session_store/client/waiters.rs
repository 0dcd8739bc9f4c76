//! The calls of this process that are stored and wait for their answers.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::{Client, LOOK_INTERVAL};
use crate::session_store::numbers::{Key, random};
use crate::session_store::request::Stage;
use crate::vocabulary::Result;

#[derive(Default)]
pub(super) struct Waiters {
    by_session: Mutex<HashMap<Arc<str>, Vec<Entry>>>,
    look: Notify,
}

struct Entry {
    number: i64,
    request: String,
    /// Known once the request has been stored.
    key: Option<Key>,
    news: mpsc::UnboundedSender<(Key, Result<Stage>)>,
}

/// An error among its news means that the location could not be asked.
pub(super) struct Waiter<'a> {
    waiters: &'a Waiters,
    id: Arc<str>,
    number: i64,
    news: mpsc::UnboundedReceiver<(Key, Result<Stage>)>,
}

impl Waiters {
    /// Call it before the request is sent, since the answer may come sooner than the word that it is stored.
    pub fn add(&self, id: &Arc<str>, request: &str) -> Waiter<'_> {
        let (number, (news, receiver)) = (random(), mpsc::unbounded_channel());
        let entry = Entry { number, request: request.into(), key: None, news };
        self.by_session.lock().entry(id.clone()).or_default().push(entry);
        Waiter { waiters: self, id: id.clone(), number, news: receiver }
    }

    /// Without a request, it is news for all who wait for the session.
    pub fn tell(&self, id: &str, key: Key, request: Option<&str>, stage: &Stage) {
        let sessions = self.by_session.lock();
        let entries = sessions.get(id).into_iter().flatten();
        for entry in entries.filter(|entry| request.is_none_or(|request| request == entry.request)) {
            let _ = entry.news.send((key, Ok(stage.clone())));
        }
    }

    pub fn look_now(&self) {
        self.look.notify_one();
    }

    pub fn is_empty(&self) -> bool {
        self.by_session.lock().is_empty()
    }
}

impl Waiter<'_> {
    pub fn stored(&self, key: Key) {
        let mut sessions = self.waiters.by_session.lock();
        let entries = sessions.get_mut(&self.id).into_iter().flatten();
        entries.filter(|entry| entry.number == self.number).for_each(|entry| entry.key = Some(key));
    }

    pub async fn next(&mut self, key: Key) -> Result<Stage> {
        loop {
            match self.news.recv().await {
                Some((about, news)) if about == key => return news,
                Some(_) => {}
                None => std::future::pending().await,
            }
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut sessions = self.waiters.by_session.lock();
        let Some(entries) = sessions.get_mut(&self.id) else { return };
        entries.retain(|entry| entry.number != self.number);
        if entries.is_empty() {
            sessions.remove(&self.id);
        }
    }
}

impl Client {
    /// Asks how all of them stand, in one statement.
    pub(super) async fn follow_requests(&self) {
        loop {
            let _ = tokio::time::timeout(LOOK_INTERVAL, self.waiters.look.notified()).await;
            let (requests, senders): (Vec<_>, Vec<_>) = {
                let sessions = self.waiters.by_session.lock();
                let stored = |entry: &Entry| Some(((entry.key?, entry.request.clone()), entry.news.clone()));
                sessions.values().flatten().filter_map(stored).unzip()
            };
            if requests.is_empty() {
                continue;
            }
            let stages = match self.location.follow(&requests).await {
                Ok(stages) => stages.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error); requests.len()],
            };
            for (((key, _), news), stage) in requests.iter().zip(senders).zip(stages) {
                let _ = news.send((*key, stage));
            }
        }
    }
}
