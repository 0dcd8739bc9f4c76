//! The session through its public interface. The conformance scenarios cover what shows on the wire.

mod abort;
mod branches;
mod compaction;
mod crowd;
mod handlers;
mod listeners;
mod now;
mod outcomes;
mod output;
mod queues;
mod session_store;
mod shaping;
mod stores;
#[path = "../support/mod.rs"]
mod support;
mod tools;
mod waiting;
