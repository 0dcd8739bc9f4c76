//! The task that stands for one session on a worker. It claims it, opens it, and serves its errands one at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc;

use super::journal::{Hold, Journal, Subject};
use super::life::Life;
use super::{Offer, Opening, Step, Worker};
use crate::runtime;
use crate::session_store::letter::{Letter, Query};
use crate::session_store::location::{Claim, Claimed, Suspicion};
use crate::session_store::numbers::{Address, EVERY_WORKER, Key, StreamId, random};
use crate::session_store::post::Post;
use crate::session_store::request::Progress;
use crate::session_store::{Metadata, SessionStatus, view};
use crate::vocabulary::{Error, ErrorCode};

/// How long a session with nothing to do stays open.
const IDLE_TIME: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// How often the opening of a session with work under way may fail before that work is settled with the error.
const MAX_FAILED_OPENINGS: i32 = 5;

pub(in crate::session_store) enum Errand {
    Call(Offer),
    /// The session may have requests, or be due.
    Wake,
    Read {
        key: Key,
        query: Query,
        reader: Address,
        ticket: i64,
    },
    Watch {
        watcher: Address,
        stream: StreamId,
    },
    Unwatch {
        stream: StreamId,
    },
    /// Close the session, unless it has work.
    Leave,
}

pub(super) struct Resident {
    worker: Arc<Worker>,
    id: Arc<str>,
    inbox: mpsc::UnboundedReceiver<Errand>,
    /// From the claim on.
    journal: Option<Arc<Journal>>,
    opening: Option<Arc<Opening>>,
    /// Once the session is open.
    life: Option<Life>,
    /// Keeps the lease from the first errand that needs it until the inbox is empty.
    hold: Option<Hold>,
    /// The location could not be asked, so it may show the session as held here, or have requests for it.
    must_look_again: bool,
}

/// Why the session cannot perform a request here.
enum Obstacle {
    /// It is for another worker, or for a later moment.
    NotHere,
    Unopened(Error),
}

impl Errand {
    pub(super) fn is_work(&self) -> bool {
        matches!(self, Self::Call(_) | Self::Wake)
    }

    pub(super) fn refuse(self, post: &Arc<Post>) {
        if let Self::Read { reader, ticket, .. } = self {
            post.send(reader, Letter::Reading { ticket, answer: None });
        }
    }
}

impl Resident {
    pub fn new(worker: &Arc<Worker>, id: &Arc<str>, inbox: mpsc::UnboundedReceiver<Errand>) -> Self {
        let (worker, id) = (worker.clone(), id.clone());
        Self { worker, id, inbox, journal: None, opening: None, life: None, hold: None, must_look_again: false }
    }

    pub async fn run(mut self) {
        let worker = self.worker.clone();
        if worker.closing.run_until_cancelled(self.serve_all()).await.is_none() {
            self.hand_over().await;
        }
        worker.residents.lock().remove(&self.id);
        self.close();
        self.inbox.close();
        while let Ok(errand) = self.inbox.try_recv() {
            if errand.is_work() { worker.send(&self.id, errand) } else { errand.refuse(&worker.post) }
        }
    }

    async fn serve_all(&mut self) {
        loop {
            let ended = self.journal.as_ref().map(|journal| journal.until(|state| state.lost || state.is_closed));
            let errand = tokio::select! {
                biased;
                Some(()) = OptionFuture::from(ended) => return self.release().await,
                Some(errand) = self.inbox.recv() => errand,
                () = runtime::sleep(RETRY_DELAY), if self.must_look_again => Errand::Wake,
                () = runtime::sleep(IDLE_TIME) => Errand::Leave,
            };
            if matches!(errand, Errand::Leave) && self.may_leave().await {
                return;
            }
            self.serve(errand).await;
            if self.inbox.is_empty() {
                self.hold = None;
                if self.life.is_none() && !self.must_look_again {
                    return;
                }
            }
        }
    }

    async fn may_leave(&self) -> bool {
        let Some(Life { journal, session, .. }) = &self.life else { return false };
        if journal.is_held() || self.must_look_again || !self.inbox.is_empty() {
            return false;
        }
        if !journal.is_at_rest() {
            journal.durable().await;
        }
        !journal.is_held() && !session.is_working()
    }

