//! Runs the calls of one reply. Whatever goes wrong with a call becomes its result.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::Value;

use super::Driver;
use crate::callback::{ABORTED, Context};
use crate::machine::Reply;
use crate::session::Pace;
use crate::session::handlers::read_answer;
use crate::session::hooks::{Hook, ToolCallEvent, ToolCallVerdict, ToolResultEvent, ToolResultPatch};
use crate::tool::{OutputSpec, Tool, ToolSet};
use crate::vocabulary::{Content, Error, Message, ToolCall, ToolOutput};

const NOT_RUN: &str = "The run ended before this call started; it was not run.";

impl Driver<'_> {
    /// Returns the results in call order.
    pub(super) async fn run_batch(&self, reply: &Reply, tools: &ToolSet) -> Vec<Arc<Message>> {
        let is_sequential = |(call, _): &(ToolCall, _)| tools.get(&call.name).is_some_and(|tool| tool.sequential);
        let width = if reply.calls.iter().any(is_sequential) { 1 } else { reply.calls.len().max(1) };
        let mut results = Vec::new();
        for calls in reply.calls.chunks(width) {
            let may_run =
                self.step(|machine| calls.iter().fold(true, |all, (call, _)| machine.begin_call(call) && all));
            let run = calls.iter().map(|(call, fault)| async move {
                let cleared = if may_run { self.clear(call, fault, tools).await } else { Err(NOT_RUN.into()) };
                let (output, duration_ms) = match cleared {
                    Ok(tool) => self.execute(tool, call).await,
                    Err(why) => (ToolOutput::error(why), None),
                };
                self.step(|machine| machine.end_call(call, output, duration_ms))
            });
            results.extend(join_all(run).await);
            self.catch_up(Pace::holds_steps).await;
        }
        results
    }

    /// Finds the tool, checks the arguments and asks the `tool_call` handlers.
    async fn clear<'a>(&self, call: &ToolCall, fault: &Option<String>, tools: &'a ToolSet) -> Result<&'a Tool, String> {
        let tool = tools.get(&call.name).ok_or_else(|| format!("There is no tool named {:.100}.", call.name))?;
        fault.clone().map_or(Ok(()), Err)?;
        tool.admit(call.arguments.clone())?;
        for handler in self.handlers_for(Hook::ToolCall, call) {
            self.catch_up_before(&*handler).await;
            let (tool_call_id, tool_name, input) = (call.id.clone(), call.name.clone(), call.arguments.clone());
            let event = Hook::ToolCall.event(ToolCallEvent { tool_call_id, tool_name, input });
            let answer = self.session.ask(&handler, event, &self.signal.abort).await.ok_or(NOT_RUN)?;
            let verdict =
                read_answer(answer).map_err(|why| format!("The call was blocked, as its check failed: {why}"))?;
            if let Some(ToolCallVerdict { block: true, reason }) = verdict {
                return Err(reason
                    .filter(|text| !text.trim().is_empty())
                    .unwrap_or_else(|| "The call was blocked.".into()));
            }
        }
        self.catch_up_before(&*tool.run).await;
        if self.signal.abort.is_cancelled() { Err(NOT_RUN.into()) } else { Ok(tool) }
    }

    async fn execute(&self, tool: &Tool, call: &ToolCall) -> (ToolOutput, Option<u64>) {
        let (session, id) = (self.session.downgrade(), call.id.clone());
        let context = self.context().for_call(&call.id).with_start(|| true).with_progress(move |partial| {
            let output = ToolOutput::from_value(partial);
            session.upgrade().inspect(|session| session.step(|state| state.machine.update_call(&id, output)));
        });
        let (session, signal) = (self.session.downgrade(), self.signal.clone());
        let context = context.with_room(move || {
            let (session, signal) = (session.upgrade()?, signal.clone());
            let is_full = session.read(|state| state.taps.any_full());
            is_full.then(|| Box::pin(async move { session.catch_up(Pace::holds_stream, &signal).await }) as _)
        });
        let began = Instant::now();
        let answer = tokio::select! {
            biased;
            answer = tool.run.call(call.arguments.clone().into(), context) => answer,
            () = self.session.grace_after(&self.signal.abort) => Err(ABORTED.into()),
        };
        let duration_ms = began.elapsed().as_millis() as u64;
        let output = answer.map_or_else(ToolOutput::error, ToolOutput::from_value);
        let output = self.review(call, output).await.and_then(|output| self.check_images(output));
        (output.unwrap_or_else(ToolOutput::error), Some(duration_ms))
    }

    /// A result that a `tool_result` handler has not passed is never shown: the handler may be there to redact it.
    async fn review(&self, call: &ToolCall, mut output: ToolOutput) -> Result<ToolOutput, String> {
        for handler in self.handlers_for(Hook::ToolResult, call) {
            let ToolOutput { content, details, is_error, .. } = output.clone();
            let (tool_call_id, tool_name, input) = (call.id.clone(), call.name.clone(), call.arguments.clone());
            let event =
                Hook::ToolResult.event(ToolResultEvent { tool_call_id, tool_name, input, content, details, is_error });
            let answer = self.session.ask(&handler, event, &self.signal.abort).await.ok_or(ABORTED)??;
            output = ToolResultPatch::from_answer(answer).apply(output);
        }
        Ok(output)
    }

    fn check_images(&self, output: ToolOutput) -> Result<ToolOutput, String> {
        let limit = self.session.limits().message_bytes;
        let bytes = |block: &Content| if let Content::Image(image) = block { image.data.len() } else { 0 };
        if output.content.iter().map(bytes).sum::<usize>() > limit {
            return Err(Error::limit("the size of the result's images", "messageBytes", limit).message);
        }
        Content::check_attachments(&output.content).map(|()| output)
    }

    /// Handing in the output is not one of the program's calls, so its handlers are not asked.
    fn handlers_for(&self, hook: Hook, call: &ToolCall) -> Vec<Arc<dyn crate::callback::Callback>> {
        let hands_in =
            call.name == OutputSpec::TOOL && self.session.read(|state| state.machine.expected_output()).is_some();
        if hands_in { Vec::new() } else { self.session.handlers().of(hook) }
    }

    fn context(&self) -> Context {
        Context::new(self.session.serial(), self.signal.abort.clone())
    }

    /// If the prompt asked for structured output, tells the machine what this turn offered.
    pub(super) async fn judge_output(&self, reply: &Reply, results: &[Arc<Message>]) {
        let Some(spec) = self.session.read(|state| state.machine.expected_output()) else { return };
        let handed_in = reply.calls.iter().zip(results).rfind(|((call, _), _)| call.name == OutputSpec::TOOL);
        let answer = match handed_in.map(|((call, _), result)| (call, &**result)) {
            Some((_, result @ Message::ToolResult(failed))) if failed.is_error => Err(result.text()),
            Some((call, _)) => Ok(spec.value_of(&call.arguments)),
            None if reply.calls.is_empty() => self.read_output(&spec, &reply.message.text()).await,
            None => return,
        };
        self.step(|machine| machine.judge_output(answer, handed_in.is_some()));
    }

    async fn read_output(&self, spec: &OutputSpec, text: &str) -> Result<Value, String> {
        let arguments = spec.arguments_in(text).ok_or("A plain reply is not enough here.")?;
        let (value, arguments) = (spec.value_of(&arguments), Value::from(arguments));
        spec.tool.schema.check(&arguments).map_err(|why| format!("The answer does not fit the schema: {why}"))?;
        self.session.ask(&spec.tool.run, arguments, &self.signal.abort).await.ok_or(ABORTED)?.map(|_| value)
    }
}
