//! One session's file. Beside its changes it holds the answers to requests, as notes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::runtime::runtime;
use crate::session_store::location::{Batch, Record};
use crate::session_store::request::Progress;
use crate::store::{self, Change, Reliance, Store, SyncMode};
use crate::vocabulary::{Result, json};

const PREFIX: &str = "request/";

/// By request.
pub(super) type Answers = HashMap<String, Answer>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Answer {
    pub kind: String,
    pub progress: Progress,
    /// It is written ahead of its request's changes, so at the end of the file it is of a request that had no effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ahead: bool,
}

/// All of its methods may block.
pub(super) struct SessionFile {
    pub path: PathBuf,
    id: Arc<str>,
    writer: Option<Writer>,
}

struct Writer {
    store: Arc<dyn Store>,
    appended: u64,
    /// The commit that is being written, and how many of its lines are in the file.
    progress: (i64, usize),
}

impl From<&Record> for Answer {
    fn from(record: &Record) -> Self {
        Self { kind: record.kind.clone(), progress: record.progress.clone(), ahead: !record.changes.is_empty() }
    }
}

impl Answer {
    pub fn of_fork() -> Self {
        Self { kind: "fork".into(), progress: Progress::Answered(Value::Null), ahead: false }
    }

    pub fn note(&self, request: &str) -> Change {
        Change::Note { key: format!("{PREFIX}{request}"), value: json::to_value(self) }
    }
}

impl SessionFile {
    pub fn new(path: PathBuf, id: &Arc<str>) -> Self {
        Self { path, id: id.clone(), writer: None }
    }

    /// The file's name shows the id as far as that is safe, for people who look into the folder.
    pub fn name_for(id: &str) -> String {
        let plain = id.chars().map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' }).take(64);
        format!("{}_{}.jsonl", plain.collect::<String>().trim_start_matches('-'), uuid::Uuid::new_v4().simple())
    }

    pub fn read(&self) -> Result<(Vec<Change>, Answers)> {
        let (changes, answers, _) = split(if self.path.exists() { store::read_file(&self.path)? } else { Vec::new() });
        Ok((changes, answers))
    }

    /// Locks the file, and makes it if there is none.
    pub fn open(&mut self) -> Result<(Vec<Change>, Answers)> {
        self.writer = None;
        let stored = store::open(Path::new(&self.path), SyncMode::Settlement, &self.id)?;
        let mut writer = Writer { store: stored.store, appended: stored.changes.len() as u64, progress: (0, 0) };
        let (changes, answers, void) = split(stored.changes);
        void.into_iter().try_for_each(|key| writer.append(&Change::Note { key, value: Value::Null }))?;
        self.writer = Some(writer);
        Ok((changes, answers))
    }

    pub fn close(&mut self) {
        self.writer = None;
    }

    /// After a failure it goes on where it stopped.
    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        let is_kept = |record: &&Record| {
            let is_read = record.kind.starts_with("get_") || record.kind == "settled";
            !is_read && !matches!(record.progress, Progress::NotRun(_))
        };
        let notes = batch.records.iter().filter(is_kept);
        let notes: Vec<_> = notes.map(|it| (it.changes.start, Answer::from(it).note(&it.request))).collect();
        let mut lines: Vec<&Change> = batch.changes.iter().collect();
        notes.iter().rev().for_each(|(before, note)| lines.insert(*before, note));
        // With nothing to write, a file that cannot be opened must not hold up the commit that says so.
        if lines.is_empty() { Ok(()) } else { self.write_lines(batch.commit, &lines) }
    }

    pub fn write_lines(&mut self, commit: i64, lines: &[&Change]) -> Result<()> {
        if self.writer.is_none() {
            self.open()?;
        }
        let Some(writer) = &mut self.writer else { return Ok(()) };
        if writer.progress.0 != commit {
            writer.progress = (commit, 0);
        }
        for line in &lines[writer.progress.1..] {
            writer.append(line)?;
            writer.progress.1 += 1;
        }
        writer.store.flush(writer.appended, Reliance::Settlement).map_or(Ok(()), |synced| runtime().block_on(synced))
    }
}

impl Writer {
    fn append(&mut self, change: &Change) -> Result<()> {
        self.store.append(self.appended + 1, change)?;
        self.appended += 1;
        Ok(())
    }
}

/// Gives the session's own changes, the answers, and the key of a last note that is void.
fn split(all: Vec<Change>) -> (Vec<Change>, Answers, Option<String>) {
    let (count, mut changes, mut answers, mut void) = (all.len(), Vec::new(), Answers::new(), None);
    for (index, change) in all.into_iter().enumerate() {
        match change {
            Change::Note { key, value } if key.starts_with(PREFIX) => match Answer::deserialize(value) {
                Ok(answer) if answer.ahead && index + 1 == count => void = Some(key),
                Ok(answer) => drop(answers.insert(key[PREFIX.len()..].into(), answer)),
                Err(_) => drop(answers.remove(&key[PREFIX.len()..])),
            },
            change => changes.push(change),
        }
    }
    (changes, answers, void)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_whose_changes_were_never_written_is_void_for_good() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = SessionFile::new(folder.path().join("chat.jsonl"), &"chat".into());
        let ahead = Answer { ahead: true, ..Answer::of_fork() };
        let change = Change::Handled { id: "m1".into() };
        file.write_lines(1, &[&ahead.note("whole"), &change, &ahead.note("cut")]).unwrap();
        file.close();
        file.write_lines(2, &[&change]).unwrap();
        let (changes, answers) = file.read().unwrap();
        assert_eq!((changes.len(), answers.into_keys().collect()), (2, vec!["whole".to_string()]));
    }
}
