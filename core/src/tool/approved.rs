//! Keeps a default that changes, such as the time or a UUID, at the value that an approver saw.

use serde_json::{Map, Value};

type Fields = Map<String, Value>;

/// Adds to `arguments` what they leave out and the tool now fills in otherwise. Gives whether there was any.
///
/// `now` is what the tool makes of the arguments, and `approved` what it made of them for the approver.
pub(crate) fn pin_defaults(arguments: &mut Fields, now: &Fields, approved: &Fields) -> bool {
    let mut pinned = false;
    for (name, approved) in approved {
        let Some(now) = now.get(name).filter(|now| *now != approved) else { continue };
        if let Some(given) = arguments.get_mut(name).filter(|given| !given.is_null()) {
            pinned |= pin_within(given, now, approved);
        } else if sorted(now) != sorted(approved) {
            arguments.insert(name.clone(), approved.clone());
            pinned = true;
        }
    }
    pinned
}

fn pin_within(given: &mut Value, now: &Value, approved: &Value) -> bool {
    match (given, now, approved) {
        (Value::Object(given), Value::Object(now), Value::Object(approved)) => pin_defaults(given, now, approved),
        (Value::Array(given), Value::Array(now), Value::Array(approved)) => {
            let items = given.iter_mut().zip(now).zip(approved);
            items.fold(false, |pinned, ((given, now), approved)| pinned | pin_within(given, now, approved))
        }
        _ => false,
    }
}

/// A set comes as a list, in an order that differs from one process to the next.
fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(sorted).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), sorted(field))).collect(),
        scalar => scalar.clone(),
    }
}
