//! Memory for a text that a host is about to convert, while its event loop waits.

use std::mem::MaybeUninit;
use std::thread;

const PAGE_BYTES: usize = 4096;
/// Touching less than this is quicker than starting a thread.
const SHARE_BYTES: usize = 2 << 20;
const MOST_SHARES: usize = 4;

/// Empty, with room for the UTF-8 of that many UTF-16 units and a NUL. What stays untouched costs nothing.
///
/// The first touch of new memory takes several times as long as a copy, so for a huge text the cores share it.
pub fn room_for_text(units: usize) -> Vec<u8> {
    let mut room = Vec::with_capacity(3 * units + 1);
    if units >= 2 * SHARE_BYTES {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let share = units.div_ceil(cores.min(MOST_SHARES)).max(SHARE_BYTES);
        let mut shares = room.spare_capacity_mut()[..units].chunks_mut(share);
        thread::scope(|scope| {
            let own = shares.next();
            // A share that gets no thread is touched by the conversion.
            shares.for_each(|share| drop(thread::Builder::new().spawn_scoped(scope, || touch(share))));
            own.map(touch)
        });
    }
    room
}

fn touch(memory: &mut [MaybeUninit<u8>]) {
    memory.iter_mut().step_by(PAGE_BYTES).for_each(|byte| *byte = MaybeUninit::new(0));
}
