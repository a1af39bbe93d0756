//! A log's bytes: a header, a short journal and a ring, changed in place.
//!
//! ```text
//! | tag | written: 7 | units: 7 | debt: 7 | newest: 7 | base: 7 |
//! | head: 2 | entries: 2 | in journal: 1 | time width: 1 | total width: 1 |
//! | journal slot | ... | ring slot | ring slot | ...
//! ```
//!
//! A slot holds the low bytes of an entry's time and of its running total. The header's `newest`
//! and `base` supply the high bytes, so a log of 1,000 a minute needs six bytes a slot. Lapsed
//! entries are dropped by moving `head`.
//!
//! Each run of changed bytes costs a replicated command. So the newest few entries wait in the
//! journal, where one run covers both them and the header, and move to the ring when it overflows.
//!
//! Checking every slot would cost a walk, so only the header and the newest entry are checked.
//! A damaged slot in between reads as some entry within the header's bounds.

use std::ops::Range;

use super::TAG;
use crate::algorithm::record::{Change, Fields, Record, Usage, WIDE, sound};
use crate::error::Result;
use crate::units::{Instant, Span};

/// One rule needs at most 20,002 entries. With the widest slots, this many take 329 KiB.
pub const MAX_ENTRIES: usize = 24_000;

const HEADER_BYTES: usize = 44;
const MAX_JOURNAL_SLOTS: usize = 8;

#[derive(Clone, Copy)]
pub struct Entry {
    pub at: Instant,
    /// The units in all older entries.
    pub before: u64,
}

/// The number and the size of a log's slots. Changing it rewrites the log.
#[derive(Clone, Copy)]
struct Shape {
    journal: usize,
    /// The slots of the ring, which can hold every entry.
    capacity: usize,
    time_width: usize,
    total_width: usize,
}

impl Shape {
    const fn new(slots: usize, time_width: usize, total_width: usize) -> Self {
        let journal = if slots / 4 < MAX_JOURNAL_SLOTS { slots / 4 } else { MAX_JOURNAL_SLOTS };
        Self { journal, capacity: slots - journal, time_width, total_width }
    }

    /// Room to grow by a third, so that rewrites are amortised.
    fn for_log(entries: usize, span: Span, units: u64) -> Self {
        let slots = (entries + entries / 3 + 2).min(MAX_ENTRIES + MAX_JOURNAL_SLOTS);
        Self::new(slots, width_of(span.micros()), width_of(units))
    }

    /// Whether such a log fits, without leaving most of a large ring empty.
    fn suits(self, entries: usize, span: Span, units: u64) -> bool {
        (self.capacity.saturating_sub(16) / 2..=self.capacity).contains(&entries)
            && low_bytes(span.micros(), self.time_width) == span.micros()
            && low_bytes(units, self.total_width) == units
    }

    /// The bytes in so many slots.
    fn bytes(self, slots: usize) -> usize {
        slots * (self.time_width + self.total_width)
    }
}

fn width_of(value: u64) -> usize {
    (value | 1).ilog2() as usize / 8 + 1
}

/// The low `width` bytes of `value`.
fn low_bytes(value: u64, width: usize) -> u64 {
    value & ((1 << (8 * width)) - 1)
}

/// A stored log.
pub struct Ring<'a> {
    shape: Shape,
    /// The journal's, then the ring's.
    slots: &'a [u8],
    head: usize,
    len: usize,
    /// How many of the entries are in the ring. The rest are in the journal.
    settled: usize,
    newest: Instant,
    /// The running total before the oldest entry, whose slot may hold an older one.
    base: u64,
    units: u64,
}

impl<'a> Ring<'a> {
    /// The ring of a key that holds no log. Its shape suits none.
    pub const NONE: Self = Self {
        shape: Shape::new(0, 0, 0),
        slots: &[],
        head: 0,
        len: 0,
        settled: 0,
        newest: Instant::PAST,
        base: 0,
        units: 0,
    };

    #[inline(always)]
    pub fn read(mut fields: Fields<'a>) -> Result<(Self, Usage)> {
        let usage =
            Usage { since: fields.instant()?, units: fields.units()?, debt: fields.units()? };
        let (newest, base) = (fields.instant()?, fields.get::<WIDE>()?);
        let (head, len) = (fields.get::<2>()? as usize, fields.get::<2>()? as usize);
        let in_journal = fields.get::<1>()? as usize;
        let (time_width, total_width) = (fields.get::<1>()? as usize, fields.get::<1>()? as usize);
        sound(
            (1..=WIDE).contains(&time_width)
                && (width_of(usage.units)..=WIDE).contains(&total_width),
        )?;

        let slots = fields.rest();
        let shape = Shape::new(slots.len() / (time_width + total_width), time_width, total_width);
        let Shape { journal, capacity, .. } = shape;
        sound(capacity <= MAX_ENTRIES && shape.bytes(journal + capacity) == slots.len())?;
        sound(head < capacity && (1..=capacity).contains(&len) && in_journal <= journal.min(len))?;

        let settled = len - in_journal;
        let ring = Self { shape, slots, head, len, settled, newest, base, units: usage.units };
        sound(ring.time(len - 1) == newest && ring.before(len - 1).max(usage.debt) < usage.units)?;
        Ok((ring, usage))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn newest(&self) -> Instant {
        self.newest
    }

    /// The place in the ring of the entry that is `index` after the oldest.
    fn place(&self, index: usize) -> usize {
        (self.head + index) % self.shape.capacity
    }

    #[inline(always)]
    fn offset(&self, index: usize) -> usize {
        let in_journal = index.checked_sub(self.settled);
        self.shape.bytes(in_journal.unwrap_or_else(|| self.shape.journal + self.place(index)))
    }

    #[inline(always)]
    fn time(&self, index: usize) -> Instant {
        let age = self.newest.micros().wrapping_sub(self.word(self.offset(index)));
        self.newest - Span::from_micros(low_bytes(age, self.shape.time_width))
    }

    #[inline(always)]
    fn before(&self, index: usize) -> u64 {
        if index == 0 {
            return 0;
        }
        let total = self.word(self.offset(index) + self.shape.time_width);
        low_bytes(total.wrapping_sub(self.base), self.shape.total_width).min(self.units)
    }

    /// Up to eight bytes from `offset`, of which the caller keeps the low ones.
    #[inline(always)]
    fn word(&self, offset: usize) -> u64 {
        let rest = &self.slots[offset..];
        match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => rest.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
        }
    }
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
