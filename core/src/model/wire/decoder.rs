//! The body of a successful response: bytes in, deltas out, with no I/O.

use std::collections::VecDeque;

use serde::de::DeserializeOwned;

use super::exchange::ERROR_BODY_BYTES;
use super::sse::{Splitter, too_large};
use super::{Parser, Progress};
use crate::model::failure::{classify_body, refusal_in};
use crate::model::repair::Refusal;
use crate::model::{Delta, Failure};
use crate::vocabulary::{ErrorCode, json};

pub(in crate::model) struct Decoder<P> {
    parser: P,
    limit: usize,
    form: Form,
}

/// The first byte decides, because servers and gateways get `Content-Type` wrong.
enum Form {
    Unknown,
    Events { splitter: Splitter, any: bool },
    Json(Vec<u8>),
    Html(Vec<u8>),
}

impl<P: Parser> Decoder<P> {
    pub fn new(signature_scope: String, limit: usize) -> Self {
        Self { parser: P::new(signature_scope, limit), limit, form: Form::Unknown }
    }

    pub fn progress(&self) -> Progress {
        self.parser.progress()
    }

    pub fn feed(&mut self, bytes: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Refusal> {
        match &mut self.form {
            Form::Unknown => {
                let is_padding = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
                let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else { return Ok(()) };
                self.form = match bytes[start] {
                    b'{' | b'[' => Form::Json(Vec::new()),
                    b'<' => Form::Html(Vec::new()),
                    _ => Form::Events { splitter: Splitter::new(self.limit), any: false },
                };
                self.feed(&bytes[start..], deltas)
            }
            Form::Events { splitter, any } => splitter.feed(bytes, |name, data| {
                *any = true;
                dispatch(&mut self.parser, name, data, deltas)
            }),
            Form::Json(body) if body.len() + bytes.len() > self.limit => Err(too_large(self.limit).into()),
            Form::Json(body) => {
                body.extend_from_slice(bytes);
                Ok(())
            }
            Form::Html(page) => {
                page.extend_from_slice(bytes);
                page.truncate(ERROR_BODY_BYTES);
                if page.len() < ERROR_BODY_BYTES { Ok(()) } else { self.finish(deltas) }
            }
        }
    }

    /// Takes the end of the body. It fails unless the reply is complete.
    pub fn finish(&mut self, deltas: &mut VecDeque<Delta>) -> Result<(), Refusal> {
        match &mut self.form {
            Form::Unknown => return Err(Failure::transient(ErrorCode::Connection, "the reply is empty").into()),
            Form::Events { splitter, any } => {
                splitter.finish(|name, data| {
                    *any = true;
                    // JSON that stops short was cut off, which the missing stop reason reports.
                    let cut = serde_json::from_slice::<serde::de::IgnoredAny>(data).is_err_and(|fault| fault.is_eof());
                    if cut { Ok(()) } else { dispatch(&mut self.parser, name, data, deltas) }
                })?;
                if !*any {
                    return Err(
                        Failure::transient(ErrorCode::Provider, "the reply holds neither events nor JSON").into()
                    );
                }
            }
            Form::Json(body) => {
                self.parser.whole(body, deltas).map_err(|failure| explained(failure, Some(200), body))?;
                if self.parser.progress() == Progress::Streaming {
                    return Err(refusal_in(Some(200), body));
                }
            }
            Form::Html(page) => return Err(classify_body(Some(200), page).into()),
        }
        match self.progress() {
            Progress::Streaming => Err(Failure::ended_early().into()),
            Progress::Stopped | Progress::Ended => Ok(()),
        }
    }
}

fn dispatch(parser: &mut impl Parser, name: &[u8], data: &[u8], deltas: &mut VecDeque<Delta>) -> Result<(), Refusal> {
    match (parser.progress(), name) {
        (Progress::Ended, _) => Ok(()),
        (_, b"error") => Err(refusal_in(None, data)),
        _ => parser.event(name, data, deltas).map_err(|failure| explained(failure, None, data)),
    }
}

/// Adds the causes, if the failure is the provider's own report in that data.
fn explained(failure: Failure, status: Option<u16>, data: &[u8]) -> Refusal {
    Some(refusal_in(status, data)).filter(|reported| reported.failure == failure).unwrap_or_else(|| failure.into())
}

/// Invalid UTF-8 and lone surrogates become U+FFFD.
pub(in crate::model) fn parse_event<T: DeserializeOwned>(data: &[u8]) -> serde_json::Result<T> {
    // Checking the whole event once is quicker than checking each of its strings.
    match str::from_utf8(data).map(serde_json::from_str) {
        Ok(Ok(event)) => Ok(event),
        _ => json::parse(String::from_utf8_lossy(data).as_bytes()),
    }
}

pub(in crate::model) fn unreadable(fault: serde_json::Error) -> Failure {
    Failure::transient(ErrorCode::Provider, format!("the reply has an unreadable part: {fault}"))
}

/// Decodes a whole body that arrives in these chunks.
pub(in crate::model) fn decode<'a, P: Parser>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
    limit: usize,
) -> (Vec<Delta>, Option<Failure>) {
    let (mut decoder, mut deltas) = (Decoder::<P>::new("scope".into(), limit), VecDeque::new());
    let fed = chunks.into_iter().try_for_each(|chunk| decoder.feed(chunk, &mut deltas));
    let failure = fed.and_then(|()| decoder.finish(&mut deltas)).err().map(|refusal| refusal.failure);
    (deltas.into(), failure.filter(|_| decoder.progress() == Progress::Streaming))
}

#[cfg(test)]
mod tests {
    use super::ERROR_BODY_BYTES;
    use crate::model::fuzzing::parse_openai;

    #[test]
    fn a_long_html_page_gives_the_same_failure_however_it_is_split() {
        let page = format!("<html>{}<title>Late</title>", " ".repeat(2 * ERROR_BODY_BYTES));
        let whole = parse_openai([page.as_bytes()], usize::MAX);
        assert!(whole.1.is_some());
        assert_eq!(parse_openai(page.as_bytes().chunks(1000), usize::MAX), whole);
    }
}
