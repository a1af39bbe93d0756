//! Dated units in the order of their times: a sliding log, or a meter's tickets.
//!
//! ```text
//! | units | base | newest: 7 | table | [code | rows in the first block | end] |
//! ```
//!
//! A row holds the running total before its entry rather than the entry's own units:
//!
//! | time | units | stored total |
//! |---|---|---|
//! | 0 s | 2 | 0, the base |
//! | 10 s | 3 | 2 |
//! | 25 s | 1 | 5 |
//! | | | 6, the end |
//!
//! So "how many are left once the first has lapsed?" is a subtraction, `6 - 2`, and "when will 4 have
//! lapsed?" is a search. The price is that lowering an entry changes the total of every younger one.
//! The first time that would be dear, the series is cut into *blocks*, each with a running total of
//! its own. A block's first row then holds the end of the block before.
//!
//! A row has only the low bytes of its time and its total. The time is the latest, up to `newest`,
//! that ends in those bytes, and totals wrap round. So a log of 1,000 a minute takes six bytes a row.
//!
//! Checking every row would cost a walk, so damage reads as some entry within the header's bounds.

use std::ops::Range;

use super::area::low_bytes;
use super::{Draft, Fields, Layout, Put, Row, Table, code, ensure_intact, width_of};
use crate::error::Result;
use crate::units::{Instant, Span};

/// One log needs at most 20,002 entries, but release 0.1 allowed this many.
pub const MAX_ENTRIES: usize = 24_000;

const BLOCK_ROWS: usize = 64;

const TIME: usize = 0;
const TOTAL: usize = 1;

#[derive(Clone, Copy)]
pub struct Entry {
    pub at: Instant,
    pub units: u64,
    /// Whatever else the owner keeps with it.
    pub extra: [u64; 2],
}

#[derive(Clone)]
pub struct Series<'a> {
    table: Table<'a>,
    /// Of the time and of the total.
    widths: [usize; 2],
    has_extra: bool,
    units: u64,
    newest: Instant,
    /// The running totals before the oldest entry, whose row may hold another, and after the newest.
    base: u64,
    end: u64,
    /// The rows in the first block, which may be any number. `None` if it is the only block.
    first_block: Option<usize>,
}

impl<'a> Series<'a> {
    /// An empty series, with rows that are wide enough for entries `span` apart and so many `units`.
    #[inline(always)]
    pub fn new(span: Span, units: u64, has_extra: bool) -> Self {
        let widths = [width_of(span.micros() | 1), width_of(units | 1)];
        let columns = widths.into_iter().chain([0, 0].into_iter().filter(|_| has_extra));
        let (table, newest) = (Table::new(Layout::new(columns, false)), Instant::EPOCH);
        Self { table, widths, has_extra, units: 0, newest, base: 0, end: 0, first_block: None }
    }

    /// A series in one block.
    #[inline(always)]
    pub fn of(table: Table<'a>, units: u64, base: u64, newest: Instant) -> Result<Self> {
        let (widths, has_extra) =
            ([TIME, TOTAL].map(|field| table.width(field)), table.columns() > 2);
        ensure_intact(widths.iter().all(|width| (1..8).contains(width)))?;
        ensure_intact(width_of(units) <= widths[TOTAL] && table.len() <= MAX_ENTRIES)?;
        let end = base + units;
        let series = Self { table, widths, has_extra, units, newest, base, end, first_block: None };
        let agrees = match series.len().checked_sub(1) {
            None => units == 0,
            Some(last) => units > 0 && series.time(last) == newest,
        };
        ensure_intact(agrees).map(|()| series)
    }

    /// What follows a series must start with a code, or it could be taken for [`code::BLOCKS`].
    #[inline(always)]
    pub fn read(fields: &mut Fields<'a>, has_extra: bool) -> Result<Self> {
        let (units, base, newest) = (fields.units()?, fields.number()?, fields.instant()?);
        let table = Table::read(fields, if has_extra { 4 } else { 2 }, false, MAX_ENTRIES)?;
        let mut series = Self::of(table, units, base, newest)?;
        if fields.skip(code::BLOCKS) {
            let rows = fields.number()?;
            ensure_intact((1..=(MAX_ENTRIES + BLOCK_ROWS) as u64).contains(&rows))?;
            (series.first_block, series.end) = (Some(rows as usize), fields.number()?);
        }
        Ok(series)
    }

