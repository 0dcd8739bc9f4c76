//! One of the bridge's targets, as C holds it.

use std::sync::Arc;

use midrun::Result;
use midrun::bridge::ROOT;
use serde_json::{Value, json};

use super::function::{Code, UserData};
use super::owner::Owner;
use super::promise::Promise;
use crate::status::invalid;

/// Dropping it releases the target.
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
    pub fn call(&self, operation: Value) -> Result<Value> {
        Ok(self.owner.host.call(self.target, operation)?.value)
    }

    /// Runs an operation that may take a wait. Gives its ticket too, if it has one.
    pub fn start(&self, operation: Value) -> Result<(Arc<Promise>, Option<u64>)> {
        let called = self.owner.host.call(self.target, operation)?;
        let promise = Promise::new(&self.owner);
        match called.ticket {
            Some(ticket) => self.owner.host.expect_ticket(ticket, promise.clone()),
            None => promise.resolve(Ok(called.value)),
        }
        Ok((promise, called.ticket))
    }

    /// Hands the core a function, whose number `operation` is given. A refused function is dropped at once.
    pub fn add(&self, code: Code, data: UserData, operation: impl FnOnce(u64) -> Value) -> Result<u64> {
        let callback = self.owner.register(code, data)?;
        self.call(operation(callback)).inspect_err(|_| self.owner.host.remove_function(callback))?;
        Ok(callback)
    }

    pub fn unsubscribe(&self, callback: u64) -> Result<()> {
        let host = &self.owner.host;
        if host.function(callback).is_some_and(|function| Arc::ptr_eq(&function.owner, &self.owner)) {
            host.call(ROOT, json!({"type": "unsubscribe", "callback": callback}))?;
            host.remove_function(callback);
        }
        Ok(())
    }

    pub fn release(&self) {
        let _ = self.owner.host.call(ROOT, json!({"type": "release", "target": self.target}));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.release();
    }
}
