//! What recent calls with an `ID` were charged, so that each is charged once and settled once.
//!
//! ```text
//! | code | time: 7 | seconds until the last lapses | spare rank | fields in a row | table |
//! ```
//!
//! Receipts lie in the order of their calls, and lapsed ones are dropped from the old end. A call
//! reads only those of its own id, and changes them in place.

mod eviction;
mod receipt;

pub use receipt::{Charged, Draw, Draws, Id, Receipt};

use super::leases::Leases;
use crate::error::Result;
use crate::stored::{Draft, Fields, Layout, Put, Row, Table, ensure_intact};
use crate::units::{Instant, Span};
use receipt::{COLUMN_FIELDS, DRAW, FIRST_COLUMN, LAPSE, OFF_METER, SETTLED, TURN};

pub const MAX_RECEIPTS: usize = 10_000;

/// More than a key has live meters, since a lapsed one keeps its column for its ids' repeats.
pub const MAX_COLUMNS: u8 = 48;

/// A receipt, and its row in the table.
pub type Found = (usize, Receipt);

pub struct Receipts<'a> {
    /// The clock, or the last write if the clock has stepped back behind it.
    at: Instant,
    written: Instant,
    /// When the last of them lapses.
    last_lapse: Instant,
    /// The rank up to which a full table may drop them. See [`eviction`].
    spare: u64,
    table: Table<'a>,
}

impl<'a> Receipts<'a> {
    pub(super) fn none(now: Instant) -> Self {
        Self::of(now, 0, Table::new(Layout::new([8], true)), now)
    }

    /// Receipts that were `written` then, and are `kept` for so many seconds more.
    pub(super) fn of(written: Instant, kept: u64, table: Table<'a>, now: Instant) -> Self {
        let last_lapse =
            written.floor(Span::SECOND) + Span::SECOND.times(kept.min(u32::MAX.into()));
        Self { at: written.max(now), written, last_lapse, spare: 0, table }
    }

    pub(super) fn read(fields: &mut Fields<'a>, now: Instant) -> Result<Self> {
        let (written, kept, spare) = (fields.instant()?, fields.number()?, fields.number()?);
        let columns = fields.byte()?.into();
        ensure_intact(columns >= FIRST_COLUMN)?;
        Ok(Self {
            spare,
            ..Self::of(written, kept, Table::read(fields, columns, true, MAX_RECEIPTS)?, now)
        })
    }

    pub(super) fn write(&mut self, draft: &mut Draft) -> Result<()> {
        self.drop_lapsed();
        let kept = self.last_lapse.seconds() - self.at.seconds();
        draft
            .head
            .instant(self.at)
            .number(kept)
            .number(self.spare)
            .byte(self.table.columns() as u8);
        self.table.write(MAX_RECEIPTS, |row| self.is_live(row), draft)
    }

    fn drop_lapsed(&mut self) {
        let rows = 0..self.table.len();
        self.table.drop_before(rows.clone().find(|row| self.is_live(*row)).unwrap_or(rows.end));
    }

    /// The receipts' own clock, from which a new one's life counts.
    pub fn time(&self) -> Instant {
        self.at
    }

    /// When they were last stored. Every charge in them that is not a ticket had been made by then.
    pub(super) fn written(&self) -> Instant {
        self.written
    }

    /// `None` if all have lapsed, and there is nothing to store.
    pub(super) fn lapses_at(&self) -> Option<Instant> {
        Some(self.last_lapse).filter(|lapse| *lapse > self.at)
    }

    fn is_live(&self, row: usize) -> bool {
        receipt::lapse(self.table.get(row, LAPSE)) > self.at
    }

    fn get(&self, row: usize) -> Found {
        (row, Receipt::from_row(&self.table.row(row)))
    }

    /// The receipts of `id` that were live at that time, oldest first.
    pub(super) fn find(&self, id: Id, at: Instant) -> Vec<Found> {
        let found = self.table.find(id.0).into_iter().map(|row| self.get(row));
        found.filter(|(_, receipt)| receipt.lapse > at).collect()
    }

