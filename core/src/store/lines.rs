//! Decodes a file's lines, a chunk at a time. A long file is spread over several cores.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::{panic, thread};

use serde::de::IgnoredAny;

use super::decode::{self, Decoded};

const CHUNK_BYTES: usize = 256 << 10;
/// With more, the thread that joins the entries up would not keep pace.
const MAX_THREADS: usize = 4;

pub struct Line {
    /// In bytes, with the newline.
    pub length: usize,
    pub terminated: bool,
    /// Whether it could be the start of a line whose write was cut short.
    pub torn: bool,
    pub decoded: Decoded,
}

/// Hands each line to `take`, in order.
pub fn decode_all<E: From<io::Error>>(
    mut source: impl BufRead,
    mut take: impl FnMut(Line) -> Result<(), E>,
) -> Result<(), E> {
    let mut chunk = next_chunk(&mut source)?;
    if chunk.len() < CHUNK_BYTES {
        return decode_chunk(&chunk).into_iter().try_for_each(take);
    }
    let threads = thread::available_parallelism().map_or(1, |cores| MAX_THREADS.min(cores.get() + 1));
    thread::scope(|scope| {
        let mut running = VecDeque::new();
        loop {
            while !chunk.is_empty() && running.len() < threads {
                running.push_back(thread::Builder::new().spawn_scoped(scope, move || decode_chunk(&chunk))?);
                chunk = next_chunk(&mut source)?;
            }
            let Some(oldest) = running.pop_front() else { return Ok(()) };
            oldest.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).into_iter().try_for_each(&mut take)?;
        }
    })
}

/// A line without a byte order mark or the white space around it.
pub fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

fn next_chunk(source: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(2 * CHUNK_BYTES);
    source.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    source.read_until(b'\n', &mut chunk)?;
    Ok(chunk)
}

/// A write that was cut short is good JSON as far as it goes, or after a power cut has zeros in it.
fn looks_finished(line: &[u8]) -> bool {
    let ends_early = || serde_json::from_slice::<IgnoredAny>(line).is_err_and(|fault| fault.is_eof());
    line.ends_with(b"}") && !line.contains(&0) && !ends_early()
}

fn decode_chunk(mut chunk: &[u8]) -> Vec<Line> {
    let mut lines = Vec::with_capacity(memchr::memchr_iter(b'\n', chunk).count() + 1);
    while !chunk.is_empty() {
        let newline = memchr::memchr(b'\n', chunk);
        let (line, rest) = chunk.split_at(newline.map_or(chunk.len(), |at| at + 1));
        let (terminated, text) = (newline.is_some(), trim(line));
        let torn = !terminated && !looks_finished(text);
        lines.push(Line { length: line.len(), terminated, torn, decoded: decode::line(text) });
        chunk = rest;
    }
    lines
}
