//! Turns one line of the file into what it means for a session.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Error, Value};

use super::Change;
use super::format::{self, ENTRY_NESTING, RECORD_VERSION};
use super::pi_message::{PiMessage, with_text_signatures};
use crate::vocabulary::{BranchSummaryMessage, CompactionSummaryMessage, Content, CustomMessage, Message, Usage, json};

pub struct Entry {
    pub id: String,
    pub parent: Option<String>,
    pub effect: Effect,
    /// What the entry cost, unless its change already says so.
    pub spent: Option<Box<Usage>>,
}

pub enum Effect {
    None,
    /// The `first_kept` of a compaction is as written: it may name any entry.
    Change(Change),
    /// Replaces the content of an earlier message, or with no content leaves that message out.
    ContextEdit {
        target: String,
        content: Option<Value>,
    },
}

pub enum Decoded {
    Blank,
    Entry(Entry),
    /// No entry at all, such as what a torn write leaves.
    Junk {
        is_json: bool,
    },
    /// An entry that matters and cannot be understood.
    Invalid(Error),
}

pub fn line(line: &[u8]) -> Decoded {
    if line.is_empty() {
        return Decoded::Blank;
    }
    let entry = match parse::<Fields>(line) {
        Ok(fields) => fields.into_entry(line),
        Err(fault) => match parse::<EntryHead>(line) {
            Ok(link) => unusual(link, line).ok_or(fault).and_then(|fields| fields.into_entry(line)),
            Err(_) => return Decoded::Junk { is_json: parse::<IgnoredAny>(line).is_ok() },
        },
    };
    entry.map_or_else(Decoded::Invalid, Decoded::Entry)
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    // Checking the whole line for UTF-8 is faster than letting the parser check each short string.
    let plain = str::from_utf8(json).ok().and_then(|text| serde_json::from_str(text).ok());
    plain.map_or_else(|| json::parse_nested(json, ENTRY_NESTING), Ok)
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Message,
    CustomMessage,
    Custom,
    Compaction,
    BranchSummary,
    ContextEdit,
    Usage,
    #[default]
    #[serde(other)]
    Other,
}

/// The fields of all kinds of entry side by side, so that a line is read once, in whatever order it has them.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    r#type: Kind,
    id: String,
    parent_id: Option<String>,
    timestamp: Option<String>,
    message: Option<PiMessage>,
    midrun_proposed: Option<Vec<Option<String>>>,
    custom_type: Option<String>,
    data: Option<Box<RawValue>>,
    content: Option<Blocks>,
    display: Option<bool>,
    details: Option<Box<Value>>,
    message_id: Option<String>,
    summary: Option<String>,
    first_kept_entry_id: Option<String>,
    tokens_before: Option<u64>,
    from_id: Option<String>,
    usage: Option<Box<Usage>>,
    target_id: Option<String>,
    replacement: Option<Box<Replacement>>,
}

struct Blocks(Vec<Content>);

impl<'de> Deserialize<'de> for Blocks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Content::list(deserializer).map(Self)
    }
}

#[derive(Deserialize)]
struct Replacement {
    content: Value,
}

/// What every entry has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EntryHead {
    r#type: Kind,
    id: String,
    parent_id: Option<String>,
}

/// The slow path, for an entry that does not fit [`Fields`].
fn unusual(EntryHead { r#type, id, parent_id }: EntryHead, line: &[u8]) -> Option<Fields> {
    match r#type {
        // An unknown kind may use the same field names for other things.
        Kind::Other => Some(Fields { id, parent_id, ..Fields::default() }),
        Kind::Message => with_empty_content(line),
        _ => None,
    }
}

/// Pi reads a message whose content is null or absent as an empty one.
fn with_empty_content(line: &[u8]) -> Option<Fields> {
    let mut entry: Value = parse(line).ok()?;
    let content = entry.get_mut("message")?.as_object_mut()?.entry("content").or_insert(Value::Null);
    content.as_null()?;
    *content = Value::Array(Vec::new());
    Fields::deserialize(entry).ok()
}

fn required<T>(field: Option<T>, name: &'static str) -> Result<T, Error> {
    field.ok_or_else(|| Error::missing_field(name))
}

