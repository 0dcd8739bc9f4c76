//! Keeps a `toolCallId` unique over a session's life, its branches and its descendants.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// Clones share the set. It holds hashes, which are small; a collision only costs a needless renaming.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CallIds(Arc<Mutex<HashSet<u64>>>);

impl CallIds {
    /// False if the id was already there.
    pub fn insert(&self, id: &str) -> bool {
        // FNV-1a, because a checkpoint needs the same hash in every release.
        let hash = id
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        self.set().insert(hash)
    }

    /// `id` if it is new, or else one that is.
    pub fn claim(&self, mut id: String, rng: &mut Rng) -> String {
        while id.is_empty() || !self.insert(&id) {
            id = made_up_id(rng);
        }
        id
    }

    pub(super) fn include(&self, other: &Self) {
        self.set().extend(other.set().iter());
    }

    fn set(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Nine letters and digits suit every provider.
pub(crate) fn made_up_id(rng: &mut Rng) -> String {
    std::iter::repeat_with(|| rng.alphanumeric()).take(9).collect()
}
