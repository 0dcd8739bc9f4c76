//! Reads tagged objects and lists of blocks in one pass. Serde's derived forms first copy the whole value.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// An object in which one field says what the others are.
pub trait Tagged: Sized {
    const TAG: &str;
    type Kind: DeserializeOwned;

    fn read<'de, D: Deserializer<'de>>(kind: Self::Kind, fields: D) -> Result<Self, D::Error>;
}

pub fn object<'de, T: Tagged, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_map(Object(PhantomData))
}

/// Reads a list of blocks, or a plain string that stands for one text block.
pub fn blocks<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
    text: fn(String) -> T,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(Blocks(text))
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Object<T>(PhantomData<T>);

impl<'de, T: Tagged> Visitor<'de> for Object<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "an object with a `{}`", T::TAG)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let Key(first) = map.next_key()?.ok_or_else(|| Error::missing_field(T::TAG))?;
        if first == T::TAG {
            return T::read(map.next_value()?, MapAccessDeserializer::new(map));
        }
        let mut fields = Map::from_iter([(first.into_owned(), map.next_value()?)]);
        while let Some((key, value)) = map.next_entry()? {
            fields.insert(key, value);
        }
        let tag = fields.remove(T::TAG).ok_or_else(|| Error::missing_field(T::TAG))?;
        T::Kind::deserialize(tag).and_then(|kind| T::read(kind, Value::Object(fields))).map_err(Error::custom)
    }
}

struct Blocks<T>(fn(String) -> T);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Blocks<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("content as a string or a list of blocks")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![self.0(text.into())])
    }

    fn visit_string<E: Error>(self, text: String) -> Result<Vec<T>, E> {
        Ok(vec![self.0(text)])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        // Most messages have one block, and a long transcript cannot afford room for four in each.
        let mut blocks = Vec::with_capacity(1);
        while let Some(block) = items.next_element()? {
            blocks.push(block);
        }
        blocks.shrink_to_fit();
        Ok(blocks)
    }
}

#[cfg(test)]
mod tests {
    use crate::vocabulary::{Message, json};

    #[test]
    fn the_tag_may_come_anywhere() {
        let read = |text: &str| json::parse::<Message>(text.as_bytes());
        let first = read(r#"{"role":"user","content":[{"type":"text","text":"hi"}]}"#).unwrap();
        assert_eq!(first.text(), "hi");
        assert_eq!(read(r#"{"content":[{"text":"hi","type":"text"}],"role":"user"}"#).unwrap(), first);
        assert_eq!(read(r#"{"content":"hi","role":"user"}"#).unwrap(), first);
        assert!(read(r#"{"content":"hi"}"#).unwrap_err().to_string().contains("missing field `role`"));
        assert!(read(r#"{"role":"robot"}"#).unwrap_err().to_string().contains("unknown variant `robot`"));
    }
}
