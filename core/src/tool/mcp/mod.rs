//! The tools of MCP servers.

mod config;
mod connection;
mod failure;
mod pipes;
mod process;
mod progress;
mod selection;
mod server;
mod servers;
mod translate;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::config::McpServer;
use self::server::Server;
use self::servers::Servers;
use super::ToolSource;
use crate::model::ModelSpec;
use crate::vocabulary::{Error, ErrorCode, Limits, Result};

/// Checks the configuration, and starts nothing. `None` if no server is enabled.
pub(crate) fn source(
    configs: &BTreeMap<String, McpServer>,
    limits: &Limits,
    model: Option<&ModelSpec>,
) -> Result<Option<Arc<dyn ToolSource>>> {
    let environment = ModelSpec::environment(model);
    let servers = configs.iter().filter(|(_, config)| config.is_enabled()).map(|(name, config)| {
        let invalid = |why| Error::new(ErrorCode::InvalidOptions, format!("mcpServers.{name}: {why}"));
        Server::new(name, config, &environment, limits.reply_bytes).map(Arc::new).map_err(invalid)
    });
    let servers = servers.collect::<Result<Vec<_>>>()?;
    Ok((!servers.is_empty()).then(|| Arc::new(Servers::new(servers)) as _))
}
