//! A C function with its `user_data`.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::Result;

use super::call::Call;
use super::owner::{Count, Hold, Owner};
use super::scope::{self, Doing};
use crate::status::{Status, required};
use crate::value::Data;

/// Frees `user_data`. It may be NULL.
pub type DestroyFn = Option<extern "C" fn(user_data: *mut c_void)>;

/// Gets one event.
pub type ListenerFn = Option<extern "C" fn(user_data: *mut c_void, event: &Data)>;

/// A tool, handler, command, model or setup function. It answers through `call`; if it just returns, with nothing.
pub type RunFn = Option<extern "C" fn(user_data: *mut c_void, input: &Data, call: &Call)>;

/// Gets what midrun_future_wait would give. After a failure, midrun_error_message has the reason.
pub type DoneFn = Option<extern "C" fn(user_data: *mut c_void, status: Status, value: Option<&Data>)>;

/// Asks for a dispatch. It runs on any thread, and must neither block nor call midrun.
pub type WakeFn = Option<extern "C" fn(user_data: *mut c_void)>;

/// Made before anything else in an entry point, so that the destructor runs however the call ends.
pub struct UserData {
    pointer: *mut c_void,
    destroy: DestroyFn,
}

// SAFETY: the header tells C that its callbacks and destructors run on other threads, side by side.
unsafe impl Send for UserData {}
// SAFETY: as above. Rust never reads through the pointer.
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(pointer: *mut c_void, destroy: DestroyFn) -> Self {
        Self { pointer, destroy }
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            destroy(self.pointer);
        }
    }
}

#[derive(Clone, Copy)]
pub enum Code {
    Listener(extern "C" fn(*mut c_void, &Data)),
    Run(extern "C" fn(*mut c_void, &Data, &Call)),
    /// Its input names a child's session.
    Setup(extern "C" fn(*mut c_void, &Data, &Call)),
    Done(extern "C" fn(*mut c_void, Status, Option<&Data>)),
}

impl Code {
    pub fn listener(listener: ListenerFn) -> Result<Self> {
        required(listener, "listener").map(Self::Listener)
    }

    pub fn run(run: RunFn) -> Result<Self> {
        required(run, "run").map(Self::Run)
    }
}

pub struct Function {
    pub code: Code,
    pub owner: Arc<Owner>,
    data: Option<UserData>,
    alive: Option<Hold>,
}

impl Function {
    pub fn new(owner: &Arc<Owner>, code: Code, data: UserData) -> Self {
        Self { code, owner: owner.clone(), data: Some(data), alive: Some(owner.hold(Count::Functions)) }
    }

    /// Gives `body` the `user_data` to call it with. `None` if its owner has been freed.
    pub fn enter<T>(&self, doing: Doing, body: impl FnOnce(*mut c_void) -> T) -> Option<T> {
        scope::inside(self.owner.host.id, doing, || {
            let _running = self.owner.start_callback()?;
            Some(body(self.data.as_ref()?.pointer))
        })
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        scope::inside(self.owner.host.id, Doing::Callback, || drop((self.data.take(), self.alive.take())));
    }
}
