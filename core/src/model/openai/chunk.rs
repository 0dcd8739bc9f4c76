//! The parts of a Chat Completions chunk that matter. A text chunk allocates nothing but its text.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::wire::{CacheCounts, First};
use crate::vocabulary::Usage;

#[derive(Deserialize)]
pub(super) struct Chunk<C> {
    pub choices: Option<First<C>>,
    pub usage: Option<Box<Counts>>,
    pub x_groq: Option<Box<Groq>>,
    pub error: Option<IgnoredAny>,
}

impl Chunk<Choice> {
    pub fn is_only_text(&self) -> bool {
        // The patterns name every field, so that a new one cannot be forgotten here.
        let Self { choices: Some(First(Some(choice))), usage: None, x_groq: None, error: None } = self else {
            return false;
        };
        let Choice { delta: Some(piece), finish_reason: None, native_finish_reason: _ } = choice else { return false };
        let Piece { content, refusal, reasoning_content, reasoning, reasoning_details, tool_calls } = &**piece;
        content.as_ref().and_then(Value::as_str).is_some_and(|text| !text.is_empty())
            && [refusal, reasoning_content, reasoning].into_iter().flatten().all(String::is_empty)
            && reasoning_details.as_ref().is_none_or(Vec::is_empty)
            && tool_calls.as_ref().is_none_or(Vec::is_empty)
    }
}

/// Read from the first chunks only.
#[derive(Deserialize)]
pub(super) struct Identity {
    pub id: String,
}

#[derive(Deserialize)]
pub(super) struct Choice {
    /// Boxed, as moving it out through each layer of the parser costs more than parsing it.
    pub delta: Option<Box<Piece>>,
    pub finish_reason: Option<String>,
    /// From OpenRouter, the reason that the provider behind it gave.
    pub native_finish_reason: Option<String>,
}

/// The choice of a reply that was not streamed.
#[derive(Deserialize)]
pub(super) struct WholeChoice {
    message: Option<Box<Piece>>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
}

impl From<WholeChoice> for Choice {
    fn from(WholeChoice { message: mut delta, finish_reason, native_finish_reason }: WholeChoice) -> Self {
        for (index, call) in delta.iter_mut().flat_map(|piece| piece.tool_calls.iter_mut().flatten()).enumerate() {
            call.index = Some(index as i64);
        }
        Self { delta, finish_reason, native_finish_reason }
    }
}

#[derive(Deserialize)]
pub(super) struct Piece {
    /// A string, or from Mistral a list of parts.
    pub content: Option<Value>,
    pub refusal: Option<String>,
    pub reasoning_content: Option<String>,
    pub reasoning: Option<String>,
    pub reasoning_details: Option<Vec<Value>>,
    pub tool_calls: Option<Vec<CallPiece>>,
}

#[derive(Deserialize)]
pub(super) struct CallPiece {
    pub index: Option<i64>,
    pub id: Option<String>,
    pub function: Option<Function>,
    pub extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
pub(super) struct Function {
    pub name: Option<String>,
    /// JSON text, or from some servers the object itself.
    pub arguments: Option<Value>,
}

#[derive(Deserialize)]
pub(super) struct Groq {
    pub usage: Option<Box<Counts>>,
}

#[derive(Deserialize)]
pub(super) struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
    prompt_cache_hit_tokens: Option<u64>,
    /// OpenRouter's charge in dollars. Other servers give these names other shapes.
    #[serde(default)]
    cost: Value,
    #[serde(default)]
    is_byok: Value,
    #[serde(default)]
    cost_details: Value,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let mut cache = counts.prompt_tokens_details.unwrap_or_default();
        cache.cached_tokens = cache.cached_tokens.or(counts.prompt_cache_hit_tokens);
        // xAI counts reasoning only in the total.
        let beyond_prompt =
            counts.total_tokens.zip(counts.prompt_tokens).map(|(all, prompt)| all.saturating_sub(prompt));
        let output = counts.completion_tokens.max(beyond_prompt).unwrap_or(0);
        let mut usage = cache.usage(counts.prompt_tokens.unwrap_or(0), output);
        // With a key of one's own, the provider bills its part apart.
        let upstream = counts.cost_details["upstream_inference_cost"].as_f64().filter(|_| counts.is_byok == true);
        usage.cost.total = counts.cost.as_f64().unwrap_or(0.0) + upstream.unwrap_or(0.0);
        usage
    }
}
