//! Carries spans to the host, in order with the requests that run within them.

use serde_json::{Value, json};

use super::item::Item;
use super::link::HostLink;
use super::objects::Object;
use super::{Bridge, origin};
use crate::outbox::AnyOutbox;
use crate::telemetry::{HISTOGRAMS, Instrumentation, Sink, SpanStep};
use crate::vocabulary::Origin;

impl Sink for HostLink {
    fn post(&self, span: u64, step: SpanStep, origin: Option<&Origin>) {
        HostLink::post(self, Item::Span { span, origin: origin::number_of(origin, self), step });
    }

    fn flush(&self) {
        self.outbox.flush();
    }
}

impl Bridge {
    /// Keeps an object for the host, which will get its spans whenever it is instrumented.
    pub(super) fn adopt(&self, object: Object) -> u64 {
        match &object {
            Object::Session(session) | Object::Child(session) => session.send_spans_to(self.link.clone()),
            Object::Supervisor(supervisor) => supervisor.send_spans_to(self.link.clone()),
            _ => {}
        }
        self.objects.add(object)
    }

    pub(super) fn instrument(&self, content: Option<bool>) -> Value {
        let instrumentation = Instrumentation::new(content);
        let setup = json!({"content": instrumentation.content, "histograms": HISTOGRAMS});
        *self.instrumentation.lock() = Some(instrumentation);
        setup
    }
}
