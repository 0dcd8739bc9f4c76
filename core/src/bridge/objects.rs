//! The things that a host holds by number, its `target`.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use once_cell::sync::Lazy;
use parking_lot::Mutex;

use super::link::next_number;
use crate::model::ScriptedModel;
use crate::session::Session;
use crate::session_store::SessionStore;
use crate::supervisor::{Agent, Supervisor};
use crate::vocabulary::{Error, ErrorCode, Event, Result};

/// A scripted model is opened on a bridge of its own, and named in the options of sessions on others.
static SCRIPTS: Lazy<Mutex<HashMap<u64, ScriptedModel>>> = Lazy::new(Mutex::default);

#[derive(Default)]
pub(super) struct Objects(Mutex<HashMap<u64, Object>>);

#[derive(Clone)]
pub(super) enum Object {
    Session(Session),
    /// A session that its supervisor or its store runs and closes.
    Child(Session),
    Supervisor(Supervisor),
    Agent(Arc<Agent>),
    Script(ScriptedModel),
    Store(SessionStore),
    Events(Arc<Mutex<Events>>),
}

pub(super) type Events = BoxStream<'static, Result<Arc<Event>>>;

impl Objects {
    pub fn add(&self, object: Object) -> u64 {
        let target = next_number();
        if let Object::Script(script) = &object {
            SCRIPTS.lock().insert(target, script.clone());
        }
        self.0.lock().insert(target, object);
        target
    }

    pub fn get(&self, target: u64) -> Result<Object> {
        self.0.lock().get(&target).cloned().ok_or_else(released)
    }

    /// The host has let go of it. What is still running has nobody left to run for.
    pub fn release(&self, target: u64) {
        let object = self.0.lock().remove(&target);
        match object {
            Some(Object::Session(session)) if session.is_working() => drop(session.close()),
            Some(Object::Supervisor(supervisor)) if supervisor.some_end().is_some() => drop(supervisor.close()),
            Some(Object::Script(_)) => drop(SCRIPTS.lock().remove(&target)),
            _ => {}
        }
    }

    pub fn release_all(&self) {
        let targets: Vec<_> = self.0.lock().keys().copied().collect();
        targets.into_iter().for_each(|target| self.release(target));
    }

    /// Resolves when some work that is under way has ended. `None` if there is none.
    pub fn some_end(&self) -> Option<BoxFuture<'static, ()>> {
        let objects = self.0.lock();
        // An agent wakes its parent before it counts as ended, so supervisors are looked at before sessions.
        let agent_end = objects.values().find_map(|object| match object {
            Object::Supervisor(supervisor) => supervisor.some_end().map(FutureExt::boxed),
            _ => None,
        });
        agent_end.or_else(|| {
            objects.values().find_map(|object| match object {
                Object::Session(session) | Object::Child(session) if session.is_working() => {
                    Some(session.quiet().boxed())
                }
                _ => None,
            })
        })
    }
}

pub(super) fn script(target: u64) -> Result<ScriptedModel> {
    SCRIPTS.lock().get(&target).cloned().ok_or_else(released)
}

fn released() -> Error {
    Error::new(ErrorCode::Closed, "this object has been released")
}
