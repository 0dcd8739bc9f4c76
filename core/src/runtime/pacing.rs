//! Under load, lets the wakes of many outboxes wait for one moment, since waking a host costs more than a delta does.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Runtime;

/// With the timer's rounding, a wake waits at most 5 ms.
const WINDOW: Duration = Duration::from_millis(4);
/// A process that asks for no more wakes than this in a window is quiet.
const QUIET_WAKES: usize = 8;

type Wake = Box<dyn FnOnce() + Send>;

static SHARED: Mutex<(Load, Vec<Wake>)> = Mutex::new((Load::NONE, Vec::new()));

struct Load {
    window_end: Option<Instant>,
    wakes: usize,
    /// Whether the window just before this one was past `QUIET_WAKES`.
    was_busy: bool,
}

impl Load {
    const NONE: Self = Self { window_end: None, wakes: 0, was_busy: false };

    /// Counts a wake. If it should wait, gives until when.
    fn count(&mut self, now: Instant) -> Option<Instant> {
        if self.window_end.is_none_or(|end| end <= now) {
            let was_busy = self.wakes > QUIET_WAKES && self.window_end.is_some_and(|end| now < end + WINDOW);
            *self = Self { window_end: Some(now + WINDOW), wakes: 0, was_busy };
        }
        self.wakes += 1;
        self.busy_until()
    }

    fn busy_until(&self) -> Option<Instant> {
        self.window_end.filter(|_| self.was_busy || self.wakes > QUIET_WAKES)
    }
}

/// A wake that cannot wait is load all the same.
pub(crate) fn count_wake() {
    SHARED.lock().0.count(Instant::now());
}

pub(super) fn postpone(timers: &Runtime, wake: impl FnOnce() + Send + 'static) -> bool {
    let (load, waiting) = &mut *SHARED.lock();
    let Some(until) = load.count(Instant::now()) else { return false };
    if waiting.is_empty() {
        timers.spawn(async move {
            tokio::time::sleep_until(until.into()).await;
            release_early();
        });
    }
    waiting.push(Box::new(wake));
    true
}

/// Runs the wakes that wait. If the process is under load, gives until when the next ones would.
pub(super) fn release_early() -> Option<Instant> {
    let (until, due) = {
        let (load, waiting) = &mut *SHARED.lock();
        (load.busy_until(), std::mem::take(waiting))
    };
    due.into_iter().for_each(|wake| wake());
    until
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long each of the wakes at those microseconds waits.
    fn waits(times: impl Iterator<Item = u64>) -> Vec<Duration> {
        let (start, mut load) = (Instant::now(), Load::NONE);
        let times = times.map(|micros| start + Duration::from_micros(micros));
        times.map(|now| load.count(now).map_or(Duration::ZERO, |until| until - now)).collect()
    }

    #[test]
    fn a_quiet_process_never_waits() {
        assert!(waits((0..1000).map(|count| count * 1000)).iter().all(Duration::is_zero));
    }

    #[test]
    fn under_load_a_wake_waits_a_window_at_most_and_afterwards_not_at_all() {
        let waits = waits((0..1000).map(|count| count * 100).chain([120_000]));
        assert!(waits[QUIET_WAKES..1000].iter().all(|wait| !wait.is_zero() && *wait <= WINDOW));
        assert!(waits[1000].is_zero());
    }
}
