//! A host's function, as the core holds it.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use scoped_tls_hkt::scoped_thread_local;
use serde_json::Value;

use super::Caller;
use super::item::{Item, Notification, Queued};
use super::link::Link;
use crate::callback::{Answer, Callback, Context};

scoped_thread_local!(static CALLER: for<'a> &'a (dyn Fn(u64, Value) -> Answer + 'a));

/// Lets synchronous handlers run on this thread for as long as `body` does.
pub(super) fn with_caller<T>(caller: &Caller, body: impl FnOnce() -> T) -> T {
    CALLER.set(caller.run, body)
}

/// The host is told to release the function when this is dropped.
pub(super) struct HostFunction {
    link: Arc<Link>,
    callback: u64,
}

impl HostFunction {
    pub fn new(link: &Arc<Link>, callback: u64) -> Arc<Self> {
        Arc::new(Self { link: link.clone(), callback })
    }

    /// Queues an event for the function as a listener.
    pub fn notify(&self, event: Notification, bytes: usize) {
        self.link.outbox.push(Queued::Event { listener: self.callback, event }, bytes);
    }
}

impl Callback for HostFunction {
    fn call(&self, input: Value, context: Context) -> BoxFuture<'static, Answer> {
        self.link.request(self.callback, input, context).boxed()
    }

    fn call_here(&self, input: Value) -> Answer {
        if !CALLER.is_set() {
            return Err("a host's handler runs only within a call from that host".into());
        }
        CALLER.with(|run| run(self.callback, input))
    }

    fn follows_events(&self) -> bool {
        true
    }
}

impl Drop for HostFunction {
    fn drop(&mut self) {
        self.link.take_subscription(self.callback);
        // This may happen under a lock, and can wait for the next wake.
        self.link.post(Item::Release { callback: self.callback });
    }
}
