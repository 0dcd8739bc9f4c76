//! The tools of MCP servers.

mod config;
mod connection;
mod failure;
mod pipes;
mod process;
mod progress;
mod server;
mod translate;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, try_join_all};

pub use self::config::McpServer;
use self::server::Server;
use super::{Tool, ToolSource};
use crate::vocabulary::{Error, ErrorCode, Limits, Result};

/// One source for all of a session's servers, so that they connect side by side.
struct Servers(Vec<Arc<Server>>);

/// Checks the configuration, and starts nothing. `None` if no server is enabled.
pub(crate) fn source(configs: &BTreeMap<String, McpServer>, limits: &Limits) -> Result<Option<Arc<dyn ToolSource>>> {
    let servers = configs.iter().filter(|(_, config)| config.is_enabled()).map(|(name, config)| {
        let invalid = |why| Error::new(ErrorCode::InvalidOptions, format!("mcpServers.{name}: {why}"));
        Server::new(name, config, limits.reply_bytes).map(Arc::new).map_err(invalid)
    });
    let servers = servers.collect::<Result<Vec<_>>>()?;
    Ok((!servers.is_empty()).then(|| Arc::new(Servers(servers)) as _))
}

impl ToolSource for Servers {
    fn tools(&self) -> BoxFuture<'_, Result<Vec<Result<Tool>>>> {
        async { Ok(try_join_all(self.0.iter().map(Server::tools)).await?.into_iter().flatten().collect()) }.boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        join_all(self.0.iter().map(|server| server.close())).map(drop).boxed()
    }
}
