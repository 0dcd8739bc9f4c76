//! Sorts the pieces of tool calls into calls, although servers omit, repeat and reuse both ids and indexes.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use super::chunk::CallPiece;
use crate::model::Delta;

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    /// The call that each index and id last stood for.
    by_index: HashMap<i64, usize>,
    by_id: HashMap<String, usize>,
    announced: usize,
    /// The bytes of the pieces that came before their call's name, or after the end of its arguments.
    pub held_bytes: usize,
}

#[derive(Default)]
struct Call {
    index: Option<i64>,
    id: String,
    name: String,
    /// Its number in the reply, once its name has come.
    number: Option<usize>,
    arguments: String,
    /// How much of the arguments has gone out.
    sent: usize,
    /// The length at which their outermost bracket first closed.
    whole: Option<usize>,
    signature: Option<String>,
    nesting: Nesting,
    /// Its name came again after its arguments had ended: more arguments would be another call's.
    renamed: bool,
}

impl Calls {
    pub fn add(&mut self, piece: CallPiece, deltas: &mut VecDeque<Delta>) {
        let function = piece.function.unwrap_or_default();
        let (id, mut name) = (piece.id.unwrap_or_default(), function.name.unwrap_or_default());
        let arguments = match function.arguments {
            Some(Value::String(text)) => text,
            other => other.map(|arguments| arguments.to_string()).unwrap_or_default(),
        };
        let signature =
            piece.extra_content.and_then(|extra| Some(extra["google"]["thought_signature"].as_str()?.into()));
        if id.is_empty() && name.is_empty() && arguments.is_empty() && signature.is_none() {
            return;
        }

        let candidate = self.candidate(piece.index, &id);
        let at = match candidate {
            Some(at) if self.calls[at].is_continued_by(&id, &name, &arguments) => at,
            _ => {
                if let Some(earlier) =
                    candidate.map(|at| &self.calls[at]).filter(|call| call.renamed && name.is_empty())
                {
                    name.clone_from(&earlier.name);
                }
                self.calls.push(Call { index: piece.index, ..Call::default() });
                self.calls.len() - 1
            }
        };
        self.by_index.extend(piece.index.map(|index| (index, at)));
        let call = &mut self.calls[at];
        if call.id.is_empty() && !id.is_empty() {
            self.by_id.insert(id.clone(), at);
            call.id = id;
        }
        if call.is_placeholder() && !arguments.trim().is_empty() {
            (call.arguments, call.whole, call.nesting) = Default::default();
        }
        call.renamed |= call.nesting.closed && !name.is_empty();
        call.nesting.read(&arguments);
        if call.name.is_empty() {
            call.name = name;
        }
        if call.name.is_empty() || call.whole.is_some() {
            self.held_bytes += size_of::<Call>() + call.id.len() + arguments.len();
        }
        if call.arguments.is_empty() {
            call.arguments = arguments;
        } else {
            call.arguments.push_str(&arguments);
        }
        call.whole = call.whole.or(call.nesting.closed.then_some(call.arguments.len()));
        call.signature = signature.or(call.signature.take());
        if !call.name.is_empty() {
            // What may yet be replaced, or prove to be a repetition, is held back.
            let end = if call.is_placeholder() { call.sent } else { call.whole.unwrap_or(call.arguments.len()) };
            call.flush(end, &mut self.announced, deltas);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn are_whole(&self) -> bool {
        self.calls.iter().all(|call| call.nesting.closed || call.arguments.trim().is_empty())
    }

    /// Announces the calls that never got a name, so that the model hears of its mistake.
    pub fn finish(&mut self, deltas: &mut VecDeque<Delta>) {
        for call in &mut self.calls {
            let (first, more) = call.arguments.split_at(call.whole.unwrap_or(call.arguments.len()));
            let end = if is_same_json(first, more) { first.len() } else { call.arguments.len() };
            call.flush(end, &mut self.announced, deltas);
        }
    }

    fn candidate(&self, index: Option<i64>, id: &str) -> Option<usize> {
        let by_id = self.by_id.get(id).copied().filter(|&at| index.is_none() || self.calls[at].index == index);
        by_id.or_else(|| match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self.calls.len().checked_sub(1),
        })
    }
}

impl Call {
    fn is_continued_by(&self, id: &str, name: &str, arguments: &str) -> bool {
        let differs = |old: &str, new: &str| !old.is_empty() && !new.is_empty() && old != new;
        let has_arguments = !arguments.trim().is_empty();
        if differs(&self.id, id) {
            // Some servers make up an id for every piece.
            return name.is_empty() && !arguments.is_empty() && !self.nesting.closed;
        }
        let starts_over = self.nesting.closed && has_arguments && (self.renamed || !name.is_empty());
        // Under its own id, a call may start over with its real arguments, or with the same ones.
        let restates = || !id.is_empty() && (self.is_placeholder() || is_same_json(&self.arguments, arguments));
        !differs(&self.name, name) && (!starts_over || restates())
    }

    fn is_placeholder(&self) -> bool {
        self.sent == 0 && self.arguments.trim() == "{}"
    }

    /// Sends the arguments up to `end`.
    fn flush(&mut self, end: usize, announced: &mut usize, deltas: &mut VecDeque<Delta>) {
        let call = *self.number.get_or_insert_with(|| {
            deltas.push_back(Delta::Call { id: self.id.clone(), name: self.name.clone() });
            *announced += 1;
            *announced - 1
        });
        if end > self.sent {
            deltas.push_back(Delta::Arguments { call, text: self.arguments[self.sent..end].into() });
            self.sent = end;
        }
        deltas.extend(self.signature.take().map(|signature| Delta::CallSignature { call, signature }));
    }
}

fn is_same_json(one: &str, other: &str) -> bool {
    let parse = serde_json::from_str::<Value>;
    parse(other).is_ok_and(|other| parse(one).is_ok_and(|one| one == other))
}

/// Follows JSON text just far enough to see its outermost bracket close.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Nesting {
    fn read(&mut self, text: &str) {
        for byte in text.bytes() {
            match (byte, self.in_string) {
                _ if self.escaped => self.escaped = false,
                (b'\\', true) => self.escaped = true,
                (b'"', _) => self.in_string = !self.in_string,
                (b'{' | b'[', false) => self.depth += 1,
                (b'}' | b']', false) => {
                    self.depth = self.depth.saturating_sub(1);
                    self.closed |= self.depth == 0;
                }
                _ => {}
            }
        }
    }
}
