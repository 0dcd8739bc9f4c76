//! Reads a Responses reply. Its content comes as deltas, then as whole items, then as the whole output, and a server
//! may leave out any of the three.

use std::collections::VecDeque;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::event::{Enveloped, Identity, Item, ItemEvent, ItemKind, Kind, Label, Piece, Response};
use crate::model::failure::classify_body;
use crate::model::wire::{Parser, Progress, parse_event, too_large, unreadable};
use crate::model::{Delta, Failure, ending};
use crate::vocabulary::{Error, ErrorCode};

/// Each piece searches the open items, so their number is bounded.
const MOST_OPEN: usize = 1024;

#[derive(Default)]
pub(in crate::model) struct ReplyParser {
    progress: Progress,
    limit: usize,
    open: Vec<Open>,
    items_seen: usize,
    calls_made: usize,
    /// The number of the item that the last block belongs to.
    writing: Option<usize>,
    refusal: String,
}

/// An item that has not given all that it has.
struct Open {
    number: usize,
    kind: ItemKind,
    index: Option<i64>,
    id: Option<String>,
    call_id: Option<String>,
    call: Option<usize>,
    /// The bytes that deltas have given.
    streamed: usize,
    paragraph: Option<i64>,
}

type Deltas = VecDeque<Delta>;

