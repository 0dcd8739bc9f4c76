//! Events as a stream, with a buffer of its own so that its reader never holds up the loop.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{Backpressure, Session, Subscriber, Subscription};
use crate::outbox::AnyOutbox;
use crate::vocabulary::{Error, ErrorCode, Event, Origin, Result};

/// Ends when the session is closed, or with the error `lagged`. Dropping it unsubscribes.
pub struct EventStream {
    buffer: Arc<Buffer>,
    subscription: Option<Subscription>,
}

#[derive(Default)]
struct Buffer(Mutex<Buffered>);

#[derive(Default)]
struct Buffered {
    events: VecDeque<(Arc<Event>, usize)>,
    bytes: usize,
    lagged: Option<Error>,
    ended: bool,
    reader: Option<Waker>,
}

/// The session's end of the buffer.
struct Writer {
    buffer: Arc<Buffer>,
    limit: usize,
}

impl Session {
    /// Every event from this call on.
    pub fn events(&self) -> Result<EventStream> {
        self.stream_events(false)
    }

    /// As [`Self::events`], starting with a `snapshot` event.
    pub fn events_with_snapshot(&self) -> Result<EventStream> {
        self.stream_events(true)
    }

    pub(crate) fn stream_events(&self, snapshot: bool) -> Result<EventStream> {
        let buffer = Arc::<Buffer>::default();
        let limit = self.read(|state| state.machine.policy.limits.event_buffer_bytes);
        let writer = Writer { buffer: buffer.clone(), limit };
        let push = Box::new(move |event: &Arc<Event>, bytes, _: Option<&Origin>| writer.push(event, bytes));
        let subscription = self.add_subscriber(
            Subscriber { push, backlog: buffer.clone(), backpressure: Backpressure::Free },
            snapshot,
            Arc::default(),
        )?;
        Ok(EventStream { buffer, subscription: Some(subscription) })
    }
}

impl Writer {
    fn push(&self, event: &Arc<Event>, bytes: usize) {
        let mut buffered = self.buffer.0.lock();
        if buffered.ended {
        } else if buffered.bytes > self.limit {
            let why = format!("the reader fell over {} bytes behind (limits.eventBufferBytes)", self.limit);
            let (lagged, reader) = (Some(Error::new(ErrorCode::Lagged, why)), buffered.reader.take());
            *buffered = Buffered { lagged, ended: true, reader, ..Buffered::default() };
        } else {
            buffered.events.push_back((event.clone(), bytes));
            buffered.bytes += bytes;
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.buffer.0.lock().ended = true;
        self.buffer.flush();
    }
}

impl AnyOutbox for Buffer {
    fn flush(&self) {
        let mut buffered = self.0.lock();
        let has_news = buffered.ended || !buffered.events.is_empty();
        let reader = buffered.reader.take_if(|_| has_news);
        drop(buffered);
        reader.into_iter().for_each(Waker::wake);
    }

    fn is_full(&self) -> bool {
        false
    }

    fn caught_up(self: Arc<Self>) -> Option<BoxFuture<'static, ()>> {
        None
    }
}

impl Stream for EventStream {
    type Item = Result<Arc<Event>>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut buffered = self.buffer.0.lock();
        if let Some((event, bytes)) = buffered.events.pop_front() {
            buffered.bytes -= bytes;
            Poll::Ready(Some(Ok(event)))
        } else if buffered.ended {
            Poll::Ready(buffered.lagged.take().map(Err))
        } else {
            buffered.reader = Some(context.waker().clone());
            Poll::Pending
        }
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        self.subscription.take().into_iter().for_each(Subscription::unsubscribe);
    }
}
