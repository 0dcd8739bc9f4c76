//! Reading an event stream.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::StreamExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::bridge::Bridge;
use crate::bridge::item::Item;
use crate::bridge::link::HostLink;
use crate::bridge::objects::Events;
use crate::protocol::Reply;
use crate::vocabulary::{Result, size};

const READ_BYTES: usize = 256 * 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(tag = "type")]
pub enum OnEvents {
    /// → some events, or null at the end. After an empty list, a `readable` item says when to read again.
    Read {},
}

impl Bridge {
    pub(super) fn read(&self, target: u64, events: &Mutex<Events>) -> Result<Reply> {
        struct Readable(Arc<HostLink>, u64);
        impl Wake for Readable {
            fn wake(self: Arc<Self>) {
                self.0.mention(Item::Readable { target: self.1 });
            }
        }

        let waker = Waker::from(Arc::new(Readable(self.link.clone(), target)));
        let (mut events, mut batch, mut bytes) = (events.lock(), Vec::new(), 0);
        while bytes < READ_BYTES {
            match events.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(event)) => batch.push(event.inspect(|event| bytes += size::event_bytes(event))?),
                Poll::Ready(None) if batch.is_empty() => return Ok(Reply::now(())),
                _ => break,
            }
        }
        Ok(Reply::now(batch))
    }
}
