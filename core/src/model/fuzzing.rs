//! The reply parsers without their connection, for fuzzing. Each takes a body in chunks and the limit of one event.

use super::wire::decode;
use super::{Delta, Failure, anthropic, gemini, openai, responses};

pub fn parse_openai<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> (Vec<Delta>, Option<Failure>) {
    decode::<openai::ReplyParser>(chunks, limit)
}

pub fn parse_anthropic<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> (Vec<Delta>, Option<Failure>) {
    decode::<anthropic::ReplyParser>(chunks, limit)
}

pub fn parse_responses<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> (Vec<Delta>, Option<Failure>) {
    decode::<responses::ReplyParser>(chunks, limit)
}

pub fn parse_gemini<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> (Vec<Delta>, Option<Failure>) {
    decode::<gemini::ReplyParser>(chunks, limit)
}
