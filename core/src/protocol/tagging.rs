//! Converts between `{"type": name, …fields}` and serde's `{name: {…fields}}`, in which it can name a wrong field.

use serde::de::value::Error as NoValue;
use serde::de::{DeserializeOwned, Deserializer, Error as _, Visitor};
use serde_json::{Map, Value};

use crate::vocabulary::{Error, ErrorCode, Result};

/// Reads a record as the variant that its `type` names.
pub(crate) fn read<T: DeserializeOwned>(mut record: Value) -> Result<T> {
    let Some(Value::String(name)) = record.as_object_mut().and_then(|fields| fields.shift_remove("type")) else {
        return Err(Error::new(ErrorCode::InvalidInput, "a command is a JSON object with a string field `type`"));
    };
    serde_path_to_error::deserialize(Value::Object(Map::from_iter([(name.clone(), record)]))).map_err(|fault| {
        if fault.path().iter().next().is_none() {
            Error::new(ErrorCode::UnknownCommand, format!("midrun does not support the command `{name:.100}`"))
        } else {
            Error::new(ErrorCode::InvalidInput, format!("{:.500}", fault.to_string()))
        }
    })
}

/// Whether the record's `type` names a variant of that enum. The rest of the record is not looked at.
pub(crate) fn is_variant<T: DeserializeOwned>(record: &Value) -> bool {
    let mut variants = Variants(&[]);
    let _ = T::deserialize(&mut variants);
    record["type"].as_str().is_some_and(|name| variants.0.contains(&name))
}

/// Only hears which variants an enum has.
struct Variants(&'static [&'static str]);

impl<'de> Deserializer<'de> for &mut Variants {
    type Error = NoValue;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, NoValue> {
        Err(NoValue::custom(""))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, NoValue> {
        self.0 = variants;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

pub(super) fn with_type_field(by_name: Value) -> Map<String, Value> {
    let entries = |value| if let Value::Object(entries) = value { entries } else { Map::new() };
    let tagged = |(name, fields)| [("type".into(), Value::String(name))].into_iter().chain(entries(fields));
    entries(by_name).into_iter().flat_map(tagged).collect()
}
