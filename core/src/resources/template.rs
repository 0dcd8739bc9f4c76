//! Prompt templates, and how arguments fill them.

use std::path::PathBuf;

use super::document::Document;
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
    /// The template and its name.
    pub fn load(path: PathBuf) -> Result<(String, Self)> {
        let name = command_name(&path.file_stem().unwrap_or_default().to_string_lossy());
        let document = Document::read(path)?;
        let description = document.text("description")?.map_or_else(|| first_line(&document.body), String::from);
        Ok((name, Self { path: document.path, description, body: document.body }))
    }
}

fn first_line(body: &str) -> String {
    let line = body.lines().next().unwrap_or_default().trim();
    line.char_indices().nth(DESCRIPTION_CHARS).map_or_else(|| line.into(), |(at, _)| format!("{}...", &line[..at]))
}

/// Fills a template's placeholders in one pass, so that nothing in an argument is read as one.
pub fn substitute(body: &str, arguments: &str, max_bytes: usize) -> Result<String> {
    let arguments = Arguments::parse(arguments);
    let mut expansion = Expansion::new(max_bytes);
    // Past the last brace, no `${` needs to search for its end.
    let after_last_brace = body.len() - body.rfind('}').unwrap_or(body.len());
    let mut rest = body;
    while let Some((before, after)) = rest.split_once('$') {
        let placeholder = match after.strip_prefix('{') {
            Some(inside) if after_last_brace > 0 && inside.len() >= after_last_brace => arguments.braced(inside),
            _ => arguments.named(after),
        };
        let (value, after) = placeholder.unwrap_or(("$", after));
        expansion.push(before)?;
        expansion.push(value)?;
        rest = after;
    }
    expansion.push(rest)?;
    Ok(expansion.text)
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

    /// Reads `1`, `@` or `ARGUMENTS`. Gives its value and the text after it.
    fn named<'a>(&'a self, text: &'a str) -> Option<(&'a str, &'a str)> {
        if let Some(after) = text.strip_prefix('@').or_else(|| text.strip_prefix("ARGUMENTS")) {
            return Some((&self.joined, after));
        }
        let (position, after) = number(text)?;
        Some((position.checked_sub(1).map_or("", |skip| self.run(skip, 1)), after))
    }

    /// Reads `1:-default}`, `@:-default}`, `@:2}` or `@:2:3}`.
    fn braced<'a>(&'a self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let (value, after) = self.named(text)?;
        if let Some(after) = after.strip_prefix(":-") {
            let (default, after) = after.split_once('}')?;
            return Some((if value.is_empty() { default } else { value }, after));
        }
        let (position, after) = number(text.strip_prefix("@:")?)?;
        let (count, after) = after.strip_prefix(':').map_or(Some((usize::MAX, after)), number)?;
        Some((self.run(position.saturating_sub(1), count), after.strip_prefix('}')?))
    }
}

/// Reads a quoted start of an argument. Each kind of quote can go unclosed only once, which keeps parsing linear.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let text = &text[1..];
    let (end, _) = text.match_indices(quote).find(|(at, _)| !text[..*at].ends_with('\\'))?;
    Some((text[..end].replace(&format!("\\{quote}"), &quote.to_string()), &text[end + 1..]))
}

fn number(text: &str) -> Option<(usize, &str)> {
    let (digits, after) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then(|| (digits.parse().unwrap_or(usize::MAX), after))
}
