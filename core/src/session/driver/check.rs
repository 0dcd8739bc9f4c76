//! Finds out whether a call may run: its arguments, the `tool_call` handlers, and whether it needs approval.

#![allow(clippy::result_large_err, reason = "a refusal is a report, and no larger than a clearance")]

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::Driver;
use crate::callback::{ABORTED, Answer, Callback};
use crate::machine::{CallReport, Scrutiny};
use crate::session::hooks::{Hook, ToolCallEvent, ToolCallVerdict};
use crate::tool::{Approval, OutputSpec, Tool, pin_defaults};
use crate::vocabulary::ToolCall;

type Fields = Map<String, Value>;

const CHANGED: &str = "The call was not run: the tool now fills in other values than those that were approved.";

impl Driver<'_> {
    pub(super) async fn check(
        &self,
        call: &ToolCall,
        approved: bool,
        shown: Option<&Fields>,
        scrutiny: Scrutiny,
        cancel: &CancellationToken,
    ) -> CallReport {
        let checked = cancel.run_until_cancelled(self.authorize(call, approved, shown, scrutiny, cancel)).await;
        checked.unwrap_or_else(|| Err(CallReport::not_run(ABORTED))).unwrap_or_else(|refusal| refusal)
    }

    /// Whatever goes wrong here keeps the call from running.
    async fn authorize(
        &self,
        call: &ToolCall,
        approved: bool,
        shown: Option<&Fields>,
        scrutiny: Scrutiny,
        cancel: &CancellationToken,
    ) -> Result<CallReport, CallReport> {
        let tool = self.tool_of(call)?;
        let gates = if scrutiny == Scrutiny::None { Vec::new() } else { self.handlers_for(Hook::ToolCall, call) };
        let approval = if scrutiny == Scrutiny::Full { &tool.approval } else { &Approval::Never };
        let is_judged = !gates.is_empty() || !matches!(approval, Approval::Never) || tool.external || shown.is_some();
        let is_seen = is_judged || !self.handlers_for(Hook::ToolResult, call).is_empty();
        let read = |given| self.read_arguments(&tool, call, given, is_seen, cancel);
        let (mut arguments, mut input) = read(call.arguments.clone()).await?;
        if let Some(shown) = shown {
            let pinned = |input: &Fields| {
                let mut given = call.arguments.clone();
                pin_defaults(&mut given, input, shown).then_some(given)
            };
            if let Some(given) = pinned(&input) {
                (arguments, input) = read(given).await.map_err(|_| CallReport::not_run(CHANGED))?;
                if pinned(&input).is_some() {
                    return Err(CallReport::not_run(CHANGED));
                }
            }
        }
        let failed =
            |why| CallReport::not_run(format!("The call was blocked, as its check failed: {}", self.redact(why)));
        let mut needs_approval = false;
        for gate in gates {
            let answer = self.ask_about(call, &gate, self.call_event(call, &input, approved), cancel).await;
            let ToolCallVerdict { block, reason, defer } = ToolCallVerdict::from_answer(answer).map_err(failed)?;
            if block {
                let reason = reason.filter(|text| !text.trim().is_empty());
                return Err(CallReport::not_run(reason.unwrap_or_else(|| "The call was blocked.".into())));
            }
            needs_approval |= defer && scrutiny == Scrutiny::Full;
        }
        needs_approval |= match approval {
            Approval::Never => false,
            Approval::Always => true,
            Approval::When(needs) => {
                match self.ask_about(call, needs, input.clone().into(), cancel).await.map_err(failed)? {
                    Value::Bool(needs) => needs,
                    other => {
                        return Err(failed(format!(
                            "needsApproval must answer true or false, not {:.100}",
                            other.to_string()
                        )));
                    }
                }
            }
        };
        Ok(CallReport::Cleared { arguments, input, needs_approval })
    }

    /// The arguments as the tool gets them, and the values that it makes of them if anyone is to see those.
    async fn read_arguments(
        &self,
        tool: &Tool,
        call: &ToolCall,
        given: Fields,
        is_seen: bool,
        cancel: &CancellationToken,
    ) -> Result<(Fields, Fields), CallReport> {
        let arguments = tool.admit(given).map_err(CallReport::invalid)?;
        if let Some(prepare) = tool.prepare.as_ref().filter(|_| is_seen) {
            let prepared = self.ask_about(call, prepare, arguments.clone().into(), cancel).await;
            if let Value::Object(input) = prepared.map_err(|why| CallReport::invalid(self.redact(why)))? {
                return Ok((arguments, input));
            }
        }
        Ok((arguments.clone(), arguments))
    }

    pub(super) fn tool_of(&self, call: &ToolCall) -> Result<Tool, CallReport> {
        let tool = self.session.read(|state| state.toolbox.offered.get(&call.name).cloned());
        tool.ok_or_else(|| CallReport::invalid(format!("There is no tool named {:.100}.", call.name)))
    }

    async fn ask_about(
        &self,
        call: &ToolCall,
        function: &Arc<dyn Callback>,
        input: Value,
        cancel: &CancellationToken,
    ) -> Answer {
        self.catch_up_before(&**function).await;
        let context = self.context(cancel).for_call(&call.id).of_session(self.session.identity());
        context.ask(&**function, input).await.unwrap_or_else(|| Err(ABORTED.into()))
    }

    fn call_event(&self, call: &ToolCall, input: &Fields, approved: bool) -> Value {
        let (tool_call_id, tool_name, input) = (call.id.clone(), call.name.clone(), input.clone());
        Hook::ToolCall.event(ToolCallEvent { tool_call_id, tool_name, input, approved, agent_id: self.agent_id() })
    }

    pub(super) fn agent_id(&self) -> Option<String> {
        self.session.read(|state| state.family.agent_id.clone())
    }

    /// The session's own, then its ancestors'. Handing in the output is not one of the program's calls, so it has none.
    pub(super) fn handlers_for(&self, hook: Hook, call: &ToolCall) -> Vec<Arc<dyn Callback>> {
        self.session.read(|state| {
            let hands_in = call.name == OutputSpec::TOOL && state.machine.expected_output().is_some();
            if hands_in {
                Vec::new()
            } else {
                [state.handlers.of(hook), state.family.ancestors_handlers(hook)].concat()
            }
        })
    }

    /// Takes passwords, and the secrets that the session knows, out of what a function threw.
    pub(super) fn redact(&self, text: String) -> String {
        let (models, sources) = self.session.read(|state| (state.models.clone(), state.toolbox.sources.clone()));
        let text = models.iter().fold(text, |text, model| model.redact(text));
        sources.iter().fold(text, |text, source| source.redact(text))
    }
}
