//! Says what went wrong with a server, in words for its user.

use std::error::Error as StdError;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::vocabulary::Error;

const CLOSED: &str = "the connection closed";

pub(super) enum Failure {
    /// The connection is of no more use.
    Lost(String),
    /// The server is there, and this request failed.
    Refused(String),
}

impl From<ServiceError> for Failure {
    fn from(fault: ServiceError) -> Self {
        match fault {
            ServiceError::TransportClosed => Self::Lost(CLOSED.into()),
            ServiceError::TransportSend(fault) => of_transport(&fault),
            ServiceError::McpError(error) => Self::Refused(format!("{} (error {})", error.message, error.code.0)),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(fault: ClientInitializeError) -> Self {
        match fault {
            ClientInitializeError::ConnectionClosed(_) => Self::Lost(CLOSED.into()),
            ClientInitializeError::TransportError { error, .. } => of_transport(&error),
            ClientInitializeError::JsonRpcError(error) => ServiceError::McpError(error).into(),
            other => Self::Refused(other.to_string()),
        }
    }
}

pub(super) fn too_large(limit: usize) -> String {
    Error::limit("the size of an answer", "replyBytes", limit).message
}

fn of_transport(fault: &DynamicTransportError) -> Failure {
    match fault.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(fault)) => Failure::Lost(match fault.status() {
            Some(status) => format!("HTTP {status}"),
            // The outer error quotes the URL, whose path may be a credential.
            None => std::iter::successors(fault.source(), |&cause| cause.source())
                .last()
                .map_or("the request failed".into(), ToString::to_string),
        }),
        Some(StreamableHttpError::AuthRequired(_)) => {
            Failure::Refused("HTTP 401: it wants credentials; check `headers`".into())
        }
        Some(StreamableHttpError::ResponseBodyTooLarge { max_size }) => Failure::Refused(too_large(*max_size)),
        Some(StreamableHttpError::UnexpectedContentType(kind)) => {
            Failure::Refused(format!("it answers with {}, not MCP; check `url`", kind.as_deref().unwrap_or("no type")))
        }
        // Unless it has a status, it quotes a body that rmcp may have cut inside a secret.
        Some(StreamableHttpError::UnexpectedServerResponse(why)) => {
            Failure::Refused(if why.starts_with("HTTP ") { &**why } else { "its answer is malformed" }.into())
        }
        Some(other) => Failure::Refused(other.to_string()),
        None => Failure::Lost(fault.error.to_string()),
    }
}
