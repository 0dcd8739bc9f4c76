//! What the outbox carries to the host.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::supervisor::SupervisorEvent;
use crate::telemetry::SpanStep;
use crate::vocabulary::{AssistantMessageEvent, Error, Event, Message, Outcome, json};

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Item {
    /// Each event goes to each of the listeners before the next event does.
    Events {
        listeners: Vec<u64>,
        events: Vec<Notification>,
        /// The context of the caller whose prompt they belong to.
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<u64>,
    },
    /// Run that function with `input`, and reply.
    Request {
        request: u64,
        callback: u64,
        input: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        tool_call_id: Option<String>,
        /// For a tool, its session's.
        #[serde(skip_serializing_if = "Option::is_none")]
        session_id: Option<String>,
        /// For a tool of a stored session, unless it is empty.
        #[serde(skip_serializing_if = "Option::is_none")]
        metadata: Option<Value>,
        /// The span to run it within.
        #[serde(skip_serializing_if = "Option::is_none")]
        span: Option<u64>,
        /// The context to run it in.
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<u64>,
        /// A tool is not to run, but to answer with the values that it makes of these arguments.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        prepare: bool,
    },
    /// Only while a host is instrumented.
    Span {
        span: u64,
        /// The context that the span starts in.
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<u64>,
        step: SpanStep,
    },
    /// That function may send again.
    Writable {
        request: u64,
    },
    Cancel {
        request: u64,
    },
    /// The end of a wait. With an error, `value` is null.
    Done {
        ticket: u64,
        value: Payload,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
    },
    Readable {
        target: u64,
    },
    /// The core will not name these functions or origins again. A call that was left behind may still be running.
    Release {
        callbacks: Vec<u64>,
    },
}

/// What a wait gives. An outcome shares its messages with the session, where its JSON would copy them.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Payload {
    Data(Value),
    Outcome(Box<Outcome>),
}

impl Default for Payload {
    fn default() -> Self {
        Self::Data(Value::Null)
    }
}

impl From<Payload> for Value {
    fn from(payload: Payload) -> Self {
        match payload {
            Payload::Data(data) => data,
            Payload::Outcome(outcome) => json::to_value(outcome),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Notification {
    Session(Arc<Event>),
    Supervisor(Arc<SupervisorEvent>),
}

pub(super) enum Queued {
    Event {
        listener: u64,
        event: Notification,
        origin: Option<u64>,
    },
    Item(Box<Item>),
    Release(u64),
    /// Only there to cause a wake, after which the host asks again whether the bridge is busy.
    Nudge,
}

impl Notification {
    /// Whether it tells of a reply that is on its way, and so is followed by more.
    pub(super) fn can_wait(&self) -> bool {
        use AssistantMessageEvent::{TextEnd, ThinkingEnd, ToolcallEnd};
        let Self::Session(event) = self else { return false };
        match &**event {
            Event::MessageUpdate { assistant_message_event: update, .. } => {
                !matches!(update, TextEnd { .. } | ThinkingEnd { .. } | ToolcallEnd { .. })
            }
            Event::MessageEnd { message } => matches!(**message, Message::User(_)),
            event => matches!(event, Event::TurnStart | Event::MessageStart { .. }),
        }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Session(one), Self::Session(other)) => Arc::ptr_eq(one, other),
            (Self::Supervisor(one), Self::Supervisor(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

/// Groups a batch so that an event is converted once, however many listeners it has.
pub(super) fn gather(batch: Vec<Queued>) -> Vec<Item> {
    let (mut items, mut audience) = (Vec::new(), Vec::new());
    let mut batch = batch.into_iter().peekable();
    while let Some(queued) = batch.next() {
        match queued {
            Queued::Nudge => {}
            Queued::Item(item) => items.push(*item),
            Queued::Release(callback) => match items.last_mut() {
                Some(Item::Release { callbacks }) => callbacks.push(callback),
                _ => items.push(Item::Release { callbacks: vec![callback] }),
            },
            Queued::Event { listener, event, origin } => {
                audience.clear();
                audience.push(listener);
                let same = |next: &Queued| matches!(next, Queued::Event { event: other, .. } if other.is(&event));
                while let Some(Queued::Event { listener, .. }) = batch.next_if(same) {
                    audience.push(listener);
                }
                match items.last_mut() {
                    Some(Item::Events { listeners, events, origin: own })
                        if *listeners == audience && *own == origin =>
                    {
                        events.push(event);
                    }
                    _ => items.push(Item::Events { listeners: audience.clone(), events: vec![event], origin }),
                }
            }
        }
    }
    items
}
