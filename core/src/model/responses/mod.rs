//! OpenAI Responses. Nothing is stored at the provider, so each request holds the whole conversation.

mod event;
mod reply;
mod request;

pub(super) use reply::ReplyParser;
pub(super) use request::Responses;
