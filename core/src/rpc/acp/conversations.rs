//! The sessions that an editor has open, and where they are kept.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::{ConnectionTo, schema as wire};
use futures_util::future::join_all;
use parking_lot::Mutex;
use uuid::Uuid;

use super::conversation::Conversation;
use super::updates::Editor;
use crate::session::{Session, SessionOptions};
use crate::tool::McpServer;
use crate::vocabulary::{Error, ErrorCode, Result};

pub(super) struct Conversations {
    options: SessionOptions,
    folder: Option<PathBuf>,
    open: Mutex<HashMap<wire::SessionId, Arc<Conversation>>>,
}

impl Conversations {
    pub fn new(options: SessionOptions, folder: Option<PathBuf>) -> Result<Self> {
        if options.session_file.is_some() {
            let why = "an editor opens many sessions, which cannot share one file; use --session-dir";
            return Err(Error::new(ErrorCode::InvalidOptions, why));
        }
        Ok(Self { options, folder, open: Mutex::default() })
    }

    pub fn can_load(&self) -> bool {
        self.folder.is_some()
    }

    pub fn create(
        &self,
        cwd: &Path,
        servers: Vec<wire::McpServer>,
        client: &ConnectionTo<Client>,
    ) -> Result<Arc<Conversation>> {
        self.open(Uuid::new_v4(), self.options.clone(), cwd, servers, client)
    }

    /// `None` if there is no such session.
    pub fn load(
        &self,
        id: &wire::SessionId,
        cwd: &Path,
        servers: Vec<wire::McpServer>,
        client: &ConnectionTo<Client>,
    ) -> Result<Option<Arc<Conversation>>> {
        if let Some(open) = self.get(id) {
            return Ok(Some(open));
        }
        // Only an id of our own making becomes part of a path.
        let made_here = id.0.parse::<Uuid>().ok().filter(|uuid| *uuid.to_string() == *id.0);
        let stored = made_here.filter(|&uuid| self.file(uuid).is_some_and(|file| file.exists()));
        // The file already starts with the history that the options gave it.
        let options = SessionOptions { messages: Vec::new(), ..self.options.clone() };
        stored.map(|uuid| self.open(uuid, options, cwd, servers, client)).transpose()
    }

    pub fn get(&self, id: &wire::SessionId) -> Option<Arc<Conversation>> {
        self.open.lock().get(id).cloned()
    }

    pub fn remove(&self, id: &wire::SessionId) -> Option<Arc<Conversation>> {
        self.open.lock().remove(id)
    }

    pub async fn close_all(&self) {
        let open = std::mem::take(&mut *self.open.lock());
        join_all(open.values().map(|conversation| conversation.close())).await;
    }

    fn file(&self, id: Uuid) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(format!("{id}.jsonl")))
    }

    fn open(
        &self,
        id: Uuid,
        mut options: SessionOptions,
        cwd: &Path,
        servers: Vec<wire::McpServer>,
        client: &ConnectionTo<Client>,
    ) -> Result<Arc<Conversation>> {
        if !cwd.is_absolute() {
            return Err(Error::new(ErrorCode::InvalidInput, "cwd must be an absolute path"));
        }
        options.session_file = self.file(id);
        for server in servers {
            options.mcp_servers.extend([named_server(server, cwd)?]);
        }
        let editor = Editor { client: client.clone(), session: id.to_string().into() };
        let conversation = Arc::new(Conversation::new(Session::new(options)?, editor)?);
        self.open.lock().insert(conversation.id(), conversation.clone());
        Ok(conversation)
    }
}

fn named_server(server: wire::McpServer, cwd: &Path) -> Result<(String, McpServer)> {
    // The editor has filled in its own variables, so what it sends is plain text.
    let plain = |text: &str| text.replace("${", "$${");
    let path = |path: &Path| plain(&path.to_string_lossy());
    match server {
        wire::McpServer::Stdio(program) => {
            let args = program.args.iter().map(|argument| plain(argument)).collect();
            let env = program.env.into_iter().map(|variable| (variable.name, plain(&variable.value))).collect();
            let (command, cwd) = (Some(path(&program.command)), Some(path(cwd).into()));
            Ok((program.name, McpServer { command, args, env, cwd, ..McpServer::default() }))
        }
        wire::McpServer::Http(site) => {
            let headers = site.headers.into_iter().map(|header| (header.name, plain(&header.value))).collect();
            Ok((site.name, McpServer { url: Some(plain(&site.url)), headers, ..McpServer::default() }))
        }
        _ => Err(Error::new(ErrorCode::InvalidInput, "an MCP server must use stdio or streamable HTTP")),
    }
}
