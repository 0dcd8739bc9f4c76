//! Every rule about admission and boundaries, as a synchronous state machine with no clock and no I/O of its own.
//!
//! A transition proposes a [`Change`], has the store write it, and only then applies it. The events of a transition
//! collect in `events`, which the session hands to its listeners before it releases the lock.

mod activity;
mod admission;
mod boundary;
mod compaction;
mod draft;
mod ledger;
mod policy;
mod queue_edits;
mod queues;
#[cfg(test)]
mod tests;
mod turn;
mod view;

use std::collections::VecDeque;
use std::sync::Arc;

pub use self::activity::AbortMode;
use self::activity::{Activity, Logged};
pub(crate) use self::activity::{Settled, Signal};
pub(crate) use self::admission::{Admitted, Route};
pub(crate) use self::boundary::Next;
pub(crate) use self::compaction::Summary;
use self::draft::Draft;
use self::ledger::Ledger;
pub(crate) use self::policy::Policy;
pub use self::policy::{CompactionOptions, RetryOptions};
pub(crate) use self::turn::Reply;
use self::view::View;
use crate::store::{Change, Store};
use crate::vocabulary::{Error, ErrorCode, Event, Message, QueueName, Result, RunningTool, ids};

pub(crate) struct Machine {
    pub ledger: Ledger,
    pub policy: Policy,
    pub store: Option<Box<dyn Store>>,
    /// The path of the store, which stays known when that has been released.
    pub file: Option<String>,
    pub events: Vec<Event>,
    /// Without listeners, `queue_update` is not worth building.
    pub watched: bool,
    view: View,
    /// The first is under way. The others are prompts that were accepted while an aborted one was ending.
    activities: VecDeque<Activity>,
    draft: Option<Draft>,
    running_tools: Vec<RunningTool>,
    calls_left: usize,
    compacting: bool,
    last_run_aborted: bool,
    gate: Gate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gate {
    Open,
    /// A new conversation begins as soon as the run has ended.
    Restarting,
    Closed,
}

impl Machine {
    /// Rebuilds a session from its changes. It starts nothing.
    pub fn new(policy: Policy, store: Option<Box<dyn Store>>, changes: impl IntoIterator<Item = Change>) -> Self {
        let mut ledger = Ledger::new(policy.limits.tool_result_bytes);
        changes.into_iter().for_each(|change| ledger.apply(change));
        let mut machine = Self {
            ledger,
            view: View::new(policy.keep_interrupted_text, policy.limits.tool_result_bytes),
            policy,
            file: store.as_ref().map(|store| store.path().to_string_lossy().into_owned()),
            store,
            events: Vec::new(),
            watched: false,
            activities: VecDeque::new(),
            draft: None,
            running_tools: Vec::new(),
            calls_left: 0,
            compacting: false,
            last_run_aborted: false,
            gate: Gate::Open,
        };
        // A full disk must not keep a file from opening: the next turn tries again.
        let _ = machine.close_open_calls();
        machine.events.clear();
        machine
    }

    /// Starts the transcript with history from elsewhere.
    pub fn import(&mut self, messages: impl IntoIterator<Item = Message>) -> Result<()> {
        for message in messages {
            self.commit(Change::Append { entry: ids::fresh(), message: Arc::new(message) })?;
        }
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        !self.activities.is_empty()
    }

    pub fn is_streaming(&self) -> bool {
        self.activities.iter().any(|activity| activity.is_agent)
    }

    pub fn is_compacting(&self) -> bool {
        self.compacting || self.activities.front().is_some_and(|activity| activity.manual.is_some())
    }

    /// Resolves when all that has been accepted so far has settled.
    pub fn settled(&self) -> Option<Settled> {
        self.activities.back().map(|activity| activity.settled.clone())
    }

    pub fn snapshot(&self) -> Event {
        Event::Snapshot {
            messages: self.ledger.messages(),
            partial: self.draft.as_ref().map(|draft| Arc::new(Message::Assistant(draft.message.clone()))),
            running_tools: self.running_tools.clone(),
            pending_calls: Vec::new(),
            queue: self.ledger.queues.state(),
            is_streaming: self.is_streaming(),
        }
    }

    pub fn check_open(&self) -> Result<()> {
        match self.gate {
            Gate::Closed => Err(Error::new(ErrorCode::Closed, "the session is closed")),
            _ => Ok(()),
        }
    }

    /// Refuses all further input, and stops the run.
    pub fn close(&mut self) {
        self.gate = Gate::Closed;
        self.abort(AbortMode::Keep);
    }

    /// Stops the run and lets no other start, until [`Self::restart`].
    pub fn begin_restart(&mut self) -> Result<()> {
        self.check_startable()?;
        self.gate = Gate::Restarting;
        self.abort(AbortMode::Keep);
        Ok(())
    }

    /// Begins an empty conversation with the same modes, and hands back what was queued.
    pub fn restart(&mut self, session_id: &str) -> Result<crate::vocabulary::Cleared> {
        self.check_open()?;
        self.gate = Gate::Open;
        let modes = [QueueName::Steering, QueueName::FollowUp]
            .map(|queue| Change::Mode { queue, mode: self.ledger.queues.mode(queue) });
        let mut store = self.store.as_ref().map(|store| store.successor(session_id)).transpose()?;
        if let Some(store) = &mut store {
            modes.iter().try_for_each(|mode| store.write(mode))?;
        }
        let cleared = self.clear_queue()?;
        let events = std::mem::take(&mut self.events);
        *self = Self { events, watched: self.watched, ..Self::new(self.policy.clone(), store, modes) };
        Ok(cleared)
    }

    fn write(&mut self, change: &Change) -> Result<()> {
        self.store.as_mut().map_or(Ok(()), |store| store.write(change))
    }

    fn commit(&mut self, change: Change) -> Result<()> {
        self.write(&change)?;
        self.ledger.apply(change);
        Ok(())
    }

    /// Adds a message to the transcript and to the log of the activity, without events.
    fn record(&mut self, message: &Arc<Message>) -> Result<()> {
        self.commit(Change::Append { entry: ids::fresh(), message: message.clone() })?;
        if let Some(activity) = self.activities.front_mut() {
            activity.log.push(Logged::Message(message.clone()));
        }
        Ok(())
    }

    fn announce(&mut self, message: Arc<Message>) {
        self.events.push(Event::MessageStart { message: message.clone() });
        self.events.push(Event::MessageEnd { message });
    }

    fn announce_queues(&mut self) {
        if self.watched {
            self.events.push(Event::QueueUpdate(self.ledger.queues.state()));
        }
    }

    fn awaits_reply(&mut self) -> bool {
        self.view.follow(&self.ledger.transcript);
        self.view.awaits_reply()
    }

    /// The activity under way. Only its driver may ask.
    fn current(&mut self) -> &mut Activity {
        self.activities.front_mut().expect("the driver runs only while there is an activity")
    }
}
