//! Splits a byte stream into server-sent events, in linear time and bounded memory.

use crate::model::Failure;
use crate::model::repair::Refusal;
use crate::vocabulary::Error;

pub(super) struct Splitter {
    limit: usize,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// The last chunk ended in CR, so an LF that comes next belongs to it.
    after_cr: bool,
    event: Event,
}

#[derive(Default)]
struct Event {
    name: Vec<u8>,
    /// Each line ends in LF.
    data: Vec<u8>,
}

pub(in crate::model) fn too_large(limit: usize) -> Failure {
    Error::limit("one event of the reply", "streamEventBytes", limit).into()
}

impl Splitter {
    pub fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), after_cr: false, event: Event::default() }
    }

    /// Calls `emit` with the name and data of each event that the bytes complete.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        mut emit: impl FnMut(&[u8], &[u8]) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            let line_length = self.line.len() + piece.len();
            if line_length > 0 && self.event.data.len() + line_length > self.limit {
                return Err(too_large(self.limit).into());
            }
            let Some(end) = end else {
                self.line.extend_from_slice(piece);
                break;
            };
            if self.line.is_empty() {
                self.event.read_line(piece, &mut emit)?;
            } else {
                self.line.extend_from_slice(piece);
                self.event.read_line(&self.line, &mut emit)?;
                self.line.clear();
            }
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
        Ok(())
    }

    /// Emits a last event that lacks its blank line.
    pub fn finish(&mut self, mut emit: impl FnMut(&[u8], &[u8]) -> Result<(), Refusal>) -> Result<(), Refusal> {
        self.event.read_line(&std::mem::take(&mut self.line), &mut emit)?;
        self.event.read_line(b"", &mut emit)
    }
}

impl Event {
    fn read_line(
        &mut self,
        line: &[u8],
        emit: &mut impl FnMut(&[u8], &[u8]) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(name) = line.strip_prefix(b"event:") {
            name.trim_ascii().clone_into(&mut self.name);
        } else if line.is_empty() {
            let data = self.data.trim_ascii();
            if !data.is_empty() {
                emit(&self.name, data)?;
            }
            self.name.clear();
            self.data.clear();
        }
        Ok(())
    }
}
