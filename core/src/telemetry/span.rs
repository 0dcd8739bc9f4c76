//! One span, told both to `tracing` and to the host.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;
use serde_json::Value;

use super::conventions::{Attributes, DIMENSIONS, ERROR_TYPE, Histogram, Operation};
use crate::vocabulary::{Enclosing, Origin, Trace};

const CONTENT_VARIABLE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/// How many hosts want spans, and how many of those want content. Each Node worker is a host.
static HOSTS: AtomicUsize = AtomicUsize::new(0);
static CONTENT_HOSTS: AtomicUsize = AtomicUsize::new(0);

/// Where the spans of a host's session go.
pub(crate) trait Sink: Send + Sync {
    /// Only queues, since it is called under locks.
    fn post(&self, span: u64, step: SpanStep, origin: Option<&Origin>);
    /// Wakes the host. Call it with no lock held.
    fn flush(&self);
}

/// What a host is to do with a span. Times are Unix milliseconds. It adds `content` to `attributes` if it asked for that.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum SpanStep {
    /// Under the span `parent`, or else the W3C carrier `trace`, or else the span that is current in the item's origin.
    Start {
        /// The operation, and the agent, model or tool that it concerns.
        name: String,
        /// `client` for a request to a model, and otherwise `internal`.
        kind: &'static str,
        /// The number of a span that the host has been told of.
        parent: Option<u64>,
        /// The carrier that came with a call of a store's handle.
        trace: Option<Value>,
        /// When it began.
        time: f64,
        /// Named by OpenTelemetry's conventions for generative AI.
        attributes: Attributes,
        /// The attributes that hold what was said.
        content: Attributes,
    },
    /// Something happened within the span.
    Event {
        /// What happened.
        name: &'static str,
        /// When it happened.
        time: f64,
        /// The event's own.
        attributes: Attributes,
        /// The attributes that hold what was said.
        content: Attributes,
    },
    /// The span's work is over.
    End {
        /// Its status is to be an error.
        failed: bool,
        /// To be recorded in the host's histograms.
        measurements: Vec<Measurement>,
        /// When it ended.
        time: f64,
        /// Added to those that it began with.
        attributes: Attributes,
        /// The attributes that hold what was said.
        content: Attributes,
    },
    /// No request or span will name it any more. That can be long after its end: a background child outlives its call.
    Forget,
}

/// A value for the histogram of that name.
#[derive(Debug, Serialize)]
pub struct Measurement {
    name: &'static str,
    value: f64,
    attributes: Attributes,
}

/// Spans are sent to hosts for as long as one of these lives.
pub(crate) struct Instrumentation {
    pub content: bool,
}

impl Instrumentation {
    pub fn new(content: Option<bool>) -> Self {
        let content = content.unwrap_or_else(environment_asks_for_content);
        HOSTS.fetch_add(1, Ordering::Relaxed);
        CONTENT_HOSTS.fetch_add(content.into(), Ordering::Relaxed);
        Self { content }
    }

    pub fn is_on() -> bool {
        HOSTS.load(Ordering::Relaxed) > 0
    }
}

impl Drop for Instrumentation {
    fn drop(&mut self) {
        HOSTS.fetch_sub(1, Ordering::Relaxed);
        CONTENT_HOSTS.fetch_sub(self.content.into(), Ordering::Relaxed);
    }
}

fn environment_asks_for_content() -> bool {
    let asks = |value: String| ["span_only", "span_and_event", "true"].contains(&&*value.trim().to_ascii_lowercase());
    std::env::var(CONTENT_VARIABLE).is_ok_and(asks)
}

/// Who listens to a session's spans.
#[derive(Clone)]
pub(crate) struct Audience {
    host: Option<Arc<dyn Sink>>,
    pub(super) wants_content: bool,
}

impl Audience {
    /// `None` if nobody does.
    pub(super) fn of(host: Option<&Arc<dyn Sink>>) -> Option<Self> {
        if let Some(host) = host.filter(|_| Instrumentation::is_on()) {
            return Some(Self { host: Some(host.clone()), wants_content: CONTENT_HOSTS.load(Ordering::Relaxed) > 0 });
        }
        tracing::span_enabled!(target: "midrun", tracing::Level::INFO)
            .then(|| Self { host: None, wants_content: environment_asks_for_content() })
    }
}

/// A span's number with its host, who is told to forget it when this is dropped.
struct Hosted {
    number: u64,
    sink: Arc<dyn Sink>,
}

impl Drop for Hosted {
    fn drop(&mut self) {
        self.sink.post(self.number, SpanStep::Forget, None);
    }
}

fn hosted(enclosing: &Enclosing) -> Option<&Hosted> {
    enclosing.hosted.as_ref()?.downcast_ref()
}

/// The host's number for the span that work in this origin belongs to.
pub(crate) fn hosted_span(origin: Option<&Origin>) -> Option<u64> {
    hosted(origin?.enclosing()?).map(|hosted| hosted.number)
}

