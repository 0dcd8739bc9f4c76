//! One conversation with a server, from the handshake to its end.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, Implementation,
    ListToolsRequest, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};

use super::config::Address;
use super::failure::Failure;
use super::pipes::Pipes;
use super::process::Process;
use super::progress::{Calls, Watched};
use crate::callback::{ABORTED, Context};
use crate::model::redirecting_client_for;
use crate::vocabulary::json;

const MAX_PAGES: usize = 1000;
const GOODBYE_TIME: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    service: Mutex<Option<RunningService<RoleClient, ClientConfig>>>,
    peer: Peer<RoleClient>,
    calls: Calls,
}

/// A failure, and the process that it happened to.
pub(super) type Attempt = (Result<Connection, Failure>, Option<Process>);

impl Connection {
    /// The handshake of older protocol versions comes first: servers that predate discovery may hang or crash on it.
    pub async fn open(address: &Address, max_bytes: usize) -> Attempt {
        let (refusal, process) = match Self::attempt(address, max_bytes, ClientLifecycleMode::Initialize).await {
            (Err(refusal @ Failure::Refused(_)), process) => (refusal, process),
            attempt => return attempt,
        };
        drop(process);
        let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        let (connection, process) = Self::attempt(address, max_bytes, discover).await;
        (connection.or(Err(refusal)), process)
    }

    async fn attempt(address: &Address, max_bytes: usize, mode: ClientLifecycleMode) -> Attempt {
        match address {
            Address::Program(program) => match Process::start(program) {
                Ok((process, stdout, stdin)) => {
                    (Self::greet(Pipes::new(stdout, stdin, max_bytes), mode).await, Some(process))
                }
                Err(fault) => {
                    let place = program.cwd.as_ref().map(|cwd| format!(" in {}", cwd.display())).unwrap_or_default();
                    (Err(Failure::Lost(format!("cannot start `{}`{place}: {fault}", program.command))), None)
                }
            },
            Address::Http { url, headers } => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone())
                    .max_sse_event_size(max_bytes)
                    .max_json_response_size(max_bytes);
                let connect = async {
                    let client = redirecting_client_for(url).map_err(|error| Failure::Lost(error.message))?;
                    Self::greet(StreamableHttpClientTransport::with_client(client, config), mode).await
                };
                (connect.await, None)
            }
        }
    }

    async fn greet(
        transport: impl Transport<RoleClient> + 'static,
        mode: ClientLifecycleMode,
    ) -> Result<Self, Failure> {
        let calls = Calls::default();
        let identity = Implementation::new("midrun", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let service = client.serve_with_lifecycle(Watched(transport, calls.clone()), mode).await?;
        Ok(Self { peer: service.peer().clone(), service: Mutex::new(Some(service)), calls })
    }

    pub fn is_open(&self) -> bool {
        !self.peer.is_transport_closed() && self.service.lock().is_some()
    }

    /// As plain JSON, because rmcp's typed list would fail whole on one malformed tool.
    pub async fn list_tools(&self) -> Result<Vec<Value>, Failure> {
        let (mut tools, mut cursor, mut seen) = (Vec::new(), None, HashSet::new());
        while seen.insert(cursor.clone()) {
            if seen.len() > MAX_PAGES {
                return Err(Failure::Refused(format!("its tool list has more than {MAX_PAGES} pages")));
            }
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let mut page = match self.peer.send_request(ClientRequest::ListToolsRequest(request)).await {
                Err(ServiceError::McpError(_)) if !self.claims_tools() => break,
                page => json::to_value(page?),
            };
            let Some(Value::Array(listed)) = page.get_mut("tools") else {
                return Err(Failure::Refused("its answer to tools/list holds no tools".into()));
            };
            tools.append(listed);
            cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(String::from);
        }
        Ok(tools)
    }

    /// What the server said, in the handshake, about the use of its tools.
    pub fn instructions(&self) -> Option<String> {
        self.peer.peer_info()?.instructions.clone()
    }

    fn claims_tools(&self) -> bool {
        self.peer.peer_info().is_some_and(|info| info.capabilities.tools.is_some())
    }

    pub async fn call(&self, tool: String, arguments: Map<String, Value>, call: &Context) -> Result<Value, Failure> {
        let request = CallToolRequest::new(CallToolRequestParams::new(tool).with_arguments(arguments));
        let request = ClientRequest::CallToolRequest(request);
        let mut pending = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        let _following = self.calls.follow(pending.progress_token.clone(), call.clone());
        tokio::select! {
            biased;
            answer = &mut pending.rx => Ok(json::to_value(answer.unwrap_or(Err(ServiceError::TransportClosed))?)),
            () = call.cancelled() => {
                let _ = tokio::time::timeout(GOODBYE_TIME, pending.cancel(Some("aborted".into()))).await;
                Err(Failure::Refused(ABORTED.into()))
            }
        }
    }

    /// Closes a process's input, or ends the HTTP session.
    pub async fn close(&self) {
        let service = self.service.lock().take();
        if let Some(mut service) = service {
            let _ = service.close_with_timeout(GOODBYE_TIME).await;
        }
    }
}
