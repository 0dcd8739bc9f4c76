//! What each message with a caller's id was answered, so that a resend gets the same, also after a restart.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::store::{Ending, OutputSchema, Queued, SentAs};
use crate::vocabulary::{Disposition, Message, OutcomeStop, TotalUsage};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Answers {
    receipts: HashMap<Arc<str>, Receipt>,
    /// The work on the latest prompt, divided wherever a message with a receipt entered.
    parts: Vec<Part>,
    /// Its last reply, with that reply's ordinal.
    reply: Option<(u64, Arc<Message>)>,
    /// Set while nothing has been said since it ended.
    pub ending: Option<Ending>,
    /// What it is to end with, until it has.
    pub output: Option<Arc<OutputSchema>>,
    /// The replies that count toward `maxTurns`.
    pub turns: u32,
    /// How many messages the session has had.
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    disposition: Disposition,
    /// Set once the next prompt has entered.
    answer: Option<Box<Answer>>,
}

#[derive(Serialize, Deserialize)]
struct Part {
    id: Option<Arc<str>>,
    from: u64,
    usage: TotalUsage,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub ordinals: Range<u64>,
    pub usage: TotalUsage,
    pub reply: Option<Arc<Message>>,
    pub ending: Ending,
}

impl Answers {
    pub fn disposition(&self, id: &str) -> Option<Disposition> {
        self.receipts.get(id).map(|receipt| receipt.disposition)
    }

    /// Whether later work cannot change that message's answer.
    pub fn is_final(&self, id: &str) -> bool {
        self.receipts.get(id).is_some_and(|receipt| receipt.answer.is_some())
    }

    pub fn has_open_receipts(&self) -> bool {
        self.parts.last().is_some_and(|part| part.id.is_some())
    }

    /// The answer so far to that message, or to the latest prompt. `None` if it has not entered.
    pub fn answer(&self, id: Option<&str>) -> Option<Answer> {
        if let Some(answer) = id.and_then(|id| self.receipts.get(id)?.answer.as_ref()) {
            return Some(Answer::clone(answer));
        }
        let mut open = self.open_answers();
        if id.is_some() { open.find(|(part, _)| part.id.as_deref() == id) } else { open.last() }
            .map(|(_, answer)| answer)
    }

    /// Latest first.
    fn open_answers(&self) -> impl Iterator<Item = (&Part, Answer)> {
        self.parts.iter().rev().scan(TotalUsage::default(), |usage, part| {
            *usage += part.usage;
            let reply = self.reply.clone().filter(|(ordinal, _)| *ordinal >= part.from).map(|(_, reply)| reply);
            let ending = self.ending.clone().unwrap_or_else(|| self.apparent_ending());
            Some((part, Answer { ordinals: part.from..self.count, usage: *usage, reply, ending }))
        })
    }

    /// For work whose end was not recorded: an older file's, or what a crash cut off.
    pub fn apparent_ending(&self) -> Ending {
        let stop = if self.ends_with_an_answer() { OutcomeStop::Stop } else { OutcomeStop::Aborted };
        Ending { stop, error: None, output: None }
    }

    fn ends_with_an_answer(&self) -> bool {
        let last = self.reply.as_ref().filter(|(ordinal, _)| ordinal + 1 == self.count);
        last.and_then(|(_, reply)| reply.as_assistant())
            .is_some_and(|reply| reply.is_complete() && reply.calls().next().is_none())
    }

    pub(super) fn accept(&mut self, id: Arc<str>, disposition: Disposition) {
        self.receipts.insert(id, Receipt { disposition, answer: None });
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.receipts.remove(id);
    }

    /// A message has entered, from a queue or not. Gives its ordinal.
    pub(super) fn follow(&mut self, message: &Arc<Message>, queued: Option<Queued>) -> u64 {
        match &**message {
            Message::User(user) => {
                let (sent_as, output) = queued.map_or((None, None), |queued| (queued.sent_as, queued.output));
                let opens = match sent_as {
                    Some(SentAs::Prompt) => self.ending.is_some() || self.ends_with_an_answer(),
                    Some(SentAs::Correction | SentAs::Addition) => false,
                    None => self.ending.is_some() || self.reply.is_some(),
                };
                if opens {
                    self.close();
                }
                let id = user.id.as_deref().and_then(|id| self.receipts.get_key_value(id)).map(|(id, _)| id.clone());
                if id.is_some() || self.parts.is_empty() {
                    self.parts.push(Part { id, from: self.count, usage: TotalUsage::default() });
                }
                (self.ending, self.output) = (None, output.or(self.output.take()));
            }
            Message::Assistant(reply) => {
                self.turns += u32::from(reply.is_complete());
                (self.ending, self.reply) = (None, Some((self.count, message.clone())));
                self.latest_usage().own += reply.usage;
            }
            _ => {}
        }
        self.count += 1;
        self.count - 1
    }

    pub(super) fn latest_usage(&mut self) -> &mut TotalUsage {
        if self.parts.is_empty() {
            self.parts.push(Part { id: None, from: self.count, usage: TotalUsage::default() });
        }
        let last = self.parts.len() - 1;
        &mut self.parts[last].usage
    }

    pub(super) fn end(&mut self, ending: Ending) {
        if ending.stop != OutcomeStop::Waiting {
            self.turns = 0;
        }
        self.output.take_if(|_| ending.stop == OutcomeStop::Stop);
        self.ending = Some(ending);
    }

    /// The latest prompt's answer is final.
    pub(super) fn close(&mut self) {
        if self.has_open_receipts() {
            let answers: Vec<_> =
                self.open_answers().filter_map(|(part, answer)| Some((part.id.clone()?, answer))).collect();
            for (id, answer) in answers {
                self.receipts.entry(id).and_modify(|receipt| receipt.answer = Some(Box::new(answer)));
            }
        }
        self.parts.clear();
        (self.reply, self.ending, self.output, self.turns) = (None, None, None, 0);
    }
}
