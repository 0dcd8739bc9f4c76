//! What can be changed about a session after it was opened.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Session, State};
use crate::model::{Model, ModelInfo, ModelSpec};
use crate::resources::Resources;
use crate::store::Change;
use crate::tool::Tool;
use crate::vocabulary::{Budget, Error, ErrorCode, Event, QueueMode, QueueName, Result, ThinkingLevel, json};

/// The notes in which a session that workers share keeps its settings.
const SYSTEM_PROMPT: &str = "settings.systemPrompt";
const REMOVED_TOOLS: &str = "settings.removedTools";
const BUDGET: &str = "settings.budget";

impl Session {
    /// Whether a turn takes one steer or all of them.
    pub fn set_steering_mode(&self, mode: QueueMode) -> Result<()> {
        self.act(|state| state.machine.set_mode(QueueName::Steering, mode))
    }

    /// Whether a turn takes one follow-up or all of them.
    pub fn set_follow_up_mode(&self, mode: QueueMode) -> Result<()> {
        self.act(|state| state.machine.set_mode(QueueName::FollowUp, mode))
    }

    /// Takes effect with the next request.
    pub fn set_model(&self, model: impl Into<ModelSpec>) -> Result<ModelInfo> {
        let model = model.into();
        let mut spec = Some(self.read(|state| state.model_spec().clone()).beside(model));
        let mut model = ModelSpec::resolve(spec.as_ref())?;
        let info = model.info().clone();
        self.configure(|state| {
            state.check_prices(&model)?;
            std::mem::swap(&mut state.options.model, &mut spec);
            std::mem::swap(&mut state.models[0], &mut model);
            state.machine.model = 0;
            Ok(info)
        })
    }

    /// Pi's way to name a model: the session's own endpoint counts as a provider.
    pub(crate) fn switch_model(&self, provider: &str, id: &str) -> Result<ModelInfo> {
        self.set_model(self.read(|state| state.model_spec().switched(provider, id)))
    }

    /// Takes effect with the next request.
    pub fn set_thinking_level(&self, level: ThinkingLevel) -> Result<()> {
        self.configure(|state| {
            if std::mem::replace(&mut state.options.thinking_level, level) != level {
                state.machine.events.push(Event::ThinkingLevelChanged { level });
            }
            Ok(())
        })
    }

    /// Whether compaction runs by itself.
    pub fn set_auto_compaction(&self, enabled: bool) -> Result<()> {
        self.configure(|state| {
            state.machine.policy.compaction.enabled = enabled;
            Ok(())
        })
    }

    /// Whether a transient failure is tried again.
    pub fn set_auto_retry(&self, enabled: bool) -> Result<()> {
        self.configure(|state| {
            state.machine.policy.retry.enabled = enabled;
            Ok(())
        })
    }

    /// Takes effect with the next request.
    pub fn set_system_prompt(&self, text: impl Into<String>) -> Result<()> {
        let text = text.into();
        self.configure(|state| {
            state.machine.policy.limits.check_message(&text, 0)?;
            state.record_setting(SYSTEM_PROMPT, &text)?;
            state.options.system_prompt = Some(text);
            state.compose_system_prompt(&self.0.resources);
            Ok(())
        })
    }

    /// Replaces the budget. An empty one sets no limit. After a run that it stopped, `resume` goes on.
    pub fn set_budget(&self, budget: Budget) -> Result<()> {
        self.configure(|state| {
            check_budget(budget, &state.models)?;
            state.record_setting(BUDGET, budget)?;
            state.machine.policy.budget = budget;
            Ok(())
        })
    }

    /// Offers the tool from the next request on.
    pub fn add_tool(&self, tool: Tool) -> Result<()> {
        self.add_tools(&[tool])
    }

