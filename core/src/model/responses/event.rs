//! The parts of a Responses event that matter.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::wire::CacheCounts;
use crate::vocabulary::Usage;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Created,
    ItemAdded,
    ItemDone,
    Text,
    Refusal,
    Thinking,
    Arguments,
    /// With the status that it stands for.
    End(&'static str),
    Error,
    Ping,
}

impl Kind {
    /// `None` for the many events that only repeat others.
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"response.output_text.delta" => Self::Text,
            b"response.function_call_arguments.delta" => Self::Arguments,
            b"response.reasoning_summary_text.delta" | b"response.reasoning_text.delta" => Self::Thinking,
            b"response.refusal.delta" => Self::Refusal,
            b"response.output_item.added" => Self::ItemAdded,
            b"response.output_item.done" => Self::ItemDone,
            b"response.created" => Self::Created,
            b"response.completed" | b"response.done" => Self::End("completed"),
            b"response.incomplete" => Self::End("incomplete"),
            b"response.failed" => Self::End("failed"),
            b"response.cancelled" => Self::End("cancelled"),
            b"error" | b"response.error" => Self::Error,
            b"keepalive" | b"ping" => Self::Ping,
            _ => return None,
        })
    }
}

/// What an event that has no name says of itself.
#[derive(Deserialize)]
pub(super) struct Label {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct Piece {
    pub output_index: Option<i64>,
    pub item_id: Option<String>,
    pub summary_index: Option<i64>,
    pub delta: String,
}

#[derive(Deserialize)]
pub(super) struct ItemEvent<I = Item> {
    pub output_index: Option<i64>,
    pub item: I,
}

#[derive(Deserialize)]
pub(super) struct Item {
    #[serde(rename = "type")]
    pub kind: ItemKind,
    pub id: Option<String>,
    pub call_id: Option<String>,
    pub name: Option<String>,
    /// JSON text, or from some servers the object itself.
    pub arguments: Option<Value>,
    pub phase: Option<String>,
    pub content: Option<Value>,
    pub summary: Option<Value>,
    pub encrypted_content: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ItemKind {
    Message,
    Reasoning,
    FunctionCall,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
pub(super) struct Enveloped<R> {
    pub response: R,
}

#[derive(Deserialize)]
pub(super) struct Identity {
    pub id: Option<String>,
}

/// `O` is the output, which is read only when the events before have not given all of it.
#[derive(Deserialize)]
pub(super) struct Response<O> {
    pub status: Option<String>,
    pub incomplete_details: Option<Incomplete>,
    pub error: Option<IgnoredAny>,
    pub usage: Option<Counts>,
    pub output: Option<O>,
}

#[derive(Deserialize)]
pub(super) struct Incomplete {
    pub reason: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CacheCounts>,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let cache = counts.input_tokens_details.unwrap_or_default();
        cache.usage(counts.input_tokens.unwrap_or(0), counts.output_tokens.unwrap_or(0))
    }
}
