//! One request to the model, and its stream.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Driver;
use crate::machine::Report;
use crate::model::{Failure, Model, Request, ToolChoice};
use crate::session::{Backpressure, publish};
use crate::store::Reliance;
use crate::vocabulary::{Message, Result};

impl Driver<'_> {
    pub(super) async fn request(&self, turn: u32, cut: &CancellationToken) -> Report {
        self.catch_up(Backpressure::holds_steps).await;
        let Some(messages) = self.step(|machine| machine.request_messages()) else { return Report::Done };
        let prepared = cut.run_until_cancelled(async {
            let shaped = self.shape(turn, messages, cut).await?;
            self.flush(Reliance::Request).await.map(|()| shaped)
        });
        match prepared.await.filter(|_| !cut.is_cancelled()) {
            Some(Ok((model, request))) => Report::Streamed(self.stream(model, request, cut).await),
            Some(Err(error)) => Report::Failed(error),
            None => Report::Done,
        }
    }

    async fn stream(&self, model: Arc<dyn Model>, request: Request, cut: &CancellationToken) -> Result<(), Failure> {
        let mut memo = self.session.step_quietly(|state| {
            state.machine.begin_reply(model.info(), request.tool_choice != ToolChoice::None);
            state.recall.take_memo(&model)
        });
        let mut deltas = self.watch(&*model, request, &mut memo, cut);
        let forgotten = self.session.0.state.lock().recall.keep_memo(model, memo);
        drop(forgotten);
        while let Some(delta) = deltas.next().await? {
            // A delta decides nothing, so it needs no whole step.
            let (added, is_full) = {
                let state = &mut *self.session.0.state.lock();
                let added = state.machine.add_delta(delta);
                publish(&mut state.machine, &state.subscribers, &self.session.0.unflushed);
                (added, state.subscribers.any_full())
            };
            added?;
            if is_full {
                cut.run_until_cancelled(self.catch_up(Backpressure::holds_stream)).await;
            }
        }
        Ok(())
    }

    /// A request with the session's settings as they stand, and no tools.
    pub(super) fn plain_request(&self, messages: Arc<Vec<Arc<Message>>>) -> (Arc<dyn Model>, Request) {
        self.session.read(|state| {
            let request = Request {
                system_prompt: state.system_prompt.clone(),
                messages,
                tools: Arc::default(),
                tool_choice: ToolChoice::Auto,
                thinking_level: state.options.thinking_level,
                session_id: state.session_id.clone(),
                stream_event_bytes: state.machine.policy.limits.stream_event_bytes,
                session_serial: self.session.serial(),
                origin: self.origin.clone(),
            };
            (state.model().clone(), request)
        })
    }
}
