//! The session through its public interface. The conformance scenarios cover what shows on the wire.

mod abort;
mod compaction;
mod handlers;
mod listeners;
mod outcomes;
mod output;
mod queues;
#[path = "../support/mod.rs"]
mod support;
mod tools;
