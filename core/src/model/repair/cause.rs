//! Reads from a refusal's wording what in the request is at fault. Few of them have a code.

use crate::model::Failure;
use crate::vocabulary::ErrorCode;

const IMAGE: &[&str] = &["image", "picture", "png", "jpeg", "gif", "webp", "pixel", "vision"];
const DOCUMENT: &[&str] = &["document ", "document.", "document'", "document`", "documents", "pdf", "file", "pages"];
const ATTACHMENT: &[&str] = &[
    "mime",
    "media",
    "base64",
    "inline_data",
    "inlinedata",
    "multimodal",
    "multi-modal",
    "content type",
    "attachment",
];
const TOO_MANY: &[&str] = &["too many", "at most", "maximum of", "maximum number", "many-image", "total size"];
const TOO_LARGE: &[&str] = &["too large", "too_large", "too big", "exceed", "larger than"];
const AFTER_RESULT: &[&str] = &["after role", "after tool", "after a tool", "follow a tool", "message order"];
const ROLES: &[&str] = &["role", "alternat", "consecutive", "successive", "first message", "user turn", "user message"];
const NO_SYSTEM: &[&str] =
    &["system role", "role 'system'", "system message", "system prompt", "developer instruction"];
const THINKING: &[&str] = &["signature", "encrypted", "thinking", "reasoning", "thought", "'rs_", " rs_"];
const WANTED: &[&str] = &["missing", "passed back", "must start with", "expected `thinking`", "is required"];
const SCHEMA: &[&str] = &["schema", "function_parameters", "function_declarations", ".parameters", ".items"];
const UNION: &[&str] = &["top level", "top-level", "anyof", "oneof", "allof", "type 'object'"];
const CALL_ID: &[&str] = &["call id", "call_id", "tool_use.id", "\"id\""];
const UNWANTED: &[&str] = &[
    "support",
    "unknown",
    "unrecognized",
    "unexpected",
    "not permitted",
    "not allowed",
    "deprecated",
    "must be verified",
];
/// Each with the words that name it.
const OPTIONAL_FIELDS: [(&str, &str); 7] = [
    ("temperature", "temperature"),
    ("stream_options", "stream_options"),
    ("prompt_cache_key", "prompt_cache_key"),
    ("summary", "summar"),
    ("display", "display"),
    ("include", "include"),
    ("include", "encrypted content is not supported"),
];

/// A failure, and what in the request may have caused it, the likeliest first.
pub(in crate::model) struct Refusal {
    pub failure: Failure,
    pub causes: Vec<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::model) enum Cause {
    /// Too many bytes, images or pages in all.
    Bulk,
    Attachment {
        images: bool,
        documents: bool,
        by_size: bool,
    },
    Roles {
        after_result: bool,
    },
    SystemRole,
    Thinking,
    MissingThinking,
    MissingSignature,
    Schema {
        union: bool,
    },
    CallIds,
    Field(&'static str),
    LimitField,
    /// The request as such was refused, so any part of it may be the cause.
    Any,
}

impl Refusal {
    /// `wording` is the error's codes and message, in lower case.
    pub fn new(failure: Failure, status: Option<u16>, wording: &str) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| wording.contains(phrase));
        let (images, documents, either) = (says(IMAGE), says(DOCUMENT), says(ATTACHMENT));
        let attachment =
            Cause::Attachment { images: images || either, documents: documents || either, by_size: says(TOO_LARGE) };
        let names_attachment = images || documents || either;
        let causes = match (failure.error.code, status) {
            (ErrorCode::ContextOverflow, _) if crate::model::failure::is_about_bytes(status, wording) => {
                vec![Cause::Bulk]
            }
            (ErrorCode::Refused, _) if images => vec![attachment],
            // A chat template's refusal may come with 500, and OpenRouter's of an image with 404.
            (ErrorCode::Provider, None | Some(200 | 400 | 404 | 415 | 422 | 500)) => {
                let fields = OPTIONAL_FIELDS.into_iter().filter(|(_, words)| says(&[words]) && says(UNWANTED));
                let found = [
                    (says(&["max_completion_tokens"]) && says(UNWANTED), Cause::LimitField),
                    (says(SCHEMA), Cause::Schema { union: says(UNION) }),
                    (says(THINKING) && says(WANTED) && says(&["signature"]), Cause::MissingSignature),
                    (says(THINKING) && says(WANTED), Cause::MissingThinking),
                    (says(THINKING), Cause::Thinking),
                    (says(CALL_ID), Cause::CallIds),
                    (says(NO_SYSTEM), Cause::SystemRole),
                    (names_attachment && says(TOO_MANY), Cause::Bulk),
                    (names_attachment, attachment),
                    (says(ROLES) || says(AFTER_RESULT), Cause::Roles { after_result: says(AFTER_RESULT) }),
                    (matches!(status, Some(400 | 422)) && !failure.transient, Cause::Any),
                ];
                let found = found.into_iter().filter_map(|(is_said, cause)| is_said.then_some(cause));
                fields.map(|(field, _)| Cause::Field(field)).chain(found).collect()
            }
            _ => Vec::new(),
        };
        Self { failure, causes }
    }
}

impl<F: Into<Failure>> From<F> for Refusal {
    fn from(failure: F) -> Self {
        Self { failure: failure.into(), causes: Vec::new() }
    }
}
