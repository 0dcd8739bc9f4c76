//! The JSON values that C reads and builds, by JSON Pointer.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::OnceLock;

use midrun::Result;
use midrun::bridge::Notification;
use parking_lot::Mutex;
use serde_json::Value;

use crate::pointer::Out;
use crate::status::{Status, guard, guard_read, invalid, make, required};
use crate::text::{Name, Text};

/// cbindgen:ignore
const MAX_POINTER_STEPS: usize = 128;

/// A JSON value: an event, a function's input or a call's result.
///
/// Its parts are named by JSON Pointer (RFC 6901), such as "/messages/0/role"; "" is the whole value. Text that is read
/// from it is valid until it is changed or freed.
#[derive(Default)]
pub struct Data {
    /// An event becomes a tree only when a part of it is asked for.
    event: Option<Notification>,
    tree: OnceLock<Value>,
    lent: Mutex<BTreeMap<(Form, String), String>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Text,
    Json,
    Delta,
}

impl From<Value> for Data {
    fn from(tree: Value) -> Self {
        Self { tree: tree.into(), ..Self::default() }
    }
}

impl From<Notification> for Data {
    fn from(event: Notification) -> Self {
        Self { event: Some(event), ..Self::default() }
    }
}

impl Data {
    pub fn tree(&self) -> &Value {
        self.tree.get_or_init(|| serde_json::to_value(&self.event).unwrap_or_default())
    }

    fn at(&self, pointer: Name) -> Option<&Value> {
        self.tree().pointer(pointer.read("pointer").ok()?)
    }

    fn lend(&self, form: Form, pointer: &str, text: impl FnOnce() -> Option<String>) -> Option<Text> {
        Some(Text::lend(match self.lent.lock().entry((form, pointer.into())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(text()? + "\0"),
        }))
    }

    fn text_delta(&self) -> &str {
        if let Some(Notification::Session(event)) = &self.event {
            return event.text_delta();
        }
        let update = &self.tree()["assistantMessageEvent"];
        update["delta"].as_str().filter(|_| update["type"] == "text_delta").unwrap_or_default()
    }

    fn set(&mut self, pointer: &str, part: Option<Value>) -> Result<()> {
        self.tree();
        (self.event, self.lent) = Default::default();
        let tree = required(self.tree.get_mut(), "value")?;
        match (part, pointer.rsplit_once('/')) {
            (Some(part), _) => *place(tree, pointer)? = part,
            (None, Some((parent, key))) => {
                tree.pointer_mut(parent)
                    .and_then(Value::as_object_mut)
                    .map(|fields| fields.shift_remove(&unescape(key)));
            }
            (None, None) => return Err(invalid("only a field of an object can be removed")),
        }
        Ok(())
    }
}

/// The place that a pointer names. Missing fields are made, and `-` adds to an array.
pub fn place<'a>(tree: &'a mut Value, pointer: &str) -> Result<&'a mut Value> {
    let nowhere = || invalid(format!("the pointer \"{pointer:.200}\" leads nowhere"));
    if !(pointer.is_empty() || pointer.starts_with('/')) || pointer.matches('/').count() > MAX_POINTER_STEPS {
        return Err(nowhere());
    }
    pointer.split('/').skip(1).try_fold(tree, |part, key| {
        if part.is_null() {
            *part = if key == "-" { Value::Array(Vec::new()) } else { Value::Object(serde_json::Map::new()) };
        }
        match part {
            Value::Object(fields) => Some(fields.entry(unescape(key)).or_insert(Value::Null)),
            Value::Array(items) => {
                let index = if key == "-" { Some(items.len()) } else { key.parse().ok() };
                items.extend((key == "-").then_some(Value::Null));
                index.and_then(|index| items.get_mut(index))
            }
            _ => None,
        }
        .ok_or_else(nowhere)
    })
}

fn unescape(key: &str) -> String {
    key.replace("~1", "/").replace("~0", "~")
}

