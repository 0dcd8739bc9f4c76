//! Writes records to standard output from a thread of its own, so that a slow reader blocks nothing but the stream.

use std::io::Write;
use std::sync::{Arc, mpsc};

use crate::outbox::Outbox;
use crate::protocol::Response;
use crate::vocabulary::{Event, Usage};

pub(super) enum Record {
    Event(Arc<Event>),
    Response(Box<Response>),
}

pub(super) fn start() -> Arc<Outbox<Record>> {
    let (wake, woken) = mpsc::channel();
    let outbox = Arc::new(Outbox::new(move || _ = wake.send(())));
    let records = outbox.clone();
    std::thread::spawn(move || {
        let mut encoder = Encoder::default();
        for () in woken {
            let mut lines = Vec::with_capacity(4096);
            let encoded = records.take().iter().try_for_each(|record| encoder.line(record, &mut lines));
            if encoded.and_then(|()| std::io::stdout().write_all(&lines)).is_err() {
                return records.close();
            }
            records.finish();
        }
    });
    outbox
}

/// On the wire each `message_update` also carries the usage, which rarely changes between two of them.
#[derive(Default)]
struct Encoder {
    usage: Option<Arc<Usage>>,
    update_head: Vec<u8>,
}

impl Encoder {
    fn line(&mut self, record: &Record, out: &mut Vec<u8>) -> std::io::Result<()> {
        match record {
            Record::Response(response) => serde_json::to_writer(&mut *out, response)?,
            Record::Event(event) => match &**event {
                Event::MessageUpdate { assistant_message_event, usage } => {
                    if !self.usage.as_ref().is_some_and(|last| Arc::ptr_eq(last, usage)) {
                        let json = serde_json::to_string(usage)?;
                        self.update_head =
                            format!(r#"{{"type":"message_update","usage":{json},"assistantMessageEvent":"#).into();
                        self.usage = Some(usage.clone());
                    }
                    out.extend_from_slice(&self.update_head);
                    serde_json::to_writer(&mut *out, assistant_message_event)?;
                    out.push(b'}');
                }
                event => serde_json::to_writer(&mut *out, event)?,
            },
        }
        out.push(b'\n');
        Ok(())
    }
}
