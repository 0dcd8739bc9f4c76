//! The fields of a file's front matter: as YAML if it is that, and otherwise as its author meant them.

use std::collections::HashMap;
use std::rc::Rc;

use yaml_rust2::Yaml;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::vocabulary::json::MAX_NESTING;

/// Each field's text. Null is empty text.
pub type Fields = HashMap<Rc<str>, Rc<str>>;

/// A line that starts with `name:`, and those that continue it.
struct Entry<'a> {
    name: &'a str,
    lines: Vec<&'a str>,
}

/// `None` if it is prose, which happens to stand between two rules.
pub fn read(text: &str) -> Option<Fields> {
    let (whole, entries) = (scalars(text), entries(text));
    if whole.is_none() && entries.is_empty() {
        return None;
    }
    let mut fields = whole.clone().unwrap_or_default();
    for entry in entries {
        if whole.as_ref().is_none_or(|whole| !whole.contains_key(entry.name)) {
            let alone = scalars(&entry.lines.join("\n")).and_then(|mut fields| fields.remove(entry.name));
            fields.insert(entry.name.into(), alone.unwrap_or_else(|| entry.as_typed().into()));
        }
    }
    Some(fields)
}

/// The name of the field that a line starts.
pub fn field_name(line: &str) -> Option<&str> {
    let name = line.split_once(':')?.0.trim().trim_matches(['"', '\'']);
    let is_word = name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    (is_word && name.starts_with(char::is_alphabetic)).then_some(name)
}

fn entries(text: &str) -> Vec<Entry<'_>> {
    let indent = |line: &str| line.len() - line.trim_ascii_start().len();
    let (mut entries, mut margin) = (Vec::<Entry>::new(), usize::MAX);
    for line in text.lines() {
        let at_margin = indent(line) <= margin;
        match (field_name(line).filter(|_| at_margin), entries.last_mut()) {
            (Some(name), _) => {
                margin = indent(line);
                entries.push(Entry { name, lines: vec![line.trim_ascii_start()] });
            }
            (None, Some(entry)) if !(at_margin && line.trim_start().starts_with('#')) => entry.lines.push(line),
            (None, _) => {}
        }
    }
    entries
}

impl Entry<'_> {
    /// All after the colon, on one line, and without the quotes around it.
    fn as_typed(&self) -> String {
        let first = self.lines[0].split_once(':').map_or("", |(_, value)| value).trim();
        let first = Some(first).filter(|first| !["|", ">", "|-", ">-"].contains(first));
        let lines = first.into_iter().chain(self.lines[1..].iter().map(|line| line.trim()));
        let text = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
        let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
        unquoted('"').or_else(|| unquoted('\'')).unwrap_or(&text).into()
    }
}

/// The top-level fields that are neither lists nor mappings, or `None` if this is not a YAML mapping.
///
/// They are read from the parser's events. No tree is built, so aliases cannot multiply anything.
fn scalars(yaml: &str) -> Option<Fields> {
    let mut parser = Parser::new_from_str(yaml);
    let (mut fields, mut anchors) = (Fields::new(), HashMap::new());
    let (mut depth, mut key) = (0, None::<Option<Rc<str>>>);
    loop {
        let level = depth;
        let text: Option<Rc<str>> = match parser.next_token().ok()?.0 {
            Event::StreamEnd => return Some(fields),
            Event::Scalar(..) | Event::SequenceStart(..) if depth == 0 => return None,
            Event::MappingStart(..) | Event::SequenceStart(..) if depth == MAX_NESTING => return None,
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
        if level == 1 {
            match key.take() {
                None => key = Some(text),
                Some(name) => fields.extend(name.zip(text)),
            }
        }
    }
}
