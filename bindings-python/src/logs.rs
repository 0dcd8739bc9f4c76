//! Holds the core's log records until a Python thread takes them.

use midrun::bridge::{LogLevel, LogQueue, route_logs};
use pyo3::prelude::*;

use crate::waker;

static QUEUE: LogQueue = LogQueue::new();

/// From 0, which is off, to 3, which is debug.
#[pyfunction]
pub fn set_log_level(level: usize) {
    // A thread that is gone after a fork may have held the locks.
    if midrun::check_process().is_ok() {
        route_logs([LogLevel::Off, LogLevel::Warn, LogLevel::Info, LogLevel::Debug][level.min(3)], |record| {
            QUEUE.push(record);
            waker::wake_all_for_logs();
        });
    }
}

/// The level, the time and the text of each.
#[pyfunction]
pub fn take_logs() -> Vec<(u8, u64, String)> {
    let records = if midrun::check_process().is_ok() { QUEUE.take() } else { Vec::new() };
    records.into_iter().map(|record| (record.level as u8, record.time, record.text)).collect()
}
