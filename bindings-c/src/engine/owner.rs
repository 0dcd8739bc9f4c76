//! What C opened, as the owner of callbacks, and the handles to the bridge's targets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use midrun::Result;
use midrun::bridge::{Call, Called, OnRoot, ROOT};
use parking_lot::Mutex;
use serde_json::Value;

use super::function::{Code, Function, UserData};
use super::host::Host;
use super::lifetime::{Count, Lifetime};
use super::promise::Promise;
use super::tables::freed;
use crate::status::invalid;

/// A session, supervisor or store.
pub struct Owner {
    pub host: Arc<Host>,
    /// Its listeners and its waits.
    pub listeners: Arc<Lifetime>,
    /// Its tools, handlers, commands and models, which its forks use too.
    pub functions: Arc<Lifetime>,
    /// Itself and those of its forks that have not been freed.
    pub users: AtomicUsize,
    /// The session that it is a fork of.
    pub original: Mutex<Option<Arc<Owner>>>,
    pub is_freed: AtomicBool,
    /// Once it is freed: the memory behind C's pointer, which its callbacks may use until they have ended.
    pub remains: Mutex<Vec<Box<dyn Send>>>,
    /// The sessions that a store has open here, by the number of their opening.
    pub sessions: Mutex<BTreeMap<u64, OpenSession>>,
}

/// A session's owner, and what frees that session when it is dropped.
type OpenSession = (Arc<Owner>, Box<dyn Send>);

impl Owner {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        let (listeners, functions, original, is_freed, remains, sessions) = Default::default();
        Arc::new(Self { host, listeners, functions, users: 1.into(), original, is_freed, remains, sessions })
    }

    /// Keeps the functions of the session that this one is a fork of, unless they have ended.
    pub fn inherit(&self, original: &Arc<Self>) {
        let add = |users: usize| (users > 0).then_some(users + 1);
        if original.users.fetch_update(Ordering::AcqRel, Ordering::Acquire, add).is_ok() {
            *self.original.lock() = Some(original.clone());
        }
    }

    pub fn has_forks(&self) -> bool {
        self.users.load(Ordering::Acquire) > 1
    }

    /// Gives the number by which the core names the function.
    pub fn register(&self, lifetime: &Arc<Lifetime>, code: Code, data: UserData) -> Result<u64> {
        let function = Function::new(self.host.id, lifetime, code, data);
        // Freeing waits for this, so it finds every function that was accepted.
        let _registering = lifetime.enter().ok_or_else(freed)?;
        Ok(self.host.tables.add_function(function))
    }

    /// The end of what a call has set going.
    pub fn promise(&self, called: Called) -> Arc<Promise> {
        let promise = Arc::<Promise>::default();
        match called.ticket {
            Some(ticket) => self.host.tables.expect_ticket(ticket, promise.clone(), self.listeners.hold(Count::Waits)),
            None => promise.resolve(Ok(called.value)),
        }
        promise
    }

    /// Runs an operation that passes functions, which this is to own. `operation` offers them.
    pub fn pass<C: Into<Call>>(
        self: &Arc<Self>,
        target: u64,
        operation: impl FnOnce(&mut Offer) -> Result<C>,
    ) -> Result<Value> {
        let mut offer = Offer { owner: self.clone(), numbers: Vec::new() };
        let called = self.host.call(target, operation(&mut offer)?)?;
        offer.numbers.clear();
        Ok(called.value)
    }

    pub fn unsubscribe(&self, callback: u64) -> Result<()> {
        let Some(function) = self.host.tables.function(callback) else { return Ok(()) };
        let is_in = |lifetime| Arc::ptr_eq(&function.lifetime, lifetime);
        if !is_in(&self.listeners) && !is_in(&self.functions) {
            return Err(invalid("that subscription belongs to another session or supervisor"));
        }
        self.host.call(ROOT, OnRoot::Unsubscribe { callback })?;
        // A fork keeps the handlers that it inherited, until the core releases them.
        if is_in(&self.listeners) || !self.has_forks() {
            self.host.tables.remove_function(callback);
        }
        Ok(())
    }
}

/// Functions on their way to the core. Unless it accepts them, they are dropped with this.
pub struct Offer {
    pub owner: Arc<Owner>,
    numbers: Vec<u64>,
}

impl Offer {
    pub fn add(&mut self, lifetime: Arc<Lifetime>, code: Code, data: UserData) -> Result<u64> {
        self.owner.register(&lifetime, code, data).inspect(|&number| self.numbers.push(number))
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        self.numbers.iter().for_each(|&number| self.owner.host.tables.remove_function(number));
    }
}

/// One of the bridge's targets. Dropping it releases the target.
pub struct Handle {
    pub owner: Arc<Owner>,
    pub target: u64,
}

impl Handle {
    /// `target` is the number that the core answered with.
    pub fn new(owner: &Arc<Owner>, target: &Value) -> Result<Arc<Self>> {
        let target = target.as_u64().ok_or_else(|| invalid("this function cannot be used as a setup"))?;
        Ok(Arc::new(Self { owner: owner.clone(), target }))
    }

    /// Runs an operation that answers at once.
    pub fn call(&self, operation: impl Into<Call>) -> Result<Value> {
        Ok(self.owner.host.call(self.target, operation)?.value)
    }

    /// As `call`, for an operation that passes functions. `operation` offers them.
    pub fn pass<C: Into<Call>>(&self, operation: impl FnOnce(&mut Offer) -> Result<C>) -> Result<()> {
        self.owner.pass(self.target, operation).map(drop)
    }

    pub fn release(&self) {
        let _ = self.owner.host.call(ROOT, OnRoot::Release { target: self.target });
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.release();
    }
}
