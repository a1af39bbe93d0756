//! Changes a stored log without copying it, and works out the least write that stores the result.

use std::ops::Range;

use super::TAG;
use super::ring::{HEADER_BYTES, Ring, Shape};
use crate::algorithm::record::{Change, Record, WIDE};
use crate::units::{Instant, Span};

#[derive(Clone, Copy)]
pub struct Entry {
    pub at: Instant,
    /// The units in all older entries.
    pub before: u64,
}

/// A log in the making: a run of stored entries, then new ones. Indices run on through both.
pub struct Edit<'a> {
    pub ring: Ring<'a>,
    pub kept: Range<usize>,
    pub added: Vec<Entry>,
    /// The units that count, as a range of the running total.
    pub units: Range<u64>,
    /// The time of this write.
    pub at: Instant,
}

impl Edit<'_> {
    pub fn indices(&self) -> Range<usize> {
        self.kept.start..self.kept.end + self.added.len()
    }

    #[inline(always)]
    pub fn time(&self, index: usize) -> Instant {
        match index.checked_sub(self.kept.end) {
            None => self.ring.time(index),
            Some(index) => self.added[index].at,
        }
    }

    /// The running total before `index`, which may be one past the newest entry.
    #[inline(always)]
    pub fn before(&self, index: usize) -> u64 {
        match index.checked_sub(self.kept.end) {
            None => self.ring.before(index),
            Some(index) => self.added.get(index).map_or(self.units.end, |entry| entry.before),
        }
    }

    pub fn newest(&self) -> Option<Instant> {
        self.indices().next_back().map(|index| self.time(index))
    }

    pub fn drop_before(&mut self, index: usize) {
        if index > self.kept.end {
            self.added.drain(..index - self.kept.end);
        }
        self.kept.start = index.min(self.kept.end);
    }

    /// Changes the time of the newest entry, which must exist.
    pub fn move_newest(&mut self, at: Instant) {
        let index = self.indices().end - 1;
        self.replace_from(index, vec![Entry { at, before: self.before(index) }]);
    }

    /// Replaces the entries from `index` on.
    pub fn replace_from(&mut self, index: usize, entries: Vec<Entry>) {
        self.added.truncate(index.saturating_sub(self.kept.end));
        self.added.extend(entries);
        self.kept.end = self.kept.end.min(index);
    }

    /// The write that stores this log, which is not empty. A new ring is made wide enough for
    /// `limit` units and for entries `longest` apart, so that it rarely has to widen.
    pub fn store(&self, limit: u64, longest: Span) -> Change {
        let entries = self.indices();
        let newest = self.time(entries.end - 1);
        let span = newest.since(self.time(entries.start));
        let units = self.units.end - self.units.start;
        let header = |shape: Shape, head: usize, in_journal: usize| {
            let mut header = Record::tagged(TAG);
            header
                .put(self.at.micros(), WIDE)
                .put(units, WIDE)
                .put(units.saturating_sub(limit), WIDE);
            header.put(newest.micros(), WIDE).put(self.ring.base + self.units.start, WIDE);
            header.put(head as u64, 2).put(entries.len() as u64, 2).put(in_journal as u64, 1);
            header.put(shape.time_width as u64, 1).put(shape.total_width as u64, 1);
            header
        };

        let shape = self.ring.shape;
        if !shape.suits(entries.len(), span, units) {
            let shape = Shape::for_log(entries.len(), span.max(longest), units.max(limit));
            let mut bytes = header(shape, 0, 0).as_bytes().to_vec();
            bytes.resize(HEADER_BYTES + shape.bytes(shape.journal), 0);
            bytes = self.slots(&bytes, entries, shape);
            bytes.resize(HEADER_BYTES + shape.bytes(shape.journal + shape.capacity), 0);
            return Change::Rewrite(bytes);
        }

        let head = self.ring.place(entries.start);
        let unsettled = self.ring.settled.clamp(entries.start, self.kept.end)..entries.end;
        if unsettled.len() <= shape.journal {
            let header = header(shape, head, unsettled.len());
            let start = self.slots(header.as_bytes(), unsettled, shape);
            return Change::Patch { start, runs: Vec::new() };
        }
        let mut runs = Vec::new();
        let wrap =
            unsettled.end.min(unsettled.start + shape.capacity - self.ring.place(unsettled.start));
        for run in [unsettled.start..wrap, wrap..unsettled.end] {
            if !run.is_empty() {
                let offset = HEADER_BYTES + shape.bytes(shape.journal + self.ring.place(run.start));
                runs.push((offset, self.slots(&[], run, shape)));
            }
        }
        Change::Patch { start: header(shape, head, 0).as_bytes().to_vec(), runs }
    }

    /// `prefix`, then a slot for each of `entries`.
    fn slots(&self, prefix: &[u8], entries: Range<usize>, shape: Shape) -> Vec<u8> {
        let mut bytes =
            Vec::with_capacity(prefix.len() + shape.bytes(entries.len()) + size_of::<u64>());
        bytes.extend_from_slice(prefix);
        let mut put = |value: u64, width: usize| {
            bytes.extend_from_slice(&value.to_le_bytes());
            bytes.truncate(bytes.len() - size_of::<u64>() + width);
        };
        for index in entries {
            put(self.time(index).micros(), shape.time_width);
            put(self.ring.base + self.before(index), shape.total_width);
        }
        bytes
    }
}
