//! What a folder's one process knows of its sessions. It does no I/O.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::file::{Answers, SessionFile};
use super::index::Line;
use crate::session_store::listing::{ListCursor, StoredSession};
use crate::session_store::location::{Claim, Claimed, Found, Sending, Sent, reused};
use crate::session_store::naming::{Labels, Name};
use crate::session_store::numbers::{Address, Key, StreamId, Token};
use crate::session_store::request::{Progress, Request, Stage};
use crate::store::Change;
use crate::vocabulary::Result;

#[derive(Default)]
pub(super) struct Catalog {
    pub folder: PathBuf,
    pub entries: HashMap<Key, Entry>,
    pub keys: HashMap<Arc<str>, Key>,
    /// The sessions that exist, by the time of their last change.
    order: BTreeSet<(i64, Key)>,
    /// Those that are busy, and that no worker holds.
    pub due: HashSet<Key>,
    pub desks: HashMap<Key, Desk>,
    pub watchers: HashMap<StreamId, Arc<str>>,
    last_key: Key,
    last_time: i64,
}

pub(super) struct Entry {
    pub line: Line,
    /// Rises with each change, and is 0 while there has been none.
    pub number: i64,
}

/// What is kept of a session while it is open or has requests.
pub(super) struct Desk {
    pub file: Arc<Mutex<SessionFile>>,
    pub token: Option<Token>,
    pub pending: Vec<Waiting>,
    /// `None` until the file has been read.
    pub answers: Option<Answers>,
    /// What the claim read, for the load that follows.
    pub changes: Option<Vec<Change>>,
    /// The requests that a call of this process waits for.
    pub awaited: HashSet<String>,
    /// Whether the index on the disk shows it as busy.
    pub is_listed_busy: bool,
    pub is_being_made: bool,
}

pub(super) struct Waiting {
    pub request: Request,
    pub deadline: Instant,
    pub is_taken: bool,
}

impl Catalog {
    pub fn new(folder: PathBuf, lines: Vec<Line>) -> Self {
        let mut catalog = Self { folder, ..Self::default() };
        for mut line in lines {
            line.suspicion.crashes += i32::from(std::mem::take(&mut line.held));
            let (busy, updated) = (line.busy, line.updated);
            let key = catalog.add(Entry { line, number: 1 });
            catalog.order.insert((updated, key));
            catalog.due.extend(busy.then_some(key));
            catalog.last_time = catalog.last_time.max(updated);
        }
        catalog
    }

    fn add(&mut self, entry: Entry) -> Key {
        self.last_key += 1;
        self.keys.insert(entry.line.id.clone(), self.last_key);
        self.entries.insert(self.last_key, entry);
        self.last_key
    }

    /// The session's entry, made if there is none. One that nothing has been written to is made afresh for other metadata.
    pub fn reserve(&mut self, name: &Name) -> Key {
        if let Some(&key) = self.keys.get(&name.id) {
            if self.exists(key) || self.entries[&key].line.metadata == name.metadata {
                return key;
            }
            self.erase(key);
        }
        let line = Line {
            id: name.id.clone(),
            file: Some(SessionFile::name_for(&name.id)),
            metadata: name.metadata.clone(),
            status: Default::default(),
            updated: 0,
            busy: false,
            held: false,
            suspicion: Default::default(),
        };
        self.add(Entry { line, number: 0 })
    }

    pub fn erase(&mut self, key: Key) {
        if let Some(Entry { line, .. }) = self.entries.remove(&key) {
            self.keys.remove(&line.id);
            self.order.remove(&(line.updated, key));
            self.due.remove(&key);
            self.desks.remove(&key);
        }
    }

    /// Whether it has been written to, or is about to be.
    pub fn exists(&self, key: Key) -> bool {
        self.entries.get(&key).is_some_and(|entry| entry.number > 0) || self.has_work(key)
    }

    fn has_work(&self, key: Key) -> bool {
        let has_pending = self.desks.get(&key).is_some_and(|desk| !desk.pending.is_empty());
        has_pending || self.entries.get(&key).is_some_and(|entry| entry.line.busy)
    }

