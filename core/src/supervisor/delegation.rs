//! The three tools through which a model delegates.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::entry::{Entry, Invocation};
use super::parent::Parent;
use super::roster::Roster;
use super::{Agent, AgentRecord, AgentStatus, Supervisor};
use crate::callback::Context;
use crate::tool::Tool;
use crate::vocabulary::{Error, ErrorCode, Result, ToolOutput, json};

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
    #[serde(default)]
    now: bool,
}

impl Supervisor {
    /// The two that wait are idempotent: run again with the same id, they find the agent that they had.
    pub(super) fn tools(&self, parent: &Arc<Parent>, types: &[String]) -> Result<[Tool; 3]> {
        let listing: String =
            types.iter().map(|name| format!("\n- {name}: {}", self.0.options.agents[name].description)).collect();
        let agent_id = json!({"type": "string", "description": "The id that Agent returned."});
        let [for_agent, for_result, for_steer] = [(); 3].map(|()| parent.clone());
        Ok([
            Tool::with_schema(
                "Agent",
                &format!("Hand a task to a child agent, which sees nothing of this conversation. The types are:{listing}"),
                json!({"required": ["subagent_type", "prompt"], "properties": {
                    "subagent_type": {"type": "string", "enum": types},
                    "prompt": {"type": "string", "description": "The whole task, with all that the agent needs to know."},
                    "run_in_background": {"type": "boolean", "description": "Return its id at once. You are told when it ends."},
                    "resume": {"type": "string", "description": "The id of an agent that has ended, to go on with it."},
                }}),
                move |request, context| delegate(for_agent.clone(), request, context),
            )?
            .idempotent(),
            Tool::with_schema(
                "get_subagent_result",
                "Get the status of one of your agents, and its result if it has ended.",
                json!({"required": ["agent_id"], "properties": {
                    "agent_id": agent_id,
                    "wait": {"type": "boolean", "description": "Wait until it has ended."},
                }}),
                move |request, context| collect(for_result.clone(), request, context),
            )?
            .idempotent(),
            Tool::with_schema(
                "steer_subagent",
                "Send a message to one of your agents while it works. It reads it after its current turn.",
                json!({"required": ["agent_id", "message"], "properties": {
                    "agent_id": agent_id,
                    "message": {"type": "string"},
                    "now": {"type": "boolean", "description": "End its current turn for the message."},
                }}),
                move |request, _| std::future::ready(steer(&for_steer, request).map(|()| "Sent.")),
            )?,
        ])
    }
}

async fn delegate(parent: Arc<Parent>, request: Delegate, context: Context) -> Result<ToolOutput> {
    let (supervisor, foreground) = (parent.supervisor()?, !request.run_in_background);
    supervisor.check_text(&request.prompt)?;
    let call = context.tool_call_id().map(str::to_owned);
    let invocation =
        Invocation { call: call.clone(), ..Invocation::new(request.prompt, foreground, context.origin().cloned()) };
    let (agent, waiter) = supervisor.step(|roster| {
        let (place, lineage) = parent.place(roster)?;
        let rejoined = call.and_then(|call| roster.calls.get(&(place, call)).copied());
        let number = match (rejoined, request.resume.filter(|id| !id.is_empty())) {
            (Some(number), _) => number,
            (None, Some(id)) => {
                own_child(roster, place, &id).and_then(|number| roster.renew(number, invocation).map(|()| number))?
            }
            (None, None) => {
                let entry = Entry { parent: Some(place), lineage: Some(lineage), invocation, ..Entry::default() };
                supervisor.enrol(roster, &request.subagent_type, entry)?
            }
        };
        Ok::<_, Error>((Agent::new(&supervisor, roster, number), place))
    })?;
    if !foreground {
        return Ok(describe(&agent.record()));
    }
    tokio::select! {
        biased;
        () = context.cancelled() => agent.abort(),
        output = attend(&agent, waiter, &context) => return Ok(output),
    }
    Ok(describe(&agent.result().await?))
}

