//! Which receipt a full key drops for a new one.
//!
//! Each has a *rank*, and the lowest goes first: one that is settled or has lapsed; then the others,
//! by when they lapse; then those with a ticket. One with a lease never goes, and nor does one
//! of the call's own id.
//!
//! Ranking 10,000 receipts takes as long as twenty calls. So the key remembers the rank up to which
//! they are *spare*, and usually finds one among its oldest. Those that it passes over become the
//! newest, so a long job is looked at only once in a round.

use super::receipt::{self, ID, LAPSE, SETTLED, TURN};
use super::{Receipt, Receipts};
use crate::account::leases::Leases;

/// How many of the oldest are tried before all are ranked.
const NEAR: usize = 256;

const HAS_TICKET: u64 = 1 << 36;
const STAYS: u64 = 2 * HAS_TICKET;

impl Receipts<'_> {
    /// Stores the `new` receipts of one call in place of others, and returns how many of those were
    /// live and unsettled.
    pub(super) fn displace(&mut self, new: &[Receipt], leases: Option<&Leases>) -> u64 {
        let mut staying: Vec<_> = leases
            .into_iter()
            .flat_map(Leases::holders)
            .chain([new[0].id])
            .map(|id| id.0)
            .collect();
        let is_spare = |row: &usize| {
            let lapse = self.table.get(*row, LAPSE);
            self.rank(lapse, 0) <= self.spare
                && self.rank(lapse, self.table.get(*row, TURN)) <= self.spare
                && !staying.contains(&self.table.get(*row, ID))
        };
        let near = if new.len() == 1 { (0..NEAR).find(is_spare) } else { None };
        let (rows, starts_many) =
            near.map_or_else(|| self.rank_all(new.len(), &mut staying), |row| (vec![row], true));
        let early =
            rows.iter().filter(|row| self.rank(self.table.get(**row, LAPSE), 0) > 0).count();

        // Moving on to a stray one would put the young receipts behind it next in line.
        if starts_many && new.len() == 1 && self.table.rotate(rows[0]) {
            self.table.drop_before(1);
            self.table.push(new[0].to_row());
        } else {
            rows.into_iter()
                .zip(new)
                .for_each(|(row, receipt)| self.table.set(row, receipt.to_row()));
        }
        early as u64
    }

    /// Finds the `count` rows of the lowest ranks, says whether many are like them, and notes which
    /// are spare from now on.
    #[cold]
    fn rank_all(&mut self, count: usize, staying: &mut [u64]) -> (Vec<usize>, bool) {
        let mut ranks: Vec<_> =
            self.table.select([LAPSE]).map(|[lapse]| self.rank(lapse, 0)).collect();
        if ranks.iter().filter(|rank| **rank == 0).count() < count {
            staying.sort_unstable();
            for (rank, [id, lapse, turn]) in
                ranks.iter_mut().zip(self.table.select([ID, LAPSE, TURN]))
            {
                *rank =
                    if staying.binary_search(&id).is_ok() { STAYS } else { self.rank(lapse, turn) };
            }
        }
        let alike_up_to = |least: Option<&u64>| least.map_or(0, |rank| self.as_soon_as(*rank));
        let bound = alike_up_to(ranks.iter().min());
        let mut rows: Vec<_> = (0..ranks.len()).filter(|row| ranks[*row] <= bound).collect();
        let alike = rows.len();
        self.spare = if alike > count {
            bound
        } else {
            alike_up_to(ranks.iter().filter(|rank| **rank > bound).min())
        };
        if alike < count {
            rows = (0..ranks.len()).collect();
        }
        rows.sort_by_key(|row| ranks[*row]);
        rows.truncate(count);
        rows.sort_unstable();
        (rows, alike > NEAR)
    }

    /// Keeps `spare` no higher than `new` calls for.
    pub(super) fn note_rank(&mut self, new: &Receipt) {
        let rank = self.rank(new.lapse_field(), new.turn.micros());
        self.spare = self.spare.min(self.as_soon_as(rank));
    }

    /// Of a receipt with these two fields, and no lease.
    fn rank(&self, lapse: u64, turn: u64) -> u64 {
        match receipt::lapse(lapse) {
            at if at <= self.at || lapse & SETTLED != 0 => 0,
            at if turn > self.at.micros() => at.seconds() + HAS_TICKET,
            at => at.seconds(),
        }
    }

    /// The highest rank that lapses about as soon as `rank`: within an eighth more, and 15 seconds.
    fn as_soon_as(&self, rank: u64) -> u64 {
        if rank == 0 { 0 } else { rank + rank.saturating_sub(self.at.seconds()) / 8 + 15 }
    }
}
