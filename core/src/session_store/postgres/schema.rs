//! Makes the tables on first use, and refuses those of a newer midrun.

use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::pool::Pool;
use crate::vocabulary::{Error, ErrorCode, Result};

const VERSION: i32 = 1;
const DEFINITIONS: [&str; 3] = [include_str!("tables.sql"), include_str!("clients.sql"), include_str!("workers.sql")];

/// All SQL is written for the schema `midrun`, and this puts the chosen name in its place.
pub(super) struct Schema(String);

impl Schema {
    pub fn new(name: &str) -> Result<Self> {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if name.is_empty() || name.len() > 63 || !plain {
            return Err(Error::new(ErrorCode::InvalidOptions, "schema has 1 to 63 letters, digits and underscores"));
        }
        Ok(Self(name.into()))
    }

    pub fn qualify(&self, statement: &str) -> String {
        statement.replace("midrun.", &format!("\"{}\".", self.0))
    }

    pub async fn prepare(&self, pool: &Pool) -> Result<()> {
        let connector = &pool.connector;
        let connection = connector.connect().await?;
        let version = self.version_or_create(&connection.client).await.map_err(|fault| connector.failed(&fault))?;
        if version != VERSION {
            return Err(connector.error(&format!(
                "the schema {} has version {version}, which a newer midrun made; this one knows version {VERSION}",
                self.0
            )));
        }
        pool.keep(connection);
        Ok(())
    }

    async fn version_or_create(&self, client: &Client) -> Result<i32, tokio_postgres::Error> {
        let statement = self.qualify("select max(version) from midrun.version");
        let read = || async { client.query_typed_one(&statement, &[]).await?.try_get(0) };
        match read().await {
            Err(fault) if fault.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                // It fails for all but the first of several processes, and the others then find the version.
                let made = client.batch_execute(&self.creation()).await;
                read().await.map_err(|unread| made.err().unwrap_or(unread))
            }
            version => version,
        }
    }

    /// One message, and so one transaction. A schema that is there already takes no right to create one.
    fn creation(&self) -> String {
        let name = &self.0;
        let start = format!(
            "select pg_advisory_xact_lock(hashtext('midrun'), 0);
            do $$ begin
                if current_setting('server_encoding') not in ('UTF8', 'SQL_ASCII') then
                    raise 'midrun needs a database whose encoding is UTF8';
                elsif not exists (select from pg_namespace where nspname = '{name}') then
                    create schema \"{name}\";
                end if;
            end $$;"
        );
        start + &self.qualify(&DEFINITIONS.concat())
    }
}