fn read_integer<T: TryFrom<i128> + Default>(value: Option<&Data>, pointer: Name, out: Out<T>) -> Result<()> {
    out.set(T::default());
    let (part, path) = (required(value, "value")?.at(pointer), pointer.read("pointer")?);
    // A schema's `integer` also admits 3.0.
    let whole = |real: &f64| real.fract() == 0.0 && real.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
    let number = part.and_then(Value::as_number);
    let exact = number.and_then(|number| number.as_i128().or(number.as_f64().filter(whole).map(|real| real as i128)));
    let integer = exact.and_then(|exact| T::try_from(exact).ok());
    integer
        .map(|integer| out.set(integer))
        .ok_or_else(|| invalid(format!("\"{path:.200}\" holds no integer that fits")))
}

/// The new piece of the reply's text, or "" for any other event.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_text_delta(event: Option<&Data>) -> Text {
    guard_read(|| match event.map(|event| (event, event.text_delta())) {
        None | Some((_, "")) => Some(Text::lend("\0")),
        Some((event, delta)) => event.lend(Form::Delta, "", || Some(delta.into())),
    })
}

/// The string at `pointer`, or MIDRUN_NONE if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_text(value: Option<&Data>, pointer: Name) -> Text {
    guard_read(|| {
        let value = value?;
        value.lend(Form::Text, pointer.read("pointer").ok()?, || value.at(pointer)?.as_str().map(Into::into))
    })
}

/// The JSON of whatever is at `pointer`, on one line, or MIDRUN_NONE if there is nothing.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_json(value: Option<&Data>, pointer: Name) -> Text {
    guard_read(|| {
        let value = value?;
        let path = pointer.read("pointer").ok()?;
        value.lend(Form::Json, path, || match &value.event {
            Some(event) if path.is_empty() => serde_json::to_string(event).ok(),
            _ => serde_json::to_string(value.at(pointer)?).ok(),
        })
    })
}

/// The number at `pointer`, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_number(value: Option<&Data>, pointer: Name) -> f64 {
    guard_read(|| value?.at(pointer)?.as_f64())
}

/// The integer at `pointer`, exactly. Fails if there is none, or if it does not fit.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_int(value: Option<&Data>, pointer: Name, integer: Out<i64>) -> Status {
    guard(|| read_integer(value, pointer, integer))
}

/// As midrun_value_int, for an integer that is not negative.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_uint(value: Option<&Data>, pointer: Name, integer: Out<u64>) -> Status {
    guard(|| read_integer(value, pointer, integer))
}

/// Whether `true` is at `pointer`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_bool(value: Option<&Data>, pointer: Name) -> bool {
    guard_read(|| value?.at(pointer)?.as_bool())
}

/// The length of the array at `pointer`, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_count(value: Option<&Data>, pointer: Name) -> usize {
    guard_read(|| value?.at(pointer)?.as_array().map(Vec::len))
}

/// Whether that string is at `pointer`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_is(value: Option<&Data>, pointer: Name, string: Name) -> bool {
    guard_read(|| Some(value?.at(pointer)? == string.read("string").ok()?))
}

/// Parses JSON into a value of your own.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_new(json: Text, value: Out<*mut Data>) -> Status {
    make(value, || json.json("json").map(Data::from))
}

/// Puts a string at `pointer`, which is how any text gets into JSON safely. Missing fields on the way are made, and
/// "-" adds to an array.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_set_text(value: Option<&mut Data>, pointer: Name, text: Text) -> Status {
    guard(|| {
        let (pointer, text) = (pointer.read("pointer")?.to_owned(), text.read("text")?.into());
        required(value, "value")?.set(&pointer, Some(text))
    })
}

/// As midrun_value_set_text, for JSON. MIDRUN_NONE removes the field.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_set_json(value: Option<&mut Data>, pointer: Name, json: Text) -> Status {
    guard(|| {
        let (pointer, json) = (pointer.read("pointer")?.to_owned(), json.optional_json("json")?);
        required(value, "value")?.set(&pointer, json)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn midrun_value_free(value: Option<Box<Data>>) {
    drop(value);
}
