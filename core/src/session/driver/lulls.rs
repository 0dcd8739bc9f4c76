//! When the driver wakes the listeners: once for all the events that are at hand.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::runtime;
use crate::session::Session;

/// In a burst, listeners are woken after this many events at the latest.
const BATCH_EVENTS: usize = 512;
/// Events that come closer together than this were read together.
const PAUSE: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(super) struct Lulls {
    last_news: Option<Instant>,
    /// Whether that was one event, after a pause.
    was_lone: bool,
}

impl Lulls {
    /// The driver has to wait. It must be on a thread of the runtime.
    pub fn flush(&mut self, session: &Session) {
        let unflushed = session.0.unflushed.load(Ordering::Relaxed);
        if unflushed == 0 {
            return;
        }
        if unflushed >= BATCH_EVENTS || runtime::is_batching() || self.trickles(unflushed, Instant::now()) {
            session.flush();
        } else if !session.0.awaits_lull.swap(true, Ordering::AcqRel) {
            flush_at_lull(session, unflushed);
        }
    }

    /// Whether events come one by one, so that looking for more would only cost a system call.
    fn trickles(&mut self, unflushed: usize, now: Instant) -> bool {
        let has_paused = self.last_news.replace(now).is_some_and(|last| now - last > PAUSE);
        std::mem::replace(&mut self.was_lone, has_paused && unflushed == 1) && self.was_lone
    }
}

/// Flushes when the thread's other tasks have run and brought no more.
fn flush_at_lull(session: &Session, mut seen: usize) {
    let session = session.downgrade();
    tokio::spawn(async move {
        loop {
            tokio::task::yield_now().await;
            let Some(session) = session.upgrade() else { return };
            let unflushed = session.0.unflushed.load(Ordering::Relaxed);
            if unflushed <= std::mem::replace(&mut seen, unflushed) {
                session.0.awaits_lull.swap(false, Ordering::AcqRel);
                return session.flush();
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_events_in_a_row_are_a_trickle() {
        let (mut lulls, start) = (Lulls::default(), Instant::now());
        let news = [(0, 1), (1000, 1), (2000, 1), (3000, 1), (3010, 1), (4000, 1), (5000, 2), (6000, 1), (7000, 1)];
        let trickles = news.map(|(micros, events)| lulls.trickles(events, start + Duration::from_micros(micros)));
        assert_eq!(trickles, [false, false, true, true, false, false, false, false, true]);
    }
}
