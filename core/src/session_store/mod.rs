//! Sessions by id, in a folder or in Postgres, that any process can steer.
//!
//! The worker that holds a session's lease is the only one that decides. Another process stores a request, which the
//! holder performs on the ordinary [`Session`](crate::Session), and commits together with the changes that it made.
//! So every rule stays in the session, and a request that is taken twice has one effect.

#![cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "a folder has no other process to tell"))]

mod client;
mod folder;
mod handle;
mod letter;
mod listing;
mod location;
mod naming;
mod numbers;
mod options;
mod post;
#[cfg(feature = "postgres")]
mod postgres;
mod request;
mod settings;
mod text;
mod view;
mod worker;

use std::path::Path;
use std::sync::Arc;

use self::client::Client;
pub use self::client::StoreEvents;
pub use self::handle::SessionHandle;
pub use self::listing::{ListCursor, ListOptions, SessionStatus, StoredSession};
use self::location::Location;
pub use self::naming::Metadata;
use self::naming::{Labels, Name};
use self::numbers::Address;
use self::options::invalid;
pub use self::options::{StoreOptions, WorkerFunctions};
pub(crate) use self::worker::{Opener, Opening};
use crate::runtime;
use crate::session::Done;
use crate::vocabulary::{Error, ErrorCode, Result};

const DEFAULT_PAGE: u32 = 100;

/// Holds sessions by id. Clones share it, and it closes when the last of them and of its handles is dropped.
///
/// ```
/// use midrun::{ScriptedModel, SessionOptions, SessionStore, StoreOptions};
///
/// # #[tokio::main] async fn main() -> midrun::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// let options = StoreOptions::default().with_session(|_id, _metadata| async {
///     Ok::<_, midrun::Error>(SessionOptions::new(ScriptedModel::new(["Migrated."])))
/// });
/// let store = SessionStore::open(folder.path(), options).await?;
/// assert_eq!(store.get("chat-42").prompt("Migrate the schema").await?.text, "Migrated.");
/// store.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SessionStore(Arc<Owner>);

struct Owner(Arc<Client>);

impl SessionStore {
    /// Opens a folder, or a `postgres://` or `postgresql://` URL, and waits until it is [ready](Self::ready).
    pub async fn open(location: impl AsRef<Path>, options: StoreOptions) -> Result<Self> {
        let store = Self::new(location, options)?;
        store.ready().await.map(|()| store)
    }

    /// As [`Self::open`], without the wait: a database is connected to in the background, for as long as that takes.
    pub fn new(location: impl AsRef<Path>, options: StoreOptions) -> Result<Self> {
        let opener = worker::opener_of(&options.worker)?;
        Self::with_opener(location.as_ref(), options, opener)
    }

    pub(crate) fn with_opener(location: &Path, options: StoreOptions, opener: Option<Opener>) -> Result<Self> {
        runtime::check_process()?;
        options.check()?;
        let address = numbers::random();
        let location = locate(location, address, &options)?;
        Ok(Self(Arc::new(Owner(Client::start(location, address, options, opener)))))
    }

    /// Connects, and makes the tables if there are none. Calls do so by themselves.
    pub fn ready(&self) -> Done<Result<()>> {
        self.client().start_work(|client| async move { client.ready().await })
    }

    /// A handle on the session with this id. It does no I/O: the first write creates the session.
    pub fn get(&self, id: &str) -> SessionHandle {
        self.get_with(id, Metadata::new())
    }

    /// As [`Self::get`]. A new session gets this metadata, and one that differs from it in a key refuses every call.
    pub fn get_with(&self, id: &str, metadata: Metadata) -> SessionHandle {
        SessionHandle::new(self, Name::new(id, metadata))
    }

    /// The sessions, the one that changed last first.
    pub fn list(&self, ListOptions { metadata, limit, after }: ListOptions) -> Done<Result<Vec<StoredSession>>> {
        let store = self.clone();
        self.client().start_work(|client| async move {
            let _open = store;
            let metadata = metadata.unwrap_or_default();
            naming::check_metadata(&metadata)?;
            match limit.unwrap_or(DEFAULT_PAGE) {
                0 => Err(Error::new(ErrorCode::InvalidInput, "limit must be above 0")),
                limit => client.location.list(&Labels::of(&metadata), limit, after.as_ref()).await,
            }
        })
    }

    /// Stops a session and removes it. False if there was none.
    pub fn delete(&self, id: &str) -> Done<Result<bool>> {
        self.get(id).delete()
    }

    /// Hands over: running calls get `drain_ms` to end, and other workers go on with the sessions. Twice is fine.
    pub fn close(&self) -> Done<()> {
        self.client().closing.cancel();
        self.closed()
    }

    /// Resolves when the store has been closed.
    pub fn closed(&self) -> Done<()> {
        Done::new(self.client().closed.clone().cancelled_owned())
    }

    fn client(&self) -> &Arc<Client> {
        &self.0.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if runtime::check_process().is_ok() {
            self.0.closing.cancel();
        }
    }
}

fn is_postgres_url(location: &str) -> bool {
    location.starts_with("postgres://") || location.starts_with("postgresql://")
}

fn locate(location: &Path, address: Address, options: &StoreOptions) -> Result<Arc<dyn Location>> {
    let text = location.to_string_lossy();
    if is_postgres_url(&text) {
        #[cfg(feature = "postgres")]
        return Ok(Arc::new(postgres::Postgres::new(&text, address, options)?));
        #[cfg(not(feature = "postgres"))]
        return Err(invalid("this build of midrun lacks the cargo feature `postgres`"));
    }
    // A mistyped URL must not become a folder with a password in its name.
    if text.trim().is_empty() || text.contains(":/") && !location.is_absolute() || text.contains("password=") {
        return Err(invalid("a store's location is a folder, or a URL that starts with postgres:// or postgresql://"));
    }
    if options.listen_url.is_some() || options.schema.is_some() {
        return Err(invalid("listenUrl and schema are for a store in Postgres, and this one is a folder"));
    }
    Ok(Arc::new(folder::Folder::open(location, address)?))
}
