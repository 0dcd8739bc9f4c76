//! What the two HTTP APIs share: the connection, the event stream and the request body.

mod body;
mod client;
mod decoder;
mod exchange;
mod names;
mod reading;
mod sse;

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::{StreamExt, TryFutureExt};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

pub(super) use body::{Context, Json, visible};
pub(crate) use client::redirecting_client_for;
pub use client::trust_certificates_in;
pub(super) use decoder::{Decoder, decode, parse_event, unreadable};
pub(super) use names::{StableHash, call_id, call_name};
pub(super) use sse::too_large;

use self::body::Body;
use self::reading::Reading;
use super::target::Target;
use super::{Delta, Deltas, Failure, Memo, Model, ModelInfo, Request};
use crate::callback;
use crate::vocabulary::{AssistantMessage, Message};

/// How one API spells a request.
pub(super) trait Dialect: 'static {
    type Parser: Parser;

    /// Writes the body from its first byte to the inside of its list of messages.
    fn open(json: &mut Json, context: &Context);

    fn assistant(json: &mut Json, reply: &AssistantMessage, context: &Context);

    /// Writes the tool results and user messages that lie between two replies.
    fn inputs(json: &mut Json, messages: &[Arc<Message>], context: &Context);

    /// The fields that follow the messages.
    fn settings(context: &Context) -> Map<String, Value>;

    /// Identifies the prompt, if the API binds signatures to it.
    fn signature_scope(_: &Target, _: &Request) -> String {
        String::new()
    }

    /// What to insert into the output of `inputs` to cache the prompt up to there, and how far from its end.
    fn cache_mark(_: &Target) -> Option<(&'static str, usize)> {
        None
    }
}

/// Turns one API's events into deltas.
pub(super) trait Parser: Send + Unpin + 'static {
    /// `limit` caps the bytes that it holds back.
    fn new(signature_scope: String, limit: usize) -> Self;

    fn event(&mut self, name: &[u8], data: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure>;

    /// Reads the reply of a server that did not stream.
    fn whole(&mut self, body: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure>;

    fn progress(&self) -> Progress;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Progress {
    #[default]
    Streaming,
    /// The stop reason has come, and usage may follow.
    Stopped,
    /// The end marker has come.
    Ended,
}

impl Progress {
    /// Takes the end marker, which is no substitute for a stop reason.
    pub fn end(&mut self) -> Result<(), Failure> {
        if *self == Self::Streaming {
            return Err(Failure::ended_early());
        }
        *self = Self::Ended;
        Ok(())
    }
}

pub(super) struct Adapter<D> {
    target: Arc<Target>,
    dialect: PhantomData<fn() -> D>,
}

impl<D> Adapter<D> {
    pub fn new(target: Target) -> Self {
        Self { target: Arc::new(target), dialect: PhantomData }
    }
}

impl<D: Dialect> Model for Adapter<D> {
    fn info(&self) -> &ModelInfo {
        &self.target.info
    }

    fn redact(&self, text: String) -> String {
        self.target.credentials.secrets().redact(text)
    }

    fn has_prices(&self) -> bool {
        self.target.prices.is_some()
    }

    fn stream(&self, request: &Request, memo: &mut Memo) -> Deltas {
        let earlier = memo.take().and_then(|memo| memo.downcast::<Body>().ok());
        let body = Body::write::<D>(earlier, &self.target, request);
        let (target, bytes) = (self.target.clone(), body.bytes());
        let decoder = Decoder::<D::Parser>::new(body.signature_scope().into(), request.stream_event_bytes);
        *memo = Some(body);
        let (session, origin) = (request.session_serial, request.origin.clone());
        let reply = async move {
            let context = || callback::Context::new(session, CancellationToken::new()).with_origin(origin.clone());
            let headers =
                target.credentials.headers(context).await.map_err(|error| exchange::hidden(&target, error))?;
            let response = exchange::send(&target, &headers, bytes).await?;
            Ok(Reading::new(target, response, decoder))
        };
        reply.try_flatten_stream().boxed()
    }
}
