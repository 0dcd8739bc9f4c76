//! Giving a session listeners, tools, handlers, commands and a model.

use std::ffi::c_void;

use midrun::bridge::OnSession;
use midrun::protocol::Operation;
use midrun::{ErrorCode, Hook, Result, json};
use serde_json::Value;

use super::callbacks::{Attached, Attachment, ListenerFn, RunFn};
use super::session::Session;
use crate::engine::call::Role;
use crate::engine::function::{DestroyFn, UserData};
use crate::pointer::{Borrowed, Out};
use crate::status::{Status, guard, invalid};
use crate::text::{Name, Text};

/// The loop waits for this listener before each step.
pub const MIDRUN_SUBSCRIBE_WAIT: u32 = 1;

/// The listener first gets a `snapshot` event.
pub const MIDRUN_SUBSCRIBE_SNAPSHOT: u32 = 2;

fn add_tool(session: Borrowed<Session>, tool: Text, attached: Attached) -> Result<()> {
    session.handle()?.pass(|offer| {
        let tool = offer.attach(attached, tool.options("tool")?.into())?;
        Ok(OnSession::AddTool { tool: json::convert(tool, ErrorCode::InvalidInput)? })
    })
}

fn set_model(session: Borrowed<Session>, model: Value, attached: Attached) -> Result<()> {
    session.handle()?.pass(|offer| Ok(OnSession::UseModel { model: offer.attach(attached, model)? }))
}

/// Calls `listener` with every event, in order. `flags` is 0 or MIDRUN_SUBSCRIBE_ flags.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_subscribe(
    session: Borrowed<Session>,
    flags: u32,
    listener: ListenerFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Out<u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        if flags & !(MIDRUN_SUBSCRIBE_WAIT | MIDRUN_SUBSCRIBE_SNAPSHOT) != 0 {
            return Err(invalid(format!("unknown flags in {flags:#x}")));
        }
        let (wait, snapshot) = (flags & MIDRUN_SUBSCRIBE_WAIT != 0, flags & MIDRUN_SUBSCRIBE_SNAPSHOT != 0);
        session.handle()?.pass(|offer| {
            let callback = offer.listener(wait, listener, data).inspect(|&number| subscription.set(number))?;
            Ok(OnSession::Subscribe { callback, wait: Some(wait), snapshot: Some(snapshot) })
        })
    })
}

/// Offers a tool from the next request on. `tool` is `{name, description?, parameters?, sequential?,
/// needsApproval?, external?, idempotent?, onSteer?}`. The input of `run` is the arguments, which have passed the
/// schema. An external tool needs no `run`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_add_tool(
    session: Borrowed<Session>,
    tool: Text,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let is_bare = run.is_none() && tool.options("tool")?.get("external") == Some(&Value::Bool(true));
        add_tool(session, tool, if is_bare { Attached::none() } else { Attached::whole(run, data) })
    })
}

/// As midrun_session_add_tool, with the tool's function attached at "" and another at "/needsApproval".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_session_add_tool_with(
    session: Borrowed<Session>,
    tool: Text,
    attachments: *const Attachment,
    count: usize,
) -> Status {
    // SAFETY: the caller passes `count` attachments.
    let attached = unsafe { Attached::new(attachments, count) };
    guard(|| add_tool(session, tool, attached))
}

/// Adds a handler for a hook such as "tool_call" (docs/extending.md). It answers with midrun_call_return_json.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_on(
    session: Borrowed<Session>,
    hook: Name,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Out<u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let hook = hook.parse("hook")?;
        let only_observes =
            matches!(hook, Hook::TurnEnd | Hook::AgentBeforeSettle | Hook::SessionStart | Hook::SessionShutdown);
        let role = if only_observes { Role::Plain } else { Role::Gate };
        session.handle()?.pass(|offer| {
            let callback = offer.function(role, run, data).inspect(|&number| subscription.set(number))?;
            Ok(OnSession::On { hook, callback })
        })
    })
}

/// `/name args` then runs at once, on the sender's thread, with the string `args` as its input.
/// `description` is optional.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_register_command(
    session: Borrowed<Session>,
    name: Name,
    description: Text,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Out<u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let (name, description) = (name.read("name")?.into(), description.optional_string("description")?);
        session.handle()?.pass(|offer| {
            let callback = offer.function(Role::Plain, run, data).inspect(|&number| subscription.set(number))?;
            Ok(OnSession::RegisterCommand { name, description, callback })
        })
    })
}

/// Ends a listener, handler or command. Twice is fine.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_unsubscribe(session: Borrowed<Session>, subscription: u64) -> Status {
    guard(|| session.handle()?.owner.unsubscribe(subscription))
}

/// Changes the model from the next request on. `model` is the JSON of that option, so a name is in quotes.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_model(session: Borrowed<Session>, model: Text) -> Status {
    guard(|| set_model(session, model.json("model")?, Attached::none()))
}

/// As midrun_session_set_model, with functions attached at "/apiKey" or "/headers".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn midrun_session_set_model_with(
    session: Borrowed<Session>,
    model: Text,
    attachments: *const Attachment,
    count: usize,
) -> Status {
    // SAFETY: the caller passes `count` attachments.
    let attached = unsafe { Attached::new(attachments, count) };
    guard(|| set_model(session, model.json("model")?, attached))
}

/// Makes a function the model. It gets the request and sends deltas with midrun_call_update.
/// Options: `id`, `contextWindow`, `maxTokens`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_model_function(
    session: Borrowed<Session>,
    options: Text,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| set_model(session, options.options("options")?.into(), Attached::whole(run, data)))
}

/// `level` is one of those of the option `thinkingLevel`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_thinking_level(session: Borrowed<Session>, level: Name) -> Status {
    guard(|| session.call(Operation::SetThinkingLevel { level: level.parse("level")? }).map(drop))
}
