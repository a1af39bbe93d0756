//! Which receipt a full key drops for a new one.
//!
//! Each has a *rank*, and the lowest goes first: one that is settled or has lapsed; then the others,
//! by when they lapse; then those with a ticket. One with a lease never goes.
//!
//! Ranking 10,000 receipts takes as long as twenty calls. So the key remembers the rank up to which
//! they are *spare*, and usually finds one among its oldest. Those that it passes over become the
//! newest, so a long job is looked at only once in a round.

use super::receipt::{self, LAPSE, TURN};
use super::{Id, Receipt, Receipts};
use crate::account::leases::Leases;

/// How many of the oldest are tried before all are ranked.
const NEAR: usize = 256;

const HAS_TICKET: u64 = 1 << 36;
const HAS_LEASE: u64 = u64::MAX;

impl Receipts<'_> {
    /// Stores `new` in place of another, and says whether that one was live and unsettled.
    pub(super) fn displace(&mut self, new: &Receipt, leases: Option<&Leases>) -> bool {
        let is_spare = |row: &usize| {
            let lapse = self.table.get(*row, LAPSE);
            self.rank(lapse, 0) <= self.spare
                && self.rank(lapse, self.table.get(*row, TURN)) <= self.spare
                && !leases.is_some_and(|leases| leases.is_held_by(Id(self.table.get(*row, 0))))
        };
        let (row, starts_many) = match (0..NEAR).find(is_spare) {
            Some(row) => (row, true),
            None => self.rank_all(leases),
        };
        let is_early = self.rank(self.table.get(row, LAPSE), 0) > 0;
        // Moving on to a stray one would put the young receipts behind it next in line.
        if starts_many && self.table.rotate(row) {
            self.table.drop_before(1);
            self.table.push(new.to_row());
        } else {
            self.table.set(row, new.to_row());
        }
        is_early
    }

    /// Finds the first of the lowest rank, says whether many are like it, and notes which are spare.
    #[cold]
    fn rank_all(&mut self, leases: Option<&Leases>) -> (usize, bool) {
        let mut ranks = self.table.column(LAPSE);
        let is_done = |lapse: &u64| self.rank(*lapse, 0) == 0;
        if let Some(row) = ranks.iter().position(is_done) {
            // If it is the last such, the next call takes the oldest that lapses as soon as those do.
            let done = ranks.iter().filter(|lapse| is_done(lapse)).count();
            let soonest = ranks.iter().filter(|lapse| !is_done(lapse)).min().filter(|_| done == 1);
            self.spare = soonest.map_or(0, |lapse| self.as_soon_as(self.rank(*lapse, 0)));
            return (row, done > NEAR);
        }
        ranks
            .iter_mut()
            .zip(self.table.column(TURN))
            .for_each(|(rank, turn)| *rank = self.rank(*rank, turn));
        for id in leases.into_iter().flat_map(Leases::holders) {
            self.table.find(id.0).into_iter().for_each(|row| ranks[row] = HAS_LEASE);
        }
        let row = (0..ranks.len()).min_by_key(|row| ranks[*row]).unwrap_or(0);
        self.spare = self.as_soon_as(ranks[row].min(2 * HAS_TICKET));
        (row, ranks.iter().filter(|rank| **rank <= self.spare).count() > NEAR)
    }

    /// Keeps `spare` no higher than `new` calls for.
    pub(super) fn note_rank(&mut self, new: &Receipt) {
        let rank = self.rank(new.lapse_field(), new.turn.micros());
        self.spare = self.spare.min(self.as_soon_as(rank));
    }

    /// Of a receipt with these two fields, and no lease.
    fn rank(&self, lapse: u64, turn: u64) -> u64 {
        match receipt::lapse(lapse) {
            at if at <= self.at || lapse & 1 == 1 => 0,
            at if turn > self.at.micros() => at.seconds() + HAS_TICKET,
            at => at.seconds(),
        }
    }

    /// The highest rank that lapses about as soon as `rank`: within an eighth more, and 15 seconds.
    fn as_soon_as(&self, rank: u64) -> u64 {
        rank + rank.saturating_sub(self.at.seconds()) / 8 + 15
    }
}