    pub fn desk(&mut self, key: Key) -> Option<&mut Desk> {
        let Entry { line, number } = self.entries.get(&key)?;
        Some(self.desks.entry(key).or_insert_with(|| Desk {
            file: Arc::new(Mutex::new(SessionFile::new(
                self.folder.join(line.file.as_deref().unwrap_or("")),
                &line.id,
            ))),
            token: None,
            pending: Vec::new(),
            answers: (*number == 0).then(Answers::new),
            changes: None,
            awaited: HashSet::new(),
            is_listed_busy: line.busy && *number > 0,
            is_being_made: false,
        }))
    }

    /// Forgets what is no longer in use.
    pub fn tidy(&mut self, key: Key) {
        let is_unused =
            |desk: &Desk| desk.token.is_none() && desk.pending.is_empty() && Arc::strong_count(&desk.file) == 1;
        if self.desks.get(&key).is_some_and(is_unused) && !self.has_work(key) {
            self.desks.remove(&key);
            if !self.exists(key) {
                self.erase(key);
            }
        }
    }

    /// Notes a change. No two have the same time, so the list's order is that of the changes.
    pub fn touch(&mut self, key: Key) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as i64);
        self.last_time = now.max(self.last_time + 1);
        self.order.remove(&(entry.line.updated, key));
        entry.line.updated = self.last_time;
        self.order.insert((self.last_time, key));
    }

    pub fn lines(&self) -> Vec<Line> {
        self.order.iter().map(|(_, key)| self.entries[key].line.clone()).collect()
    }

    pub fn find(&self, id: &str, worker: Address) -> Option<Found> {
        let key = *self.keys.get(id)?;
        let Entry { line, number } = &self.entries[&key];
        Some(Found {
            key,
            metadata: line.metadata.clone(),
            number: Some(*number).filter(|&number| number > 0),
            token: self.desks.get(&key).and_then(|desk| desk.token),
            holder: line.held.then_some(worker),
            has_work: self.has_work(key),
        })
    }

    pub fn list(&self, labels: &Labels, limit: u32, after: Option<&ListCursor>) -> Result<Vec<StoredSession>> {
        let now =
            |id| self.keys.get(id).map(|key| (self.entries[key].line.updated, *key)).filter(|(time, _)| *time > 0);
        let end = after.map(|after| after.place(now(after.id()))).transpose()?.unwrap_or((i64::MAX, 0));
        let lines = self.order.range(..end).rev().map(|(_, key)| &self.entries[key].line);
        let entry = |line: &Line| StoredSession {
            id: line.id.to_string(),
            metadata: line.metadata.clone(),
            status: line.status,
            updated_at: line.updated / 1000,
        };
        Ok(lines.filter(|line| labels.fit(&line.metadata)).take(limit as usize).map(entry).collect())
    }

    /// The session's answers must have been read.
    pub fn send(&mut self, key: Key, Sending { request, timeout, .. }: Sending, worker: Address) -> Result<Sent> {
        let sent = |stage| Ok(Sent::Stored { key, stage, worker: Some(worker) });
        let Some(desk) = self.desk(key) else { return sent(Stage::Gone) };
        let (deadline, answers) = (Instant::now() + timeout, desk.answers.get_or_insert_default());
        let waiting = desk.pending.iter_mut().find(|waiting| waiting.request.id == request.id);
        let answer = answers.get(&request.id).filter(|answer| !matches!(answer.progress, Progress::NotRun(_)));
        let kind = answer.map(|answer| &answer.kind).or(waiting.as_ref().map(|waiting| &waiting.request.kind));
        if let Some(kind) = kind.filter(|kind| **kind != request.kind) {
            return Err(reused(&request.id, kind));
        }
        let stage = answer.map_or(Stage::Pending, |answer| answer.progress.clone().into());
        match (&stage, waiting) {
            (Stage::Pending, Some(waiting)) => waiting.deadline = waiting.deadline.max(deadline),
            (Stage::Pending, None) => {
                desk.pending.push(Waiting { request: request.clone(), deadline, is_taken: false })
            }
            _ => {}
        }
        desk.awaited.extend((!matches!(stage, Stage::Ended(_))).then(|| request.id.clone()));
        sent(stage)
    }

    /// The session's answers must have been read.
    pub fn follow(&mut self, key: Key, request: &str) -> Stage {
        let Some(desk) = self.desk(key) else { return Stage::Gone };
        if let Some(index) = desk.pending.iter().position(|waiting| waiting.request.id == request) {
            let waiting = &desk.pending[index];
            if waiting.is_taken || waiting.deadline > Instant::now() {
                return Stage::Pending;
            }
            desk.pending.remove(index);
            desk.awaited.remove(request);
            return Stage::Dropped;
        }
        let answer = desk.answers.as_ref().and_then(|answers| answers.get(request));
        let stage = answer.map_or(Stage::Dropped, |answer| answer.progress.clone().into());
        if let (Stage::Accepted, Some(Entry { line, .. })) = (&stage, self.entries.get_mut(&key))
            && !std::mem::replace(&mut line.busy, true)
        {
            self.due.insert(key);
        }
        stage
    }

    /// Gives the session's key, and the token under which it is now held.
    pub fn claim(&mut self, Claim { id, kept, fresh, if_due }: Claim) -> Option<(Key, Token)> {
        let key = self.keys.get(id).copied().filter(|&key| !if_due || self.has_work(key))?;
        let desk = self.desk(key).filter(|desk| !desk.is_being_made)?;
        let token = *desk.token.insert(kept.filter(|&kept| desk.token == Some(kept)).unwrap_or(fresh));
        let line = &mut self.entries.get_mut(&key)?.line;
        (line.busy, line.held) = (true, true);
        self.due.remove(&key);
        Some((key, token))
    }

    pub fn claimed(&self, key: Key, token: Token, is_fresh: bool, address: Address) -> Option<Claimed> {
        let (Entry { line, number }, desk) = (self.entries.get(&key)?, self.desks.get(&key)?);
        let answers = desk.answers.iter().filter(|_| is_fresh).flatten();
        let waits = answers.filter_map(|(request, answer)| match &answer.progress {
            Progress::Accepted(wait) => Some((request.clone(), answer.kind.clone(), wait.clone())),
            _ => None,
        });
        Some(Claimed {
            key,
            token,
            metadata: line.metadata.clone(),
            status: line.status,
            number: *number,
            suspicion: line.suspicion,
            has_pending: !desk.pending.is_empty(),
            waits: waits.collect(),
            watchers: self.watchers_of(&line.id).map(|stream| (address, stream)).collect(),
        })
    }

    /// False if the session has another token by now.
    pub fn let_go(&mut self, key: Key, token: Token) -> bool {
        let desk = self.desks.get_mut(&key).filter(|desk| desk.token == Some(token));
        let (Some(desk), Some(Entry { line, .. })) = (desk, self.entries.get_mut(&key)) else { return false };
        (desk.token, desk.changes, line.held) = (None, None, false);
        desk.pending.iter_mut().for_each(|waiting| waiting.is_taken = false);
        self.due.extend(line.busy.then_some(key));
        true
    }

    pub fn watchers_of(&self, id: &str) -> impl Iterator<Item = StreamId> {
        self.watchers.iter().filter(move |(_, of)| ***of == *id).map(|(&stream, _)| stream)
    }

    /// Those that are due or have new requests, the most suspect first.
    pub fn calling(&self, room: usize) -> Vec<Arc<str>> {
        let has_news = |desk: &Desk| desk.pending.iter().any(|waiting| !waiting.is_taken);
        let asked = self.desks.iter().filter(|(_, desk)| has_news(desk)).map(|(key, _)| key);
        let lines = self.due.iter().chain(asked).map(|key| &self.entries[key].line);
        let (own, mut due): (Vec<_>, Vec<_>) = lines.partition(|line| line.held);
        due.sort_by_key(|line| -line.suspicion.strikes);
        due.into_iter().take(room).chain(own).map(|line| line.id.clone()).collect()
    }
}
