//! One request to the model, and its stream.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, Sleep};
use tokio_util::sync::WaitForCancellationFuture;

use super::Driver;
use crate::machine::Reply;
use crate::model::{Delta, Deltas, Failure, Model, Request, ToolSpec};
use crate::runtime;
use crate::session::Pace;
use crate::tool::ToolSet;
use crate::vocabulary::{ErrorCode, Message, ThinkingLevel};

/// A model's stream that ends on an abort, and fails when it makes no progress.
pub(super) struct Watched<'a> {
    deltas: Deltas,
    abort: Pin<Box<WaitForCancellationFuture<'a>>>,
    patience: Duration,
    /// Set again only when it fires, so a delta costs no timer.
    timer: Pin<Box<Sleep>>,
}

impl Watched<'_> {
    pub async fn next(&mut self) -> Result<Option<Delta>, Failure> {
        // A stream that is always ready must not starve the other sessions.
        tokio::task::coop::consume_budget().await;
        let since = Instant::now();
        loop {
            tokio::select! {
                biased;
                () = &mut self.abort => return Ok(None),
                delta = self.deltas.next() => return delta.transpose(),
                () = &mut self.timer => match self.patience.checked_sub(since.elapsed()) {
                    Some(left) => self.timer.set(runtime::sleep(left)),
                    None => {
                        let why = format!("the model sent nothing for {} ms (streamIdleTimeoutMs)", self.patience.as_millis());
                        return Err(Failure::transient(ErrorCode::Connection, why));
                    }
                },
            }
        }
    }
}

impl Driver<'_> {
    /// The tools of the coming turn.
    pub(super) fn tools(&self) -> Arc<ToolSet> {
        let (tools, output) = self.session.read(|state| (state.tools.clone(), state.machine.expected_output()));
        let with_output = output.map(|output| tools.with(&[output.tool])).transpose();
        with_output.map_err(|error| self.check(Err(error))).ok().flatten().unwrap_or(tools)
    }

    pub(super) async fn request(&self, tools: &ToolSet) -> Reply {
        self.catch_up(Pace::holds_steps).await;
        let (model, thinking_level) = self.session.read(|state| (state.model.clone(), state.thinking_level));
        let streamed = match self.step(|machine| machine.begin_reply(model.info())) {
            Some(messages) => {
                let request = self.make_request(
                    self.session.0.system_prompt.clone(),
                    messages,
                    tools.specs().clone(),
                    thinking_level,
                );
                self.stream(model, request).await
            }
            None => Ok(()),
        };
        let reply = self.step(|machine| machine.end_reply(streamed));
        self.catch_up(Pace::holds_steps).await;
        reply
    }

    async fn stream(&self, model: Arc<dyn Model>, request: Request) -> Result<(), Failure> {
        let kept = self.session.step_quietly(|state| state.memo.take());
        let mut memo = kept.filter(|(owner, _)| Arc::ptr_eq(owner, &model)).and_then(|(_, memo)| memo);
        let mut deltas = self.watch(model.stream(&request, &mut memo));
        drop(request);
        self.session.step_quietly(|state| state.memo = Some((model, memo)));
        while let Some(delta) = deltas.next().await? {
            let (added, is_full) =
                self.session.step_quietly(|state| (state.machine.add_delta(delta), state.taps.any_full()));
            added?;
            if is_full {
                self.catch_up(Pace::holds_stream).await;
            }
        }
        Ok(())
    }

    pub(super) fn make_request(
        &self,
        system_prompt: Arc<str>,
        messages: Arc<Vec<Arc<Message>>>,
        tools: Arc<[ToolSpec]>,
        thinking_level: ThinkingLevel,
    ) -> Request {
        let (session_id, limits) = self.session.read(|state| (state.session_id.clone(), state.machine.policy.limits));
        Request {
            system_prompt,
            messages,
            tools,
            tool_choice: Default::default(),
            origin: None,
            thinking_level,
            session_id,
            stream_event_bytes: limits.stream_event_bytes,
            session_serial: self.session.serial(),
        }
    }

    pub(super) fn watch(&self, deltas: Deltas) -> Watched<'_> {
        let patience = self.session.0.stream_idle_timeout;
        Watched {
            deltas,
            abort: Box::pin(self.signal.abort.cancelled()),
            patience,
            timer: Box::pin(runtime::sleep(patience)),
        }
    }
}
