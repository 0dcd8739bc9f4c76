//! Reads a Gemini reply. It has no end marker, and a call comes whole.

use std::collections::VecDeque;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{NAME_PREFIX, needs_prefix};
use crate::model::failure::classify_body;
use crate::model::wire::{First, Parser, Progress, parse_event, unreadable};
use crate::model::{Delta, Failure, ending};
use crate::vocabulary::{Error, ErrorCode, Usage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk {
    candidates: Option<First<Candidate>>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Option<Box<Feedback>>,
    response_id: Option<String>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    content: Option<Parts>,
    finish_reason: Option<String>,
    finish_message: Option<String>,
}

#[derive(Deserialize)]
struct Parts {
    parts: Option<Vec<Part>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    function_call: Option<Call>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    name: Option<String>,
    args: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

#[derive(Default)]
pub(in crate::model) struct ReplyParser {
    progress: Progress,
    has_id: bool,
    calls_made: usize,
    /// Whether the last block is text that has no signature yet.
    in_text: bool,
    usage: Usage,
}

impl Parser for ReplyParser {
    fn new(_: String, _: usize) -> Self {
        Self::default()
    }

    fn event(&mut self, name: &[u8], data: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        match parse_event(data) {
            Ok(chunk) => self.chunk(chunk, data, None, deltas),
            Err(_) if data == b"[DONE]" => self.progress.end(),
            Err(fault) if matches!(name, b"" | b"message") => Err(unreadable(fault)),
            Err(_) => Ok(()),
        }
    }

    /// A gateway that drops `alt=sse` gives a list of chunks.
    fn whole(&mut self, body: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        let listed = if body.starts_with(b"[") { parse_event(body) } else { parse_event(body).map(|one| vec![one]) };
        let chunks: Vec<Box<RawValue>> = match listed {
            Ok(chunks) => chunks,
            Err(fault) if fault.is_eof() => return Err(Failure::ended_early()),
            Err(_) => return Ok(()),
        };
        for data in chunks.iter().map(|chunk| chunk.get().as_bytes()) {
            self.chunk(parse_event(data).map_err(unreadable)?, data, Some(200), deltas)?;
        }
        Ok(())
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

impl ReplyParser {
    fn chunk(
        &mut self,
        chunk: Chunk,
        data: &[u8],
        status: Option<u16>,
        deltas: &mut VecDeque<Delta>,
    ) -> Result<(), Failure> {
        if chunk.error.is_some() {
            return Err(classify_body(status, data));
        }
        if let Some(id) = chunk.response_id.filter(|_| !self.has_id) {
            self.has_id = true;
            deltas.push_back(Delta::ResponseId(id));
        }
        // Every chunk has counts, and on Vertex most have them empty.
        if let Some(usage) = chunk.usage_metadata.map(Usage::from).filter(|usage| usage.total_tokens > 0)
            && std::mem::replace(&mut self.usage, usage) != usage
        {
            deltas.push_back(Delta::Usage(usage));
        }
        if let Some(reason) = chunk.prompt_feedback.and_then(|feedback| feedback.block_reason) {
            return Err(
                Error::new(ErrorCode::Refused, format!("a content filter refused the prompt ({reason})")).into()
            );
        }
        let candidate = chunk.candidates.and_then(|first| first.0).filter(|_| self.progress == Progress::Streaming);
        let Some(Candidate { content, finish_reason, finish_message }) = candidate else { return Ok(()) };
        for part in content.and_then(|content| content.parts).into_iter().flatten() {
            self.part(part, deltas);
        }
        if let Some(reason) =
            finish_reason.filter(|reason| !matches!(reason.as_str(), "" | "FINISH_REASON_UNSPECIFIED"))
        {
            deltas.push_back(Delta::Stop(ending::judge(&reason, self.calls_made > 0, finish_message.as_deref())?));
            self.progress = Progress::Stopped;
        }
        Ok(())
    }

    fn part(&mut self, part: Part, deltas: &mut VecDeque<Delta>) {
        let signature = part.thought_signature.filter(|signature| !signature.is_empty());
        if let Some(Call { id, name, args }) = part.function_call {
            let (call, name) = (self.calls_made, name.unwrap_or_default());
            let name = name.strip_prefix(NAME_PREFIX).filter(|own| needs_prefix(own)).unwrap_or(&name).into();
            (self.calls_made, self.in_text) = (call + 1, false);
            deltas.push_back(Delta::Call { id: id.unwrap_or_default(), name });
            deltas.extend(args.map(|args| Delta::Arguments { call, text: Box::<str>::from(args).into() }));
            return deltas.extend(signature.map(|signature| Delta::CallSignature { call, signature }));
        }
        let is_thought = part.thought == Some(true);
        if let Some(text) = part.text.filter(|text| !text.is_empty()) {
            self.in_text = !is_thought;
            deltas.push_back(if is_thought { Delta::Thinking(text) } else { Delta::Text(text) });
        }
        // A reply's last signature may come on a part without text. Signed parts are never merged.
        if let Some(signature) = signature {
            let on_text = std::mem::take(&mut self.in_text) && !is_thought;
            deltas.extend([
                if on_text { Delta::TextSignature(signature) } else { Delta::Signature(signature) },
                Delta::EndBlock,
            ]);
        }
    }
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let read = counts.cached_content_token_count.unwrap_or(0);
        let output =
            counts.candidates_token_count.unwrap_or(0).saturating_add(counts.thoughts_token_count.unwrap_or(0));
        Self::new(counts.prompt_token_count.unwrap_or(0).saturating_sub(read), output, read, 0)
    }
}