impl Parser for ReplyParser {
    fn new(_: String, limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    fn event(&mut self, name: &[u8], data: &[u8], deltas: &mut Deltas) -> Result<(), Failure> {
        let kind = match name {
            _ if data == b"[DONE]" => return self.progress.end(),
            b"" | b"message" => match read(data)? {
                Label { kind: Some(kind), .. } => Kind::named(kind.as_bytes()),
                Label { error, .. } => error.map(|_| Kind::Error),
            },
            name => Kind::named(name),
        };
        match kind {
            Some(kind @ (Kind::Text | Kind::Refusal | Kind::Thinking | Kind::Arguments)) => {
                self.piece(kind, read(data)?, deltas)?;
            }
            Some(Kind::ItemAdded) => {
                let ItemEvent::<Item> { output_index, item } = read(data)?;
                self.begin(output_index, &item, deltas)?;
            }
            Some(Kind::ItemDone) => {
                let ItemEvent::<Item> { output_index, item } = read(data)?;
                let whole = || Ok(read::<ItemEvent<Value>>(data)?.item);
                self.finish(output_index, item, whole, deltas)?;
            }
            Some(Kind::Created) => {
                let id = parse_event::<Enveloped<Identity>>(data).ok().and_then(|created| created.response.id);
                deltas.extend(id.map(Delta::ResponseId));
            }
            Some(Kind::End(status)) => {
                let response = read::<Enveloped<Response<Vec<IgnoredAny>>>>(data)?.response;
                let items = response.output.as_ref().map_or(0, Vec::len);
                if items > 0 && (items > self.items_seen || !self.open.is_empty()) {
                    self.rest(read::<Enveloped<Response<_>>>(data)?.response.output.unwrap_or_default(), deltas)?;
                }
                self.end(response, status, data, None, deltas)?;
            }
            Some(Kind::Error) => return Err(classify_body(None, data)),
            Some(Kind::Ping) if self.open.last().is_some_and(|open| open.kind == ItemKind::Reasoning) => {
                deltas.push_back(Delta::Alive);
            }
            Some(Kind::Ping) | None => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &[u8], deltas: &mut Deltas) -> Result<(), Failure> {
        let mut response = match parse_event::<Response<Vec<Value>>>(body) {
            Ok(response) => response,
            Err(fault) if fault.is_eof() => return Err(Failure::ended_early()),
            Err(_) => return Ok(()),
        };
        let Some(output) = response.output.take() else { return Ok(()) };
        deltas.extend(parse_event::<Identity>(body).ok().and_then(|found| found.id).map(Delta::ResponseId));
        self.rest(output, deltas)?;
        self.end(response, "completed", body, Some(200), deltas)
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}

impl ReplyParser {
    fn begin(&mut self, index: Option<i64>, item: &Item, deltas: &mut Deltas) -> Result<usize, Failure> {
        let at = self.add(item.kind, index, item.id.clone())?;
        if item.kind == ItemKind::FunctionCall {
            (self.open[at].call_id, self.open[at].call) = (item.call_id.clone(), Some(self.calls_made));
            (self.calls_made, self.writing) = (self.calls_made + 1, None);
            let [id, name] = [&item.call_id, &item.name].map(|text| text.clone().unwrap_or_default());
            deltas.push_back(Delta::Call { id, name });
        }
        Ok(at)
    }

    fn add(&mut self, kind: ItemKind, index: Option<i64>, id: Option<String>) -> Result<usize, Failure> {
        let held = |open: &Open| [&open.id, &open.call_id].into_iter().flatten().map(String::len).sum::<usize>();
        if self.open.len() == MOST_OPEN || self.open.iter().map(held).sum::<usize>() > self.limit {
            return Err(too_large(self.limit));
        }
        let number = self.items_seen;
        self.items_seen += 1;
        self.open.push(Open { number, kind, index, id, call_id: None, call: None, streamed: 0, paragraph: None });
        Ok(self.open.len() - 1)
    }

    /// Servers leave out indexes or ids, or change an item's id on the way, so the surest sign that both sides have counts.
    fn find(&self, kind: ItemKind, index: Option<i64>, id: Option<&str>, call_id: Option<&str>) -> Option<usize> {
        self.open.iter().rposition(|open| {
            let same = |old: &Option<String>, new: Option<&str>| Some(old.as_deref()? == new?);
            let same_index = open.index.zip(index).map(|(old, new)| old == new);
            open.kind == kind && same(&open.call_id, call_id).or(same_index).or(same(&open.id, id)).unwrap_or(true)
        })
    }

    fn piece(&mut self, kind: Kind, piece: Piece, deltas: &mut Deltas) -> Result<(), Failure> {
        let Piece { output_index, item_id, summary_index, delta: mut text } = piece;
        let item_kind = match kind {
            Kind::Arguments => ItemKind::FunctionCall,
            Kind::Thinking => ItemKind::Reasoning,
            _ => ItemKind::Message,
        };
        let at = match self.find(item_kind, output_index, item_id.as_deref(), None) {
            Some(at) => at,
            // The whole item will say which call these belong to.
            None if kind == Kind::Arguments => return Ok(()),
            None => self.add(item_kind, output_index, item_id)?,
        };
        let open = &mut self.open[at];
        if std::mem::replace(&mut open.paragraph, summary_index) != summary_index && open.streamed > 0 {
            text.insert_str(0, "\n\n");
        }
        if kind == Kind::Refusal {
            self.refuse(&text);
        }
        self.write(at, text, deltas);
        Ok(())
    }

    fn write(&mut self, at: usize, text: String, deltas: &mut Deltas) {
        let open = &mut self.open[at];
        if text.is_empty() {
            return;
        }
        open.streamed += text.len();
        if let Some(call) = open.call {
            return deltas.push_back(Delta::Arguments { call, text });
        }
        if self.writing.replace(open.number).is_some_and(|last| last != open.number) {
            deltas.push_back(Delta::EndBlock);
        }
        deltas.push_back(if open.kind == ItemKind::Reasoning { Delta::Thinking(text) } else { Delta::Text(text) });
    }

    fn refuse(&mut self, text: &str) {
        if self.refusal.len() < self.limit {
            self.refusal.push_str(text);
        }
    }

    /// Adds what the item's deltas did not give. `whole` gives the item as it came.
    fn finish(
        &mut self,
        index: Option<i64>,
        item: Item,
        whole: impl FnOnce() -> Result<Value, Failure>,
        deltas: &mut Deltas,
    ) -> Result<(), Failure> {
        let at = match self.find(item.kind, index, item.id.as_deref(), item.call_id.as_deref()) {
            Some(at) => at,
            None => self.begin(index, &item, deltas)?,
        };
        let (streamed, number) = (self.open[at].streamed, self.open[at].number);
        let unsent = |text: String| text.get(streamed..).unwrap_or_default().to_owned();
        match item.kind {
            ItemKind::FunctionCall => {
                let text = item.arguments.map(|given| given.as_str().map_or_else(|| given.to_string(), String::from));
                self.write(at, unsent(text.unwrap_or_default()), deltas);
            }
            ItemKind::Message => {
                let refusal = joined(&item.content, "refusal", "");
                self.refuse(if streamed == 0 { &refusal } else { "" });
                self.write(at, unsent(joined(&item.content, "text", "") + &refusal), deltas);
                if self.open[at].streamed > 0 {
                    deltas.extend(item.phase.map(Delta::TextSignature));
                }
            }
            ItemKind::Reasoning => {
                let plain = joined(&item.content, "text", "\n\n");
                if streamed == 0 {
                    let summary = Some(joined(&item.summary, "text", "\n\n")).filter(|summary| !summary.is_empty());
                    self.write(at, summary.unwrap_or_else(|| plain.clone()), deltas);
                }
                // With neither, the server would look for the item in its store. Azure adds the first at the end.
                if item.encrypted_content.is_none_or(|content| content.is_empty()) && plain.is_empty() {
                    self.open[at].streamed = self.open[at].streamed.max(1);
                    return Ok(());
                }
                let item = whole()?.to_string();
                if self.writing == Some(number) {
                    deltas.push_back(Delta::Signature(item));
                } else {
                    self.writing = None;
                    deltas.push_back(Delta::RedactedThinking(item));
                }
            }
            ItemKind::Unknown => {}
        }
        if self.writing.take_if(|writing| *writing == number).is_some() {
            deltas.push_back(Delta::EndBlock);
        }
        self.open.remove(at);
        Ok(())
    }

    /// Takes from the whole output the items that events have not finished.
    fn rest(&mut self, output: Vec<Value>, deltas: &mut Deltas) -> Result<(), Failure> {
        let seen = self.items_seen as i64;
        for (index, whole) in (0..).zip(output) {
            let item = Item::deserialize(&whole).map_err(unreadable)?;
            if index >= seen || self.find(item.kind, Some(index), item.id.as_deref(), item.call_id.as_deref()).is_some()
            {
                self.finish(Some(index), item, || Ok(whole), deltas)?;
            }
        }
        Ok(())
    }

    /// `status` counts if the response has none of its own.
    fn end<O>(
        &mut self,
        response: Response<O>,
        status: &str,
        data: &[u8],
        http_status: Option<u16>,
        deltas: &mut Deltas,
    ) -> Result<(), Failure> {
        deltas.extend(response.usage.map(|counts| Delta::Usage(counts.into())));
        if response.error.is_some() {
            return Err(classify_body(http_status, data));
        }
        if !self.refusal.is_empty() {
            return Err(Error::new(ErrorCode::Refused, format!("the model refused: {}", self.refusal)).into());
        }
        let own_status = response.status.filter(|_| status == "completed");
        let reason = response.incomplete_details.and_then(|details| details.reason).filter(|reason| !reason.is_empty());
        let stop = ending::judge(reason.or(own_status).as_deref().unwrap_or(status), self.calls_made > 0, None)?;
        deltas.push_back(Delta::Stop(stop));
        self.progress = Progress::Ended;
        Ok(())
    }
}

fn read<T: DeserializeOwned>(data: &[u8]) -> Result<T, Failure> {
    parse_event(data).map_err(unreadable)
}

/// That field of each of a list of parts.
fn joined(parts: &Option<Value>, field: &str, between: &str) -> String {
    let parts = parts.iter().filter_map(Value::as_array).flatten();
    parts.filter_map(|part| part[field].as_str()).collect::<Vec<_>>().join(between)
}
