//! What a session shares with its descendants: its handlers cover their calls, and its budget their requests.

use std::sync::Arc;

use parking_lot::Mutex;

use super::handlers::Handlers;
use super::{Hook, Session, SessionOptions, State, WeakSession, settings};
use crate::callback::{Callback, Identity};
use crate::machine::CallIds;
use crate::model::Model;
use crate::store::{Change, Stored};
use crate::vocabulary::{Budget, PendingCall, Result, TotalUsage, Usage};

#[derive(Default)]
pub(super) struct Family {
    /// Set for a session that is an agent.
    pub agent_id: Option<String>,
    /// Set for a session in a session store, and for its descendants.
    pub stored_as: Option<Identity>,
    parent: Option<Arc<Ancestor>>,
    /// This conversation as its children see it. It is made with the first of them.
    own: Option<Arc<Ancestor>>,
}

/// A conversation that has children. It outlives its session, so that closing that leaves no child unchecked.
struct Ancestor {
    session: WeakSession,
    parent: Option<Arc<Ancestor>>,
    call_ids: CallIds,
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
    /// After each step: shows the children how things stand, and gives what the ancestors have yet to hear of.
    pub(super) fn take_charge(&mut self) -> Option<Charge> {
        if let Some(own) = self.family.own.as_ref().filter(|_| self.closing.is_none()) {
            let (handlers, budget, spent) =
                (self.handlers.clone(), self.machine.policy.budget, self.machine.ledger.usage);
            *own.rules.lock() = Rules { handlers, budget, spent };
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
                    let is_current = state.family.own.as_ref().is_some_and(|own| Arc::ptr_eq(own, ancestor));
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

impl Session {
    /// Opens the session of one of this conversation's children.
    pub(crate) fn open_child(&self, options: SessionOptions, stored: Option<Stored>, agent_id: &str) -> Result<Self> {
        let parent = self.step(|state| {
            let State { family, machine, .. } = state;
            let (session, parent, call_ids) =
                (self.downgrade(), family.parent.clone(), machine.ledger.call_ids.clone());
            let rules =
                Rules { handlers: state.handlers.clone(), budget: machine.policy.budget, spent: machine.ledger.usage };
            family
                .own
                .get_or_insert_with(|| Arc::new(Ancestor { session, parent, call_ids, rules: Mutex::new(rules) }))
                .clone()
        });
        let stored_as = self.read(|state| state.family.stored_as.clone());
        Self::build(
            options,
            stored,
            Family { agent_id: Some(agent_id.into()), stored_as, parent: Some(parent), own: None },
            Vec::new(),
        )
    }

    /// Runs a suspended call again, with the same id, because its child has stopped waiting.
    pub(crate) fn rejoin_call(&self, tool_call_id: &str) -> Result<()> {
        self.step(|state| {
            let proposal = state.machine.rejoin_call(tool_call_id, self.origin())?;
            state.commit(proposal)
        })
    }

    /// Shows the waiting calls of all descendants among this session's `pendingCalls`.
    pub(crate) fn set_child_calls(&self, calls: Vec<PendingCall>) {
        self.step(|state| state.machine.set_child_calls(calls));
    }
}
