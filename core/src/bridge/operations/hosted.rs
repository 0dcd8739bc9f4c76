//! The operations on a session that pass a host's function or name its objects. All others are an [`Operation`].

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::bridge::functions::{HostFunction, caller_origin};
use crate::bridge::models::RequestHandler;
use crate::bridge::objects::Object;
use crate::bridge::{Bridge, HostOutput, HostTool};
use crate::protocol::{Operation, Reply, UserInput};
use crate::session::{Hook, PromptOptions, Session};
use crate::vocabulary::{Input, Result, json};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(tag = "type")]
pub enum OnSession {
    /// [`Operation::Run`], with an `output` that may have a function.
    Run {
        input: UserInput,
        output: Option<HostOutput>,
    },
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
    /// → the model's description.
    UseModel {
        model: Value,
    },
    /// → the target of the new session, which shares this one's functions and so its bridge.
    #[serde(rename_all = "camelCase")]
    ForkSession {
        message_id: Option<String>,
        /// Those that differ from this session's.
        options: Value,
    },
    /// → the target of an event stream, for [`Bridge::read`].
    Events {
        snapshot: Option<bool>,
    },
}

impl Bridge {
    pub(super) fn execute(&self, session: &Session, operation: Operation) -> Result<Reply> {
        operation.execute(&session.with_origin(caller_origin()))
    }

    pub(super) fn on_session(&self, session: &Session, operation: OnSession) -> Result<Reply> {
        let keep = |callback, subscription| {
            self.link.keep_subscription(callback, subscription);
            Reply::now(())
        };
        Ok(match operation {
            OnSession::Run { input, output } => {
                let output = output.map(|output| self.output(output)).transpose()?;
                let options = PromptOptions { streaming_behavior: input.when_busy()?, output };
                Reply::run(session.prompt_with(Input { origin: caller_origin(), ..input.into_input() }, options))?
            }
            OnSession::Close {} if session.is_closing() || session.is_waiting_for_caller() => {
                Reply::after(session.close().map(Ok))?
            }
            // A wait even if it takes no time, so that its end comes after the events that are still on their way.
            OnSession::Close {} => Reply::Later(session.close().map(json::to_value).map(Ok).boxed()),
            OnSession::Request { command } => {
                Reply::after(session.with_origin(caller_origin()).request(command).map(Ok))?
            }
            OnSession::Subscribe { callback, wait: Some(true), snapshot } => {
                keep(callback, session.subscribe_awaited(self.function(callback), snapshot == Some(true))?)
            }
            OnSession::Subscribe { callback, snapshot, .. } => {
                let subscriber = HostFunction::new(&self.link, callback).subscriber();
                keep(callback, session.add_subscriber(subscriber, snapshot == Some(true), Arc::default())?)
            }
            OnSession::On { hook: Hook::BeforeRequest, callback } => {
                let handler =
                    RequestHandler { function: HostFunction::new(&self.link, callback), link: self.link.clone() };
                keep(callback, session.on(Hook::BeforeRequest, Arc::new(handler))?)
            }
            OnSession::On { hook, callback } => keep(callback, session.on(hook, self.function(callback))?),
            OnSession::RegisterCommand { name, description, callback } => {
                keep(callback, session.add_command(&name, description.as_deref(), self.function(callback))?)
            }
            OnSession::AddTool { tool } => session.add_tool(self.tool(tool)?).map(Reply::now)?,
            OnSession::UseModel { model } => Reply::now(session.set_model(self.model(model)?)?),
            OnSession::ForkSession { message_id, options } => {
                let fork = session.fork_with(message_id.as_deref(), self.fork_options(options)?)?;
                Reply::now(self.adopt(Object::Session(fork)))
            }
            OnSession::Events { snapshot } => {
                let events = session.stream_events(snapshot == Some(true))?;
                Reply::now(self.objects.add(Object::Events(Arc::new(Mutex::new(events.boxed())))))
            }
        })
    }
}
