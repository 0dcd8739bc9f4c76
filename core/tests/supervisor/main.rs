//! The supervisor through its public interface.

mod control;
mod delegation;
mod endings;
mod scale;
#[path = "../support/mod.rs"]
mod support;

use midrun::{AgentType, ScriptedModel, ScriptedReply, Supervisor, SupervisorOptions};
use support::{Gates, line, options};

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
}
