//! A session store and its handles. A handle is no target: each operation names its session.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

use futures_util::{FutureExt, StreamExt, TryFutureExt};
use once_cell::sync::Lazy;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::bridge::Bridge;
use crate::bridge::link::{HostLink, next_number};
use crate::bridge::objects::Object;
use crate::bridge::options::read;
use crate::callback::{Callback, Context, Scope};
use crate::protocol::{Operation, Reply};
use crate::runtime;
use crate::session::Done;
use crate::session_store::{ListOptions, Metadata, Opener, Opening, SessionHandle, SessionStore};
use crate::vocabulary::{Error, ErrorCode, Result, json};

/// A host opens a stored session on whichever bridge it would open any other, so these are known to all.
static OPENINGS: Lazy<Mutex<HashMap<u64, Awaited>>> = Lazy::new(Mutex::default);

/// A stored session that its host is to open.
#[derive(Clone)]
struct Awaited {
    opening: Weak<Opening>,
    /// That of the bridge on which the host has opened it.
    link: Weak<HostLink>,
    closed: CancellationToken,
}

/// Tells the host when the session has been closed.
struct Farewell {
    number: u64,
    closed: CancellationToken,
    close: Option<Arc<dyn Callback>>,
}

/// Each but `events` gives a ticket.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase", deny_unknown_fields)]
#[schemars(tag = "type")]
pub enum OnStore {
    /// Connects, and makes the tables.
    Ready {},
    /// → what the operation gives.
    Call {
        id: String,
        metadata: Option<Metadata>,
        request_id: Option<String>,
        trace: Option<Value>,
        operation: Operation,
    },
    /// → the protocol's response.
    Request { id: String, metadata: Option<Metadata>, request_id: Option<String>, trace: Option<Value>, command: Value },
    Fork {
        id: String,
        metadata: Option<Metadata>,
        request_id: Option<String>,
        new_id: String,
        message_id: Option<String>,
    },
    /// → the target of an event stream.
    Events { id: String, metadata: Option<Metadata> },
    /// → the sessions.
    List(ListOptions),
    /// → whether there was such a session.
    Delete { id: String, metadata: Option<Metadata> },
    /// Hands over.
    Close {},
    /// Only waits for that.
    Closed {},
}

impl Bridge {
    /// `open` is asked with `{id, metadata, opening}`, and `close` with `{opening}`.
    pub(super) fn open_store(
        &self,
        location: &str,
        options: Value,
        open: Option<u64>,
        close: Option<u64>,
    ) -> Result<Object> {
        let mut options = if options.is_null() { json!({}) } else { options };
        options.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let close = close.map(|callback| self.function(callback));
        let opener = open.map(|callback| opener(self.function(callback), close));
        SessionStore::with_opener(Path::new(location), read(options)?, opener).map(Object::Store)
    }

    /// The bridge stays busy until the store has closed the session, since work on it may start at any time.
    pub(super) fn open_stored(&self, number: u64, options: Value, supervisor: Option<u64>) -> Result<Object> {
        let awaited = OPENINGS.lock().get(&number).cloned();
        let (opening, closed) = awaited
            .and_then(|Awaited { opening, closed, .. }| Some((opening.upgrade()?, closed)))
            .ok_or_else(|| Error::new(ErrorCode::Closed, "the store no longer waits for this session"))?;
        let session = self.session_options(options).and_then(|options| opening.open(options));
        let session = session.and_then(|session| self.supervised(session, supervisor));
        let session = session.inspect_err(|error| opening.refuse(error))?;
        OPENINGS.lock().entry(number).and_modify(|awaited| awaited.link = Arc::downgrade(&self.link));
        self.link.wake_after(closed.cancelled_owned().boxed());
        Ok(Object::Child(session))
    }

    pub(super) fn on_store(&self, store: &SessionStore, operation: OnStore) -> Result<Reply> {
        let handle = |id: String, metadata: Option<Metadata>, request_id: Option<String>, trace: Option<Value>| {
            let handle = store.get_with(&id, metadata.unwrap_or_default());
            let handle = request_id.into_iter().fold(handle, |handle, id| handle.with_request_id(id));
            trace.into_iter().fold(handle, |handle: SessionHandle, trace| handle.with_trace(trace))
        };
        Ok(match operation {
            OnStore::Ready {} => later(store.ready()),
            OnStore::Call { id, metadata, request_id, trace, operation } => {
                Reply::Later(handle(id, metadata, request_id, trace).call(operation).boxed())
            }
            OnStore::Request { id, metadata, request_id, trace, command } => {
                later(handle(id, metadata, request_id, trace).request(command))
            }
            OnStore::Fork { id, metadata, request_id, new_id, message_id } => {
                let fork = handle(id, metadata, request_id, None).fork(&new_id, message_id.as_deref());
                Reply::Later(fork.map_ok(|_| Value::Null).boxed())
            }
            OnStore::Events { id, metadata } => {
                let events = handle(id, metadata, None, None).events()?.boxed();
                Reply::now(self.objects.add(Object::Events(Arc::new(Mutex::new(events)))))
            }
            OnStore::List(options) => later(store.list(options)),
            OnStore::Delete { id, metadata } => later(handle(id, metadata, None, None).delete()),
            OnStore::Close {} => Reply::Later(store.close().map(|()| Ok(Value::Null)).boxed()),
            OnStore::Closed {} => Reply::Later(store.closed().map(|()| Ok(Value::Null)).boxed()),
        })
    }
}

/// A stored session's tool runs on another bridge than the store that it calls, and must not wait for its own session.
pub(in crate::bridge) fn scopes_in_stored_sessions(requests: &[u64]) -> Vec<Arc<Scope>> {
    let links: Vec<_> = OPENINGS.lock().values().filter_map(|awaited| awaited.link.upgrade()).collect();
    links.iter().flat_map(|link| link.scopes(requests)).collect()
}

fn later<T: Serialize + 'static>(answer: Done<Result<T>>) -> Reply {
    Reply::Later(answer.map_ok(json::to_value).boxed())
}

fn opener(open: Arc<dyn Callback>, close: Option<Arc<dyn Callback>>) -> Opener {
    Arc::new(move |opening| {
        let (number, closed) = (next_number(), CancellationToken::new());
        OPENINGS
            .lock()
            .insert(number, Awaited { opening: Arc::downgrade(&opening), link: Weak::new(), closed: closed.clone() });
        opening.keep(Farewell { number, closed, close: close.clone() });
        let input = json!({"id": opening.id(), "metadata": opening.metadata(), "opening": number});
        open.call(input, Context::new(0, CancellationToken::new())).map_ok(drop).boxed()
    })
}

impl Drop for Farewell {
    fn drop(&mut self) {
        OPENINGS.lock().remove(&self.number);
        self.closed.cancel();
        if let Some(close) = &self.close {
            runtime::spawn(close.call(json!({"opening": self.number}), Context::new(0, CancellationToken::new())));
        }
    }
}
