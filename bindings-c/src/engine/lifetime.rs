//! A group of C functions that end together, and what their end waits for.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Lifetime {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    counts: [usize; 3],
    /// No function starts any more, and none is added.
    silenced: bool,
}

#[derive(Clone, Copy)]
pub enum Count {
    Waits,
    Running,
    Undestroyed,
}

/// Counts until it is dropped.
pub struct Hold(Arc<Lifetime>, Count);

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.counts[self.1 as usize] -= 1;
        if state.counts[self.1 as usize] == 0 {
            self.0.emptied.notify_all();
        }
    }
}

impl Lifetime {
    pub fn hold(self: &Arc<Self>, count: Count) -> Hold {
        self.state.lock().counts[count as usize] += 1;
        Hold(self.clone(), count)
    }

    /// Counts as running, unless the functions have been silenced.
    pub fn enter(self: &Arc<Self>) -> Option<Hold> {
        let hold = self.hold(Count::Running);
        let silenced = self.state.lock().silenced;
        (!silenced).then_some(hold)
    }

    pub fn silence(&self) {
        self.state.lock().silenced = true;
    }

    pub fn wait_for(&self, count: Count) {
        self.emptied.wait_while(&mut self.state.lock(), |state| state.counts[count as usize] > 0);
    }
}
