//! An agent loop that you can talk to while it works.

pub mod model;
mod runtime;
mod store;
mod vocabulary;

pub use runtime::check_process;
pub use vocabulary::*;
