//! What opening and freeing have in common for all that owns callbacks.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use midrun::Result;
use midrun::bridge::Call;

use crate::engine::freeing;
use crate::engine::host::Host;
use crate::engine::owner::{Handle, Offer, Owner};
use crate::scope;
use crate::status::guard;

/// Asks `target` to open something. `operation` offers the functions that it is to own.
pub fn open<C: Into<Call>>(
    host: Arc<Host>,
    target: u64,
    operation: impl FnOnce(&mut Offer) -> Result<C>,
) -> Result<Arc<Handle>> {
    let owner = Owner::new(host);
    let handle = Handle::new(&owner, &owner.pass(target, operation)?)?;
    owner.host.owners.fetch_add(1, Ordering::AcqRel);
    Ok(handle)
}

/// Frees what [`open`] made. `boxed` must be NULL or come from `Box::into_raw`, and its callbacks must not have ended.
pub unsafe fn free_opened<T: Send + 'static>(boxed: *mut T, handle_of: fn(&T) -> &Arc<Handle>, close: fn() -> Call) {
    // SAFETY: as this function asks of its caller. The box stays until the last callback that could use it has ended.
    let Some(handle) = unsafe { boxed.as_ref() }.map(|opened| handle_of(opened).clone()) else { return };
    guard(|| {
        // A callback that is still running may ask again.
        if handle.owner.is_freed.swap(true, Ordering::AcqRel) {
            return Ok(());
        }
        // SAFETY: only the first to free gets here.
        handle.owner.remains.lock().push(unsafe { Box::from_raw(boxed) });
        scope::with_thread_locals(|| freeing::free(handle, close))
    });
}
