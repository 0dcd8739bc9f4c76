//! One call, from its check to its result.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::ledger::CallState;
use super::{CallEffect, CallReport, Effect, Gate, Inputs, Machine, Progress, Scrutiny};
use crate::store::Change;
use crate::tool::{Approval, OnSteer, OutputSpec};
use crate::vocabulary::{
    Content, Error, ErrorCode, Event, Message, PendingKind, Result, RunningTool, ToolCall, ToolOutput,
};

const RUN_ENDED: &str = "The run ended before this call started; it was not run.";
const STOPPED: &str = "This call was stopped before it started; it was not run.";
pub(super) const STEERED: &str = "A new message from the user came before this call started; it was not run.";
pub(super) const UNKNOWN: &str =
    "The session stopped while this call was running. Its effect is unknown, and it was not run again.";

/// What the machine knows of a call while it is being checked, run or reviewed.
pub(super) struct ActiveCall {
    tool: RunningTool,
    /// Whether `tool_execution_start` was emitted. A call that may wait for approval gets it only when it goes on.
    announced: bool,
    stage: Stage,
    cancel: CancellationToken,
    pub ended: CancellationToken,
    on_steer: OnSteer,
    /// It had started before a crash, or before its child began to wait.
    ran_before: bool,
    /// Its child has stopped waiting, perhaps before the tool has said that it waits.
    rejoins: bool,
}

enum Stage {
    Checking,
    /// The driver has answered.
    Reported(CallReport),
    /// Its start is being recorded, with the arguments and the input.
    Recording(Map<String, Value>, Map<String, Value>),
    /// The tool has been asked to run, and has not yet begun.
    Starting,
    Running,
    /// Its wait is being recorded.
    Parking,
}

impl ActiveCall {
    pub fn shown(&self) -> Option<RunningTool> {
        self.announced.then(|| self.tool.clone())
    }

    pub fn is_detached(&self) -> bool {
        self.tool.detached
    }

    fn announce(&mut self, events: &mut Vec<Event>) {
        if !std::mem::replace(&mut self.announced, true) {
            let RunningTool { tool_call_id, tool_name, args, .. } = self.tool.clone();
            events.push(Event::ToolExecutionStart { tool_call_id, tool_name, args });
        }
    }

    fn announce_end(&self, output: ToolOutput, duration_ms: Option<u64>, waiting: bool, events: &mut Vec<Event>) {
        let RunningTool { tool_call_id, tool_name, .. } = self.tool.clone();
        let (is_error, result) = (output.is_error, Arc::new(output));
        events.push(Event::ToolExecutionEnd { tool_call_id, tool_name, result, is_error, duration_ms, waiting });
    }

