//! Tables whose entries last only as long as something else does.

use std::collections::HashMap;
use std::hash::Hash;

/// Makes room for one more entry. A full table first drops those that are dead.
pub(crate) fn make_room<K: Eq + Hash, V>(table: &mut HashMap<K, V>, is_alive: impl Fn(&V) -> bool) {
    if table.len() == table.capacity() {
        table.retain(|_, value| is_alive(value));
        // Without room for as many again, a nearly full table would be swept for each new entry.
        table.reserve(table.len());
    }
}
