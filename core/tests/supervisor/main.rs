//! The supervisor through its public interface.

mod control;
mod delegation;
mod endings;
mod rules;
mod scale;
mod stored;
#[path = "../support/mod.rs"]
mod support;
mod waiting;

use midrun::{
    Agent, AgentStatus, AgentType, CallAnswer, ScriptedModel, ScriptedReply, Session, Supervisor, SupervisorEvent,
    SupervisorOptions,
};
use serde_json::json;
use support::{Gates, Rig, line, options};
use tokio::sync::mpsc;

const APPROVE: CallAnswer = CallAnswer::Approve { input: None };

/// A supervisor with the one type `worker`, whose agents all follow the same script.
struct Crew {
    supervisor: Supervisor,
    model: ScriptedModel,
    gates: Gates,
}

impl Crew {
    fn new(replies: impl IntoIterator<Item = ScriptedReply>, adjust: impl FnOnce(&mut SupervisorOptions)) -> Self {
        Self::on(ScriptedModel::new(replies), adjust)
    }

    fn on(model: ScriptedModel, adjust: impl FnOnce(&mut SupervisorOptions)) -> Self {
        let gates = Gates::default();
        let worker = AgentType { description: "Works.".into(), tools: vec![gates.tool()], ..AgentType::default() };
        let mut options = SupervisorOptions {
            agents: [("worker".into(), worker)].into(),
            session: options(&model, &gates),
            ..SupervisorOptions::default()
        };
        adjust(&mut options);
        Self { supervisor: Supervisor::new(options).unwrap(), model, gates }
    }

    fn requests(&self) -> Vec<String> {
        self.model.requests().iter().map(line).collect()
    }

    /// Of the agents that are kept, oldest first.
    fn id(&self, index: usize) -> String {
        self.supervisor.records()[index].id.clone()
    }

    fn agent(&self, index: usize) -> Agent {
        self.supervisor.agent(&self.id(index)).unwrap()
    }

    fn changes(&self) -> mpsc::UnboundedReceiver<SupervisorEvent> {
        let (tell, told) = mpsc::unbounded_channel();
        self.supervisor.subscribe(move |event| drop(tell.send(event.clone()))).unwrap();
        told
    }

    async fn until(&self, id: &str, status: AgentStatus) {
        let mut changes = self.changes();
        while self.supervisor.agent(id).unwrap().record().status != status {
            changes.recv().await;
        }
    }

    fn parent(&self, replies: impl IntoIterator<Item = ScriptedReply>) -> Rig {
        self.parent_on(ScriptedModel::new(replies))
    }

    fn parent_on(&self, model: ScriptedModel) -> Rig {
        let gates = Gates::default();
        let session = Session::new(options(&model, &gates)).unwrap();
        self.supervisor.attach(&session).unwrap();
        Rig { events: session.events().unwrap(), session, model, gates }
    }
}

/// Adds the type `lead`, which may delegate to `worker`.
fn add_lead(options: &mut SupervisorOptions, model: &ScriptedModel) {
    let (model, tools) = (Some(model.clone().into()), options.agents["worker"].tools.clone());
    let lead = AgentType { model, tools, delegates: vec!["worker".into()], ..AgentType::default() };
    options.agents.insert("lead".into(), lead);
}

/// Makes each call of a worker wait for approval.
fn needs_approval(options: &mut SupervisorOptions) {
    let tools = &mut options.agents.get_mut("worker").unwrap().tools;
    *tools = tools.drain(..).map(midrun::Tool::needs_approval).collect();
}

fn delegate(prompt: &str, background: bool) -> ScriptedReply {
    delegate_to("worker", prompt, background)
}

fn delegate_to(kind: &str, prompt: &str, background: bool) -> ScriptedReply {
    ScriptedReply::call("Agent", json!({"subagent_type": kind, "prompt": prompt, "run_in_background": background}))
}

fn collect(id: &str) -> ScriptedReply {
    ScriptedReply::call("get_subagent_result", json!({"agent_id": id, "wait": true}))
}

/// A model that replies by the number of its earlier replies, and the ids that its tools have given it.
fn knowing_ids(reply: impl Fn(usize, &[&str]) -> ScriptedReply + Send + Sync + 'static) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| {
        let texts: Vec<_> = request.messages.iter().map(|message| message.text()).collect();
        let ids: Vec<_> = texts.iter().filter_map(|text| text.strip_prefix("agent_id: ")?.lines().next()).collect();
        reply(request.messages.iter().filter_map(|message| message.as_assistant()).count(), &ids)
    })
}
