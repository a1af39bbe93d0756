//! All that one key holds, and what time and bans do to it.

use std::collections::BTreeMap;

use super::Judged;
use super::credit::Credit;
use super::meter::Meter;
use super::names::Names;
use crate::call::{Kind, Rule, Shape};
use support::SECOND;

/// What a call was charged on one meter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bill {
    pub cost: u64,
    /// The part of the cost that the meter holds. Credit paid the rest, or `RL.RESET` forgave it.
    pub units: u64,
    pub used_credit: bool,
    /// The call's turn, and when the units count from. A shadow's may count from later.
    pub turn: u64,
    pub date: u64,
    /// The meter's count of charges after this one.
    pub number: u64,
    /// When a `LEAKY` queue was to be empty after this charge.
    pub queue_ends: u64,
    /// A shadow limit would have refused the call, so nothing was charged.
    pub was_refused: bool,
}

/// An id has one for each call that charged it on meters of its own.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub id: u64,
    pub turn: u64,
    pub lapses: u64,
    pub is_settled: bool,
    pub bills: BTreeMap<Shape, Bill>,
}

impl Receipt {
    /// The stored form has whole seconds.
    pub fn keep_until(&mut self, time: u64) {
        self.lapses = self.lapses.max(time.next_multiple_of(SECOND));
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Ban {
    pub ends: u64,
    /// The bans that `ESCALATE` remembers, and for how long after the last one ends.
    pub count: u32,
    pub memory: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub meters: BTreeMap<Shape, Meter>,
    pub receipts: Vec<Receipt>,
    /// When each id's lease lapses.
    pub leases: BTreeMap<u64, u64>,
    pub ban: Ban,
    pub names: Names,
    pub credit: Credit,
}

impl Account {
    pub fn catch_up(&mut self, now: u64) {
        self.receipts.retain(|receipt| now < receipt.lapses);
        self.leases.retain(|_, lapses| now < *lapses);
        self.names.0.retain(|assignment| assignment.ends.is_none_or(|end| now < end));

        self.credit.draws.retain(|draw| match draw.id {
            Some(id) => self.receipts.iter().any(|own| (own.id, own.turn) == (id, draw.turn)),
            None => now < draw.turn,
        });
        self.credit.catch_up(now);
        if self.ban.ends + self.ban.memory <= now {
            self.ban = Ban::default();
        }
    }

    /// A copy of the rule's meter. It counts for later calls only once it is stored.
    pub fn meter(&self, rule: Rule, now: u64) -> Judged<Meter> {
        self.meters.get(&rule.shape()).unwrap_or(&Meter::new(rule)).under(rule, now)
    }

    pub fn store(&mut self, meter: &Meter) {
        self.meters.insert(meter.rule().shape(), meter.clone());
    }

    /// The receipts of an id, as one.
    pub fn receipt(&self, id: Option<u64>) -> Option<Receipt> {
        let own = self.receipts.iter().filter(|receipt| Some(receipt.id) == id).cloned();
        own.reduce(|mut all, next| {
            all.bills.extend(next.bills);
            Receipt { turn: all.turn.max(next.turn), lapses: all.lapses.max(next.lapses), ..all }
        })
    }

    pub fn receipts_of(&mut self, id: u64) -> impl Iterator<Item = &mut Receipt> {
        self.receipts.iter_mut().filter(move |receipt| receipt.id == id)
    }

    pub fn is_banned(&self, now: u64) -> bool {
        now < self.ban.ends
    }

    /// The turns still to come lose their receipts, leases and credit. Their tickets stay.
    pub fn ban_until(&mut self, end: u64, now: u64) {
        self.ban.ends = self.ban.ends.max(end);
        for receipt in self.receipts.iter().filter(|receipt| now < receipt.turn) {
            self.leases.remove(&receipt.id);
        }
        self.credit.give_back(|draw| now < draw.turn, u64::MAX, now);
        self.receipts.retain(|receipt| receipt.turn <= now);
    }

    /// Starts the longest of the bans that the refusing limits ask for.
    pub fn punish(&mut self, bans: &[(u64, Option<u64>)], now: u64) {
        let doublings = self.ban.count.min(40);
        let lengths = bans.iter().map(|&(length, longest)| {
            longest.map_or(length, |longest| length.saturating_mul(1 << doublings).min(longest))
        });
        let Some(length) = lengths.max() else { return };
        if let Some(longest) = bans.iter().filter_map(|(_, longest)| *longest).max() {
            (self.ban.count, self.ban.memory) = (self.ban.count + 1, longest.max(self.ban.memory));
        }
        self.ban_until(now + length, now);
    }

    /// When a place is free among `limit`.
    pub fn free_place(&self, limit: u64, now: u64) -> u64 {
        let live = |time| self.leases.values().filter(|lapses| time < **lapses).count() as u64;
        super::first(now, |time| live(time) < limit)
    }

    /// Takes or renews the lease of an id that has a receipt.
    pub fn lease(&mut self, id: u64, lapses: u64) {
        self.receipts_of(id).for_each(|receipt| receipt.keep_until(lapses));
        self.leases.insert(id, lapses);
    }

    pub fn reset(&mut self, now: u64) -> Judged<bool> {
        let mut had_usage = self.ban.count > 0;
        (self.ban.count, self.ban.memory) = (0, 0);
        for meter in self.meters.values_mut() {
            let mut emptied = meter.under(meter.rule(), now)?;
            if emptied.reset(now)? {
                (*meter, had_usage) = (emptied, true);
            }
        }
        // Tickets stay. A `LEAKY` queue has none, since it takes its units at once.
        for ((kind, ..), bill) in self.receipts.iter_mut().flat_map(|receipt| &mut receipt.bills) {
            if bill.date <= now || *kind == Kind::Leaky {
                bill.units = 0;
            }
        }
        Ok(had_usage)
    }

    /// When everything has lapsed, which is `now` if it has. `None` if something never does.
    pub fn lapses(&self, now: u64) -> Option<u64> {
        let kept = (self.names.0.iter().map(|assignment| assignment.ends))
            .chain(self.credit.grants.iter().map(|grant| grant.forgotten()))
            .collect::<Option<Vec<_>>>()?;
        (self.meters.values().map(|meter| meter.lapses(now)))
            .chain(self.receipts.iter().map(|receipt| receipt.lapses))
            .chain([self.ban.ends + self.ban.memory, now])
            .chain(kept)
            .max()
    }
}
