//! Reading an event stream.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::Bridge;
use super::item::{Item, Notification};
use super::link::HostLink;
use super::objects::Object;
use crate::runtime::check_process;
use crate::vocabulary::{Error, ErrorCode, Result, size};

const READ_BYTES: usize = 256 * 1024;

/// What follows the events of a read. The last two come with none.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Next {
    /// Read again.
    More,
    /// A `readable` item will say when to read again.
    Wait,
    End,
    Error(Error),
}

struct Readable(Arc<HostLink>, u64);

impl Wake for Readable {
    fn wake(self: Arc<Self>) {
        self.0.mention(Item::Readable { target: self.1 });
    }
}

impl Bridge {
    /// The events that the stream has at hand, as an `events` item that names no listener.
    pub fn read(&self, target: u64) -> (Item, Next) {
        let mut events = Vec::new();
        let next = self.read_into(target, &mut events).unwrap_or_else(Next::Error);
        (Item::Events { listeners: Vec::new(), events, origin: None }, next)
    }

    fn read_into(&self, target: u64, batch: &mut Vec<Notification>) -> Result<Next> {
        check_process()?;
        let Object::Events(events) = self.objects.get(target)? else {
            return Err(Error::new(ErrorCode::InvalidInput, "this object is no event stream"));
        };
        let waker = Waker::from(Arc::new(Readable(self.link.clone(), target)));
        let (mut events, mut bytes) = (events.lock(), 0);
        while bytes < READ_BYTES {
            match events.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Pending => return Ok(Next::Wait),
                Poll::Ready(Some(Ok(event))) => {
                    bytes += size::event_bytes(&event);
                    batch.push(Notification::Session(event));
                }
                Poll::Ready(last) if batch.is_empty() => return last.transpose().map(|_| Next::End),
                Poll::Ready(last) => {
                    *events = stream::iter(last).boxed();
                    break;
                }
            }
        }
        Ok(Next::More)
    }
}
