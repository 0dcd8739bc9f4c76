//! How a call from C ends: a status, a message for this thread, and never a panic.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use midrun::{Error, ErrorCode, Result};
use serde::Deserialize;

use crate::pointer::Out;
use crate::scope;

/// MIDRUN_OK, MIDRUN_PENDING, or one of the error codes of docs/errors.md.
#[repr(C)]
#[derive(Clone, Copy, Deserialize)]
#[allow(non_camel_case_types)]
pub enum Status {
    MIDRUN_OK = 0,
    /// The time was up before the wait ended. Nothing has changed.
    MIDRUN_PENDING = 1,
    MIDRUN_INVALID_OPTIONS = 2,
    MIDRUN_UNKNOWN_PROVIDER = 3,
    MIDRUN_MISSING_KEY = 4,
    MIDRUN_INVALID_INPUT = 5,
    MIDRUN_UNKNOWN_COMMAND = 6,
    MIDRUN_LIMIT_EXCEEDED = 7,
    MIDRUN_BUSY = 8,
    MIDRUN_CLOSED = 9,
    MIDRUN_WOULD_DEADLOCK = 10,
    MIDRUN_NOT_QUEUED = 11,
    MIDRUN_NOTHING_TO_DO = 12,
    MIDRUN_HANDLER_FAILED = 13,
    MIDRUN_ABORTED = 14,
    MIDRUN_LAGGED = 15,
    MIDRUN_CONNECTION = 16,
    MIDRUN_AUTHENTICATION = 17,
    MIDRUN_QUOTA = 18,
    MIDRUN_RATE_LIMITED = 19,
    MIDRUN_CONTEXT_OVERFLOW = 20,
    MIDRUN_PROVIDER = 21,
    MIDRUN_REFUSED = 22,
    MIDRUN_OUTPUT_LIMIT = 23,
    MIDRUN_MAX_TURNS = 24,
    MIDRUN_INVALID_OUTPUT = 25,
    MIDRUN_COMPACTION_FAILED = 26,
    MIDRUN_MCP = 27,
    MIDRUN_STORE = 28,
    MIDRUN_FILE_IN_USE = 29,
    MIDRUN_INVALID_FILE = 30,
    MIDRUN_UNKNOWN_AGENT = 31,
    MIDRUN_AGENT_ENDED = 32,
    MIDRUN_FORKED = 33,
    MIDRUN_INTERNAL = 34,
    MIDRUN_NOT_WAITING = 35,
    MIDRUN_NOT_RUNNING = 36,
    MIDRUN_INVALID_CALLS = 37,
    MIDRUN_BUDGET_EXCEEDED = 38,
    MIDRUN_METADATA_MISMATCH = 39,
    MIDRUN_NO_WORKER = 40,
}

#[derive(Default)]
struct LastError {
    code: CString,
    message: CString,
    request_id: CString,
}

thread_local!(static LAST_ERROR: RefCell<LastError> = RefCell::default());

/// The message of this thread's last failure, or "". It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_error_message() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().message.as_ptr()).unwrap_or(c"".as_ptr())
}

/// That failure's code as the other languages spell it, such as "missing_key".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_error_code() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().code.as_ptr()).unwrap_or(c"".as_ptr())
}

/// If that failure leaves the fate of a handle's call unknown: the request id with which to repeat it. Otherwise "".
#[unsafe(no_mangle)]
pub extern "C" fn midrun_error_request_id() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().request_id.as_ptr()).unwrap_or(c"".as_ptr())
}

/// Makes the error this thread's last.
pub fn report(error: &Error) -> Status {
    let c_string = |text: &str| CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default();
    let code = error.code.to_string();
    let request_id = c_string(error.request_id.as_deref().unwrap_or_default());
    let last = LastError { code: c_string(&code), message: c_string(&error.message), request_id };
    let _ = LAST_ERROR.try_with(|slot| slot.replace(last));
    serde_json::from_value(format!("MIDRUN_{}", code.to_uppercase()).into()).unwrap_or(Status::MIDRUN_INTERNAL)
}

/// The body of an entry point.
pub fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    guard_wait(|| body().map(|()| Status::MIDRUN_OK))
}

/// As [`guard`], for a body that may also give `MIDRUN_PENDING`.
pub fn guard_wait(body: impl FnOnce() -> Result<Status>) -> Status {
    let checked = || midrun::check_process().and_then(|()| scope::check_not_waking()).and_then(|()| body());
    let result = catch_unwind(AssertUnwindSafe(checked)).unwrap_or_else(|panic| Err(Error::from_panic(panic)));
    result.unwrap_or_else(|error| report(&error))
}

/// The body of an entry point that has no status to give.
pub fn guard_read<T: Default>(body: impl FnOnce() -> Option<T>) -> T {
    catch_unwind(AssertUnwindSafe(body)).ok().flatten().unwrap_or_default()
}

/// As [`guard`], for a body that makes a handle. `out` is NULL after a failure, and may be NULL to drop the handle.
pub fn give<T>(out: Out<*mut T>, body: impl FnOnce() -> Result<T>) -> Status {
    out.set(null_mut());
    guard(|| {
        body().map(|made| {
            if !out.is_null() {
                out.set(Box::into_raw(Box::new(made)))
            }
        })
    })
}

/// As [`give`], for a handle that is the whole point of the call.
pub fn make<T>(out: Out<*mut T>, body: impl FnOnce() -> Result<T>) -> Status {
    let wanted = !out.is_null();
    give(out, || required(wanted.then_some(()), "the output parameter").and_then(|()| body()))
}

/// Drops a handle. In a forked child it is leaked, since its locks may be held by threads that are not there.
pub fn free<T: Send>(handle: Option<Box<T>>) {
    let handle = std::mem::ManuallyDrop::new(handle);
    guard(|| scope::with_thread_locals(|| drop(std::mem::ManuallyDrop::into_inner(handle))));
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| invalid(format!("{name} is NULL")))
}

pub fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidInput, why)
}

pub fn invalid_options(why: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidOptions, why)
}
