//! Reads a Chat Completions reply.

use std::collections::VecDeque;

use serde_json::Value;

use super::calls::Calls;
use super::chunk::{Choice, Chunk, Identity, Piece, WholeChoice};
use super::{REASONING_FIELDS, THINKING_PART};
use crate::model::failure::classify_body;
use crate::model::wire::{Mould, Parser, Progress, parse_event, too_large, unreadable};
use crate::model::{Delta, Failure, ending};
use crate::vocabulary::{Error, ErrorCode, Usage};

/// Azure's first chunk has an empty id, and some servers never send one.
const CHUNKS_SEARCHED_FOR_ID: u8 = 3;

#[derive(Default)]
pub(in crate::model) struct ReplyParser {
    progress: Progress,
    limit: usize,
    id_searches: u8,
    calls: Calls,
    /// Whether the open block is thinking that has its signature.
    signed: bool,
    /// OpenRouter's record of the reasoning, which it wants back whole.
    details: Vec<Value>,
    detail_bytes: usize,
    refusal: String,
    /// Whether usage has come in a chunk of its own, and nothing since.
    is_counted: bool,
    mould: Mould,
}

impl Parser for ReplyParser {
    fn new(_: String, limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    fn event(&mut self, name: &[u8], data: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        if data == b"[DONE]" {
            // Some gateways give no reason. Others add the marker to a reply that broke off, but that has no usage.
            if self.is_counted && self.calls.are_whole() {
                self.stop("stop", deltas)?;
            }
            return self.progress.end();
        }
        if let Some(text) = self.mould.text_in(data) {
            self.is_counted &= text.is_empty();
            self.text(text, deltas);
            return Ok(());
        }
        match parse_event::<Chunk<Choice>>(data) {
            Ok(chunk) => {
                if chunk.is_only_text() {
                    self.mould.take_from(data, r#""content""#);
                }
                self.chunk(chunk, data, None, deltas)
            }
            Err(fault) if matches!(name, b"" | b"message") => Err(unreadable(fault)),
            Err(_) => Ok(()),
        }
    }

    fn whole(&mut self, body: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        match parse_event::<Chunk<WholeChoice>>(body) {
            Ok(chunk) => self.chunk(chunk, body, Some(200), deltas),
            Err(fault) if fault.is_eof() => Err(Failure::ended_early()),
            Err(_) => Ok(()),
        }
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

impl ReplyParser {
    fn chunk(
        &mut self,
        chunk: Chunk<impl Into<Choice>>,
        data: &[u8],
        status: Option<u16>,
        deltas: &mut VecDeque<Delta>,
    ) -> Result<(), Failure> {
        // Mistral and vLLM put the fields of an error at the top level.
        let is_bare_error = || parse_event::<Value>(data).is_ok_and(|event| event["object"] == "error");
        if chunk.error.is_some() || chunk.choices.is_none() && is_bare_error() {
            return Err(classify_body(status, data));
        }
        if self.id_searches < CHUNKS_SEARCHED_FOR_ID {
            let id = parse_event::<Identity>(data).ok().map(|found| found.id).filter(|id| !id.is_empty());
            self.id_searches = if id.is_some() { CHUNKS_SEARCHED_FOR_ID } else { self.id_searches + 1 };
            deltas.extend(id.map(Delta::ResponseId));
        }
        let (mut reason, before) = (None, deltas.len());
        if let Some(choice) = chunk.choices.and_then(|first| first.0) {
            let Choice { delta, finish_reason, native_finish_reason } = choice.into();
            reason = finish_reason.filter(|reason| !reason.is_empty());
            if reason.as_deref().is_some_and(|reason| !ending::is_known_as_bad(reason)) {
                reason = native_finish_reason.filter(|native| ending::is_known_as_bad(native)).or(reason);
            }
            if let Some(piece) = delta {
                self.piece(*piece, deltas)?;
            }
        }
        let usage = chunk.usage.or_else(|| chunk.x_groq?.usage).map(|counts| Usage::from(*counts));
        self.is_counted = deltas.len() == before && usage.map_or(self.is_counted, |usage| usage.output > 0);
        deltas.extend(usage.map(Delta::Usage));
        reason.map_or(Ok(()), |reason| self.stop(&reason, deltas))
    }

    fn piece(&mut self, piece: Piece, deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        // Some servers fill both fields with the same text.
        let mut reasoning = REASONING_FIELDS.into_iter().zip([piece.reasoning_content, piece.reasoning]);
        if let Some((field, text)) =
            reasoning.find_map(|(field, text)| Some((field, text.filter(|text| !text.is_empty())?)))
        {
            deltas.push_back(Delta::Thinking(text));
            if !std::mem::replace(&mut self.signed, true) {
                deltas.push_back(Delta::Signature(field.into()));
            }
        }
        match piece.content {
            Some(Value::String(text)) => self.text(text, deltas),
            Some(Value::Array(parts)) => parts.iter().for_each(|part| self.part(part, deltas)),
            _ => {}
        }
        if let Some(refusal) = piece.refusal {
            self.refusal.push_str(&refusal);
            self.text(refusal, deltas);
        }
        if piece.reasoning_details.is_none() && piece.tool_calls.is_none() {
            return Ok(());
        }
        for detail in piece.reasoning_details.into_iter().flatten() {
            self.detail(detail);
        }
        let before = deltas.len();
        for call in piece.tool_calls.into_iter().flatten() {
            self.calls.add(call, deltas);
        }
        self.signed &= !deltas.range(before..).any(|delta| matches!(delta, Delta::Call { .. }));
        if self.detail_bytes + self.calls.held_bytes > self.limit { Err(too_large(self.limit)) } else { Ok(()) }
    }

    fn text(&mut self, text: String, deltas: &mut VecDeque<Delta>) {
        if !text.is_empty() {
            self.signed = false;
            deltas.push_back(Delta::Text(text));
        }
    }

    fn part(&mut self, part: &Value, deltas: &mut VecDeque<Delta>) {
        let thoughts = part["thinking"].as_array().into_iter().flatten().filter_map(|inner| inner["text"].as_str());
        let before = deltas.len();
        deltas.extend(thoughts.filter(|text| !text.is_empty()).map(|text| Delta::Thinking(text.into())));
        let signature = part["signature"].as_str().filter(|signature| !signature.is_empty());
        if (deltas.len() > before || signature.is_some()) && !std::mem::replace(&mut self.signed, true) {
            deltas.push_back(Delta::Signature(THINKING_PART.into()));
        }
        if let Some(signature) = signature {
            self.signed = false;
            deltas.extend([Delta::Signature(signature.into()), Delta::EndBlock]);
        }
        self.text(part["text"].as_str().unwrap_or_default().into(), deltas);
    }

    /// Joins the pieces of one text or summary. Encrypted entries come whole.
    fn detail(&mut self, detail: Value) {
        let joins = |last: &&mut Value| {
            matches!(detail["type"].as_str(), Some("reasoning.text" | "reasoning.summary"))
                && last["type"] == detail["type"]
                && last["index"] == detail["index"]
        };
        let (Some(Value::Object(last)), Some(fields)) = (self.details.last_mut().filter(joins), detail.as_object())
        else {
            self.detail_bytes += detail.to_string().len();
            return self.details.push(detail);
        };
        for (name, value) in fields {
            match (name.as_str(), last.get_mut(name), value) {
                ("text" | "summary", Some(Value::String(text)), Value::String(more)) => {
                    self.detail_bytes += more.len();
                    text.push_str(more);
                }
                (_, Some(old), _) if old == value || value.is_null() || value == "" => {}
                _ => {
                    self.detail_bytes += name.len() + value.to_string().len();
                    last.insert(name.clone(), value.clone());
                }
            }
        }
    }

    fn stop(&mut self, reason: &str, deltas: &mut VecDeque<Delta>) -> Result<(), Failure> {
        if self.progress != Progress::Streaming {
            return Ok(());
        }
        if !self.refusal.is_empty() {
            return Err(Error::new(ErrorCode::Refused, format!("the model refused: {}", self.refusal)).into());
        }
        let stop = ending::judge(reason, !self.calls.is_empty(), None)?;
        self.calls.finish(deltas);
        if !self.details.is_empty() {
            deltas.push_back(Delta::RedactedThinking(Value::from(std::mem::take(&mut self.details)).to_string()));
        }
        deltas.push_back(Delta::Stop(stop));
        self.progress = Progress::Stopped;
        Ok(())
    }
}
