//! The part of a store that runs sessions: one resident for each that is open here, and one lease for them all.

mod commit_queue;
mod committer;
mod feed;
mod journal;
mod life;
mod offer;
mod opening;
mod resident;
mod slots;
mod trials;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::commit_queue::CommitQueue;
use self::journal::Journal;
pub(super) use self::offer::{Fate, Offer, Step};
pub(super) use self::opening::opener_of;
pub(crate) use self::opening::{Opener, Opening};
pub(super) use self::resident::Errand;
use self::resident::Resident;
use self::slots::Slots;
use self::trials::Trials;
use super::location::Location;
use super::numbers::{Key, Token};
use super::options::StoreOptions;
use super::post::Post;
use crate::runtime;
use crate::vocabulary::Result;

/// How many sessions stay open although they have nothing to do.
const MAX_IDLE: usize = 128;
const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_millis(20);
/// How many due sessions one renewal takes, so that the other workers get their share.
const MAX_DUE: usize = 64;
/// How long the last commits may take at a hand-over, and the letter that announces it.
const FAREWELL_TIME: Duration = Duration::from_secs(5);

pub(super) struct Worker {
    options: StoreOptions,
    opener: Opener,
    location: Arc<dyn Location>,
    post: Arc<Post>,
    commit_queue: Arc<CommitQueue<Journal>>,
    slots: Arc<Slots>,
    trials: Arc<Trials>,
    residents: Mutex<HashMap<Arc<str>, Door>>,
    tasks: TaskTracker,
    enrolled: OnceCell<()>,
    /// When the last renewal that succeeded was sent.
    renewed: Mutex<Option<Instant>>,
    closing: CancellationToken,
}

/// The way to a resident.
struct Door {
    inbox: mpsc::UnboundedSender<Errand>,
    journal: Option<Arc<Journal>>,
    used: Instant,
}

impl Worker {
    pub fn new(options: &StoreOptions, opener: Opener, location: &Arc<dyn Location>, post: &Arc<Post>) -> Arc<Self> {
        Arc::new(Self {
            options: options.clone(),
            opener,
            location: location.clone(),
            post: post.clone(),
            commit_queue: CommitQueue::new(),
            slots: Slots::new(options.max_running),
            trials: Arc::default(),
            residents: Mutex::default(),
            tasks: TaskTracker::new(),
            enrolled: OnceCell::new(),
            renewed: Mutex::default(),
            closing: CancellationToken::new(),
        })
    }

    pub async fn ready(&self) -> Result<()> {
        self.enrolled.get_or_try_init(|| self.enrol()).await.copied()
    }

    /// Commits and renews, until the future is dropped.
    pub async fn run(self: &Arc<Self>) {
        tokio::join!(committer::run(&self.commit_queue, &*self.location, &self.post), self.keep_lease());
    }

    /// Whether it may act on what it holds without asking the location first.
    pub fn is_in_service(&self) -> bool {
        !self.closing.is_cancelled() && self.renewed.lock().is_some_and(|time| time.elapsed() < self.options.lease())
    }

    pub fn has_room(&self) -> bool {
        self.slots.room() > 0
    }

    /// The journal of the session, if that is open here.
    pub fn journal(&self, id: &str) -> Option<Arc<Journal>> {
        self.residents.lock().get(id)?.journal.clone()
    }

    pub fn has_open(&self, id: &str, token: Option<Token>) -> bool {
        self.journal(id).is_some_and(|journal| Some(journal.token) == token && !journal.is_lost())
    }

    pub fn has_resident(&self, id: &str) -> bool {
        self.residents.lock().contains_key(id)
    }

