//! The operations on a supervisor and on its agents.

use std::sync::Arc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::bridge::Bridge;
use crate::bridge::functions::{HostFunction, caller_origin};
use crate::bridge::objects::Object;
use crate::bridge::tools::HostOutput;
use crate::protocol::Reply;
use crate::supervisor::{Agent, SpawnOptions, Supervisor};
use crate::vocabulary::{CallAnswer, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(tag = "type")]
#[allow(clippy::large_enum_variant, reason = "an operation is read, performed and gone")]
pub enum OnSupervisor {
    /// → `{target, id}`.
    Spawn {
        agent: String,
        task: String,
        options: Option<SpawnOptions>,
        output: Option<HostOutput>,
    },
    /// → `{target, id}`.
    GetAgent {
        id: String,
    },
    GetRecords {},
    Subscribe {
        callback: u64,
    },
    /// → wait: `{unfinished}`.
    Close {},
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(tag = "type")]
pub enum OnAgent {
    Steer {
        message: String,
        now: Option<bool>,
    },
    /// → wait: the record, when the agent has ended or waits again.
    #[serde(rename_all = "camelCase")]
    ResolveCall {
        tool_call_id: String,
        answer: CallAnswer,
    },
    Abort {},
    Resume {
        message: String,
        foreground: Option<bool>,
    },
    GetRecord {},
    /// → wait: the record.
    Result {},
}

impl Bridge {
    pub(super) fn on_supervisor(&self, supervisor: &Supervisor, operation: OnSupervisor) -> Result<Reply> {
        let handle = |agent: Agent| {
            Reply::Now(json!({"id": agent.id(), "target": self.objects.add(Object::Agent(Arc::new(agent)))}))
        };
        Ok(match operation {
            OnSupervisor::Spawn { agent, task, options, output } => {
                let output = output.map(|output| self.output(output)).transpose()?;
                let options = SpawnOptions { output, origin: caller_origin(), ..options.unwrap_or_default() };
                handle(supervisor.spawn_with(&agent, task, options)?)
            }
            OnSupervisor::GetAgent { id } => handle(supervisor.agent(&id)?),
            OnSupervisor::GetRecords {} => Reply::now(supervisor.records()),
            OnSupervisor::Subscribe { callback } => {
                let watcher = HostFunction::new(&self.link, callback).watcher();
                self.link.keep_subscription(callback, supervisor.watch(watcher)?);
                Reply::now(())
            }
            OnSupervisor::Close {} => Reply::after(supervisor.close().map(Ok))?,
        })
    }
}

pub(super) fn on_agent(agent: &Agent, operation: OnAgent) -> Result<Reply> {
    let as_caller = || agent.with_origin(caller_origin());
    match operation {
        OnAgent::Steer { message, now: Some(true) } => as_caller().steer_now(message).map(Reply::now),
        OnAgent::Steer { message, .. } => as_caller().steer(message).map(Reply::now),
        OnAgent::ResolveCall { tool_call_id, answer } => {
            Reply::after(as_caller().resolve_call(&tool_call_id, answer)?.map(Ok))
        }
        OnAgent::Abort {} => {
            agent.abort();
            Ok(Reply::now(()))
        }
        OnAgent::Resume { message, foreground } => {
            as_caller().resume_with(message, foreground == Some(true)).map(Reply::now)
        }
        OnAgent::GetRecord {} => Ok(Reply::now(agent.record())),
        OnAgent::Result {} => Reply::after(as_caller().result()),
    }
}
