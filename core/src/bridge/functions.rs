//! A host's function, as the core holds it.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use scoped_tls_hkt::scoped_thread_local;
use serde_json::Value;

use super::item::{Notification, Queued};
use super::link::HostLink;
use super::requests::Purpose;
use super::{Caller, origin};
use crate::callback::{Answer, Callback, Context};
use crate::outbox::Outbox;
use crate::session::{Backpressure, Subscriber};
use crate::supervisor::Watcher;
use crate::vocabulary::Origin;

/// About the size of a supervisor's event.
const CHANGE_BYTES: usize = 500;

scoped_thread_local!(static RUN_HERE: for<'a> &'a (dyn Fn(u64, Value) -> Answer + 'a));
scoped_thread_local!(static ORIGIN: Option<Origin>);

/// For as long as `body` runs, synchronous handlers can run on this thread, and [`caller_origin`] is `origin`.
pub(super) fn with_caller<T>(caller: &Caller, origin: Option<Origin>, body: impl FnOnce() -> T) -> T {
    ORIGIN.set(&origin, || RUN_HERE.set(caller.run, body))
}

/// The context that the host attached to the operation in progress.
pub(super) fn caller_origin() -> Option<Origin> {
    ORIGIN.is_set().then(|| ORIGIN.with(Clone::clone)).flatten()
}

/// The host is told to release the function when this is dropped.
pub(super) struct HostFunction {
    link: Arc<HostLink>,
    callback: u64,
}

/// A tool's function, asked only what it makes of the arguments.
pub(super) struct Preparation(pub Arc<HostFunction>);

impl HostFunction {
    pub fn new(link: &Arc<HostLink>, callback: u64) -> Arc<Self> {
        Arc::new(Self { link: link.clone(), callback })
    }

    pub fn request(&self, purpose: Purpose, input: Value, context: Context) -> BoxFuture<'static, Answer> {
        self.link.request(self.callback, purpose, input, context).boxed()
    }

    /// The function as a session's listener.
    pub fn subscriber(self: Arc<Self>) -> Subscriber {
        let backlog = self.link.outbox.clone();
        let push = Box::new(move |event: &Arc<_>, bytes, origin: Option<&_>| {
            self.notify(Notification::Session(Arc::clone(event)), bytes, origin)
        });
        Subscriber { push, backlog, backpressure: Backpressure::Hosted }
    }

    /// The function as a supervisor's listener.
    pub fn watcher(self: Arc<Self>) -> Watcher {
        let backlog = self.link.outbox.clone();
        let push = move |event: &Arc<_>| self.notify(Notification::Supervisor(Arc::clone(event)), CHANGE_BYTES, None);
        Watcher { push: Box::new(push), backlog }
    }

    fn notify(&self, event: Notification, bytes: usize, origin: Option<&Origin>) {
        let origin = origin::number_of(origin, &self.link);
        let push = if event.can_wait() { Outbox::push_unhurried } else { Outbox::push };
        push(&self.link.outbox, Queued::Event { listener: self.callback, event, origin }, bytes);
    }
}

impl Callback for HostFunction {
    fn call(&self, input: Value, context: Context) -> BoxFuture<'static, Answer> {
        self.request(Purpose::Run, input, context)
    }

    fn call_here(&self, input: Value) -> Answer {
        if !RUN_HERE.is_set() {
            return Err("a host's handler runs only within a call from that host".into());
        }
        RUN_HERE.with(|run| run(self.callback, input))
    }

    fn follows_events(&self) -> bool {
        true
    }
}

impl Callback for Preparation {
    fn call(&self, input: Value, context: Context) -> BoxFuture<'static, Answer> {
        self.0.request(Purpose::Prepare, input, context)
    }

    fn follows_events(&self) -> bool {
        true
    }
}

impl Drop for HostFunction {
    fn drop(&mut self) {
        self.link.take_subscription(self.callback);
        self.link.release(self.callback);
    }
}