    async fn serve(&mut self, errand: Errand) {
        match (errand, &mut self.life) {
            (Errand::Call(offer), _) => self.call(offer).await,
            (Errand::Wake, _) => {
                self.must_look_again = false;
                if self.secure(true).await.is_ok_and(|has_looked| !has_looked) {
                    self.take_requests().await;
                }
            }
            (Errand::Read { key, query, reader, ticket }, Some(life)) if life.journal.key == key => {
                let answer = Some(view::answer(&life.session, query));
                self.worker.post.send(reader, Letter::Reading { ticket, answer });
            }
            (Errand::Watch { watcher, stream }, Some(life)) => life.feed((watcher, stream), None),
            (Errand::Unwatch { stream }, Some(life)) => drop(life.feeds.remove(&stream)),
            (errand, _) => errand.refuse(&self.worker.post),
        }
    }

    /// Whatever is doubtful here is left to the ordinary way, by dropping the offer.
    async fn call(&mut self, offer: Offer) {
        let fits = |life: &Life| offer.name.labels.fit(&life.metadata) && life.journal.trouble().is_none();
        if !self.life.as_ref().is_none_or(fits) {
            return;
        }
        match self.secure(false).await {
            Err(Obstacle::Unopened(error)) if !offer.may_repeat => return offer.tell(Step::Ended(Err(error))),
            Err(_) => return,
            Ok(_) => {}
        }
        let Some(life) = self.life.as_mut().filter(|life| fits(life)) else { return };
        let (key, request) = (life.journal.key, offer.request.clone());
        if offer.may_repeat
            && (life.performed.contains(&request.id) || self.worker.location.knows(key, &request.id).await != Ok(false))
        {
            return;
        }
        if offer.take(key) {
            life.perform(&request, Some(offer)).await;
        }
    }

    /// Holds the lease, with the session open. True if that took a claim, after which the stored requests were served.
    async fn secure(&mut self, if_due: bool) -> Result<bool, Obstacle> {
        if self.hold.is_none() {
            self.hold = self.life.as_ref().and_then(|life| life.journal.hold(None));
        }
        if self.hold.is_some() {
            return Ok(false);
        }
        let slot = self.worker.slots.try_take().ok_or(Obstacle::NotHere)?;
        let kept = self.life.as_ref().map(|life| life.journal.token);
        let claim = self.worker.location.claim(Claim { id: &self.id, kept, fresh: random(), if_due }).await;
        self.must_look_again = claim.is_err();
        let claimed = match claim {
            Ok(Some(claimed)) => claimed,
            Ok(None) if !if_due => {
                self.close();
                return Err(Obstacle::NotHere);
            }
            _ => return Err(Obstacle::NotHere),
        };
        let has_pending = claimed.has_pending;
        if let Some(life) = self.life.as_mut().filter(|life| life.journal.token == claimed.token) {
            self.hold = life.journal.hold(Some(slot));
            life.feed_only(&claimed.watchers, Some(life.journal.number()));
        } else {
            self.close();
            let journal = Journal::new(&self.id, &claimed, &self.worker.commit_queue, &self.worker.slots);
            self.hold = journal.hold(Some(slot));
            self.set_journal(Some(journal.clone()));
            if let Err(obstacle) = self.open(&journal, claimed).await {
                self.release().await;
                self.close();
                return Err(obstacle);
            }
        }
        if has_pending {
            self.take_requests().await;
        }
        Ok(true)
    }

    async fn take_requests(&mut self) {
        let Some(life) = &mut self.life else { return };
        let Ok(requests) = self.worker.location.take(life.journal.key, life.journal.token).await else {
            return self.must_look_again = true;
        };
        for request in requests {
            if !life.performed.contains(&request.id) && !life.journal.is_lost() {
                life.perform(&request, None).await;
            }
        }
    }

    /// Work that was under way goes on before any request is looked at.
    async fn open(&mut self, journal: &Arc<Journal>, claimed: Claimed) -> Result<(), Obstacle> {
        let (worker, metadata) = (self.worker.clone(), Arc::new(claimed.metadata.clone()));
        if let Some(verdict) = worker.trials.verdict(claimed.suspicion) {
            tracing::warn!(session = ?self.id, crashes = claimed.suspicion.crashes, "stopped a session that kills its workers");
            if claimed.status != SessionStatus::Running {
                // With no work under way, it was the opening or a request that killed them.
                self.turn_requests_away(journal, &verdict).await;
            }
            self.give_up(journal, &metadata, claimed, verdict).await;
            return Err(Obstacle::NotHere);
        }
        let trial = worker.trials.admit(journal).await;
        let opened = match worker.location.load(claimed.key).await {
            Ok((_, changes)) => {
                let opening = self.opening.insert(Opening::new(journal, &metadata, changes));
                opening.ask(&worker.opener, worker.options.timeout()).await
            }
            Err(error) => Err(error),
        };
        trial.into_iter().for_each(|trial| trial.watch());
        let session = match opened {
            Ok(_) if journal.is_lost() => return Err(Obstacle::NotHere),
            Ok(session) => session,
            Err(error) => return Err(self.fail_to_open(journal, &metadata, claimed, error).await),
        };
        let mut life = Life::new(&worker, session, journal, &metadata);
        let is_unchanged = claimed.status != SessionStatus::Running && journal.number() == claimed.number;
        tracing::info!(session = ?self.id, recovers = claimed.status == SessionStatus::Running, "opened a stored session");
        life.recover(claimed.waits);
        life.feed_only(&claimed.watchers, is_unchanged.then_some(claimed.number));
        self.life = Some(life);
        Ok(())
    }

