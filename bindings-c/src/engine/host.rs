//! One bridge, and the tables that turn its numbers into functions and promises.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use midrun::bridge::{Bridge, Called, Caller};
use midrun::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use serde_json::Value;

use super::dispatch::Schedule;
use super::function::Function;
use super::owner::{Count, Hold, Owner};
use super::promise::Promise;
use super::{call, fork, scope};

/// A supervisor shares its host with its children and with the sessions that it is given to.
pub struct Host {
    pub id: u64,
    pub bridge: Bridge,
    pub(super) schedule: Mutex<Schedule>,
    tables: Mutex<Tables>,
    owners: AtomicUsize,
}

/// Nothing that is taken out of these is dropped under their lock, since a destructor may call back.
#[derive(Default)]
struct Tables {
    functions: BTreeMap<u64, Arc<Function>>,
    tickets: BTreeMap<u64, (Arc<Promise>, Hold)>,
    /// Ends that came before the call that made their ticket had returned.
    early: BTreeMap<u64, Result<Value>>,
    /// By request, for its cancellation, and by event stream, for more to read.
    signals: BTreeMap<u64, Arc<Promise>>,
    to_tell: VecDeque<(u64, Arc<Promise>, Hold)>,
    closed: bool,
}

fn next_number() -> u64 {
    static NUMBERS: AtomicU64 = AtomicU64::new(1);
    NUMBERS.fetch_add(1, Ordering::Relaxed)
}

fn freed() -> Result<Value> {
    Err(Error::new(ErrorCode::Closed, "its session or supervisor has been freed"))
}

impl Host {
    pub fn new() -> Arc<Self> {
        fork::watch();
        Arc::new_cyclic(|host: &Weak<Self>| {
            let host = host.clone();
            let bridge = Bridge::new(move || host.upgrade().iter().for_each(Self::wake));
            Self { id: next_number(), bridge, schedule: Mutex::default(), tables: Mutex::default(), owners: 0.into() }
        })
    }

    pub fn call(&self, target: u64, operation: Value) -> Result<Called> {
        let run = |callback, input| call::run_here(self.function(callback), input);
        self.bridge.call(target, operation, &Caller { within: &scope::requests(), run: &run })
    }

    pub fn add_owner(&self) {
        self.owners.fetch_add(1, Ordering::AcqRel);
    }

    /// True for the last.
    pub(super) fn remove_owner(&self) -> bool {
        self.owners.fetch_sub(1, Ordering::AcqRel) == 1
    }

    pub(super) fn add_function(&self, function: Arc<Function>) -> u64 {
        let number = next_number();
        self.tables.lock().functions.insert(number, function);
        number
    }

    pub(super) fn function(&self, number: u64) -> Option<Arc<Function>> {
        self.tables.lock().functions.get(&number).cloned()
    }

    pub(super) fn remove_function(&self, number: u64) {
        let function = self.tables.lock().functions.remove(&number);
        drop(function);
    }

    pub fn remove_functions_of(&self, owner: &Arc<Owner>) {
        let is_owned = |_: &u64, function: &mut Arc<Function>| Arc::ptr_eq(&function.owner, owner);
        let functions: Vec<_> = self.tables.lock().functions.extract_if(.., is_owned).collect();
        drop(functions);
    }

    pub fn expect_ticket(&self, ticket: u64, promise: Arc<Promise>) {
        let hold = promise.owner.hold(Count::Waits);
        let mut tables = self.tables.lock();
        let Some(result) = tables.early.remove(&ticket).or_else(|| tables.closed.then(freed)) else {
            tables.tickets.insert(ticket, (promise, hold));
            return;
        };
        drop(tables);
        promise.resolve(result);
    }

    pub(super) fn end_ticket(&self, ticket: u64, result: Result<Value>) {
        let mut tables = self.tables.lock();
        let Some((promise, _hold)) = tables.tickets.remove(&ticket) else {
            tables.early.insert(ticket, result);
            return;
        };
        drop(tables);
        promise.resolve(result);
    }

    /// The promise that the next signal of that request or event stream ends.
    pub fn expect_signal(&self, number: u64, owner: &Arc<Owner>) -> Arc<Promise> {
        self.tables.lock().signals.entry(number).or_insert_with(|| Promise::new(owner)).clone()
    }

    pub fn signal(&self, number: u64, value: bool) {
        let promise = self.tables.lock().signals.remove(&number);
        promise.inspect(|promise| promise.resolve(Ok(value.into())));
    }

    /// Has the dispatcher tell that function how the promise ended.
    pub(super) fn tell(self: &Arc<Self>, function: u64, promise: Arc<Promise>) {
        let hold = promise.owner.hold(Count::Waits);
        self.tables.lock().to_tell.push_back((function, promise, hold));
        self.wake();
    }

    pub(super) fn take_to_tell(&self) -> VecDeque<(u64, Arc<Promise>, Hold)> {
        std::mem::take(&mut self.tables.lock().to_tell)
    }

    pub(super) fn close(&self) {
        self.bridge.close();
        let tables = std::mem::replace(&mut *self.tables.lock(), Tables { closed: true, ..Tables::default() });
        tables.tickets.values().for_each(|(promise, _)| promise.resolve(freed()));
        tables.signals.values().for_each(|promise| promise.resolve(Ok(true.into())));
    }
}
