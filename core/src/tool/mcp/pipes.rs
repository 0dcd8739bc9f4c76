//! The stdio transport. rmcp's own drops a line that it cannot read, and the call would then wait for ever.

use std::collections::HashSet;
use std::io;

use futures_util::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use serde_json::Value;
use tokio::io::Empty;
use tokio::process::{ChildStdin, ChildStdout};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::failure::too_large;
use crate::vocabulary::json;

pub(super) struct Pipes {
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    writer: AsyncRwTransport<RoleClient, Empty, ChildStdin>,
    waiting: HashSet<RequestId>,
    failed: Vec<ServerJsonRpcMessage>,
    after_long_line: bool,
}

impl Pipes {
    pub fn new(stdout: ChildStdout, stdin: ChildStdin, max_bytes: usize) -> Self {
        Self {
            lines: FramedRead::new(stdout, AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], max_bytes)),
            writer: AsyncRwTransport::new(tokio::io::empty(), stdin),
            waiting: HashSet::new(),
            failed: Vec::new(),
            after_long_line: false,
        }
    }

    /// An unreadable line may answer any request, so all that wait fail.
    fn fail_waiting(&mut self, why: String) {
        let error = ErrorData::parse_error(why, None);
        self.failed.extend(self.waiting.drain().map(|id| JsonRpcMessage::error(error.clone(), Some(id))));
    }

    /// Lines that are no part of the protocol, such as a banner, are skipped.
    fn read(&mut self, line: &str) -> Option<ServerJsonRpcMessage> {
        let line = line.trim_start_matches('\u{feff}');
        // Only a tool's data has to keep every digit. In a schema, a number must stay one.
        let quoted = json::quote_oversized(line.as_bytes()).filter(|_| line.contains(r#""structuredContent""#));
        let message = match json::parse::<Value>(quoted.as_deref().unwrap_or(line.as_bytes())) {
            Ok(message) => message,
            Err(fault) => {
                if line.starts_with('{') && line.contains(r#""jsonrpc""#) {
                    self.fail_waiting(format!("an answer is not valid JSON: {fault}"));
                }
                return None;
            }
        };
        let is_answer = message.get("jsonrpc").is_some() && message.get("method").is_none();
        let id = message.get("id").filter(|_| is_answer).and_then(|id| serde_json::from_value(id.clone()).ok());
        let answered = id.and_then(|id: RequestId| self.waiting.take(&id));
        let malformed = |id| JsonRpcMessage::error(ErrorData::parse_error("its answer is malformed", None), Some(id));
        serde_json::from_value(message).ok().or_else(|| answered.map(malformed))
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message {
            self.waiting.insert(request.id.clone());
        }
        self.writer.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.failed.is_empty() {
            match self.lines.next().await {
                Some(Ok(line)) => {
                    if let Some(message) = self.read(&String::from_utf8_lossy(&line)) {
                        return Some(message);
                    }
                }
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    self.after_long_line = true;
                    self.fail_waiting(too_large(self.lines.decoder().max_length()));
                }
                // The stream pauses with one `None` after each error.
                None if std::mem::take(&mut self.after_long_line) => {}
                None | Some(Err(AnyDelimiterCodecError::Io(_))) => return None,
            }
        }
        self.failed.pop()
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.writer.close()
    }
}
