//! What a host may ask of each kind of target. "→ wait" marks those that may give a ticket in place of the value.

mod agents;
mod hosted;
mod root;
mod stores;

use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::agents::{OnAgent, OnSupervisor};
pub use self::hosted::OnSession;
pub use self::root::OnRoot;
pub use self::stores::OnStore;
pub(super) use self::stores::scopes_in_stored_sessions;
use super::objects::Object;
use super::{Bridge, Called, Payload, ROOT};
use crate::protocol::{Operation, Reply, is_variant, read_tagged};
use crate::vocabulary::{Error, ErrorCode, Result};

/// An operation on some target. A host in Rust passes the typed ones, and any other passes JSON.
pub enum Call {
    Json(Value),
    Root(OnRoot),
    Operation(Operation),
    Session(OnSession),
    Supervisor(OnSupervisor),
    Agent(OnAgent),
    Script(OnScript),
    Store(OnStore),
}

macro_rules! calls {
    ($($variant:ident($kind:ty)),*) => {$(
        impl From<$kind> for Call {
            fn from(operation: $kind) -> Self {
                Self::$variant(operation)
            }
        }
    )*};
}

calls! {
    Json(Value), Root(OnRoot), Operation(Operation), Session(OnSession), Supervisor(OnSupervisor), Agent(OnAgent),
    Script(OnScript), Store(OnStore)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(tag = "type")]
pub enum OnScript {
    GetRequests {},
}

impl Bridge {
    pub(super) fn operate(&self, target: u64, call: Call) -> Result<Called> {
        let object = (target != ROOT).then(|| self.objects.get(target)).transpose()?;
        let call = match call {
            Call::Json(record) => read(object.as_ref(), record)?,
            typed => typed,
        };
        self.called(match (object, call) {
            (None, Call::Root(operation)) => self.on_root(operation)?,
            (Some(Object::Session(session) | Object::Child(session)), Call::Operation(operation)) => {
                self.execute(&session, operation)?
            }
            (Some(Object::Session(session) | Object::Child(session)), Call::Session(operation)) => {
                self.on_session(&session, operation)?
            }
            (Some(Object::Supervisor(supervisor)), Call::Supervisor(operation)) => {
                self.on_supervisor(&supervisor, operation)?
            }
            (Some(Object::Agent(agent)), Call::Agent(operation)) => agents::on_agent(&agent, operation)?,
            (Some(Object::Script(script)), Call::Script(OnScript::GetRequests {})) => Reply::now(script.requests()),
            (Some(Object::Store(store)), Call::Store(operation)) => self.on_store(&store, operation)?,
            _ => return Err(misdirected()),
        })
    }

    /// A run gives `{disposition}` and always a ticket, which ends with the outcome.
    fn called(&self, reply: Reply) -> Result<Called> {
        let (value, wait, canceller) = match reply {
            Reply::Now(value) => return Ok(Called { value, ticket: None }),
            Reply::Later(data) => (Value::Null, data.map_ok(Payload::Data).boxed(), None),
            Reply::Run(run) => {
                let (value, canceller) = (json!({"disposition": run.disposition()?}), run.canceller());
                (value, run.into_future().map_ok(|outcome| Payload::Outcome(outcome.into())).boxed(), Some(canceller))
            }
        };
        Ok(Called { value, ticket: Some(self.link.wait(wait, canceller)) })
    }
}

fn read(object: Option<&Object>, record: Value) -> Result<Call> {
    match object {
        None => OnRoot::read(record).map(Call::Root),
        Some(Object::Session(_) | Object::Child(_)) if is_variant::<OnSession>(&record) => {
            read_tagged(record).map(Call::Session)
        }
        Some(Object::Session(_) | Object::Child(_)) => Operation::from_json(record).map(Call::Operation),
        Some(Object::Supervisor(_)) => read_tagged(record).map(Call::Supervisor),
        Some(Object::Agent(_)) => read_tagged(record).map(Call::Agent),
        Some(Object::Script(_)) => read_tagged(record).map(Call::Script),
        Some(Object::Store(_)) => read_tagged(record).map(Call::Store),
        Some(Object::Events(_)) => Err(misdirected()),
    }
}

fn misdirected() -> Error {
    Error::new(ErrorCode::InvalidInput, "this object does not take that operation")
}
