//! A Markdown file with optional YAML front matter.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use yaml_rust2::Yaml;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::vocabulary::json::MAX_NESTING;
use crate::vocabulary::{Error, ErrorCode, Result};

const MAX_FILE_BYTES: u64 = 32 << 20;

pub struct Document {
    pub path: PathBuf,
    pub body: String,
    fields: HashMap<Rc<str>, Field>,
}

struct Field {
    line: usize,
    /// `None` for a list or a mapping. Null is empty text.
    text: Option<Rc<str>>,
}

impl Document {
    pub fn read(path: PathBuf) -> Result<Self> {
        let refuse = |reason: &dyn Display| Error::new(ErrorCode::InvalidFile, format!("{}: {reason}", path.display()));
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|fault| refuse(&fault))? as u64 > MAX_FILE_BYTES {
            return Err(refuse(&format!("the file is past the limit of {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let text = str::from_utf8(&bytes).map_err(|fault| {
            invalid(&path, 1 + memchr::memchr_iter(b'\n', &bytes[..fault.valid_up_to()]).count(), "this is not UTF-8")
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let (fields, body) = split(&path, &text)?;
        Ok(Self { body: trim_blank_lines(body).into(), path, fields })
    }

    /// `None` if the field is absent or blank.
    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        let Some(field) = self.fields.get(name) else { return Ok(None) };
        let text = field.text.as_deref().ok_or_else(|| self.invalid(name, "must be text; put it in quotes"))?;
        Ok(Some(text.trim()).filter(|text| !text.is_empty()))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.text(name)? {
            None => Ok(false),
            Some(text) => text.to_ascii_lowercase().parse().map_err(|_| self.invalid(name, "must be true or false")),
        }
    }

    pub fn invalid(&self, name: &str, reason: &str) -> Error {
        invalid(&self.path, self.fields.get(name).map_or(1, |field| field.line), format!("`{name}` {reason}"))
    }
}

fn invalid(path: &Path, line: usize, reason: impl Display) -> Error {
    Error::new(ErrorCode::InvalidFile, format!("{}, line {line}: {reason}", path.display()))
}

/// Keeps the indentation of the first line that has text.
fn trim_blank_lines(text: &str) -> &str {
    let blank = &text[..text.len() - text.trim_start().len()];
    text[blank.rfind('\n').map_or(0, |at| at + 1)..].trim_end()
}

fn split<'a>(path: &Path, text: &'a str) -> Result<(HashMap<Rc<str>, Field>, &'a str)> {
    let mut end = 0;
    let lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
        end += line.len();
        (line.trim_end(), number, end - line.len()..end)
    });
    let mut lines = lines.skip_while(|(line, ..)| line.is_empty());
    let Some(("---", number, opening)) = lines.next() else { return Ok((HashMap::new(), text)) };
    let (.., closing) = lines
        .find(|(line, ..)| *line == "---")
        .ok_or_else(|| invalid(path, number, "the front matter that starts here has no closing `---`"))?;
    let fields = fields(&text[opening.end..closing.start], number)
        .map_err(|(line, reason)| invalid(path, line, format!("bad front matter: {reason}")))?;
    Ok((fields, &text[closing.end..]))
}

/// Reads the top-level fields from the parser's events. No tree is built, so aliases cannot multiply anything.
fn fields(yaml: &str, lines_above: usize) -> Result<HashMap<Rc<str>, Field>, (usize, String)> {
    let mut parser = Parser::new_from_str(yaml);
    let (mut fields, mut anchors) = (HashMap::new(), HashMap::new());
    let (mut depth, mut key) = (0, None::<Field>);
    loop {
        let (event, at) =
            parser.next_token().map_err(|fault| (lines_above + fault.marker().line(), fault.info().to_owned()))?;
        let (line, level) = (lines_above + at.line(), depth);
        let text: Option<Rc<str>> = match event {
            Event::StreamEnd => return Ok(fields),
            Event::Scalar(..) | Event::SequenceStart(..) if depth == 0 => {
                return Err((line, "expected fields of the form `name: value`".into()));
            }
            Event::MappingStart(..) | Event::SequenceStart(..) if depth == MAX_NESTING => {
                return Err((line, format!("nesting is past the limit of {MAX_NESTING}")));
            }
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                depth += 1;
                None
            }
            Event::MappingEnd | Event::SequenceEnd => {
                depth -= 1;
                continue;
            }
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == TScalarStyle::Plain && Yaml::from_str(&text).is_null();
                let text: Rc<str> = if is_null { "".into() } else { text.into() };
                anchors.insert(anchor, text.clone());
                Some(text)
            }
            // Only values are resolved: as a key, one long text would be hashed again at each use.
            Event::Alias(anchor) => key.as_ref().and(anchors.get(&anchor).cloned()),
            _ => continue,
        };
        if level != 1 {
            continue;
        }
        match key.take() {
            None => key = Some(Field { line, text }),
            Some(Field { line, text: Some(name) }) => {
                if fields.insert(name.clone(), Field { line, text }).is_some() {
                    return Err((line, format!("`{name}` is given twice")));
                }
            }
            Some(_) => {}
        }
    }
}
