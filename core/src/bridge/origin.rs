//! A caller's context, which the host keeps under a number for as long as the core may hand it back.

use std::sync::Arc;

use serde_json::Value;

use super::link::HostLink;
use crate::vocabulary::Origin;

/// The host is told to release the context when this is dropped.
struct HostOrigin {
    link: Arc<HostLink>,
    number: u64,
}

/// Takes the key `origin` off an operation.
pub(super) fn take_from(operation: &mut Value, link: &Arc<HostLink>) -> Option<Origin> {
    let number = operation.as_object_mut()?.shift_remove("origin")?.as_u64()?;
    Some(Origin::new(HostOrigin { link: link.clone(), number }))
}

/// What the host of `link` calls that origin, if it is one of its own.
pub(super) fn number_of(origin: Option<&Origin>, link: &HostLink) -> Option<u64> {
    let origin: &HostOrigin = origin?.get()?;
    std::ptr::eq(&*origin.link, link).then_some(origin.number)
}

impl Drop for HostOrigin {
    fn drop(&mut self) {
        self.link.release(self.number);
    }
}
