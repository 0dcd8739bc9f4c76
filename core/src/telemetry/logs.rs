//! The `tracing` subscriber of a process that is not Rust's own. It passes on midrun's events and no library's, since
//! those may hold headers and bodies.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::Once;
use std::sync::atomic::{AtomicU8, Ordering};

use parking_lot::{Mutex, RwLock};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::vocabulary::ids;

/// How many records wait for a reader that has fallen behind. Later ones are only counted.
const QUEUED_RECORDS: usize = 10_000;

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Off as u8);
static OUTLET: RwLock<Option<Box<Outlet>>> = RwLock::new(None);

type Outlet = dyn Fn(LogRecord) + Send + Sync;

/// Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "rpc", derive(clap::ValueEnum))]
pub enum LogLevel {
    /// Nothing
    Off,
    /// Failures and retries
    Warn,
    /// Also the start and end of work, and calls that wait
    Info,
    /// Also each request, call and wait
    Debug,
}

/// One line of the log.
#[derive(Debug)]
pub struct LogRecord {
    /// Never `Off`.
    pub level: LogLevel,
    /// Unix milliseconds.
    pub time: u64,
    /// What happened, then its fields as `name=value`.
    pub text: String,
}

/// Sends the records up to `level` to `outlet`, in place of the last one.
///
/// It is called on any thread and under locks, so it must not call midrun. It is dropped by the next call of this.
pub fn route_logs(level: LogLevel, outlet: impl Fn(LogRecord) + Send + Sync + 'static) {
    static INSTALLED: Once = Once::new();
    let replaced = {
        let mut current = OUTLET.write();
        LEVEL.store(level as u8, Ordering::Relaxed);
        current.replace(Box::new(outlet))
    };
    drop(replaced);
    // A Rust program that has a subscriber of its own keeps it.
    INSTALLED.call_once(|| drop(tracing::subscriber::set_global_default(Router)));
    tracing::callsite::rebuild_interest_cache();
}

/// Writes each record as a line that starts with `prefix`.
pub fn log_to_stderr(level: LogLevel, prefix: String) {
    route_logs(level, move |LogRecord { level, time, text }| {
        let time = jiff::Timestamp::from_millisecond(time.cast_signed()).unwrap_or_default();
        let line = format!("{prefix}{time:.3} {} {text}\n", format!("{level:?}").to_uppercase());
        let _ = std::io::stderr().write_all(line.as_bytes());
    });
}

/// Records on their way to a thread of the host's. A push never waits for that.
#[derive(Default)]
pub struct LogQueue(Mutex<(Vec<LogRecord>, usize)>);

impl LogQueue {
    /// An empty queue.
    pub const fn new() -> Self {
        Self(Mutex::new((Vec::new(), 0)))
    }

    /// True if the queue was empty.
    pub fn push(&self, record: LogRecord) -> bool {
        let (records, dropped) = &mut *self.0.lock();
        if records.len() < QUEUED_RECORDS {
            records.push(record);
        } else {
            *dropped += 1;
        }
        records.len() == 1
    }

    /// All that has been pushed, and then a warning if some of it did not fit.
    pub fn take(&self) -> Vec<LogRecord> {
        let (mut records, dropped) = std::mem::take(&mut *self.0.lock());
        if dropped > 0 {
            let text = format!("the log's reader fell behind dropped={dropped}");
            records.push(LogRecord { level: LogLevel::Warn, time: ids::now_ms(), text });
        }
        records
    }
}

struct Router;

fn is_ours(metadata: &Metadata) -> bool {
    metadata.is_event() && metadata.target().split("::").next() == Some("midrun")
}

fn level_of(metadata: &Metadata) -> LogLevel {
    match *metadata.level() {
        Level::ERROR | Level::WARN => LogLevel::Warn,
        Level::INFO => LogLevel::Info,
        _ => LogLevel::Debug,
    }
}

impl Subscriber for Router {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_ours(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        is_ours(metadata) && level_of(metadata) as u8 <= LEVEL.load(Ordering::Relaxed)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let filters = [LevelFilter::OFF, LevelFilter::WARN, LevelFilter::INFO, LevelFilter::DEBUG];
        Some(filters[usize::from(LEVEL.load(Ordering::Relaxed))])
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        // Strings come quoted and escaped, so no id can begin a line of its own.
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        if let Some(outlet) = &*OUTLET.read() {
            outlet(LogRecord { level: level_of(event.metadata()), time: ids::now_ms(), text });
        }
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_counts_what_it_drops() {
        let queue = LogQueue::new();
        let push = |number: usize| queue.push(LogRecord { level: LogLevel::Debug, time: 0, text: number.to_string() });
        let wakes = (0..QUEUED_RECORDS + 3).filter(|&number| push(number)).count();
        let records = queue.take();
        assert_eq!((wakes, records.len()), (1, QUEUED_RECORDS + 1));
        assert_eq!(records[QUEUED_RECORDS].text, "the log's reader fell behind dropped=3");
        assert!(push(0));
    }
}
