//! The span and the log of one request to a model.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tracing::field::display;
use tracing::{Level, debug, info, warn};

use super::content::{self, Reply};
use super::conventions::{self, Attributes, FIRST_CHUNK, Operation, TOKENS, attributes};
use super::span::{Audience, Span, Start};
use crate::model::{Delta, Failure, ModelInfo, Request, Stop};
use crate::vocabulary::Usage;

/// It ends when it is dropped.
pub(crate) struct Chat {
    session: Arc<str>,
    model: String,
    span: Option<Span>,
    began: Instant,
    first_chunk: Option<Duration>,
    response_id: Option<String>,
    usage: Option<Usage>,
    has_calls: bool,
    stop: Option<Stop>,
    failure: Option<Failure>,
    reply: Option<Reply>,
}

impl Chat {
    /// Puts the request's origin within the span. `None` if nobody reads spans or logs.
    pub fn begin(audience: Option<Audience>, model: &ModelInfo, request: &mut Request) -> Option<Box<Self>> {
        if audience.is_none() && !tracing::event_enabled!(Level::WARN) {
            return None;
        }
        let (session, name) = (request.session_id.clone(), model.name());
        debug!(?session, model = name, messages = request.messages.len(), "sent a request to the model");
        let span = audience.map(|audience| {
            let mut attributes = conventions::of_model(model);
            attributes.insert("gen_ai.request.stream".into(), true.into());
            let content = if audience.wants_content { content::of_request(request) } else { Attributes::new() };
            let start = Start {
                operation: Operation::Chat,
                subject: Some(&model.id),
                session_id: &session,
                attributes,
                content,
            };
            let span = Span::start(&audience, start, request.origin.as_ref(), &tracing::Span::none());
            request.origin = span.enclose(request.origin.take());
            span
        });
        Some(Box::new(Self {
            session,
            model: name,
            reply: span.as_ref().filter(|span| span.wants_content).map(|_| Reply::default()),
            span,
            began: Instant::now(),
            first_chunk: None,
            response_id: None,
            usage: None,
            has_calls: false,
            stop: None,
            failure: None,
        }))
    }

    pub fn see(&mut self, delta: &Delta) {
        match delta {
            Delta::ResponseId(id) => self.response_id = Some(id.clone()),
            Delta::Usage(usage) => self.usage = Some(*usage),
            Delta::Call { .. } => self.has_calls = true,
            Delta::Stop(stop) => self.stop = Some(*stop),
            Delta::Repaired { .. } => return info!(session = ?self.session, "repaired a request that was refused"),
            _ => {}
        }
        if self.first_chunk.is_none() {
            let waited = *self.first_chunk.insert(self.began.elapsed());
            debug!(session = ?self.session, after_ms = waited.as_millis() as u64, "the reply began");
        }
        self.reply.iter_mut().for_each(|reply| reply.add(delta));
    }

    /// A failure after the reply's stop counts for nothing.
    pub fn fail(&mut self, failure: &Failure) {
        self.failure = self.stop.is_none().then(|| failure.clone());
    }

    fn finish_reason(&self) -> &'static str {
        match self.stop {
            Some(Stop::Length) => "length",
            Some(_) if self.has_calls => "tool_call",
            Some(_) => "stop",
            None if self.failure.is_some() => "error",
            None => "aborted",
        }
    }

    fn log_end(&self) {
        let (session, model, after_ms) = (&self.session, &self.model, self.began.elapsed().as_millis() as u64);
        let Some(Failure { error, transient, retry_after, .. }) = &self.failure else {
            let tokens = self.usage.map(|usage| usage.total_tokens);
            return debug!(?session, reason = self.finish_reason(), tokens, after_ms, "the reply ended");
        };
        let (status, error) = (status_in(&error.message), display(error.code));
        let retry_after_ms = retry_after.map(|wait| wait.as_millis() as u64);
        let began = self.first_chunk.is_some();
        warn!(
            ?session,
            model, error, status, transient, retry_after_ms, began, after_ms, "a request to the model failed"
        );
    }
}

/// A provider's error begins with who answered, and with what status.
fn status_in(message: &str) -> Option<u16> {
    message.split_once(" answered ")?.1.get(..3)?.parse().ok()
}

impl Drop for Chat {
    fn drop(&mut self) {
        self.log_end();
        let reason = self.finish_reason();
        let Some(span) = &mut self.span else { return };
        span.attributes =
            attributes(json!({"gen_ai.response.finish_reasons": [reason], "gen_ai.response.id": self.response_id}));
        if let Some(usage) = &self.usage {
            span.attributes.extend(conventions::of_usage(usage));
            for (kind, count) in [("input", conventions::input_tokens(usage)), ("output", usage.output)] {
                span.measure(TOKENS, count as f64, attributes(json!({"gen_ai.token.type": kind})));
            }
        }
        self.first_chunk.inspect(|waited| span.measure(FIRST_CHUNK, waited.as_secs_f64(), Attributes::new()));
        self.failure.as_ref().inspect(|failure| span.fail(failure.error.code));
        self.reply.as_ref().inspect(|reply| span.content = reply.content(reason));
    }
}
