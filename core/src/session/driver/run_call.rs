//! Runs a call that was cleared. Whatever goes wrong with it becomes its result.

use std::time::Instant;

use futures_util::FutureExt;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::Driver;
use crate::callback::{ABORTED, Context};
use crate::machine::CallReport;
use crate::session::Backpressure;
use crate::session::hooks::{Hook, ToolResultEvent, ToolResultPatch};
use crate::store::Reliance;
use crate::vocabulary::{CallAnswer, ToolCall, ToolOutput};

impl Driver<'_> {
    pub(super) async fn run_call(
        &self,
        call: &ToolCall,
        input: Map<String, Value>,
        approved: bool,
        cancel: &CancellationToken,
    ) -> CallReport {
        let tool = match self.tool_of(call) {
            Ok(tool) => tool,
            Err(report) => return report,
        };
        let ready = cancel.run_until_cancelled(async {
            self.flush(if approved { Reliance::AnsweredToolStart } else { Reliance::ToolStart }).await?;
            self.catch_up_before(&*tool.run).await;
            Ok(())
        });
        match ready.await {
            Some(Ok(())) => {}
            Some(Err(error)) => return CallReport::Failed(error),
            None => return CallReport::not_run(ABORTED),
        }
        let context = self.call_context(&call.id, cancel);
        let (scope, began) = (context.scope().clone(), Instant::now());
        let mut duration = None;
        let work = async {
            let answer = tool.run.call(call.arguments.clone().into(), context).await;
            duration = Some(began.elapsed());
            match answer {
                Err(why) if why == ABORTED => Some(Err(why)),
                _ if scope.is_suspended() && !cancel.is_cancelled() => None,
                Ok(value) => Some(self.review(call, &input, ToolOutput::from_value(value), cancel).await),
                Err(why) => Some(self.review(call, &input, ToolOutput::error(self.redact(why)), cancel).await),
            }
        };
        let Some(output) = self.within_grace(cancel, work, Some(Err(ABORTED.into()))).await else {
            return CallReport::Suspended;
        };
        let duration_ms = Some(duration.unwrap_or_else(|| began.elapsed()).as_millis() as u64);
        CallReport::Ended {
            output: output.unwrap_or_else(ToolOutput::error),
            invalid: scope.has_refused_arguments(),
            duration_ms,
        }
    }

    pub(super) async fn review_answer(
        &self,
        call: &ToolCall,
        answer: CallAnswer,
        cancel: &CancellationToken,
    ) -> CallReport {
        let output = match answer {
            CallAnswer::Result(result) => ToolOutput::from_value(result),
            CallAnswer::Error(why) => ToolOutput::error(self.redact(why)),
            CallAnswer::Approve { .. } | CallAnswer::Deny { .. } => unreachable!("an approval is no result"),
        };
        let output =
            self.within_grace(cancel, self.review(call, &call.arguments, output, cancel), Err(ABORTED.into())).await;
        CallReport::Ended { output: output.unwrap_or_else(ToolOutput::error), invalid: false, duration_ms: None }
    }

    /// Leaves the work behind, and gives `otherwise`, once the grace time after a cancellation is up.
    async fn within_grace<T>(&self, cancel: &CancellationToken, work: impl Future<Output = T>, otherwise: T) -> T {
        tokio::select! {
            biased;
            ended = work => ended,
            () = self.session.grace_after(cancel) => otherwise,
        }
    }

    fn call_context(&self, id: &str, cancel: &CancellationToken) -> Context {
        let [for_start, for_progress] = [(); 2].map(|()| (self.session.downgrade(), id.to_owned()));
        let (session, signal) = (self.session.downgrade(), self.signal.clone());
        let may_begin = move || {
            let (session, id) = &for_start;
            session.upgrade().is_some_and(|session| session.0.state.lock().machine.begin_call(id))
        };
        let progress = move |partial| {
            let ((session, id), output) = (&for_progress, ToolOutput::from_value(partial));
            session.upgrade().inspect(|session| session.step(|state| state.machine.update_call(id, output)));
        };
        let room = move || {
            let (session, signal) = (session.upgrade()?, signal.clone());
            let is_full = session.read(|state| state.subscribers.any_full());
            is_full.then(|| async move { session.catch_up(Backpressure::holds_stream, &signal).await }.boxed())
        };
        let context = self.context(cancel).for_call(id).of_session(self.session.identity());
        context.with_start(may_begin).with_progress(progress).with_room(room)
    }

    /// A result that a `tool_result` handler has not passed is never shown: the handler may be there to redact it.
    async fn review(
        &self,
        call: &ToolCall,
        input: &Map<String, Value>,
        mut output: ToolOutput,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        // A result that came in spite of a cancellation has the rest of the grace time to be passed.
        let cancel = if cancel.is_cancelled() { &CancellationToken::new() } else { cancel };
        for handler in self.handlers_for(Hook::ToolResult, call) {
            let ToolOutput { content, details, is_error, .. } = output.clone();
            let (tool_call_id, tool_name, input, agent_id) =
                (call.id.clone(), call.name.clone(), input.clone(), self.agent_id());
            let event = ToolResultEvent { tool_call_id, tool_name, input, content, details, is_error, agent_id };
            let answer = self.ask(&handler, Hook::ToolResult.event(event), cancel).await.ok_or(ABORTED)?;
            output = ToolResultPatch::from_answer(answer.map_err(|why| self.redact(why))?).apply(output);
        }
        self.session.limits().check_result(&output).map(|()| output)
    }
}
