//! Which agents may run. Agents are named by their numbers.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

/// Foreground agents are what a conversation is waiting for, so a small `maxConcurrent` does not hold them back.
const LEAST_FOREGROUND_SLOTS: usize = 64;

/// The agents that compete for the same slots.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Pool {
    Background,
    /// The foreground agents below one conversation or agent, so that one tenant's fan-out delays no other's.
    Foreground(u64),
}

pub(super) struct Slots {
    max_concurrent: usize,
    holders: HashMap<u64, Pool>,
    taken: HashMap<Pool, usize>,
    queued: HashMap<u64, Pool>,
    lines: HashMap<Pool, VecDeque<u64>>,
    /// Each agent that waits for another, with that one.
    offers: Vec<(u64, u64)>,
    /// An agent that waits lends its place to one that it waits for, so it cannot starve it. Lender to borrower.
    loans: HashMap<u64, u64>,
}

impl Slots {
    pub fn new(max_concurrent: usize) -> Self {
        Self {
            max_concurrent,
            holders: HashMap::new(),
            taken: HashMap::new(),
            queued: HashMap::new(),
            lines: HashMap::new(),
            offers: Vec::new(),
            loans: HashMap::new(),
        }
    }

    pub fn enqueue(&mut self, agent: u64, pool: Pool) {
        self.queued.insert(agent, pool);
        self.lines.entry(pool).or_default().push_back(agent);
    }

    pub fn offer(&mut self, lender: u64, borrower: u64) {
        if !self.offers.contains(&(lender, borrower)) {
            self.offers.push((lender, borrower));
        }
    }

    /// Takes back whatever an agent that has stopped running held, lent or borrowed.
    pub fn release(&mut self, agent: u64) {
        self.dequeue(agent);
        if let Some(Entry::Occupied(mut taken)) = self.holders.remove(&agent).map(|pool| self.taken.entry(pool)) {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
        self.loans.retain(|&lender, &mut borrower| lender != agent && borrower != agent);
        self.offers.retain(|&(lender, _)| lender != agent);
    }

    /// As [`Self::release`], for an agent that has ended, so that nobody waits for it any more.
    pub fn forget(&mut self, agent: u64) {
        self.release(agent);
        self.offers.retain(|&(_, borrower)| borrower != agent);
    }

    /// The next agent that may start.
    pub fn admit(&mut self) -> Option<u64> {
        let agent = if let Some((&pool, line)) = self.lines.iter().find(|(pool, _)| self.has_room(**pool)) {
            *self.taken.entry(pool).or_default() += 1;
            self.holders.insert(line[0], pool);
            line[0]
        } else {
            let is_open = |(lender, borrower): &&(u64, u64)| {
                !self.loans.contains_key(lender) && self.queued.contains_key(borrower)
            };
            let &(lender, borrower) = self.offers.iter().find(is_open)?;
            self.loans.insert(lender, borrower);
            borrower
        };
        self.dequeue(agent);
        Some(agent)
    }

    fn has_room(&self, pool: Pool) -> bool {
        let capacity = match pool {
            Pool::Background => self.max_concurrent,
            Pool::Foreground(_) => self.max_concurrent.max(LEAST_FOREGROUND_SLOTS),
        };
        self.taken.get(&pool).is_none_or(|&taken| taken < capacity)
    }

    fn dequeue(&mut self, agent: u64) {
        if let Some(Entry::Occupied(mut line)) = self.queued.remove(&agent).map(|pool| self.lines.entry(pool)) {
            if let Some(place) = line.get().iter().position(|&other| other == agent) {
                line.get_mut().remove(place);
            }
            if line.get().is_empty() {
                line.remove();
            }
        }
    }
}
