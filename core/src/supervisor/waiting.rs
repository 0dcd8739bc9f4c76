//! A child's calls that wait: who is shown them, their answers, and the ancestors' calls that wait in turn.

use super::entry::Entry;
use super::record::AgentStatus;
use super::roster::Roster;
use crate::machine::check_answer;
use crate::store::ChildCall;
use crate::vocabulary::{CallAnswer, Error, ErrorCode, Limits, Origin, PendingCall, Result};

impl Roster {
    /// Takes the agent's waiting calls from its session.
    pub fn read_waits(&mut self, number: u64) {
        let Entry { record, invocation, live: Some(live), shelved: false, .. } = self.entry(number) else { return };
        let mut waits = live.session.pending_calls();
        let is_answered = |call: &PendingCall| invocation.answers.iter().any(|(id, _)| *id == call.tool_call_id);
        waits.retain(|call| {
            call.agent_id.is_none() && !is_answered(call) && invocation.task.is_none() && !invocation.stopped
        });
        waits.iter_mut().for_each(|call| call.agent_id = Some(record.id.clone()));
        if self.set_waits(number, waits) {
            self.save(number).ok();
        }
    }

    /// Shows the agent's waiting calls in its own record and to all its ancestors. False if they are as they were.
    pub fn set_waits(&mut self, number: u64, waits: Vec<PendingCall>) -> bool {
        let invocation = &mut self.entry(number).invocation;
        let have_changed = std::mem::replace(&mut invocation.waits, waits) != invocation.waits;
        if have_changed {
            self.line_of(number).into_iter().for_each(|above| self.show_calls(above));
        }
        have_changed
    }

    pub fn show_calls(&mut self, number: u64) {
        let below = self.calls_below(number);
        if let Some(Entry { record, invocation, .. }) = self.agents.get_mut(&number) {
            record.pending_calls =
                invocation.waits.iter().chain(below.iter().map(|below| &below.call)).cloned().collect();
        }
        self.lineage_of(number).into_iter().for_each(|lineage| lineage.show_calls(below.clone()));
    }

    fn calls_below(&self, parent: u64) -> Vec<ChildCall> {
        let calls_of = |child| {
            let invocation = &self.agents[&child].invocation;
            let via = invocation.call.clone().filter(|_| invocation.foreground && self.active.contains(&child));
            let own = invocation.waits.iter().map(|call| ChildCall { call: call.clone(), via: via.clone() });
            let deeper = self.calls_below(child).into_iter();
            own.chain(deeper.map(|deeper| ChildCall { via: deeper.via.and(via.clone()), ..deeper })).collect::<Vec<_>>()
        };
        self.children_of(parent).flat_map(calls_of).collect()
    }

    /// Answers a call of that agent, or of any agent below that one or that conversation. The first answer wins.
    pub fn resolve(
        &mut self,
        from: u64,
        id: &str,
        answer: CallAnswer,
        origin: Option<Origin>,
        limits: &Limits,
    ) -> Result<()> {
        self.check_open()?;
        self.wake_family(from, origin.clone())?;
        let kind_in = |number| {
            let call = self.agents.get(&number)?.invocation.waits.iter().find(|call| call.tool_call_id == id)?;
            Some((number, call.kind))
        };
        let Some((number, kind)) = [from].into_iter().chain(self.descendants(from)).find_map(kind_in) else {
            let why = "it was answered or refused, or never waited";
            return Err(Error::new(ErrorCode::NotWaiting, format!("the call {id:.64} is not waiting: {why}")));
        };
        check_answer(id, kind, &answer, limits)?;
        let Entry { invocation, live, .. } = self.entry(number);
        invocation.origin = invocation.origin.take().or(origin);
        let earlier = invocation.waits.clone();
        match live.as_ref().filter(|_| invocation.working) {
            Some(live) => {
                live.session.with_origin(invocation.origin.clone()).resolve_call(id, answer).disposition()?;
                invocation.stirred = true;
            }
            None => invocation.answers.push((id.into(), answer)),
        }
        self.set_waits(number, earlier.iter().filter(|call| call.tool_call_id != id).cloned().collect());
        self.nudge(number);
        self.save(number)
    }

    /// Gives the session of an agent that is at work the answers that came for it, and its calls their children back.
    pub fn deliver(&mut self, number: u64) {
        let Entry { invocation, live: Some(live), .. } = self.entry(number) else { return };
        if !invocation.working || invocation.answers.is_empty() && invocation.rejoins.is_empty() {
            return;
        }
        // One that fails was taken before a crash, or its call has been refused since.
        let session = live.session.with_origin(invocation.origin.clone());
        invocation.answers.drain(..).for_each(|(id, answer)| drop(session.resolve_call(&id, answer)));
        invocation.rejoins.drain(..).for_each(|id| drop(session.rejoin_call(&id)));
        invocation.stirred = true;
        self.save(number).ok();
    }

    /// Once the agent no longer waits, the calls that were suspended for it run again.
    pub fn rejoin_ancestors(&mut self, number: u64) {
        let Entry { record, invocation, .. } = self.entry(number);
        if record.status == AgentStatus::Waiting {
            return;
        }
        let origin = invocation.origin.clone();
        for (depth, call) in std::mem::take(&mut invocation.suspended) {
            let Some(ancestor) = self.ancestor_at(number, depth) else { continue };
            if let Some(conversation) = self.conversations.get(&ancestor) {
                conversation.lineage.rejoin_call(&call, origin.clone()).ok();
            } else if self.active.contains(&ancestor) {
                self.entry(ancestor).invocation.rejoins.push(call);
                self.deliver(ancestor);
                self.nudge(ancestor);
                self.save(ancestor).ok();
            }
        }
    }

    /// An agent that rests is `waiting` if it needs an answer itself, or if all that it rests for do.
    pub fn follow_descendants(&mut self, number: u64) {
        let rests = |entry: &&Entry| {
            matches!(entry.record.status, AgentStatus::Running | AgentStatus::Waiting) && !entry.invocation.working
        };
        let Some(entry) = self.agents.get(&number).filter(rests).filter(|entry| !entry.shelved) else { return };
        let below: Vec<_> = self.descendants(number).into_iter().filter(|below| self.active.contains(below)).collect();
        if below.is_empty() && !entry.invocation.blocked {
            return self.launch(number);
        }
        let waits = entry.invocation.blocked
            || below.iter().all(|below| self.agents[below].record.status == AgentStatus::Waiting);
        let status = if waits { AgentStatus::Waiting } else { AgentStatus::Running };
        if std::mem::replace(&mut self.entry(number).record.status, status) != status {
            self.publish(number);
        }
    }

    /// Stops the foreground children whose calls were refused or cut off, and with that refuses what they wait for.
    pub fn stop_unawaited(&mut self, parent: u64) {
        let has_ended = self.agents.contains_key(&parent) && !self.active.contains(&parent);
        let lineage = self.lineage_of(parent);
        let is_unawaited = |child: &u64| {
            let invocation = &self.agents[child].invocation;
            let call = invocation.call.as_ref().filter(|_| invocation.foreground && self.active.contains(child));
            call.is_some_and(|call| has_ended || lineage.as_ref().is_some_and(|lineage| lineage.has_left(call)))
        };
        let unawaited: Vec<_> = self.children_of(parent).filter(is_unawaited).collect();
        for child in unawaited {
            // Its parent has been told what became of the call.
            let invocation = &mut self.entry(child).invocation;
            invocation.suspended.retain(|(_, call)| Some(call) != invocation.call.as_ref());
            invocation.read = true;
            self.stop(child);
        }
    }
}
