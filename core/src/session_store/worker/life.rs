//! A session for as long as it is open under one token, and the requests that it performs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, TryFutureExt};
use serde_json::Value;

use super::feed::Feed;
use super::journal::{Hold, Journal, Subject};
use super::{Offer, Step, Worker};
use crate::protocol::{Operation, Reply};
use crate::runtime;
use crate::session::{Screened, Session};
use crate::session_store::numbers::{Address, StreamId};
use crate::session_store::request::{Progress, Request, Wait};
use crate::session_store::{Metadata, settings};
use crate::vocabulary::{Error, ErrorCode, Input, Origin, Outcome, Result, Trace, json};

/// How long commits must have failed before a caller is told that its call's fate is unknown.
const STALL_TIME: std::time::Duration = std::time::Duration::from_secs(2);

type Answer = BoxFuture<'static, Result<Value>>;
type Recovered = Shared<BoxFuture<'static, Result<Outcome>>>;

pub(super) struct Life {
    pub worker: Arc<Worker>,
    pub session: Session,
    pub journal: Arc<Journal>,
    pub metadata: Arc<Metadata>,
    /// The requests that have been performed here. One is still pending in the location until its commit.
    pub performed: HashSet<String>,
    pub feeds: HashMap<StreamId, Feed>,
}

impl Life {
    pub fn new(worker: &Arc<Worker>, session: Session, journal: &Arc<Journal>, metadata: &Arc<Metadata>) -> Self {
        Self {
            worker: worker.clone(),
            session,
            journal: journal.clone(),
            metadata: metadata.clone(),
            performed: HashSet::new(),
            feeds: HashMap::new(),
        }
    }

    /// Starts a feed with a snapshot, or else from that number.
    pub fn feed(&mut self, watcher: (Address, StreamId), from: Option<i64>) {
        let feed = Feed::start(&self.worker, (&self.session, &self.journal, &self.metadata), watcher, from);
        self.feeds.extend(feed.map(|feed| (watcher.1, feed)));
    }

    /// Feeds just these watchers.
    pub fn feed_only(&mut self, watchers: &[(Address, StreamId)], from: Option<i64>) {
        self.feeds.retain(|stream, feed| !feed.has_ended() && watchers.iter().any(|(_, other)| other == stream));
        for &watcher in watchers {
            if !self.feeds.contains_key(&watcher.1) {
                self.feed(watcher, from);
            }
        }
    }

    /// The lease must be held. Without an offer, the request came from the location.
    pub async fn perform(&mut self, request: &Request, offer: Option<Offer>) {
        self.performed.insert(request.id.clone());
        let screened = self.screen(&request.operation).await;
        let subject = Subject { request: request.id.clone(), kind: request.kind.clone(), was_sent: offer.is_none() };
        let mut hold = self.journal.hold(None);
        let is_offered = offer.is_some();
        let (entry, (first, rest)) = self.journal.record(subject.clone(), true, || {
            let (progress, rest) = match screened.and_then(|screened| self.execute(request, screened)) {
                Ok((progress, rest)) => (progress, rest),
                // The program has closed the live session, and the next call opens it again.
                Err(error) if error.code == ErrorCode::Closed => (Progress::NotRun(error), None),
                Err(error) => (Progress::Failed(error), None),
            };
            (progress.clone(), (progress, rest))
        });
        // The answer to a caller in this process need not be waited for by a commit: another worker could work it out.
        let may_lag = is_offered && !matches!(first, Progress::Accepted(Wait::Local));
        hold.take_if(|_| rest.is_none() || may_lag);
        if offer.is_none() && rest.is_none() {
            return;
        }
        let ending = Ending { worker: self.worker.clone(), journal: self.journal.clone(), subject, hold, offer };
        runtime::spawn(async move {
            if let Some(offer) = &ending.offer {
                if !ending.acknowledged(entry, offer).await {
                    return;
                }
                offer.tell(first.into_answer().map_or(Step::Accepted, Step::Ended));
            }
            if let Some(rest) = rest {
                ending.finish(rest).await;
            }
        });
    }

    /// Goes on with the work that was under way, and takes up the requests that an earlier worker accepted.
    pub fn recover(&mut self, waits: Vec<(String, String, Wait)>) {
        // It is refused only if `setup` has already started work, which the waits then join.
        let work = match self.session.recover() {
            Ok(Some(run)) => run.into_future(),
            _ => {
                let session = self.session.clone();
                self.session.settled().map(move |_| session.latest_outcome()).boxed()
            }
        };
        let work = work.shared();
        waits.into_iter().for_each(|(request, kind, wait)| self.rejoin(request, kind, wait, &work));
    }

