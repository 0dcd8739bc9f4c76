//! Connections, each made at its first use and again after it has failed.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::url::Server;
use crate::runtime;
use crate::session_store::location::closed;
use crate::vocabulary::{Error, ErrorCode, Result};

pub(super) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(super) struct Connector {
    server: Server,
    tls: MakeRustlsConnect,
}

/// Dropping it closes the socket, also in the middle of a statement.
pub(super) struct Connection {
    pub client: Client,
    /// The payloads of its notifications. It ends with the connection.
    pub notifications: mpsc::UnboundedReceiver<String>,
    _reader: AbortOnDropHandle<()>,
}

/// Each connection serves one statement at a time, which any pooler can follow.
pub(super) struct Pool {
    pub connector: Arc<Connector>,
    /// A statement that takes longer is given up, with its connection.
    pub patience: Duration,
    room: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

impl Connector {
    pub fn new(url: &str, option: &str) -> Result<Arc<Self>> {
        let server = Server::parse(url, option)?;
        Ok(Arc::new(Self { tls: server.trust.connector()?, server }))
    }

    pub async fn connect(&self) -> Result<Connection> {
        // The library's own limit covers the socket of each host, and not a server that then says nothing.
        let config = &self.server.config;
        let limit = config.get_connect_timeout().copied().unwrap_or_default() * config.get_hosts().len().max(1) as u32;
        let connecting = tokio::time::timeout(limit, config.connect(self.tls.clone()));
        let (client, mut connection) =
            connecting.await.map_err(|_| self.silent())?.map_err(|fault| self.failed(&fault))?;
        let (notify, notifications) = mpsc::unbounded_channel();
        let reader = runtime::spawn(async move {
            let mut messages = stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    let _ = notify.send(notification.payload().into());
                }
            }
        });
        Ok(Connection { client, notifications, _reader: AbortOnDropHandle::new(reader) })
    }

    /// A server's details may quote a row, so only its message is passed on.
    pub fn failed(&self, fault: &tokio_postgres::Error) -> Error {
        let why = match (fault.as_db_error(), fault.source()) {
            (Some(refusal), _) => refusal.message().into(),
            (None, Some(cause)) => format!("{fault}: {cause}"),
            (None, None) => fault.to_string(),
        };
        self.error(&why)
    }

    pub fn error(&self, why: &str) -> Error {
        Error::new(ErrorCode::Store, self.server.redact(&format!("the database at {}: {why}", self.server.place())))
    }

    fn silent(&self) -> Error {
        self.error("it did not answer in time")
    }
}

impl Pool {
    pub fn new(connector: &Arc<Connector>, size: usize, patience: Duration) -> Self {
        Self { connector: connector.clone(), patience, room: Semaphore::new(size), idle: Mutex::default() }
    }

    /// Runs a statement that may be run twice: once more if its connection turns out to have been cut.
    pub async fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let _room = self.room.acquire().await.map_err(|_| closed())?;
        let mut kept = self.idle.lock().pop();
        let mut retries = 0..2;
        loop {
            let connection = match kept.take() {
                Some(connection) => connection,
                None => self.connector.connect().await?,
            };
            let answer = tokio::time::timeout(self.patience, connection.client.query_typed(statement, parameters));
            match answer.await.map_err(|_| self.connector.silent())? {
                Ok(rows) => {
                    self.keep(connection);
                    return Ok(rows);
                }
                Err(fault) if is_passing(&fault) && retries.next().is_some() => {}
                Err(fault) => return Err(self.connector.failed(&fault)),
            }
        }
    }

    pub fn keep(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if !self.room.is_closed() {
            idle.push(connection);
        }
    }

    pub fn close(&self) {
        self.room.close();
        self.idle.lock().clear();
    }
}

/// The classes of SQLSTATE are connection faults, rollbacks and shutdowns.
fn is_passing(fault: &tokio_postgres::Error) -> bool {
    fault.code().is_none_or(|state| ["08", "40", "57P"].iter().any(|class| state.code().starts_with(class)))
}
