//! The functions that C passes, and how each is offered to the core.

use std::ffi::c_void;

use midrun::Result;
use serde_json::Value;

use crate::engine::call::{Call, Role, answering};
use crate::engine::function::{Code, DestroyFn, UserData};
use crate::engine::owner::Offer;
use crate::status::{Status, invalid, invalid_options, required};
use crate::text::{Name, Text};
use crate::value::{Data, place};

/// Gets one event.
pub type ListenerFn = Option<extern "C" fn(user_data: *mut c_void, event: &Data)>;

/// A tool, handler, command, model or setup function. It answers through `call`; if it just returns, with nothing.
pub type RunFn = Option<extern "C" fn(user_data: *mut c_void, input: &Data, call: &Call)>;

/// Gets what midrun_future_wait would give. After a failure, midrun_error_message has the reason.
pub type DoneFn = Option<extern "C" fn(user_data: *mut c_void, status: Status, value: Option<&Data>)>;

/// A function for a place in the options, where JSON cannot put one.
#[repr(C)]
pub struct Attachment {
    /// Such as "/tools/0", "/tools/0/needsApproval", "/model", "/model/apiKey" or "/agents/dba/setup" (docs/c.md).
    pointer: Name,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
}

/// The attachments of one call, each with its pointer.
pub struct Attached(Result<Vec<(Result<String>, RunFn, UserData)>>);

impl Offer {
    pub fn function(&mut self, role: Role, run: RunFn, data: UserData) -> Result<u64> {
        let run = required(run, "run")?;
        let code = answering(&self.owner, role, move |data, call| run(data, &call.0.input, call));
        self.add(self.owner.functions.clone(), code, data)
    }

    pub fn listener(&mut self, is_awaited: bool, listener: ListenerFn, data: UserData) -> Result<u64> {
        let listener = required(listener, "listener")?;
        let awaited = || answering(&self.owner, Role::Plain, move |data, call| listener(data, &call.0.input));
        let code = if is_awaited { awaited() } else { Code::Listener(listener) };
        self.add(self.owner.listeners.clone(), code, data)
    }

    pub fn options(&mut self, options: Text, attached: Attached) -> Result<Value> {
        self.attach(attached, options.options("options")?.into())
    }

    /// Puts the number of each function at its place.
    pub fn attach(&mut self, attached: Attached, mut options: Value) -> Result<Value> {
        check_no_numbers(&options)?;
        for (pointer, run, data) in attached.0? {
            let pointer = pointer?;
            let (role, slot) = match pointer.rsplit('/').next() {
                Some("setup") => (Role::Setup, pointer.clone()),
                Some("needsApproval") => (Role::Gate, pointer.clone()),
                _ => (Role::Plain, format!("{pointer}/callback")),
            };
            let slot = place(&mut options, &slot).ok().filter(|slot| slot.is_null());
            let taken =
                || invalid_options(format!("the pointer \"{pointer:.200}\" leads nowhere, or to a place in use"));
            *slot.ok_or_else(taken)? = self.function(role, run, data)?.into();
        }
        Ok(options)
    }
}

impl Attached {
    /// Takes over the `user_data` of each. `first` must be NULL or point at `count` attachments.
    pub unsafe fn new(first: *const Attachment, count: usize) -> Self {
        if first.is_null() {
            return Self(if count == 0 { Ok(Vec::new()) } else { Err(invalid("attachments is NULL")) });
        }
        // SAFETY: as this function asks of its caller. All is copied, since a destructor may free the array.
        let attachments = unsafe { std::slice::from_raw_parts(first, count) };
        let take = |own: &Attachment| {
            let pointer = own.pointer.read("an attachment's pointer").map(Into::into);
            (pointer, own.run, UserData::new(own.user_data, own.destroy))
        };
        Self(Ok(attachments.iter().map(take).collect()))
    }

    pub fn none() -> Self {
        Self(Ok(Vec::new()))
    }

    /// One function, for the whole of the options.
    pub fn whole(run: RunFn, data: UserData) -> Self {
        Self(Ok(vec![(Ok(String::new()), run, data)]))
    }
}

/// The bridge names functions and objects by number. Written by hand, such a key would reach somebody else's.
fn check_no_numbers(options: &Value) -> Result<()> {
    options.as_array().into_iter().flatten().try_for_each(check_no_numbers)?;
    for (key, value) in options.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("callback" | "definition" | "script" | "setup" | "needsApproval", Value::Number(_))
            | ("prepare" | "judgesArguments", Value::Bool(_)) => {
                return Err(invalid_options(format!("`{key}` cannot be {value}; pass a function as an attachment")));
            }
            ("agents", Value::Object(kinds)) => kinds.values().try_for_each(check_no_numbers)?,
            ("tools" | "model" | "fallbackModels" | "apiKey" | "headers", _) => check_no_numbers(value)?,
            _ => {}
        }
    }
    Ok(())
}
