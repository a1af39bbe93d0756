//! A log's bytes: a header and a ring of slots, changed in place.
//!
//! ```text
//! | tag | written: 7 | units: 7 | debt: 7 | newest: 7 | base: 7 |
//! | head: 2 | entries: 2 | time width: 1 | total width: 1 | slot | slot | ...
//! ```
//!
//! A slot holds the low bytes of an entry's time and of its running total. The header's `newest`
//! and `base` supply the high bytes, so a log of 1,000 a minute needs six bytes a slot. Lapsed
//! entries are dropped by moving `head`, and an append writes the header and one slot.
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

const HEADER_BYTES: usize = 43;

#[derive(Clone, Copy)]
pub struct Entry {
    pub at: Instant,
    /// The units in all older entries.
    pub before: u64,
}

/// The size of a ring and of its slots. Changing it rewrites the log.
#[derive(Clone, Copy)]
struct Shape {
    capacity: usize,
    time_width: usize,
    total_width: usize,
}

impl Shape {
    /// Room to grow by a quarter, so that rewrites are amortised.
    fn for_log(entries: usize, span: Span, units: u64) -> Self {
        let capacity = (entries + entries / 4 + 2).min(MAX_ENTRIES);
        Self { capacity, time_width: width_of(span.micros()), total_width: width_of(units) }
    }

    /// Whether such a log fits, without leaving most of a large ring empty.
    fn suits(self, entries: usize, span: Span, units: u64) -> bool {
        (self.capacity.saturating_sub(16) / 2..=self.capacity).contains(&entries)
            && width_of(span.micros()) <= self.time_width
            && width_of(units) <= self.total_width
    }

    fn slot_bytes(self) -> usize {
        self.time_width + self.total_width
    }

    fn append(self, bytes: &mut Vec<u8>, entry: Entry, base: u64) {
        bytes.extend_from_slice(&entry.at.micros().to_le_bytes()[..self.time_width]);
        bytes.extend_from_slice(&(base + entry.before).to_le_bytes()[..self.total_width]);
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
    slots: &'a [u8],
    head: usize,
    len: usize,
    newest: Instant,
    /// The running total before the oldest entry, whose slot may hold an older one.
    base: u64,
    units: u64,
}

impl<'a> Ring<'a> {
    /// The ring of a key that holds no log. Its shape suits none.
    pub const NONE: Self = Self {
        shape: Shape { capacity: 0, time_width: 0, total_width: 0 },
        slots: &[],
        head: 0,
        len: 0,
        newest: Instant::PAST,
        base: 0,
        units: 0,
    };

    pub fn read(mut fields: Fields<'a>) -> Result<(Self, Usage)> {
        let usage =
            Usage { since: fields.instant()?, units: fields.units()?, debt: fields.units()? };
        let (newest, base) = (fields.instant()?, fields.get::<WIDE>()?);
        let (head, len) = (fields.get::<2>()? as usize, fields.get::<2>()? as usize);
        let (time_width, total_width) = (fields.get::<1>()? as usize, fields.get::<1>()? as usize);
        sound(
            (1..=WIDE).contains(&time_width)
                && (width_of(usage.units)..=WIDE).contains(&total_width),
        )?;

        let slots = fields.rest();
        let capacity = slots.len() / (time_width + total_width);
        let shape = Shape { capacity, time_width, total_width };
        sound(capacity <= MAX_ENTRIES && capacity * shape.slot_bytes() == slots.len())?;
        sound(head < capacity && (1..=capacity).contains(&len) && usage.debt < usage.units)?;

        let ring = Self { shape, slots, head, len, newest, base, units: usage.units };
        let last = ring.entry(len - 1);
        sound(last.at == newest && last.before < usage.units)?;
        Ok((ring, usage))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The slot of the entry that is `index` places after the oldest.
    fn slot(&self, index: usize) -> usize {
        (self.head + index) % self.shape.capacity
    }

    #[inline]
    fn entry(&self, index: usize) -> Entry {
        let Shape { time_width, total_width, .. } = self.shape;
        let offset = self.slot(index) * self.shape.slot_bytes();
        let age = self.newest.micros().wrapping_sub(self.word(offset));
        let before = self.word(offset + time_width).wrapping_sub(self.base);
        Entry {
            at: self.newest - Span::from_micros(low_bytes(age, time_width)),
            before: if index == 0 { 0 } else { low_bytes(before, total_width).min(self.units) },
        }
    }

    /// Up to eight bytes from `offset`, of which the caller keeps the low ones.
    #[inline]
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

    #[inline]
    pub fn entry(&self, index: usize) -> Entry {
        match index.checked_sub(self.kept.end) {
            None => self.ring.entry(index),
            Some(index) => self.added[index],
        }
    }

    /// The running total before `index`, which may be one past the newest entry.
    #[inline]
    pub fn before(&self, index: usize) -> u64 {
        if index < self.indices().end { self.entry(index).before } else { self.units.end }
    }

    pub fn newest(&self) -> Option<Entry> {
        self.indices().next_back().map(|index| self.entry(index))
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
        let newest = self.entry(entries.end - 1).at;
        let span = newest.since(self.entry(entries.start).at);
        let units = self.units.end - self.units.start;
        let header = |shape: Shape, head: usize| {
            let mut header = Record::tagged(TAG);
            header
                .put(self.at.micros(), WIDE)
                .put(units, WIDE)
                .put(units.saturating_sub(limit), WIDE);
            header.put(newest.micros(), WIDE).put(self.ring.base + self.units.start, WIDE);
            header.put(head as u64, 2).put(entries.len() as u64, 2);
            header.put(shape.time_width as u64, 1).put(shape.total_width as u64, 1);
            header.as_bytes().to_vec()
        };
        if self.ring.shape.suits(entries.len(), span, units) {
            self.patch(header(self.ring.shape, self.ring.slot(entries.start)))
        } else {
            let shape = Shape::for_log(entries.len(), span.max(longest), units.max(limit));
            self.rewrite(header(shape, 0), shape)
        }
    }

    fn patch(&self, header: Vec<u8>) -> Change {
        let Ring { shape, base, .. } = self.ring;
        let first = self.ring.slot(self.kept.end);
        let (straight, wrapped) = self.added.split_at(self.added.len().min(shape.capacity - first));
        let mut runs = Vec::with_capacity(3);
        runs.push((0, header));
        for (slot, entries) in [(first, straight), (0, wrapped)] {
            if !entries.is_empty() {
                let mut bytes = Vec::with_capacity(entries.len() * shape.slot_bytes());
                entries.iter().for_each(|entry| shape.append(&mut bytes, *entry, base));
                runs.push((HEADER_BYTES + slot * shape.slot_bytes(), bytes));
            }
        }
        Change::Patch(runs)
    }

    fn rewrite(&self, mut bytes: Vec<u8>, shape: Shape) -> Change {
        let size = HEADER_BYTES + shape.capacity * shape.slot_bytes();
        bytes.reserve_exact(size - bytes.len());
        for index in self.indices() {
            shape.append(&mut bytes, self.entry(index), self.ring.base);
        }
        bytes.resize(size, 0);
        Change::Rewrite(bytes)
    }
}