    fn job(&self, arguments: Map<String, Value>, effect: CallEffect) -> Effect {
        let RunningTool { tool_call_id: id, tool_name: name, .. } = self.tool.clone();
        Effect::Call {
            call: ToolCall { id, name, arguments, thought_signature: None },
            cancel: self.cancel.clone(),
            effect,
        }
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl Machine {
    /// Begins whatever the call's state asks for.
    pub(super) fn take_up(&mut self, id: String, inputs: &Inputs) {
        let cancel = self.current().signal.abort.child_token();
        let Some(open) = self.ledger.calls.get(&id) else { return };
        let (name, approved) = (&open.call().name, open.approved);
        let tool = inputs.tools.get(name);
        let (ran_before, rejoins) = (matches!(open.state, CallState::Started { .. }), self.rejoining.remove(&id));
        let scrutiny = match () {
            () if rejoins => Scrutiny::None,
            () if approved || ran_before => Scrutiny::Blocks,
            () => Scrutiny::Full,
        };
        let check = || CallEffect::Check { approved, shown: open.shown.clone(), scrutiny };
        let effect = match &open.state {
            CallState::Invalid(why) => Err(CallReport::invalid(why)),
            CallState::Refused(why) => Err(CallReport::not_run(why)),
            CallState::Answered(answer) => Ok(CallEffect::Review(answer.clone())),
            CallState::Proposed => Ok(check()),
            CallState::Started { idempotent: true } if rejoins || tool.is_some_and(|tool| tool.idempotent) => {
                Ok(check())
            }
            _ => Err(CallReport::not_run(UNKNOWN)),
        };
        let args = Arc::new(open.arguments().clone());
        let detached = self.ledger.calls.detached().contains_key(&id);
        let on_steer =
            tool.map(|tool| tool.on_steer.unwrap_or(if tool.sequential { OnSteer::Wait } else { OnSteer::Detach }));
        let mut call = ActiveCall {
            tool: RunningTool {
                tool_call_id: id.clone(),
                tool_name: name.clone(),
                args,
                partial_result: None,
                detached,
            },
            announced: false,
            stage: Stage::Checking,
            cancel,
            ended: CancellationToken::new(),
            on_steer: on_steer.unwrap_or(OnSteer::Wait),
            ran_before,
            rejoins: false,
        };
        let may_wait = tool.is_some_and(|tool| tool.external || !approved && !matches!(tool.approval, Approval::Never));
        if !may_wait || !matches!(effect, Ok(CallEffect::Check { .. })) {
            call.announce(&mut self.events);
        }
        match effect {
            Ok(CallEffect::Check { .. }) if self.obstacle(&call).is_some() => {}
            Ok(effect) => {
                if matches!(effect, CallEffect::Review(_)) {
                    (call.stage, call.on_steer) = (Stage::Running, OnSteer::Wait);
                }
                self.start_job(call.job(Map::clone(&call.tool.args), effect));
            }
            Err(report) => call.stage = Stage::Reported(report),
        }
        self.active.insert(id, call);
    }

    /// Why a call that has not begun never will.
    fn obstacle(&self, call: &ActiveCall) -> Option<&'static str> {
        let why = match () {
            () if !self.may_go_on() => RUN_ENDED,
            () if call.cancel.is_cancelled() => STOPPED,
            () if !self.hurried.is_empty() && !call.is_detached() => STEERED,
            () => return None,
        };
        Some(if call.ran_before { UNKNOWN } else { why })
    }

    /// Moves the active call at that position on, if it can be.
    pub(super) fn advance_call(&mut self, at: usize, inputs: &Inputs) -> Progress {
        let call = &self.active[at];
        let has_not_begun = matches!(
            call.stage,
            Stage::Checking | Stage::Reported(CallReport::Cleared { .. }) | Stage::Recording(..) | Stage::Starting
        );
        if has_not_begun && let Some(why) = self.obstacle(call) {
            call.cancel.cancel();
            return self.end_call(at, ToolOutput::error(why), false, None);
        }
        match call.stage {
            // It stays proposed, or started if it waited for a child, for the next worker.
            Stage::Checking | Stage::Reported(CallReport::Cleared { .. } | CallReport::Suspended)
                if self.gate == Gate::Draining =>
            {
                self.active.shift_remove_index(at).inspect(|(_, call)| call.cancel.cancel());
                return Progress::Made;
            }
            Stage::Running if !self.hurried.is_empty() && !call.is_detached() && self.may_go_on() => {
                return self.hurry_call(at);
            }
            Stage::Checking | Stage::Starting | Stage::Running => return Progress::None,
            _ => {}
        }
        let id = call.tool.tool_call_id.clone();
        let (approved, tool) =
            (self.ledger.calls.get(&id).is_some_and(|open| open.approved), inputs.tools.get(&call.tool.tool_name));
        let call = &mut self.active[at];
        match std::mem::replace(&mut call.stage, Stage::Parking) {
            Stage::Reported(CallReport::Cleared { input, needs_approval: true, .. }) => {
                Progress::Write(Change::Wait { id, kind: PendingKind::Approval, input })
            }
            Stage::Reported(CallReport::Cleared { input, .. }) if tool.is_some_and(|tool| tool.external) => {
                Progress::Write(Change::Wait { id, kind: PendingKind::Result, input })
            }
            Stage::Reported(CallReport::Cleared { arguments, input, .. }) => {
                call.stage = Stage::Recording(arguments, input);
                Progress::Write(Change::Start { id, idempotent: tool.is_some_and(|tool| tool.idempotent) })
            }
            Stage::Recording(arguments, input) => {
                call.stage = Stage::Starting;
                call.announce(&mut self.events);
                let job = call.job(arguments, CallEffect::Run { input, approved });
                self.start_job(job);
                Progress::Made
            }
            Stage::Reported(CallReport::Ended { duration_ms: None, .. }) if call.ran_before => {
                self.end_call(at, ToolOutput::error(UNKNOWN), false, None)
            }
            Stage::Reported(CallReport::Ended { output, invalid, duration_ms }) => {
                self.end_call(at, output, invalid, duration_ms)
            }
            Stage::Reported(CallReport::Failed(error)) => {
                call.stage = Stage::Starting;
                self.fail(error);
                Progress::Made
            }
            Stage::Reported(CallReport::Suspended) if call.rejoins => {
                (call.stage, call.ran_before, call.rejoins) = (Stage::Checking, true, false);
                let job = call.job(
                    Map::clone(&call.tool.args),
                    CallEffect::Check { approved, shown: None, scrutiny: Scrutiny::None },
                );
                self.start_job(job);
                Progress::Made
            }
            Stage::Reported(CallReport::Suspended) => {
                call.ran_before = true;
                Progress::Write(Change::Suspend { id })
            }
            _ => self.park(at),
        }
    }

    /// Lets go of a call whose wait was recorded. One whose wait the store refused ends with the run.
    fn park(&mut self, at: usize) -> Progress {
        let id = &self.active[at].tool.tool_call_id;
        let Some(open) = self.ledger.calls.get(id).filter(|open| open.state.waits()) else {
            self.active[at].stage = Stage::Checking;
            return Progress::Made;
        };
        let pending = open.pending();
        if let Some((_, call)) = self.active.shift_remove_index(at).filter(|(_, call)| call.announced) {
            call.announce_end(ToolOutput::text("The call waits for an answer."), None, true, &mut self.events);
        }
        self.events.extend(pending.map(Event::ToolCallWaiting));
        // A sequential batch must find it in its way.
        self.turn.cursor = if self.turn.sequential { 0 } else { self.turn.cursor };
        Progress::Made
    }

    /// A steer cannot wait for this running call.
    fn hurry_call(&mut self, at: usize) -> Progress {
        let call = &mut self.active[at];
        match call.on_steer {
            OnSteer::Detach if self.gate != Gate::Draining && !call.cancel.is_cancelled() => {
                let id = call.tool.tool_call_id.clone();
                self.interim_result(&id).map_or(Progress::None, |message| Progress::Write(Change::Detach { message }))
            }
            OnSteer::Cancel => {
                call.cancel.cancel();
                Progress::None
            }
            _ => Progress::None,
        }
    }

    /// The store has taken a `Detach`.
    pub(super) fn mark_detached(&mut self, interim: &Message) {
        if let Message::ToolResult(result) = interim
            && let Some(call) = self.active.get_mut(&result.tool_call_id)
        {
            call.tool.detached = true;
            let RunningTool { tool_call_id, tool_name, .. } = call.tool.clone();
            self.events.push(Event::ToolExecutionDetached { tool_call_id, tool_name });
        }
    }

    fn end_call(&mut self, at: usize, mut output: ToolOutput, invalid: bool, duration_ms: Option<u64>) -> Progress {
        let Some((id, mut call)) = self.active.shift_remove_index(at) else { return Progress::None };
        let Some(open) = self.ledger.calls.get(&id).cloned() else { return Progress::Made };
        if let Some(edited) = open.edited.as_ref().filter(|edited| **edited != open.call().arguments) {
            let note = format!("The user approved this call with other arguments: {}\n", Value::from(edited.clone()));
            output.content.insert(0, Content::text(note));
        }
        self.has_left_child |= duration_ms.is_none() && matches!(open.state, CallState::Started { idempotent: true });
        call.announce(&mut self.events);
        call.announce_end(output.clone(), duration_ms, false, &mut self.events);
        if call.is_detached() {
            return Progress::Write(Change::LateResult { message: self.late_notice(open.call(), output), id });
        }
        // A mismatch of the structured output has a limit of its own.
        self.turn.invalid_calls +=
            usize::from(invalid && !(self.expected.is_some() && open.call().name == OutputSpec::TOOL));
        let change = Change::EarlyResult { message: self.stamp(Message::tool_result(open.call(), output)) };
        if self.ledger.calls.unfinished() > 1 || self.gate == Gate::Draining || self.ledger.calls.batch().len() > 1 {
            return Progress::Write(change);
        }
        // A lone result enters the transcript next, so it needs no record of its own.
        self.ledger.apply(change);
        Progress::Made
    }

    /// The driver has done a call's job. The report of one that has ended meanwhile is ignored.
    pub fn report_call(&mut self, id: &str, report: CallReport) {
        if let Some(call) = self.active.get_mut(id) {
            call.stage = Stage::Reported(report);
        }
    }

    /// The tool is about to begin. False if it must not, since an abort or a steer came first.
    pub fn begin_call(&mut self, id: &str) -> bool {
        let call = self.active.get_mut(id).filter(|call| matches!(call.stage, Stage::Starting));
        call.map(|call| call.stage = Stage::Running).is_some()
    }

    pub fn update_call(&mut self, id: &str, output: ToolOutput) {
        let Some(call) = self.active.get_mut(id) else { return };
        let partial_result = call.tool.partial_result.insert(Arc::new(output)).clone();
        let RunningTool { tool_call_id, tool_name, args, .. } = call.tool.clone();
        self.events.push(Event::ToolExecutionUpdate { tool_call_id, tool_name, args, partial_result });
    }

    /// Cancels one running or detached call. The token that it gives fires when that call has ended.
    pub fn stop_call(&mut self, id: &str) -> Result<CancellationToken> {
        self.check_open()?;
        let call = self.active.get(id).ok_or_else(|| {
            let waits = self.ledger.calls.get(id).is_some_and(|open| open.state.waits());
            let why = if waits { "it waits for an answer, so resolve it" } else { "it has ended, or was never made" };
            Error::new(ErrorCode::NotRunning, format!("the call {id:.64} is not running: {why}"))
        })?;
        call.cancel.cancel();
        Ok(call.ended.clone())
    }

    /// Notes that an active call's child has stopped waiting. False if the call is not active.
    pub(super) fn rejoin_active(&mut self, id: &str) -> bool {
        self.active.get_mut(id).map(|call| call.rejoins = true).is_some()
    }
}
