//! The [`Store`] of a session that a worker has open. It collects changes and answers until they are committed together.

use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::commit_queue::CommitQueue;
use super::slots::{Slot, Slots};
use crate::session::{Session, Standing, WeakSession, Workload};
use crate::session_store::SessionStatus;
use crate::session_store::location::{Batch, Claimed, Record, Suspicion};
use crate::session_store::numbers::{Key, Token};
use crate::session_store::request::Progress;
use crate::store::{Change, Reliance, Store, Stored};
use crate::vocabulary::{Error, ErrorCode, Result};

/// Locks are taken in this order: `step`, the session's, `book`.
pub(in crate::session_store) struct Journal {
    pub id: Arc<str>,
    pub key: Key,
    pub token: Token,
    this: Weak<Self>,
    queue: Arc<CommitQueue<Self>>,
    slots: Arc<Slots>,
    /// Keeps a request's changes and its record in one batch.
    step: Mutex<()>,
    book: Mutex<Book>,
    state: watch::Sender<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// How many of the book's entries have been committed.
    saved: u64,
    pub lost: bool,
    /// Whether the session has been closed, and so adds nothing more.
    pub is_closed: bool,
    /// Why commits keep failing.
    pub trouble: Option<Error>,
    /// Whether its work has come far enough to show that it does no harm.
    pub has_progressed: bool,
}

#[derive(Default)]
struct Book {
    session: Option<WeakSession>,
    /// As the changes have it. A session that is stopped forgets its work without recording that.
    workload: Workload,
    changes: Vec<Change>,
    records: Vec<Record>,
    /// Counts all that has called for a commit.
    entries: u64,
    /// Counts the session's changes, these included.
    number: i64,
    commits: i64,
    is_queued: bool,
    /// The batch that is being committed, and the entries that it covers.
    in_flight: Option<(Arc<Batch>, u64)>,
    /// What the location has, or will have once that batch is in.
    stored: Summary,
    /// There for as long as the lease is held.
    slot: Option<Slot>,
    holds: usize,
    released: bool,
    suspicion: Suspicion,
    has_started_call: bool,
    has_compacted: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Summary {
    status: SessionStatus,
    busy: bool,
    released: bool,
    suspicion: Suspicion,
}

/// Keeps the lease, although the session may have no work.
pub(super) struct Hold(Arc<Journal>);

/// The session's end of the journal. It lets go of this when it closes.
struct Pen(Arc<Journal>);

/// Names a request, for its records.
#[derive(Clone)]
pub(super) struct Subject {
    pub request: String,
    pub kind: String,
    pub was_sent: bool,
}

impl Journal {
    pub(super) fn new(
        id: &Arc<str>,
        claimed: &Claimed,
        queue: &Arc<CommitQueue<Self>>,
        slots: &Arc<Slots>,
    ) -> Arc<Self> {
        let &Claimed { key, token, number, status, suspicion, .. } = claimed;
        let stored = Summary { status, busy: true, released: false, suspicion };
        Arc::new_cyclic(|this| Self {
            id: id.clone(),
            key,
            token,
            this: this.clone(),
            queue: queue.clone(),
            slots: slots.clone(),
            step: Mutex::default(),
            book: Mutex::new(Book { number, stored, suspicion, ..Book::default() }),
            state: watch::Sender::default(),
        })
    }

    /// What a session is opened on. `changes` are all that it has.
    pub(super) fn stored(self: &Arc<Self>, changes: Vec<Change>) -> Stored {
        let (store, session_id) = (Arc::new(Pen(self.clone())), self.id.to_string());
        Stored { store, session_id, changes, last_number: self.number() as u64, shared: true }
    }

