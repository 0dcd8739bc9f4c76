//! The output limit and the thinking fields of a Messages request.

use serde_json::{Map, Value, json};

use crate::model::ThinkingMode;
use crate::model::target::Target;
use crate::vocabulary::ThinkingLevel;

const SMALLEST_BUDGET: u64 = 1024;

pub(super) fn settings(target: &Target, level: ThinkingLevel) -> Map<String, Value> {
    let version = claude_version(&target.info.id);
    let max_tokens = target.info.max_tokens.unwrap_or_else(|| {
        let allowed = if version >= Some((3, 7)) { 32_000 } else { 8192 };
        target.info.context_window.map_or(allowed, |window| allowed.min(window.div_ceil(4)))
    });
    let by_version = if version >= Some((4, 6)) { ThinkingMode::Adaptive } else { ThinkingMode::Budget };

    let mut fields = Map::new();
    let mut set = |name: &str, value: Value| fields.insert(name.into(), value);
    set("model", target.info.id.as_str().into());
    set("stream", true.into());
    set("max_tokens", max_tokens.into());
    match (depth(level), target.thinking_mode.unwrap_or(by_version), target.temperature) {
        (Some((effort, _)), ThinkingMode::Adaptive, _) => {
            set("thinking", json!({"type": "adaptive"}));
            set("output_config", json!({"effort": effort}));
        }
        (Some((_, budget)), ThinkingMode::Budget, _) if max_tokens > SMALLEST_BUDGET => {
            // A quarter of the limit is left for the answer.
            let budget = budget.min(max_tokens - max_tokens / 4).max(SMALLEST_BUDGET);
            set("thinking", json!({"type": "enabled", "budget_tokens": budget}));
        }
        // A request that thinks may not set a temperature.
        (_, _, Some(temperature)) => drop(set("temperature", temperature.into())),
        _ => {}
    }
    fields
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
