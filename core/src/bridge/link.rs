//! What is open between the core and one host: the outbox, the requests and the waits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::item::{Item, Queued};
use crate::callback::{ABORTED, Answer, Context, Scope};
use crate::outbox::{Lane, Outbox};
use crate::runtime;
use crate::session::{Canceller, Subscription};
use crate::vocabulary::{Error, ErrorCode, Result};

const HOST_GONE: &str = "The program that ran this function has gone.";
const ITEM_BYTES: usize = 100;

pub(super) struct Link {
    pub outbox: Arc<Outbox<Queued>>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    requests: HashMap<u64, Request>,
    waits: HashMap<u64, Wait>,
    /// By callback.
    subscriptions: HashMap<u64, Subscription>,
    closed: bool,
}

struct Request {
    context: Context,
    answer: oneshot::Sender<Answer>,
    begun: bool,
    told_to_cancel: bool,
}

/// What cancelling a ticket does.
#[derive(Clone)]
enum Wait {
    Prompt(Canceller),
    Stop(CancellationToken),
}

/// Requests, tickets and targets are numbered across the process, so that one bridge never mistakes another's.
pub(super) fn next_number() -> u64 {
    static NUMBERS: AtomicU64 = AtomicU64::new(1);
    NUMBERS.fetch_add(1, Ordering::Relaxed)
}

impl Link {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { outbox: Arc::new(Outbox::new(wake)), open: Mutex::default() })
    }

    pub fn post(&self, item: Item) {
        self.outbox.push(Queued::Item(Box::new(item)), ITEM_BYTES);
    }

    /// Asks the host to run a function. The request is withdrawn when the future is dropped.
    pub fn request(
        self: &Arc<Self>,
        callback: u64,
        input: Value,
        context: Context,
    ) -> impl Future<Output = Answer> + use<> {
        struct Withdraw(Arc<Link>, u64);
        impl Drop for Withdraw {
            fn drop(&mut self) {
                self.0.cancel(self.1);
                let request = self.0.open.lock().requests.remove(&self.1);
                request.inspect(|request| request.context.scope().close());
            }
        }

        let (request, (answer, mut answered)) = (next_number(), oneshot::channel());
        let tool_call_id = context.tool_call_id().map(Into::into);
        let mut open = self.open.lock();
        let entry = Request { context: context.clone(), answer, begun: false, told_to_cancel: false };
        if !open.closed {
            open.requests.insert(request, entry);
        }
        drop(open);
        self.post(Item::Request { request, callback, input, tool_call_id });
        self.outbox.flush();
        let withdraw = Withdraw(self.clone(), request);
        async move {
            let answer = tokio::select! {
                biased;
                answer = &mut answered => answer,
                () = context.cancelled() => {
                    if !withdraw.0.cancel(request) {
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
        let mut open = self.open.lock();
        let Some(entry) = open.requests.get_mut(&request).filter(|entry| entry.begun) else { return false };
        let told = std::mem::replace(&mut entry.told_to_cancel, true);
        drop(open);
        if !told {
            self.post(Item::Cancel { request });
            self.outbox.flush();
        }
        true
    }

    pub fn begin(&self, request: u64) -> bool {
        let mut open = self.open.lock();
        let entry = open.requests.get_mut(&request).filter(|entry| !entry.context.is_cancelled());
        entry.map(|entry| entry.begun = true).is_some()
    }

    pub fn send(&self, request: u64, value: Value) -> bool {
        self.context(request).map(|context| context.update(value)).is_some()
    }

    pub fn is_cancelled(&self, request: u64) -> bool {
        self.context(request).is_none()
    }

    fn context(&self, request: u64) -> Option<Context> {
        self.open
            .lock()
            .requests
            .get(&request)
            .map(|entry| entry.context.clone())
            .filter(|context| !context.is_cancelled())
    }

    pub fn reply(&self, request: u64, answer: Answer) {
        let mut open = self.open.lock();
        let Some(entry) = open.requests.remove(&request) else { return };
        // Under the lock, so that a cancellation which finds the request gone finds its answer there.
        let _ = entry.answer.send(entry.context.stamp(answer));
        drop(open);
    }

    pub fn scopes(&self, requests: &[u64]) -> Vec<Arc<Scope>> {
        let open = self.open.lock();
        requests.iter().filter_map(|request| Some(open.requests.get(request)?.context.scope().clone())).collect()
    }

    /// Gives a ticket, and sends its `done` item when `result` is there.
    pub fn wait(self: &Arc<Self>, result: BoxFuture<'static, Result<Value>>, prompt: Option<Canceller>) -> u64 {
        let stop = CancellationToken::new();
        let wait = prompt.map_or_else(|| Wait::Stop(stop.clone()), Wait::Prompt);
        self.hold(wait, move |ticket| async move {
            let cancelled = || Err(Error::new(ErrorCode::Aborted, "the wait was cancelled"));
            let result = tokio::select! {
                biased;
                () = stop.cancelled() => cancelled(),
                result = result => result,
            };
            let (value, error) = result.map_or_else(|error| (Value::Null, Some(error)), |value| (value, None));
            Queued::Item(Box::new(Item::Done { ticket, value, error }))
        })
    }

    pub fn wake_after(self: &Arc<Self>, end: BoxFuture<'static, ()>) {
        self.hold(Wait::Stop(CancellationToken::new()), |_| futures_util::FutureExt::map(end, |()| Queued::Nudge));
    }

    /// Keeps the bridge busy until the item is in the outbox.
    fn hold<F: Future<Output = Queued> + Send + 'static>(
        self: &Arc<Self>,
        wait: Wait,
        item: impl FnOnce(u64) -> F,
    ) -> u64 {
        let (ticket, link) = (next_number(), self.clone());
        self.open.lock().waits.insert(ticket, wait);
        let item = item(ticket);
        runtime::spawn(async move {
            let item = item.await;
            let mut open = link.open.lock();
            link.outbox.push(item, ITEM_BYTES);
            let wait = open.waits.remove(&ticket);
            drop((open, wait));
            link.outbox.flush();
        });
        ticket
    }

    /// A prompt is withdrawn or aborted, and its ticket ends with the outcome. Any other wait ends with `aborted`.
    pub fn cancel_wait(&self, ticket: u64) -> Result<()> {
        let wait = self.open.lock().waits.get(&ticket).cloned();
        match wait {
            Some(Wait::Prompt(prompt)) => return prompt.cancel(),
            Some(Wait::Stop(stop)) => stop.cancel(),
            None => {}
        }
        Ok(())
    }

    pub fn has_waits(&self) -> bool {
        !self.open.lock().waits.is_empty()
    }

    pub fn keep_subscription(&self, callback: u64, subscription: Subscription) {
        self.open.lock().subscriptions.insert(callback, subscription);
    }

    pub fn take_subscription(&self, callback: u64) -> Option<Subscription> {
        self.open.lock().subscriptions.remove(&callback)
    }

    pub fn close(&self) {
        let open = std::mem::replace(&mut *self.open.lock(), Open { closed: true, ..Open::default() });
        self.outbox.close();
        drop(open);
    }
}
