//! Runs C functions for the core's bridge: on which thread, in what order, and for how long they live.

pub mod call;
mod dispatch;
mod fork;
pub mod function;
pub mod handle;
pub mod host;
pub mod owner;
mod pool;
pub mod promise;
pub mod scope;
