//! The output limit and the thinking fields of a Messages request.

use serde_json::{Map, Value, json};

use crate::model::catalogue::Trait;
use crate::model::target::Target;
use crate::model::wire::{Context, fields};
use crate::model::{ThinkingMode, ToolChoice};
use crate::vocabulary::{AssistantContent, AssistantMessage, ThinkingLevel};

const SMALLEST_BUDGET: u64 = 1024;

pub(super) fn settings(context: &Context) -> Map<String, Value> {
    let (target, level) = (context.target, context.level());
    let version = claude_version(&target.info.id);
    let max_tokens = target.max_tokens.unwrap_or_else(|| {
        let allowed = target.info.max_tokens.unwrap_or(if version >= Some((3, 7)) { 32_000 } else { 8192 });
        target.info.context_window.map_or(allowed, |window| allowed.min(window.div_ceil(4)))
    });
    let tool_choice = match context.tool_choice() {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({"type": "none"})),
        ToolChoice::Required => Some(json!({"type": "any"})),
        ToolChoice::Name(name) => Some(json!({"type": "tool", "name": name})),
    };
    let can_stop = target.level(ThinkingLevel::Off) == ThinkingLevel::Off;
    let (thinking, effort) = match (depth(level).filter(|_| may_think(context)), mode(target, version)) {
        (Some((effort, _)), ThinkingMode::Adaptive) => {
            // Newer models show none of their thinking unless they are asked.
            let display = context.shows_thinking().then(|| "summarized".into());
            (Some(fields([("type", Some("adaptive".into())), ("display", display)]).into()), Some(effort))
        }
        (Some((_, budget)), ThinkingMode::Budget) if max_tokens > SMALLEST_BUDGET => {
            // A quarter of the limit is left for the answer.
            let budget = budget.min(max_tokens - max_tokens / 4).max(SMALLEST_BUDGET);
            (Some(json!({"type": "enabled", "budget_tokens": budget})), None)
        }
        _ => (None, None),
    };
    // A request that thinks may not set a temperature.
    let temperature = target.temperature(level).filter(|_| thinking.is_none() && can_stop);
    let thinks_by_default = target.facts.is_some() && can_stop && version >= Some((5, 0));
    fields([
        ("model", Some(target.info.id.as_str().into())),
        ("stream", Some(true.into())),
        ("max_tokens", Some(max_tokens.into())),
        ("thinking", thinking.or_else(|| thinks_by_default.then(|| json!({"type": "disabled"})))),
        ("output_config", effort.map(|effort| json!({"effort": effort}))),
        ("temperature", temperature.map(Value::from)),
        ("tool_choice", tool_choice),
    ])
}

fn mode(target: &Target, version: Option<(u8, u8)>) -> ThinkingMode {
    let is_adaptive = target.has(Trait::Adaptive) || !target.has(Trait::Budget) && version >= Some((4, 6));
    target.thinking_mode.unwrap_or(if is_adaptive { ThinkingMode::Adaptive } else { ThinkingMode::Budget })
}

/// Claude refuses to think when it is made to call a tool.
fn may_think(context: &Context) -> bool {
    let is_turn_unsigned = || {
        let last = context.request.messages.iter().rev().find_map(|message| message.as_assistant());
        last.is_some_and(|reply| {
            reply.calls().next().is_some()
                && reply.content.iter().all(|block| signature(block, reply, context).is_none())
        })
    };
    matches!(context.tool_choice(), ToolChoice::Auto | ToolChoice::None)
        && !(context.repairs.quirks.needs_turn_signed && is_turn_unsigned())
}

/// The effort and the token budget of a level.
fn depth(level: ThinkingLevel) -> Option<(&'static str, u64)> {
    match level {
        ThinkingLevel::Off => None,
        ThinkingLevel::Minimal => Some(("low", SMALLEST_BUDGET)),
        ThinkingLevel::Low => Some(("low", 2048)),
        ThinkingLevel::Medium => Some(("medium", 8192)),
        ThinkingLevel::High => Some(("high", 16_384)),
        ThinkingLevel::Xhigh => Some(("xhigh", 32_768)),
        ThinkingLevel::Max => Some(("max", u64::MAX)),
    }
}

/// (4, 5) for `claude-sonnet-4-5-20250929`. A Claude without a number counts as the newest.
fn claude_version(id: &str) -> Option<(u8, u8)> {
    let (_, rest) = id.split_once("claude")?;
    let mut numbers =
        rest.split(['-', '.', '@']).map(str::parse::<u8>).skip_while(Result::is_err).map_while(Result::ok);
    Some((numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or(0)))
}

/// The signature of a thinking block of that reply, if it holds for this prompt.
pub(super) fn signature<'a>(
    block: &'a AssistantContent,
    reply: &AssistantMessage,
    context: &Context,
) -> Option<&'a str> {
    let AssistantContent::Thinking { thinking_signature, .. } = block else { return None };
    let is_in_scope = reply.signature_scope.as_deref() == Some(context.signature_scope);
    context.signature(reply, thinking_signature.as_ref()).filter(|_| is_in_scope)
}
