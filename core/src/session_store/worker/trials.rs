//! Finds the session that keeps killing its workers.
//!
//! All sessions of a dead worker look alike. So those that have seen two deaths go on one at a time, and each is
//! charged with a strike before it does. The charge is dropped when the next one starts or when its work gets on, so a
//! death leaves a strike on the last one only. Several strikes take deaths with no other suspect running.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::journal::Journal;
use crate::runtime;
use crate::session_store::location::Suspicion;
use crate::vocabulary::{Error, ErrorCode};

const SUSPECT_CRASHES: i32 = 2;
const GUILTY_STRIKES: i32 = 3;
/// From here on, getting on between the deaths is no defence.
const HOPELESS_CRASHES: i32 = 10;
/// How long those with strikes have to come forward, and go first.
const HEAD_START: Duration = Duration::from_millis(150);
/// The time that all waiting suspects share. It doubles with each death, to catch one that is slow to kill.
const TRIAL_TIME: Duration = Duration::from_secs(2);
const MAX_DOUBLINGS: i32 = 4;
/// One that has run for this long is no longer a suspect.
const PROBATION: Duration = Duration::from_secs(600);
/// Those that come within this time of a verdict died beside the guilty one.
const ACQUITTAL_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Trials {
    turn: Arc<tokio::sync::Mutex<()>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: u32,
    /// The suspects that are running, each with the strikes that it came with. Only the last is charged.
    running: Vec<(Weak<Journal>, i32)>,
    last_verdict: Option<Instant>,
}

/// A suspect's turn.
pub(super) struct Trial {
    trials: Arc<Trials>,
    journal: Weak<Journal>,
    time: Duration,
    _turn: OwnedMutexGuard<()>,
}

impl Trials {
    /// The error with which the session's work is to be settled, if it is guilty.
    pub fn verdict(&self, Suspicion { crashes, strikes }: Suspicion) -> Option<Error> {
        (strikes >= GUILTY_STRIKES).then(|| {
            self.state.lock().last_verdict = Some(Instant::now());
            let why =
                format!("this session's work was stopped, because {crashes} workers in a row died while they ran it");
            Error::new(ErrorCode::LimitExceeded, why)
        })
    }

    /// Waits until the session may go on. For a suspect, call [`Trial::watch`] once it has.
    pub async fn admit(self: &Arc<Self>, journal: &Arc<Journal>) -> Option<Trial> {
        let Suspicion { crashes, strikes } = journal.suspicion();
        if crashes < SUSPECT_CRASHES {
            return None;
        }
        self.state.lock().waiting += 1;
        runtime::sleep(HEAD_START / (strikes + 1).pow(2) as u32).await;
        let turn = self.turn.clone().lock_owned().await;
        let time = self.charge(journal)?;
        journal.durable().await;
        Some(Trial { trials: self.clone(), journal: Arc::downgrade(journal), time, _turn: turn })
    }

    /// Gives the length of its trial, or `None` if it needs none.
    fn charge(&self, journal: &Arc<Journal>) -> Option<Duration> {
        let Suspicion { crashes, strikes } = journal.suspicion();
        let mut state = self.state.lock();
        let sharing = if strikes > 0 { 1 } else { state.waiting };
        state.waiting -= 1;
        if state.last_verdict.is_some_and(|time| time.elapsed() < ACQUITTAL_TIME) && strikes == 0 {
            journal.suspect(|suspicion| *suspicion = Suspicion::default());
            return None;
        }
        if let Some((last, strikes)) = state.running.last().and_then(|(last, strikes)| Some((last.upgrade()?, strikes)))
        {
            last.suspect(|suspicion| suspicion.strikes = suspicion.strikes.min((strikes - 1).max(0)));
        }
        let charged = if state.running.is_empty() { strikes + 1 } else { strikes.max(1) };
        journal.suspect(|suspicion| suspicion.strikes = charged);
        state.running.push((Arc::downgrade(journal), strikes));
        Some(TRIAL_TIME * (1 << MAX_DOUBLINGS.min(crashes - SUSPECT_CRASHES)) / sharing)
    }
}

impl Trial {
    pub fn watch(self) {
        let Some(journal) = self.journal.upgrade() else { return };
        let is_hopeless = journal.suspicion().crashes >= HOPELESS_CRASHES;
        let mut cleared = journal.until(move |state| state.lost || state.has_progressed && !is_hopeless);
        let (trials, journal, time) = (self.trials.clone(), self.journal.clone(), self.time);
        runtime::spawn(async move {
            let is_cleared = tokio::time::timeout(time, &mut cleared).await.is_ok();
            drop(self);
            let has_lasted = !is_cleared && tokio::time::timeout(PROBATION, cleared).await.is_err();
            trials.state.lock().running.retain(|(other, _)| other.strong_count() > 0 && !other.ptr_eq(&journal));
            if let Some(journal) = journal.upgrade() {
                let crashes = if has_lasted { 0 } else { journal.suspicion().crashes };
                journal.suspect(|suspicion| *suspicion = Suspicion { crashes, strikes: 0 });
            }
        });
    }
}
