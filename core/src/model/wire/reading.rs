//! A successful response, as a stream of deltas.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use reqwest::Response;
use tokio::time::Sleep;

use super::exchange::{disconnection, presentable};
use super::{Decoder, Parser, Progress};
use crate::model::Delta;
use crate::model::repair::Refusal;
use crate::model::target::Target;
use crate::runtime::watchdog;

/// How long usage and the end marker may take after the stop reason. Some servers send neither, and do not hang up.
const TRAILER_WAIT: Duration = Duration::from_secs(3);
/// How long the end of the body may take after the end marker, before the connection is given up.
const DRAIN_WAIT: Duration = Duration::from_secs(1);

type Chunks = BoxStream<'static, reqwest::Result<Bytes>>;

pub(super) struct Reading<P> {
    target: Arc<Target>,
    /// `None` once there is nothing more to read.
    chunks: Option<Chunks>,
    decoder: Decoder<P>,
    deltas: VecDeque<Delta>,
    /// Follows the deltas that came before it.
    failure: Option<Refusal>,
    trailer_wait: Option<Pin<Box<Sleep>>>,
}

impl<P: Parser> Reading<P> {
    pub fn new(target: Arc<Target>, response: Response, decoder: Decoder<P>) -> Self {
        let chunks = Some(response.bytes_stream().boxed());
        Self { target, chunks, decoder, deltas: VecDeque::new(), failure: None, trailer_wait: None }
    }

    fn accept(&mut self, chunk: Option<reqwest::Result<Bytes>>) {
        let (what, outcome) = match chunk {
            Some(Ok(bytes)) => ("failed", self.decoder.feed(&bytes, &mut self.deltas)),
            Some(Err(fault)) => ("broke off its reply", Err(disconnection(fault).into())),
            None => {
                self.chunks = None;
                ("failed", self.decoder.finish(&mut self.deltas))
            }
        };
        if let Err(Refusal { failure, causes }) = outcome {
            self.chunks = None;
            if self.decoder.progress() == Progress::Streaming {
                self.failure = Some(Refusal { failure: presentable(&self.target, what, failure), causes });
            }
        } else if self.decoder.progress() == Progress::Ended
            && let Some(chunks) = self.chunks.take()
        {
            // Only a connection whose response was read to the end goes back to the pool.
            tokio::spawn(
                chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).take_until(watchdog(DRAIN_WAIT)).count(),
            );
        }
    }
}

impl<P: Parser> Stream for Reading<P> {
    type Item = Result<Delta, Refusal>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            if let Some(mut delta) = this.deltas.pop_front() {
                if let Delta::Usage(usage) = &mut delta {
                    usage.cost = this.target.cost(usage);
                }
                return Poll::Ready(Some(Ok(delta)));
            }
            let Some(chunks) = &mut this.chunks else { return Poll::Ready(this.failure.take().map(Err)) };
            match chunks.poll_next_unpin(context) {
                Poll::Ready(chunk) => this.accept(chunk),
                Poll::Pending if this.decoder.progress() == Progress::Streaming => return Poll::Pending,
                Poll::Pending => {
                    ready!(
                        this.trailer_wait
                            .get_or_insert_with(|| Box::pin(watchdog(TRAILER_WAIT)))
                            .as_mut()
                            .poll(context)
                    );
                    this.accept(None);
                }
            }
        }
    }
}
