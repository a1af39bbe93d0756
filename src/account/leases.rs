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
    /// The table's two columns.
    ids: Vec<u64>,
    lapses: Vec<u64>,
}

impl<'a> Leases<'a> {
    pub(super) fn layout() -> Layout {
        Layout::new([8, WIDE], false)
    }

    pub(super) fn none(now: Instant) -> Self {
        Self::of(now, Table::new(Self::layout()))
    }

    pub(super) fn of(at: Instant, table: Table<'a>) -> Self {
        Self { at, ids: table.column(0), lapses: table.column(1), table }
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
        self.lapses[row] > self.at.micros()
    }

    pub fn live(&self) -> u64 {
        self.lapses.iter().filter(|lapse| **lapse > self.at.micros()).count() as u64
    }

    pub fn is_held_by(&self, id: Id) -> bool {
        self.row_of(id).is_some()
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = Id> {
        (0..self.ids.len()).filter(|row| self.is_live(*row)).map(|row| Id(self.ids[row]))
    }

    fn row_of(&self, id: Id) -> Option<usize> {
        (0..self.ids.len()).find(|row| self.ids[*row] == id.0 && self.is_live(*row))
    }

    /// When at most `most` leases will be live. `None` if that is so now.
    pub fn down_to(&self, most: u64) -> Option<Instant> {
        let lapse = match most {
            _ if self.live() <= most => return None,
            0 => *self.lapses.iter().max()?,
            _ => *self.lapses.clone().select_nth_unstable_by(most as usize, |a, b| b.cmp(a)).1,
        };
        Some(Instant::from_micros(lapse).min(Instant::LAST_STORED))
    }

    /// Gives `id` a lease from `turn` on, or renews its own, and returns when that lapses.
    pub(super) fn take(&mut self, id: Id, turn: Instant, ttl: Span) -> Result<Instant> {
        let lapse = self.at.max(turn) + ttl;
        let row = Row::from_slice(&[id.0, lapse.micros()]);
        match self.row_of(id).or_else(|| (0..self.ids.len()).find(|row| !self.is_live(*row))) {
            Some(free) => {
                (self.ids[free], self.lapses[free]) = (id.0, lapse.micros());
                self.table.set(free, row);
            }
            None if self.ids.len() == MAX_LEASES => {
                return Err(Error::new(format_args!("a key can have at most {MAX_LEASES} leases")));
            }
            None => {
                self.ids.push(id.0);
                self.lapses.push(lapse.micros());
                self.table.push(row);
            }
        }
        Ok(lapse)
    }

    /// Ends the leases of the ids that `ends` picks, and says whether there were any.
    pub(super) fn free(&mut self, ends: impl Fn(Id) -> bool) -> bool {
        let mut any = false;
        for row in 0..self.ids.len() {
            if ends(Id(self.ids[row])) && self.is_live(row) {
                (self.lapses[row], any) = (0, true);
                self.table.set(row, Row::new());
            }
        }
        any
    }
}
