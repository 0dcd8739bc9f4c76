//! A model that follows a script, for tests and demos.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, future, stream};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Delta, Deltas, Failure, Memo, Model, ModelInfo, Request, Script, ScriptedReply, ScriptedStop, Stop, classify,
};
use crate::vocabulary::{Error, ErrorCode, Usage};

/// Clones share the script and the record of requests.
#[derive(Clone)]
pub struct ScriptedModel {
    info: ModelInfo,
    shared: Arc<Shared>,
}

struct Shared {
    source: Source,
    calls_made: AtomicU64,
}

enum Source {
    List { replies: Vec<ScriptedReply>, requests: Mutex<Vec<Request>> },
    Function(Box<dyn Fn(&Request) -> ScriptedReply + Send + Sync>),
}

impl ScriptedModel {
    /// Gives these replies, one for each request.
    pub fn new(replies: impl IntoIterator<Item = impl Into<ScriptedReply>>) -> Self {
        Self::from_script(Script { replies: replies.into_iter().map(Into::into).collect(), context_window: None })
    }

    /// Plays a script, such as one that was read from JSON.
    pub fn from_script(script: Script) -> Self {
        Self::with_source(Source::List { replies: script.replies, requests: Mutex::default() }, script.context_window)
    }

    /// Computes each reply. It keeps no requests, so it suits runs of any length.
    pub fn from_fn(reply: impl Fn(&Request) -> ScriptedReply + Send + Sync + 'static) -> Self {
        Self::with_source(Source::Function(Box::new(reply)), None)
    }

    fn with_source(source: Source, context_window: Option<u64>) -> Self {
        let name = || "scripted".to_owned();
        let info = ModelInfo { id: name(), api: name(), provider: name(), context_window, ..ModelInfo::default() };
        Self { info, shared: Arc::new(Shared { source, calls_made: AtomicU64::new(0) }) }
    }

    /// Gives the model a context window, so that a session compacts at its threshold.
    pub fn with_context_window(mut self, tokens: u64) -> Self {
        self.info.context_window = Some(tokens);
        self
    }

    /// What the model has been asked, in order.
    pub fn requests(&self) -> Vec<Request> {
        match &self.shared.source {
            Source::List { requests, .. } => requests.lock().clone(),
            Source::Function(_) => Vec::new(),
        }
    }

    fn next_reply(&self, request: &Request) -> Result<ScriptedReply, Error> {
        match &self.shared.source {
            Source::Function(reply) => Ok(reply(request)),
            Source::List { replies, requests } => {
                let mut requests = requests.lock();
                requests.push(request.clone());
                replies.get(requests.len() - 1).cloned().ok_or_else(|| {
                    let (asked, written) = (requests.len(), replies.len());
                    let message = format!("the script ran out: it has no reply for request {asked}, only {written}");
                    Error::new(ErrorCode::Provider, message)
                })
            }
        }
    }

    fn pieces(&self, reply: &ScriptedReply) -> Vec<Delta> {
        let mut pieces: Vec<_> = words(&reply.thinking).map(Delta::Thinking).collect();
        pieces.extend(words(&reply.text).map(Delta::Text));
        for (index, call) in reply.tool_calls.iter().enumerate() {
            let number = self.shared.calls_made.fetch_add(1, Ordering::Relaxed) + 1;
            let id = call.id.clone().unwrap_or_else(|| format!("call_{number}"));
            let text = match &call.arguments {
                Value::Null => "{}".into(),
                Value::String(text) => text.clone(),
                arguments => arguments.to_string(),
            };
            pieces.extend([Delta::Call { id, name: call.name.clone() }, Delta::Arguments { call: index, text }]);
        }
        pieces
    }
}

impl Model for ScriptedModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn stream(&self, request: &Request, _: &mut Memo) -> Deltas {
        let reply = match self.next_reply(request) {
            Ok(reply) => reply,
            Err(error) => return stream::iter([Err(error.into())]).boxed(),
        };
        let pace_ms = reply.pace_ms;
        let pieces = stream::iter(self.pieces(&reply)).enumerate().then(move |(index, piece)| async move {
            wait(if index == 0 { 0 } else { pace_ms }).await;
            Ok(piece)
        });
        let usage = reply.usage.map(|used| Usage::new(used.input, used.output, used.cache_read, used.cache_write));
        let delay = stream::once(wait(reply.delay_ms)).filter_map(|()| future::ready(None));
        delay.chain(pieces).chain(stream::iter(usage.map(Delta::Usage).map(Ok))).chain(stream::once(end(reply))).boxed()
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ScriptedModel").finish_non_exhaustive()
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split_inclusive(char::is_whitespace).map(String::from)
}

async fn wait(milliseconds: u64) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
}

async fn end(reply: ScriptedReply) -> Result<Delta, Failure> {
    assert!(!reply.panic, "the script asked for a panic");
    if reply.hang {
        future::pending::<()>().await;
    }
    match (reply.error, reply.status, reply.stop_reason) {
        (Some(message), status, _) => Err(classify(status, &message)),
        (None, Some(status), _) => Err(classify(Some(status), &format!("the script failed with status {status}"))),
        (None, None, ScriptedStop::Stop) => Ok(Delta::Stop(Stop::Done)),
        (None, None, ScriptedStop::Length) => Ok(Delta::Stop(Stop::Length)),
    }
}
