//! The fields of a Gemini request that follow its contents.

use serde_json::{Map, Value, json};

use super::function_name;
use crate::model::catalogue::Trait;
use crate::model::wire::{Context, fields};
use crate::model::{ThinkingMode, ToolChoice};
use crate::vocabulary::ThinkingLevel;

pub(super) fn settings(context: &Context) -> Map<String, Value> {
    let generation = fields([
        ("maxOutputTokens", context.target.max_tokens.map(Value::from)),
        ("temperature", context.target.temperature(context.level()).map(Value::from)),
        ("thinkingConfig", thinking(context)),
    ]);
    let calling = match context.tool_choice() {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({"mode": "NONE"})),
        ToolChoice::Required => Some(json!({"mode": "ANY"})),
        ToolChoice::Name(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [function_name(name, context)]})),
    };
    fields([
        ("generationConfig", (!generation.is_empty()).then(|| generation.into())),
        ("toolConfig", calling.map(|calling| json!({"functionCallingConfig": calling}))),
    ])
}

fn thinking(context: &Context) -> Option<Value> {
    let target = context.target;
    let (level, budget) = match context.level() {
        ThinkingLevel::Off => return target.has(Trait::Budget).then(|| json!({"thinkingBudget": 0})),
        ThinkingLevel::Minimal => ("MINIMAL", 512),
        ThinkingLevel::Low => ("LOW", 2048),
        ThinkingLevel::Medium => ("MEDIUM", 8192),
        // Few models have it.
        ThinkingLevel::Xhigh if target.facts.is_some() => ("XHIGH", 24_576),
        ThinkingLevel::High | ThinkingLevel::Xhigh | ThinkingLevel::Max => ("HIGH", 24_576),
    };
    let by_model = target.has(Trait::Budget) || target.info.id.contains("gemini-2");
    let takes_budget = target.thinking_mode.map_or(by_model, |mode| mode == ThinkingMode::Budget);
    let depth =
        if takes_budget { ("thinkingBudget", Some(budget.into())) } else { ("thinkingLevel", Some(level.into())) };
    Some(fields([depth, ("includeThoughts", context.shows_thinking().then_some(true.into()))]).into())
}
