//! A locked file that grows by whole records, and knows what of it is not yet on disk.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::SyncMode;

pub struct Log {
    disk: Arc<Disk>,
    sync: SyncMode,
    /// Counts writes. It starts at 1, since the file's last owner may have died before it synced.
    written: u64,
    /// Where the remains of a failed write start, while they could not be removed.
    remains: Option<u64>,
    owner: u32,
}

/// What a sync job needs.
struct Disk {
    file: File,
    /// The folders that may have gained a name which leads to the file.
    folders: Vec<PathBuf>,
    synced: AtomicU64,
}

impl Log {
    /// Opens or creates the file at an absolute path. Fails with `WouldBlock` if it has another owner.
    pub fn open(path: &Path, sync: SyncMode) -> io::Result<Self> {
        let missing = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        let folders: Vec<PathBuf> = path.ancestors().skip(1).take(missing + 1).map(PathBuf::from).collect();
        if missing > 0 {
            fs::create_dir_all(&folders[0])?;
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
        file.try_lock().map_err(|fault| match fault {
            TryLockError::WouldBlock => ErrorKind::WouldBlock.into(),
            TryLockError::Error(fault) => fault,
        })?;
        let disk = Arc::new(Disk { file, folders, synced: AtomicU64::new(0) });
        Ok(Self { disk, sync, written: 1, remains: None, owner: std::process::id() })
    }

    pub fn file(&self) -> &File {
        &self.disk.file
    }

    pub fn append(&mut self, record: &[u8]) -> io::Result<()> {
        self.append_with(record.len(), |mut file| file.write_all(record))
    }

    fn append_with(&mut self, length: usize, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        self.remove_remains()?;
        let start = self.file().seek(SeekFrom::End(0))?;
        check_size_limit(start + length as u64)?;
        self.written += 1;
        let outcome = write(self.file()).and_then(|()| match self.sync {
            SyncMode::Always => self.disk.sync(self.written),
            SyncMode::Settlement => Ok(()),
        });
        if outcome.is_err() {
            self.remains = Some(start);
            // If this fails too, the next write tries again before it adds anything.
            let _ = self.remove_remains();
        }
        outcome
    }

    fn remove_remains(&mut self) -> io::Result<()> {
        if let Some(start) = self.remains {
            self.file().set_len(start)?;
            self.remains = None;
        }
        Ok(())
    }

    /// Only a job that has succeeded counts, so one that fails or never runs is offered again.
    pub fn sync_job(&self) -> Option<impl FnOnce() -> io::Result<()> + Send + use<>> {
        let (disk, written) = (self.disk.clone(), self.written);
        (disk.synced.load(Ordering::Acquire) < written).then_some(move || disk.sync(written))
    }
}

impl Drop for Log {
    /// Closing is not enough: a sync job or a forked child may hold the same open file, and with it the lock. For the
    /// same reason, a forked child must not unlock.
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            let _ = self.remove_remains();
            let _ = self.file().unlock();
        }
    }
}

impl Disk {
    fn sync(&self, written: u64) -> io::Result<()> {
        self.file.sync_data()?;
        if self.synced.load(Ordering::Acquire) == 0 {
            self.folders.iter().try_for_each(|folder| sync_folder(folder))?;
        }
        self.synced.fetch_max(written, Ordering::AcqRel);
        Ok(())
    }
}

/// Windows, some file systems and a folder without read permission offer no way to do this.
fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).or_else(|fault| match fault.kind() {
        ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(fault),
    })
}

/// A write past the process's file size limit raises SIGXFSZ, which kills a host that does not ignore it.
#[cfg(unix)]
fn check_size_limit(size: u64) -> io::Result<()> {
    use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
    let (limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
    if limit != RLIM_INFINITY && i128::from(size) > i128::from(limit) {
        let reason = format!("it would pass this process's file size limit of {limit} bytes");
        return Err(io::Error::new(ErrorKind::FileTooLarge, reason));
    }
    Ok(())
}

#[cfg(not(unix))]
fn check_size_limit(_: u64) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_write_is_taken_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = Log::open(&path, SyncMode::Settlement).unwrap();
        log.append(b"one\n").unwrap();
        let full = log.append_with(4, |mut file| file.write_all(b"tw").and(Err(ErrorKind::StorageFull.into())));
        assert_eq!(full.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"one\n");
        log.append(b"three\n").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"one\nthree\n");
    }

    #[test]
    fn every_folder_that_gained_a_name_is_synced() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let log = Log::open(&root.join("a/b/log"), SyncMode::Settlement).unwrap();
        assert_eq!(log.disk.folders, [root.join("a/b"), root.join("a"), root.into()]);
    }
}
