//! libmidrun. `api` is what `midrun.h` declares; `engine` carries the core's outbox to C functions.
//!
//! The exported functions are safe in Rust's terms because their parameter types hold the contract that the header
//! puts on a C caller: a [`pointer::Borrowed`] is NULL or valid, and a [`text::Text`] points at that many bytes.

mod api;
mod engine;
mod pointer;
mod scope;
mod status;
mod text;
mod value;
