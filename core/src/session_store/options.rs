//! What a store is opened with.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Metadata;
use crate::session::{Session, SessionOptions};
use crate::vocabulary::{Error, ErrorCode, Result};

const MIN_LEASE_MS: u64 = 100;
const MAX_TIME_MS: u64 = 24 * 60 * 60 * 1000;

type Function<A, B, T> = Arc<dyn Fn(A, B) -> BoxFuture<'static, Result<T, String>> + Send + Sync>;

/// How a store works. With [`Self::with_session`] this process is a worker, and otherwise only a client.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct StoreOptions {
    /// How long a worker may be silent before others take over its sessions.
    pub lease_ms: u64,
    /// How long `close` lets running calls go on.
    pub drain_ms: u64,
    /// How long a call waits for a worker to take it.
    pub timeout_ms: u64,
    /// How many sessions this worker runs at a time.
    pub max_running: usize,
    /// A URL of the same database that does not lead through a pooler, for notifications.
    pub listen_url: Option<String>,
    /// The Postgres schema that holds the tables. The default is `midrun`.
    pub schema: Option<String>,
    /// What opens sessions here.
    #[serde(skip)]
    pub worker: WorkerFunctions,
}

/// The functions that [`StoreOptions::with_session`] and [`StoreOptions::with_setup`] were given.
#[derive(Clone, Default)]
pub struct WorkerFunctions {
    pub(super) session: Option<Function<String, Metadata, SessionOptions>>,
    pub(super) setup: Option<Function<Session, String, ()>>,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            lease_ms: 10_000,
            drain_ms: 10_000,
            timeout_ms: 30_000,
            max_running: 1000,
            listen_url: None,
            schema: None,
            worker: WorkerFunctions::default(),
        }
    }
}

impl StoreOptions {
    /// Makes this process a worker. `options(id, metadata)` is asked each time that it opens a session.
    pub fn with_session<E: Display, F: Future<Output = Result<SessionOptions, E>> + Send + 'static>(
        mut self,
        options: impl Fn(String, Metadata) -> F + Send + Sync + 'static,
    ) -> Self {
        self.worker.session = Some(function(options));
        self
    }

    /// `setup(session, id)` gets each session that this worker opens, before any work goes on.
    pub fn with_setup<E: Display, F: Future<Output = Result<(), E>> + Send + 'static>(
        mut self,
        setup: impl Fn(Session, String) -> F + Send + Sync + 'static,
    ) -> Self {
        self.worker.setup = Some(function(setup));
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let times = [
            ("leaseMs", self.lease_ms, MIN_LEASE_MS),
            ("drainMs", self.drain_ms, 0),
            ("timeoutMs", self.timeout_ms, 1),
        ];
        if let Some((name, _, least)) = times.iter().find(|(_, time, least)| !(least..=&MAX_TIME_MS).contains(&time)) {
            return Err(invalid(&format!("{name} must be from {least} to {MAX_TIME_MS}")));
        }
        if self.max_running == 0 {
            return Err(invalid("maxRunning must be above 0"));
        }
        Ok(())
    }

    pub(super) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    /// How long a location may take over one statement of a call.
    pub(super) fn patience(&self) -> Duration {
        self.timeout().max(Duration::from_secs(5))
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }
}

fn function<A, B, T, E: Display, F: Future<Output = Result<T, E>> + Send + 'static>(
    function: impl Fn(A, B) -> F + Send + Sync + 'static,
) -> Function<A, B, T> {
    Arc::new(move |first, second| function(first, second).map_err(|error| error.to_string()).boxed())
}

pub(super) fn invalid(why: &str) -> Error {
    Error::new(ErrorCode::InvalidOptions, why)
}
