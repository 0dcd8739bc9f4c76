//! Finds the integers in JSON text that are past 64 bits, which the parser would round to floats.

use std::ops::Range;

use serde::de::Error as _;
use serde_json::Value;

/// Any integer with fewer digits fits.
const DIGITS: usize = 19;

/// Fails if parsing would round an integer.
pub fn check_integers(json: &[u8]) -> serde_json::Result<()> {
    let Some(place) = oversized(json).into_iter().next() else { return Ok(()) };
    let integer = String::from_utf8_lossy(&json[place]);
    Err(serde_json::Error::custom(format!(
        "the integer {integer:.100} is past 64 bits and would lose digits; write it as a string, or with an exponent"
    )))
}

/// The same JSON with each such integer as a string of its digits, or `None` if it has none.
pub fn quote_oversized(json: &[u8]) -> Option<Vec<u8>> {
    let (mut quoted, mut copied) = (Vec::new(), 0);
    for place in oversized(json) {
        quoted.extend([&json[copied..place.start], b"\"", &json[place.clone()], b"\""].concat());
        copied = place.end;
    }
    (copied > 0).then(|| [&quoted, &json[copied..]].concat())
}

/// For a value that another parser has read: whether it has a float that is past 64 bits and has every digit in use.
pub fn looks_rounded(value: &Value) -> bool {
    let is_suspect = |float: f64| float >= (1_u64 << 63) as f64 && format!("{float:e}").find('e') > Some(15);
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().map(f64::abs).is_some_and(is_suspect),
        Value::Array(items) => items.iter().any(looks_rounded),
        Value::Object(fields) => fields.values().any(looks_rounded),
        _ => false,
    }
}

fn oversized(json: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut at, mut in_string) = (Vec::new(), 0, false);
    if !has_long_run_of_digits(json) {
        return found;
    }
    while let Some(&byte) = json.get(at) {
        let mut length = 1;
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => length = 2,
            (b'-' | b'0'..=b'9', false) => {
                length = json[at..].iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
                let number = str::from_utf8(&json[at..at + length]).unwrap_or_default();
                let is_integer = number.bytes().skip(1).all(|byte| byte.is_ascii_digit());
                if length >= DIGITS && is_integer && number.parse::<u64>().is_err() && number.parse::<i64>().is_err() {
                    found.push(at..at + length);
                }
            }
            _ => {}
        }
        at += length;
    }
    found
}

/// Such a run covers one of every 19 bytes, so most of an ordinary text is never looked at.
fn has_long_run_of_digits(json: &[u8]) -> bool {
    (DIGITS - 1..json.len()).step_by(DIGITS).any(|at| {
        let ahead = json[at..].iter().take(DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
        ahead > 0 && json[at + ahead - DIGITS..at].iter().rev().all(u8::is_ascii_digit)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_past_64_bits_is_found_wherever_it_stands() {
        for integer in ["18446744073709551616", "-9223372036854775809", &"7".repeat(400)] {
            for indent in (0..2 * DIGITS).map(|width| " ".repeat(width)) {
                assert!(check_integers(format!("{indent}{integer}").as_bytes()).is_err());
                let quoted = quote_oversized(format!(r#"{indent}["\\",{integer},1]"#).as_bytes());
                assert_eq!(quoted.unwrap(), format!(r#"{indent}["\\","{integer}",1]"#).as_bytes());
            }
        }
    }

    #[test]
    fn other_numbers_and_digits_in_strings_pass() {
        let json = br#"[18446744073709551615, -9223372036854775808, 0.12345678901234567890123, 123456789012345678901e3,
            123456789012345678901234.5, "\"123456789012345678901234"]"#;
        assert!(check_integers(json).is_ok() && quote_oversized(json).is_none());
    }
}
