//! Reads a whole session file, a line at a time.

use std::io::{self, BufRead, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Change;
use super::decode::{self, Unreadable};
use super::format::FILE_VERSION;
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

#[derive(Debug, PartialEq)]
pub enum Tail {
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
pub fn read(source: impl BufRead) -> Result<Option<Contents>, Fault> {
    let mut lines = Lines { source, line: Vec::new(), number: 0, end: 0, terminated: true };
    let Some(session_id) = header(&mut lines)? else { return Ok(None) };
    let mut tree = Tree::default();
    let (mut junk_line, mut torn_at) = (None, None);
    while lines.advance(u64::MAX)? {
        let entry = match decode::entry(lines.text()) {
            Ok(entry) => entry,
            Err(Unreadable::Invalid(fault)) => {
                return Err(lines.invalid(format!("cannot read this entry: {}", bare(&fault))));
            }
            Err(Unreadable::Junk) => {
                junk_line = junk_line.or(Some(lines.number));
                let torn = !lines.terminated && serde_json::from_slice::<IgnoredAny>(lines.text()).is_err();
                torn_at = torn.then(|| lines.end - lines.line.len() as u64);
                continue;
            }
        };
        tree.add(entry).map_err(|fault| match (fault, junk_line) {
            (Break::DuplicateId(id), _) => lines.invalid(format!("the entry id {id:?} is used twice")),
            (Break::MissingParent(id), None) => lines.invalid(format!("the parent entry {id:?} is not above this one")),
            (Break::MissingParent(id), Some(line)) => {
                Fault::Invalid { line, reason: format!("this entry is damaged, and the next one needs {id:?}") }
            }
        })?;
        junk_line = None;
    }
    let tail = torn_at.map_or(if lines.terminated { Tail::Clean } else { Tail::Unterminated }, Tail::Torn);
    let (changes, leaf) = tree.finish();
    Ok(Some(Contents { session_id, changes, leaf, tail }))
}

fn header(lines: &mut Lines<impl BufRead>) -> Result<Option<String>, Fault> {
    #[derive(Deserialize)]
    struct Header {
        r#type: String,
        id: String,
        version: Option<u64>,
    }
    if !lines.advance(HEADER_BYTES)? && lines.end < HEADER_BYTES {
        return Ok(None);
    }
    let header = json::parse::<Header>(lines.text()).ok().filter(|header| header.r#type == "session");
    let header = header.ok_or_else(|| lines.invalid(NOT_A_SESSION.into()))?;
    match header.version.unwrap_or(1) {
        FILE_VERSION => Ok(Some(header.id)),
        old @ ..FILE_VERSION => Err(lines.invalid(format!(
            "this is a version {old} session, and midrun reads version {FILE_VERSION}; \
             open it once with `pi --session FILE`, which upgrades it in place"
        ))),
        new => Err(lines.invalid(format!("session version {new} is newer than {FILE_VERSION}; upgrade midrun"))),
    }
}

/// The parser sees one line at a time, so the position that it gives would mislead.
fn bare(fault: &serde_json::Error) -> String {
    let text = fault.to_string();
    text.strip_suffix(&format!(" at line {} column {}", fault.line(), fault.column())).unwrap_or(&text).into()
}

struct Lines<R> {
    source: R,
    line: Vec<u8>,
    number: usize,
    /// The offset after the current line.
    end: u64,
    terminated: bool,
}

impl<R: BufRead> Lines<R> {
    /// Moves to the next line that is not blank, without reading past the offset `limit`.
    fn advance(&mut self, limit: u64) -> io::Result<bool> {
        loop {
            self.line.clear();
            let length = (&mut self.source).take(limit - self.end).read_until(b'\n', &mut self.line)?;
            if length == 0 {
                return Ok(false);
            }
            self.number += 1;
            self.end += length as u64;
            self.terminated = self.line.ends_with(b"\n");
            if !self.text().is_empty() {
                return Ok(true);
            }
        }
    }

    fn text(&self) -> &[u8] {
        self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii()
    }

    fn invalid(&self, reason: String) -> Fault {
        Fault::Invalid { line: self.number, reason }
    }
}
