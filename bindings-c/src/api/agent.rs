//! A handle to one child agent.

use std::sync::Arc;

use midrun::bridge::{OnAgent, OnSupervisor};
use midrun::{ErrorCode, Result, json};

use super::future::Future;
use crate::engine::owner::Handle;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, free, give, guard, guard_read, make, required};
use crate::text::Text;
use crate::value::Data;

/// A child agent. It is not evicted while a handle to it lives.
#[derive(Clone)]
pub struct Agent {
    handle: Arc<Handle>,
    /// With a NUL at its end.
    id: String,
}

impl Agent {
    /// Runs an operation of the supervisor that answers with an agent.
    pub fn ask(supervisor: &Handle, operation: OnSupervisor) -> Result<Self> {
        let answer = supervisor.call(operation)?;
        let id = format!("{}\0", answer["id"].as_str().unwrap_or_default());
        Ok(Self { handle: Handle::new(&supervisor.owner, &answer["target"])?, id })
    }
}

impl Borrowed<Agent> {
    fn handle(self) -> Result<Arc<Handle>> {
        Ok(required(self.cloned(), "agent")?.handle)
    }
}

/// The id, which is valid as long as the handle.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_id(agent: Option<&Agent>) -> Text {
    guard_read(|| Some(Text::lend(&agent?.id)))
}

/// Steers the agent, also before it has started.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_steer(agent: Borrowed<Agent>, text: Text) -> Status {
    guard(|| agent.handle()?.call(OnAgent::Steer { message: text.string("text")?, now: None }).map(drop))
}

/// As midrun_agent_steer, and ends the agent's current turn for it.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_steer_now(agent: Borrowed<Agent>, text: Text) -> Status {
    guard(|| agent.handle()?.call(OnAgent::Steer { message: text.string("text")?, now: Some(true) }).map(drop))
}

/// Answers one of the record's `pendingCalls`, with the JSON that a session takes for that. The future, which may be
/// NULL, gives the record when the agent has ended or waits again.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_resolve_call(
    agent: Borrowed<Agent>,
    tool_call_id: Text,
    answer: Text,
    future: Out<*mut Future>,
) -> Status {
    give(future, || {
        let answer = json::convert(answer.options("answer")?.into(), ErrorCode::InvalidInput)?;
        Future::start(
            &*agent.handle()?,
            OnAgent::ResolveCall { tool_call_id: tool_call_id.string("tool_call_id")?, answer },
        )
    })
}

/// Stops the agent. It does nothing to one that has ended.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_abort(agent: Borrowed<Agent>) -> Status {
    guard(|| agent.handle()?.call(OnAgent::Abort {}).map(drop))
}

/// Gives an agent that has ended a new prompt in the same conversation. In the foreground it never waits for a slot.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_resume(agent: Borrowed<Agent>, text: Text, foreground: bool) -> Status {
    guard(|| {
        agent.handle()?.call(OnAgent::Resume { message: text.string("text")?, foreground: Some(foreground) }).map(drop)
    })
}

/// The record as it stands. Looking at it does not count as reading the result.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_record(agent: Borrowed<Agent>, record: Out<*mut Data>) -> Status {
    make(record, || agent.handle()?.call(OnAgent::GetRecord {}).map(Data::from))
}

/// A future that gives the record when the agent has ended. Cancelling it leaves the agent running and unread.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_result(agent: Borrowed<Agent>, future: Out<*mut Future>) -> Status {
    make(future, || Future::start(&*agent.handle()?, OnAgent::Result {}))
}

/// Frees the handle. The agent goes on.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_agent_free(agent: Option<Box<Agent>>) {
    free(agent);
}
