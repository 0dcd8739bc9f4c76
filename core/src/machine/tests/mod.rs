//! Drives the machine through random interleavings of callers, a driver, a failing store and crashes.

mod audit;
mod driver;

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use self::audit::Audit;
use self::driver::Driver;
use super::{AbortMode, CompactionOptions, Machine, Policy, Route};
use crate::store::{Change, Store};
use crate::vocabulary::{Disposition, Error, ErrorCode, Input, Limits, Notice, QueueMode, QueueName, Result};

const SEEDS: u64 = 300;
const STEPS: usize = 500;

#[derive(Clone, Default)]
struct Disk(Arc<Mutex<(Vec<Change>, bool)>>);

impl Disk {
    fn changes(&self) -> Vec<Change> {
        self.0.lock().0.clone()
    }

    fn set_full(&self, full: bool) {
        self.0.lock().1 = full;
    }
}

impl Store for Disk {
    fn write(&mut self, change: &Change) -> Result<()> {
        let (changes, full) = &mut *self.0.lock();
        if *full {
            return Err(Error::new(ErrorCode::Store, "the disk is full"));
        }
        changes.push(change.clone());
        Ok(())
    }

    fn sync_job(&mut self) -> Option<Box<dyn FnOnce() -> Result<()> + Send>> {
        Some(Box::new(|| Ok(())))
    }

    fn path(&self) -> &Path {
        Path::new("memory")
    }

    fn successor(&self, _: &str) -> Result<Box<dyn Store>> {
        Ok(Box::new(Self::default()))
    }
}

struct World {
    rng: Rng,
    disk: Disk,
    machine: Machine,
    driver: Driver,
    audit: Audit,
    sent: usize,
}

fn open(disk: &Disk) -> Machine {
    let policy = Policy {
        limits: Limits { queue_messages: 6, ..Limits::default() },
        compaction: CompactionOptions { keep_recent_tokens: Some(4), ..CompactionOptions::default() },
        ..Policy::default()
    };
    Machine { watched: true, ..Machine::new(policy, Some(Box::new(disk.clone())), disk.changes()) }
}

impl World {
    fn new(seed: u64) -> Self {
        let disk = Disk::default();
        Self {
            rng: Rng::with_seed(seed),
            machine: open(&disk),
            disk,
            driver: Driver::default(),
            audit: Audit::default(),
            sent: 0,
        }
    }

    fn queue(&mut self) -> QueueName {
        if self.rng.bool() { QueueName::Steering } else { QueueName::FollowUp }
    }

    /// A recent id, whether or not it is still queued.
    fn old_id(&mut self) -> String {
        format!("m{}", self.sent.saturating_sub(self.rng.usize(..4)))
    }

    /// A message's text is its id, perhaps with marks of editing.
    fn send(&mut self, id: String, route: Route) {
        if let Ok(admitted) = self.machine.admit(Input::from(&id).with_id(&id), &route) {
            self.audit.accepted(id, admitted.disposition);
        }
    }

    fn act(&mut self) {
        let (queue, id) = (self.queue(), self.old_id());
        match self.rng.usize(..100) {
            0..55 => self.driver.step(&mut self.machine, &mut self.rng, false),
            roll @ 55..73 => {
                self.sent += 1;
                let when_busy = Some(queue).filter(|_| roll > 56);
                self.send(
                    format!("m{}", self.sent),
                    if roll < 65 { Route::Prompt { when_busy, output: None } } else { Route::Queue(queue) },
                );
            }
            73..75 => self.send(id, Route::Prompt { when_busy: Some(queue), output: None }),
            75..77 => self
                .machine
                .clear_queue()
                .into_iter()
                .flat_map(|cleared| [cleared.steering, cleared.follow_up].concat())
                .for_each(|text| self.audit.handed_back(&text)),
            77..79 => self.machine.withdraw(&id).into_iter().for_each(|input| self.audit.handed_back(&input.text)),
            79..81 => drop(self.machine.edit(&id, &format!("{id} edited"))),
            81..83 => drop(self.machine.move_queued(&id, queue, Some(self.rng.usize(..3)))),
            83..85 => {
                drop(self.machine.set_mode(queue, if self.rng.bool() { QueueMode::All } else { QueueMode::OneAtATime }))
            }
            85..89 => drop(self.machine.abort(if self.rng.bool() { AbortMode::Keep } else { AbortMode::Continue })),
            89 => self.machine.abort_retry(),
            90 => drop(self.machine.resume()),
            91 => drop(self.machine.compact(None)),
            92 => drop(self.machine.notify(Notice { text: "notice".into(), trigger_turn: true, ..Notice::default() })),
            93 => self.disk.set_full(true),
            94..99 => self.disk.set_full(false),
            _ => {
                (self.machine, self.driver) = (open(&self.disk), Driver::default());
                self.audit.crashed();
            }
        }
        self.audit.check(&mut self.machine, &self.disk.changes());
    }

    fn settle(&mut self) {
        for _ in 0..10_000 {
            self.driver.step(&mut self.machine, &mut self.rng, true);
            self.audit.check(&mut self.machine, &self.disk.changes());
            if !self.machine.is_busy() {
                return;
            }
        }
        panic!("the session never settles");
    }
}

#[test]
fn an_accepted_message_is_delivered_or_handed_back_or_queued_exactly_once() {
    let mut totals = [0; 2];
    for seed in 0..SEEDS {
        let played = std::panic::catch_unwind(|| {
            let mut world = World::new(seed);
            (0..STEPS).for_each(|_| world.act());
            world.disk.set_full(false);
            world.settle();
            world.send("last".into(), Route::Prompt { when_busy: None, output: None });
            assert_eq!(world.audit.first_answer("last"), Some(Disposition::Started));
            world.settle();
            assert_eq!(world.machine.ledger.queues.len(), 0, "a calm run strands nothing");
            world.audit.totals()
        });
        let [delivered, handed_back] = played.unwrap_or_else(|_| panic!("seed {seed} broke the promise"));
        totals = [totals[0] + delivered, totals[1] + handed_back];
    }
    assert!(totals.iter().all(|&total| total > 1000), "both fates are well exercised: {totals:?}");
}
