//! JSON for JavaScript, whose parser would round a large integer without a word.

use std::io::{self, Write};

use napi::{Error, Result};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{CompactFormatter, Formatter};

/// An integer that JavaScript would read back with other digits is written as a string of its digits.
pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    let mut json = Vec::with_capacity(256);
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut json, Exact));
    written.map_err(|fault| Error::from_reason(fault.to_string()))?;
    // SAFETY: serde_json writes only UTF-8, and the formatter adds only ASCII.
    Ok(unsafe { String::from_utf8_unchecked(json) })
}

/// Whether JavaScript's numbers can hold all of the value's.
pub(crate) fn holds(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_i128().is_none_or(survives),
        Value::Array(items) => items.iter().all(holds),
        Value::Object(fields) => fields.values().all(holds),
        _ => true,
    }
}

/// Both languages print the shortest digits that name a float, so a round number such as 10^18 survives.
fn survives(integer: i128) -> bool {
    integer.unsigned_abs() <= 1 << 53 || (integer as f64).to_string() == integer.to_string()
}

struct Exact;

impl Formatter for Exact {
    fn write_i64<W: Write + ?Sized>(&mut self, writer: &mut W, value: i64) -> io::Result<()> {
        if survives(value.into()) { CompactFormatter.write_i64(writer, value) } else { write!(writer, "\"{value}\"") }
    }

    fn write_u64<W: Write + ?Sized>(&mut self, writer: &mut W, value: u64) -> io::Result<()> {
        if survives(value.into()) { CompactFormatter.write_u64(writer, value) } else { write!(writer, "\"{value}\"") }
    }
}
