//! Where a server departs from its API. A preset knows some of it, and a session learns the rest from refusals.

use super::{Api, Endpoint, MaxTokensField};

#[derive(Clone, Copy)]
pub(super) struct Quirks {
    pub max_tokens_field: MaxTokensField,
    /// Takes `stream_options`.
    pub stream_options: bool,
    /// Takes `prompt_cache_key`.
    pub cache_key: bool,
    /// Caches a Chat Completions prompt only up to a `cache_control` mark.
    pub cache_marks: bool,
    /// Says in its usage what it charged.
    pub reports_cost: bool,
    /// Thinks unless `thinking.type` is `disabled`.
    pub thinking_switch: bool,
    /// Takes the effort `max` on Chat Completions.
    pub max_effort: bool,
    /// Wants call ids of exactly nine letters or digits.
    pub short_call_ids: bool,
    /// A Gemini that knows neither ids of calls nor attachments in their results.
    pub plain_calls: bool,
    /// Wants `reasoning_content` on each past reply, also on one that made no call.
    pub needs_reasoning: bool,
    /// Wants a thought signature on the first call of each past reply.
    pub needs_call_signature: bool,
    /// Cannot think in the middle of a turn whose earlier thinking it is not sent.
    pub needs_turn_signed: bool,
    /// Wants the user first, and no role twice in a row.
    pub alternates: bool,
    /// Wants a reply between tool results and a user's message.
    pub answers_results: bool,
    /// Takes a system prompt.
    pub system_role: bool,
    /// Wants `items` in each array's schema.
    pub complete_schemas: bool,
    /// Wants a plain object at the top of a schema.
    pub flat_schemas: bool,
}

/// What most compatible servers accept.
pub(super) const COMPATIBLE: Quirks = Quirks {
    max_tokens_field: MaxTokensField::MaxTokens,
    stream_options: true,
    cache_key: false,
    cache_marks: false,
    reports_cost: false,
    thinking_switch: false,
    max_effort: true,
    short_call_ids: false,
    plain_calls: false,
    needs_reasoning: false,
    needs_call_signature: false,
    needs_turn_signed: false,
    alternates: false,
    answers_results: false,
    system_role: true,
    complete_schemas: false,
    flat_schemas: false,
};

impl Quirks {
    pub fn of(endpoint: &Endpoint, api: Api, preset: Option<Self>) -> Self {
        let mut quirks = preset.unwrap_or(COMPATIBLE);
        let id = endpoint.id.to_ascii_lowercase();
        let is_of = |families: &[&str]| families.iter().any(|family| id.contains(family));
        quirks.max_tokens_field = endpoint.max_tokens_field.unwrap_or(quirks.max_tokens_field);
        quirks.cache_marks &= is_of(&["anthropic/"]);
        // Mistral's chat templates check ids wherever its models are served.
        quirks.short_call_ids |= is_of(&["mistral", "mixtral", "ministral", "magistral", "codestral", "devstral"]);
        quirks.plain_calls = api == Api::GoogleGenerativeAi && is_of(&["gemini-1", "gemini-2", "gemma"]);
        quirks
    }
}
