//! Turns a change into one line of the file.

use std::io;

use fastrand::Rng;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::Change;
use super::format::{self, ENTRY_NESTING, FILE_VERSION, RECORD_VERSION};
use crate::vocabulary::json::MAX_NESTING;
use crate::vocabulary::{Content, CustomMessage, Message, ToolResultMessage, Usage, ids};

pub fn header(session_id: &str) -> Vec<u8> {
    let cwd = std::env::current_dir().unwrap_or_default();
    let header = json!({
        "type": "session",
        "version": FILE_VERSION,
        "id": session_id,
        "timestamp": iso_time(ids::now_ms()),
        "cwd": cwd.to_string_lossy(),
    });
    format!("{header}\n").into_bytes()
}

/// Adds the change's line to `out`, and returns the id of its entry.
pub fn entry(change: &Change, parent: Option<&str>, rng: &mut Rng, out: &mut Vec<u8>) -> io::Result<String> {
    let id = match change {
        Change::Append { entry, .. } | Change::Compact { entry, .. } | Change::Rewind { entry, .. } => entry.clone(),
        _ => format!("{:016x}", rng.u64(..)),
    };
    let parent = if let Change::Rewind { parent, .. } = change { parent.as_deref() } else { parent };
    Line { id: &id, parent, out }.change(change)?;
    Ok(id)
}

pub fn iso_time(unix_ms: u64) -> String {
    let time = i64::try_from(unix_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    format!("{:.3}", time.unwrap_or(Timestamp::MAX))
}

struct Line<'a> {
    id: &'a str,
    parent: Option<&'a str>,
    out: &'a mut Vec<u8>,
}

impl Line<'_> {
    fn change(self, change: &Change) -> io::Result<()> {
        match change {
            Change::Append { message, proposed, .. } => self.message(message, proposed),
            Change::Compact { summary, first_kept, usage, .. } => self.compaction(summary, first_kept, *usage),
            Change::Rewind { summary: Some(summary), first_kept, .. } => {
                self.compaction(summary, first_kept, Usage::default())
            }
            Change::Rewind { from, .. } => self.record("rewind", json!({"from": from})),
            Change::Spend { usage } => {
                let body = json!({"kind": "midrun", "provider": "", "model": "", "usage": usage});
                self.write("usage", ids::now_ms(), body)
            }
            _ => {
                if let Change::EarlyResult { message } | Change::LateResult { message, .. } = change {
                    check_nesting(message)?;
                }
                let Value::Object(tagged) = serde_json::to_value(change)? else { unreachable!("a change has a name") };
                let Some((name, fields)) = tagged.into_iter().next() else { unreachable!("a change has a name") };
                check_depth(fits(&fields, ENTRY_NESTING - 2))?;
                self.record(if fields.get("documents").is_some() { format::ACCEPT_DOCUMENTS } else { &name }, fields)
            }
        }
    }

    fn compaction(self, summary: &Message, first_kept: &Option<String>, usage: Usage) -> io::Result<()> {
        let (tokens_before, time) = match summary {
            Message::CompactionSummary(summary) => (summary.tokens_before, summary.timestamp),
            _ => (0, ids::now_ms()),
        };
        let body = json!({
            "summary": summary.text(),
            "firstKeptEntryId": first_kept.as_deref().unwrap_or(self.id),
            "tokensBefore": tokens_before,
            "usage": usage,
        });
        self.write("compaction", time, body)
    }

    fn message(self, message: &Message, proposed: &Option<Vec<Option<String>>>) -> io::Result<()> {
        #[derive(Serialize)]
        struct Plain<'a> {
            message: &'a Message,
            #[serde(rename = "midrunProposed", skip_serializing_if = "Option::is_none")]
            proposed: &'a Option<Vec<Option<String>>>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Custom<'a> {
            custom_type: &'a str,
            content: &'a [Content],
            display: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            details: &'a Option<Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            message_id: &'a Option<String>,
        }
        check_nesting(message)?;
        match message {
            Message::Custom(CustomMessage { id, custom_type, content, display, details, timestamp }) => {
                let body = Custom { custom_type, content, display: *display, details, message_id: id };
                self.write("custom_message", *timestamp, body)
            }
            _ => self.write("message", ids::now_ms(), Plain { message, proposed }),
        }
    }

    fn record(self, name: &str, record: Value) -> io::Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Custom<'a, T> {
            custom_type: &'a str,
            data: Data<T>,
        }
        #[derive(Serialize)]
        struct Data<T> {
            version: u64,
            #[serde(flatten)]
            record: T,
        }
        let prefix = if format::OPTIONAL_RECORDS.contains(&name) { format::OPTIONAL } else { format::ESSENTIAL };
        let custom_type = &format!("{prefix}{name}");
        self.write("custom", ids::now_ms(), Custom { custom_type, data: Data { version: RECORD_VERSION, record } })
    }

    fn write(self, r#type: &str, unix_ms: u64, body: impl Serialize) -> io::Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Entry<'a, T> {
            r#type: &'a str,
            id: &'a str,
            parent_id: Option<&'a str>,
            timestamp: String,
            #[serde(flatten)]
            body: T,
        }
        let entry = Entry { r#type, id: self.id, parent_id: self.parent, timestamp: iso_time(unix_ms), body };
        serde_json::to_writer(&mut *self.out, &entry)?;
        self.out.push(b'\n');
        Ok(())
    }
}

impl Change {
    /// For a store that encodes later: refuses now what could not be read back.
    pub(crate) fn check_nesting(&self) -> io::Result<()> {
        match self {
            Self::Append { message, .. } | Self::EarlyResult { message } | Self::LateResult { message, .. } => {
                check_nesting(message)
            }
            Self::Wait { .. } | Self::Answer { .. } | Self::Note { .. } => {
                check_depth(fits(&json!(self), ENTRY_NESTING - 2))
            }
            _ => Ok(()),
        }
    }
}

/// Values built in Rust have met no parser. One that is too deep would make a file that never opens again.
fn check_nesting(message: &Message) -> io::Result<()> {
    let fit = match message {
        Message::Assistant(reply) => {
            reply.calls().flat_map(|call| call.arguments.values()).all(|value| fits(value, MAX_NESTING))
        }
        Message::ToolResult(ToolResultMessage { details: Some(details), .. })
        | Message::Custom(CustomMessage { details: Some(details), .. }) => fits(details, MAX_NESTING),
        _ => true,
    };
    check_depth(fit)
}

fn fits(value: &Value, room: usize) -> bool {
    match value {
        Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
        Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
        _ => true,
    }
}

fn check_depth(fit: bool) -> io::Result<()> {
    if fit { Ok(()) } else { Err(io::Error::other(format!("JSON nesting is past the limit of {MAX_NESTING}"))) }
}