    /// Hands the errand to the session's resident. It gets one if the errand is work, and there is room for that.
    pub fn send(self: &Arc<Self>, id: &Arc<str>, errand: Errand) {
        let mut residents = self.residents.lock();
        if !residents.contains_key(id) && errand.is_work() && self.has_room() && !self.closing.is_cancelled() {
            self.make_room(&residents);
            let (inbox, errands) = mpsc::unbounded_channel();
            residents.insert(id.clone(), Door { inbox, journal: None, used: Instant::now() });
            runtime::spawn(self.tasks.track_future(Resident::new(self, id, errands).run()));
        }
        let refused = match residents.get_mut(id) {
            Some(door) => {
                door.used = Instant::now();
                door.inbox.send(errand).err().map(|unsent| unsent.0)
            }
            None => Some(errand),
        };
        drop(residents);
        refused.into_iter().for_each(|errand| errand.refuse(&self.post));
    }

    pub fn deleted(&self, id: &str, key: Key) {
        self.journal(id).filter(|journal| journal.key == key).inspect(|journal| journal.lose());
    }

    /// Lets running calls end, and leaves every session to the other workers.
    pub async fn hand_over(&self) {
        self.closing.cancel();
        self.tasks.close();
        let drain = Duration::from_millis(self.options.drain_ms);
        if tokio::time::timeout(drain + FAREWELL_TIME, self.tasks.wait()).await.is_err() {
            self.lose_all();
            let _ = tokio::time::timeout(FAREWELL_TIME, self.tasks.wait()).await;
        }
        if self.enrolled.initialized() {
            // If this fails, the lease runs out.
            let _ = tokio::time::timeout(FAREWELL_TIME, self.location.leave()).await;
        }
        self.commit_queue.clear();
    }

    /// Asks the residents that have been idle for longest to go.
    fn make_room(&self, residents: &HashMap<Arc<str>, Door>) {
        let allowed = MAX_IDLE.min(self.options.max_running);
        if residents.len() >= self.slots.used() + allowed {
            let is_idle = |door: &&Door| door.journal.as_ref().is_some_and(|journal| !journal.is_held());
            let mut idle: Vec<_> = residents.values().filter(is_idle).collect();
            idle.sort_by_key(|door| std::cmp::Reverse(door.used));
            idle.iter().skip(allowed - 1).for_each(|door| drop(door.inbox.send(Errand::Leave)));
        }
    }

    fn lose_all(&self) {
        let journals: Vec<_> = self.residents.lock().values().filter_map(|door| door.journal.clone()).collect();
        journals.iter().for_each(|journal| journal.lose());
    }

    async fn enrol(&self) -> Result<()> {
        let start = Instant::now();
        self.location.enrol(self.options.lease()).await?;
        *self.renewed.lock() = Some(start);
        Ok(())
    }

    async fn keep_lease(self: &Arc<Self>) {
        let interval = (self.options.lease() / 4).min(MAX_RENEWAL_INTERVAL);
        let mut was_failing = false;
        loop {
            let renewed = self.renew(interval * 5 / 2).await;
            if let (Err(error), false) = (&renewed, std::mem::replace(&mut was_failing, renewed.is_err())) {
                tracing::warn!(code = %error.code, "this worker cannot renew its lease");
            }
            runtime::sleep(MIN_RENEWAL_INTERVAL).await;
            if renewed != Ok(true) {
                let _ = tokio::time::timeout(interval - MIN_RENEWAL_INTERVAL, self.slots.freed.notified()).await;
            }
        }
    }

    /// True if more sessions may be due.
    async fn renew(self: &Arc<Self>, gap: Duration) -> Result<bool> {
        self.ready().await?;
        let (start, room) = (Instant::now(), if self.closing.is_cancelled() { 0 } else { self.slots.room() });
        let Some(due) = self.location.renew(gap, room.min(MAX_DUE)).await? else {
            tracing::warn!("this worker was taken for dead, and has lost its lease and its sessions");
            *self.renewed.lock() = None;
            self.lose_all();
            if self.closing.is_cancelled() {
                return Ok(false);
            }
            return self.enrol().await.map(|()| true);
        };
        *self.renewed.lock() = Some(start);
        due.iter().for_each(|id| self.send(id, Errand::Wake));
        Ok(due.len() >= MAX_DUE && room > MAX_DUE)
    }
}
