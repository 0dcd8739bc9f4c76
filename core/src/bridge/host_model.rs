//! A model that a host function implements: it is given the request, and sends deltas until it replies.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::{MaybeDone, maybe_done};
use futures_util::{FutureExt, StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::callback::{Callback, Context};
use crate::model::{Delta, Deltas, Failure, Memo, Model, ModelInfo, Request, Stop, classify};
use crate::vocabulary::{Error, ErrorCode, Usage, json};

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
    /// With a `name` it opens a call; without one, `arguments` extends the call of that `index`, or else the last.
    ToolCall {
        index: Option<u64>,
        id: Option<String>,
        name: Option<String>,
        /// An object, or a piece of JSON text.
        #[serde(default)]
        arguments: Value,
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
    },
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ModelStop {
    Stop,
    ToolUse,
    Length,
}

pub(super) struct HostModel {
    pub info: ModelInfo,
    pub function: Arc<dyn Callback>,
}

#[derive(Default)]
struct Reader {
    /// The host's index of each call so far.
    calls: Vec<Option<u64>>,
    stop: Option<Stop>,
}

impl Model for HostModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn stream(&self, request: &Request, _: &mut Memo) -> Deltas {
        let (sender, mut sent) = mpsc::unbounded_channel();
        let context = Context::new(request.session_serial, CancellationToken::new());
        let context = context.with_progress(move |value| drop(sender.send(value)));
        let mut ended = maybe_done(self.function.call(json::to_value(request), context));
        let values = stream::poll_fn(move |context| {
            // The end is looked at first: all that was sent before it is then in the channel.
            let has_ended = matches!(ended, MaybeDone::Gone) || ended.poll_unpin(context).is_ready();
            match sent.poll_recv(context) {
                Poll::Ready(Some(value)) => Poll::Ready(Some(Ok(value))),
                _ if has_ended && sent.is_empty() => Poll::Ready(Pin::new(&mut ended).take_output().map(Err)),
                _ => Poll::Pending,
            }
        });
        let mut reader = Reader::default();
        values
            .flat_map(move |value| {
                let deltas = match value {
                    Ok(value) => reader.read(value),
                    Err(Ok(_)) => Ok(vec![Delta::Stop(reader.stop.unwrap_or(Stop::Done))]),
                    Err(Err(thrown)) => Err(Error::new(ErrorCode::Provider, thrown).into()),
                };
                stream::iter(
                    deltas.map_or_else(|failure| vec![Err(failure)], |deltas| deltas.into_iter().map(Ok).collect()),
                )
            })
            .boxed()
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
            ModelDelta::ToolCall { index, id, name, arguments } => {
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
                opened.into_iter().chain([Delta::Arguments { call, text }]).collect()
            }
            ModelDelta::Usage { input, output, cache_read, cache_write } => {
                let [input, output, read, write] =
                    [input, output, cache_read, cache_write].map(Option::unwrap_or_default);
                vec![Delta::Usage(Usage::new(input, output, read, write))]
            }
            ModelDelta::Stop { reason } => {
                self.stop = Some(if matches!(reason, ModelStop::Length) { Stop::Length } else { Stop::Done });
                Vec::new()
            }
            ModelDelta::Error { message, status } => return Err(classify(status, &message)),
        })
    }
}
