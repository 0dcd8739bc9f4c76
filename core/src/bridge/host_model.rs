//! A model that a host function implements: it is given the request, and sends deltas until it replies.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::{MaybeDone, maybe_done};
use futures_util::task::AtomicWaker;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::functions::HostFunction;
use super::requests::Purpose;
use crate::callback::{Answer, Context};
use crate::model::{Delta, Deltas, Failure, Memo, Model, ModelInfo, Prices, Request, Stop, classify};
use crate::outbox::{AnyOutbox, Outbox};
use crate::vocabulary::{Error, ErrorCode, Usage, json, size};

/// What a delta costs while it waits, besides its text.
const DELTA_BYTES: usize = 100;

/// What a model function yields. A plain string is a piece of text. Returning without `stop` is a normal stop.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum ModelDelta {
    Text {
        text: String,
    },
    Thinking {
        text: String,
    },
    /// Signs the thinking block that is open, and ends it.
    Signature {
        signature: String,
    },
    /// Signs the text block that is open, and ends it. Later requests have it in the reply's `textSignatures`.
    TextSignature {
        signature: String,
    },
    /// Ends the text or thinking block that is open, so that the next piece opens another.
    EndBlock {},
    /// With a `name` it opens a call; without one, `arguments` extends the call of that `index`, or else the last.
    ToolCall {
        index: Option<u64>,
        id: Option<String>,
        name: Option<String>,
        /// An object, or a piece of JSON text.
        #[serde(default)]
        arguments: Value,
        /// Comes back with the call in later requests.
        signature: Option<String>,
    },
    Usage {
        input: Option<u64>,
        output: Option<u64>,
        cache_read: Option<u64>,
        cache_write: Option<u64>,
    },
    Stop {
        reason: ModelStop,
    },
    /// Classified as an HTTP error with that status would be, so 429 and 503 are retried. A throw never is.
    Error {
        message: String,
        status: Option<u16>,
        /// Outranks the status.
        retryable: Option<bool>,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ModelStop {
    Stop,
    ToolUse,
    Length,
    /// The model declined to answer.
    Refused,
}

pub(super) struct HostModel {
    pub info: ModelInfo,
    pub prices: Option<Prices>,
    pub function: Arc<HostFunction>,
}

#[derive(Default)]
struct Reader {
    /// The host's index of each call so far.
    calls: Vec<Option<u64>>,
    stop: Option<Stop>,
    stopped_for_tools: bool,
    prices: Option<Prices>,
}

impl Model for HostModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn has_prices(&self) -> bool {
        self.prices.is_some()
    }

    fn stream(&self, request: &Request, _: &mut Memo) -> Deltas {
        let mut reader = Reader { prices: self.prices, ..Reader::default() };
        let read = move |piece| {
            let deltas = match piece {
                Piece::Sent(value) => reader.read(value),
                Piece::End(Ok(_)) if reader.stopped_for_tools && reader.calls.is_empty() => Err(Failure::lost_call()),
                Piece::End(Ok(_)) => Ok(vec![Delta::Stop(reader.stop.unwrap_or(Stop::Done))]),
                Piece::End(Err(thrown)) => Err(Error::new(ErrorCode::Provider, thrown).into()),
            };
            stream::iter(deltas.map_or_else(|failure| vec![Err(failure)], |all| all.into_iter().map(Ok).collect()))
        };
        self.run(request).flat_map(read).boxed()
    }
}

enum Piece {
    Sent(Value),
    End(Answer),
}

/// What the function has sent and the session has not read. Dropping it lets go of a sender that waits for room.
struct Unread(Arc<Outbox<Value>>);

impl Drop for Unread {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl HostModel {
    fn run(&self, request: &Request) -> impl Stream<Item = Piece> + use<> {
        let waker = Arc::new(AtomicWaker::new());
        let woken = waker.clone();
        let unread = Unread(Arc::new(Outbox::new(move || woken.wake())));
        let backlog = unread.0.clone();
        let context = Context::new(request.session_serial, CancellationToken::new());
        let context = context.with_origin(request.origin.clone()).with_progress(move |value| {
            let bytes = DELTA_BYTES + size::value_bytes(&value);
            backlog.push(value, bytes);
            backlog.flush();
        });
        let purpose = Purpose::Stream(unread.0.clone());
        let mut ended = maybe_done(self.function.request(purpose, json::to_value(request), context));
        let batches = stream::poll_fn(move |context| {
            // The end is looked at first: all that was sent before it is then in the outbox.
            let has_ended = matches!(ended, MaybeDone::Gone) || ended.poll_unpin(context).is_ready();
            waker.register(context.waker());
            let batch = unread.0.take();
            unread.0.finish();
            match batch.is_empty() {
                false => Poll::Ready(Some(batch.into_iter().map(Piece::Sent).collect())),
                true if has_ended => Poll::Ready(Pin::new(&mut ended).take_output().map(|end| vec![Piece::End(end)])),
                true => Poll::Pending,
            }
        });
        batches.flat_map(stream::iter)
    }
}

impl Reader {
    fn read(&mut self, value: Value) -> Result<Vec<Delta>, Failure> {
        let bad = |why: &dyn std::fmt::Display| {
            Error::new(ErrorCode::Provider, format!("the model function yielded a bad delta: {why}"))
        };
        let delta = match value {
            Value::String(text) => ModelDelta::Text { text },
            value => ModelDelta::deserialize(value).map_err(|why| bad(&why))?,
        };
        Ok(match delta {
            ModelDelta::Text { text } => vec![Delta::Text(text)],
            ModelDelta::Thinking { text } => vec![Delta::Thinking(text)],
            ModelDelta::Signature { signature } => vec![Delta::Signature(signature), Delta::EndBlock],
            ModelDelta::TextSignature { signature } => vec![Delta::TextSignature(signature), Delta::EndBlock],
            ModelDelta::EndBlock {} => vec![Delta::EndBlock],
            ModelDelta::ToolCall { index, id, name, arguments, signature } => {
                let opened =
                    name.filter(|name| !name.is_empty()).map(|name| Delta::Call { id: id.unwrap_or_default(), name });
                self.calls.extend(opened.is_some().then_some(index));
                let call = self.calls.iter().rposition(|&own| index.is_none() || own == index);
                let call = call.ok_or_else(|| bad(&"the first piece of a call needs its name"))?;
                let text = match arguments {
                    Value::Null => String::new(),
                    Value::String(text) => text,
                    whole => whole.to_string(),
                };
                let signed = signature.map(|signature| Delta::CallSignature { call, signature });
                opened.into_iter().chain([Delta::Arguments { call, text }]).chain(signed).collect()
            }
            ModelDelta::Usage { input, output, cache_read, cache_write } => {
                let [input, output, read, write] =
                    [input, output, cache_read, cache_write].map(Option::unwrap_or_default);
                let usage = Usage::new(input, output, read, write);
                vec![Delta::Usage(Usage { cost: self.prices.unwrap_or_default().of(&usage), ..usage })]
            }
            ModelDelta::Stop { reason: ModelStop::Refused } => {
                return Err(Error::new(ErrorCode::Refused, "the model declined to answer").into());
            }
            ModelDelta::Stop { reason } => {
                self.stopped_for_tools = matches!(reason, ModelStop::ToolUse);
                self.stop = Some(if matches!(reason, ModelStop::Length) { Stop::Length } else { Stop::Done });
                Vec::new()
            }
            ModelDelta::Error { message, status, retryable } => {
                let failure = classify(status, &message);
                return Err(Failure { transient: retryable.unwrap_or(failure.transient), ..failure });
            }
        })
    }
}
