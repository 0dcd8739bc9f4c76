//! The three tools through which a model delegates.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{Agent, AgentRecord, AgentStatus, SpawnOptions, Supervisor, WeakSupervisor};
use crate::callback::Context;
use crate::session::{Session, WeakSession};
use crate::tool::Tool;
use crate::vocabulary::{Error, ErrorCode, Result, ToolOutput, json};

/// A session that may spawn agents. Its tools reach only the agents that point to this.
pub(super) struct Parent {
    pub session: WeakSession,
    /// 0 for a session that is not itself an agent.
    pub depth: u32,
    supervisor: WeakSupervisor,
}

#[derive(Deserialize)]
struct Delegate {
    subagent_type: String,
    prompt: String,
    #[serde(default)]
    run_in_background: bool,
    resume: Option<String>,
}

#[derive(Deserialize)]
struct Collect {
    agent_id: String,
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize)]
struct Steer {
    agent_id: String,
    message: String,
}

impl Supervisor {
    /// Offers the session's model the tools `Agent`, `get_subagent_result` and `steer_subagent`.
    pub fn attach(&self, session: &Session) -> Result<()> {
        self.offer_tools(session, 0, &self.0.options.agents.keys().cloned().collect::<Vec<_>>())
    }

    pub(super) fn offer_tools(&self, session: &Session, depth: u32, types: &[String]) -> Result<()> {
        let parent = Arc::new(Parent { session: session.downgrade(), depth, supervisor: self.downgrade() });
        // The supervisor holds its children's sessions, so only another session may hold the supervisor.
        let keep_alive = (depth == 0).then(|| self.clone());
        let listing: String =
            types.iter().map(|name| format!("\n- {name}: {}", self.0.options.agents[name].description)).collect();
        let agent_id = json!({"type": "string", "description": "The id that Agent returned."});
        let (for_agent, for_result) = (parent.clone(), parent.clone());
        session.add_tools(&[
            Tool::with_schema(
                "Agent",
                &format!("Hand a task to a child agent, which sees nothing of this conversation. The types are:{listing}"),
                json!({"required": ["subagent_type", "prompt"], "properties": {
                    "subagent_type": {"type": "string", "enum": types},
                    "prompt": {"type": "string", "description": "The whole task, with all that the agent needs to know."},
                    "run_in_background": {"type": "boolean", "description": "Return its id at once. You are told when it ends."},
                    "resume": {"type": "string", "description": "The id of an agent that has ended, to go on with it."},
                }}),
                move |request, context| {
                    let _held = &keep_alive;
                    for_agent.clone().delegate(request, context)
                },
            )?,
            Tool::with_schema(
                "get_subagent_result",
                "Get the status of one of your agents, and its result if it has ended.",
                json!({"required": ["agent_id"], "properties": {
                    "agent_id": agent_id,
                    "wait": {"type": "boolean", "description": "Wait until it has ended."},
                }}),
                move |request, context| for_result.clone().collect(request, context),
            )?,
            Tool::with_schema(
                "steer_subagent",
                "Send a message to one of your agents while it works. It reads it after its current turn.",
                json!({"required": ["agent_id", "message"], "properties": {"agent_id": agent_id, "message": {"type": "string"}}}),
                move |Steer { agent_id, message }, _| {
                    std::future::ready(parent.child(&agent_id).and_then(|agent| agent.steer(message)).map(|()| "Sent."))
                },
            )?,
        ])
    }
}

impl Parent {
    async fn delegate(self: Arc<Self>, request: Delegate, context: Context) -> Result<ToolOutput> {
        let foreground = !request.run_in_background;
        let agent = match request.resume.filter(|id| !id.is_empty()) {
            Some(id) => {
                self.child(&id).and_then(|agent| agent.resume_with(request.prompt, foreground).map(|()| agent))?
            }
            None => {
                let options = SpawnOptions { foreground, ..SpawnOptions::default() };
                self.supervisor()?.spawn_for(Some(self.clone()), &request.subagent_type, request.prompt, options)?
            }
        };
        if !foreground {
            return Ok(describe(&agent.record()));
        }
        let mut result = agent.result();
        tokio::select! {
            record = &mut result => return Ok(describe(&record?)),
            () = context.cancelled() => agent.abort(),
        }
        Ok(describe(&result.await?))
    }

    async fn collect(self: Arc<Self>, request: Collect, context: Context) -> Result<ToolOutput> {
        let agent = self.child(&request.agent_id)?;
        let record = agent.record();
        if !request.wait && !record.status.has_ended() {
            return Ok(describe(&record));
        }
        tokio::select! {
            biased;
            () = context.cancelled() => Err(Error::new(ErrorCode::Aborted, "the wait was cancelled")),
            record = agent.result() => Ok(describe(&record?)),
        }
    }

    fn child(self: &Arc<Self>, id: &str) -> Result<Agent> {
        self.supervisor()?.find(id, |entry| entry.parent.as_ref().is_some_and(|parent| Arc::ptr_eq(parent, self)))
    }

    fn supervisor(&self) -> Result<Supervisor> {
        self.supervisor.upgrade().ok_or_else(|| Error::new(ErrorCode::Closed, "the supervisor is closed"))
    }
}

fn describe(record: &AgentRecord) -> ToolOutput {
    let mut lines = vec![format!("agent_id: {}", record.id), format!("status: {}", record.status)];
    lines.extend(record.error.iter().map(|error| format!("error: {error}")));
    lines.extend(record.undelivered.iter().map(|text| format!("message that it never received: {text}")));
    lines.extend((!record.result.is_empty()).then(|| format!("\n{}", record.result)));
    let is_error = record.status == AgentStatus::Error;
    ToolOutput { details: Some(json::to_value(record)), is_error, ..ToolOutput::text(lines.join("\n")) }
}
