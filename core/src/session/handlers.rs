//! Registers handlers and commands.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::Value;

use super::hooks::*;
use super::{Session, Subscription};
use crate::callback::{self, Callback, Context};
use crate::resources::CommandInfo;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Immutable, so that it can be walked with no lock held.
#[derive(Default)]
pub(super) struct Handlers(Vec<Arc<Handler>>);

pub(super) struct Handler {
    role: Role,
    pub callback: Arc<dyn Callback>,
    /// For `session_start`, which is told once for each conversation.
    pub started: AtomicBool,
}

#[derive(Clone)]
enum Role {
    Hook(Hook),
    Command { name: String, description: Option<String> },
}

impl Handlers {
    pub fn entries(&self, hook: Hook) -> impl Iterator<Item = &Arc<Handler>> {
        self.0.iter().filter(move |handler| matches!(handler.role, Role::Hook(own) if own == hook))
    }

    pub fn of(&self, hook: Hook) -> Vec<Arc<dyn Callback>> {
        self.entries(hook).map(|handler| handler.callback.clone()).collect()
    }

    /// The same handlers, for a conversation that has not started.
    pub fn for_fork(&self) -> Arc<Self> {
        let fresh = |handler: &Arc<Handler>| {
            Arc::new(Handler { role: handler.role.clone(), callback: handler.callback.clone(), started: false.into() })
        };
        Arc::new(Self(self.0.iter().map(fresh).collect()))
    }

    pub fn command(&self, wanted: &str) -> Option<Arc<dyn Callback>> {
        let named = |handler: &&Arc<Handler>| matches!(&handler.role, Role::Command { name, .. } if name == wanted);
        self.0.iter().find(named).map(|handler| handler.callback.clone())
    }
}

/// Defines a method that registers an async handler of one hook.
macro_rules! async_hook {
    ($(#[$doc:meta])* $method:ident, $hook:ident, $event:ty, $answer:ty) => {
        $(#[$doc])*
        pub fn $method<E: Display, F: Future<Output = Result<$answer, E>> + Send + 'static>(
            &self,
            handler: impl Fn($event, Context) -> F + Send + Sync + 'static,
        ) -> Result<Subscription> {
            self.on(Hook::$hook, callback::from_async(handler))
        }
    };
}

impl Session {
    /// Sees each text before it is admitted, on the caller's thread.
    pub fn on_input<E: Display>(
        &self,
        handler: impl Fn(InputEvent) -> Result<InputAction, E> + Send + Sync + 'static,
    ) -> Result<Subscription> {
        self.on(Hook::Input, callback::from_sync(handler))
    }

    async_hook! {
        /// May block a call, or defer it until it is approved. An error blocks it too. It covers the descendants' calls.
        on_tool_call, ToolCall, ToolCallEvent, ToolCallVerdict
    }
    async_hook! {
        /// May replace a tool's result. An error becomes the result.
        on_tool_result, ToolResult, ToolResultEvent, ToolResultPatch
    }
    async_hook! {
        /// May change the system prompt, the tools, the model and more, for one request. An error fails the run.
        on_before_request, BeforeRequest, BeforeRequestEvent, BeforeRequestAnswer
    }
    async_hook! {
        /// May choose the messages that the model sees in one request. An error fails the run.
        on_context, Context, ContextEvent, ContextAnswer
    }
    async_hook! {
        /// Runs after each turn that neither failed nor was aborted.
        on_turn_end, TurnEnd, BoundaryEvent, BoundaryAnswer
    }
    async_hook! {
        /// Runs after each run that neither failed nor was aborted.
        on_before_settle, AgentBeforeSettle, BoundaryEvent, BoundaryAnswer
    }
    async_hook! {
        /// Runs once, before the conversation's next run or its shutdown.
        on_session_start, SessionStart, Value, ()
    }
    async_hook! {
        /// Runs at `close`, which waits 3 s at most.
        on_session_shutdown, SessionShutdown, Value, ()
    }

    /// `/name args` then runs `handler` with `args`, at once and on the caller's thread.
    pub fn register_command<E: Display>(
        &self,
        name: &str,
        description: Option<&str>,
        handler: impl Fn(String) -> Result<(), E> + Send + Sync + 'static,
    ) -> Result<Subscription> {
        self.add_command(name, description, callback::from_sync(handler))
    }

    /// The registered commands, the templates and the skills.
    pub fn commands(&self) -> Vec<CommandInfo> {
        let handlers = self.handlers();
        let registered = handlers.0.iter().filter_map(|handler| match &handler.role {
            Role::Command { name, description } => Some(CommandInfo::extension(name, description.as_deref())),
            Role::Hook(_) => None,
        });
        registered.chain(self.0.resources.commands()).collect()
    }

    pub(crate) fn on(&self, hook: Hook, callback: Arc<dyn Callback>) -> Result<Subscription> {
        self.register(Role::Hook(hook), callback)
    }

    pub(crate) fn add_command(
        &self,
        name: &str,
        description: Option<&str>,
        run: Arc<dyn Callback>,
    ) -> Result<Subscription> {
        let name = name.strip_prefix('/').unwrap_or(name);
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(Error::new(ErrorCode::InvalidOptions, format!("a command's name is one word, not {name:?}")));
        }
        self.register(Role::Command { name: name.into(), description: description.map(Into::into) }, run)
    }

    pub(super) fn handlers(&self) -> Arc<Handlers> {
        self.read(|state| state.handlers.clone())
    }

    fn register(&self, role: Role, callback: Arc<dyn Callback>) -> Result<Subscription> {
        let handler = Arc::new(Handler { role, callback, started: false.into() });
        self.step(|state| {
            state.machine.check_open()?;
            if let Role::Command { name, .. } = &handler.role
                && state.handlers.command(name).is_some()
            {
                return Err(Error::new(
                    ErrorCode::InvalidOptions,
                    format!("the command /{name} is already registered"),
                ));
            }
            state.handlers = Arc::new(Handlers(state.handlers.0.iter().chain([&handler]).cloned().collect()));
            Ok(())
        })?;
        let handler = Arc::downgrade(&handler);
        Ok(Subscription::new(self, move |session| {
            let Some(handler) = handler.upgrade() else { return };
            session.step(|state| {
                let others = state.handlers.0.iter().filter(|other| !Arc::ptr_eq(other, &handler));
                state.handlers = Arc::new(Handlers(others.cloned().collect()));
            });
        }))
    }
}
