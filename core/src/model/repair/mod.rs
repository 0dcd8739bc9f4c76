//! Changes a request that a provider refused for something in it, so that no history jams a session.

mod attachments;
mod attempts;
mod cause;
mod custom;
mod schemas;
mod steps;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) use self::attempts::shrink_memo;
pub(super) use attempts::{Replies, Route, ask};
pub(super) use cause::{Cause, Refusal};
pub(super) use custom::Repaired;
pub(super) use schemas::SchemaForm;

use super::quirks::Quirks;
use crate::vocabulary::{AssistantContent, AssistantMessage, Content, Document, Message};

/// What one session has learned about one model. It shapes each request, and never the transcript.
#[derive(Clone)]
pub(super) struct Repairs {
    pub quirks: Quirks,
    /// Optional fields that the server does not take.
    pub dropped_fields: Vec<&'static str>,
    /// Fingerprints, which outlast the copies that compaction and handlers make of a message.
    left_out: HashSet<u64>,
    stale_signatures: HashSet<u64>,
}

impl Repairs {
    pub fn none(quirks: Quirks) -> Self {
        Self { quirks, dropped_fields: Vec::new(), left_out: HashSet::new(), stale_signatures: HashSet::new() }
    }

    /// What stands for that block of the message, if it is left out.
    pub fn note_for(&self, message: &Message, block: &Content) -> Option<String> {
        let data = block.data().filter(|_| !self.left_out.is_empty())?;
        let is_left_out = self.left_out.contains(&attachments::key(message, data));
        is_left_out.then(|| note(block, "the provider refused the request with it"))
    }

    pub fn schema_form(&self) -> SchemaForm {
        SchemaForm { flat: self.quirks.flat_schemas, complete: self.quirks.complete_schemas, constants_as_enums: false }
    }

    pub fn is_stale(&self, signature: &str) -> bool {
        !self.stale_signatures.is_empty() && self.stale_signatures.contains(&fingerprint(signature))
    }
}

pub(super) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What the model reads in place of an image or a document.
pub(super) fn note(block: &Content, why: &str) -> String {
    format!("({} was left out: {why}.)", described(block))
}

pub(super) fn described(block: &Content) -> String {
    match block {
        Content::Document(document) => described_document(document),
        _ => "An image".into(),
    }
}

pub(super) fn described_document(document: &Document) -> String {
    document.name.as_ref().map_or_else(|| "A document".into(), |name| format!("The document {name:?}"))
}

fn signatures(reply: &AssistantMessage) -> impl Iterator<Item = &str> {
    let of_blocks = reply.content.iter().filter_map(|block| match block {
        AssistantContent::Thinking { thinking_signature, .. } => thinking_signature.as_deref(),
        AssistantContent::ToolCall(call) => call.thought_signature.as_deref(),
        AssistantContent::Text { .. } => None,
    });
    of_blocks.chain(reply.text_signatures.iter().map(String::as_str).filter(|signature| !signature.is_empty()))
}
