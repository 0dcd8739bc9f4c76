//! An agent loop that you can talk to while it works.

pub mod model;
mod resources;
mod runtime;
mod store;
mod vocabulary;

pub use runtime::check_process;
pub use resources::{CommandInfo, CommandSource, SourceInfo};
pub use store::SyncMode;
pub use vocabulary::*;
#[doc(hidden)]
pub use {resources::substitute as expand_template, store::parse_session_file};
