//! The long texts of a run's messages. Up to six events and outcomes carry each, and a host should convert it once.

use std::collections::HashMap;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::quality::RandomState;

use super::item::{Item, Notification, Payload};
use crate::vocabulary::{AssistantContent, Event, Message};

/// A shorter text is converted quicker than it is found.
pub const LONG_TEXT_BYTES: usize = 1024;
/// Making a string of more than this would hold up an event loop, so a host [lends](LongTexts::lend) the one it has.
pub const HUGE_TEXT_BYTES: usize = 256 * 1024;
/// What may be kept besides the longest text, so that a run without end stays flat.
const KEPT_BYTES: usize = 4 << 20;
const SAMPLE_BYTES: usize = 64;

/// `T` is what a host makes of a text.
pub struct LongTexts<T> {
    /// By a sample of the text. Of two with the same sample only the later is known.
    known: HashMap<u64, Known<T>>,
    bytes: usize,
    longest: usize,
    lent: Option<(Fingerprint, Option<T>)>,
}

/// Holds the message, and no copy of its text.
struct Known<T> {
    message: Arc<Message>,
    block: usize,
    made: Option<T>,
}

/// Knows a text again without a copy of it. The seed is random, so that no two texts are always mistaken.
pub struct Fingerprint {
    bytes: usize,
    seed: RandomState,
    hash: u64,
}

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        let seed = RandomState::default();
        Self { bytes: text.len(), hash: seed.hash_one(text), seed }
    }

    /// Never if the host's string may differ from the text, as it does where a lone surrogate was replaced.
    fn fits(&self, text: &str) -> bool {
        self.bytes == text.len()
            && self.hash == self.seed.hash_one(text)
            && memchr::memmem::find(text.as_bytes(), "\u{fffd}".as_bytes()).is_none()
    }
}

impl<T> Default for LongTexts<T> {
    fn default() -> Self {
        Self { known: HashMap::new(), bytes: 0, longest: 0, lent: None }
    }
}

impl<T> LongTexts<T> {
    /// Call it before converting a batch.
    pub fn learn(&mut self, batch: &[Item]) {
        for event in batch.iter().flat_map(session_events) {
            match event {
                Event::MessageStart { message } | Event::MessageEnd { message } => self.add(message),
                Event::AgentEnd { messages, .. } => messages.iter().for_each(|message| self.add(message)),
                _ => {}
            }
        }
        for item in batch {
            if let Item::Done { value: Payload::Outcome(outcome), .. } = item {
                outcome.messages.iter().for_each(|message| self.add(message));
            }
        }
    }

    /// Keeps the string in which a host has just sent a text, for that text's way back. Gives the one that it replaces.
    pub fn lend(&mut self, text: Fingerprint, string: T) -> Option<T> {
        self.lent.replace((text, Some(string)))?.1
    }

    /// The place for what the host makes of this text, if the text is known.
    pub fn place(&mut self, text: &str) -> Option<&mut Option<T>> {
        let is_lent = |(lent, _): &mut (Fingerprint, _)| lent.fits(text);
        let Some(known) = self.known.get_mut(&sample(text)).filter(|known| known.is(text)) else {
            return self.lent.as_mut().and_then(|lent| is_lent(lent).then_some(&mut lent.1));
        };
        if known.made.is_none() {
            known.made = self.lent.take_if(is_lent).and_then(|(_, string)| string);
        }
        Some(&mut known.made)
    }

    /// Call it after converting a batch. Gives whether all that was known has been forgotten.
    pub fn tidy(&mut self, batch: &[Item], awaits_outcome: impl FnOnce() -> bool) -> bool {
        let ends = |item: &Item| {
            matches!(item, Item::Done { .. })
                || session_events(item).any(|event| matches!(event, Event::AgentSettled { .. }))
        };
        let forgets = (self.bytes > 0 || self.lent.is_some())
            && (self.bytes - self.longest > KEPT_BYTES || batch.iter().any(ends) && !awaits_outcome());
        if forgets {
            *self = Self::default();
        }
        forgets
    }

