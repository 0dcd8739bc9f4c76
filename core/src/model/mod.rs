//! Models: the contract with the loop, the provider adapters and the scripted model.

mod contract;

pub use contract::{Delta, Deltas, Failure, Memo, Model, ModelInfo, Request, Stop, ToolSpec};
