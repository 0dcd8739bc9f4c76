//! Logs and spans. Both go through `tracing`; a host that is not Rust gets them through [`route_logs`] and a [`Sink`].
//!
//! A log holds ids, names, numbers and error codes. It never holds an error's message, which can quote a request.

mod chat;
mod content;
mod conventions;
mod happenings;
mod logs;
mod span;
mod tracer;

pub(crate) use self::chat::Chat;
pub(crate) use self::conventions::HISTOGRAMS;
pub use self::logs::{LogLevel, LogQueue, LogRecord, log_to_stderr, route_logs};
pub use self::span::SpanStep;
pub(crate) use self::span::{Instrumentation, Sink, hosted_span};
pub(crate) use self::tracer::Tracer;
