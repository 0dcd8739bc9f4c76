//! The store that is a session file.

use std::io::{self, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::log::Log;
use super::read::{self, Contents, Fault, Tail};
use super::{Change, Store, encode};
use crate::vocabulary::{Error, ErrorCode, Result, ids};

/// When the session file is flushed to the disk. In both modes a change survives a killed process once it is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SyncMode {
    /// At each settlement, and on close.
    #[default]
    Settlement,
    /// On every write.
    Always,
}

pub struct Opened {
    pub store: Box<dyn Store>,
    pub session_id: String,
    /// Applied in order, these rebuild the session.
    pub changes: Vec<Change>,
}

/// Locks and reads a session file. One that is missing or empty is started with `session_id`.
pub fn open(path: &Path, sync: SyncMode, session_id: &str) -> Result<Opened> {
    let path = std::path::absolute(path).map_err(|fault| failed("open", path, fault))?;
    let shown = path.display();
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::new(
            ErrorCode::InvalidFile,
            format!("{shown} is not a regular file, so not a session file"),
        ));
    }
    let mut log = Log::open(&path, sync).map_err(|fault| match fault.kind() {
        ErrorKind::WouldBlock => {
            Error::new(ErrorCode::FileInUse, format!("the session file {shown} is in use by another session"))
        }
        _ => failed("open", &path, fault),
    })?;
    let found = read::read(BufReader::new(log.file())).map_err(|fault| match fault {
        Fault::Io(fault) => failed("read", &path, fault),
        Fault::Invalid { line, reason } => {
            Error::new(ErrorCode::InvalidFile, format!("{shown}, line {line}: {reason}"))
        }
    })?;
    let Contents { session_id, changes, leaf, tail } = match found {
        Some(contents) => contents,
        None => start(&mut log, session_id).map_err(|fault| failed("write", &path, fault))?,
    };
    if let Tail::Torn(start) = tail {
        log.file().set_len(start).map_err(|fault| failed("write", &path, fault))?;
    }
    let store = SessionFile { log, path, sync, leaf, unterminated: tail == Tail::Unterminated };
    Ok(Opened { store: Box::new(store), session_id, changes })
}

fn start(log: &mut Log, session_id: &str) -> io::Result<Contents> {
    log.file().set_len(0)?;
    log.append(&encode::header(session_id))?;
    Ok(Contents { session_id: session_id.into(), changes: Vec::new(), leaf: None, tail: Tail::Clean })
}

fn failed(action: &str, path: &Path, fault: io::Error) -> Error {
    Error::new(ErrorCode::Store, format!("cannot {action} the session file {}: {fault}", path.display()))
}

struct SessionFile {
    log: Log,
    path: PathBuf,
    sync: SyncMode,
    leaf: Option<String>,
    unterminated: bool,
}

impl Store for SessionFile {
    fn write(&mut self, change: &Change) -> Result<()> {
        let mut line = Vec::with_capacity(1024);
        if self.unterminated {
            line.push(b'\n');
        }
        let written =
            encode::entry(change, self.leaf.as_deref(), &mut line).and_then(|id| self.log.append(&line).map(|()| id));
        self.leaf = Some(written.map_err(|fault| failed("write", &self.path, fault))?);
        self.unterminated = false;
        Ok(())
    }

    fn sync_job(&mut self) -> Option<Box<dyn FnOnce() -> Result<()> + Send>> {
        let (job, path) = (self.log.sync_job()?, self.path.clone());
        Some(Box::new(move || job().map_err(|fault| failed("sync", &path, fault))))
    }

    fn path(&self) -> &Path {
        &self.path
    }

    fn successor(&self, session_id: &str) -> Result<Box<dyn Store>> {
        let time = encode::iso_time(ids::now_ms()).replace([':', '.'], "-");
        let path = self.path.with_file_name(format!("{time}_{session_id}.jsonl"));
        Ok(open(&path, self.sync, session_id)?.store)
    }
}
