//! Tells a session's tracer where its spans go.

use std::sync::Arc;

use super::Session;
use crate::telemetry::Sink;

impl Session {
    pub(crate) fn send_spans_to(&self, host: Arc<dyn Sink>) {
        self.0.state.lock().tracer.host = Some(host);
    }

    /// Names the spans of a session that is an agent.
    pub(crate) fn trace_as_agent(&self, kind: &str, id: &str, host: Option<Arc<dyn Sink>>) {
        let tracer = &mut self.0.state.lock().tracer;
        (tracer.agent, tracer.host) = (Some(Box::new((kind.into(), id.into()))), host);
    }
}
