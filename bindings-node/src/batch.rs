//! A batch of the outbox as JSON that V8 reads quickly: keys are most of what parsing a delta costs.

use midrun::bridge::{Item, Notification};
use midrun::{AssistantMessageEvent, Event};
use serde::{Serialize, Serializer};

use crate::exact;

/// A run of events is `[listeners, events, origin]`, and a text delta among them `[contentIndex, delta]`.
pub(crate) struct Terse<'a, T: ?Sized>(pub &'a T);

#[derive(Serialize)]
struct Inexact<'a> {
    #[serde(flatten)]
    request: &'a Item,
    inexact: bool,
}

impl<T> Serialize for Terse<'_, [T]>
where
    for<'a> Terse<'a, T>: Serialize,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(Terse))
    }
}

impl Serialize for Terse<'_, Item> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Item::Events { listeners, events, origin } => {
                (listeners, Terse(&events[..]), origin.unwrap_or_default()).serialize(serializer)
            }
            request @ Item::Request { tool_call_id: Some(_), input, .. } if !exact::holds(input) => {
                Inexact { request, inexact: true }.serialize(serializer)
            }
            item => item.serialize(serializer),
        }
    }
}

impl Serialize for Terse<'_, Notification> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Notification::Session(event) = self.0
            && let Event::MessageUpdate { assistant_message_event: update, .. } = &**event
            && let AssistantMessageEvent::TextDelta { content_index, delta } = update
        {
            return (content_index, delta).serialize(serializer);
        }
        self.0.serialize(serializer)
    }
}
