//! What opening a session and a supervisor have in common: options with functions in them, and an owner.

use std::ffi::c_void;
use std::sync::Arc;

use midrun::bridge::ROOT;
use midrun::{Error, ErrorCode, Result};
use serde_json::{Value, json};

use crate::engine::function::{Code, DestroyFn, RunFn, UserData};
use crate::engine::handle::Handle;
use crate::engine::host::Host;
use crate::engine::owner::{self, Owner};
use crate::engine::scope;
use crate::status::{Status, guard, invalid, required};
use crate::text::{Name, Text};
use crate::value::place;

/// A function for a place in the options, where JSON cannot put one.
#[repr(C)]
pub struct Attachment {
    /// A tool, such as "/agents/dba/tools/0"; a model, such as "/model"; or a setup, such as "/agents/dba/setup".
    pointer: Name,
    run: RunFn,
    user_data: *mut c_void,
    destroy: DestroyFn,
}

pub struct Attached(Result<Vec<(Name, RunFn, UserData)>>);

impl Attached {
    /// Takes over the `user_data` of each. `first` must be NULL or point at `count` attachments.
    pub unsafe fn new(first: *const Attachment, count: usize) -> Self {
        if first.is_null() {
            return Self(if count == 0 { Ok(Vec::new()) } else { Err(invalid("attachments is NULL")) });
        }
        // SAFETY: as this function asks of its caller.
        let attachments = unsafe { std::slice::from_raw_parts(first, count) };
        let take = |own: &Attachment| (own.pointer, own.run, UserData::new(own.user_data, own.destroy));
        Self(Ok(attachments.iter().map(take).collect()))
    }

    fn insert(self, owner: &Arc<Owner>, options: &mut Value) -> Result<()> {
        for (pointer, run, data) in self.0? {
            let (pointer, run) = (pointer.read("an attachment's pointer")?, required(run, "an attachment's run")?);
            let (code, slot) = match pointer.rsplit('/').next() {
                Some("setup") => (Code::Setup(run), pointer.to_owned()),
                _ => (Code::Run(run), format!("{pointer}/callback")),
            };
            let slot = place(options, &slot).map_err(|error| Error::new(ErrorCode::InvalidOptions, error.message))?;
            *slot = owner.register(code, data)?.into();
        }
        Ok(())
    }
}

/// Runs a root operation that opens something, with these options.
pub fn open(host: Arc<Host>, mut operation: Value, options: Text, attached: Attached) -> Result<Arc<Handle>> {
    let owner = Owner::new(host.clone());
    operation["options"] = options.options("options")?.into();
    let opened = attached.insert(&owner, &mut operation["options"]).and_then(|()| host.call(ROOT, operation));
    let handle = Handle::new(&owner, &opened.inspect_err(|_| host.remove_functions_of(&owner))?.value)?;
    host.add_owner();
    Ok(handle)
}

/// Frees what [`open`] made. `boxed` must be NULL or come from `Box::into_raw`, and not be freed yet.
pub unsafe fn free_opened<T: Send + 'static>(boxed: *mut T, handle_of: fn(&T) -> &Arc<Handle>) {
    // SAFETY: as this function asks of its caller. The box stays until the last callback that could use it has ended.
    let Some(handle) = unsafe { boxed.as_ref() }.map(|opened| handle_of(opened).clone()) else { return };
    guard(|| {
        if !handle.owner.begin_freeing() {
            return Ok(());
        }
        // SAFETY: only the first to free gets here.
        let boxed = unsafe { Box::from_raw(boxed) };
        scope::with_thread_locals(|| owner::free(handle, boxed))
    });
}

/// Lets the tests see that a panic stays inside the library.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub extern "C" fn midrun_test_panic(in_core: bool) -> Status {
    guard(|| {
        assert!(in_core, "the tests asked for a panic");
        Host::new().call(ROOT, json!({"type": "panic"})).map(drop)
    })
}
