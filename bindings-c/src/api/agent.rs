//! A handle to one child agent.

use std::sync::Arc;

use midrun::Result;
use serde_json::{Value, json};

use super::future::Future;
use crate::engine::handle::Handle;
use crate::status::{Status, free, guard, guard_read, make, required};
use crate::text::Text;
use crate::value::Data;

/// A child agent. It is not evicted while a handle to it lives.
pub struct Agent {
    handle: Arc<Handle>,
    /// With a NUL at its end.
    id: String,
}

impl Agent {
    /// Runs an operation of the supervisor that answers with an agent.
    pub fn ask(supervisor: &Handle, operation: Value) -> Result<Self> {
        let answer = supervisor.call(operation)?;
        let id = format!("{}\0", answer["id"].as_str().unwrap_or_default());
        Ok(Self { handle: Handle::new(&supervisor.owner, &answer["target"])?, id })
    }
}

fn call(agent: Option<&Agent>, operation: Value) -> Result<Value> {
    required(agent, "agent")?.handle.call(operation)
}

/// The id, which is valid as long as the handle.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_id(agent: Option<&Agent>) -> Text {
    guard_read(|| Some(Text::lend(&agent?.id)))
}

/// Steers the agent, also before it has started.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_steer(agent: Option<&Agent>, text: Text) -> Status {
    guard(|| call(agent, json!({"type": "steer", "message": text.read("text")?})).map(drop))
}

/// Stops the agent. It does nothing to one that has ended.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_abort(agent: Option<&Agent>) -> Status {
    guard(|| call(agent, json!({"type": "abort"})).map(drop))
}

/// Gives an agent that has ended a new prompt in the same conversation. In the foreground it never waits for a slot.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_resume(agent: Option<&Agent>, text: Text, foreground: bool) -> Status {
    guard(|| call(agent, json!({"type": "resume", "message": text.read("text")?, "foreground": foreground})).map(drop))
}

/// The record as it stands. Looking at it does not count as reading the result.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_record(agent: Option<&Agent>, record: Option<&mut *mut Data>) -> Status {
    make(record, || call(agent, json!({"type": "get_record"})).map(Data::from))
}

/// A future that gives the record when the agent has ended. Cancelling it leaves the agent running and unread.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_result(agent: Option<&Agent>, future: Option<&mut *mut Future>) -> Status {
    make(future, || Future::start(&required(agent, "agent")?.handle, json!({"type": "result"})))
}

/// Frees the handle. The agent goes on.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_free(agent: Option<Box<Agent>>) {
    free(agent);
}
