//! The numbers by which the processes of one store name things to each other.

/// Tells a session from an earlier one that had its id.
pub(super) type Key = i64;
/// Stands for one claim of a session.
pub(super) type Token = i64;
/// Stands for one open store.
pub(super) type Address = i64;
pub(super) type StreamId = i64;

pub(super) const EVERY_WORKER: Address = 0;

/// A positive number that no other process will pick.
pub(super) fn random() -> i64 {
    (uuid::Uuid::new_v4().as_u64_pair().1 >> 1 | 1) as i64
}