    /// A new ring has room for at most `most` entries.
    pub fn write(&self, most: usize, draft: &mut Draft) -> Result<()> {
        draft.head.number(self.units).number(self.wrap(self.base)).instant(self.newest);
        self.table.write(most, |_| true, draft)?;
        if let Some(rows) = self.first_block {
            draft.head.byte(code::BLOCKS).number(rows as u64).number(self.wrap(self.end));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn units(&self) -> u64 {
        self.units
    }

    /// The time of the newest entry, which always has units.
    pub fn newest(&self) -> Option<Instant> {
        (self.len() > 0).then_some(self.newest)
    }

    pub fn time(&self, index: usize) -> Instant {
        let age = self.newest.micros().wrapping_sub(self.table.get(index, TIME));
        self.newest - Span::from_micros(low_bytes(age, self.widths[TIME]))
    }

    pub fn entry(&self, index: usize) -> Entry {
        let extra =
            [2, 3].map(|field| if self.has_extra { self.table.get(index, field) } else { 0 });
        Entry { at: self.time(index), units: self.sum(index..index + 1), extra }
    }

    /// The first entry from `start` on that is dated `at` or later, or else the length.
    pub fn first_from(&self, start: usize, at: Instant) -> usize {
        first_where(start..self.len(), |index| self.time(index) >= at)
    }

    /// The units of these entries.
    pub fn sum(&self, entries: Range<usize>) -> u64 {
        if entries.end == self.len() && 2 * entries.start < entries.end {
            return self.units - self.sum(0..entries.start);
        }
        let (mut start, mut sum) = (entries.start, 0);
        while start < entries.end {
            let end = self.block_end(start).min(entries.end);
            sum = self.units.min(sum + self.sum_in_block(start..end));
            start = end;
        }
        sum
    }

    /// The entry that holds the `nth` oldest unit, from 1 up to all the units.
    pub fn holding(&self, mut nth: u64) -> usize {
        let mut block = 0..self.block_end(0);
        while block.end < self.len() && self.sum_in_block(block.clone()) < nth {
            nth -= self.sum_in_block(block.clone());
            block = block.end..self.block_end(block.end);
        }
        first_where(block.start..block.end - 1, |index| {
            self.sum_in_block(block.start..index + 1) >= nth
        })
    }

    fn sum_in_block(&self, rows: Range<usize>) -> u64 {
        self.wrap(self.total_after(rows.end - 1).wrapping_sub(self.total_before(rows.start)))
    }

    fn wrap(&self, total: u64) -> u64 {
        low_bytes(total, self.widths[TOTAL])
    }

    fn total_before(&self, index: usize) -> u64 {
        match index {
            0 => self.base,
            _ if self.starts_block(index) => 0,
            _ => self.total_after(index - 1),
        }
    }

    fn total_after(&self, index: usize) -> u64 {
        if index + 1 == self.len() { self.end } else { self.table.get(index + 1, TOTAL) }
    }

    fn starts_block(&self, index: usize) -> bool {
        self.first_block
            .is_some_and(|rows| index >= rows && (index - rows).is_multiple_of(BLOCK_ROWS))
    }

    /// Where the block of `index` ends once it is full.
    fn boundary_after(&self, index: usize) -> Option<usize> {
        self.first_block
            .map(|rows| rows + (index + 1).saturating_sub(rows).next_multiple_of(BLOCK_ROWS))
    }

    fn block_end(&self, index: usize) -> usize {
        self.boundary_after(index).map_or(self.len(), |end| end.min(self.len()))
    }

    fn row(&self, entry: Entry, total: u64) -> Row {
        let row = [
            low_bytes(entry.at.micros(), self.widths[TIME]),
            self.wrap(total),
            entry.extra[0],
            entry.extra[1],
        ];
        Row::from_slice(&row[..if self.has_extra { 4 } else { 2 }])
    }

    /// Adds `entry` in its place, or its units to the entry of the same instant. The rows on the
    /// shorter side of it are rewritten.
    pub fn add(&mut self, entry: Entry) {
        let ends = self
            .newest()
            .map_or(entry.at..entry.at, |newest| self.time(0).min(entry.at)..newest.max(entry.at));
        let needed = [ends.end.since(ends.start).micros(), self.units + entry.units].map(width_of);
        if needed[TIME] > self.widths[TIME] || needed[TOTAL] > self.widths[TOTAL] {
            self.rebuild(needed, self.first_block.is_some());
        }
        if self.newest() <= Some(entry.at) {
            return self.push(entry);
        }
        let index = self.first_from(0, entry.at);
        if self.time(index) == entry.at {
            self.shift(index, entry.units);
        } else if index < self.len() / 2 {
            self.insert_near_front(index, entry);
        } else {
            let younger = self.split_off(index);
            [entry].into_iter().chain(younger).for_each(|entry| self.push(entry));
        }
    }

    fn push(&mut self, entry: Entry) {
        if self.newest() != Some(entry.at) {
            let before = if self.starts_block(self.len()) { 0 } else { self.end };
            self.table.push(self.row(entry, self.end));
            (self.end, self.newest) = (before, entry.at);
        }
        (self.end, self.units) = (self.end.wrapping_add(entry.units), self.units + entry.units);
    }

    /// The first block grows to take in that of `index`, and its totals are worked out backwards.
    fn insert_near_front(&mut self, index: usize, entry: Entry) {
        let older: Vec<_> = (0..index).map(|index| self.entry(index)).chain([entry]).collect();
        let mut total = self.total_before(index);
        self.first_block = self.boundary_after(index).map(|rows| rows + 1);
        self.table.push_front(Row::new());
        self.table.set_field(index + 1, TOTAL, self.wrap(total));
        for (index, entry) in older.iter().enumerate().rev() {
            total = total.wrapping_sub(entry.units);
            self.table.set(index, self.row(*entry, total));
        }
        (self.base, self.units) = (total, self.units + entry.units);
    }

    /// Removes the `units` that come last before the entry `younger`. An entry that this empties
    /// stays, unless no units come after it.
    pub fn remove(&mut self, units: u64, younger: usize) {
        if units == 0 {
            return;
        }
        if younger < self.len() && units <= self.sum(younger - 1..younger) {
            return self.shift(younger - 1, units.wrapping_neg());
        }
        let younger = self.split_off(younger);
        let kept = self.units.saturating_sub(units);
        self.truncate(if kept == 0 { 0 } else { self.holding(kept) + 1 });
        self.end = self.end.wrapping_sub(self.units.saturating_sub(kept));
        self.units = self.units.min(kept);
        younger.into_iter().for_each(|entry| self.push(entry));
    }

    /// Adds `change`, which wraps round if it is negative, to the entry at `index`.
    fn shift(&mut self, index: usize, change: u64) {
        let to_end = self.block_end(index) - index;
        if index < to_end.min(BLOCK_ROWS) && index < self.block_end(0) {
            // Near the front, it is cheaper to move the older totals the other way.
            for index in 1..=index {
                let total = self.wrap(self.total_before(index).wrapping_sub(change));
                self.table.set_field(index, TOTAL, total);
            }
            (self.base, self.units) =
                (self.base.wrapping_sub(change), self.units.wrapping_add(change));
            return;
        }
        if to_end > BLOCK_ROWS {
            self.rebuild(self.widths, true);
        }
        for index in index..self.block_end(index) {
            let total = self.wrap(self.total_after(index).wrapping_add(change));
            match index + 1 == self.len() {
                true => self.end = total,
                false => self.table.set_field(index + 1, TOTAL, total),
            }
        }
        self.units = self.units.wrapping_add(change);
    }

    fn split_off(&mut self, index: usize) -> Vec<Entry> {
        let younger = (index..self.len()).map(|index| self.entry(index)).collect();
        self.truncate(index);
        younger
    }

    fn truncate(&mut self, len: usize) {
        (self.units, self.end, self.newest) = match len {
            0 => (0, self.base, self.newest),
            _ => (
                self.units - self.sum(len..self.len()),
                self.total_after(len - 1),
                self.time(len - 1),
            ),
        };
        self.first_block.take_if(|rows| *rows >= len);
        self.table.truncate(len);
    }

    /// Drops the entries before `index`, and returns their units.
    pub fn drop_before(&mut self, index: usize) -> u64 {
        let dropped = if index == self.len() { self.units } else { self.sum(0..index) };
        if dropped == self.units {
            (self.base, self.first_block) = (self.end, None);
            self.table.drop_before(self.len());
        } else if index > 0 {
            self.base = self.total_before(index);
            self.first_block = self.boundary_after(index).map(|rows| rows - index);
            self.table.drop_before(index);
        }
        self.units -= dropped;
        dropped
    }

    /// Copies the entries into rows of at least these `widths`.
    #[cold]
    fn rebuild(&mut self, widths: [usize; 2], in_blocks: bool) {
        let [span, units] =
            [TIME, TOTAL].map(|field| low_bytes(u64::MAX, widths[field].max(self.widths[field])));
        let mut new = Self::new(Span::from_micros(span), units, self.has_extra);
        new.first_block = in_blocks.then_some(BLOCK_ROWS);
        for index in 0..self.len() {
            let entry = self.entry(index);
            new.table.push(new.row(entry, new.end));
            new.end = entry.units.wrapping_add(if new.starts_block(index) { 0 } else { new.end });
        }
        *self = Self { units: self.units, newest: self.newest, ..new };
    }
}

/// The first index in `range` from which `holds` is true, or the range's end.
///
/// It gallops before it bisects, so the cost follows the logarithm of the distance from the
/// start. In steady traffic that distance is 0 or 1.
fn first_where(range: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let Range { start: mut low, end: mut high } = range;
    let mut stride = 0;
    while low < high {
        let probe = low + stride.min((high - low) / 2);
        if holds(probe) {
            high = probe;
        } else {
            low = probe + 1;
            stride = (probe - range.start) * 2;
        }
    }
    low
}

#[cfg(test)]
mod tests;
