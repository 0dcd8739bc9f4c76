//! The core's log, for a C function.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::Arc;

use midrun::bridge::{self, LogQueue};
use parking_lot::Mutex;

use crate::engine::function::{DestroyFn, UserData};
use crate::engine::pool;
use crate::status::{Status, guard, invalid, required};

/// Each level includes those before it.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(non_camel_case_types)]
pub enum LogLevel {
    MIDRUN_LOG_OFF = 0,
    /// Failures and retries.
    MIDRUN_LOG_WARN = 1,
    /// Also the start and end of work, and calls that wait.
    MIDRUN_LOG_INFO = 2,
    /// Also each request, call and wait.
    MIDRUN_LOG_DEBUG = 3,
}

/// Gets one line of the log, which has no newline.
pub type LogFn = Option<extern "C" fn(user_data: *mut c_void, level: LogLevel, line: *const c_char)>;

const LEVELS: [(LogLevel, bridge::LogLevel); 4] = [
    (LogLevel::MIDRUN_LOG_OFF, bridge::LogLevel::Off),
    (LogLevel::MIDRUN_LOG_WARN, bridge::LogLevel::Warn),
    (LogLevel::MIDRUN_LOG_INFO, bridge::LogLevel::Info),
    (LogLevel::MIDRUN_LOG_DEBUG, bridge::LogLevel::Debug),
];

static CURRENT: Mutex<Option<Arc<Logger>>> = Mutex::new(None);
thread_local!(static IS_LOGGING: Cell<bool> = const { Cell::new(false) });

struct Logger {
    queue: LogQueue,
    log: extern "C" fn(*mut c_void, LogLevel, *const c_char),
    /// Held while `log` runs, which keeps the lines in order.
    data: Mutex<Option<UserData>>,
}

impl Logger {
    fn emit(&self, is_last: bool) {
        let mut data = self.data.lock();
        let Some(pointer) = data.as_ref().map(|data| data.pointer) else { return };
        IS_LOGGING.set(true);
        for record in self.queue.take() {
            let line = CString::new(record.text).unwrap_or_default();
            (self.log)(pointer, LEVELS[record.level as usize].0, line.as_ptr());
        }
        IS_LOGGING.set(false);
        let ended = data.take_if(|_| is_last);
        drop(data);
        drop(ended);
    }
}

/// Sends the whole process's log, up to `level` (a midrun_log_level), to `log`: one line at a time, in order, on a
/// callback thread. With MIDRUN_LOG_OFF, `log` may be NULL. The function that it replaces gets its last lines and is
/// destroyed on the calling thread, so turn the log off before an exit. `log` itself may not call this.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_set_log(level: c_int, log: LogFn, user_data: *mut c_void, destroy: DestroyFn) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        midrun::check_process()?;
        if IS_LOGGING.get() {
            let why = "the log function cannot call midrun_set_log";
            return Err(midrun::Error::new(midrun::ErrorCode::WouldDeadlock, why));
        }
        let known = usize::try_from(level).ok().and_then(|level| LEVELS.get(level));
        let (_, level) = *known.ok_or_else(|| invalid("level is no midrun_log_level"))?;
        let log = (level != bridge::LogLevel::Off).then(|| required(log, "log")).transpose()?;
        let logger = log.map(|log| Arc::new(Logger { queue: LogQueue::new(), log, data: Some(data).into() }));
        let mut current = CURRENT.lock();
        let replaced = std::mem::replace(&mut *current, logger.clone());
        bridge::route_logs(level, move |record| {
            if let Some(logger) = logger.as_ref().filter(|logger| logger.queue.push(record)).cloned() {
                pool::run(move || logger.emit(false));
            }
        });
        drop(current);
        replaced.inspect(|logger| logger.emit(true));
        Ok(())
    })
}
