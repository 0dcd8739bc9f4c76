//! The one way that JSON from outside is read.

mod integers;

use std::borrow::Cow;

use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;

pub use self::integers::{check_integers, looks_rounded, quote_oversized};
use super::{Error, ErrorCode};

/// How deep JSON from outside may nest.
pub const MAX_NESTING: usize = 128;

/// Parses JSON that nests at most [`MAX_NESTING`] deep. A lone surrogate escape becomes U+FFFD.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    parse_nested(json, MAX_NESTING)
}

/// As [`parse`], but an integer that would be rounded is an error.
pub fn parse_exact<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    check_integers(json).and_then(|()| parse(json))
}

/// As [`parse`], for a record that wraps values which may themselves be at the limit.
pub fn parse_nested<T: DeserializeOwned>(json: &[u8], max_nesting: usize) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| {
        let json = screen(json, max_nesting)?;
        let mut deserializer = serde_json::Deserializer::from_slice(&json);
        deserializer.disable_recursion_limit();
        let value = T::deserialize(&mut deserializer)?;
        deserializer.end().map(|()| value)
    })
}

/// Converts a value, and names the field that does not fit.
pub fn convert<T: DeserializeOwned>(value: Value, code: ErrorCode) -> Result<T, Error> {
    serde_path_to_error::deserialize(value).map_err(|fault| Error::new(code, fault.to_string()))
}

/// The JSON form of one of this crate's types.
pub fn to_value(value: impl serde::Serialize) -> Value {
    serde_json::to_value(value).expect("our types have only string keys")
}

/// Checks the nesting and replaces lone surrogates, which serde_json refuses. Positions stay as they were.
fn screen(json: &[u8], max_nesting: usize) -> serde_json::Result<Cow<'_, [u8]>> {
    let mut screened = Cow::Borrowed(json);
    let (mut at, mut depth, mut in_string) = (0, 0usize, false);
    while let Some(&byte) = json.get(at) {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'[' | b'{', false) if depth == max_nesting => {
                return Err(serde_json::Error::custom(format!("JSON nesting is past the limit of {MAX_NESTING}")));
            }
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            (b'\\', true) => match (escaped_unit(json, at), escaped_unit(json, at + 6)) {
                (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at += 11,
                (Some(0xD800..=0xDFFF), _) => screened.to_mut()[at + 2..at + 6].copy_from_slice(b"fffd"),
                _ => at += 1,
            },
            _ => {}
        }
        at += 1;
    }
    Ok(screened)
}

fn escaped_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lone_surrogate_becomes_one_replacement_character() {
        let text: String = parse(br#""\ud83d \ude42 \ud83d\ude42 \ud83d\ud83d\ude42 \\ud83d""#).unwrap();
        assert_eq!(text, "\u{fffd} \u{fffd} 🙂 \u{fffd}🙂 \\ud83d");
    }

    #[test]
    fn nesting_is_refused_just_past_the_limit() {
        let nested = |depth: usize| "[".repeat(depth) + r#""[[""# + &"]".repeat(depth);
        assert!(parse::<Value>(nested(128).as_bytes()).is_ok());
        for depth in [129, 1_000_000] {
            assert!(parse::<Value>(nested(depth).as_bytes()).unwrap_err().to_string().contains("limit of 128"));
        }
    }
}
