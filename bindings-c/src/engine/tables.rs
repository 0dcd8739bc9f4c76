//! What the numbers in a bridge's items stand for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use midrun::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use serde_json::Value;

use super::function::Function;
use super::lifetime::{Hold, Lifetime};
use super::promise::Promise;

/// Nothing that is taken out of these is dropped under their lock, since a destructor may call back.
#[derive(Default)]
pub struct Tables(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    functions: BTreeMap<u64, Arc<Function>>,
    tickets: BTreeMap<u64, (Arc<Promise>, Hold)>,
    /// Ends that came before the call that made their ticket had returned.
    early: BTreeMap<u64, Result<Value>>,
    signals: BTreeMap<Signal, Arc<Promise>>,
    closed: bool,
}

/// News of a request, or of an event stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Cancelled(u64),
    Writable(u64),
    Readable(u64),
}

pub fn next_number() -> u64 {
    static NUMBERS: AtomicU64 = AtomicU64::new(1);
    NUMBERS.fetch_add(1, Ordering::Relaxed)
}

pub fn freed() -> Error {
    Error::new(ErrorCode::Closed, "its session, supervisor or store has been freed")
}

impl Tables {
    pub fn add_function(&self, function: Function) -> u64 {
        let number = next_number();
        self.0.lock().functions.insert(number, Arc::new(function));
        number
    }

    pub fn function(&self, number: u64) -> Option<Arc<Function>> {
        self.0.lock().functions.get(&number).cloned()
    }

    pub fn functions_of(&self, lifetime: &Arc<Lifetime>) -> Vec<Arc<Function>> {
        self.0.lock().functions.values().filter(|function| Arc::ptr_eq(&function.lifetime, lifetime)).cloned().collect()
    }

    pub fn remove_function(&self, number: u64) {
        let function = self.0.lock().functions.remove(&number);
        drop(function);
    }

    pub fn expect_ticket(&self, ticket: u64, promise: Arc<Promise>, hold: Hold) {
        let mut entries = self.0.lock();
        let Some(result) = entries.early.remove(&ticket).or_else(|| entries.closed.then(|| Err(freed()))) else {
            entries.tickets.insert(ticket, (promise, hold));
            return;
        };
        drop(entries);
        promise.resolve(result);
    }

    pub fn end_ticket(&self, ticket: u64, result: Result<Value>) {
        let mut entries = self.0.lock();
        let Some((promise, _hold)) = entries.tickets.remove(&ticket) else {
            entries.early.insert(ticket, result);
            return;
        };
        drop(entries);
        promise.resolve(result);
    }

    /// The promise that the next such signal ends.
    pub fn expect(&self, signal: Signal) -> Arc<Promise> {
        self.0.lock().signals.entry(signal).or_default().clone()
    }

    pub fn signal(&self, signal: Signal, value: bool) {
        let promise = self.0.lock().signals.remove(&signal);
        promise.inspect(|promise| promise.resolve(Ok(value.into())));
    }

    /// The request has been answered or cancelled.
    pub fn end_request(&self, request: u64, was_cancelled: bool) {
        self.signal(Signal::Cancelled(request), was_cancelled);
        self.signal(Signal::Writable(request), false);
    }

    pub fn close(&self) {
        let entries = std::mem::replace(&mut *self.0.lock(), Entries { closed: true, ..Entries::default() });
        entries.tickets.values().for_each(|(promise, _)| promise.resolve(Err(freed())));
        entries.signals.values().for_each(|promise| promise.resolve(Ok(true.into())));
    }
}