/// It ends when it is dropped.
pub(super) struct Span {
    operation: Operation,
    enclosing: Arc<Enclosing>,
    began: Instant,
    dimensions: Attributes,
    measurements: Vec<(Histogram, f64, Attributes)>,
    pub wants_content: bool,
    /// To be added at the end.
    pub attributes: Attributes,
    pub content: Attributes,
}

/// What a span begins with.
pub(super) struct Start<'a> {
    pub operation: Operation,
    /// The agent, model or tool that its name mentions.
    pub subject: Option<&'a str>,
    pub session_id: &'a str,
    pub attributes: Attributes,
    pub content: Attributes,
}

impl Span {
    /// `caller` is the parent in `tracing`, unless the origin lies within a span that is still open.
    pub fn start(audience: &Audience, start: Start, origin: Option<&Origin>, caller: &tracing::Span) -> Self {
        static NUMBERS: AtomicU64 = AtomicU64::new(1);
        let Start { operation, subject, session_id, mut attributes, content } = start;
        let name = subject.map_or_else(|| operation.name().into(), |subject| format!("{} {subject}", operation.name()));
        attributes.insert("gen_ai.operation.name".into(), operation.name().into());
        attributes.insert("gen_ai.conversation.id".into(), session_id.into());
        let mut dimensions = attributes.clone();
        dimensions.retain(|name, _| DIMENSIONS.contains(&name.as_str()));

        let around = origin.map_or_else(tracing::Span::none, Origin::tracing_span);
        let span = operation.tracing_span(&name, around.id().or(caller.id()));
        record(&span, attributes.iter().chain(&content));
        let hosted = audience.host.clone().map(|sink| {
            let (number, kind, parent) =
                (NUMBERS.fetch_add(1, Ordering::Relaxed), operation.kind(), hosted_span(origin));
            let trace = origin.and_then(Origin::get).map(|Trace(carrier)| carrier.clone());
            sink.post(number, SpanStep::Start { name, kind, parent, trace, time: now(), attributes, content }, origin);
            Box::new(Hosted { number, sink }) as _
        });
        Self {
            operation,
            enclosing: Arc::new(Enclosing { span: span.into(), hosted }),
            began: Instant::now(),
            dimensions,
            measurements: Vec::new(),
            wants_content: audience.wants_content,
            attributes: Attributes::new(),
            content: Attributes::new(),
        }
    }

    /// That origin, for work within this span.
    pub fn enclose(&self, origin: Option<Origin>) -> Option<Origin> {
        Some(Origin::within(origin, self.enclosing.clone()))
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn event(&self, name: &'static str, attributes: Attributes, content: Attributes) {
        let span = self.enclosing.span.lock().clone();
        if !span.is_none() {
            let fields = Value::from(attributes.clone());
            tracing::info!(target: "midrun", parent: &span, %fields, "{name}");
        }
        self.post(SpanStep::Event { name, time: now(), attributes, content });
    }

    pub fn fail(&mut self, error_type: impl ToString) {
        self.attributes.insert(ERROR_TYPE.into(), error_type.to_string().into());
    }

    pub fn measure(&mut self, histogram: Histogram, value: f64, attributes: Attributes) {
        self.measurements.push((histogram, value, attributes));
    }

    /// Keeps an attribute of the span off its measurements.
    pub fn drop_dimension(&mut self, name: &str) {
        self.dimensions.shift_remove(name);
    }

    fn post(&self, step: SpanStep) {
        hosted(&self.enclosing).inspect(|hosted| hosted.sink.post(hosted.number, step, None));
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        let (attributes, content) = (std::mem::take(&mut self.attributes), std::mem::take(&mut self.content));
        let error = attributes.get_key_value(ERROR_TYPE).map(|(name, value)| (name.clone(), value.clone()));
        let failed = error.is_some();
        let span = std::mem::replace(&mut *self.enclosing.span.lock(), tracing::Span::none());
        record(&span, attributes.iter().chain(&content));
        span.record("otel.status_code", failed.then_some("ERROR"));

        self.measure(self.operation.duration(), self.age().as_secs_f64(), error.into_iter().collect());
        let measurements = self.measurements.drain(..).map(|(histogram, value, mut attributes)| {
            attributes.extend(self.dimensions.clone());
            Measurement { name: histogram.name, value, attributes }
        });
        let measurements = measurements.collect();
        self.post(SpanStep::End { failed, measurements, time: now(), attributes, content });
    }
}

fn record<'a>(span: &tracing::Span, attributes: impl Iterator<Item = (&'a String, &'a Value)>) {
    for (name, value) in attributes.take_while(|_| !span.is_disabled()) {
        match value {
            Value::String(text) => span.record(name.as_str(), text),
            Value::Bool(flag) => span.record(name.as_str(), flag),
            Value::Number(number) => span.record(name.as_str(), number.as_i64()),
            other => span.record(name.as_str(), other.to_string()),
        };
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() * 1000.
}
