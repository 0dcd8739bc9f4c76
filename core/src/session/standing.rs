//! What a session store needs to know of a session, and what it tells the session about itself.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::Session;
use crate::callback::Identity;
use crate::store::{Change, Work};

pub(crate) struct Standing {
    pub workload: Workload,
    pub has_waiting_calls: bool,
    /// Whether no event is to come.
    pub is_quiet: bool,
    /// False once it has parted from its store.
    pub is_recording: bool,
}

/// The work that a worker who opened the session would go on with.
#[derive(Default)]
pub(crate) struct Workload {
    own: Work,
    /// The descendants that are queued or running.
    agents: HashSet<Arc<str>>,
}

impl Workload {
    pub fn follow(&mut self, change: &Change) {
        match change {
            Change::Work { state } => self.own = *state,
            Change::Agent { agent, state: Some(state) } if state.working => _ = self.agents.insert(agent.clone()),
            Change::Agent { agent, .. } => _ = self.agents.remove(agent),
            _ => {}
        }
    }

    pub fn is_any(&self) -> bool {
        self.own != Work::Idle || !self.agents.is_empty()
    }
}

impl Session {
    /// `look` runs under the session's lock, and so between two transitions.
    pub(crate) fn with_standing<T>(&self, look: impl FnOnce(Standing) -> T) -> T {
        self.read(|state| {
            look(Standing {
                workload: Workload {
                    own: state.machine.ledger.work,
                    agents: state.machine.ledger.descendants.working.clone(),
                },
                has_waiting_calls: !state.machine.pending_calls().is_empty(),
                is_quiet: !state.machine.is_busy(),
                is_recording: state.journal.store.is_some(),
            })
        })
    }

    /// Its tools, and those of its descendants, then see this metadata and this session's id.
    pub(crate) fn set_metadata(&self, metadata: Arc<Map<String, Value>>) {
        self.step(|state| state.family.stored_as = Some(Identity { session_id: state.session_id.clone(), metadata }));
    }

    pub(super) fn identity(&self) -> Identity {
        self.read(|state| {
            let own = || Identity { session_id: state.session_id.clone(), metadata: Arc::default() };
            state.family.stored_as.clone().unwrap_or_else(own)
        })
    }
}
