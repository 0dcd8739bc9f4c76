//! A locked file that grows by whole records, and knows what of it is not yet on disk.

mod lock;

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use self::lock::LockedFile;
pub use self::lock::after_fork_in_child;

pub struct Log {
    disk: Arc<Disk>,
    /// Counts writes. It starts at 1, since the file's last owner may have died before it synced.
    written: u64,
    /// Where the remains of a failed write start, while they could not be removed.
    remains: Option<u64>,
    /// The file's length as we left it.
    end: u64,
}

/// What a sync job needs.
struct Disk {
    file: LockedFile,
    path: PathBuf,
    identity: Identity,
    /// The folders that may have gained a name which leads to the file.
    folders: Vec<PathBuf>,
    synced: AtomicU64,
}

impl Log {
    /// Opens or creates the file at an absolute path. Fails with `WouldBlock` if it has another owner.
    pub fn open(path: &Path) -> io::Result<Self> {
        let missing = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        let folders: Vec<PathBuf> = path.ancestors().skip(1).take(missing + 1).map(PathBuf::from).collect();
        if missing > 0 {
            fs::create_dir_all(&folders[0])?;
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
        let file = LockedFile::new(file)?;
        let found = file.metadata()?;
        let identity = Identity::of(&found);
        let disk = Arc::new(Disk { file, path: path.into(), identity, folders, synced: AtomicU64::new(0) });
        Ok(Self { disk, written: 1, remains: None, end: found.len() })
    }

    pub fn file(&self) -> &File {
        &self.disk.file
    }

    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.file().set_len(length).map(|()| self.end = length)
    }

    /// Fails, and writes nothing, where the record would not be found again: in a forked child, and in a file that
    /// another program has removed, replaced or changed.
    pub fn append(&mut self, record: &[u8]) -> io::Result<()> {
        self.append_with(record.len(), |mut file| file.write_all(record))
    }

    fn append_with(&mut self, length: usize, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        self.disk.check_place()?;
        self.remove_remains()?;
        let start = self.file().seek(SeekFrom::End(0))?;
        if start != self.end {
            return Err(io::Error::other("another program has changed it since it was opened"));
        }
        check_size_limit(start + length as u64)?;
        self.written += 1;
        let outcome = write(self.file());
        if outcome.is_ok() {
            self.end += length as u64;
        } else {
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
        if self.disk.file.check_owner().is_ok() {
            let _ = self.remove_remains();
            let _ = self.file().unlock();
        }
    }
}

impl Disk {
    /// Whether this process may write, and the path still leads to the file.
    fn check_place(&self) -> io::Result<()> {
        self.file.check_owner()?;
        let lost = |fate| Err(io::Error::other(format!("it has been {fate} since it was opened")));
        match self.path.metadata() {
            Ok(found) if Identity::of(&found) == self.identity => Ok(()),
            Ok(_) => lost("replaced"),
            Err(fault) if fault.kind() == ErrorKind::NotFound => lost("deleted or moved"),
            Err(fault) => Err(fault),
        }
    }

    fn sync(&self, written: u64) -> io::Result<()> {
        self.check_place()?;
        self.file.sync_data()?;
        if self.synced.load(Ordering::Acquire) == 0 {
            self.folders.iter().try_for_each(|folder| sync_folder(folder))?;
        }
        self.synced.fetch_max(written, Ordering::AcqRel);
        Ok(())
    }
}

/// Tells a file from another that took its name.
#[derive(PartialEq)]
struct Identity(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] Option<std::time::SystemTime>);

impl Identity {
    #[cfg(unix)]
    fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((file.dev(), file.ino()))
    }

    #[cfg(not(unix))]
    fn of(file: &Metadata) -> Self {
        Self(file.created().ok())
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
        let mut log = Log::open(&path).unwrap();
        log.append(b"one\n").unwrap();
        let full = log.append_with(4, |mut file| file.write_all(b"tw").and(Err(ErrorKind::StorageFull.into())));
        assert_eq!(full.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"one\n");
        log.append(b"three\n").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"one\nthree\n");
    }

    #[test]
    fn a_file_that_another_program_has_touched_takes_no_write() {
        type Fate = fn(&Path, &Path) -> io::Result<()>;
        let fates: [(Fate, &str); 6] = [
            (|path, _| fs::remove_file(path), "deleted"),
            (|path, _| fs::remove_dir_all(path.parent().unwrap()), "deleted"),
            (|path, other| fs::rename(path, other), "moved"),
            (|path, other| fs::copy(path, other).and_then(|_| fs::rename(other, path)), "replaced"),
            (|path, _| fs::write(path, ""), "changed"),
            (|path, _| fs::write(path, "something longer\n"), "changed"),
        ];
        for (fate, said) in fates {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("in/log");
            let mut log = Log::open(&path).unwrap();
            log.append(b"one\n").unwrap();
            fate(&path, &folder.path().join("other")).unwrap();
            let before = fs::read(&path).ok();
            assert!(log.append(b"two\n").unwrap_err().to_string().contains(said), "{said}");
            assert_eq!(fs::read(&path).ok(), before);
            assert_eq!(log.sync_job().unwrap()().is_ok(), said == "changed");
        }
    }

    #[test]
    fn a_file_that_was_emptied_before_the_first_write_takes_none() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "one\n").unwrap();
        let mut log = Log::open(&path).unwrap();
        fs::write(&path, "").unwrap();
        assert!(log.append(b"two\n").unwrap_err().to_string().contains("changed"));
    }

    #[test]
    fn the_lock_outlasts_a_read_and_a_needless_call_after_no_fork() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = Log::open(&path).unwrap();
        fs::read(&path).unwrap();
        after_fork_in_child();
        log.append(b"one\n").unwrap();
        assert_eq!(Log::open(&path).err().unwrap().kind(), ErrorKind::WouldBlock);
    }

    #[test]
    fn every_folder_that_gained_a_name_is_synced() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let log = Log::open(&root.join("a/b/log")).unwrap();
        assert_eq!(log.disk.folders, [root.join("a/b"), root.join("a"), root.into()]);
    }
}
