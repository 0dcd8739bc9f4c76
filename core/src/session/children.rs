//! What a session tells the supervisor of its children, and what a supervisor asks of a child's own session.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture, join_all};

use super::{Run, Session, State};
use crate::machine::{AbortMode, Admitted};
use crate::store::{AgentState, Change};
use crate::tool::{OutputSpec, Tool};
use crate::vocabulary::{CallAnswer, Disposition, Error, ErrorCode, Input, Origin, Result};

/// A session's supervisor. No method is called under the session's lock.
pub(crate) trait Children: Send + Sync {
    /// The session has begun work after a restart, or has ended a call that waited for a child. This must not block.
    fn attend(&self, origin: Option<Origin>);
    /// Lets the agents that were restored go on.
    fn wake(&self, origin: Option<Origin>);
    fn resolve_call(&self, id: &str, answer: CallAnswer, origin: Option<Origin>) -> Result<()>;
    /// The conversation is over here. Stored agents get `time` for their running calls, and the wait is for their end.
    fn leave(&self, time: Duration) -> BoxFuture<'static, ()>;
    fn attach_fork(&self, fork: &Session) -> Result<()>;
}

pub(super) struct Supervision {
    pub children: Arc<dyn Children>,
    /// The names of its tools, which a fork must get anew.
    pub tools: Vec<String>,
    /// The stored agents have yet to be woken.
    dormant: bool,
}

/// How a child's session stands after a stretch of work.
#[derive(Default)]
pub(crate) struct ChildStanding {
    pub is_busy: bool,
    /// Its work cannot end without an answer.
    pub is_blocked: bool,
    pub has_queued: bool,
}

impl State {
    /// After each step: whom to tell that the session has begun work, or has left a call to a child.
    pub(super) fn take_news(&mut self) -> Option<(Arc<dyn Children>, Option<Origin>)> {
        let has_left_call = std::mem::take(&mut self.machine.has_left_child);
        let supervision = self.family.supervision.as_mut()?;
        let wakes = self.machine.is_busy() && std::mem::take(&mut supervision.dormant);
        (wakes || has_left_call).then(|| (supervision.children.clone(), self.machine.origin.clone()))
    }
}

/// As a parent.
impl Session {
    /// Offers a supervisor's tools to the model, and keeps that supervisor informed from now on.
    pub(crate) fn adopt(&self, children: Arc<dyn Children>, tools: &[Tool]) -> Result<()> {
        self.add_tools(tools)?;
        let (tools, dormant) = (tools.iter().map(|tool| tool.spec.name.clone()).collect(), self.has_stored_agents());
        let earlier = self.step(|state| state.family.supervision.replace(Supervision { children, tools, dormant }));
        drop(earlier);
        Ok(())
    }

    pub(crate) fn has_stored_agents(&self) -> bool {
        self.read(|state| state.machine.ledger.descendants.iter().next().is_some())
    }

    pub(super) fn children(&self) -> Option<Arc<dyn Children>> {
        self.read(|state| state.family.supervision.as_ref().map(|supervision| supervision.children.clone()))
    }

    /// Lets the stored agents go on, if they have yet to. True if any of them has work.
    pub(super) fn wake_children(&self) -> bool {
        let woken = self.step_quietly(|state| {
            let supervision = state.family.supervision.as_mut()?;
            std::mem::take(&mut supervision.dormant)
                .then(|| (supervision.children.clone(), state.machine.ledger.descendants.has_work()))
        });
        woken.is_some_and(|(children, has_work)| {
            children.wake(self.origin());
            has_work
        })
    }

    /// Takes effect at the call.
    pub(super) fn leave_children(&self, time: Duration) -> OptionFuture<BoxFuture<'static, ()>> {
        self.children().map(|children| children.leave(time)).into()
    }

    /// The stored agents that were at work end with an error, when a supervisor next sees them.
    pub(super) fn give_up_children(&self) -> Result<()> {
        self.step(|state| {
            let at_work = state.machine.ledger.descendants.iter().filter(|(_, descendant)| descendant.state.working);
            let given_up = at_work.map(|(agent, descendant)| Change::Agent {
                agent: agent.clone(),
                state: Some(Arc::new(AgentState { working: false, ..AgentState::clone(&descendant.state) })),
            });
            given_up.collect::<Vec<_>>().into_iter().try_for_each(|change| state.commit(change.into()))
        })
    }

    pub(super) fn resolve_child_call(&self, id: &str, answer: CallAnswer) -> Result<Admitted> {
        let was_waiting = self.read(|state| state.machine.check_open().map(|()| state.machine.is_waiting()))?;
        let why = format!("the call {id:.64} is a child agent's, so the session must be opened with its supervisor");
        self.children().ok_or_else(|| Error::new(ErrorCode::InvalidOptions, why))?.resolve_call(
            id,
            answer,
            self.origin(),
        )?;
        let (next, store) = self.read(|state| (state.machine.next_settlement(), state.journal.store.clone()));
        store.map_or(Ok(()), |store| store.flush_here())?;
        // An idle session that was not waiting for that child has no settlement coming, and no outcome to repeat.
        let is_bystander = next.settled.is_none() && !was_waiting;
        Ok(if is_bystander { Admitted { id: Some(id.into()), disposition: Disposition::Queued, ..next } } else { next })
    }
}

/// As a child.
impl Session {
    /// Joins the work under way, or goes on with what a crash cut off or what is queued, or else tells how the last ended.
    pub(crate) fn go_on(&self, output: Option<OutputSpec>) -> Run {
        Run::new(self, self.step(|state| state.machine.go_on_as_child(output, self.origin())))
    }

    pub(crate) fn rejoin_call(&self, id: &str) -> Result<()> {
        self.step(|state| state.machine.rejoin_call(id, self.origin()).and_then(|proposal| state.commit(proposal)))
    }

    pub(crate) fn standing_as_child(&self) -> ChildStanding {
        self.read(|State { machine, .. }| ChildStanding {
            is_busy: machine.is_busy(),
            is_blocked: machine.is_waiting(),
            has_queued: machine.ledger.queues.len() > 0,
        })
    }

    pub(crate) fn has_accepted(&self, input: &Input) -> bool {
        self.read(|state| state.machine.precheck(input)).is_ok_and(|first_answer| first_answer.is_some())
    }

    /// Whether the model has handed in the output that it was asked for.
    pub(crate) fn has_output(&self) -> bool {
        self.read(|state| state.machine.output().is_some())
    }

    /// The texts of the user's queued messages, but for the one with that id.
    pub(crate) fn queued_texts(&self, except: &str) -> Vec<String> {
        self.read(|state| state.machine.queued_texts(except))
    }

    /// Empties the queues, of notices too.
    pub(crate) fn drop_queued(&self) {
        self.step(|state| state.machine.drop_queued().and_then(|proposal| state.commit(proposal))).ok();
    }

    /// Empties the queues, and refuses the calls that wait.
    pub(crate) fn drop_unfinished(&self) {
        self.drop_queued();
        self.step(|state| state.machine.is_waiting().then(|| state.machine.abort(AbortMode::Continue)));
    }

    /// Ends the connections to the session's MCP servers. The next run connects again.
    pub(crate) async fn close_sources(&self) {
        let (sources, _tools) = self.step(|state| (state.toolbox.sources.clone(), state.toolbox.unload()));
        join_all(sources.iter().map(|source| source.close())).await;
    }
}
