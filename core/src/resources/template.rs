//! Prompt templates, and how arguments fill them.

use std::path::{Path, PathBuf};

use super::document::{Document, trim_blank_lines};
use super::placeholder::{self, Found, Placeholder};
use super::{Expansion, command_name};
use crate::vocabulary::Result;

const DESCRIPTION_CHARS: usize = 60;

#[derive(Debug)]
pub struct Template {
    pub path: PathBuf,
    pub description: String,
    pub body: String,
}

impl Template {
    pub fn name(path: &Path) -> String {
        command_name(&path.file_stem().unwrap_or_default().to_string_lossy())
    }

    pub fn load(path: PathBuf) -> Result<Self> {
        let document = Document::read(path)?;
        let description = document.text("description").map_or_else(|| first_line(&document.body), String::from);
        Ok(Self { path: document.path, description, body: document.body })
    }
}

fn first_line(body: &str) -> String {
    let line = body.lines().next().unwrap_or_default().trim();
    line.char_indices().nth(DESCRIPTION_CHARS).map_or_else(|| line.into(), |(at, _)| format!("{}...", &line[..at]))
}

/// Fills a template's placeholders in one pass, so that nothing in an argument is read as one. If it has none, the
/// arguments follow it.
pub fn substitute(body: &str, typed: &str, max_bytes: usize) -> Result<String> {
    let (arguments, typed) = (Arguments::parse(typed), as_typed(typed));
    let placeholders = placeholder::find_all(body, arguments.starts.len());
    let (mut expansion, mut copied) = (Expansion::new(max_bytes), 0);
    for Found { placeholder, place } in &placeholders {
        let (value, default) = match *placeholder {
            Placeholder::Bare(position) => (arguments.run(position - 1, 1), ""),
            Placeholder::Typed { default } => (typed, default),
            Placeholder::Run { skip, count, default } => (arguments.run(skip, count), default),
        };
        expansion.push(&body[copied..place.start])?;
        expansion.push(if value.is_empty() { default } else { value })?;
        copied = place.end;
    }
    expansion.push(&body[copied..])?;
    if placeholders.is_empty() && !typed.is_empty() {
        expansion.push(if body.is_empty() { "" } else { "\n\n" })?;
        expansion.push(typed)?;
    }
    Ok(expansion.text)
}

/// What follows a slash word. Text that starts on a line of its own keeps its indentation.
pub fn as_typed(text: &str) -> &str {
    if text.trim_start_matches([' ', '\t', '\r']).starts_with('\n') { trim_blank_lines(text) } else { text.trim() }
}

/// The arguments joined by spaces, so that any run of them is one slice.
#[derive(Default)]
struct Arguments {
    joined: String,
    starts: Vec<usize>,
}

impl Arguments {
    fn parse(text: &str) -> Self {
        let mut parsed = Self::default();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            if !parsed.starts.is_empty() {
                parsed.joined.push(' ');
            }
            parsed.starts.push(parsed.joined.len());
            if let Some((inside, after)) = quoted(rest) {
                parsed.joined.push_str(&inside);
                rest = after;
            }
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            parsed.joined.push_str(word);
            rest = after.trim_start();
        }
        parsed
    }

    /// Up to `count` arguments, after the first `skip`.
    fn run(&self, skip: usize, count: usize) -> &str {
        let Some(&start) = self.starts.get(skip).filter(|_| count > 0) else { return "" };
        &self.joined[start..self.starts.get(skip.saturating_add(count)).map_or(self.joined.len(), |next| next - 1)]
    }
}

/// Reads a quoted start of an argument. Each kind of quote can go unclosed only once, which keeps parsing linear.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let text = &text[1..];
    let (end, _) = text.match_indices(quote).find(|(at, _)| !text[..*at].ends_with('\\'))?;
    Some((text[..end].replace(&format!("\\{quote}"), &quote.to_string()), &text[end + 1..]))
}
