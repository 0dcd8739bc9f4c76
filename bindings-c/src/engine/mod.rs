//! Runs C functions for the core's bridge: on which thread, in what order, and for how long they live.
//!
//! Each module imports only from those above it.

mod atfork;

pub mod pool;

pub mod promise;

pub mod lifetime;

pub mod function;

pub mod tables;

pub mod host;

pub mod owner;

pub mod call;

pub mod freeing;