    /// How many are live, and how many of those have been settled.
    pub fn count(&self) -> (usize, usize) {
        let live = self.table.select([LAPSE]).filter(|[field]| receipt::lapse(*field) > self.at);
        live.fold((0, 0), |(all, settled), [field]| (all + 1, settled + (field & SETTLED) as usize))
    }

    /// Adds the receipts of one call, and returns how many unsettled ones had to go early for them.
    pub(super) fn add(&mut self, receipts: &[Receipt], leases: Option<&Leases>) -> u64 {
        self.drop_lapsed();
        self.last_lapse = self.last_lapse.max(receipts[0].lapse.ceil(Span::SECOND));
        let (fitting, others) =
            receipts.split_at(receipts.len().min(MAX_RECEIPTS - self.table.len()));
        let dropped = if others.is_empty() { 0 } else { self.displace(others, leases) };
        fitting.iter().for_each(|receipt| self.table.push(receipt.to_row()));
        self.note_rank(&receipts[0]);
        dropped
    }

    /// Marks a receipt as settled, with as much of its draw as it has kept.
    pub fn settle(&mut self, (row, receipt): &Found) {
        let mut fields = self.table.row(*row);
        (fields[LAPSE], fields[DRAW + 1]) =
            (fields[LAPSE] | SETTLED, receipt.draw.map_or(0, |draw| draw.units));
        self.table.set(*row, fields);
        self.spare = 0;
    }

    /// Keeps an unsettled receipt until at least then.
    pub(super) fn keep(&mut self, row: usize, until: Instant) {
        let until = until.ceil(Span::SECOND);
        if until > receipt::lapse(self.table.get(row, LAPSE)) {
            self.table.set_field(row, LAPSE, until.seconds() << 1);
            self.last_lapse = self.last_lapse.max(until);
        }
    }

    /// Drops the receipts whose turn is after `now`, and returns them.
    pub(super) fn void_turns_after(&mut self, now: Instant) -> Vec<Receipt> {
        let (mut voided, mut last_lapse) = (Vec::new(), Instant::EPOCH);
        let rows: Vec<_> = self.table.select([TURN, LAPSE]).collect();
        for (row, [turn, lapse]) in rows.into_iter().enumerate() {
            if turn <= now.micros() {
                last_lapse = last_lapse.max(receipt::lapse(lapse));
            } else if receipt::lapse(lapse) > self.at {
                voided.push(self.get(row).1);
                self.table.set(row, Row::from_elem(0, FIRST_COLUMN));
            }
        }
        (self.last_lapse, self.spare) = (self.last_lapse.min(last_lapse), 0);
        voided
    }

    /// Notes that the meter of `column` no longer holds its charges, but for its tickets from that turn on.
    pub(super) fn forgive(&mut self, column: u8, first_ticket: Option<Instant>) {
        let start = FIRST_COLUMN + usize::from(column) * COLUMN_FIELDS;
        let rows: Vec<_> = self.table.select([start, TURN, LAPSE]).collect();
        for (row, [units, turn, lapse]) in rows.into_iter().enumerate() {
            let is_open = lapse & SETTLED == 0 && receipt::lapse(lapse) > self.at;
            if is_open && units > 1 && first_ticket.is_none_or(|first| turn < first.micros()) {
                self.table.set_field(row, start + OFF_METER, units - 1);
            }
        }
    }

    /// Forgets what was charged in a column that passes to another meter.
    pub(super) fn clear_column(&mut self, column: u8) {
        let field = FIRST_COLUMN + usize::from(column) * COLUMN_FIELDS;
        if self.table.width(field) > 0 {
            let rows = self.table.select([field]).enumerate();
            let charged: Vec<_> = rows.filter(|(_, [units])| *units > 0).collect();
            charged.into_iter().for_each(|(row, _)| self.table.set_field(row, field, 0));
        }
    }
}
