//! The three tools through which a model delegates.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::{Agent, AgentRecord, AgentStatus, SpawnOptions, Supervisor, WeakSupervisor};
use crate::callback::Context;
use crate::runtime;
use crate::session::{Session, WeakSession};
use crate::tool::Tool;
use crate::vocabulary::{Error, ErrorCode, Result, ToolOutput, json};

/// A session that may spawn agents. Its tools hold this, so it is dropped when the session closes.
enum Parent {
    /// The supervisor holds its agents' sessions, so these must not hold the supervisor.
    Agent {
        supervisor: WeakSupervisor,
        number: u64,
    },
    Outside {
        supervisor: Supervisor,
        session: WeakSession,
        conversation: Mutex<Option<u64>>,
    },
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
        let (supervisor, conversation) = (self.clone(), Mutex::default());
        let parent = Parent::Outside { supervisor, session: session.downgrade(), conversation };
        self.offer_tools(session, parent, &self.0.options.agents.keys().cloned().collect::<Vec<_>>())
    }

    pub(super) fn let_agent_delegate(&self, session: &Session, number: u64, types: &[String]) -> Result<()> {
        self.offer_tools(session, Parent::Agent { supervisor: self.downgrade(), number }, types)
    }

    fn offer_tools(&self, session: &Session, parent: Parent, types: &[String]) -> Result<()> {
        let parent = Arc::new(parent);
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
                move |request, context| for_agent.clone().delegate(request, context),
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
        let ((supervisor, parent), origin) = (self.place()?, context.origin().cloned());
        let foreground = !request.run_in_background;
        let agent = match request.resume.filter(|id| !id.is_empty()) {
            Some(id) => {
                let agent = self.child(&id)?.with_origin(origin);
                agent.resume_with(request.prompt, foreground)?;
                agent
            }
            None => {
                let options = SpawnOptions { foreground, origin, ..SpawnOptions::default() };
                supervisor.spawn_for(Some(parent), &request.subagent_type, request.prompt, options)?
            }
        };
        if !foreground {
            return Ok(describe(&agent.record()));
        }
        let mut result = agent.result_for(Some(parent));
        tokio::select! {
            record = &mut result => return Ok(describe(&record?)),
            () = context.cancelled() => agent.abort(),
        }
        Ok(describe(&result.await?))
    }

    async fn collect(self: Arc<Self>, request: Collect, context: Context) -> Result<ToolOutput> {
        let (supervisor, parent) = self.place()?;
        let agent = supervisor.find(&request.agent_id, |roster, number| {
            let entry = &roster.agents[&number];
            let told = entry.invocation.told.as_ref().map(|(hearer, _)| *hearer);
            [entry.parent, told, roster.hearer(number)].contains(&Some(parent))
        })?;
        let record = agent.record();
        if !request.wait && !record.status.has_ended() {
            return Ok(describe(&record));
        }
        tokio::select! {
            biased;
            () = context.cancelled() => Err(Error::new(ErrorCode::Aborted, "the wait was cancelled")),
            record = agent.result_for(Some(parent)) => Ok(describe(&record?)),
        }
    }

    /// Only its own children can be steered or resumed, since a descendant may have tools that it was not given.
    fn child(&self, id: &str) -> Result<Agent> {
        let (supervisor, parent) = self.place()?;
        supervisor.find(id, |roster, number| roster.agents[&number].parent == Some(parent))
    }

    /// The supervisor, and the number under which that knows this parent.
    fn place(&self) -> Result<(Supervisor, u64)> {
        let closed = |what| Error::new(ErrorCode::Closed, format!("the {what} is closed"));
        match self {
            Self::Agent { supervisor, number } => {
                Ok((supervisor.upgrade().ok_or_else(|| closed("supervisor"))?, *number))
            }
            Self::Outside { supervisor, session, conversation } => {
                let session = session.upgrade().ok_or_else(|| closed("session"))?;
                let number = supervisor.step(|roster| {
                    let mut conversation = conversation.lock();
                    if let Some(earlier) = conversation.take_if(|number| roster.session_of(*number).is_none()) {
                        roster.leave(earlier);
                    }
                    *conversation.get_or_insert_with(|| roster.add_conversation(&session))
                });
                Ok((supervisor.clone(), number))
            }
        }
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        if let Self::Outside { supervisor, conversation, .. } = self
            && let Some(number) = conversation.get_mut().take()
        {
            // The supervisor's lock may be held by whoever dropped the session.
            let supervisor = supervisor.clone();
            runtime::spawn(async move { supervisor.step(|roster| roster.leave(number)) });
        }
    }
}

fn describe(record: &AgentRecord) -> ToolOutput {
    let mut lines = vec![format!("agent_id: {}", record.id), format!("status: {}", record.status)];
    lines.extend(record.error.iter().map(|error| format!("error: {error}")));
    if record.truncated {
        lines.push("incomplete: its answer was cut off at the model's output limit".into());
    }
    if record.kept_task.is_some() {
        lines.push("not started: it keeps its task, and begins with that if you resume it".into());
    }
    lines.extend(record.undelivered.iter().map(|text| format!("message that it never received: {text}")));
    lines.extend(record.earlier_answers.iter().map(|text| format!("\n{text}\n\n[It then got another message.]")));
    lines.extend((!record.result.is_empty()).then(|| format!("\n{}", record.result)));
    let is_error = record.status == AgentStatus::Error;
    ToolOutput { details: Some(json::to_value(record)), is_error, ..ToolOutput::text(lines.join("\n")) }
}
