//! Serves the Agent Client Protocol on standard input and output, for editors.

mod content;
mod conversation;
mod conversations;
mod permissions;
mod transport;
mod updates;

use std::path::PathBuf;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema as wire;
use agent_client_protocol::{Agent, JsonRpcRequest, JsonRpcResponse, on_receive_notification, on_receive_request};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use self::conversation::Steered;
use self::conversations::Conversations;
use super::signals::Signals;
use crate::runtime::runtime;
use crate::session::SessionOptions;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Steering is no part of the standard. This is the form that Codex's adapter gave it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonRpcRequest)]
#[request(method = "_session/steering", response = SteeringResponse)]
#[serde(rename_all = "camelCase")]
struct SteeringRequest {
    session_id: wire::SessionId,
    prompt: Vec<wire::ContentBlock>,
    #[serde(rename = "_meta", default)]
    meta: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonRpcResponse)]
struct SteeringResponse {
    outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

/// Each session that the editor opens gets `options`, and a file in `folder` if there is one.
pub(super) fn serve(options: SessionOptions, folder: Option<PathBuf>) -> Result<()> {
    let line_bytes = options.limits.rpc_line_bytes;
    let conversations = Conversations::new(options, folder)?;
    runtime().block_on(async {
        let mut signals = Signals::new()?;
        let ended = tokio::select! {
            ended = answer(&conversations, line_bytes) => Some(ended),
            () = signals.next() => None,
        };
        signals.finish(ended.is_none(), conversations.close_all()).await;
        ended.transpose().map(drop).map_err(|fault| Error::new(ErrorCode::Connection, fault.to_string()))
    })
}

/// A handler holds up all later messages. So each takes effect in the order sent, and leaves any wait to a task.
async fn answer(all: &Conversations, line_bytes: usize) -> agent_client_protocol::Result<()> {
    Agent
        .v1()
        .name("midrun")
        .on_receive_request(
            async |_: wire::InitializeRequest, responder, _| responder.respond(introduction(all.can_load())),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: wire::NewSessionRequest, responder, client| {
                let conversation = all.create(&request.cwd, request.mcp_servers, &client).map_err(refusal)?;
                responder.respond(wire::NewSessionResponse::new(conversation.id()))?;
                conversation.list_commands();
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: wire::LoadSessionRequest, responder, client| {
                let loaded = all.load(&request.session_id, &request.cwd, request.mcp_servers, &client);
                let conversation = loaded.map_err(refusal)?.ok_or_else(|| unknown(&request.session_id))?;
                conversation.replay();
                responder.respond(wire::LoadSessionResponse::new())?;
                conversation.list_commands();
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: wire::CloseSessionRequest, responder, client| {
                let closed = all.remove(&request.session_id).ok_or_else(|| unknown(&request.session_id))?.close();
                client.spawn(async move {
                    closed.await;
                    responder.respond(wire::CloseSessionResponse::new())
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: wire::PromptRequest, responder, client| {
                let conversation = all.get(&request.session_id).ok_or_else(|| unknown(&request.session_id))?;
                let end = conversation.prompt(content::input(request.prompt).map_err(refusal)?);
                client.spawn(async move {
                    responder.respond_with_result(end.await.map(wire::PromptResponse::new).map_err(refusal))
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: SteeringRequest, responder, _| {
                let conversation = all.get(&request.session_id).ok_or_else(|| unknown(&request.session_id))?;
                let may_start = request.meta["steering"]["idleBehavior"] != "promptRequired";
                let now = request.meta["midrun"]["now"] == true;
                let steered =
                    content::input(request.prompt).and_then(|input| conversation.steer(input, now, may_start));
                responder.respond(steered.into())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |notice: wire::CancelNotification, _| {
                all.get(&notice.session_id).inspect(|conversation| conversation.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(transport::stdio(line_bytes))
        .await
}

fn introduction(can_load: bool) -> wire::InitializeResponse {
    let capabilities = wire::AgentCapabilities::new()
        .load_session(can_load)
        .prompt_capabilities(wire::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(wire::McpCapabilities::new().http(true))
        .session_capabilities(wire::SessionCapabilities::new().close(wire::SessionCloseCapabilities::new()));
    wire::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(wire::Implementation::new("midrun", env!("CARGO_PKG_VERSION")))
        .meta(Map::from_iter([("steering".into(), json!({"supported": true}))]))
}

impl From<Result<Steered>> for SteeringResponse {
    fn from(steered: Result<Steered>) -> Self {
        let (outcome, reason) = match steered {
            Ok(Steered::Injected) => ("injected", None),
            Ok(Steered::Started) => ("startedNewTurn", None),
            Ok(Steered::Idle) => ("promptRequired", Some("noRunningTurn".into())),
            Err(error) => ("failed", Some(error.message)),
        };
        Self { outcome: outcome.into(), reason }
    }
}

fn refusal(error: Error) -> agent_client_protocol::Error {
    let code = match error.code {
        ErrorCode::InvalidInput | ErrorCode::InvalidOptions => agent_client_protocol::ErrorCode::INVALID_PARAMS,
        _ => agent_client_protocol::ErrorCode::INTERNAL_ERROR,
    };
    agent_client_protocol::Error::new(code, error.message).data(json!({"code": error.code}))
}

fn unknown(session: &wire::SessionId) -> agent_client_protocol::Error {
    wire::Error::session_not_found(session.clone()).into()
}