    /// Without a session, the status stays as it was stored.
    pub(super) fn attach(&self, session: Option<&Session>) {
        match session {
            Some(session) => session.with_standing(|standing| {
                let mut book = self.book.lock();
                (book.session, book.workload) = (Some(session.downgrade()), standing.workload);
            }),
            None => self.book.lock().session = None,
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.book.lock().workload.is_any()
    }

    /// For a session that cannot be read: no worker is to try its work again.
    pub(super) fn set_aside(&self) {
        self.book.lock().stored.status = SessionStatus::Idle;
    }

    pub fn session(&self) -> Option<Session> {
        let session = self.book.lock().session.clone();
        session?.upgrade()
    }

    pub(super) fn number(&self) -> i64 {
        self.book.lock().number
    }

    pub(super) fn has_saved_all(&self) -> bool {
        let book = self.book.lock();
        book.changes.is_empty() && book.in_flight.as_ref().is_none_or(|(batch, _)| batch.changes.is_empty())
    }

    pub(super) fn is_held(&self) -> bool {
        self.book.lock().slot.is_some()
    }

    /// Whether nothing is held, and nothing is left to commit.
    pub(super) fn is_at_rest(&self) -> bool {
        let book = self.book.lock();
        book.slot.is_none() && !book.is_queued && book.in_flight.is_none()
    }

    /// `claimed` is the slot of a claim that has just been made. Without one, this gives a hold only if the lease is held.
    pub(super) fn hold(self: &Arc<Self>, claimed: Option<Slot>) -> Option<Hold> {
        let mut book = self.book.lock();
        if claimed.is_some() {
            (book.slot, book.stored.busy) = (claimed, true);
        }
        book.slot.as_ref()?;
        book.holds += 1;
        Some(Hold(self.clone()))
    }

    /// Runs a request, and records what `perform` makes of it in the batch that holds its changes. It gives an entry.
    pub(super) fn record<T>(
        &self,
        subject: Subject,
        urgent: bool,
        perform: impl FnOnce() -> (Progress, T),
    ) -> (u64, T) {
        let _step = self.step.lock();
        let start = self.book.lock().changes.len();
        let (progress, rest) = perform();
        let Subject { request, kind, was_sent } = subject;
        let mut book = self.book.lock();
        let changes = start..book.changes.len();
        book.records.push(Record { request, kind, progress, was_sent, changes });
        (self.enter(&mut book, urgent), rest)
    }

    pub(super) fn suspicion(&self) -> Suspicion {
        self.book.lock().suspicion
    }

    pub(super) fn suspect(&self, change: impl FnOnce(&mut Suspicion)) {
        let mut book = self.book.lock();
        change(&mut book.suspicion);
        self.enter(&mut book, false);
    }

    /// Commits all that is left, and lets go of the lease.
    pub(super) async fn release(&self) {
        {
            let mut book = self.book.lock();
            book.released = book.slot.is_some();
            self.enter(&mut book, false);
        }
        self.durable().await;
    }

    /// Commits all that there is now. False if the lease is lost first.
    pub(super) fn durable(&self) -> impl Future<Output = bool> + Send + use<> {
        let entries = self.book.lock().entries;
        if self.state.borrow().saved < entries {
            self.queue.hurry();
        }
        self.saved(entries)
    }

    /// Waits for the commit of that entry. False if the lease is lost first.
    pub(super) fn saved(&self, entry: u64) -> impl Future<Output = bool> + Send + use<> {
        let mut state = self.state.subscribe();
        async move { state.wait_for(|state| state.lost || state.saved >= entry).await.is_ok_and(|it| it.saved >= entry) }
    }

    pub(super) fn until(&self, mut reached: impl FnMut(&State) -> bool + Send + 'static) -> BoxFuture<'static, ()> {
        let mut state = self.state.subscribe();
        async move { drop(state.wait_for(|state| reached(state)).await) }.boxed()
    }

    pub fn trouble(&self) -> Option<Error> {
        self.state.borrow().trouble.clone()
    }

    pub fn is_lost(&self) -> bool {
        self.state.borrow().lost
    }

    /// Nothing more is recorded, and the session stops. Call it with no lock held.
    pub(super) fn lose(&self) {
        self.state.send_modify(|state| state.lost = true);
        drop(self.session().map(|session| session.abandon()));
        self.book.lock().slot = None;
    }

    fn enter(&self, book: &mut Book, urgent: bool) -> u64 {
        book.entries += 1;
        if !std::mem::replace(&mut book.is_queued, true) {
            self.this.upgrade().into_iter().for_each(|journal| self.queue.enqueue(journal));
        }
        if urgent {
            self.queue.hurry();
        }
        book.entries
    }

    /// The batch to commit next: the one that failed, or else all that has been collected.
    pub(super) fn next_batch(&self) -> Option<Arc<Batch>> {
        let _step = self.step.lock();
        if self.is_lost() {
            return None;
        }
        if let Some((batch, _)) = &self.book.lock().in_flight {
            return Some(batch.clone());
        }
        let Some(session) = self.session() else { return self.close_batch(None, None) };
        let has_compacted = std::mem::take(&mut self.book.lock().has_compacted);
        let checkpoint = has_compacted.then(|| session.checkpoint());
        session.with_standing(|standing| {
            let checkpoint = checkpoint.filter(|_| standing.is_recording);
            self.close_batch(Some(standing), checkpoint)
        })
    }

    fn close_batch(&self, standing: Option<Standing>, checkpoint: Option<(Vec<Change>, u64)>) -> Option<Arc<Batch>> {
        let book = &mut *self.book.lock();
        book.is_queued = false;
        let status = match standing {
            None => book.stored.status,
            Some(_) if book.workload.is_any() => SessionStatus::Running,
            Some(Standing { has_waiting_calls: true, .. }) => SessionStatus::Waiting,
            Some(_) => SessionStatus::Idle,
        };
        let busy = status == SessionStatus::Running || book.holds > 0;
        if busy {
            book.slot.get_or_insert_with(|| self.slots.take());
        } else {
            (book.slot, book.suspicion) = (None, Suspicion::default());
            self.state.send_if_modified(|state| !std::mem::replace(&mut state.has_progressed, true));
        }
        let summary = Summary { status, busy, released: book.released, suspicion: book.suspicion };
        if std::mem::replace(&mut book.stored, summary) == summary && book.changes.is_empty() && book.records.is_empty()
        {
            self.state.send_modify(|state| state.saved = book.entries);
            return None;
        }
        book.commits += 1;
        let batch = Arc::new(Batch {
            key: self.key,
            token: self.token,
            commit: book.commits,
            number: book.number,
            changes: std::mem::take(&mut book.changes),
            checkpoint,
            records: std::mem::take(&mut book.records),
            status,
            busy,
            released: book.released,
            suspicion: book.suspicion,
        });
        book.in_flight = Some((batch.clone(), book.entries));
        Some(batch)
    }

    pub(super) fn committed(&self) {
        let mut book = self.book.lock();
        let Some((_, entries)) = book.in_flight.take() else { return };
        if self.state.borrow().trouble.is_some() {
            // Its place in the queue went to the retry of this batch.
            book.is_queued = false;
            self.enter(&mut book, true);
        }
        self.state.send_modify(|state| (state.saved, state.trouble) = (entries, None));
    }

    /// The committer keeps it for a retry.
    pub(super) fn failed(&self, error: Error) {
        if self.trouble().is_none() {
            tracing::warn!(session = ?self.id, code = %error.code, "a commit failed, and the session waits for it");
        }
        self.book.lock().is_queued = true;
        self.state.send_modify(|state| state.trouble = Some(error));
    }
}

impl Store for Pen {
    fn append(&self, _: u64, change: &Change) -> Result<()> {
        change.check_nesting().map_err(|fault| Error::new(ErrorCode::Store, format!("cannot store that: {fault}")))?;
        let mut book = self.0.book.lock();
        book.workload.follow(change);
        book.has_compacted |= matches!(change, Change::Compact { .. });
        book.changes.push(change.clone());
        book.number += 1;
        self.0.enter(&mut book, false);
        Ok(())
    }

    fn flush(&self, _: u64, reliance: Reliance) -> Option<BoxFuture<'static, Result<()>>> {
        let journal = &self.0;
        match reliance {
            Reliance::ToolStart | Reliance::AnsweredToolStart => journal.book.lock().has_started_call = true,
            Reliance::Request => {
                if journal.book.lock().has_started_call {
                    journal.state.send_if_modified(|state| !std::mem::replace(&mut state.has_progressed, true));
                }
                // A request may be made twice, so it waits only when the location is away.
                let state = journal.state.borrow();
                if !state.lost && state.trouble.is_none() {
                    return None;
                }
            }
            _ => {}
        }
        let lost = || Error::new(ErrorCode::Store, "this worker no longer holds the session");
        Some(journal.durable().map(move |saved| saved.then_some(()).ok_or_else(lost)).boxed())
    }
}

impl Drop for Pen {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| state.is_closed = true);
    }
}

impl Hold {
    /// Leaves the session busy for good, so that another worker takes it.
    pub fn keep(self) {
        self.0.book.lock().holds += 1;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut book = self.0.book.lock();
        book.holds -= 1;
        if book.holds == 0 {
            self.0.enter(&mut book, false);
        }
    }
}
