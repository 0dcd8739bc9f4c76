//! What a session shares with its descendants: its handlers cover their calls, and its budget their requests.

use std::sync::Arc;

use parking_lot::Mutex;

use super::children::Supervision;
use super::handlers::Handlers;
use super::{Hook, Session, State, WeakSession, settings};
use crate::callback::{Callback, Identity};
use crate::machine::CallIds;
use crate::model::Model;
use crate::store::Change;
use crate::vocabulary::{Budget, Result, TotalUsage, Usage};

#[derive(Default)]
pub(super) struct Family {
    /// Set for a session that is an agent.
    pub agent_id: Option<String>,
    /// Set for a session in a session store, and for its descendants.
    pub stored_as: Option<Identity>,
    parent: Option<Arc<Ancestor>>,
    /// This conversation as its children see it. It is made with the first of them.
    own: Option<Arc<Ancestor>>,
    pub supervision: Option<Supervision>,
}

/// A conversation that has children. It outlives its session, so that closing that leaves no child unchecked.
pub(super) struct Ancestor {
    pub session: WeakSession,
    parent: Option<Arc<Ancestor>>,
    call_ids: CallIds,
    stored_as: Option<Identity>,
    /// No other lock is taken while this one is held.
    rules: Mutex<Rules>,
}

#[derive(Default)]
struct Rules {
    handlers: Arc<Handlers>,
    budget: Budget,
    spent: TotalUsage,
}

/// What a session has used, on its way to its ancestors.
pub(super) struct Charge(Arc<Ancestor>, Usage);

impl Family {
    /// For a fork, which is under the same ancestors and has no children.
    pub fn beside(other: &Self) -> Self {
        Self { agent_id: other.agent_id.clone(), parent: other.parent.clone(), ..Self::default() }
    }

    pub fn of_agent(id: &str, parent: Option<Arc<Ancestor>>) -> Self {
        let stored_as = parent.as_ref().and_then(|parent| parent.stored_as.clone());
        Self { agent_id: Some(id.into()), stored_as, parent, ..Self::default() }
    }

    /// Whether that is the conversation which the session holds now.
    pub fn is(&self, conversation: &Arc<Ancestor>) -> bool {
        self.own.as_ref().is_some_and(|own| Arc::ptr_eq(own, conversation))
    }

    /// A new conversation has none of the old one's children.
    pub fn forget_children(&mut self) -> impl Sized + use<> {
        self.own.take()
    }

    pub fn call_ids(&self) -> CallIds {
        self.parent.as_ref().map(|parent| parent.call_ids.clone()).unwrap_or_default()
    }

    fn ancestors(&self) -> impl Iterator<Item = &Arc<Ancestor>> {
        std::iter::successors(self.parent.as_ref(), |ancestor| ancestor.parent.as_ref())
    }

    /// The nearest ancestor's first, so that the root has the last word.
    pub fn ancestors_handlers(&self, hook: Hook) -> Vec<Arc<dyn Callback>> {
        self.ancestors().flat_map(|ancestor| ancestor.rules.lock().handlers.of(hook)).collect()
    }

    pub fn check_ancestors_budgets(&self) -> Result<()> {
        self.ancestors().try_for_each(|ancestor| {
            let rules = ancestor.rules.lock();
            rules.budget.check(rules.spent)
        })
    }

    pub fn check_prices(&self, models: &[Arc<dyn Model>]) -> Result<()> {
        self.ancestors().try_for_each(|ancestor| settings::check_budget(ancestor.rules.lock().budget, models))
    }
}

impl State {
    /// A session that is closing has let go of its handlers, so it cannot become a parent.
    pub(super) fn as_ancestor(&mut self, session: &Session) -> Result<Arc<Ancestor>> {
        if let Some(own) = &self.family.own {
            return Ok(own.clone());
        }
        self.machine.check_open()?;
        let stored_as = self.family.stored_as.clone();
        let (session, parent, call_ids) =
            (session.downgrade(), self.family.parent.clone(), self.machine.ledger.call_ids.clone());
        Ok(self
            .family
            .own
            .insert(Arc::new(Ancestor { session, parent, call_ids, stored_as, rules: Mutex::new(self.rules()) }))
            .clone())
    }

    fn rules(&self) -> Rules {
        Rules { handlers: self.handlers.clone(), budget: self.machine.policy.budget, spent: self.machine.ledger.usage }
    }

    /// After each step: shows the children how things stand, and gives what the ancestors have yet to hear of.
    pub(super) fn take_charge(&mut self) -> Option<Charge> {
        if let Some(own) = self.family.own.as_ref().filter(|_| self.closing.is_none()) {
            *own.rules.lock() = self.rules();
        }
        let usage = std::mem::take(&mut self.machine.unreported);
        self.family.parent.clone().filter(|_| usage != Usage::default()).map(|parent| Charge(parent, usage))
    }
}

impl Charge {
    pub fn pass_up(self) {
        let Self(parent, usage) = self;
        for ancestor in std::iter::successors(Some(&parent), |ancestor| ancestor.parent.as_ref()) {
            let counted = ancestor.session.upgrade().is_some_and(|session| {
                session.step(|state| {
                    let is_current = state.family.is(ancestor);
                    // It counts toward the budget even if the store has no room for it.
                    if is_current && state.commit(Change::ChildSpend { usage }.into()).is_err() {
                        state.machine.apply(Change::ChildSpend { usage });
                    }
                    is_current && state.closing.is_none()
                })
            });
            if !counted {
                ancestor.rules.lock().spent.children += usage;
            }
        }
    }
}
