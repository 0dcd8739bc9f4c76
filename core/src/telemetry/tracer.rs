//! Follows one session's events and jobs, and keeps the spans of its work and of its tool calls.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::conventions::{self, Attributes, Operation, attributes};
use super::span::{Audience, Instrumentation, Sink, Span, Start};
use super::{content, happenings};
use crate::machine::{CallEffect, Effect, Job, Machine};
use crate::model::Model;
use crate::vocabulary::{CompactionReason, Event, Message, Origin, QueueName, ToolOutput, Usage};

/// It lives under the session's lock.
#[derive(Default)]
pub(crate) struct Tracer {
    pub host: Option<Arc<dyn Sink>>,
    /// The type and the id of a session that is an agent.
    pub agent: Option<Box<(String, String)>>,
    /// The `tracing` span of the Rust caller who started the work, until that has a span of its own.
    caller: Option<Box<tracing::Span>>,
    /// There while somebody listens and there is work.
    work: Option<Box<Work>>,
}

struct Work {
    audience: Audience,
    /// By id. They are dropped, and so end, before the span around them.
    calls: HashMap<String, Span>,
    span: Span,
    /// Whose work the span stands for.
    origin: Option<Origin>,
    usage: Usage,
}

impl Tracer {
    pub fn audience(&self) -> Option<Audience> {
        self.work.as_ref().map(|work| work.audience.clone()).or_else(|| Audience::of(self.host.as_ref()))
    }

    /// The sink that may hold steps which its host has not been woken for.
    pub fn busy_sink(&self) -> Option<Arc<dyn Sink>> {
        self.host.as_ref().filter(|_| Instrumentation::is_on()).cloned()
    }

    /// Looks at the machine's events before they are published.
    pub fn see_events(&mut self, session_id: &str, machine: &Machine, models: &[Arc<dyn Model>]) {
        for event in &machine.events {
            if matches!(event, Event::MessageUpdate { .. } | Event::ToolExecutionUpdate { .. }) {
                continue;
            }
            happenings::log_event(session_id, event, machine.latest_queue);
            let begins = match event {
                Event::AgentStart | Event::MessageStart { .. } if self.work.is_some() => {
                    self.work.as_ref().is_some_and(|work| work.origin != machine.origin)
                }
                Event::AgentStart => true,
                Event::CompactionStart { reason } => self.work.is_none() && *reason != CompactionReason::Manual,
                _ => false,
            };
            if begins {
                self.begin_work(session_id, machine.origin.clone(), &*models[machine.model]);
            }
            if let Some(work) = &mut self.work {
                work.see(event, machine.latest_queue, session_id);
            }
            self.work.take_if(|_| matches!(event, Event::AgentSettled { .. }));
        }
    }

    /// Ends what is open in a session that has no work, as one that was closed in the middle of it.
    pub fn see_rest(&mut self, machine: &Machine) {
        if !machine.is_busy() {
            (self.work, self.caller) = (None, None);
        }
    }

    /// Called on the thread of a caller whose operation may start work.
    pub fn see_caller(&mut self, machine: &Machine) {
        if !machine.is_busy() {
            self.caller = Some(tracing::Span::current()).filter(|span| !span.is_none()).map(Box::new);
        }
    }

    /// Puts the origin of a job that is about to begin within the span that it belongs to.
    pub fn see_job(&mut self, session_id: &str, job: &mut Job) {
        happenings::log_job(session_id, &job.effect);
        let Some(work) = &mut self.work else { return };
        job.origin = work.span.enclose(job.origin.take());
        if let Effect::Call { call, effect: CallEffect::Run { input, .. }, .. } = &job.effect {
            let span = work.call_span(session_id, &call.id, &call.name, Some(input));
            job.origin = span.enclose(job.origin.take());
            work.calls.insert(call.id.clone(), span);
        }
    }

