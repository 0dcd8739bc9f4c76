//! Ties a session that may spawn agents to the supervisor.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;

use super::roster::Roster;
use super::{Supervisor, WeakSupervisor};
use crate::runtime;
use crate::session::{Children, Lineage, Session, WeakSession};
use crate::vocabulary::{CallAnswer, Error, ErrorCode, Origin, Result};

/// The session and its three tools hold this.
pub(super) struct Parent {
    session: WeakSession,
    supervisor: WeakSupervisor,
    role: Role,
}

enum Role {
    /// The session is this agent's.
    Agent(u64),
    /// The supervisor holds its agents' sessions, so only a session from outside may keep the supervisor alive.
    Outside { _supervisor: Supervisor, conversation: Mutex<Option<u64>> },
}

impl Supervisor {
    /// Offers the session's model the tools `Agent`, `get_subagent_result` and `steer_subagent`.
    ///
    /// The children that are stored with the session come back, and go on when it does.
    pub fn attach(&self, session: &Session) -> Result<()> {
        let role = Role::Outside { _supervisor: self.clone(), conversation: Mutex::default() };
        let parent = Arc::new(Parent { session: session.downgrade(), supervisor: self.downgrade(), role });
        session
            .adopt(parent.clone(), &self.tools(&parent, &self.0.options.agents.keys().cloned().collect::<Vec<_>>())?)?;
        if let Role::Outside { conversation, .. } = &parent.role
            && session.has_stored_agents()
        {
            let lineage = session.lineage()?;
            self.step(|roster| roster.restore(lineage).map(|number| *conversation.lock() = Some(number)))?;
        }
        Ok(())
    }

    pub(super) fn let_agent_delegate(&self, session: &Session, number: u64, types: &[String]) -> Result<()> {
        let parent =
            Arc::new(Parent { session: session.downgrade(), supervisor: self.downgrade(), role: Role::Agent(number) });
        session.adopt(parent.clone(), &self.tools(&parent, types)?)
    }
}

impl Parent {
    pub fn supervisor(&self) -> Result<Supervisor> {
        self.supervisor.upgrade().ok_or_else(|| Error::new(ErrorCode::Closed, "the supervisor is closed"))
    }

    /// Its number in the roster, which a conversation gets when it first needs one, and what its children are put under.
    pub fn place(&self, roster: &mut Roster) -> Result<(u64, Lineage)> {
        let session = self.session.upgrade().ok_or_else(|| Error::new(ErrorCode::Closed, "the session is closed"))?;
        let lineage = session.lineage()?;
        let number = match &self.role {
            Role::Agent(number) => *number,
            Role::Outside { conversation, .. } => {
                *conversation.lock().get_or_insert_with(|| roster.add_conversation(lineage.clone()))
            }
        };
        Ok((number, lineage))
    }

    fn number(&self) -> Option<u64> {
        match &self.role {
            Role::Agent(number) => Some(*number),
            Role::Outside { conversation, .. } => *conversation.lock(),
        }
    }

    fn take_conversation(&self) -> Option<(Supervisor, u64)> {
        let Role::Outside { conversation, .. } = &self.role else { return None };
        self.supervisor.upgrade().zip(conversation.lock().take())
    }
}

impl Children for Parent {
    fn attend(&self, origin: Option<Origin>) {
        if let Some((supervisor, number)) = self.supervisor.upgrade().zip(self.number()) {
            supervisor.0.news.lock().push((number, origin));
            runtime::spawn(async move { supervisor.step(|_| ()) });
        }
    }

    fn wake(&self, origin: Option<Origin>) {
        if let Some((supervisor, number)) = self.supervisor.upgrade().zip(self.number()) {
            supervisor.step(|roster| roster.wake(number, origin));
        }
    }

    fn resolve_call(&self, id: &str, answer: CallAnswer, origin: Option<Origin>) -> Result<()> {
        let supervisor = self.supervisor()?;
        supervisor.step(|roster| {
            let (number, _) = self.place(roster)?;
            roster.resolve(number, id, answer, origin, &supervisor.0.options.session.limits)
        })
    }

    fn leave(&self, time: Duration) -> BoxFuture<'static, ()> {
        let left =
            self.take_conversation().map(|(supervisor, number)| supervisor.step(|roster| roster.leave(number, time)));
        join_all(left.unwrap_or_default()).map(drop).boxed()
    }

    fn attach_fork(&self, fork: &Session) -> Result<()> {
        match self.role {
            // A fork of an agent's session is no agent, and must not get the types that its original was denied.
            Role::Agent(_) => Ok(()),
            Role::Outside { .. } => self.supervisor()?.attach(fork),
        }
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        if let Some((supervisor, number)) = self.take_conversation() {
            // Whoever dropped the session may hold the supervisor's lock.
            runtime::spawn(async move { drop(supervisor.step(|roster| roster.leave(number, Duration::ZERO))) });
        }
    }
}