async fn collect(parent: Arc<Parent>, request: Collect, context: Context) -> Result<ToolOutput> {
    let supervisor = parent.supervisor()?;
    let (agent, waiter) = supervisor.step(|roster| {
        let (place, _) = parent.place(roster)?;
        let number = roster.find(&request.agent_id, |number, entry| {
            let told = entry.invocation.told.and_then(|depth| roster.ancestor_at(number, depth));
            [entry.parent, told, roster.hearer(number)].contains(&Some(place))
        })?;
        Ok::<_, Error>((Agent::new(&supervisor, roster, number), place))
    })?;
    let record = agent.record();
    if !request.wait && !record.status.has_ended() {
        return Ok(describe(&record));
    }
    tokio::select! {
        biased;
        () = context.cancelled() => Err(Error::new(ErrorCode::Aborted, "the wait was cancelled")),
        output = attend(&agent, waiter, &context) => Ok(output),
    }
}

fn steer(parent: &Parent, Steer { agent_id, message, now }: Steer) -> Result<()> {
    let supervisor = parent.supervisor()?;
    let agent = supervisor.step(|roster| {
        let (place, _) = parent.place(roster)?;
        own_child(roster, place, &agent_id).map(|number| Agent::new(&supervisor, roster, number))
    })?;
    if now { agent.steer_now(message) } else { agent.steer(message) }
}

/// Only its own children can be steered or resumed, since a descendant may have tools that it was not given.
fn own_child(roster: &Roster, parent: u64, id: &str) -> Result<u64> {
    roster.find(id, |_, entry| entry.parent == Some(parent))
}

/// Waits for the agent's end and reads its result, or suspends the call, so that nothing is held while the agent waits.
async fn attend(agent: &Agent, waiter: u64, context: &Context) -> ToolOutput {
    let (serial, mut changes) = agent.supervisor.step(|roster| {
        roster.lend_slot(waiter, agent.number);
        let invocation = &roster.entry(agent.number).invocation;
        (invocation.serial, invocation.end.subscribe())
    });
    loop {
        let output = agent.supervisor.step(|roster| {
            let is_leaving =
                roster.agents.get(&waiter).map_or(!roster.conversations.contains_key(&waiter), |it| it.shelved);
            let (depth, entry) = (roster.depth_of(waiter), roster.entry(agent.number));
            let is_current = entry.invocation.serial == serial;
            match &*changes.borrow_and_update() {
                // Whoever opens the session next runs the call again.
                _ if entry.shelved && is_leaving => {}
                Some(record) => {
                    is_current.then(|| roster.mark_read(agent.number));
                    return Some(describe(record));
                }
                None if entry.record.status == AgentStatus::Waiting => {
                    entry.invocation.suspended.push((depth, context.tool_call_id()?.into()));
                    roster.save(agent.number).ok();
                }
                None => return None,
            }
            context.suspend();
            Some(ToolOutput::text(""))
        });
        if let Some(output) = output {
            return output;
        }
        // An invocation has ended before it is dropped, so the next look finds its record.
        changes.changed().await.ok();
    }
}

fn describe(record: &AgentRecord) -> ToolOutput {
    let mut lines = vec![format!("agent_id: {}", record.id), format!("status: {}", record.status)];
    lines.extend(record.error.iter().map(|error| format!("error: {error}")));
    if record.kept_task.is_some() {
        lines.push("not started: it keeps its task, and begins with that if you resume it".into());
    }
    lines.extend(
        record.pending_calls.iter().map(|call| format!("waits for an answer to its call of: {}", call.tool_name)),
    );
    lines.extend(record.undelivered.iter().map(|text| format!("message that it never received: {text}")));
    if let Some(output) = &record.output {
        lines.push(format!("\n{output}"));
    } else {
        lines.extend(record.truncated.then(|| "incomplete: its answer was cut off at the model's output limit".into()));
        lines.extend(record.earlier_answers.iter().map(|text| format!("\n{text}\n\n[It then got another message.]")));
        lines.extend((!record.result.is_empty()).then(|| format!("\n{}", record.result)));
    }
    let is_error = record.status == AgentStatus::Error;
    ToolOutput { details: Some(json::to_value(record)), is_error, ..ToolOutput::text(lines.join("\n")) }
}