impl Fields {
    fn into_entry(self, line: &[u8]) -> Result<Entry, Error> {
        let time = || {
            let time = self.timestamp.as_deref().and_then(|text| text.parse::<Timestamp>().ok());
            time.and_then(|time| time.as_millisecond().try_into().ok()).unwrap_or(0)
        };
        let append = |message| {
            Effect::Change(Change::Append { entry: self.id.clone(), message, proposed: self.midrun_proposed })
        };
        let mut spent = None;
        let effect = match self.r#type {
            Kind::Message => {
                let PiMessage(message) = required(self.message, "message")?;
                if let Some(Message::ToolResult(_)) = message.as_deref() {
                    spent = tool_usage(line);
                }
                message.map_or(Effect::None, |message| append(with_text_signatures(message, line)))
            }
            Kind::CustomMessage => append(Arc::new(Message::Custom(CustomMessage {
                id: self.message_id,
                custom_type: required(self.custom_type, "customType")?,
                content: self.content.map_or_else(Vec::new, |blocks| blocks.0),
                display: self.display.unwrap_or(false),
                details: self.details.map(|details| *details),
                timestamp: time(),
            }))),
            Kind::Custom => {
                record(&self.custom_type.unwrap_or_default(), self.data)?.map_or(Effect::None, Effect::Change)
            }
            Kind::Compaction => Effect::Change(Change::Compact {
                entry: self.id.clone(),
                summary: Arc::new(Message::CompactionSummary(CompactionSummaryMessage {
                    id: None,
                    usage: None,
                    summary: required(self.summary, "summary")?,
                    tokens_before: self.tokens_before.unwrap_or(0),
                    timestamp: time(),
                })),
                first_kept: self.first_kept_entry_id,
                usage: *self.usage.unwrap_or_default(),
            }),
            Kind::BranchSummary => {
                spent = self.usage;
                self.summary.filter(|summary| !summary.is_empty()).map_or(Effect::None, |summary| {
                    let (from_id, timestamp) = (self.from_id, time());
                    append(Arc::new(Message::BranchSummary(BranchSummaryMessage {
                        id: None,
                        summary,
                        from_id,
                        timestamp,
                    })))
                })
            }
            Kind::ContextEdit => Effect::ContextEdit {
                target: required(self.target_id, "targetId")?,
                content: self.replacement.map(|replacement| replacement.content),
            },
            Kind::Usage => {
                spent = self.usage;
                Effect::None
            }
            Kind::Other => Effect::None,
        };
        Ok(Entry { id: self.id, parent: self.parent_id, effect, spent })
    }
}

/// What a tool of Pi's spent on models of its own. Few results have it, so few are parsed twice.
fn tool_usage(line: &[u8]) -> Option<Box<Usage>> {
    #[derive(Deserialize)]
    struct Line {
        message: Spent,
    }
    #[derive(Deserialize)]
    struct Spent {
        usage: Box<Usage>,
    }
    static KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""usage""#));
    KEY.find(line)?;
    parse::<Line>(line).ok().map(|line| line.message.usage)
}

/// Reads a `custom` entry, if it is one of our records and says anything that the tree does not.
fn record(custom_type: &str, data: Option<Box<RawValue>>) -> Result<Option<Change>, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let is_optional = |name: &&str| format::OPTIONAL_RECORDS.contains(name) && *name != "rewind";
    let optional = custom_type.strip_prefix(format::OPTIONAL).filter(is_optional);
    let Some(name) = optional.or(custom_type.strip_prefix(format::ESSENTIAL)) else { return Ok(None) };
    let data = required(data, "data")?;
    let Versioned { version } = parse(data.get().as_bytes())?;
    let newer = || Error::custom(format!("a newer midrun wrote it ({custom_type}, version {version}); upgrade midrun"));
    if version > RECORD_VERSION {
        return if optional.is_some() { Ok(None) } else { Err(newer()) };
    }
    let name = Value::from(if name == format::ACCEPT_DOCUMENTS { "accept" } else { name });
    parse(format!("{{{name}:{data}}}").as_bytes()).map(Some).map_err(|fault| {
        // The first thing that is read is the name.
        if fault.column() <= name.to_string().len() + 2 { newer() } else { fault }
    })
}
