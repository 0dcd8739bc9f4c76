//! The child agents that are stored with a session, and theirs. Their supervisor gives these records their meaning.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::store::{AgentState, Change, ChildCall};

/// Each comes after its parent.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Descendants {
    agents: IndexMap<Arc<str>, Descendant>,
    /// Those that are queued or running.
    pub working: HashSet<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Descendant {
    pub state: Arc<AgentState>,
    /// Those of its own session, with which they share their messages.
    pub changes: Vec<Change>,
}

impl Descendants {
    pub fn has_work(&self) -> bool {
        !self.working.is_empty()
    }

    pub fn get(&self, agent: &str) -> Option<&Descendant> {
        self.agents.get(agent)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Descendant)> {
        self.agents.iter()
    }

    pub fn waiting_calls(&self) -> Vec<ChildCall> {
        self.agents.values().flat_map(|descendant| descendant.state.calls.iter().cloned()).collect()
    }

    pub(super) fn set_state(&mut self, agent: Arc<str>, state: Option<Arc<AgentState>>) {
        if state.as_ref().is_some_and(|state| state.working) {
            self.working.insert(agent.clone());
        } else {
            self.working.remove(&agent);
        }
        match (state, self.agents.get_mut(&agent)) {
            (Some(state), Some(known)) => known.state = state,
            (Some(state), None) => drop(self.agents.insert(agent, Descendant { state, changes: Vec::new() })),
            (None, _) => drop(self.agents.shift_remove(&agent)),
        }
    }

    pub(super) fn add_change(&mut self, agent: &str, change: Change) {
        if let Some(descendant) = self.agents.get_mut(agent) {
            descendant.changes.push(change);
        }
    }
}
