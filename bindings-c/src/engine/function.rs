//! A C function with its `user_data`.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::bridge::Answer;
use parking_lot::Mutex;
use serde_json::Value;

use super::lifetime::{Count, Hold, Lifetime};
use crate::scope::{self, Doing};
use crate::value::Data;

/// Frees `user_data`. It may be NULL.
pub type DestroyFn = Option<extern "C" fn(user_data: *mut c_void)>;

/// Made before anything else in an entry point, so that the destructor runs however the call ends.
pub struct UserData {
    pub pointer: *mut c_void,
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

    pub fn none() -> Self {
        Self::new(std::ptr::null_mut(), None)
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            destroy(self.pointer);
        }
    }
}

pub enum Code {
    Listener(extern "C" fn(*mut c_void, &Data)),
    /// One that the core waits for. It gives the answer only where there is no `request` to reply to.
    Answering(Box<Answering>),
    /// Called by whoever registered it.
    Done,
}

type Answering = dyn Fn(&Function, Question) -> Option<Answer> + Send + Sync;

/// What the core asks of a function.
#[derive(Default)]
pub struct Question {
    /// `None` for a command or an input handler, which runs on its caller's thread.
    pub request: Option<u64>,
    pub input: Value,
    pub tool_call_id: Option<String>,
    pub session_id: Option<String>,
    pub metadata: Option<Value>,
}

pub struct Function {
    pub code: Code,
    pub lifetime: Arc<Lifetime>,
    host: u64,
    data: Mutex<Option<(UserData, Hold)>>,
}

impl Function {
    pub fn new(host: u64, lifetime: &Arc<Lifetime>, code: Code, data: UserData) -> Self {
        Self { code, lifetime: lifetime.clone(), host, data: Some((data, lifetime.hold(Count::Undestroyed))).into() }
    }

    /// Gives `body` the `user_data` to call it with. `None` if its owner has been freed.
    pub fn enter<T>(&self, doing: Doing, body: impl FnOnce(*mut c_void) -> T) -> Option<T> {
        scope::inside(self.host, doing, || {
            let _running = self.lifetime.enter()?;
            let pointer = self.data.lock().as_ref()?.0.pointer;
            Some(body(pointer))
        })
    }

    pub fn ask(&self, question: Question) -> Option<Answer> {
        if let Code::Answering(answer) = &self.code { answer(self, question) } else { None }
    }

    pub fn destroy(&self) {
        let data = self.data.lock().take();
        scope::inside(self.host, Doing::Callback, || drop(data));
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        self.destroy();
    }
}
