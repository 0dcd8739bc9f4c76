//! The text of a message in a queue.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Copying more than this would hold up the sender's thread, and with it an event loop.
const COPIED_BYTES: usize = 1 << 20;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub(crate) enum QueuedText {
    /// As each `queue_update` shares it.
    Short(Arc<str>),
    Long(Arc<String>),
}

impl QueuedText {
    pub fn shared(&self) -> Arc<str> {
        match self {
            Self::Short(text) => text.clone(),
            Self::Long(text) => text.as_str().into(),
        }
    }
}

impl<T: Into<String>> From<T> for QueuedText {
    fn from(text: T) -> Self {
        let text = text.into();
        if text.len() > COPIED_BYTES { Self::Long(text.into()) } else { Self::Short(text.into()) }
    }
}

impl Default for QueuedText {
    fn default() -> Self {
        Self::Short(Arc::default())
    }
}

impl Deref for QueuedText {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Short(text) => text,
            Self::Long(text) => text,
        }
    }
}

impl PartialEq for QueuedText {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Serialize for QueuedText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for QueuedText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
