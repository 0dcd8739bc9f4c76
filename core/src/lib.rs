//! An agent loop that you can talk to while it works: steer it, queue work for later, take queued text back, stop it.
//!
//! A message that a [`Session`] accepted enters the conversation once, or is handed back once, or is still queued.
//!
//! ```
//! use midrun::{ScriptedModel, Session, SessionOptions};
//!
//! # #[tokio::main] async fn main() -> midrun::Result<()> {
//! let session = Session::new(SessionOptions::new(ScriptedModel::new(["Migrated.", "All went well."])))?;
//! session.follow_up("Then write a summary")?;
//! let outcome = session.prompt("Migrate the schema").await?;
//! assert_eq!(outcome.text, "All went well.");
//! session.close().await;
//! # Ok(()) }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[doc(hidden)]
pub mod bridge;
mod callback;
mod machine;
pub mod model;
mod outbox;
pub mod protocol;
mod resources;
#[cfg(feature = "rpc")]
pub mod rpc;
mod runtime;
mod session;
mod session_store;
mod store;
mod supervisor;
mod telemetry;
mod tool;
mod vocabulary;
mod weak_table;

pub use callback::Context;
pub use machine::{AbortMode, CompactionOptions, RetryOptions};
pub use model::{Endpoint, ModelSpec, ScriptedModel, ScriptedReply, models};
pub use resources::{CommandInfo, CommandSource, SourceInfo};
pub use runtime::check_process;
pub use session::*;
pub use session_store::*;
pub use store::{AgentState, Change, Reliance, Store, Stored, SyncMode, after_fork_in_child};
pub use supervisor::*;
pub use tool::{McpServer, OnSteer, OutputSpec, Tool, ToolSource};
pub use vocabulary::*;
#[doc(hidden)]
pub use {resources::substitute as expand_template, store::parse_session_file};
