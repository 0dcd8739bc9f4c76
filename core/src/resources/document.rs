//! A Markdown file with optional front matter.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::front_matter::{self, Fields};
use crate::vocabulary::{Error, ErrorCode, Result};

const MAX_FILE_BYTES: u64 = 32 << 20;

pub struct Document {
    pub path: PathBuf,
    pub body: String,
    fields: Fields,
}

impl Document {
    pub fn read(path: PathBuf) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|fault| invalid(&path, fault))? as u64 > MAX_FILE_BYTES {
            return Err(invalid(&path, format!("the file is past the limit of {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let text = str::from_utf8(&bytes).map_err(|fault| {
            let line = 1 + memchr::memchr_iter(b'\n', &bytes[..fault.valid_up_to()]).count();
            invalid(&path, format!("line {line} is not UTF-8"))
        })?;
        if text.contains('\0') {
            return Err(invalid(&path, "this is not UTF-8 text: it has zero bytes"));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let (fields, body) = split(&text).map_err(|reason| invalid(&path, reason))?;
        Ok(Self { body: trim_blank_lines(body).into(), path, fields })
    }

    /// `None` if the field is absent or blank.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.text(name).map(str::to_ascii_lowercase).as_deref() {
            None | Some("false" | "no" | "off") => Ok(false),
            Some("true" | "yes" | "on") => Ok(true),
            Some(_) => Err(invalid(&self.path, format!("`{name}` must be true or false"))),
        }
    }
}

pub fn invalid(path: &Path, reason: impl Display) -> Error {
    Error::new(ErrorCode::InvalidFile, format!("{}: {reason}", path.display()))
}

/// Keeps the indentation of the first line that has text.
pub fn trim_blank_lines(text: &str) -> &str {
    let blank = &text[..text.len() - text.trim_start().len()];
    text[blank.rfind('\n').map_or(0, |at| at + 1)..].trim_end()
}

/// The fields and the body. A rule at the top that no field follows is part of the body.
fn split(text: &str) -> Result<(Fields, &str), &'static str> {
    let mut end = 0;
    let lines = text.split_inclusive('\n').map(|line| {
        end += line.len();
        (line.trim_end(), end - line.len()..end)
    });
    let mut lines = lines.filter(|(line, _)| !line.is_empty()).peekable();
    let is_rule = |line: &str| line.len() >= 3 && line.bytes().all(|byte| byte == b'-');
    let all_body = (Fields::new(), text);
    let Some((_, opening)) = lines.next().filter(|(line, _)| is_rule(line.trim_start())) else { return Ok(all_body) };
    let starts_with_a_field = lines.peek().is_some_and(|(line, _)| front_matter::field_name(line).is_some());
    match lines.find(|(line, _)| is_rule(line)) {
        Some((_, closing)) => {
            let fields = front_matter::read(&text[opening.end..closing.start]);
            Ok(fields.map_or(all_body, |fields| (fields, &text[closing.end..])))
        }
        None if starts_with_a_field => Err("the front matter has no closing `---`"),
        None => Ok(all_body),
    }
}
