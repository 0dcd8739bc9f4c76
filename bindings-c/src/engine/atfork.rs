//! Keeps a forked child from holding the locks of its parent's session files.

/// Has each later `fork` tell the core.
#[cfg(unix)]
pub fn watch() {
    extern "C" fn in_child() {
        midrun::after_fork_in_child();
    }
    static WATCHING: std::sync::Once = std::sync::Once::new();
    WATCHING.call_once(|| {
        // SAFETY: the handler only uses atomics, `getpid` and `close`, which a forked child may, and it cannot panic.
        unsafe { nix::libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

#[cfg(not(unix))]
pub fn watch() {}
