//! The blocks that messages are made of.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::tagged::{self, Tagged};

/// One block of a user's message or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Content {
    /// Plain text.
    Text {
        /// It may hold any character, NUL included.
        text: String,
    },
    /// A picture. A model that sees none gets a note in its place.
    Image(Image),
    /// A file. A model that cannot read it gets a note in its place.
    Document(Document),
}

/// A picture, in base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Base64, without a `data:` prefix.
    pub data: String,
    /// `image/png`, `image/jpeg`, `image/gif` or `image/webp`.
    pub mime_type: String,
}

/// A file for the model to read, such as a PDF.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    /// Base64, without a `data:` prefix.
    pub data: String,
    /// Such as `application/pdf` or `text/csv`.
    pub mime_type: String,
    /// The file's name, which the model is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// One block of a reply.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum AssistantContent {
    /// What the model says to the user.
    Text {
        /// One block's worth. A reply may have several.
        text: String,
    },
    /// The model's reasoning. It goes back only to the model that wrote it.
    Thinking {
        /// As much of it as the provider shows, which may be a summary or nothing.
        thinking: String,
        /// Opaque data that the provider wants back with the block.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        thinking_signature: Option<String>,
        /// The provider encrypted the block, and the signature holds it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        redacted: bool,
    },
    /// A request to run a tool.
    ToolCall(ToolCall),
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    /// Unique over the session's life: one that the model repeats or leaves out is replaced.
    pub id: String,
    /// As the model wrote it, so there may be no such tool.
    pub name: String,
    /// Empty when the model sent something other than a JSON object.
    pub arguments: serde_json::Map<String, Value>,
    /// Opaque data that the provider wants back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thought_signature: Option<String>,
}

/// What a tool returns, or reports as progress.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToolOutput {
    /// What the model sees.
    pub content: Vec<Content>,
    /// For the program; the model never sees it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    /// Tells the model that the call failed. The run goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// When every result of a batch has this, the model is not asked again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub terminate: bool,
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
    Document,
}

impl Tagged for Content {
    const TAG: &str = "type";
    type Kind = ContentKind;

    fn read<'de, D: Deserializer<'de>>(kind: ContentKind, fields: D) -> Result<Self, D::Error> {
        match kind {
            ContentKind::Text => TextFields::deserialize(fields).map(|TextFields { text }| Self::Text { text }),
            ContentKind::Image => Image::deserialize(fields).map(Self::Image),
            ContentKind::Document => Document::deserialize(fields).map(Self::Document),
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
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// Its text, if it is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            Self::Image(_) | Self::Document(_) => None,
        }
    }

    /// The base64 of an image or a document.
    pub(crate) fn data(&self) -> Option<&str> {
        match self {
            Self::Text { .. } => None,
            Self::Image(Image { data, .. }) | Self::Document(Document { data, .. }) => Some(data),
        }
    }

    pub(crate) fn check_attachments(blocks: &[Self]) -> Result<(), String> {
        blocks.iter().try_for_each(|block| match block {
            Self::Text { .. } => Ok(()),
            Self::Image(image) => image.check(),
            Self::Document(document) => document.check(),
        })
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
        check_base64("an image", &self.data)
    }
}

impl Document {
    pub(crate) fn check(&self) -> Result<(), String> {
        let is_word = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_graphic());
        if !self.mime_type.split_once('/').is_some_and(|(kind, subtype)| is_word(kind) && is_word(subtype)) {
            return Err(format!("a document's mimeType is like application/pdf, not {:.100?}", self.mime_type));
        }
        check_base64("a document", &self.data)
    }
}

fn check_base64(what: &str, data: &str) -> Result<(), String> {
    // Through a small buffer, since the caller's thread waits and new memory is slow to touch.
    let mut decoded = base64::read::DecoderReader::new(data.as_bytes(), &base64::prelude::BASE64_STANDARD);
    match std::io::copy(&mut decoded, &mut std::io::sink()) {
        Ok(0) => Err(format!("{what} has no data")),
        Ok(_) => Ok(()),
        Err(fault) => Err(format!("{what}'s data is not plain base64: {fault}")),
    }
}

impl ToolOutput {
    /// A result of plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![Content::text(text)], ..Self::default() }
    }

    /// A result that tells the model of a failure.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// Reads whatever a tool returned: text, content blocks, a whole output, or data to show the model as JSON.
    pub fn from_value(value: Value) -> Self {
        if let Value::String(text) = value {
            return Self::text(text);
        }
        let blocks = match &value {
            Value::Null => return Self::default(),
            Value::Object(fields) if fields.get("terminate").is_some_and(Value::is_boolean) => Self::ending(fields),
            Value::Object(fields) if fields.contains_key("content") => Self::deserialize(&value).ok(),
            Value::Array(items) if !items.is_empty() => Self::from_blocks(items),
            other => Self::from_blocks(std::slice::from_ref(other)),
        };
        blocks.unwrap_or_else(|| Self::text(value.to_string()))
    }

    /// Beside `terminate`, the content may be anything that a tool may return.
    fn ending(fields: &serde_json::Map<String, Value>) -> Option<Self> {
        let mut fields = fields.clone();
        let content = match fields.insert("content".into(), Value::Array(Vec::new())) {
            Some(Value::Array(none)) if none.is_empty() => Vec::new(),
            content => Self::from_value(content.unwrap_or_default()).content,
        };
        Some(Self { content, ..Self::deserialize(Value::Object(fields)).ok()? })
    }

    /// Data that only resembles blocks has more fields, which must not be dropped.
    fn from_blocks(items: &[Value]) -> Option<Self> {
        let exact = |item: &Value| {
            let block = Content::deserialize(item).ok()?;
            let fields = match block {
                Content::Text { .. } => 2,
                Content::Image(_) => 3,
                Content::Document(_) => 3 + usize::from(item.get("name").is_some()),
            };
            (item.as_object()?.len() == fields).then_some(block)
        };
        Some(Self { content: items.iter().map(exact).collect::<Option<_>>()?, ..Self::default() })
    }
}
