//! Giving a session listeners, tools, handlers, commands and a model.

use std::ffi::c_void;

use serde_json::{Value, json};

use super::session::{Session, call, handle};
use crate::engine::function::{Code, DestroyFn, ListenerFn, RunFn, UserData};
use crate::status::{Status, guard, invalid, set};
use crate::text::{Name, Text};

/// The loop waits for this listener before each step.
pub const MIDRUN_SUBSCRIBE_WAIT: u32 = 1;

/// The listener first gets a `snapshot` event.
pub const MIDRUN_SUBSCRIBE_SNAPSHOT: u32 = 2;

/// Calls `listener` with every event, in order. `flags` is 0 or MIDRUN_SUBSCRIBE_ flags.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_subscribe(
    session: Option<&Session>,
    flags: u32,
    listener: ListenerFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Option<&mut u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        if flags & !(MIDRUN_SUBSCRIBE_WAIT | MIDRUN_SUBSCRIBE_SNAPSHOT) != 0 {
            return Err(invalid(format!("unknown flags in {flags:#x}")));
        }
        let (wait, snapshot) = (flags & MIDRUN_SUBSCRIBE_WAIT != 0, flags & MIDRUN_SUBSCRIBE_SNAPSHOT != 0);
        let operation =
            |callback| json!({"type": "subscribe", "callback": callback, "wait": wait, "snapshot": snapshot});
        handle(session)?.add(Code::listener(listener)?, data, operation).map(|number| set(subscription, number))
    })
}

/// Offers a tool from the next request on. `tool` is `{name, description?, parameters?, sequential?}`.
/// The input of `run` is the arguments, which have passed the schema.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_add_tool(
    session: Option<&Session>,
    tool: Text,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let mut operation = json!({"type": "add_tool", "tool": tool.options("tool")?});
        let with_callback = |callback: u64| {
            operation["tool"]["callback"] = callback.into();
            operation
        };
        handle(session)?.add(Code::run(run)?, data, with_callback).map(drop)
    })
}

/// Adds a handler for a hook such as "tool_call" (docs/extending.md). It answers with midrun_call_return_json.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_on(
    session: Option<&Session>,
    hook: Name,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Option<&mut u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let hook = hook.read("hook")?;
        let operation = |callback| json!({"type": "on", "hook": hook, "callback": callback});
        handle(session)?.add(Code::run(run)?, data, operation).map(|number| set(subscription, number))
    })
}

/// `/name args` then runs at once, on the sender's thread, with the string `args` as its input.
/// `description` is optional.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_register_command(
    session: Option<&Session>,
    name: Name,
    description: Text,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
    subscription: Option<&mut u64>,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let (name, description) = (name.read("name")?, description.optional("description")?);
        let operation =
            |number| json!({"type": "register_command", "name": name, "description": description, "callback": number});
        handle(session)?.add(Code::run(run)?, data, operation).map(|number| set(subscription, number))
    })
}

/// Ends a listener, handler or command. Twice is fine.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_unsubscribe(session: Option<&Session>, subscription: u64) -> Status {
    guard(|| handle(session)?.unsubscribe(subscription))
}

/// Changes the model from the next request on. `model` is the JSON of that option, so a name is in quotes.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_model(session: Option<&Session>, model: Text) -> Status {
    guard(|| call(session, json!({"type": "use_model", "model": model.json("model")?})).map(drop))
}

/// Makes a function the model. It gets the request and sends deltas with midrun_call_update.
/// Options: `id`, `contextWindow`, `maxTokens`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_model_function(
    session: Option<&Session>,
    options: Text,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
) -> Status {
    let data = UserData::new(user_data, destroy);
    guard(|| {
        let mut model = Value::from(options.options("options")?);
        let operation = |callback: u64| {
            model["callback"] = callback.into();
            json!({"type": "use_model", "model": model})
        };
        handle(session)?.add(Code::run(run)?, data, operation).map(drop)
    })
}

/// `level` is one of those of the option `thinkingLevel`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_session_set_thinking_level(session: Option<&Session>, level: Name) -> Status {
    guard(|| call(session, json!({"type": "set_thinking_level", "level": level.read("level")?})).map(drop))
}