    fn rejoin(&mut self, request: String, kind: String, wait: Wait, work: &Recovered) {
        let answer = match wait {
            // A resend, so its text does not count.
            Wait::Prompt { message_id, duplicate } => {
                outcome(self.session.prompt(Input::default().with_id(message_id)).into_future(), duplicate)
            }
            Wait::Outcome => outcome(work.clone(), false),
            Wait::End => self.session.settled().map_ok(json::to_value).boxed(),
            Wait::Local => {
                let why = format!("{kind} was cut off, because its worker stopped; send it again with a new requestId");
                std::future::ready(Err(Error::new(ErrorCode::Aborted, why))).boxed()
            }
        };
        self.performed.insert(request.clone());
        let (subject, hold) = (Subject { request, kind, was_sent: false }, self.journal.hold(None));
        let ending = Ending { worker: self.worker.clone(), journal: self.journal.clone(), subject, hold, offer: None };
        runtime::spawn(ending.finish(answer));
    }

    /// Commands and input handlers run on their host's thread, so they are asked before the operation is executed.
    async fn screen(&self, operation: &Operation) -> Result<Option<Screened>> {
        let screening = match operation {
            Operation::Prompt(input) | Operation::Run { input, .. } => {
                self.session.screen_ahead(input.clone().into_input(), true)
            }
            Operation::Steer(input) | Operation::FollowUp(input) => {
                self.session.screen_ahead(input.clone().into_input(), false)
            }
            Operation::EditQueued { message, .. } => self.session.screen_ahead(message.into(), false),
            _ => return Ok(None),
        };
        let time = self.worker.options.timeout();
        tokio::time::timeout(time, screening).await.map(Some).map_err(|_| {
            let why = format!("a command or an input handler took longer than {} ms (timeoutMs)", time.as_millis());
            Error::new(ErrorCode::HandlerFailed, why)
        })
    }

    fn execute(&self, request: &Request, screened: Option<Screened>) -> Result<(Progress, Option<Answer>)> {
        let Request { operation, kind, trace, .. } = request;
        let session = self.session.with_origin(trace.clone().map(|trace| Origin::new(Trace(trace))));
        let reply = Screened::apply(screened, || operation.clone().execute(&session))?;
        settings::record(&session, kind, operation)?;
        let wait = match (&reply, operation) {
            (Reply::Now(data), _) => return Ok((Progress::Answered(data.clone()), None)),
            (Reply::Run(run), Operation::Run { input, .. }) => {
                Wait::Prompt { message_id: input.message_id.clone().unwrap_or_default(), duplicate: run.is_duplicate() }
            }
            (Reply::Run(_), _) => Wait::Outcome,
            (_, Operation::Settled {} | Operation::Abort { .. }) => Wait::End,
            _ => Wait::Local,
        };
        Ok((Progress::Accepted(wait), Some(reply.into_future())))
    }
}

fn outcome(run: impl Future<Output = Result<Outcome>> + Send + 'static, duplicate: bool) -> Answer {
    let answer = run.map(move |mut result| {
        let outcome = match &mut result {
            Ok(outcome) => Some(outcome),
            Err(error) => error.outcome.as_deref_mut(),
        };
        outcome.into_iter().for_each(|outcome| outcome.duplicate = duplicate);
        result.map(json::to_value)
    });
    answer.boxed()
}

/// A request that has been performed, until it has its answer.
struct Ending {
    worker: Arc<Worker>,
    journal: Arc<Journal>,
    subject: Subject,
    /// With one, the session stays busy until the answer is recorded.
    hold: Option<Hold>,
    offer: Option<Offer>,
}

impl Ending {
    /// False if the lease is lost first.
    async fn acknowledged(&self, entry: u64, offer: &Offer) -> bool {
        let stalled = async {
            loop {
                self.journal.until(|state| state.trouble.is_some()).await;
                runtime::sleep(STALL_TIME).await;
                self.journal.trouble().into_iter().for_each(|error| offer.tell(Step::Stalled(error)));
            }
        };
        tokio::select! {
            biased;
            saved = self.journal.saved(entry) => saved,
            never = stalled => never,
        }
    }

    async fn finish(self, answer: Answer) {
        let Self { worker, journal, subject, hold, offer } = self;
        let answer = tokio::select! {
            biased;
            () = journal.until(|state| state.lost) => return,
            answer = answer => answer,
        };
        if worker.closing.is_cancelled()
            && (journal.has_work() || answer.as_ref().is_err_and(|it| it.code == ErrorCode::Closed))
        {
            // The wait ended only because of the hand-over, so the next worker answers it.
            return hold.into_iter().for_each(Hold::keep);
        }
        let progress = Progress::of(answer.clone());
        let saved = if hold.is_some() {
            let (entry, ()) = journal.record(subject, true, move || (progress, drop(hold)));
            journal.saved(entry).await
        } else {
            let saved = journal.durable().await;
            journal.record(subject, false, || (progress, ()));
            saved
        };
        offer.filter(|_| saved).inspect(|offer| offer.tell(Step::Ended(answer)));
    }
}
