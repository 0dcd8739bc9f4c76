//! Keeps this process's calls on one session in the order in which they were made, whether or not each was awaited.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Lanes(Arc<Shared>);

#[derive(Default)]
struct Shared {
    lanes: Mutex<HashMap<Arc<str>, Lane>>,
    emptied: Notify,
}

/// How many of a session's turns are open, and the end of the last.
type Lane = (usize, oneshot::Receiver<()>);

/// The next call goes when this is passed or dropped, so it must be waited for first.
pub(super) struct Turn {
    shared: Arc<Shared>,
    id: Arc<str>,
    before: Option<oneshot::Receiver<()>>,
    after: Option<oneshot::Sender<()>>,
    timeout: Duration,
    deadline: Instant,
}

impl Lanes {
    pub fn join(&self, id: &Arc<str>, timeout: Duration) -> Turn {
        let (after, end) = oneshot::channel();
        let mut lanes = self.0.lanes.lock();
        let (count, before) = lanes.remove(id).unzip();
        lanes.insert(id.clone(), (count.unwrap_or(0) + 1, end));
        Turn {
            shared: self.0.clone(),
            id: id.clone(),
            before,
            after: Some(after),
            timeout,
            deadline: Instant::now() + timeout,
        }
    }

    pub async fn emptied(&self) {
        loop {
            let emptied = self.0.emptied.notified();
            if self.0.lanes.lock().is_empty() {
                return;
            }
            emptied.await;
        }
    }
}

impl Turn {
    /// Gives the call's deadline. Time behind calls that got through is not counted.
    pub async fn wait(&mut self) -> Instant {
        if let Some(before) = self.before.take()
            && before.await.is_ok()
        {
            self.deadline = Instant::now() + self.timeout;
        }
        self.deadline
    }

    /// The call has got through.
    pub fn pass(&mut self) {
        if let Some(after) = self.end() {
            let _ = after.send(());
        }
    }

    fn end(&mut self) -> Option<oneshot::Sender<()>> {
        let after = self.after.take()?;
        let mut lanes = self.shared.lanes.lock();
        match lanes.get_mut(&self.id) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(lanes.remove(&self.id)),
        }
        if lanes.is_empty() {
            self.shared.emptied.notify_waiters();
        }
        Some(after)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.end();
    }
}
