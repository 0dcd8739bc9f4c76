//! Splits input into records. Only LF ends one.

use std::io::{BufRead, Read};

use serde_json::Value;
use tokio::sync::mpsc;

use crate::vocabulary::{Error, ErrorCode, Result, json};

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// Parses standard input on a thread of its own. `convert` is given each record with its text.
pub(super) fn read_stdin<T: Send + 'static>(limit: usize, convert: fn(Value, &[u8]) -> T) -> mpsc::Receiver<Result<T>> {
    let (sender, records) = mpsc::channel(1);
    let invalid = |fault| Error::new(ErrorCode::InvalidInput, format!("the line is not valid JSON: {fault}"));
    let parse = move |line: Vec<u8>| Ok(convert(json::parse(&line).map_err(invalid)?, &line));
    std::thread::spawn(move || {
        Lines::new(std::io::stdin().lock(), limit).try_for_each(|line| sender.blocking_send(line.and_then(parse)).ok())
    });
    records
}

/// Skips blank lines. A line past the limit gives an error, and the rest of it is never held in memory.
pub(super) struct Lines<R> {
    input: R,
    limit: usize,
    in_long_line: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self { input, limit, in_long_line: false }
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if std::mem::take(&mut self.in_long_line) {
            self.input.skip_until(b'\n').ok()?;
        }
        loop {
            let mut line = Vec::new();
            let with_line_end = (self.limit as u64).saturating_add(2);
            self.input.by_ref().take(with_line_end).read_until(b'\n', &mut line).ok().filter(|&read| read > 0)?;
            let ended = line.pop_if(|last| *last == b'\n').is_some();
            line.pop_if(|last| ended && *last == b'\r');
            if line.len() > self.limit {
                self.in_long_line = !ended;
                return Some(Err(Error::limit("the size of the line", "rpcLineBytes", self.limit)));
            }
            if line.starts_with(BOM) {
                line.drain(..BOM.len());
            }
            if !line.trim_ascii().is_empty() {
                return Some(Ok(line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_costs_only_itself() {
        let input = "\u{feff}a\r\n\n \r\n1234\r\n12345\n123456789\nb\u{2028}\nlast";
        let lines: Vec<_> = Lines::new(input.as_bytes(), 4)
            .map(|line| line.ok().map(|line| String::from_utf8(line).unwrap()))
            .collect();
        let expected = [Some("a"), Some("1234"), None, None, Some("b\u{2028}"), Some("last")];
        assert_eq!(lines, expected.map(|line| line.map(String::from)));
    }
}
