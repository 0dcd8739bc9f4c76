//! The store that is a session file.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::log::Log;
use super::read::{self, Contents, Fault, Tail};
use super::{Change, Reliance, Store, Stored, encode};
use crate::runtime;
use crate::vocabulary::{Error, ErrorCode, Result, ids};

/// When the session file is flushed to the disk. In both modes a change survives a killed process once it is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SyncMode {
    /// At each settlement, before an approved call starts, and on close.
    #[default]
    Settlement,
    /// Also before a call of the session returns, a request leaves or a tool starts.
    Always,
}

/// Locks and reads a session file. One that is missing or empty is started with `session_id`.
pub fn open(path: &Path, sync: SyncMode, session_id: &str) -> Result<Stored> {
    let path = std::path::absolute(path).map_err(|fault| failed("open", path, fault))?;
    let shown = path.display();
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::new(
            ErrorCode::InvalidFile,
            format!("{shown} is not a regular file, so not a session file"),
        ));
    }
    let mut log = Log::open(&path).map_err(|fault| match fault.kind() {
        ErrorKind::WouldBlock => {
            Error::new(ErrorCode::FileInUse, format!("the session file {shown} is in use by another session"))
        }
        _ => failed("open", &path, fault),
    })?;
    let found = contents(log.file(), &path)?;
    let Contents { session_id, changes, leaf, tail } = match found {
        Some(contents) => contents,
        None => start(&mut log, session_id).map_err(|fault| failed("write", &path, fault))?,
    };
    if let Tail::Torn(start) = tail {
        log.truncate(start).map_err(|fault| failed("write", &path, fault))?;
    }
    let end = End { log, leaf, unterminated: tail == Tail::Unterminated, rng: Rng::with_seed(ids::seed()) };
    let store = Arc::new(SessionFile { path, sync, end: Mutex::new(end) });
    Ok(Stored { store, session_id, last_number: changes.len() as u64, changes, shared: false })
}

/// The changes in a session file, which may be open elsewhere.
pub(crate) fn read_file(path: &Path) -> Result<Vec<Change>> {
    let file = File::open(path).map_err(|fault| failed("open", path, fault))?;
    Ok(contents(&file, path)?.map(|contents| contents.changes).unwrap_or_default())
}

fn contents(file: &File, path: &Path) -> Result<Option<Contents>> {
    read::read(BufReader::new(file)).map_err(|fault| match fault {
        Fault::Io(fault) => failed("read", path, fault),
        Fault::Invalid { line, reason } => {
            Error::new(ErrorCode::InvalidFile, format!("{}, line {line}: {reason}", path.display()))
        }
    })
}

fn start(log: &mut Log, session_id: &str) -> io::Result<Contents> {
    log.truncate(0)?;
    log.append(&encode::header(session_id))?;
    Ok(Contents { session_id: session_id.into(), changes: Vec::new(), leaf: None, tail: Tail::Clean })
}

fn failed(action: &str, path: &Path, fault: io::Error) -> Error {
    Error::new(ErrorCode::Store, format!("cannot {action} the session file {}: {fault}", path.display()))
}

struct SessionFile {
    path: PathBuf,
    sync: SyncMode,
    end: Mutex<End>,
}

/// Where the next entry goes.
struct End {
    log: Log,
    leaf: Option<String>,
    unterminated: bool,
    rng: Rng,
}

impl SessionFile {
    fn sync_job(&self) -> Option<impl FnOnce() -> Result<()> + Send + use<>> {
        let (job, path) = (self.end.lock().log.sync_job()?, self.path.clone());
        Some(move || job().map_err(|fault| failed("sync", &path, fault)))
    }
}

impl Store for SessionFile {
    fn append(&self, _: u64, change: &Change) -> Result<()> {
        let End { log, leaf, unterminated, rng } = &mut *self.end.lock();
        let mut line = Vec::with_capacity(1024);
        if *unterminated {
            line.push(b'\n');
        }
        let written =
            encode::entry(change, leaf.as_deref(), rng, &mut line).and_then(|id| log.append(&line).map(|()| id));
        *leaf = Some(written.map_err(|fault| failed("write", &self.path, fault))?);
        *unterminated = false;
        Ok(())
    }

    fn flush(&self, _: u64, reliance: Reliance) -> Option<BoxFuture<'static, Result<()>>> {
        let is_due =
            self.sync == SyncMode::Always || matches!(reliance, Reliance::AnsweredToolStart | Reliance::Settlement);
        let job = is_due.then(|| self.sync_job())??;
        let crashed = |fault: tokio::task::JoinError| Err(Error::new(ErrorCode::Internal, fault.to_string()));
        Some(async move { runtime::runtime().spawn_blocking(job).await.unwrap_or_else(crashed) }.boxed())
    }

    fn flush_here(&self) -> Result<()> {
        (self.sync == SyncMode::Always).then(|| self.sync_job()).flatten().map_or(Ok(()), runtime::block)
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn successor(&self, session_id: &str) -> Result<Arc<dyn Store>> {
        let time = encode::iso_time(ids::now_ms()).replace([':', '.'], "-");
        let path = self.path.with_file_name(format!("{time}_{session_id}.jsonl"));
        Ok(open(&path, self.sync, session_id)?.store)
    }
}
