//! Opening things, and the operations that name a ticket or a callback.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::bridge::Bridge;
use crate::bridge::objects::Object;
use crate::bridge::options::read;
use crate::model::ScriptedModel;
use crate::protocol::Reply;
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
    },
    /// → the target.
    OpenSupervisor {
        options: Value,
    },
    /// → the target. `script` is `{replies, contextWindow?}`.
    OpenScript {
        script: Value,
    },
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
    /// Lets each binding's tests see that a panic stays in the core.
    Panic {},
}

impl Bridge {
    pub(super) fn on_root(&self, operation: OnRoot) -> Result<Reply> {
        let object = match operation {
            OnRoot::OpenSession { options, supervisor } => {
                let session = Session::new(self.session_options(options)?)?;
                match supervisor.map(|target| self.objects.get(target)).transpose()? {
                    Some(Object::Supervisor(supervisor)) => supervisor.attach(&session)?,
                    Some(_) => return Err(Error::new(ErrorCode::InvalidOptions, "supervisor must be a Supervisor")),
                    None => {}
                }
                Object::Session(session)
            }
            OnRoot::OpenSupervisor { options } => {
                Object::Supervisor(Supervisor::new(self.supervisor_options(options)?)?)
            }
            OnRoot::OpenScript { script } => Object::Script(ScriptedModel::from_script(read(script)?)),
            OnRoot::Release { target } => {
                self.objects.release(target);
                return Ok(Reply::now(()));
            }
            OnRoot::Unsubscribe { callback } => {
                self.link.take_subscription(callback).into_iter().for_each(|subscription| subscription.unsubscribe());
                return Ok(Reply::now(()));
            }
            OnRoot::Cancel { ticket } => return self.link.cancel_wait(ticket).map(Reply::now),
            OnRoot::Panic {} => panic!("the host asked for a panic"),
        };
        Ok(Reply::now(self.objects.add(object)))
    }
}
