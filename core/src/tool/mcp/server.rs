//! One configured server: connects when needed, again after a loss, and words its failures without its secrets.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use serde_json::{Map, Value};
use tokio::sync::Mutex;

use super::config::{Address, McpServer};
use super::connection::Connection;
use super::failure::Failure;
use super::process::Process;
use super::translate;
use crate::callback::{self, ABORTED, Context};
use crate::model::{Environment, Secrets};
use crate::tool::Tool;
use crate::vocabulary::{Content, Error, ErrorCode, Result, ToolOutput};

const CONNECT_TIMEOUT_MS: u64 = 60_000;
const CHARS_SHOWN: usize = 1000;

pub(super) struct Server {
    name: String,
    config: McpServer,
    address: Address,
    secrets: Secrets,
    max_bytes: usize,
    link: Mutex<Option<Arc<Connected>>>,
}

/// What a server offers. An error among the tools is one that was left out.
pub(super) struct Listing {
    pub tools: Vec<Result<Tool>>,
    /// A section for the system prompt.
    pub instructions: Option<String>,
}

struct Connected {
    connection: Connection,
    process: Option<Process>,
}

impl Server {
    pub fn new(name: &str, config: &McpServer, environment: &Environment, max_bytes: usize) -> Result<Self, String> {
        let mut secrets = Secrets::default();
        let address = config.address(environment, &mut secrets)?;
        Ok(Self { name: name.into(), config: config.clone(), address, secrets, max_bytes, link: Mutex::default() })
    }

    pub async fn list(self: &Arc<Self>) -> Result<Listing> {
        let listing = async {
            let link = self.link().await?;
            Ok((self.check(&link, link.connection.list_tools().await).await?, link.connection.instructions()))
        };
        let (listed, instructions) = self.in_time(listing).await?;
        let mut seen = HashSet::new();
        let wanted = |name: &str| self.config.offers(name);
        let offered = listed.iter().filter(|tool| tool["name"].as_str().is_none_or(wanted));
        let mut tools: Vec<_> = offered.filter(|tool| seen.insert(&tool["name"])).map(|tool| self.tool(tool)).collect();
        let instructions = instructions.filter(|text| !text.trim().is_empty() && tools.iter().any(Result::is_ok));
        let unknown = self.config.unknown_names(&listed);
        tools.extend(
            unknown.map(|name| Err(self.error(format!("its entry names the tool {name:?}, which it does not have")))),
        );
        Ok(Listing { tools, instructions: instructions.map(|text| translate::instructions(&self.name, &text)) })
    }

    /// For a text that has nothing to do with this server.
    pub fn redact_elsewhere(&self, text: String) -> String {
        self.secrets.distinctive().redact(text)
    }

    pub async fn close(&self) {
        let link = self.link.lock().await.take();
        OptionFuture::from(link.as_deref().map(Connected::close)).await;
    }

    fn tool(self: &Arc<Self>, listed: &Value) -> Result<Tool> {
        let name = listed["name"].as_str().ok_or_else(|| self.error("a tool without a name is left out".into()))?;
        let (server, own_name) = (self.clone(), name.to_owned());
        let run = callback::from_async(move |arguments, call| server.clone().call(own_name.clone(), arguments, call));
        translate::tool(&self.name, name, listed, run).map_err(|error| self.error(format!("left out {error}")))
    }

    async fn call(self: Arc<Self>, tool: String, arguments: Map<String, Value>, call: Context) -> Result<ToolOutput> {
        let link = tokio::select! {
            biased;
            () = call.cancelled() => return Err(Error::new(ErrorCode::Aborted, ABORTED)),
            link = self.in_time(self.link()) => link?,
        };
        let result = self.check(&link, link.connection.call(tool, arguments, &call).await).await?;
        let mut output = translate::output(result);
        if output.is_error {
            output.details = None;
            for block in &mut output.content {
                if let Content::Text { text } = block {
                    *text = self.secrets.redact(std::mem::take(text));
                }
            }
        }
        Ok(output)
    }

    async fn link(&self) -> Result<Arc<Connected>> {
        let mut current = self.link.lock().await;
        if let Some(link) = current.as_ref().filter(|link| link.connection.is_open()) {
            return Ok(link.clone());
        }
        *current = None;
        match Connection::open(&self.address, self.max_bytes).await {
            (Ok(connection), process) => Ok(current.insert(Arc::new(Connected { connection, process })).clone()),
            (Err(failure), process) => Err(self.explain(failure, process.as_ref()).await),
        }
    }

    async fn in_time<T>(&self, connecting: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.config.connect_timeout_ms.unwrap_or(CONNECT_TIMEOUT_MS);
        let late = |_| Err(self.error(format!("no answer within {limit} ms (connectTimeoutMs)")));
        tokio::time::timeout(Duration::from_millis(limit), connecting).await.unwrap_or_else(late)
    }

    async fn check<T>(&self, link: &Connected, result: Result<T, Failure>) -> Result<T> {
        let failure = match result {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        // An HTTP session outlives a failed request, and other calls may be using it.
        if matches!(failure, Failure::Lost(_)) && link.process.is_some() {
            link.connection.close().await;
        }
        Err(self.explain(failure, link.process.as_ref()).await)
    }

    /// A process that was lost has usually said why.
    async fn explain(&self, failure: Failure, process: Option<&Process>) -> Error {
        let (why, process) = match (failure, process) {
            (Failure::Lost(why), Some(process)) => (why, process),
            (Failure::Lost(why) | Failure::Refused(why), _) => return self.error(why),
        };
        let Some(ending) = process.ending().await else {
            process.kill().await;
            return self.error(why);
        };
        let mut error = self.error(ending.status.map_or(why, |status| format!("it ended ({status})")));
        let stderr = self.secrets.redact(ending.stderr);
        let stderr = stderr.trim();
        if !stderr.is_empty() {
            let start = stderr.floor_char_boundary(stderr.len().saturating_sub(CHARS_SHOWN));
            error.message.extend(["; its last output: ", &stderr[start..]]);
        }
        error
    }

    fn error(&self, why: String) -> Error {
        Error::new(ErrorCode::Mcp, format!("MCP server {:?}: {:.CHARS_SHOWN$}", self.name, self.secrets.redact(why)))
    }
}

impl Connected {
    async fn close(&self) {
        self.connection.close().await;
        OptionFuture::from(self.process.as_ref().map(Process::stop)).await;
    }
}
