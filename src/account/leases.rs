//! The ids that are in flight, for a plan's `LEASE`.
//!
//! ```text
//! | code | time: 7 | table of: id, lapse |
//! ```
//!
//! A row whose lease has lapsed is free. There are so few that every call reads them all.

use super::receipts::Id;
use crate::error::{Error, Result};
use crate::stored::{Draft, Fields, Layout, Put, Row, Table, WIDE};
use crate::units::{Instant, Span};

pub const MAX_LEASES: usize = 1_000;

pub struct Leases<'a> {
    /// The clock, or the last write if the clock has stepped back behind it.
    at: Instant,
    table: Table<'a>,
    /// A copy of the table.
    rows: Vec<Lease>,
}

#[derive(Clone, Copy)]
struct Lease {
    id: Id,
    lapse: Instant,
}

impl<'a> Leases<'a> {
    pub(super) fn layout() -> Layout {
        Layout::new([8, WIDE], false)
    }

    pub(super) fn none(now: Instant) -> Self {
        Self::of(now, Table::new(Self::layout()))
    }

    pub(super) fn of(at: Instant, table: Table<'a>) -> Self {
        let lease = |[id, lapse]: [u64; 2]| Lease {
            id: Id(id),
            lapse: Instant::from_micros(lapse).min(Instant::LAST_STORED),
        };
        Self { at, rows: table.select([0, 1]).map(lease).collect(), table }
    }

    pub(super) fn read(fields: &mut Fields<'a>, now: Instant) -> Result<Self> {
        Ok(Self::of(fields.instant()?.max(now), Table::read(fields, 2, false, MAX_LEASES)?))
    }

    pub(super) fn write(&mut self, draft: &mut Draft) -> Result<()> {
        if self.table.len() as u64 > 2 * self.live() + 16 {
            self.table.detach();
        }
        draft.head.instant(self.at);
        self.table.write(MAX_LEASES, |row| self.is_live(row), draft)
    }

    fn is_live(&self, row: usize) -> bool {
        self.rows[row].lapse > self.at
    }

    pub fn live(&self) -> u64 {
        self.holders().count() as u64
    }

    pub fn is_held_by(&self, id: Id) -> bool {
        self.row_of(id).is_some()
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = Id> {
        self.rows.iter().filter(|lease| lease.lapse > self.at).map(|lease| lease.id)
    }

    fn row_of(&self, id: Id) -> Option<usize> {
        self.rows.iter().position(|lease| lease.id == id && lease.lapse > self.at)
    }

    /// When at most `most` leases will be live. `None` if that is so now.
    pub fn down_to(&self, most: u64) -> Option<Instant> {
        let lapses = self.rows.iter().map(|lease| lease.lapse);
        match most {
            0 => lapses.max().filter(|last| *last > self.at),
            _ if self.rows.len() as u64 <= most || self.live() <= most => None,
            _ => {
                let mut lapses: Vec<_> = lapses.collect();
                Some(*lapses.select_nth_unstable_by(most as usize, |a, b| b.cmp(a)).1)
            }
        }
    }

    /// Gives `id` a lease from `turn` on, or renews its own, and returns when that lapses.
    pub(super) fn take(&mut self, id: Id, turn: Instant, ttl: Span) -> Result<Instant> {
        let lapse = self.at.max(turn) + ttl;
        let row = Row::from_slice(&[id.0, lapse.micros()]);
        match self.row_of(id).or_else(|| self.rows.iter().position(|old| old.lapse <= self.at)) {
            Some(free) => {
                self.rows[free] = Lease { id, lapse };
                self.table.set(free, row);
            }
            None if self.rows.len() == MAX_LEASES => {
                return Err(Error::new(format_args!("a key can have at most {MAX_LEASES} leases")));
            }
            None => {
                self.rows.push(Lease { id, lapse });
                self.table.push(row);
            }
        }
        Ok(lapse)
    }

    /// Ends the leases of the ids that `ends` picks, and says whether there were any.
    pub(super) fn free(&mut self, ends: impl Fn(Id) -> bool) -> bool {
        let mut any = false;
        for (row, lease) in self.rows.iter_mut().enumerate() {
            if lease.lapse > self.at && ends(lease.id) {
                (lease.lapse, any) = (Instant::EPOCH, true);
                self.table.set(row, Row::new());
            }
        }
        any
    }
}
