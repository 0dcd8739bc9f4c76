//! What the current thread is in the middle of, so that a call from a callback can be told from any other.

use std::cell::{Cell, RefCell};

use midrun::{Error, ErrorCode, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doing {
    /// Carrying a host's items, none of which arrives while this thread waits.
    Dispatch,
    Request(u64),
    Callback,
}

#[derive(Default)]
struct Scopes {
    /// With the id of the host.
    open: Vec<(u64, Doing)>,
    deferred: Vec<Box<dyn FnOnce()>>,
}

thread_local! {
    static SCOPES: RefCell<Scopes> = RefCell::default();
    static WAKING: Cell<bool> = const { Cell::new(false) };
}

fn with<T: Default>(change: impl FnOnce(&mut Scopes) -> T) -> T {
    SCOPES.try_with(|scopes| change(&mut scopes.borrow_mut())).unwrap_or_default()
}

pub fn inside<T>(host: u64, doing: Doing, body: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            let due = with(|scopes| {
                scopes.open.pop();
                if scopes.open.is_empty() { std::mem::take(&mut scopes.deferred) } else { Vec::new() }
            });
            due.into_iter().for_each(|job| job());
        }
    }
    with(|scopes| scopes.open.push((host, doing)));
    let _leave = Leave;
    body()
}

/// Runs the job when this thread has left its outermost callback.
pub fn defer(job: impl FnOnce() + 'static) {
    with(|scopes| scopes.deferred.push(Box::new(job)));
}

pub fn is_inside(host: u64) -> bool {
    with(|scopes| scopes.open.iter().any(|&(own, _)| own == host))
}

pub fn is_dispatching(host: u64) -> bool {
    with(|scopes| scopes.open.contains(&(host, Doing::Dispatch)))
}

pub fn requests() -> Vec<u64> {
    let request = |&(_, doing): &(u64, Doing)| if let Doing::Request(request) = doing { Some(request) } else { None };
    with(|scopes| scopes.open.iter().filter_map(request).collect())
}

pub fn waking(wake: impl FnOnce()) {
    WAKING.set(true);
    wake();
    WAKING.set(false);
}

pub fn check_not_waking() -> Result<()> {
    if WAKING.get() {
        return Err(Error::new(ErrorCode::WouldDeadlock, "a wake callback must not call midrun"));
    }
    Ok(())
}

/// Tells the living threads apart.
pub fn thread() -> usize {
    WAKING.with(|flag| std::ptr::from_ref(flag).addr())
}

/// An `atexit` handler or a C++ static destructor runs after its thread has lost the thread-locals that the core needs.
pub fn with_thread_locals(body: impl FnOnce() + Send) -> Result<()> {
    if SCOPES.try_with(|_| ()).is_ok() {
        body();
        return Ok(());
    }
    std::thread::scope(|threads| threads.spawn(body).join()).map_err(Error::from_panic)
}
