//! The blocks that messages are made of.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::tagged::{self, Tagged};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Content {
    Text { text: String },
    Image(Image),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Base64, without a `data:` prefix.
    pub data: String,
    pub mime_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum AssistantContent {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
        /// Opaque data that the provider wants back with the block.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        thinking_signature: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        redacted: bool,
    },
    ToolCall(ToolCall),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Empty when the model sent something other than a JSON object.
    pub arguments: serde_json::Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thought_signature: Option<String>,
}

/// What a tool returns, or reports as progress.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToolOutput {
    pub content: Vec<Content>,
    /// For the program; the model never sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

#[derive(Deserialize)]
struct TextFields {
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ContentKind {
    Text,
    Image,
}

impl Tagged for Content {
    const TAG: &str = "type";
    type Kind = ContentKind;

    fn read<'de, D: Deserializer<'de>>(kind: ContentKind, fields: D) -> Result<Self, D::Error> {
        match kind {
            ContentKind::Text => TextFields::deserialize(fields).map(|TextFields { text }| Self::Text { text }),
            ContentKind::Image => Image::deserialize(fields).map(Self::Image),
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        tagged::object(deserializer)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AssistantKind {
    Text,
    Thinking,
    ToolCall,
}

impl Tagged for AssistantContent {
    const TAG: &str = "type";
    type Kind = AssistantKind;

    fn read<'de, D: Deserializer<'de>>(kind: AssistantKind, fields: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Thinking {
            thinking: String,
            thinking_signature: Option<String>,
            #[serde(default)]
            redacted: bool,
        }
        match kind {
            AssistantKind::Text => TextFields::deserialize(fields).map(|TextFields { text }| Self::Text { text }),
            AssistantKind::Thinking => {
                let Thinking { thinking, thinking_signature, redacted } = Thinking::deserialize(fields)?;
                Ok(Self::Thinking { thinking, thinking_signature, redacted })
            }
            AssistantKind::ToolCall => ToolCall::deserialize(fields).map(Self::ToolCall),
        }
    }
}

impl<'de> Deserialize<'de> for AssistantContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        tagged::object(deserializer)
    }
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            Self::Image(_) => None,
        }
    }

    pub(crate) fn check_images(blocks: &[Self]) -> Result<(), String> {
        blocks.iter().try_for_each(|block| if let Self::Image(image) = block { image.check() } else { Ok(()) })
    }

    /// Reads a list of blocks, or the plain string that Pi allows in its place.
    pub(crate) fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Self>, D::Error> {
        tagged::blocks(deserializer, Self::text)
    }
}

impl Image {
    /// Says why a provider would refuse this image. One such image in the history would fail every later request.
    pub(crate) fn check(&self) -> Result<(), String> {
        const TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
        if !TYPES.contains(&self.mime_type.as_str()) {
            return Err(format!("an image's mimeType must be one of {}, not {:?}", TYPES.join(", "), self.mime_type));
        }
        match base64::Engine::decode(&base64::prelude::BASE64_STANDARD, &self.data) {
            Ok(bytes) if bytes.is_empty() => Err("an image has no data".into()),
            Ok(_) => Ok(()),
            Err(fault) => Err(format!("an image's data is not plain base64: {fault}")),
        }
    }
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Content::text(text)], ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// Reads whatever a tool returned: text, content blocks, a whole output, or data to show the model as JSON.
    pub fn from_value(value: Value) -> Self {
        let blocks = match &value {
            Value::Null => return Self::default(),
            Value::String(text) => return Self::text(text),
            Value::Object(fields) if fields.contains_key("content") => Self::deserialize(&value).ok(),
            Value::Array(items) if !items.is_empty() => Self::from_blocks(items),
            other => Self::from_blocks(std::slice::from_ref(other)),
        };
        blocks.unwrap_or_else(|| Self::text(value.to_string()))
    }

    /// Data that only resembles blocks has more fields, which must not be dropped.
    fn from_blocks(items: &[Value]) -> Option<Self> {
        let exact = |item: &Value| {
            let block = Content::deserialize(item).ok()?;
            (item.as_object()?.len() == if block.as_text().is_some() { 2 } else { 3 }).then_some(block)
        };
        Some(Self { content: items.iter().map(exact).collect::<Option<_>>()?, ..Self::default() })
    }
}
