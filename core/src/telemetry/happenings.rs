//! The log of a session: what has happened to it, and what it waits for.

use tracing::{debug, info, warn};

use crate::machine::{CallEffect, Effect, LoopEffect};
use crate::vocabulary::{Event, Message, QueueName};

/// A model can name a tool that does not exist, at any length.
pub(super) fn short(name: &str) -> &str {
    &name[..name.floor_char_boundary(100)]
}

/// `queue` is the one that the latest message came from.
pub(super) fn log_event(session: &str, event: &Event, queue: Option<QueueName>) {
    match event {
        Event::AgentStart => info!(session, "a run began"),
        Event::AgentSettled { error: Some(error), .. } => warn!(session, error = %error.code, "the work failed"),
        Event::AgentSettled { aborted, pending_calls, .. } => {
            info!(session, aborted, waiting_calls = pending_calls.len(), "the work settled");
        }
        Event::MessageEnd { message } if matches!(**message, Message::User(_) | Message::Custom(_)) => {
            let queue = queue.map(tracing::field::debug);
            debug!(session, id = message.id(), queue, "a message entered the conversation");
        }
        Event::ToolExecutionEnd { tool_call_id: call, tool_name, is_error, duration_ms, waiting: false, .. } => {
            debug!(session, tool = short(tool_name), call, is_error, duration_ms, "a call ended");
        }
        Event::ToolExecutionDetached { tool_call_id: call, tool_name: tool } => {
            info!(session, tool, call, "a call went to the background");
        }
        Event::ToolCallWaiting(call) => {
            let kind = &call.kind;
            info!(session, tool = call.tool_name, call = call.tool_call_id, ?kind, "a call waits for an answer");
        }
        Event::ToolCallResolved { tool_call_id: call } => info!(session, call, "a call waits no more"),
        Event::AutoRetryStart { attempt, max_attempts, delay_ms, .. } => {
            warn!(session, attempt, max_attempts, delay_ms, "will retry the request");
        }
        Event::ModelFallback { from, to, .. } => warn!(session, from, to, "fell back to another model"),
        Event::CompactionStart { reason } => info!(session, ?reason, "a compaction began"),
        Event::CompactionEnd { error_message: Some(_), will_retry, .. } => {
            warn!(session, will_retry, "a compaction failed");
        }
        Event::CompactionEnd { aborted, .. } => info!(session, aborted, "a compaction ended"),
        Event::ExtensionError { event, .. } => warn!(session, event, "a handler failed, or a tool was left out"),
        _ => {}
    }
}

/// The last of these lines says what a stuck run waits for.
pub(super) fn log_job(session: &str, effect: &Effect) {
    let (what, call) = match effect {
        Effect::Loop(effect) => (loop_wait(effect), None),
        Effect::Call { call, effect: CallEffect::Check { .. }, .. } => ("a call's checks", Some(call)),
        Effect::Call { call, effect: CallEffect::Run { .. }, .. } => ("a tool", Some(call)),
        Effect::Call { call, effect: CallEffect::Review(_), .. } => ("the tool_result handlers", Some(call)),
    };
    let (tool, call) = call.map(|call| (short(&call.name), &call.id)).unzip();
    debug!(session, tool, call, "waiting for {what}");
}

fn loop_wait(effect: &LoopEffect) -> &'static str {
    match effect {
        LoopEffect::AnnounceStart => "the session_start handlers",
        LoopEffect::LoadTools => "the tool sources and MCP servers",
        LoopEffect::CatchUp { .. } => "the listeners",
        LoopEffect::Request { .. } => "the handlers and the store, before a request",
        LoopEffect::ReadOutput { .. } => "the output's validator",
        LoopEffect::Consult { results: Some(_), .. } => "the turn_end handlers",
        LoopEffect::Consult { results: None, .. } => "the agent_before_settle handlers",
        LoopEffect::Summarize { .. } => "a summary",
        LoopEffect::BackOff { .. } => "the time to retry",
        LoopEffect::Flush => "the store",
    }
}
