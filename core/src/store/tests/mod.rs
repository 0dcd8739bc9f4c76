mod damage;
mod pi;
mod writing;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::vocabulary::{Disposition, Error, ErrorCode, Image, Message, QueueMode, QueueName, Usage};

const HEADER: &str = r#"{"type":"session","version":3,"id":"old","timestamp":"2026-01-01T00:00:00.000Z","cwd":"/"}"#;

struct Scratch {
    folder: tempfile::TempDir,
    path: PathBuf,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("session.jsonl"), folder }
    }

    fn holding(bytes: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        fs::write(&scratch.path, bytes).unwrap();
        scratch
    }

    fn written(changes: &[Change]) -> Self {
        let scratch = Self::new();
        let store = scratch.open().store;
        changes.iter().for_each(|change| store.append(0, change).unwrap());
        scratch
    }

    fn open(&self) -> Stored {
        open(&self.path, SyncMode::Settlement, "new").unwrap()
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    /// Also checks that the refusal left the file as it was.
    fn refusal(&self) -> Error {
        let before = fs::read(&self.path).unwrap();
        let error = open(&self.path, SyncMode::Settlement, "new").err().expect("the file is refused");
        assert!(error.message.contains(self.path.to_str().unwrap()), "{error}");
        assert!(fs::read(&self.path).unwrap() == before);
        error
    }
}

fn message(fields: Value) -> Arc<Message> {
    Arc::new(serde_json::from_value(fields).unwrap())
}

fn append(entry: &str, fields: Value) -> Change {
    Change::Append { entry: entry.into(), message: message(fields), proposed: None }
}

fn handled(id: &str) -> Change {
    Change::Handled { id: id.into() }
}

fn spend(input: u64) -> Change {
    Change::Spend { usage: Usage::new(input, 0, 0, 0) }
}

/// Every kind of change. `version-1.jsonl` holds these as they were first written.
fn every_change() -> Vec<Change> {
    let queued = |id: &str, text: &str| Queued { id: id.into(), text: text.into(), ..Queued::default() };
    let image = Image { data: "AAAA".into(), mime_type: "image/png".into() };
    let result = json!({"role": "toolResult", "toolCallId": "call", "toolName": "add", "content": "3",
        "details": {"usage": {"input": 9}}, "timestamp": 3});
    let compact = |entry: &str, first_kept: Option<&str>| Change::Compact {
        entry: entry.into(),
        summary: message(json!({"role": "compactionSummary", "summary": "So far", "tokensBefore": 7, "timestamp": 5})),
        first_kept: first_kept.map(String::from),
        usage: Usage::new(4, 3, 2, 1),
    };
    let (steering, follow_up) = (QueueName::Steering, QueueName::FollowUp);
    vec![
        Change::Mode { queue: follow_up, mode: QueueMode::All },
        Change::Accept {
            message: Queued { images: vec![image], ..queued("a", "café\n\0\u{2028}🙂") },
            queue: steering,
            before: None,
            receipt: Some(Disposition::Started),
        },
        Change::Accept {
            message: Queued { notice: Some("note".into()), ..queued("b", "Done") },
            queue: steering,
            before: Some("a".into()),
            receipt: None,
        },
        Change::Accept { message: queued("c", "Later"), queue: follow_up, before: None, receipt: None },
        handled("d"),
        Change::Edit { id: "a".into(), text: "Add".into() },
        Change::Move { id: "c".into(), queue: steering, before: Some("b".into()) },
        Change::Remove { ids: vec!["c".into()], forget: false },
        append("e1", json!({"role": "user", "id": "a", "content": "Add", "timestamp": 1})),
        compact("e2", None),
        append(
            "e3",
            json!({"role": "assistant", "stopReason": "toolUse", "usage": Usage::new(1, 2, 3, 4), "timestamp": 2,
                "api": "anthropic-messages", "provider": "anthropic", "model": "m", "content": [
                {"type": "thinking", "thinking": "Hm", "thinkingSignature": "sig", "redacted": true},
                {"type": "toolCall", "id": "call", "name": "add", "arguments": {"a": 1, "b": 2.5}}]}),
        ),
        Change::EarlyResult { message: message(result.clone()) },
        append("e4", result),
        append(
            "e5",
            json!({"role": "custom", "id": "b", "customType": "note", "content": "Done", "display": true,
                "details": [1], "timestamp": 1_767_225_600_123_u64}),
        ),
        compact("e6", Some("e3")),
        spend(5),
    ]
}
