//! What the HTTP APIs share: the connection, the event stream and the request body.

mod adapter;
mod arrange;
mod body;
mod cache_counts;
mod client;
mod context;
mod decoder;
mod exchange;
mod first;
mod mould;
mod names;
mod reading;
mod schema_texts;
mod sse;

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::{Map, Value};

pub(super) use adapter::Adapter;
pub(super) use arrange::{PDF, Visible, text_of};
pub(super) use body::{Json, fields};
pub(super) use cache_counts::CacheCounts;
pub(crate) use client::redirecting_client_for;
pub use client::trust_certificates_in;
pub(super) use context::Context;
pub(super) use decoder::{Decoder, decode, parse_event, unreadable};
pub(super) use first::First;
pub(super) use mould::Mould;
pub(super) use names::{StableHash, call_id, call_name};
pub(super) use sse::too_large;

use super::target::Target;
use super::{Delta, Failure, Request};
use crate::vocabulary::{AssistantContent, AssistantMessage, Message, ToolResultMessage};

/// How one API spells a request.
pub(super) trait Dialect: 'static {
    type Parser: Parser;

    /// Whether plain text has a form as a document. If not, it goes as text.
    const TAKES_TEXT_DOCUMENTS: bool = false;
    const STARTS_WITH_USER: bool = false;

    /// Writes the body from its first byte to the inside of its list of messages.
    fn open(json: &mut Json, context: &Context);

    fn assistant(json: &mut Json, reply: &AssistantMessage, context: &Context);

    /// Writes the tool results and user messages that come after that reply. The model can read all that they hold.
    fn inputs(json: &mut Json, messages: &[Arc<Message>], after: Option<&AssistantMessage>, context: &Context);

    /// The fields that follow the messages.
    fn settings(context: &Context) -> Map<String, Value>;

    /// Whether the result may hold images and documents. If not, they follow in a user's message.
    fn attaches_to(_: &ToolResultMessage, _: &Context) -> bool {
        true
    }

    /// Identifies the prompt, if the API binds signatures to it.
    fn signature_scope(_: &Target, _: &Request) -> String {
        String::new()
    }

    /// What caches the prompt up to the last block that `inputs` wrote, whose output must then end in `}]}`.
    fn cache_mark(_: &Context) -> Option<&'static str> {
        None
    }
}

/// Providers refuse a reply that has no such block.
pub(super) fn says_something(block: &AssistantContent) -> bool {
    match block {
        AssistantContent::Text { text } => !text.trim().is_empty(),
        AssistantContent::Thinking { .. } => false,
        AssistantContent::ToolCall(_) => true,
    }
}

/// Turns one API's events into deltas.
pub(super) trait Parser: Send + Unpin + 'static {
    /// `limit` caps the bytes that it holds back.
    fn new(signature_scope: String, limit: usize) -> Self;

    fn event(&mut self, name: &[u8], data: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure>;

    /// Reads the reply of a server that did not stream.
    fn whole(&mut self, body: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure>;

    fn progress(&self) -> Progress;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Progress {
    #[default]
    Streaming,
    /// The stop reason has come, and usage may follow.
    Stopped,
    /// The end marker has come.
    Ended,
}

impl Progress {
    /// Takes the end marker, which is no substitute for a stop reason.
    pub fn end(&mut self) -> Result<(), Failure> {
        if *self == Self::Streaming {
            return Err(Failure::ended_early());
        }
        *self = Self::Ended;
        Ok(())
    }
}
