//! Writes records to standard output. A write that could block goes to a thread, so a slow reader slows only the stream.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak, mpsc};

use parking_lot::Mutex;

use crate::outbox::Outbox;
use crate::protocol::Response;
use crate::vocabulary::{Event, Usage};

pub(super) enum Record {
    Event(Arc<Event>),
    Response(Box<Response>),
}

pub(super) fn start() -> Arc<Outbox<Record>> {
    let (slow_writes, batches) = mpsc::channel::<Vec<u8>>();
    let (encoder, is_writing) = (Mutex::new(Encoder::default()), AtomicBool::new(false));
    let outbox = Arc::new_cyclic(|outbox: &Weak<Outbox<Record>>| {
        let outbox = outbox.clone();
        Outbox::new(move || {
            let Some(outbox) = outbox.upgrade() else { return };
            let Ok(lines) = encoder.lock().lines(&outbox.take()) else { return outbox.close() };
            // A write ends in the next wake, which must not recurse.
            if cannot_block(lines.len()) && !is_writing.swap(true, Ordering::Acquire) {
                write(&outbox, &lines);
                is_writing.store(false, Ordering::Release);
            } else {
                let _ = slow_writes.send(lines);
            }
        })
    });
    let records = outbox.clone();
    std::thread::spawn(move || batches.iter().for_each(|lines| write(&records, &lines)));
    outbox
}

fn write(outbox: &Outbox<Record>, lines: &[u8]) {
    match std::io::stdout().write_all(lines) {
        Ok(()) => outbox.finish(),
        Err(_) => outbox.close(),
    }
}

/// On Linux, a pipe or socket that polls as writable takes a page without waiting. A terminal makes no such promise.
#[cfg(target_os = "linux")]
fn cannot_block(bytes: usize) -> bool {
    use std::io::IsTerminal;
    use std::os::fd::AsFd;

    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

    static IS_TERMINAL: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| std::io::stdout().is_terminal());
    bytes <= nix::libc::PIPE_BUF
        && !*IS_TERMINAL
        && poll(&mut [PollFd::new(std::io::stdout().as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(1)
}

#[cfg(not(target_os = "linux"))]
fn cannot_block(_: usize) -> bool {
    false
}

/// On the wire each `message_update` also carries the usage, which rarely changes between two of them.
#[derive(Default)]
struct Encoder {
    usage: Option<Arc<Usage>>,
    update_head: Vec<u8>,
}

impl Encoder {
    fn lines(&mut self, records: &[Record]) -> std::io::Result<Vec<u8>> {
        let mut lines = Vec::with_capacity(records.len() * 400);
        records.iter().try_for_each(|record| self.line(record, &mut lines))?;
        Ok(lines)
    }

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
