//! What a host may ask of each kind of target. "→ wait" marks those that may give a ticket in place of the value.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::functions::{HostFunction, caller_origin};
use super::item::Item;
use super::link::Link;
use super::objects::Object;
use super::options::{HostOutput, HostTool, read};
use super::{Bridge, Called, ROOT};
use crate::model::ScriptedModel;
use crate::outbox::Lane;
use crate::protocol::{Command, Reply, UserInput, read_tagged};
use crate::session::{EventStream, Hook, PromptOptions, Run, Session};
use crate::supervisor::{Agent, SpawnOptions, Supervisor};
use crate::vocabulary::{Error, ErrorCode, Input, Notice, Result, json, size};

const READ_BYTES: usize = 256 * 1024;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum OnRoot {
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

/// Any other type is read as a protocol [`Command`], and gives that command's data.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum OnSession {
    /// `prompt()`. → `{disposition}` and always a ticket, which ends with the outcome.
    Run {
        input: UserInput,
        output: Option<HostOutput>,
    },
    /// As `run`.
    Resume {},
    /// → wait.
    Settled {},
    /// → wait: `{unfinishedHandlers}`.
    Close {},
    /// → wait: the response, also for a refusal.
    Request {
        command: Value,
    },
    /// A listener with `wait` gets each event as a request, and the others as `events` items.
    Subscribe {
        callback: u64,
        wait: Option<bool>,
        snapshot: Option<bool>,
    },
    On {
        hook: Hook,
        callback: u64,
    },
    /// The function's input is the text after the name.
    RegisterCommand {
        name: String,
        description: Option<String>,
        callback: u64,
    },
    AddTool {
        tool: HostTool,
    },
    /// → the notice's id.
    SendMessage(Notice),
    /// → the model's description.
    UseModel {
        model: Value,
    },
    GetUsage {},
    /// → the target of an event stream.
    Events {},
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum OnSupervisor {
    /// → `{target, id}`.
    Spawn {
        agent: String,
        task: String,
        options: Option<SpawnOptions>,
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

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum OnAgent {
    Steer {
        message: String,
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

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum OnScript {
    GetRequests {},
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum OnEvents {
    /// → some events, or null at the end. After an empty list, a `readable` item says when to read again.
    Read {},
}

impl Bridge {
    pub(super) fn operate(&self, target: u64, operation: Value) -> Result<Called> {
        let reply = match (target != ROOT).then(|| self.objects.get(target)).transpose()? {
            None => self.on_root(read_tagged(operation)?)?,
            Some(Object::Session(session) | Object::Child(session)) => return self.on_session(&session, operation),
            Some(Object::Supervisor(supervisor)) => self.on_supervisor(&supervisor, read_tagged(operation)?)?,
            Some(Object::Agent(agent)) => on_agent(&agent, read_tagged(operation)?)?,
            Some(Object::Script(script)) => {
                read_tagged(operation).map(|OnScript::GetRequests {}| Reply::now(script.requests()))?
            }
            Some(Object::Events(events)) => {
                read_tagged(operation).and_then(|OnEvents::Read {}| self.read(target, &events))?
            }
        };
        Ok(self.called(reply))
    }

    fn called(&self, reply: Reply) -> Called {
        match reply {
            Reply::Now(value) => Called { value, ticket: None },
            Reply::Later(result) => Called { value: Value::Null, ticket: Some(self.link.wait(result, None)) },
        }
    }

    fn on_root(&self, operation: OnRoot) -> Result<Reply> {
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

    fn on_session(&self, session: &Session, operation: Value) -> Result<Called> {
        // The name alone decides, so that a large message is not copied to be tried twice.
        let probe = read_tagged::<OnSession>(json!({"type": operation["type"]}));
        if probe.is_err_and(|error| error.code == ErrorCode::UnknownCommand) {
            return Ok(self.called(read_tagged::<Command>(operation)?.execute(session)?));
        }
        let keep = |callback, subscription| {
            self.link.keep_subscription(callback, subscription);
            Reply::now(())
        };
        Ok(self.called(match read_tagged(operation)? {
            OnSession::Run { input, output } => {
                let output = output.map(|output| self.output(output)).transpose()?;
                let options = PromptOptions { streaming_behavior: input.streaming_behavior, output };
                return self
                    .follow(session.prompt_with(Input { origin: caller_origin(), ..input.into_input() }, options));
            }
            OnSession::Resume {} => return self.follow(session.resume()),
            // A ticket also when idle, so that the end comes after the events that are still in the outbox.
            OnSession::Settled {} => {
                session.check_may_wait()?;
                Reply::Later(session.settled().map_ok(json::to_value).boxed())
            }
            OnSession::Close {} => Reply::after(session.close().map(Ok))?,
            OnSession::Request { command } => Reply::after(session.request(command).map(Ok))?,
            OnSession::Subscribe { callback, wait: Some(true), snapshot } => {
                keep(callback, session.subscribe_awaited(self.function(callback), snapshot == Some(true))?)
            }
            OnSession::Subscribe { callback, snapshot, .. } => {
                let tap = HostFunction::new(&self.link, callback).tap();
                keep(callback, session.add_tap(tap, snapshot == Some(true), Arc::default())?)
            }
            OnSession::On { hook, callback } => keep(callback, session.on(hook, self.function(callback))?),
            OnSession::RegisterCommand { name, description, callback } => {
                keep(callback, session.add_command(&name, description.as_deref(), self.function(callback))?)
            }
            OnSession::AddTool { tool } => session.add_tool(self.tool(tool)?).map(Reply::now)?,
            OnSession::SendMessage(notice) => Reply::now(session.send_message(notice)?),
            OnSession::UseModel { model } => Reply::now(session.set_model(self.model(model)?)?),
            OnSession::GetUsage {} => Reply::now(session.usage()),
            OnSession::Events {} => {
                Reply::now(self.objects.add(Object::Events(Arc::new(Mutex::new(session.events()?)))))
            }
        }))
    }

    fn follow(&self, run: Run) -> Result<Called> {
        let (value, canceller) = (json!({"disposition": run.disposition()?}), run.canceller());
        Ok(Called {
            value,
            ticket: Some(self.link.wait(run.into_future().map_ok(json::to_value).boxed(), Some(canceller))),
        })
    }

    fn on_supervisor(&self, supervisor: &Supervisor, operation: OnSupervisor) -> Result<Reply> {
        let handle = |agent: Agent| {
            Reply::Now(json!({"id": agent.id(), "target": self.objects.add(Object::Agent(Arc::new(agent)))}))
        };
        Ok(match operation {
            OnSupervisor::Spawn { agent, task, options } => {
                handle(supervisor.spawn_with(&agent, task, options.unwrap_or_default())?)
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

    fn read(&self, target: u64, events: &Mutex<EventStream>) -> Result<Reply> {
        struct Readable(Arc<Link>, u64);
        impl Wake for Readable {
            fn wake(self: Arc<Self>) {
                self.0.post(Item::Readable { target: self.1 });
                self.0.outbox.flush();
            }
        }

        let waker = Waker::from(Arc::new(Readable(self.link.clone(), target)));
        let (mut events, mut batch, mut bytes) = (events.lock(), Vec::new(), 0);
        while bytes < READ_BYTES {
            match events.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(event)) => batch.push(event.inspect(|event| bytes += size::event_bytes(event))?),
                Poll::Ready(None) if batch.is_empty() => return Ok(Reply::now(())),
                _ => break,
            }
        }
        Ok(Reply::now(batch))
    }
}

fn on_agent(agent: &Agent, operation: OnAgent) -> Result<Reply> {
    match operation {
        OnAgent::Steer { message } => agent.steer(message).map(Reply::now),
        OnAgent::Abort {} => {
            agent.abort();
            Ok(Reply::now(()))
        }
        OnAgent::Resume { message, foreground } => agent.resume_with(message, foreground == Some(true)).map(Reply::now),
        OnAgent::GetRecord {} => Ok(Reply::now(agent.record())),
        OnAgent::Result {} => Reply::after(agent.result()),
    }
}