    async fn fail_to_open(
        &mut self,
        journal: &Arc<Journal>,
        metadata: &Arc<Metadata>,
        claimed: Claimed,
        error: Error,
    ) -> Obstacle {
        tracing::warn!(session = ?self.id, code = %error.code, "a stored session could not be opened");
        self.discard_opening();
        journal.suspect(|suspicion| suspicion.strikes = 0);
        if error.code == ErrorCode::Store {
            return Obstacle::NotHere;
        }
        self.turn_requests_away(journal, &error).await;
        let crashes = claimed.suspicion.crashes + 1;
        journal.suspect(|suspicion| *suspicion = Suspicion { crashes, strikes: 0 });
        if claimed.status != SessionStatus::Running || crashes >= MAX_FAILED_OPENINGS {
            self.give_up(journal, metadata, claimed, error.clone()).await;
        }
        Obstacle::Unopened(error)
    }

    async fn turn_requests_away(&self, journal: &Journal, error: &Error) {
        for request in self.worker.location.take(journal.key, journal.token).await.unwrap_or_default() {
            let subject = Subject { request: request.id, kind: request.kind, was_sent: true };
            journal.record(subject, true, || (Progress::NotRun(error.clone()), ()));
        }
    }

    /// Settles the session's work with the error, and runs none of the program's code for that.
    async fn give_up(&mut self, journal: &Arc<Journal>, metadata: &Arc<Metadata>, claimed: Claimed, error: Error) {
        if claimed.status == SessionStatus::Running {
            journal.durable().await;
            let loaded = self.worker.location.load(claimed.key).await;
            match loaded.and_then(|(_, changes)| view::open_on(journal.stored(changes))) {
                Ok(session) => {
                    journal.attach(Some(&session));
                    let mut life = Life::new(&self.worker, session, journal, metadata);
                    life.feed_only(&claimed.watchers, None);
                    let _ = life.session.give_up(error.clone());
                    let _ = life.session.settled().await;
                    self.life = Some(life);
                }
                Err(error) if error.code == ErrorCode::Store => return,
                Err(_) => journal.set_aside(),
            }
        }
        for (request, kind, _) in claimed.waits {
            let subject = Subject { request, kind, was_sent: false };
            journal.record(subject, true, || (Progress::Failed(error.clone()), ()));
        }
    }

    async fn hand_over(&mut self) {
        let Some(journal) = self.journal.clone() else { return };
        match &self.life {
            Some(life) => {
                let drained = life.session.drain(Duration::from_millis(self.worker.options.drain_ms));
                // Its shutdown handlers need not keep the next worker waiting.
                futures_util::future::select(drained, journal.until(|state| state.is_closed)).await;
                // Those whose waits the drain has ended record that first.
                tokio::task::yield_now().await;
            }
            None => self.discard_opening(),
        }
        let was_held = journal.is_held();
        journal.suspect(|suspicion| suspicion.strikes = 0);
        self.release().await;
        if was_held {
            tracing::info!(session = ?self.id, "handed a session over");
            self.worker.post.send(EVERY_WORKER, Letter::Wake { id: self.id.clone() });
        }
    }

    async fn release(&mut self) {
        self.hold = None;
        OptionFuture::from(self.journal.as_ref().map(|journal| journal.release())).await;
    }

    fn set_journal(&mut self, journal: Option<Arc<Journal>>) {
        self.worker.residents.lock().entry(self.id.clone()).and_modify(|door| door.journal.clone_from(&journal));
        self.journal = journal;
    }

    fn discard_opening(&mut self) {
        if let Some(opening) = self.opening.take() {
            runtime::spawn(self.worker.tasks.track_future(opening.discard()));
        }
    }

    /// Ends the life that there is. Its session shuts down by itself.
    fn close(&mut self) {
        let Some(journal) = self.journal.clone() else { return };
        journal.lose();
        (self.life, self.hold) = (None, None);
        self.set_journal(None);
        self.discard_opening();
        self.worker.location.put_away(journal.key, journal.token);
    }
}
