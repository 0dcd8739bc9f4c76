//! Opening things, and the operations that name a ticket or a callback.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::bridge::Bridge;
use crate::bridge::objects::Object;
use crate::bridge::options::read;
use crate::model::ScriptedModel;
use crate::protocol::{Reply, read_tagged};
use crate::session::Session;
use crate::supervisor::Supervisor;
use crate::vocabulary::{Error, ErrorCode, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(tag = "type")]
pub enum OnRoot {
    /// → the target. `supervisor` is a target of this bridge.
    OpenSession {
        options: Value,
        supervisor: Option<u64>,
        /// What a store's `open` function was given, if this is the session that it asks for.
        opening: Option<u64>,
    },
    /// → the target. With `open` this process is a worker.
    OpenStore {
        location: String,
        #[serde(default)]
        options: Value,
        open: Option<u64>,
        close: Option<u64>,
    },
    /// → the target.
    OpenSupervisor {
        options: Value,
    },
    /// → the target. `script` is `{replies, contextWindow?}`.
    OpenScript {
        script: Value,
    },
    /// → the catalogue.
    Models {},
    Release {
        target: u64,
    },
    /// Ends a listener, handler or command.
    Unsubscribe {
        callback: u64,
    },
    Cancel {
        ticket: u64,
    },
    /// → `{content, histograms}`. Until `uninstrument`, or this bridge's end, every bridge gets the spans of its sessions.
    Instrument {
        content: Option<bool>,
    },
    Uninstrument {},
    /// Lets each binding's tests see that a panic stays in the core.
    Panic {},
}

impl OnRoot {
    /// Reading would build the options anew, history and all, so they go round it.
    pub(super) fn read(mut record: Value) -> Result<Self> {
        let given = (record["type"] == "open_session").then(|| record.get_mut("options").map(Value::take)).flatten();
        let mut operation = read_tagged(record)?;
        if let (Self::OpenSession { options, .. }, Some(given)) = (&mut operation, given) {
            *options = given;
        }
        Ok(operation)
    }
}

impl Bridge {
    pub(super) fn on_root(&self, operation: OnRoot) -> Result<Reply> {
        let object = match operation {
            OnRoot::OpenSession { options, supervisor, opening: None } => {
                Object::Session(self.supervised(Session::new(self.session_options(options)?)?, supervisor)?)
            }
            OnRoot::OpenSession { options, supervisor, opening: Some(number) } => {
                self.open_stored(number, options, supervisor)?
            }
            OnRoot::OpenStore { location, options, open, close } => self.open_store(&location, options, open, close)?,
            OnRoot::OpenSupervisor { options } => {
                Object::Supervisor(Supervisor::new(self.supervisor_options(options)?)?)
            }
            OnRoot::OpenScript { script } => Object::Script(ScriptedModel::from_script(read(script)?)),
            OnRoot::Models {} => return Ok(Reply::now(crate::model::models())),
            OnRoot::Release { target } => {
                self.objects.release(target);
                return Ok(Reply::now(()));
            }
            OnRoot::Unsubscribe { callback } => {
                self.link.take_subscription(callback).into_iter().for_each(|subscription| subscription.unsubscribe());
                return Ok(Reply::now(()));
            }
            OnRoot::Cancel { ticket } => return self.link.cancel_wait(ticket).map(Reply::now),
            OnRoot::Instrument { content } => return Ok(Reply::now(self.instrument(content))),
            OnRoot::Uninstrument {} => {
                self.instrumentation.lock().take();
                return Ok(Reply::now(()));
            }
            OnRoot::Panic {} => panic!("the host asked for a panic"),
        };
        Ok(Reply::now(self.adopt(object)))
    }

    pub(super) fn supervised(&self, session: Session, supervisor: Option<u64>) -> Result<Session> {
        match supervisor.map(|target| self.objects.get(target)).transpose()? {
            Some(Object::Supervisor(supervisor)) => supervisor.attach(&session).map(|()| session),
            Some(_) => Err(Error::new(ErrorCode::InvalidOptions, "supervisor must be a Supervisor")),
            None => Ok(session),
        }
    }
}
