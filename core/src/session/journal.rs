//! Takes the machine's changes to the store, and only then back to the machine.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::machine::{Inputs, Machine, Proposal};
use crate::runtime;
use crate::store::{Change, Reliance, Store};
use crate::vocabulary::{Result, size};

#[derive(Default)]
pub(crate) struct Journal {
    /// Without one, the session lives in memory.
    pub store: Option<Arc<dyn Store>>,
    /// The number of the last change.
    pub number: u64,
    /// The path of the store, which stays known when that has been released.
    pub file: Option<String>,
}

impl Journal {
    pub fn new(store: Arc<dyn Store>, number: u64) -> Self {
        Self { file: store.path().map(|path| path.to_string_lossy().into_owned()), store: Some(store), number }
    }

    pub fn append(&mut self, change: &Change) -> Result<()> {
        if let Some(store) = &self.store {
            let bytes = if let Change::Append { message, .. } = change { size::message_bytes(message) } else { 0 };
            runtime::weighing(bytes, || store.append(self.number + 1, change))?;
        }
        self.number += 1;
        Ok(())
    }

    /// Carries out a caller's operation, unless the store refuses it.
    pub fn commit<T>(&mut self, machine: &mut Machine, Proposal { change, then }: Proposal<T>) -> Result<T> {
        if let Some(change) = change {
            self.append(&change)?;
            machine.apply(change);
        }
        Ok(then(machine))
    }

    /// Lets the machine go as far as it can. `publish` takes the events so far, before a change can alter their origin.
    pub fn advance(&mut self, machine: &mut Machine, inputs: &Inputs, mut publish: impl FnMut(&mut Machine)) {
        publish(machine);
        while let Some(change) = runtime::weighing(machine.next_message_bytes(), || machine.poll(inputs)) {
            publish(machine);
            match self.append(&change) {
                Ok(()) => machine.apply(change),
                Err(error) => machine.refuse(change, error),
            }
        }
        publish(machine);
    }

    pub fn flush(&self, reliance: Reliance) -> Option<BoxFuture<'static, Result<()>>> {
        self.store.as_ref()?.flush(self.number, reliance)
    }
}
