//! Keeps the callers' side of the books, and compares it with the machine, its events and its store.

use std::collections::HashMap;

use crate::machine::Machine;
use crate::store::Change;
use crate::vocabulary::{Disposition, Event, Message, QueueState};

#[derive(Default)]
pub struct Audit {
    accepted: HashMap<String, Disposition>,
    handed_back: Vec<String>,
    announced: Vec<String>,
    stored: Vec<String>,
    changes_seen: usize,
    /// What the last `queue_update` showed. Unknown after a crash.
    shown: Option<QueueState>,
    /// How many runs, turns, messages, calls and compactions have started and not ended.
    open: [i32; 5],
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

    pub fn crashed(&mut self) {
        (self.shown, self.open) = (None, [0; 5]);
    }

    pub fn totals(&self) -> [usize; 2] {
        [self.announced.len(), self.handed_back.len()]
    }

    pub fn check(&mut self, machine: &mut Machine, changes: &[Change]) {
        machine.events.drain(..).for_each(|event| self.hear(event));
        for change in &changes[std::mem::replace(&mut self.changes_seen, changes.len())..] {
            if let Change::Append { message, .. } = change {
                self.stored.extend(user_id(message));
            }
        }
        assert_eq!(self.announced, self.stored, "listeners hear of exactly the deliveries that were written");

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
