//! A session or supervisor that C opened, as the owner of callbacks, and how it is freed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use midrun::{Error, ErrorCode, Result};
use parking_lot::{Condvar, Mutex};
use serde_json::json;

use super::function::{Code, Function, UserData};
use super::handle::Handle;
use super::host::Host;
use super::{pool, scope};

pub struct Owner {
    pub host: Arc<Host>,
    state: Mutex<State>,
    emptied: Condvar,
    freeing: AtomicBool,
}

#[derive(Default)]
struct State {
    counts: [usize; 3],
    /// No callback starts any more.
    silenced: bool,
}

/// What freeing waits for.
#[derive(Clone, Copy)]
pub enum Count {
    Waits,
    Running,
    Functions,
}

/// Counts until it is dropped.
pub struct Hold(Arc<Owner>, Count);

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.counts[self.1 as usize] -= 1;
        if state.counts[self.1 as usize] == 0 {
            self.0.emptied.notify_all();
        }
    }
}

impl Owner {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self { host, state: Mutex::default(), emptied: Condvar::new(), freeing: false.into() })
    }

    pub fn hold(self: &Arc<Self>, count: Count) -> Hold {
        self.state.lock().counts[count as usize] += 1;
        Hold(self.clone(), count)
    }

    pub fn start_callback(self: &Arc<Self>) -> Option<Hold> {
        let mut state = self.state.lock();
        (!state.silenced).then(|| {
            state.counts[Count::Running as usize] += 1;
            Hold(self.clone(), Count::Running)
        })
    }

    /// Gives the number by which the core names the function.
    pub fn register(self: &Arc<Self>, code: Code, data: UserData) -> Result<u64> {
        let function = Arc::new(Function::new(self, code, data));
        // Under the lock, so that freeing finds every function that was accepted.
        let state = self.state.lock();
        let number = (!state.silenced).then(|| self.host.add_function(function.clone()));
        drop(state);
        number.ok_or_else(|| Error::new(ErrorCode::Closed, "its session or supervisor has been freed"))
    }

    /// True only the first time: a callback that is still running may ask again.
    pub fn begin_freeing(&self) -> bool {
        !self.freeing.swap(true, Ordering::AcqRel)
    }

    fn wait_for(&self, count: Count) {
        self.emptied.wait_while(&mut self.state.lock(), |state| state.counts[count as usize] > 0);
    }

    fn silence(&self) {
        self.state.lock().silenced = true;
    }
}

/// Closes what the handle stands for, and ends its callbacks. `boxed` is what C holds, which they may use until then.
pub fn free(handle: Arc<Handle>, boxed: impl Send + 'static) {
    let host = handle.owner.host.clone();
    let (in_callback, has_loop) = (scope::is_inside(host.id), host.has_loop());
    if in_callback || has_loop {
        handle.owner.silence();
    }
    close(&handle);
    let finish = move || {
        finish_freeing(&handle, has_loop);
        drop(boxed);
    };
    match (in_callback, has_loop) {
        (false, _) => finish(),
        (true, true) => scope::defer(finish),
        (true, false) => pool::run(finish),
    }
}

fn finish_freeing(handle: &Arc<Handle>, has_loop: bool) {
    let (owner, host) = (&handle.owner, &handle.owner.host);
    // Asked from inside a tool, the core closes without a wait, so it is asked again.
    close(handle);
    if !has_loop {
        owner.wait_for(Count::Waits);
        owner.silence();
    }
    owner.wait_for(Count::Running);
    host.remove_functions_of(owner);
    owner.wait_for(Count::Functions);
    handle.release();
    if host.remove_owner() {
        // No C function is left to run, so our own threads can see the closing through.
        host.set_wake(None);
        owner.wait_for(Count::Waits);
        host.close();
    }
}

fn close(handle: &Arc<Handle>) {
    let _ = handle.start(json!({"type": "close"}));
}
