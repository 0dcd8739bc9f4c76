//! Anthropic Messages.

mod reply;
mod request;
mod settings;

pub(super) use reply::ReplyParser;
pub(super) use request::Anthropic;
