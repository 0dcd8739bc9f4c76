//! What a supervisor does to the parent of its agents, and the store that keeps an agent within its root's.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::family::{Ancestor, Family};
use super::{Session, SessionOptions, State};
use crate::machine::Machine;
use crate::store::{AgentState, Change, ChildCall, Reliance, Store, Stored};
use crate::vocabulary::{Error, ErrorCode, Notice, Origin, Result};

/// One conversation, as the parent of agents. Once that is over this reaches no session, and its rules still hold.
#[derive(Clone)]
pub(crate) struct Lineage {
    ancestor: Arc<Ancestor>,
    is_stored: bool,
}

/// Nests an agent's changes in its root's, so that one order and one lease cover the whole family.
///
/// It takes the root's lock under the agent's. Nothing takes them the other way round.
struct AgentStore {
    home: Lineage,
    agent: Arc<str>,
}

impl Session {
    pub(crate) fn lineage(&self) -> Result<Lineage> {
        let state = &mut *self.0.state.lock();
        Ok(Lineage { ancestor: state.as_ancestor(self)?, is_stored: state.journal.store.is_some() })
    }

    /// Opens an agent's session, under its parent if it has one, and from its home's store if it has one.
    pub(crate) fn open_agent(
        options: SessionOptions,
        id: &str,
        parent: Option<Lineage>,
        home: Option<Lineage>,
    ) -> Result<Self> {
        let stored = home.map(|home| {
            let changes = home.lock(|state| Ok(changes_of(state, id)))?;
            let store = Arc::new(AgentStore { home, agent: id.into() });
            Ok::<_, Error>(Stored {
                store,
                session_id: id.into(),
                last_number: changes.len() as u64,
                changes,
                shared: true,
            })
        });
        Self::build(
            options,
            stored.transpose()?,
            Family::of_agent(id, parent.map(|parent| parent.ancestor)),
            Vec::new(),
        )
    }
}

impl Lineage {
    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    /// Records where an agent stands, or with no state forgets it.
    pub fn save(&self, agent: &str, state: Option<AgentState>) -> Result<()> {
        self.record(Change::Agent { agent: agent.into(), state: state.map(Arc::new) })
    }

    pub fn stored_agents(&self) -> Vec<(Arc<AgentState>, Vec<Change>)> {
        let all = |state: &mut State| {
            Ok(state
                .machine
                .ledger
                .descendants
                .iter()
                .map(|(_, agent)| (agent.state.clone(), agent.changes.clone()))
                .collect())
        };
        self.lock(all).unwrap_or_default()
    }

    /// As [`Session::queued_texts`], for a stored agent whose session is not open.
    pub fn queued_texts_of(&self, agent: &str, except: &str) -> Vec<String> {
        let stored = self.lock(|state| Ok((state.machine.policy.clone(), changes_of(state, agent))));
        let machine = stored.and_then(|(policy, changes)| Machine::new(policy, 0, Default::default(), changes));
        machine.map(|machine| machine.queued_texts(except)).unwrap_or_default()
    }

    /// Queues a notice, past the queue limits if it must, unless one with that id has been accepted before.
    pub fn notify_once(&self, id: &str, notice: Notice, origin: Option<Origin>) -> Result<()> {
        self.step(|state| {
            let proposal = state.machine.notify_once(id, notice, origin)?;
            state.commit(proposal)
        })
    }

    /// Withdraws a notice. False if it is no longer queued.
    pub fn take_back(&self, id: &str) -> bool {
        self.step(|state| state.machine.remove(id, true).and_then(|proposal| state.commit(proposal))).is_ok()
    }

    pub fn rejoin_call(&self, id: &str, origin: Option<Origin>) -> Result<()> {
        self.step(|state| state.machine.rejoin_call(id, origin).and_then(|proposal| state.commit(proposal)))
    }

    /// Shows the waiting calls of all descendants among the session's `pendingCalls`.
    pub fn show_calls(&self, calls: Vec<ChildCall>) {
        let show = |state: &mut State| {
            state.machine.set_child_calls(calls);
            Ok(())
        };
        self.step(show).ok();
    }

    /// Whether the conversation goes on, and that call has been refused or has its result.
    pub fn has_left(&self, call: &str) -> bool {
        self.lock(|state| Ok(!state.machine.is_call_open(call))).unwrap_or(false)
    }

    fn record(&self, change: Change) -> Result<()> {
        self.lock(|state| {
            state.journal.store.as_ref().ok_or_else(gone)?;
            state.commit(change.into())
        })
    }

    /// For what gives the machine nothing to act on.
    fn lock<T>(&self, act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let session = self.ancestor.session.upgrade().ok_or_else(gone)?;
        let state = &mut *session.0.state.lock();
        if state.family.is(&self.ancestor) { act(state) } else { Err(gone()) }
    }

    fn step<T>(&self, transition: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let session = self.ancestor.session.upgrade().ok_or_else(gone)?;
        session.step(|state| if state.family.is(&self.ancestor) { transition(state) } else { Err(gone()) })
    }
}

impl Store for AgentStore {
    fn append(&self, _: u64, change: &Change) -> Result<()> {
        self.home.record(Change::Child { agent: self.agent.clone(), change: Box::new(change.clone()) })
    }

    fn flush(&self, _: u64, reliance: Reliance) -> Option<BoxFuture<'static, Result<()>>> {
        let flush = self
            .home
            .lock(|state| state.journal.store.as_ref().map(|_| state.journal.flush(reliance)).ok_or_else(gone));
        flush.unwrap_or_else(|error| Some(std::future::ready(Err(error)).boxed()))
    }
}

fn changes_of(state: &State, agent: &str) -> Vec<Change> {
    state.machine.ledger.descendants.get(agent).map(|agent| agent.changes.clone()).unwrap_or_default()
}

fn gone() -> Error {
    Error::new(ErrorCode::Closed, "the conversation that this agent belongs to has closed or moved")
}
