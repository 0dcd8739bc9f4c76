//! Reads a Messages reply. A text event allocates nothing but its text.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::failure::classify_body;
use crate::model::wire::{Mould, Parser, Progress, parse_event, too_large, unreadable};
use crate::model::{Delta, Failure, ending};
use crate::vocabulary::Usage;

/// The fields of all events in one struct, because serde would buffer a tagged enum.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<Kind>,
    index: Option<i64>,
    delta: Option<Piece>,
    content_block: Option<Value>,
    message: Option<Box<Envelope>>,
    usage: Option<Box<Counts>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct KindOnly {
    #[serde(rename = "type")]
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    MessageStart,
    ContentBlockStart,
    ContentBlockDelta,
    ContentBlockStop,
    MessageDelta,
    MessageStop,
    Ping,
    Error,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
struct Piece {
    #[serde(rename = "type")]
    kind: Option<PieceKind>,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PieceKind {
    TextDelta,
    ThinkingDelta,
    SignatureDelta,
    InputJsonDelta,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<String>,
    content: Option<Vec<Value>>,
    stop_reason: Option<String>,
    usage: Option<Box<Counts>>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default)]
pub(in crate::model) struct ReplyParser {
    progress: Progress,
    limit: usize,
    /// Until the first signature, which it goes out with.
    signature_scope: Option<String>,
    open_calls: BTreeMap<i64, OpenCall>,
    calls_made: usize,
    held_bytes: usize,
    /// Whether a thinking block is open. Only pings come while Claude thinks unseen.
    is_thinking: bool,
    usage: Usage,
    mould: Mould,
}

struct OpenCall {
    number: usize,
    /// The input that the block started with. It counts only if no pieces follow.
    input: Option<String>,
}

impl Parser for ReplyParser {
    fn new(signature_scope: String, limit: usize) -> Self {
        Self { signature_scope: Some(signature_scope), limit, ..Self::default() }
    }

    fn event(&mut self, name: &[u8], data: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        if let Some(text) = self.mould.text_in(data) {
            deltas.extend(filled(Some(text)).map(Delta::Text));
            return Ok(());
        }
        let event = match parse_event::<Event>(data) {
            Ok(event) => event,
            Err(_) if data == b"[DONE]" => return self.progress.end(),
            Err(fault) => {
                // An event of an unknown type may have any shape.
                let named = name.is_empty() || name.starts_with(b"message") || name.starts_with(b"content_block");
                return match parse_event::<KindOnly>(data).map(|event| event.kind) {
                    Ok(Kind::Error) => Err(classify_body(None, data)),
                    Ok(Kind::Unknown | Kind::Ping) => Ok(()),
                    Err(_) if !named => Ok(()),
                    _ => Err(unreadable(fault)),
                };
            }
        };
        let is_text = |piece: &Piece| piece.kind == Some(PieceKind::TextDelta) && piece.text.is_some();
        if event.kind == Some(Kind::ContentBlockDelta) && event.delta.as_ref().is_some_and(is_text) {
            self.mould.take_from(data, r#""text""#);
        }
        let index = event.index.unwrap_or(0);
        match event.kind {
            Some(Kind::ContentBlockDelta) => event.delta.into_iter().for_each(|piece| self.piece(index, piece, deltas)),
            Some(Kind::ContentBlockStart) => self.start(index, &event.content_block.unwrap_or_default(), deltas)?,
            Some(Kind::ContentBlockStop) => self.close(index, deltas),
            Some(Kind::MessageStart) => event.message.into_iter().for_each(|message| self.begin(*message, deltas)),
            Some(Kind::MessageDelta) => {
                self.count(event.usage, deltas);
                self.stop(event.delta.and_then(|piece| piece.stop_reason), deltas)?;
            }
            Some(Kind::MessageStop) => self.progress.end()?,
            Some(Kind::Ping) if self.is_thinking => deltas.push_back(Delta::Alive),
            kind if kind == Some(Kind::Error) || kind.is_none() && event.error.is_some() => {
                return Err(classify_body(None, data));
            }
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        let mut message = match parse_event::<Envelope>(body) {
            Ok(message) => message,
            Err(fault) if fault.is_eof() => return Err(Failure::ended_early()),
            Err(_) => return Ok(()),
        };
        let (blocks, reason) = (message.content.take(), message.stop_reason.take());
        self.begin(message, deltas);
        for block in blocks.iter().flatten() {
            self.start(0, block, deltas)?;
            self.close(0, deltas);
        }
        self.stop(reason, deltas)
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

impl ReplyParser {
    fn begin(&mut self, message: Envelope, deltas: &mut VecDeque<Delta>) {
        deltas.extend(filled(message.id).map(Delta::ResponseId));
        self.count(message.usage, deltas);
    }

    fn start(&mut self, index: i64, block: &Value, deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        let field = |name: &str| filled(block[name].as_str().map(String::from));
        if let Some(call) = self.open_calls.remove(&index) {
            deltas.extend(call.unsent_input());
        }
        self.is_thinking = block["type"] == "thinking";
        match block["type"].as_str() {
            Some("text") => deltas.extend(field("text").map(Delta::Text)),
            Some("thinking") => {
                deltas.extend(field("thinking").map(Delta::Thinking));
                self.signed(field("signature").map(Delta::Signature), deltas);
            }
            Some("redacted_thinking") => self.signed(field("data").map(Delta::RedactedThinking), deltas),
            Some("tool_use") => {
                let input =
                    block["input"].as_object().filter(|input| !input.is_empty()).map(|_| block["input"].to_string());
                self.held_bytes += input.as_ref().map_or(0, String::len);
                self.open_calls.insert(index, OpenCall { number: self.calls_made, input });
                self.calls_made += 1;
                deltas.push_back(Delta::Call {
                    id: field("id").unwrap_or_default(),
                    name: field("name").unwrap_or_default(),
                });
            }
            _ => {}
        }
        if self.held_bytes > self.limit { Err(too_large(self.limit)) } else { Ok(()) }
    }

    fn piece(&mut self, index: i64, piece: Piece, deltas: &mut VecDeque<Delta>) {
        match piece.kind {
            Some(PieceKind::TextDelta) => deltas.extend(filled(piece.text).map(Delta::Text)),
            Some(PieceKind::ThinkingDelta) => deltas.extend(filled(piece.thinking).map(Delta::Thinking)),
            Some(PieceKind::SignatureDelta) => self.signed(filled(piece.signature).map(Delta::Signature), deltas),
            Some(PieceKind::InputJsonDelta) => {
                if let (Some(call), Some(text)) = (self.open_calls.get_mut(&index), filled(piece.partial_json)) {
                    call.input = None;
                    deltas.push_back(Delta::Arguments { call: call.number, text });
                }
            }
            Some(PieceKind::Unknown) | None => {}
        }
    }

    fn signed(&mut self, signature: Option<Delta>, deltas: &mut VecDeque<Delta>) {
        if let Some(signature) = signature {
            deltas.extend(self.signature_scope.take().map(Delta::SignatureScope));
            deltas.push_back(signature);
        }
    }

    fn close(&mut self, index: i64, deltas: &mut VecDeque<Delta>) {
        self.is_thinking = false;
        deltas.extend(self.open_calls.remove(&index).map_or(Some(Delta::EndBlock), OpenCall::unsent_input));
    }

    /// Counts are cumulative, and one that is left out stays as it was.
    fn count(&mut self, counts: Option<Box<Counts>>, deltas: &mut VecDeque<Delta>) {
        let Some(counts) = counts else { return };
        self.usage = Usage::new(
            counts.input_tokens.unwrap_or(self.usage.input),
            counts.output_tokens.unwrap_or(self.usage.output),
            counts.cache_read_input_tokens.unwrap_or(self.usage.cache_read),
            counts.cache_creation_input_tokens.unwrap_or(self.usage.cache_write),
        );
        deltas.push_back(Delta::Usage(self.usage));
    }

    fn stop(&mut self, reason: Option<String>, deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        let Some(reason) = filled(reason).filter(|_| self.progress == Progress::Streaming) else { return Ok(()) };
        let stop = ending::judge(&reason, self.calls_made > 0, None)?;
        deltas.extend(std::mem::take(&mut self.open_calls).into_values().filter_map(OpenCall::unsent_input));
        deltas.push_back(Delta::Stop(stop));
        self.progress = Progress::Stopped;
        Ok(())
    }
}

impl OpenCall {
    fn unsent_input(self) -> Option<Delta> {
        Some(Delta::Arguments { call: self.number, text: self.input? })
    }
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}