    /// A queued prompt of another caller ends the span before it. Calls that still run keep theirs.
    fn begin_work(&mut self, session_id: &str, origin: Option<Origin>, model: &dyn Model) {
        let calls = self.work.take().map(|mut work| std::mem::take(&mut work.calls)).unwrap_or_default();
        let caller = self.caller.take().map_or_else(tracing::Span::none, |caller| *caller);
        let Some(audience) = Audience::of(self.host.as_ref()) else { return };
        let (name, id) = self.agent.as_deref().map(|(name, id)| (name.as_str(), id)).unzip();
        let mut attributes = attributes(json!({"gen_ai.agent.name": name, "gen_ai.agent.id": id}));
        attributes.extend(conventions::of_model(model.info()));
        let (operation, content) = (Operation::Agent, Attributes::new());
        let start = Start { operation, subject: name, session_id, attributes, content };
        let span = Span::start(&audience, start, origin.as_ref(), &caller);
        self.work = Some(Box::new(Work { audience, calls, span, origin, usage: Usage::default() }));
    }
}

impl Work {
    fn see(&mut self, event: &Event, queue: Option<QueueName>, session_id: &str) {
        let mention = |name, fields| self.span.event(name, attributes(fields), Attributes::new());
        match event {
            Event::MessageEnd { message } => self.see_message(message, queue),
            Event::ToolExecutionEnd { tool_call_id, waiting: true, .. } => drop(self.calls.remove(tool_call_id)),
            Event::ToolExecutionEnd { tool_call_id, tool_name, result, duration_ms, .. } => {
                let span = self.calls.remove(tool_call_id).unwrap_or_else(|| {
                    // It was refused, or answered from outside. The name may be one that the model made up.
                    let mut span = self.call_span(session_id, tool_call_id, happenings::short(tool_name), None);
                    span.drop_dimension("gen_ai.tool.name");
                    span
                });
                end_call(span, result, duration_ms.is_some());
            }
            Event::ToolCallWaiting(call) => mention(
                "midrun.call_waiting",
                json!({"gen_ai.tool.name": call.tool_name, "gen_ai.tool.call.id": call.tool_call_id}),
            ),
            Event::AutoRetryStart { attempt, delay_ms, .. } => {
                mention("midrun.retry", json!({"midrun.attempt": attempt, "midrun.delay_ms": delay_ms}));
            }
            Event::ModelFallback { from, to, .. } => {
                mention("midrun.fallback", json!({"midrun.from": from, "midrun.to": to}));
            }
            Event::CompactionStart { reason } => mention("midrun.compaction", json!({"midrun.reason": reason})),
            Event::AgentSettled { aborted, error, pending_calls } => {
                let reason = match error {
                    _ if *aborted => "aborted",
                    Some(_) => "error",
                    None if pending_calls.is_empty() => "stop",
                    None => "waiting",
                };
                self.span.attributes.insert("midrun.stop_reason".into(), reason.into());
                error.as_ref().inspect(|error| self.span.fail(error.code));
            }
            _ => {}
        }
    }

    fn see_message(&mut self, message: &Message, queue: Option<QueueName>) {
        let name = match (message, queue) {
            (Message::Assistant(reply), _) => {
                self.usage += reply.usage;
                return self.span.attributes.extend(conventions::of_usage(&self.usage));
            }
            (Message::User(_), Some(QueueName::Steering)) => "midrun.steer",
            (Message::User(_), Some(QueueName::FollowUp)) => "midrun.follow_up",
            (Message::Custom(_), Some(_)) => "midrun.notice",
            _ => return,
        };
        let content = json!({"midrun.message.text": self.audience.wants_content.then(|| message.text())});
        self.span.event(name, attributes(json!({"midrun.message.id": message.id()})), attributes(content));
    }

    fn call_span(&self, session_id: &str, id: &str, name: &str, input: Option<&Map<String, Value>>) -> Span {
        let arguments = input.filter(|_| self.audience.wants_content).map(|input| json!(input).to_string());
        let start = Start {
            operation: Operation::Tool,
            subject: Some(name),
            session_id,
            attributes: attributes(
                json!({"gen_ai.tool.name": name, "gen_ai.tool.type": "function", "gen_ai.tool.call.id": id}),
            ),
            content: attributes(json!({"gen_ai.tool.call.arguments": arguments})),
        };
        Span::start(&self.audience, start, self.span.enclose(self.origin.clone()).as_ref(), &tracing::Span::none())
    }
}

fn end_call(mut span: Span, result: &ToolOutput, has_run: bool) {
    if result.is_error {
        span.fail(if has_run { "tool_error" } else { "not_run" });
    }
    if span.wants_content {
        span.content = attributes(json!({"gen_ai.tool.call.result": content::text_of(&result.content)}));
    }
}
