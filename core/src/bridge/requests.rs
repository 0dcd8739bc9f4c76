//! The calls of a host's functions that the core is waiting for.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::oneshot;

use super::item::Item;
use super::link::{HostLink, next_number};
use super::open_requests::{Backlog, Request};
use super::origin;
use crate::callback::{ABORTED, Answer, Context, Scope};
use crate::outbox::AnyOutbox;
use crate::vocabulary::size;
use crate::{runtime, telemetry};

const HOST_GONE: &str = "The program that ran this function has gone.";
/// How much progress a tool that does not wait may pile up. Past it, each update replaces the one before.
const BACKLOG_BYTES: usize = 16 << 20;
/// What an update costs besides its content.
const UPDATE_BYTES: usize = 250;

/// What came of sending progress or a delta.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// It was taken, and there is room for more.
    More,
    /// It was taken, but its readers are behind. A `writable` item says when to go on, or a `cancel` item to stop.
    Full,
    /// The request is over, so the function can stop.
    Over,
}

/// What a function is asked for.
pub(super) enum Purpose {
    Run,
    /// The values that a tool makes of its arguments.
    Prepare,
    /// A model's deltas, which wait in this outbox until the session reads them.
    Stream(Arc<dyn AnyOutbox>),
}

/// Withdraws a request that the core has stopped waiting for.
struct Withdrawal(Arc<HostLink>, u64);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        self.0.cancel(self.1);
        self.0.requests.remove(self.1).inspect(|request| request.context.scope().close());
    }
}

impl HostLink {
    /// Asks the host to run a function. The request is withdrawn when the future is dropped.
    pub fn request(
        self: &Arc<Self>,
        callback: u64,
        purpose: Purpose,
        input: Value,
        context: Context,
    ) -> impl Future<Output = Answer> + use<> {
        let (request, (answer, mut answered)) = (next_number(), oneshot::channel());
        let (tool_call_id, origin) =
            (context.tool_call_id().map(Into::into), origin::number_of(context.origin(), self));
        let prepare = matches!(purpose, Purpose::Prepare);
        let deltas = if let Purpose::Stream(backlog) = purpose { Some(backlog) } else { None };
        let entry =
            Request { context: context.clone(), answer, deltas, backlog: None, begun: false, told_to_cancel: false };
        self.requests.add(request, entry);
        let session_id = context.session_id().map(Into::into);
        let metadata = context.metadata().filter(|metadata| !metadata.is_empty()).cloned().map(Value::Object);
        let span = telemetry::hosted_span(context.origin());
        self.announce(Item::Request {
            request,
            callback,
            input,
            tool_call_id,
            session_id,
            metadata,
            span,
            origin,
            prepare,
        });
        let withdrawal = Withdrawal(self.clone(), request);
        async move {
            let answer = tokio::select! {
                biased;
                answer = &mut answered => answer,
                () = context.cancelled() => {
                    if !withdrawal.0.cancel(request) {
                        return answered.try_recv().unwrap_or(Err(ABORTED.into()));
                    }
                    answered.await
                }
            };
            answer.unwrap_or(Err(HOST_GONE.into()))
        }
    }

    /// Tells the host, once. False if it is not running the function.
    fn cancel(&self, request: u64) -> bool {
        let Some(mut entry) = self.requests.get(request).filter(|entry| entry.begun) else { return false };
        let told = std::mem::replace(&mut entry.told_to_cancel, true);
        drop(entry);
        if !told {
            self.announce(Item::Cancel { request });
        }
        true
    }

    pub fn begin(&self, request: u64) -> bool {
        // Marked first, so that a cancellation which comes after the session's consent waits for the answer.
        let begun = self.requests.wanted(request).map(|mut entry| {
            entry.begun = true;
            entry.context.clone()
        });
        let Some(context) = begun else { return false };
        let may_begin = context.begin();
        if !may_begin {
            self.reply(request, Err(ABORTED.into()));
        }
        may_begin
    }

    pub fn send(self: &Arc<Self>, request: u64, value: Value) -> Sent {
        let Some(mut entry) = self.requests.wanted(request) else { return Sent::Over };
        let (context, deltas) = (entry.context.clone(), entry.deltas.clone());
        if let Some(backlog) = entry.backlog.as_mut().filter(|_| deltas.is_none()) {
            if backlog.bytes > BACKLOG_BYTES {
                backlog.latest = Some(value);
                return Sent::Full;
            }
            backlog.bytes += UPDATE_BYTES + size::value_bytes(&value);
        }
        drop(entry);
        context.update(value);
        let room = match deltas {
            Some(backlog) => backlog.is_full().then(|| backlog.caught_up()).flatten(),
            None => context.room(),
        };
        room.map_or(Sent::More, |room| self.hold_back(request, room))
    }

    fn hold_back(self: &Arc<Self>, request: u64, room: BoxFuture<'static, ()>) -> Sent {
        let Some(mut entry) = self.requests.wanted(request) else { return Sent::Over };
        if entry.backlog.is_none() {
            entry.backlog = Some(Backlog::default());
            let link = self.clone();
            runtime::spawn(async move {
                room.await;
                link.end_backlog(request);
            });
        }
        Sent::Full
    }

    /// Passes on the progress that was held back, and lets the function go on.
    fn end_backlog(&self, request: u64) {
        while let Some(mut entry) = self.requests.get(request).filter(|entry| entry.backlog.is_some()) {
            let Some(latest) = entry.backlog.as_mut().and_then(|backlog| backlog.latest.take()) else {
                entry.backlog = None;
                drop(entry);
                return self.announce(Item::Writable { request });
            };
            let context = entry.context.clone();
            drop(entry);
            context.update(latest);
        }
    }

    pub fn is_cancelled(&self, request: u64) -> bool {
        self.requests.wanted(request).is_none()
    }

    pub fn reply(&self, request: u64, answer: Answer) {
        self.end_backlog(request);
        self.requests.answer(request, answer);
    }

    pub fn refuse(&self, request: u64, why: String) {
        self.requests.get(request).inspect(|entry| entry.context.refuse_arguments());
        self.reply(request, Err(why));
    }

    pub fn scopes(&self, requests: &[u64]) -> Vec<Arc<Scope>> {
        requests.iter().filter_map(|&request| Some(self.requests.get(request)?.context.scope().clone())).collect()
    }
}