    /// Adds all of them, or none.
    pub fn add_tools(&self, tools: &[Tool]) -> Result<()> {
        let replaced = self.configure(|state| {
            let with_added = state.toolbox.tools.with(tools)?;
            // What a worker's setup adds is like an option, which a recorded removal outranks.
            if !state.machine.policy.shared || state.machine.has_worked() {
                let mut removed = state.toolbox.removed.clone();
                removed.retain(|name| tools.iter().all(|tool| tool.spec.name != *name));
                state.set_removed_tools(removed)?;
            }
            state.toolbox.tools = with_added;
            Ok(state.toolbox.drop_removed())
        });
        replaced.map(drop)
    }

    /// Withdraws the tool from the next request on. A call of it that is running goes on.
    pub fn remove_tool(&self, name: &str) -> Result<()> {
        let replaced = self.configure(|state| {
            if state.toolbox.tools.get(name).is_none() {
                return Err(Error::new(ErrorCode::InvalidInput, format!("there is no tool named {name:.100}")));
            }
            state.set_removed_tools([&state.toolbox.removed[..], &[name.into()]].concat())?;
            Ok(state.toolbox.drop_removed())
        });
        replaced.map(drop)
    }

    fn configure<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.step(|state| state.machine.check_open().and_then(|()| change(state)))
    }
}

impl State {
    pub(super) fn model_spec(&self) -> &ModelSpec {
        self.options.model.as_ref().expect("an open session has a model")
    }

    pub(super) fn compose_system_prompt(&mut self, resources: &Resources) {
        let skills = resources.skill_listing();
        let sections =
            self.options.system_prompt.iter().chain(&skills).chain(&self.toolbox.instructions).map(String::as_str);
        let text = sections.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
        if text != *self.system_prompt {
            self.system_prompt = text.into();
        }
    }

    /// Fails if a budget in dollars, the session's or an ancestor's, could not count what this model costs.
    pub(super) fn check_prices(&self, model: &Arc<dyn Model>) -> Result<()> {
        let models = std::slice::from_ref(model);
        check_budget(self.machine.policy.budget, models).and_then(|()| self.family.check_prices(models))
    }

    fn set_removed_tools(&mut self, names: Vec<String>) -> Result<()> {
        if names != self.toolbox.removed {
            self.record_setting(REMOVED_TOOLS, &names)?;
            self.toolbox.removed = names;
        }
        Ok(())
    }

    fn record_setting(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        if !self.machine.policy.shared {
            return Ok(());
        }
        self.commit(Change::Note { key: key.into(), value: json::to_value(value) }.into())
    }

    pub(super) fn restore_settings(&mut self) -> Result<()> {
        if let Some(text) = self.recorded_setting(SYSTEM_PROMPT)? {
            self.options.system_prompt = Some(text);
        }
        self.machine.policy.budget = self.recorded_setting(BUDGET)?.unwrap_or(self.machine.policy.budget);
        self.toolbox.removed = self.recorded_setting(REMOVED_TOOLS)?.unwrap_or_default();
        self.toolbox.drop_removed();
        Ok(())
    }

    fn recorded_setting<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let note = self.machine.ledger.notes.get(key).filter(|_| self.machine.policy.shared);
        note.map(|value| json::convert(value.clone(), ErrorCode::Store)).transpose()
    }

    /// The changes that give a fork the settings that were recorded here.
    pub(super) fn setting_notes(&self) -> impl Iterator<Item = Change> {
        let note =
            |key: &str| Some(Change::Note { key: key.into(), value: self.machine.ledger.notes.get(key)?.clone() });
        [SYSTEM_PROMPT, REMOVED_TOOLS, BUDGET].into_iter().filter_map(note)
    }
}

pub(super) fn check_budget(budget: Budget, models: &[Arc<dyn Model>]) -> Result<()> {
    let invalid = |why| Err(Error::new(ErrorCode::InvalidOptions, why));
    match (budget.cost_usd, models.iter().find(|model| !model.has_prices())) {
        (Some(dollars), _) if dollars.is_nan() || dollars < 0.0 => {
            invalid(format!("budget.costUsd cannot be {dollars}"))
        }
        (Some(_), Some(model)) => invalid(format!(
            "budget.costUsd needs the prices of {}, which are unknown; give the model a cost",
            model.info().name()
        )),
        _ => Ok(()),
    }
}
