//! A call from this same process, which reaches its session without being stored first.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::session_store::naming::Name;
use crate::session_store::numbers::Key;
use crate::session_store::request::Request;
use crate::vocabulary::{Error, Result};

/// If it is dropped before its answer, the caller sends the request the ordinary way, where its id finds what became of it.
pub(in crate::session_store) struct Offer {
    pub name: Arc<Name>,
    pub request: Arc<Request>,
    /// Whether the caller chose the request's id, which may then have been used before.
    pub may_repeat: bool,
    pub fate: Arc<Mutex<Fate>>,
    pub steps: mpsc::UnboundedSender<Step>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::session_store) enum Fate {
    #[default]
    Open,
    Taken(Key),
    Withdrawn,
}

pub(in crate::session_store) enum Step {
    /// It has taken effect, durably.
    Accepted,
    /// It has been performed, and its commit keeps failing.
    Stalled(Error),
    Ended(Result<Value>),
}

impl Offer {
    pub(super) fn take(&self, key: Key) -> bool {
        let mut fate = self.fate.lock();
        let is_open = *fate == Fate::Open;
        if is_open {
            *fate = Fate::Taken(key);
        }
        is_open
    }

    pub(super) fn tell(&self, step: Step) {
        let _ = self.steps.send(step);
    }
}

impl Fate {
    /// Gives the session's key if it is too late.
    pub fn withdraw(&mut self) -> Option<Key> {
        if let Self::Taken(key) = *self {
            return Some(key);
        }
        *self = Self::Withdrawn;
        None
    }
}
