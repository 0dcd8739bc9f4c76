//! One reply: its request is sent, and if it is refused for something in it, repaired and sent again.

use std::any::Any;
use std::collections::{HashSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;

use super::steps::{Step, steps};
use super::{Cause, Refusal, Repairs};
use crate::model::quirks::Quirks;
use crate::model::{Delta, Deltas, Failure, Memo, Request};

const MOST_REPAIRS: usize = 12;
/// Repairs that no wording asks for are tried once, when this many requests in a row have been refused.
const REFUSALS_OF_A_JAM: u32 = 2;

pub(in crate::model) type Replies = BoxStream<'static, Result<Delta, Refusal>>;

/// The way to one model.
pub(in crate::model) trait Route: Send + Sync + 'static {
    /// What it keeps between the requests of a session.
    type Cache: Default + Send;
    /// A request in the form in which it is sent.
    type Prepared: Send;

    fn quirks(&self) -> Quirks;

    fn prepare(&self, request: &Request, repairs: &Arc<Repairs>, cache: &mut Self::Cache) -> Self::Prepared;

    fn fingerprint(prepared: &Self::Prepared) -> u64;

    fn send(&self, prepared: &Self::Prepared, request: &Request, cache: &mut Self::Cache) -> Replies;

    /// Lets go of what only makes the next request quicker. It runs under the session's lock.
    fn shrink(_: &mut Self::Cache) {}
}

/// Streams the reply to a request. `memo` keeps the repairs that worked.
pub(in crate::model) fn ask<R: Route>(route: &Arc<R>, request: &Request, memo: &mut Memo) -> Deltas {
    let earlier = remembered(memo).and_then(|any| (any.clone() as Arc<dyn Any + Send + Sync>).downcast().ok());
    let conversation =
        earlier.filter(|earlier: &Arc<Conversation<R>>| Arc::ptr_eq(&earlier.route, route)).unwrap_or_else(|| {
            let kept =
                Kept { cache: R::Cache::default(), repairs: Arc::new(Repairs::none(route.quirks())), refusals: 0 };
            let fresh = Arc::new(Conversation { route: route.clone(), kept: Mutex::new(kept) });
            *memo = Some(Box::new(fresh.clone() as Arc<dyn Remembered>));
            fresh
        });
    let (repairs, sent, replies) = {
        let kept = &mut *conversation.kept.lock();
        let sent = route.prepare(request, &kept.repairs, &mut kept.cache);
        let replies = route.send(&sent, request, &mut kept.cache);
        (kept.repairs.clone(), sent, replies)
    };
    let (refused, causes, steps) = Default::default();
    let trial = Trial { conversation, request: request.clone(), repairs, sent, refused, causes, steps };
    Attempts { replies, trial: Some(Box::new(trial)) }.boxed()
}

/// For a session that has gone idle: keeps the repairs, but not a second copy of its tools and its history.
pub(crate) fn shrink_memo(memo: &Memo) {
    remembered(memo).inspect(|conversation| conversation.shrink());
}

fn remembered(memo: &Memo) -> Option<&Arc<dyn Remembered>> {
    memo.as_ref()?.downcast_ref()
}

/// A [`Conversation`] on any route.
trait Remembered: Any + Send + Sync {
    fn shrink(&self);
}

impl<R: Route> Remembered for Conversation<R> {
    fn shrink(&self) {
        R::shrink(&mut self.kept.lock().cache);
    }
}

/// What a session keeps between its requests to one model.
struct Conversation<R: Route> {
    route: Arc<R>,
    kept: Mutex<Kept<R::Cache>>,
}

struct Kept<C> {
    cache: C,
    /// Only those that proved right.
    repairs: Arc<Repairs>,
    refusals: u32,
}

struct Attempts<R: Route> {
    replies: Replies,
    /// Until the reply has content. Some APIs refuse a request inside its stream.
    trial: Option<Box<Trial<R>>>,
}

struct Trial<R: Route> {
    conversation: Arc<Conversation<R>>,
    request: Request,
    repairs: Arc<Repairs>,
    sent: R::Prepared,
    /// Fingerprints of the requests that were refused.
    refused: HashSet<u64>,
    /// What the last refusal was about, and what is left to try for it.
    causes: Vec<Cause>,
    steps: VecDeque<Step>,
}

impl<R: Route> Stream for Attempts<R> {
    type Item = Result<Delta, Failure>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        Poll::Ready(ready!(this.replies.poll_next_unpin(context)).map(|next| match next {
            Ok(delta) => Ok(this.accepted(delta)),
            Err(refusal) => this.refused(refusal),
        }))
    }
}

impl<R: Route> Attempts<R> {
    fn accepted(&mut self, delta: Delta) -> Delta {
        if !matches!(delta, Delta::ResponseId(_) | Delta::Usage(_) | Delta::Alive)
            && let Some(trial) = self.trial.take()
        {
            let mut kept = trial.conversation.kept.lock();
            (kept.repairs, kept.refusals) = (trial.repairs, 0);
        }
        delta
    }

    fn refused(&mut self, Refusal { failure, causes }: Refusal) -> Result<Delta, Failure> {
        self.replies = stream::empty().boxed();
        let Some((name, replies)) = self.trial.as_mut().and_then(|trial| trial.repair(causes)) else {
            self.trial = None;
            return Err(failure);
        };
        self.replies = replies;
        Ok(Delta::Repaired { repair: name.into(), error_message: failure.error.message })
    }
}

impl<R: Route> Trial<R> {
    /// Sends the next guess that gives a new request, and names it.
    fn repair(&mut self, causes: Vec<Cause>) -> Option<(&'static str, Replies)> {
        if causes.is_empty() {
            return None;
        }
        self.refused.insert(R::fingerprint(&self.sent));
        if causes != self.causes {
            self.plan(causes);
        }
        let (route, kept) = (&self.conversation.route, &mut *self.conversation.kept.lock());
        while self.refused.len() <= MOST_REPAIRS
            && let Some(Step { name, repairs }) = self.steps.pop_front()
        {
            let repairs = Arc::new(repairs);
            let prepared = route.prepare(&self.request, &repairs, &mut kept.cache);
            if !self.refused.contains(&R::fingerprint(&prepared)) {
                (self.repairs, self.sent) = (repairs, prepared);
                return Some((name, route.send(&self.sent, &self.request, &mut kept.cache)));
            }
        }
        kept.refusals = kept.refusals.saturating_add(self.causes.contains(&Cause::Any).into());
        None
    }

    fn plan(&mut self, causes: Vec<Cause>) {
        let mut kept = self.conversation.kept.lock();
        // A refusal for another thing shows that the last guess was right. One that names nothing shows nothing.
        if causes != [Cause::Any] {
            kept.repairs = self.repairs.clone();
        }
        let is_jammed = kept.refusals == REFUSALS_OF_A_JAM - 1;
        let wanted = causes.iter().filter(|cause| **cause != Cause::Any || is_jammed);
        self.steps = wanted.flat_map(|cause| steps(*cause, &self.request, &self.repairs)).collect();
        self.causes = causes;
    }
}
