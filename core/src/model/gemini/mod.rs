//! Gemini's `streamGenerateContent`.

mod reply;
mod request;
mod settings;

use std::borrow::Cow;

use super::wire::{Context, call_name};
pub(super) use reply::ReplyParser;
pub(super) use request::Gemini;

/// Gemini takes this for the signature of a call that it did not make.
pub(super) const UNSIGNED: &str = "skip_thought_signature_validator";

/// Goes before a tool's name that starts with something which Gemini forbids there.
const NAME_PREFIX: &str = "_tool_";

fn needs_prefix(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

fn function_name<'a>(name: &'a str, context: &Context) -> Cow<'a, str> {
    let name = call_name(name, context);
    if needs_prefix(&name) { format!("{NAME_PREFIX}{name}").into() } else { name }
}
