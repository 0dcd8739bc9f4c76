//! Most events of a reply differ from the one before only in their text, and comparing is far quicker than parsing.

use memchr::{memmem, memrchr};
use serde::de::IgnoredAny;

/// Some servers number or time each event. After this many moulds that fitted none, no more are made.
const MOST_IN_VAIN: u8 = 3;

/// What stands around the text, in an event that brought nothing else.
#[derive(Default)]
pub(in crate::model) struct Mould {
    around: Option<(Vec<u8>, Vec<u8>)>,
    in_vain: u8,
}

impl Mould {
    /// `event` is a JSON object that was parsed, and `key` the name of its text, in quotes.
    pub fn take_from(&mut self, event: &[u8], key: &str) {
        if self.in_vain < MOST_IN_VAIN {
            self.in_vain += 1;
            self.around = around(event, key).map(|(before, after)| (before.into(), after.into()));
        }
    }

    /// The event's text, if it is otherwise the same.
    pub fn text_in(&mut self, event: &[u8]) -> Option<String> {
        let (before, after) = self.around.as_ref()?;
        let text = unpadded(event)?.strip_prefix(&before[..])?.strip_suffix(&after[..])?;
        serde_json::from_slice(text).ok().inspect(|_| self.in_vain = 0)
    }
}

fn around<'e>(event: &'e [u8], key: &str) -> Option<(&'e [u8], &'e [u8])> {
    let event = unpadded(event)?;
    let key_start = memmem::find(event, key.as_bytes())?;
    let after_key = &event[key_start + key.len()..];
    if memmem::find(after_key, key.as_bytes()).is_some() {
        return None;
    }
    let from_text = after_key.trim_ascii_start().strip_prefix(b":")?;
    let mut values = serde_json::Deserializer::from_slice(from_text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some((&event[..event.len() - from_text.len()], &from_text[values.byte_offset()..]))
}

/// Without its closing brace, and without what hides the text's length: Anthropic's spaces, and OpenAI's last field.
fn unpadded(event: &[u8]) -> Option<&[u8]> {
    let fields = event.strip_suffix(b"}")?.trim_ascii_end();
    let without_last = || {
        let open = fields.strip_suffix(b"\"")?;
        let (start, padding) = open.split_at(memrchr(b'"', open)? + 1);
        start.strip_suffix(br#","obfuscation":""#).filter(|_| padding.iter().all(u8::is_ascii_alphanumeric))
    };
    without_last().or(Some(fields))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(first: &str, next: &str) -> Option<String> {
        let mut mould = Mould::default();
        mould.take_from(first.as_bytes(), r#""text""#);
        mould.text_in(next.as_bytes())
    }

    #[test]
    fn an_event_fits_only_if_its_text_and_padding_are_all_that_differ() {
        let first = r#"{"id":1,"delta":{"text": "a\"}"},"end":null,"obfuscation":"x1"}"#;
        for fitting in [
            r#"{"id":1,"delta":{"text":"\u00e9\n"},"end":null,"obfuscation":"Yz9"}"#,
            r#"{"id":1,"delta":{"text": "é\n"},"end":null    }"#,
        ] {
            assert_eq!(read(first, fitting).as_deref(), Some("é\n"));
        }
        for other in [
            r#"{"id":2,"delta":{"text":"b"},"end":null}"#,
            r#"{"id":1,"delta":{"text":"b"},"end":"stop"}"#,
            r#"{"id":1,"delta":{"text":"b","more":"c"},"end":null}"#,
            r#"{"id":1,"delta":{"text":"b"},"usage":{"text":"c"},"end":null}"#,
            r#"{"id":1,"delta":{"text":null},"end":null}"#,
            r#"{"id":1,"delta":{"text":"\ud800"},"end":null}"#,
            r#"{"id":1,"delta":{"text":"b"},"end":null,"obfuscation":"x\"}"#,
            r#"{"id":1,"delta":{"text":"b"},"end":null"#,
        ] {
            assert_eq!(read(first, other), None, "{other}");
        }
    }

    #[test]
    fn a_key_that_stands_twice_gives_no_mould() {
        let event = r#"{"hint":{"text":"a"},"delta":{"text":"b"}}"#;
        assert_eq!(read(event, event), None);
    }
}
