//! Edit, regenerate and fork.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::family::Family;
use super::{Session, SessionOptions};
use crate::store::Change;
use crate::tool::{Tool, ToolSource};
use crate::vocabulary::{Input, QueueName, Result};

/// A source that its first session will close.
struct Borrowed(Arc<dyn ToolSource>);

impl Session {
    /// Drops that message of the user's and all after it, and gives the message back. Its id stays used.
    ///
    /// It fails with `busy` while anything runs or waits. Nothing is erased: a file gains a branch.
    pub fn rewind(&self, message_id: &str) -> Result<Input> {
        self.act(|state| state.machine.rewind(message_id))
    }

    /// A new session in memory, with the conversation up to and including that message, or all of it, and empty queues.
    ///
    /// It inherits the tools, the handlers, what was spent, and all options but `session_file`.
    pub fn fork(&self, message_id: Option<&str>) -> Result<Self> {
        self.fork_with(message_id, |_| {})
    }

    /// As [`Self::fork`]. `adjust` may change the options that the new session inherits.
    pub fn fork_with(&self, message_id: Option<&str>, adjust: impl FnOnce(&mut SessionOptions)) -> Result<Self> {
        let history = self.fork_changes(message_id)?;
        let (mut options, handlers, removed, family) = self.read(|state| {
            let (policy, queues) = (&state.machine.policy, &state.machine.ledger.queues);
            let sources = state.options.tool_sources.iter().map(|source| Arc::new(Borrowed(source.clone())) as _);
            // The supervisor's tools reach this conversation's children, so the fork gets its own.
            let delegates = |tool: &Tool| state.family.supervision.iter().any(|it| it.tools.contains(&tool.spec.name));
            let options = SessionOptions {
                tools: state.toolbox.own().into_iter().filter(|tool| !delegates(tool)).collect(),
                tool_sources: sources.collect(),
                steering_mode: queues.mode(QueueName::Steering),
                follow_up_mode: queues.mode(QueueName::FollowUp),
                retry: policy.retry,
                compaction: policy.compaction,
                budget: policy.budget,
                ..state.options.clone()
            };
            (options, state.handlers.for_fork(), state.toolbox.removed.clone(), Family::beside(&state.family))
        });
        adjust(&mut options);
        let fork = Self::build(options, None, family, history)?;
        self.children().map(|children| children.attach_fork(&fork)).transpose()?;
        fork.step(|state| {
            (state.handlers, state.toolbox.removed) = (handlers, removed);
            state.toolbox.drop_removed()
        });
        Ok(fork)
    }

    /// The changes that make an empty store hold a fork of this session.
    pub fn fork_changes(&self, message_id: Option<&str>) -> Result<Vec<Change>> {
        self.step(|state| {
            state.machine.check_open()?;
            let mut changes = state.machine.fork(message_id)?;
            changes.extend(state.setting_notes());
            Ok(changes)
        })
    }
}

impl ToolSource for Borrowed {
    fn tools(&self) -> BoxFuture<'_, Result<Vec<Result<Tool>>>> {
        self.0.tools()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        std::future::ready(()).boxed()
    }

    fn has_more(&self) -> bool {
        self.0.has_more()
    }

    fn instructions(&self) -> Option<String> {
        self.0.instructions()
    }

    fn redact(&self, text: String) -> String {
        self.0.redact(text)
    }
}
