//! Standard input and output as lines, with the framing and the limit of the other mode.

use std::io::{self, Write};

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};

use crate::rpc::lines;

pub(super) fn stdio(
    line_bytes: usize,
) -> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send> {
    let mut records = lines::read_stdin(line_bytes, |record, _| record.to_string());
    // A line that cannot be read goes on as text that is no JSON, which gets a parse error and ends nothing.
    let text = |record: crate::Result<String>| Ok(record.unwrap_or_else(|why| why.message));
    let incoming = stream::poll_fn(move |context| records.poll_recv(context).map(|record| record.map(text)));
    let outgoing = sink::unfold((), |(), line: String| async {
        tokio::task::spawn_blocking(move || io::stdout().write_all((line + "\n").as_bytes())).await?
    });
    Lines::new(outgoing, incoming)
}
