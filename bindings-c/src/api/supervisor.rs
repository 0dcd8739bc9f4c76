//! A supervisor of child agents.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::Result;
use serde_json::json;

use super::agent::Agent;
use super::future::Future;
use super::open::{Attached, Attachment, free_opened, open};
use crate::engine::function::{Code, DestroyFn, ListenerFn, UserData, WakeFn};
use crate::engine::handle::Handle;
use crate::engine::host::Host;
use crate::status::{Status, give, guard, make, required, set};
use crate::text::{Name, Text};
use crate::value::Data;

/// Runs child agents, and holds them to their limits.
pub struct Supervisor {
    pub(crate) handle: Arc<Handle>,
}

fn handle(supervisor: Option<&Supervisor>) -> Result<Arc<Handle>> {
    required(supervisor, "supervisor").map(|supervisor| supervisor.handle.clone())
}

/// Opens a supervisor. `options` is a JSON object (docs/supervisor.md), whose tools, model functions and setup
/// functions come as attachments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_supervisor_new(
    options: Text,
    attachments: *const Attachment,
    count: usize,
    supervisor: Option<&mut *mut Supervisor>,
) -> Status {
    // SAFETY: the caller passes `count` attachments.
    let attached = unsafe { Attached::new(attachments, count) };
    make(supervisor, || {
        Ok(Supervisor { handle: open(Host::new(), json!({"type": "open_supervisor"}), options, attached)? })
    })
}

/// Starts an agent of that type, or queues it. Options: `maxTurns`, `graceTurns`, `foreground`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_spawn(
    supervisor: Option<&Supervisor>,
    agent_type: Name,
    task: Text,
    options: Text,
    agent: Option<&mut *mut Agent>,
) -> Status {
    give(agent, || {
        let (kind, task, options) = (agent_type.read("agent_type")?, task.read("task")?, options.options("options")?);
        Agent::ask(&*handle(supervisor)?, json!({"type": "spawn", "agent": kind, "task": task, "options": options}))
    })
}

/// A handle to an agent that has not been evicted.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_agent(
    supervisor: Option<&Supervisor>,
    id: Text,
    agent: Option<&mut *mut Agent>,
) -> Status {
    make(agent, || Agent::ask(&*handle(supervisor)?, json!({"type": "get_agent", "id": id.read("id")?})))
}

/// The records of all agents that have not been evicted, as an array, oldest first.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_records(
    supervisor: Option<&Supervisor>,
    records: Option<&mut *mut Data>,
) -> Status {
    make(records, || handle(supervisor)?.call(json!({"type": "get_records"})).map(Data::from))
}

/// Calls `listener` with `{type, record}` for every change of every agent, in order.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_subscribe(
    supervisor: Option<&Supervisor>,
    listener: ListenerFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Option<&mut u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let operation = |callback| json!({"type": "subscribe", "callback": callback});
        handle(supervisor)?.add(Code::listener(listener)?, data, operation).map(|number| set(subscription, number))
    })
}

/// Ends a listener. Twice is fine.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_unsubscribe(supervisor: Option<&Supervisor>, subscription: u64) -> Status {
    guard(|| handle(supervisor)?.unsubscribe(subscription))
}

/// As midrun_session_set_wake.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_set_wake(
    supervisor: Option<&Supervisor>,
    wake: WakeFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| handle(supervisor).map(|handle| handle.owner.host.set_wake(wake.map(|wake| (wake, data)))))
}

/// As midrun_session_dispatch.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_dispatch(supervisor: Option<&Supervisor>) -> Status {
    guard(|| handle(supervisor)?.owner.host.dispatch())
}

/// Stops every agent and closes their sessions. The future gives `{unfinished}`: the ids of those whose
/// `session_shutdown` handlers ran out of time.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_close(supervisor: Option<&Supervisor>, future: Option<&mut *mut Future>) -> Status {
    give(future, || Future::start(&*handle(supervisor)?, json!({"type": "close"})))
}

/// As midrun_session_free, for the supervisor's callbacks and those of all its children.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_supervisor_free(supervisor: *mut Supervisor) {
    // SAFETY: the caller passes NULL or a supervisor that it owns, which `make` boxed.
    unsafe { free_opened(supervisor, |supervisor| &supervisor.handle) }
}
