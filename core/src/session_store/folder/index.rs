//! The list of a folder's sessions: a line for each change of an entry, of which the last counts.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::session_store::location::Suspicion;
use crate::session_store::text::{from_text, to_text};
use crate::session_store::{Metadata, SessionStatus};
use crate::store::Log;
use crate::vocabulary::{Error, ErrorCode, Result};

const VERSION: u32 = 1;
/// The file is written afresh when it has this many lines more than twice its entries.
const SLACK_LINES: usize = 1000;

pub(super) struct Index {
    path: PathBuf,
    log: Log,
    lines: usize,
    /// The index is replaced now and then, so it cannot be the lock.
    _lock: Log,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Line {
    pub id: Arc<str>,
    /// The name of the session file. Without one, the session has been deleted.
    pub file: Option<String>,
    pub metadata: Metadata,
    pub status: SessionStatus,
    /// Microseconds since 1970.
    pub updated: i64,
    /// Whether it needs a worker.
    pub busy: bool,
    /// Whether a worker had it. Found so at the start, that worker has died.
    pub held: bool,
    pub suspicion: Suspicion,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
}

impl Index {
    /// Locks the folder, and gives its sessions.
    pub fn open(folder: &Path) -> Result<(Self, Vec<Line>)> {
        let lock = Log::open(&folder.join("midrun.lock")).map_err(|fault| match fault.kind() {
            ErrorKind::WouldBlock => Error::new(
                ErrorCode::FileInUse,
                format!("another store has the folder {} open; several processes need Postgres", folder.display()),
            ),
            _ => failed(folder, fault),
        })?;
        let path = folder.join("midrun.index");
        let log = Log::open(&path).map_err(|fault| failed(&path, fault))?;
        let bytes = fs::read(&path).map_err(|fault| failed(&path, fault))?;
        // What follows the last line break was never acknowledged.
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |at| at + 1);
        let (lines, entries) = parse(&String::from_utf8_lossy(&bytes[..whole]), &path)?;
        let mut index = Self { path, log, lines, _lock: lock };
        if lines == 0 || whole < bytes.len() {
            index.rewrite(&entries)?;
        }
        Ok((index, entries))
    }

    pub fn append(&mut self, line: &Line) -> Result<()> {
        self.lines += 1;
        self.log.append(format!("{}\n", to_text(line)).as_bytes()).map_err(|fault| failed(&self.path, fault))
    }

    pub fn sync(&self) -> Result<()> {
        self.log.sync_job().map_or(Ok(()), |sync| sync()).map_err(|fault| failed(&self.path, fault))
    }

    pub fn is_bloated(&self, entries: usize) -> bool {
        self.lines > 2 * entries + SLACK_LINES
    }

    pub fn rewrite(&mut self, entries: &[Line]) -> Result<()> {
        let lines = std::iter::once(to_text(&Header { version: VERSION })).chain(entries.iter().map(to_text));
        let text: String = lines.map(|line| line + "\n").collect();
        let draft = self.path.with_extension("draft");
        let write = || {
            let _ = fs::remove_file(&draft);
            let mut log = Log::open(&draft)?;
            log.append(text.as_bytes())?;
            log.sync_job().map_or(Ok(()), |sync| sync())?;
            drop(log);
            fs::rename(&draft, &self.path)?;
            // Its first sync covers the new name.
            Log::open(&self.path)
        };
        self.log = write().map_err(|fault| failed(&self.path, fault))?;
        self.lines = entries.len() + 1;
        self.sync()
    }
}

fn parse(text: &str, path: &Path) -> Result<(usize, Vec<Line>)> {
    let invalid = |at: usize, why: &str| {
        Error::new(ErrorCode::InvalidFile, format!("{}, line {}: {why}", path.display(), at + 1))
    };
    let text = text.trim_start_matches('\u{feff}');
    let mut lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    let Some((at, header)) = lines.next() else { return Ok((0, Vec::new())) };
    let Header { version } = from_text(header).map_err(|error| invalid(at, &error.message))?;
    if version != VERSION {
        let why = format!("it has version {version}, which a newer midrun made; this one knows version {VERSION}");
        return Err(Error { code: ErrorCode::Store, ..invalid(at, &why) });
    }
    let (mut count, mut entries) = (1, HashMap::new());
    for (at, line) in lines {
        let line: Line = from_text(line).map_err(|error| invalid(at, &error.message))?;
        match &line.file {
            Some(file) if Path::new(file).file_name() != Some(file.as_ref()) => {
                return Err(invalid(at, "a session's file must be in the folder"));
            }
            Some(_) => entries.insert(line.id.clone(), line),
            None => entries.remove(&line.id),
        };
        count += 1;
    }
    Ok((count, entries.into_values().collect()))
}

pub(super) fn failed(path: &Path, fault: io::Error) -> Error {
    Error::new(ErrorCode::Store, format!("cannot use {}: {fault}", path.display()))
}
