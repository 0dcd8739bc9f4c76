//! Sends letters: at once within this process, and to others many in one statement.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::letter::Letter;
use super::location::{Location, Mailbox};
use super::numbers::{Address, EVERY_WORKER};
use crate::runtime;

const RETRY_DELAY: Duration = Duration::from_millis(200);
/// By then whoever waited for a letter has looked for itself.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Post {
    pub address: Address,
    location: Arc<dyn Location>,
    mailbox: Weak<dyn Mailbox>,
    outgoing: Mutex<Outgoing>,
    emptied: Notify,
}

#[derive(Default)]
struct Outgoing {
    letters: Vec<(Address, Letter)>,
    sending: bool,
}

impl Post {
    pub fn new(address: Address, location: Arc<dyn Location>, mailbox: Weak<dyn Mailbox>) -> Arc<Self> {
        Arc::new(Self { address, location, mailbox, outgoing: Mutex::default(), emptied: Notify::new() })
    }

    /// Call it with no lock held.
    pub fn send(self: &Arc<Self>, to: Address, letter: Letter) {
        let deliver_here = |letter| self.mailbox.upgrade().map_or((), |mailbox| mailbox.deliver(letter));
        if to == self.address {
            return deliver_here(letter);
        }
        if to == EVERY_WORKER {
            deliver_here(letter.clone());
        }
        let mut outgoing = self.outgoing.lock();
        outgoing.letters.push((to, letter));
        if !std::mem::replace(&mut outgoing.sending, true) {
            runtime::spawn(self.clone().carry());
        }
    }

    /// Resolves when there is nothing left to send.
    pub async fn emptied(&self) {
        loop {
            let emptied = self.emptied.notified();
            if !self.outgoing.lock().sending {
                return;
            }
            emptied.await;
        }
    }

    async fn carry(self: Arc<Self>) {
        while let Some(letters) = self.take() {
            let start = Instant::now();
            while self.location.post(&letters).await.is_err() && start.elapsed() < PATIENCE {
                runtime::sleep(RETRY_DELAY).await;
            }
        }
        self.emptied.notify_waiters();
    }

    fn take(&self) -> Option<Vec<(Address, Letter)>> {
        let mut outgoing = self.outgoing.lock();
        outgoing.sending = !outgoing.letters.is_empty();
        outgoing.sending.then(|| std::mem::take(&mut outgoing.letters))
    }
}
