//! Which background agents may run. Agents are named by their numbers.

use std::collections::{HashMap, HashSet, VecDeque};

pub(super) struct Slots {
    capacity: usize,
    holders: HashSet<u64>,
    waiting: VecDeque<u64>,
    /// Each agent that waits for a queued one, with that one.
    offers: Vec<(u64, u64)>,
    /// An agent that waits lends its place to one that it waits for, so it cannot starve it. Lender to borrower.
    loans: HashMap<u64, u64>,
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, holders: HashSet::new(), waiting: VecDeque::new(), offers: Vec::new(), loans: HashMap::new() }
    }

    pub fn enqueue(&mut self, agent: u64) {
        self.waiting.push_back(agent);
    }

    pub fn offer(&mut self, lender: u64, borrower: u64) {
        if !self.offers.contains(&(lender, borrower)) {
            self.offers.push((lender, borrower));
        }
    }

    /// Forgets an agent that has ended, whatever it held or waited for.
    pub fn release(&mut self, agent: u64) {
        if !self.holders.remove(&agent) {
            self.waiting.retain(|&other| other != agent);
        }
        self.loans.retain(|&lender, &mut borrower| lender != agent && borrower != agent);
        self.offers.retain(|&(lender, borrower)| lender != agent && borrower != agent);
    }

    /// The next agent that may start.
    pub fn admit(&mut self) -> Option<u64> {
        let agent = if self.holders.len() < self.capacity {
            self.waiting.pop_front().inspect(|&agent| _ = self.holders.insert(agent))?
        } else {
            let &(lender, borrower) = self.offers.iter().find(|(lender, _)| !self.loans.contains_key(lender))?;
            self.loans.insert(lender, borrower);
            self.waiting.retain(|&other| other != borrower);
            borrower
        };
        self.offers.retain(|&(_, borrower)| borrower != agent);
        Some(agent)
    }
}
