//! OpenAI Chat Completions, and the servers that imitate it.

mod calls;
mod chunk;
mod reply;
mod request;

pub(super) use reply::ReplyParser;
pub(super) use request::OpenAi;

/// The fields in which servers stream reasoning. A thinking block's signature names the one to send it back in.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// Starts the signature of thinking that came as a part of `content`, as Mistral's does. The part's own follows.
const THINKING_PART: &str = "part:";
