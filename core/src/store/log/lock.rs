//! A file's lock, which belongs to the process that took it.
//!
//! The system ties the lock to the open file, which a fork shares, so a forked child has to close its copy.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Deref;

/// An open file that no other session can lock until it is unlocked or this process ends.
pub struct LockedFile {
    /// `None` only while it is dropped.
    file: Option<File>,
    owner: u32,
}

impl LockedFile {
    /// Fails with `WouldBlock` if the file has another owner.
    pub fn new(file: File) -> io::Result<Self> {
        #[cfg(unix)]
        descriptors::add(&file);
        let locked = Self { file: Some(file), owner: std::process::id() };
        match locked.try_lock() {
            Ok(()) => Ok(locked),
            Err(TryLockError::WouldBlock) => Err(ErrorKind::WouldBlock.into()),
            Err(TryLockError::Error(fault)) => Err(fault),
        }
    }

    /// Fails in a forked child, which must not touch the file.
    pub fn check_owner(&self) -> io::Result<()> {
        if self.owner == std::process::id() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it belongs to process {}; open a session after the fork, not before",
            self.owner
        )))
    }
}

impl Deref for LockedFile {
    type Target = File;

    fn deref(&self) -> &File {
        self.file.as_ref().expect("the file is there until the drop")
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        if self.check_owner().is_err() {
            // The child may have closed this descriptor already, and given its number to another file.
            std::mem::forget(self.file.take());
        } else {
            #[cfg(unix)]
            descriptors::remove(self);
        }
    }
}

/// Lets go of the session files that a forked child has inherited, so that their locks end with the parent.
///
/// Call it in the child, right after `fork`. It takes no lock and allocates nothing. The bindings do this for you.
pub fn after_fork_in_child() {
    #[cfg(unix)]
    descriptors::close_inherited();
}

/// The descriptors of locked files, one bit each. A mutex could be held, at the fork, by a thread that the child lacks.
#[cfg(unix)]
mod descriptors {
    use std::fs::File;
    use std::os::fd::{AsRawFd, RawFd};
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

    /// Enough for Linux's default ceiling of 2^20 descriptors. Pages that stay zero take no memory.
    static WORDS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
    static WORDS_USED: AtomicUsize = AtomicUsize::new(0);
    /// The process that the bits describe.
    static OWNER: AtomicU32 = AtomicU32::new(0);

    fn place(file: &File) -> Option<(usize, u64)> {
        let number = usize::try_from(file.as_raw_fd()).ok()?;
        (number / 64 < WORDS.len()).then_some((number / 64, 1 << (number % 64)))
    }

    pub fn add(file: &File) {
        OWNER.store(std::process::id(), SeqCst);
        if let Some((word, bit)) = place(file) {
            WORDS_USED.fetch_max(word + 1, SeqCst);
            WORDS[word].fetch_or(bit, SeqCst);
        }
    }

    pub fn remove(file: &File) {
        if let Some((word, bit)) = place(file) {
            WORDS[word].fetch_and(!bit, SeqCst);
        }
    }

    pub fn close_inherited() {
        if OWNER.load(SeqCst) == std::process::id() {
            return;
        }
        for (word, first) in WORDS[..WORDS_USED.swap(0, SeqCst)].iter().zip((0..).step_by(64)) {
            let bits = word.swap(0, SeqCst);
            for offset in (0..64).filter(|offset| bits >> offset & 1 == 1) {
                let _ = nix::unistd::close::<RawFd>(first + offset);
            }
        }
    }
}
