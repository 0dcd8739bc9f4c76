//! Keeps the callers' side of the books, and compares it with the machine, its events and its store.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::machine::Machine;
use crate::machine::ledger::late_id;
use crate::store::Change;
use crate::vocabulary::{CallAnswer, Disposition, Event, Message, QueueState, ToolCall};

#[derive(Default)]
pub struct Audit {
    accepted: HashMap<String, Disposition>,
    handed_back: Vec<String>,
    announced: Vec<String>,
    stored: Vec<String>,
    changes_seen: usize,
    /// What the last `queue_update` showed, and the calls that were announced as waiting. Unknown after a crash.
    shown: Option<QueueState>,
    waiting: Option<BTreeSet<String>>,
    /// How many runs, turns, messages, calls and compactions have started and not ended.
    open: [i32; 5],
    started: HashSet<String>,
    approved: HashSet<String>,
    ran: HashSet<String>,
    /// The calls that have a result in the transcript, and the ids of the notices that entered and that are owed.
    answered: HashSet<String>,
    notices: HashSet<String>,
    notices_owed: HashSet<String>,
}

impl Audit {
    pub fn accepted(&mut self, id: String, disposition: Disposition) {
        assert_eq!(*self.accepted.entry(id).or_insert(disposition), disposition, "a resend gets the first answer");
    }

    pub fn first_answer(&self, id: &str) -> Option<Disposition> {
        self.accepted.get(id).copied()
    }

    pub fn handed_back(&mut self, text: &str) {
        self.handed_back.push(text.trim_end_matches(" edited").into());
    }

    /// Its sender gave up on it, so it counts as never sent.
    pub fn cancelled(&mut self, id: &str) {
        self.accepted.remove(id);
    }

    pub fn ran(&mut self, call: &ToolCall) {
        assert!(self.started.contains(&call.id), "a call's start is stored before it runs");
        assert!(self.ran.insert(call.id.clone()) || call.name == "idempotent", "no other call runs twice");
        assert!(call.name != "gated" || self.approved.contains(&call.id), "no call runs without its approval");
        assert!(!["external", "missing"].contains(&&*call.name), "only our own tools run");
    }

    /// The machine is a new one. What it did in opening has no listener.
    pub fn reopened(&mut self, machine: &mut Machine) {
        machine.events.clear();
        (self.shown, self.waiting, self.open) = (None, None, [0; 5]);
    }

    pub fn totals(&self) -> [usize; 4] {
        [self.announced.len(), self.handed_back.len(), self.approved.len(), self.notices_owed.len()]
    }

    pub fn check_finished(&self) {
        assert!(self.notices_owed.is_subset(&self.notices), "each detached call's result has entered");
    }

    pub fn check(&mut self, machine: &mut Machine, changes: &[Change]) {
        machine.events.drain(..).for_each(|event| self.hear(event));
        changes[std::mem::replace(&mut self.changes_seen, changes.len())..].iter().for_each(|change| self.read(change));
        assert_eq!(self.announced, self.stored, "listeners hear of exactly the deliveries that were written");

        let pending: BTreeSet<_> = machine.pending_calls().into_iter().map(|call| call.tool_call_id).collect();
        assert_eq!(
            *self.waiting.get_or_insert_with(|| pending.clone()),
            pending,
            "every change of the waits is announced"
        );
        let queue = machine.ledger.queues.state();
        assert_eq!(*self.shown.get_or_insert_with(|| queue.clone()), queue, "every change of a queue is announced");
        let starting = machine.activities.iter().filter_map(|activity| Some(&activity.prompt.as_ref()?.id));
        let waiting = queue.steering_ids.iter().chain(&queue.follow_up_ids).chain(starting).map(|id| &**id);
        let mut fates: Vec<&str> =
            self.stored.iter().chain(&self.handed_back).map(String::as_str).chain(waiting).collect();
        let mut accepted: Vec<&str> = self.accepted.keys().map(String::as_str).collect();
        fates.sort_unstable();
        accepted.sort_unstable();
        assert_eq!(fates, accepted, "each accepted message has one fate");
    }

    fn read(&mut self, change: &Change) {
        match change {
            Change::Append { message, .. } => match &**message {
                Message::ToolResult(result) => {
                    assert!(self.answered.insert(result.tool_call_id.clone()), "a call has one result")
                }
                Message::Custom(notice) => {
                    assert!(self.notices.insert(notice.id.clone().unwrap()), "a notice enters once")
                }
                _ => self.stored.extend(user_id(message)),
            },
            Change::Start { id, .. } => _ = self.started.insert(id.clone()),
            Change::Answer { id, answer: CallAnswer::Approve { .. } } => _ = self.approved.insert(id.clone()),
            Change::Detach { message } => {
                let Message::ToolResult(interim) = &**message else { panic!("an interim result is a result") };
                self.notices_owed.insert(late_id(&interim.tool_call_id));
            }
            _ => {}
        }
    }

    fn hear(&mut self, event: Event) {
        let (kind, step) = match event {
            Event::AgentStart => (0, 1),
            Event::AgentEnd { .. } => (0, -1),
            Event::TurnStart => (1, 1),
            Event::TurnEnd { .. } => (1, -1),
            Event::MessageStart { .. } => (2, 1),
            Event::MessageEnd { message } => {
                self.announced.extend(user_id(&message));
                (2, -1)
            }
            Event::ToolExecutionStart { .. } => (3, 1),
            Event::ToolExecutionEnd { .. } => (3, -1),
            Event::CompactionStart { .. } => (4, 1),
            Event::CompactionEnd { .. } => (4, -1),
            Event::QueueUpdate(queue) => return self.shown = Some(queue),
            Event::ToolCallWaiting(call) => {
                return self.waiting.iter_mut().for_each(|ids| assert!(ids.insert(call.tool_call_id.clone())));
            }
            Event::ToolCallResolved { tool_call_id } => {
                return self.waiting.iter_mut().for_each(|ids| assert!(ids.remove(&tool_call_id)));
            }
            Event::AgentSettled { .. } => return assert_eq!(self.open, [0; 5], "every start has met its end"),
            _ => return,
        };
        self.open[kind] += step;
        assert!(self.open[kind] >= 0, "no end comes without its start");
    }
}

fn user_id(message: &Message) -> Option<String> {
    message.id().filter(|_| matches!(message, Message::User(_))).map(Into::into)
}