    fn add(&mut self, message: &Arc<Message>) {
        let blocks = message.as_assistant().map_or(message.content().len(), |reply| reply.content.len());
        for block in 0..blocks {
            let text = text_of(message, block);
            if text.len() >= LONG_TEXT_BYTES && !self.known.get(&sample(text)).is_some_and(|known| known.is(text)) {
                self.known.insert(sample(text), Known { message: message.clone(), block, made: None });
                (self.bytes, self.longest) = (self.bytes + text.len(), self.longest.max(text.len()));
            }
        }
    }
}

impl<T> Known<T> {
    fn is(&self, text: &str) -> bool {
        let own = text_of(&self.message, self.block);
        std::ptr::eq(own, text) || own == text
    }
}

fn session_events(item: &Item) -> impl Iterator<Item = &Event> {
    let events = if let Item::Events { events, .. } = item { &events[..] } else { &[] };
    events.iter().filter_map(|event| if let Notification::Session(event) = event { Some(&**event) } else { None })
}

fn text_of(message: &Message, block: usize) -> &str {
    match message.as_assistant().map(|reply| &reply.content[block]) {
        Some(AssistantContent::Text { text } | AssistantContent::Thinking { thinking: text, .. }) => text,
        Some(AssistantContent::ToolCall(_)) => "",
        None => {
            let block = &message.content()[block];
            block.as_text().or(block.data()).unwrap_or_default()
        }
    }
}

fn sample(text: &str) -> u64 {
    let (bytes, mut hasher) = (text.as_bytes(), DefaultHasher::new());
    (bytes.len(), bytes.first_chunk::<SAMPLE_BYTES>(), bytes.last_chunk::<SAMPLE_BYTES>()).hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(events: impl IntoIterator<Item = Event>) -> [Item; 1] {
        let events = events.into_iter().map(|event| Notification::Session(event.into())).collect();
        [Item::Events { listeners: vec![1], events, origin: None }]
    }

    fn entering(text: &str) -> Event {
        Event::MessageEnd { message: Message::user(text).into() }
    }

    fn around(middle: &str) -> String {
        format!("{0}{middle}{0}", "x".repeat(LONG_TEXT_BYTES))
    }

    #[test]
    fn only_the_very_same_text_finds_what_was_made() {
        let mut texts = LongTexts::default();
        texts.learn(&batch([entering(&around("a"))]));
        *texts.place(&around("a")).unwrap() = Some("made of a");
        assert_eq!(texts.place(&around("a")), Some(&mut Some("made of a")));
        assert_eq!(texts.place(&around("b")), None);
        texts.learn(&batch([entering(&around("b"))]));
        assert_eq!(texts.place(&around("b")), Some(&mut None));
    }

    #[test]
    fn a_lent_string_stands_only_for_the_text_that_it_brought() {
        let mut texts = LongTexts::default();
        assert_eq!(texts.lend(Fingerprint::of(&around("z")), "the host's z"), None);
        assert_eq!(texts.lend(Fingerprint::of(&around("a")), "the host's a"), Some("the host's z"));
        assert_eq!(texts.place(&around("a")), Some(&mut Some("the host's a")));
        texts.learn(&batch([entering(&around("b"))]));
        assert_eq!(texts.place(&around("b")), Some(&mut None));
        texts.learn(&batch([entering(&around("a"))]));
        assert_eq!(texts.place(&around("a")), Some(&mut Some("the host's a")));
        texts.lend(Fingerprint::of(&around("\u{fffd}")), "the host's lone surrogate");
        assert_eq!(texts.place(&around("\u{fffd}")), None);
    }

    #[test]
    fn texts_are_kept_until_the_outcome_has_crossed_or_they_are_too_many() {
        let mut texts = LongTexts::<()>::default();
        let huge = batch([entering(&"x".repeat(2 * KEPT_BYTES)), entering(&around("a"))]);
        let settled = batch([Event::AgentSettled { aborted: false, error: None, pending_calls: Vec::new() }]);
        texts.learn(&huge);
        assert!(!texts.tidy(&huge, || false) && !texts.tidy(&settled, || true));
        assert!(texts.tidy(&settled, || false) && texts.place(&around("a")).is_none());

        let many = batch((0..3).map(|extra| entering(&"x".repeat(KEPT_BYTES + extra))));
        texts.learn(&many);
        assert!(texts.tidy(&many, || true));
    }
}
