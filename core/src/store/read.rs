//! Reads a whole session file, and says where it is damaged.

use std::io::{self, BufRead};

use serde::Deserialize;

use super::Change;
use super::decode::Decoded;
use super::format::FILE_VERSION;
use super::lines::{self, Line};
use super::tree::{Break, Tree};
use crate::vocabulary::json;

/// No more than this is read of a file that is no session.
const HEADER_BYTES: u64 = 1 << 20;
const NOT_A_SESSION: &str = "this is not a session file: it does not start with a session header";

pub struct Contents {
    pub session_id: String,
    pub changes: Vec<Change>,
    /// The entry that the next one continues from.
    pub leaf: Option<String>,
    pub tail: Tail,
}

#[derive(Debug, Default, PartialEq)]
pub enum Tail {
    #[default]
    Clean,
    /// The last line is whole but lacks its newline.
    Unterminated,
    /// Half a line starts at this offset.
    Torn(u64),
}

#[derive(Debug)]
pub enum Fault {
    Io(io::Error),
    Invalid { line: usize, reason: String },
}

impl From<io::Error> for Fault {
    fn from(fault: io::Error) -> Self {
        Self::Io(fault)
    }
}

/// `None` if the file is blank.
pub fn read(mut source: impl BufRead) -> Result<Option<Contents>, Fault> {
    let mut reading = Reading::default();
    let Some(session_id) = reading.header(&mut source)? else { return Ok(None) };
    lines::decode_all(source, |line| reading.add(line))?;
    if let Some(line) = reading.junk_line {
        return Err(Fault::Invalid { line, reason: "this line is damaged, and may have been the last entry".into() });
    }
    let (changes, leaf) = reading.tree.finish();
    Ok(Some(Contents { session_id, changes, leaf, tail: reading.tail }))
}

#[derive(Default)]
struct Reading {
    tree: Tree,
    /// The number of the current line, and the offset after it.
    line: usize,
    end: u64,
    /// The first line since the last entry that was no entry.
    junk_line: Option<usize>,
    tail: Tail,
}

impl Reading {
    fn header(&mut self, source: impl BufRead) -> Result<Option<String>, Fault> {
        #[derive(Deserialize)]
        struct Header {
            r#type: String,
            id: String,
            version: Option<u64>,
        }
        let (mut source, mut line) = (source.take(HEADER_BYTES), Vec::new());
        while lines::trim(&line).is_empty() {
            line.clear();
            if source.read_until(b'\n', &mut line)? == 0 {
                return if self.end < HEADER_BYTES { Ok(None) } else { Err(self.invalid(NOT_A_SESSION.into())) };
            }
            self.advance(line.len(), line.ends_with(b"\n"));
        }
        let header = json::parse::<Header>(lines::trim(&line)).ok().filter(|header| header.r#type == "session");
        let header = header.ok_or_else(|| self.invalid(NOT_A_SESSION.into()))?;
        match header.version.unwrap_or(1) {
            FILE_VERSION => Ok(Some(header.id)),
            old @ ..FILE_VERSION => Err(self.invalid(format!(
                "this is a version {old} session, and midrun reads version {FILE_VERSION}; \
                 open it once with `pi --session FILE`, which upgrades it in place"
            ))),
            new => Err(self.invalid(format!("session version {new} is newer than {FILE_VERSION}; upgrade midrun"))),
        }
    }

    fn add(&mut self, Line { length, terminated, torn, decoded }: Line) -> Result<(), Fault> {
        self.advance(length, terminated);
        match decoded {
            Decoded::Blank => {}
            Decoded::Entry(entry) => {
                self.tree.add(entry).map_err(|fault| self.broken(fault))?;
                self.junk_line = None;
            }
            Decoded::Junk { is_json: false } if torn => self.tail = Tail::Torn(self.end - length as u64),
            Decoded::Junk { .. } => self.junk_line = self.junk_line.or(Some(self.line)),
            Decoded::Invalid(fault) => return Err(self.invalid(format!("cannot read this entry: {}", bare(&fault)))),
        }
        Ok(())
    }

    fn advance(&mut self, length: usize, terminated: bool) {
        self.line += 1;
        self.end += length as u64;
        self.tail = if terminated { Tail::Clean } else { Tail::Unterminated };
    }

    fn broken(&self, fault: Break) -> Fault {
        match (fault, self.junk_line) {
            (Break::DuplicateId(id), _) => self.invalid(format!("the entry id {id:?} is used twice")),
            (Break::MissingParent(id), None) => self.invalid(format!("the parent entry {id:?} is not above this one")),
            (Break::MissingParent(id), Some(line)) => {
                Fault::Invalid { line, reason: format!("this entry is damaged, and the next one needs {id:?}") }
            }
        }
    }

    fn invalid(&self, reason: String) -> Fault {
        Fault::Invalid { line: self.line, reason }
    }
}

/// The parser sees one line at a time, so the position that it gives would mislead.
fn bare(fault: &serde_json::Error) -> String {
    let text = fault.to_string();
    text.strip_suffix(&format!(" at line {} column {}", fault.line(), fault.column())).unwrap_or(&text).into()
}
