//! Which integers JavaScript can hold. Its parser would round the others without a word.

use serde_json::Value;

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
pub(crate) fn survives(integer: i128) -> bool {
    integer.unsigned_abs() <= 1 << 53 || (integer as f64).to_string() == integer.to_string()
}
