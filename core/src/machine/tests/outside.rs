//! The model, the tools and the handlers, as chance has them. They only do the machine's jobs, and decide nothing.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::audit::Audit;
use crate::machine::{CallEffect, CallReport, Effect, Job, LoopEffect, Machine, Report, Scrutiny};
use crate::model::{Delta, Failure, ModelInfo, Stop};
use crate::tool::{OnSteer, Tool, ToolSet};
use crate::vocabulary::{Error, ErrorCode, Message, ToolOutput, Usage};

const CALLED: [&str; 9] =
    ["plain", "plain", "plain", "sequential", "gated", "external", "idempotent", "brittle", "missing"];

pub fn tools() -> Arc<ToolSet> {
    let tool = |name| Tool::with_schema(name, "", json!({}), |_: Value, _| async { Ok::<_, String>("") }).unwrap();
    let tools = [
        tool("plain"),
        tool("sequential").sequential(),
        tool("gated").needs_approval(),
        Tool::external("external", "", json!({})).unwrap(),
        tool("idempotent").idempotent(),
        tool("brittle").on_steer(OnSteer::Cancel),
    ];
    ToolSet::of(tools.iter())
}

/// A job in the driver's hands. A request and a run have two halves, between which anything can happen.
pub struct Task {
    pub job: Job,
    pub has_begun: bool,
}

pub struct Outside<'a> {
    pub machine: &'a mut Machine,
    pub audit: &'a mut Audit,
    pub rng: &'a mut Rng,
    /// Nothing goes wrong, and the model just answers.
    pub calm: bool,
}

impl Outside<'_> {
    /// Does the task, or its next half. Gives it back if there is more to do.
    pub fn work_on(&mut self, Task { job, has_begun }: Task) -> Option<Task> {
        match &job.effect {
            Effect::Loop(LoopEffect::Request { .. }) if !has_begun => {
                if let Some(messages) = self.machine.request_messages() {
                    check_request(&messages);
                    self.machine.begin_reply(&ModelInfo::default(), true);
                    let text = if self.chance(10) { " " } else { "some words of an answer" };
                    self.machine.add_delta(Delta::Text(text.into())).unwrap();
                    return Some(Task { job, has_begun: true });
                }
                self.machine.report(Report::Done);
            }
            Effect::Loop(effect) => {
                let report = self.report(effect);
                self.machine.report(report);
            }
            Effect::Call { call, cancel, effect: CallEffect::Run { .. } } if !has_begun => {
                if !cancel.is_cancelled() && self.machine.begin_call(&call.id) {
                    self.audit.ran(call);
                    return Some(Task { job, has_begun: true });
                }
                self.machine.report_call(&call.id, CallReport::not_run("aborted"));
            }
            Effect::Call { call, effect, .. } => {
                let report = match effect {
                    CallEffect::Check { .. } if self.chance(5) => CallReport::not_run("blocked"),
                    CallEffect::Check { scrutiny, .. } => {
                        let needs_approval = *scrutiny == Scrutiny::Full && (call.name == "gated" || self.chance(5));
                        CallReport::Cleared { arguments: Default::default(), input: Default::default(), needs_approval }
                    }
                    CallEffect::Run { .. } | CallEffect::Review(_) => {
                        let output = ToolOutput {
                            terminate: self.chance(10),
                            ..ToolOutput::text(if self.chance(20) { "" } else { "done" })
                        };
                        CallReport::Ended { output, invalid: false, duration_ms: Some(1) }
                    }
                };
                self.machine.report_call(&call.id, report);
            }
        }
        None
    }

    fn report(&mut self, effect: &LoopEffect) -> Report {
        match effect {
            LoopEffect::Request { cut, .. } if cut.is_cancelled() => Report::Streamed(Ok(())),
            LoopEffect::Request { .. } => Report::Streamed(self.stream()),
            LoopEffect::Consult { .. } => {
                let entries = self.chance(10).then(|| Message::custom("test", "entry")).into_iter().collect();
                Report::Entries { entries, go_on: self.chance(15) }
            }
            LoopEffect::Summarize { .. } => {
                let text =
                    if self.chance(20) { Err(Error::new(ErrorCode::Provider, "no")) } else { Ok("notes".into()) };
                Report::Summary { text, usage: Usage::new(1, 1, 0, 0) }
            }
            LoopEffect::ReadOutput { .. } => {
                Report::Output(if self.chance(50) { Err("no".into()) } else { Ok(json!(1)) })
            }
            LoopEffect::LoadTools | LoopEffect::Flush if self.chance(2) => {
                Report::Failed(Error::new(ErrorCode::Store, "no"))
            }
            _ => Report::Done,
        }
    }

    fn stream(&mut self) -> Result<(), Failure> {
        while self.chance(55) {
            let name = CALLED[self.rng.usize(..CALLED.len())].into();
            self.machine.add_delta(Delta::Call { id: "reused".into(), name })?;
        }
        let input = if self.chance(15) { 900 } else { 10 };
        self.machine.add_delta(Delta::Usage(Usage::new(input, 1, 0, 0)))?;
        match () {
            () if self.chance(10) => Ok(()),
            () if self.chance(5) => Err(Error::new(ErrorCode::ContextOverflow, "too long").into()),
            () if self.chance(3) => Err(Error::new(ErrorCode::Authentication, "bad key").into()),
            () if self.chance(3) => Err(Error::new(ErrorCode::Quota, "no credit").into()),
            () if self.chance(5) => self.machine.add_delta(Delta::Stop(Stop::Length)),
            () => self.machine.add_delta(Delta::Stop(Stop::Done)),
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        !self.calm && self.rng.u8(..100) < percent
    }
}

/// What a strict provider demands.
pub fn check_request(messages: &[Arc<Message>]) {
    let (mut ids, mut open) = (HashSet::new(), Vec::new());
    for message in messages {
        if let Message::ToolResult(result) = &**message {
            assert_eq!(open.pop(), Some(&result.tool_call_id), "results follow their calls, in order");
        } else {
            assert!(open.is_empty(), "nothing comes between a call and its result");
            open = message.as_assistant().into_iter().flat_map(|reply| reply.calls()).map(|call| &call.id).collect();
            open.reverse();
            assert!(open.iter().all(|id| ids.insert(*id)), "call ids are unique");
        }
        assert!(!open.is_empty() || !message.text().trim().is_empty(), "no message is empty");
    }
    assert!(
        open.is_empty() && messages.last().is_some_and(|last| last.as_assistant().is_none()),
        "there is something to answer"
    );
}
