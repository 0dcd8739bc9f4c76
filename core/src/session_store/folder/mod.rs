//! A store in a folder, for one process: an ordinary session file for each session, and an index.
//!
//! Locks are taken in this order: a session's file, the index, the catalog. Only the last is ever taken on the runtime.

mod catalog;
mod file;
mod index;

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::{self, StreamExt};
use parking_lot::Mutex;

use self::catalog::{Catalog, Entry};
use self::file::{Answer, SessionFile};
use self::index::{Index, Line, failed};
use super::letter::Letter;
use super::listing::{ListCursor, StoredSession};
use super::location::*;
use super::naming::{Labels, Name};
use super::numbers::{Address, Key, StreamId, Token};
use super::request::{Progress, Request, Stage};
use crate::runtime;
use crate::store::Change;
use crate::vocabulary::Result;

/// How many files are flushed side by side.
const PARALLEL_WRITES: usize = 16;

#[derive(Clone)]
pub(super) struct Folder(Arc<Shared>);

struct Shared {
    address: Address,
    /// `None` once it is closed.
    index: Mutex<Option<Index>>,
    catalog: Mutex<Catalog>,
}

impl Folder {
    pub fn open(path: &Path, address: Address) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|fault| failed(path, fault))?;
        let (index, lines) = Index::open(&path)?;
        let catalog = Mutex::new(Catalog::new(path, lines));
        Ok(Self(Arc::new(Shared { address, index: Mutex::new(Some(index)), catalog })))
    }

    fn catalog(&self) -> parking_lot::MutexGuard<'_, Catalog> {
        self.0.catalog.lock()
    }

    /// Does the work where it may block, with the session's file to itself. `None` if the session is gone.
    async fn with_file<T: Send + 'static>(
        &self,
        key: Key,
        work: impl FnOnce(&Self, &mut SessionFile) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let Some(file) = self.catalog().desk(key).map(|desk| desk.file.clone()) else { return Ok(None) };
        let folder = self.clone();
        runtime::blocking(move || {
            let mut file = file.lock();
            let is_there = folder.catalog().entries.contains_key(&key);
            is_there.then(|| work(&folder, &mut file)).transpose()
        })
        .await
    }

    async fn read_answers(&self, key: Key) -> Result<()> {
        if self.catalog().desk(key).is_none_or(|desk| desk.answers.is_some()) {
            return Ok(());
        }
        let read = move |folder: &Self, file: &mut SessionFile| {
            let (_, answers) = file.read()?;
            folder.catalog().desk(key).map(|desk| desk.answers.get_or_insert(answers));
            Ok(())
        };
        self.with_file(key, read).await.map(drop)
    }

    /// Changes the session's line of the index, and writes it.
    fn record(&self, key: Key, sync: bool, change: impl FnOnce(&mut Line)) -> Result<()> {
        let mut index = self.0.index.lock();
        let index = index.as_mut().ok_or_else(closed)?;
        let (line, count) = {
            let catalog = self.catalog();
            (catalog.entries.get(&key).map(|entry| entry.line.clone()), catalog.entries.len())
        };
        if index.is_bloated(count) {
            let lines = self.catalog().lines();
            index.rewrite(&lines)?;
        }
        let Some(mut line) = line else { return Ok(()) };
        change(&mut line);
        index.append(&line)?;
        if sync { index.sync() } else { Ok(()) }
    }

    /// The index says that a session is busy before its file does, and that it is not after.
    fn commit(&self, file: &mut SessionFile, batch: &Batch) -> Result<Saved> {
        let key = batch.key;
        let (before, was_born, was_listed_busy) = {
            let catalog = self.catalog();
            let (Some(entry), Some(desk)) = (catalog.entries.get(&key), catalog.desks.get(&key)) else {
                return Ok(Saved::Refused);
            };
            if desk.token != Some(batch.token) {
                return Ok(Saved::Refused);
            }
            (entry.line.clone(), entry.number > 0, desk.is_listed_busy)
        };
        let held = batch.busy && !batch.released;
        let summarize = |line: &mut Line| {
            (line.status, line.busy, line.held, line.suspicion) = (batch.status, batch.busy, held, batch.suspicion);
        };
        let has_changes = !batch.changes.is_empty();
        if was_born || has_changes {
            if has_changes {
                self.catalog().touch(key);
            }
            let is_news = (before.status, before.held, before.suspicion) != (batch.status, held, batch.suspicion);
            if batch.busy && (is_news || !was_listed_busy) || !was_born {
                self.record(key, true, summarize)?;
            }
            file.write(batch)?;
            if !batch.busy && was_born && (has_changes || was_listed_busy) {
                self.record(key, false, summarize)?;
            }
        }

        let catalog = &mut *self.catalog();
        let (Some(entry), Some(desk)) = (catalog.entries.get_mut(&key), catalog.desks.get_mut(&key)) else {
            return Ok(Saved::Refused);
        };
        summarize(&mut entry.line);
        entry.number = batch.number;
        desk.is_listed_busy = batch.busy && entry.number > 0;
        if batch.busy && !held {
            catalog.due.insert(key)
        } else {
            catalog.due.remove(&key)
        };
        let mut senders = Vec::new();
        for (index, record) in batch.records.iter().enumerate() {
            desk.pending.retain(|waiting| waiting.request.id != record.request);
            desk.answers.get_or_insert_default().insert(record.request.clone(), record.into());
            let is_awaited = match record.progress {
                Progress::Accepted(_) => desk.awaited.contains(&record.request),
                _ => desk.awaited.remove(&record.request),
            };
            senders.extend(is_awaited.then(|| (index, vec![self.0.address])));
        }
        Ok(Saved::Whole(senders))
    }

    /// Opens the file of a session that has just been claimed. What goes wrong shows again when it is loaded.
    fn prepare(&self, key: Key, file: &mut SessionFile) -> Result<()> {
        let (is_born, has_work) = {
            let catalog = self.catalog();
            let entry = catalog.entries.get(&key);
            (
                entry.is_some_and(|it| it.number > 0),
                entry.is_some_and(|it| it.line.status == super::SessionStatus::Running),
            )
        };
        if is_born && let Ok((changes, answers)) = file.open() {
            if let Some(desk) = self.catalog().desk(key) {
                (desk.changes, desk.is_listed_busy) = (Some(changes), desk.is_listed_busy || has_work);
                desk.answers.get_or_insert(answers);
            }
            if has_work {
                // So that a death in the opening counts.
                self.record(key, false, |_| ())?;
            }
        }
        Ok(())
    }
}

