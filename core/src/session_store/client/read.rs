//! Questions that change nothing: asked of the worker that holds the session, or else answered from what is stored.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Client;
use super::call::unknown;
use crate::protocol::Operation;
use crate::runtime;
use crate::session::{Done, Session};
use crate::session_store::letter::{Letter, Query};
use crate::session_store::location::Found;
use crate::session_store::naming::{self, Name};
use crate::session_store::numbers::{Address, Key, random};
use crate::session_store::view;
use crate::vocabulary::{Error, ErrorCode, Result, json};

/// How long a holder has to answer before the question is put again, perhaps to another. It doubles each time.
pub(super) const FIRST_PATIENCE: Duration = Duration::from_millis(500);
pub(super) const MAX_PATIENCE: Duration = Duration::from_secs(4);
const REFUSED_DELAY: Duration = Duration::from_millis(20);

impl Client {
    /// `None` if the session has to be opened by a worker for it.
    pub(super) async fn read(&self, name: &Name, query: Query, deadline: Instant) -> Result<Option<Value>> {
        let mut patience = FIRST_PATIENCE;
        loop {
            let found = self.find(name, None).await?;
            if matches!(query, Query::Operation(Operation::Settled {})) {
                return Ok(found.is_none_or(|found| !found.has_work).then_some(Value::Null));
            }
            let Some((key, holder)) = found.as_ref().and_then(|found| Some((found.key, self.source(name, found)?)))
            else {
                if !view::needs_no_options(&query) {
                    return Ok(None);
                }
                let (_, session) = self.stored(name, found.map(|found| found.key)).await?;
                return match query {
                    Query::Operation(Operation::GetSnapshot {}) => Ok(Some(json::to_value(view::snapshot(&session)))),
                    query => view::answer(&session, query).map(Some),
                };
            };
            if let Some(answer) = self.ask(holder, name, key, query.clone(), patience).await {
                return answer.map(Some);
            }
            if Instant::now() >= deadline {
                return Err(self.no_worker(name));
            }
            patience = MAX_PATIENCE.min(patience * 2);
        }
    }

    /// Makes the session `new`, with the metadata of this one.
    pub(in crate::session_store) fn fork(
        self: &Arc<Self>,
        name: Arc<Name>,
        new_id: String,
        message_id: Option<String>,
        request_id: Option<String>,
    ) -> Done<Result<()>> {
        let mut turn = self.lanes.join(&name.id, self.options.timeout());
        self.start_work(|client| async move {
            let deadline = turn.wait().await;
            name.check()?;
            naming::check_id("a session's id", &new_id)?;
            request_id.iter().try_for_each(|id| naming::check_id("a requestId", id))?;
            let invalid = |why: String| Error::new(ErrorCode::InvalidInput, why);
            let found = client.find(&name, None).await?.filter(|found| found.number.is_some());
            let found = found.ok_or_else(|| invalid(format!("there is no session {:?} to fork", name.id)))?;
            let new = Name::new(&new_id, found.metadata);
            if let Some(request_id) = &request_id
                && let Ok(Some(made)) = client.find(&new, None).await
                && client.location.knows(made.key, request_id).await?
            {
                return Ok(());
            }
            let changes = client.read(&name, Query::Fork { message_id }, deadline).await?.unwrap_or_default();
            turn.pass();
            let request_id = request_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            match client.location.make(&new, &request_id, json::convert(changes, ErrorCode::Internal)?).await {
                Ok(true) => Ok(()),
                Ok(false) => Err(invalid(format!("cannot fork to {new_id:?}: there is a session with that id"))),
                Err(error) => Err(unknown(error, &request_id)),
            }
        })
    }

    /// The session, after the tenant check. One that has only been reserved, by another tenant, is not there.
    pub(super) async fn find(&self, name: &Name, stream: Option<i64>) -> Result<Option<Found>> {
        let Some(found) = self.location.look(&[(name.id.clone(), stream)]).await?.pop().flatten() else {
            return Ok(None);
        };
        match name.check_against(&found.metadata) {
            Ok(()) => Ok(Some(found)),
            Err(_) if found.number.is_none() && !found.has_work => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The process that has the session as it is now.
    pub(super) fn source(&self, name: &Name, found: &Found) -> Option<Address> {
        let is_here = self.worker.as_ref().is_some_and(|worker| worker.has_open(&name.id, found.token));
        if is_here { Some(self.post.address) } else { found.holder }
    }

    /// The session as it is stored, and its number.
    pub(super) async fn stored(&self, name: &Name, key: Option<Key>) -> Result<(i64, Session)> {
        let (number, changes) = match key {
            Some(key) => self.location.load(key).await?,
            None => (0, Vec::new()),
        };
        let id = name.id.clone();
        Ok((number, runtime::blocking(move || view::open(&id, changes)).await?))
    }

    pub(super) fn no_worker(&self, name: &Name) -> Error {
        let (id, time) = (&name.id, self.options.timeout_ms);
        let why = format!("no worker took the call on {id:?} within {time} ms (timeoutMs), and it has changed nothing");
        Error::new(ErrorCode::NoWorker, why)
    }

    async fn ask(&self, holder: Address, name: &Name, key: Key, query: Query, time: Duration) -> Option<Result<Value>> {
        let (ticket, (answer, answered)) = (random(), oneshot::channel());
        self.readings.lock().insert(ticket, answer);
        self.post.send(holder, Letter::Read { id: name.id.clone(), key, query, reader: self.post.address, ticket });
        let answer = tokio::time::timeout(time, answered).await;
        self.readings.lock().remove(&ticket);
        let answer = answer.ok()?.ok()?;
        if answer.is_none() {
            runtime::sleep(REFUSED_DELAY).await;
        }
        answer
    }
}
