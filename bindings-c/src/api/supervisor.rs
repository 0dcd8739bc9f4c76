//! A supervisor of child agents.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::bridge::{OnRoot, OnSupervisor, ROOT};
use midrun::{ErrorCode, Result, json};

use super::agent::Agent;
use super::callbacks::{Attached, Attachment, ListenerFn};
use super::future::Future;
use super::open::{free_opened, open};
use crate::engine::function::{DestroyFn, UserData};
use crate::engine::host::{Host, WakeFn};
use crate::engine::owner::Handle;
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, give, guard, make, required};
use crate::text::{Name, Text};
use crate::value::Data;

/// Runs child agents, and holds them to their limits.
#[derive(Clone)]
pub struct Supervisor {
    handle: Arc<Handle>,
}

impl Borrowed<Supervisor> {
    pub fn handle(self) -> Result<Arc<Handle>> {
        Ok(required(self.cloned(), "supervisor")?.handle)
    }
}

/// Opens a supervisor. `options` is a JSON object (docs/supervisor.md), whose tools, model functions and setup
/// functions come as attachments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_supervisor_new(
    options: Text,
    attachments: *const Attachment,
    count: usize,
    supervisor: Out<*mut Supervisor>,
) -> Status {
    // SAFETY: the caller passes `count` attachments.
    let attached = unsafe { Attached::new(attachments, count) };
    make(supervisor, || {
        let handle =
            open(Host::new(), ROOT, |offer| Ok(OnRoot::OpenSupervisor { options: offer.options(options, attached)? }))?;
        Ok(Supervisor { handle })
    })
}

/// Starts an agent of that type, or queues it. Options: `maxTurns`, `graceTurns`, `foreground`, `output`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_spawn(
    supervisor: Borrowed<Supervisor>,
    agent_type: Name,
    task: Text,
    options: Text,
    agent: Out<*mut Agent>,
) -> Status {
    give(agent, || {
        let (agent, task) = (agent_type.read("agent_type")?.into(), task.string("task")?);
        let mut options = options.options("options")?;
        let output = json::convert(options.shift_remove("output").into(), ErrorCode::InvalidInput)?;
        let options = json::convert(options.into(), ErrorCode::InvalidInput)?;
        Agent::ask(&*supervisor.handle()?, OnSupervisor::Spawn { agent, task, options, output })
    })
}

/// A handle to an agent that has not been evicted.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_agent(
    supervisor: Borrowed<Supervisor>,
    id: Text,
    agent: Out<*mut Agent>,
) -> Status {
    make(agent, || Agent::ask(&*supervisor.handle()?, OnSupervisor::GetAgent { id: id.string("id")? }))
}

/// The records of all agents that have not been evicted, as an array, oldest first.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_records(supervisor: Borrowed<Supervisor>, records: Out<*mut Data>) -> Status {
    make(records, || supervisor.handle()?.call(OnSupervisor::GetRecords {}).map(Data::from))
}

/// Calls `listener` with `{type, record}` for every change of every agent, in order.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_subscribe(
    supervisor: Borrowed<Supervisor>,
    listener: ListenerFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Out<u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        supervisor.handle()?.pass(|offer| {
            let callback = offer.listener(false, listener, data).inspect(|&number| subscription.set(number))?;
            Ok(OnSupervisor::Subscribe { callback })
        })
    })
}

/// Ends a listener. Twice is fine.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_unsubscribe(supervisor: Borrowed<Supervisor>, subscription: u64) -> Status {
    guard(|| supervisor.handle()?.owner.unsubscribe(subscription))
}

/// As midrun_session_set_wake.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_set_wake(
    supervisor: Borrowed<Supervisor>,
    wake: WakeFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| supervisor.handle().map(|handle| handle.owner.host.set_wake(wake, data)))
}

/// As midrun_session_dispatch.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_dispatch(supervisor: Borrowed<Supervisor>) -> Status {
    guard(|| supervisor.handle()?.owner.host.dispatch())
}

/// Stops every agent and closes their sessions. The future gives `{unfinished}`: the ids of those whose
/// `session_shutdown` handlers ran out of time.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_supervisor_close(supervisor: Borrowed<Supervisor>, future: Out<*mut Future>) -> Status {
    give(future, || Future::start(&*supervisor.handle()?, OnSupervisor::Close {}))
}

/// As midrun_session_free, for the supervisor's callbacks and those of all its children.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_supervisor_free(supervisor: *mut Supervisor) {
    // SAFETY: the caller passes NULL or a supervisor that it owns, which `make` boxed.
    unsafe { free_opened(supervisor, |supervisor| &supervisor.handle, || OnSupervisor::Close {}.into()) }
}