impl Location for Folder {
    fn ready(&self) -> Pending<'_, ()> {
        ready(Ok(())).boxed()
    }

    fn receive(&self, _: Weak<dyn Mailbox>) -> BoxFuture<'_, ()> {
        std::future::pending().boxed()
    }

    fn post<'a>(&'a self, _: &'a [(Address, Letter)]) -> Pending<'a, ()> {
        ready(Ok(())).boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let folder = self.clone();
        Box::pin(runtime::blocking(move || {
            let desks = std::mem::take(&mut *folder.catalog()).desks;
            desks.values().for_each(|desk| desk.file.lock().close());
            // The last lines only spare the next start some work.
            let _ = folder.0.index.lock().take().map(|index| index.sync());
        }))
    }

    fn look<'a>(&'a self, sessions: &'a [(Arc<str>, Option<StreamId>)]) -> Pending<'a, Vec<Option<Found>>> {
        let mut catalog = self.catalog();
        catalog.watchers.extend(sessions.iter().filter_map(|(id, stream)| Some(((*stream)?, id.clone()))));
        ready(Ok(sessions.iter().map(|(id, _)| catalog.find(id, self.0.address)).collect())).boxed()
    }

    fn watchers<'a>(&'a self, id: &'a str) -> Pending<'a, Vec<StreamId>> {
        ready(Ok(self.catalog().watchers_of(id).collect())).boxed()
    }

    fn unwatch(&self, stream: StreamId) -> Pending<'_, ()> {
        self.catalog().watchers.remove(&stream);
        ready(Ok(())).boxed()
    }

    fn load(&self, key: Key) -> Pending<'_, (i64, Vec<Change>)> {
        let load = move |folder: &Self, file: &mut SessionFile| {
            let (number, read) = {
                let mut catalog = folder.catalog();
                let read = catalog.desk(key).and_then(|desk| desk.changes.take());
                (catalog.entries.get(&key).map_or(0, |entry| entry.number), read)
            };
            Ok((number, read.map_or_else(|| file.read().map(|(changes, _)| changes), Ok)?))
        };
        Box::pin(async move {
            let loaded = self.with_file(key, load).await;
            self.catalog().tidy(key);
            Ok(loaded?.unwrap_or_default())
        })
    }

    fn list<'a>(
        &'a self,
        labels: &'a Labels,
        limit: u32,
        after: Option<&'a ListCursor>,
    ) -> Pending<'a, Vec<StoredSession>> {
        ready(self.catalog().list(labels, limit, after)).boxed()
    }

    fn make<'a>(&'a self, name: &'a Name, request: &'a str, changes: Vec<Change>) -> Pending<'a, bool> {
        Box::pin(async move {
            let key = {
                let mut catalog = self.catalog();
                if let Some(&key) = catalog.keys.get(&name.id) {
                    if catalog.exists(key) {
                        return Ok(false);
                    }
                    catalog.erase(key);
                }
                // Held, it is nobody else's until it is whole.
                let key = catalog.reserve(name);
                catalog.entries.entry(key).and_modify(|entry| (entry.line.busy, entry.line.held) = (true, true));
                catalog.desk(key).into_iter().for_each(|desk| (desk.answers, desk.is_being_made) = (None, true));
                key
            };
            let note = Answer::of_fork().note(request);
            let made = self.with_file(key, move |folder, file| {
                file.write_lines(0, &changes.iter().chain([&note]).collect::<Vec<_>>())?;
                file.close();
                folder.catalog().touch(key);
                folder.record(key, true, |line| (line.busy, line.held) = (false, false))
            });
            let made = made.await;
            let mut catalog = self.catalog();
            match (&made, catalog.entries.get_mut(&key)) {
                (Ok(_), Some(entry)) => (entry.number, entry.line.busy, entry.line.held) = (1, false, false),
                _ => catalog.erase(key),
            }
            catalog.desk(key).into_iter().for_each(|desk| desk.is_being_made = false);
            catalog.tidy(key);
            made.map(|_| true)
        })
    }

    fn remove<'a>(&'a self, name: &'a Name) -> Pending<'a, Removed> {
        Box::pin(async move {
            let found = self.catalog().find(&name.id, self.0.address);
            let Some(found) = found.filter(|found| found.number.is_some() || found.has_work) else {
                return Ok(Removed::default());
            };
            name.check_against(&found.metadata)?;
            let key = found.key;
            let removed = self.with_file(key, move |folder, file| {
                folder.record(key, true, |line| (line.file, line.metadata) = Default::default())?;
                folder.catalog().erase(key);
                file.close();
                match std::fs::remove_file(&file.path) {
                    Err(fault) if fault.kind() != std::io::ErrorKind::NotFound => Err(failed(&file.path, fault)),
                    _ => Ok(()),
                }
            });
            Ok(Removed { existed: removed.await?.is_some(), key: Some(key), concerned: Vec::new() })
        })
    }

    fn send<'a>(&'a self, sending: Sending<'a>) -> Pending<'a, Sent> {
        Box::pin(async move {
            let key = {
                let mut catalog = self.catalog();
                let key = sending.key.unwrap_or_else(|| catalog.reserve(sending.name));
                if let Some(Entry { line, .. }) = catalog.entries.get(&key) {
                    sending.name.check_against(&line.metadata)?;
                    if sending.may_claim && !line.held {
                        return Ok(Sent::Vacant);
                    }
                }
                key
            };
            // Keeps the desk, and so the answers, from being tidied away meanwhile.
            let file = self.catalog().desk(key).map(|desk| desk.file.clone());
            let read = self.read_answers(key).await;
            let mut catalog = self.catalog();
            let sent = read.and_then(|()| catalog.send(key, sending, self.0.address));
            drop(file);
            catalog.tidy(key);
            sent
        })
    }

    fn follow<'a>(&'a self, requests: &'a [(Key, String)]) -> Pending<'a, Vec<Stage>> {
        Box::pin(async move {
            let mut stages = Vec::new();
            for (key, request) in requests {
                let file = self.catalog().desk(*key).map(|desk| desk.file.clone());
                let read = self.read_answers(*key).await;
                let mut catalog = self.catalog();
                stages.push(read.map_or_else(|error| Stage::Ended(Err(error)), |()| catalog.follow(*key, request)));
                drop(file);
                catalog.tidy(*key);
            }
            Ok(stages)
        })
    }

    fn forget<'a>(&'a self, key: Key, request: &'a str) -> Pending<'a, ()> {
        self.catalog().desks.get_mut(&key).and_then(|desk| desk.answers.as_mut()?.remove(request));
        ready(Ok(())).boxed()
    }

    fn enrol(&self, _: Duration) -> Pending<'_, ()> {
        ready(Ok(())).boxed()
    }

    fn renew(&self, _: Duration, room: usize) -> Pending<'_, Option<Vec<Arc<str>>>> {
        ready(Ok(Some(self.catalog().calling(room)))).boxed()
    }

    fn leave(&self) -> Pending<'_, ()> {
        ready(Ok(())).boxed()
    }

    fn claim<'a>(&'a self, claim: Claim<'a>) -> Pending<'a, Option<Claimed>> {
        Box::pin(async move {
            let Some((key, token)) = self.catalog().claim(claim) else { return Ok(None) };
            if token == claim.fresh {
                self.with_file(key, move |folder, file| folder.prepare(key, file)).await?;
            }
            Ok(self.catalog().claimed(key, token, token == claim.fresh, self.0.address))
        })
    }

    fn knows<'a>(&'a self, key: Key, request: &'a str) -> Pending<'a, bool> {
        Box::pin(async move {
            self.read_answers(key).await?;
            let mut catalog = self.catalog();
            let knows = catalog.desk(key).is_none_or(|desk| {
                let is_pending = desk.pending.iter().any(|waiting| waiting.request.id == request);
                is_pending || desk.answers.as_ref().is_none_or(|answers| answers.contains_key(request))
            });
            catalog.tidy(key);
            Ok(knows)
        })
    }

    fn take(&self, key: Key, token: Token) -> Pending<'_, Vec<Request>> {
        let mut catalog = self.catalog();
        let desk = catalog.desks.get_mut(&key).filter(|desk| desk.token == Some(token));
        let pending = desk.into_iter().flat_map(|desk| &mut desk.pending);
        let taken = pending.filter(|waiting| waiting.is_taken || waiting.deadline > Instant::now()).map(|waiting| {
            waiting.is_taken = true;
            waiting.request.clone()
        });
        ready(Ok(taken.collect())).boxed()
    }

    fn save<'a>(&'a self, batches: &'a [Arc<Batch>]) -> BoxFuture<'a, Vec<Result<Saved>>> {
        let save = move |batch: Arc<Batch>| async move {
            let saved = self.with_file(batch.key, move |folder, file| folder.commit(file, &batch)).await?;
            Ok(saved.unwrap_or(Saved::Refused))
        };
        stream::iter(batches.to_vec()).map(save).buffered(PARALLEL_WRITES).collect().boxed()
    }

    fn put_away(&self, key: Key, token: Token) {
        if self.catalog().let_go(key, token) {
            let folder = self.clone();
            runtime::spawn(async move {
                let close = move |folder: &Self, file: &mut SessionFile| {
                    if folder.catalog().desks.get(&key).is_none_or(|desk| desk.token.is_none()) {
                        file.close();
                    }
                    Ok(())
                };
                let _ = folder.with_file(key, close).await;
                folder.catalog().tidy(key);
            });
        }
    }
}
