//! Rows of integers in a ring, which a call changes without copying the rest.
//!
//! ```text
//! | oldest's place | rows | in journal: 1 | widths | journal row | ... | area: 6 |
//!
//! in the area:  | row | row | ... | tags |
//! ```
//!
//! Every row has the same widths, which grow when a value needs it. A field that is always 0 takes
//! no bytes. Old rows are dropped by moving the oldest's place, and new ones wrap round into theirs.
//!
//! Each run of changed bytes costs a replicated command, and the head changes anyway. So the newest
//! few rows wait in the head, as the *journal*, and move to the ring when it overflows.
//!
//! Reading 10,000 rows would take far longer than the rest of a call. So a table that is searched
//! by its first field keeps a copy of each row's first byte, its *tag*, where `memchr` can scan them.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::{Area, Draft, Fields, Layout, Put, Row, SENT_WHOLE_BYTES, ensure_intact, width_of};
use crate::error::Result;

/// The format's bound, and the most that we write. A longer journal is flushed less often, but each
/// call replicates all of it.
const MAX_JOURNAL_ROWS: usize = 8;
const JOURNAL_ROWS: usize = 6;

/// Rows are numbered from 0, the oldest. A row's *position* is its number plus `first`, and its
/// place in the ring is that position modulo the capacity.
#[derive(Clone)]
pub struct Table<'a> {
    /// Of the stored rows.
    layout: Layout,
    area: Area<'a>,
    capacity: usize,
    row_bytes: usize,
    journal: Area<'a>,
    /// The place of the journal's first row, and how many it has.
    journal_place: usize,
    in_journal: usize,
    first: usize,
    len: usize,
    /// The rows that this call has set, in the order of their positions.
    changed: VecDeque<(usize, Row)>,
    /// If the ring can't be patched, the layout of the next one.
    next_layout: Option<Box<Layout>>,
    has_journal: bool,
}

impl<'a> Table<'a> {
    pub fn new(layout: Layout) -> Self {
        Self {
            row_bytes: layout.row_bytes(),
            layout,
            area: Area::EMPTY,
            capacity: 0,
            journal: Area::EMPTY,
            journal_place: 0,
            in_journal: 0,
            // So that there is a position before it.
            first: 1,
            len: 0,
            changed: VecDeque::new(),
            next_layout: None,
            has_journal: true,
        }
    }

    /// `len` rows from the place `oldest` of `area` on, except that the newest are in `journal`.
    #[inline(always)]
    pub fn of(
        layout: Layout,
        area: Area<'a>,
        oldest: usize,
        len: usize,
        journal: Area<'a>,
    ) -> Result<Self> {
        let (capacity, row_bytes) = (layout.capacity(area), layout.row_bytes());
        ensure_intact(row_bytes > 0 && oldest < capacity && len <= capacity)?;
        let in_journal = journal.len() / row_bytes;
        ensure_intact(in_journal <= len.min(MAX_JOURNAL_ROWS))?;
        let (journal_place, first) = ((oldest + len - in_journal) % capacity, oldest + capacity);
        Ok(Self {
            area,
            capacity,
            journal,
            journal_place,
            in_journal,
            first,
            len,
            ..Self::new(layout)
        })
    }

    /// Reads a table of so many `columns`, which has room for at most `most` rows.
    #[inline(always)]
    pub fn read(
        fields: &mut Fields<'a>,
        columns: usize,
        is_tagged: bool,
        most: usize,
    ) -> Result<Self> {
        let (oldest, len) = (fields.number()? as usize, fields.number()? as usize);
        let (in_journal, layout) =
            (usize::from(fields.byte()?), Layout::read(fields, columns, is_tagged)?);
        let (journal, area) =
            (fields.inline_area(in_journal * layout.row_bytes())?, fields.area()?);
        ensure_intact(layout.capacity(area) <= most)?;
        Self::of(layout, area, oldest, len, journal)
    }

    /// Makes the next write copy the rows, because their area belongs to something else.
    pub fn detach(&mut self) {
        self.next_layout = Some(Box::new(self.layout.clone()));
    }

    /// For rows that are seldom added, which would otherwise be replicated with every head.
    pub fn without_journal(self) -> Self {
        Self { has_journal: false, ..self }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// How many fields each row will be written with.
    pub fn columns(&self) -> usize {
        self.next_layout.as_deref().unwrap_or(&self.layout).fields()
    }

    /// The bytes that a field is stored in.
    pub fn width(&self, field: usize) -> usize {
        self.layout.width(field)
    }

    #[inline(always)]
    fn stored_row(&self, position: usize) -> Area<'a> {
        let (place, len) = (position % self.capacity, self.row_bytes);
        let lap = if place < self.journal_place { self.capacity } else { 0 };
        match place + lap - self.journal_place {
            index if index < self.in_journal => self.journal.part(index * len, len),
            _ => self.area.part(place * len, len),
        }
    }

    #[inline(never)]
    fn search_changed(&self, position: usize) -> std::result::Result<usize, usize> {
        self.changed.binary_search_by_key(&position, |(position, _)| *position)
    }

    #[inline(always)]
    fn changed_row(&self, index: usize) -> Option<&Row> {
        debug_assert!(index < self.len);
        // Most calls change no row but the newest.
        match self.changed.front() {
            Some((first, _)) if *first <= self.first + index => {
                self.search_changed(self.first + index).ok().map(|found| &self.changed[found].1)
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize, field: usize) -> u64 {
        match self.changed_row(index) {
            Some(row) => row.get(field).copied().unwrap_or(0),
            None => self.layout.get(self.stored_row(self.first + index), field),
        }
    }

    /// Some `fields` of a row, each given with its place.
    #[inline(always)]
    fn some_of<const N: usize>(
        &self,
        index: usize,
        fields: [(usize, (usize, usize)); N],
    ) -> [u64; N] {
        let mut values = [0; N];
        if let Some(row) = self.changed_row(index) {
            for (value, (field, _)) in values.iter_mut().zip(fields) {
                *value = row.get(field).copied().unwrap_or(0);
            }
        } else {
            let row = self.stored_row(self.first + index);
            for (value, (_, (start, width))) in values.iter_mut().zip(fields) {
                *value = row.get(start, width);
            }
        }
        values
    }

    /// These `fields` of every row.
    #[inline(always)]
    pub fn select<const N: usize>(
        &self,
        fields: [usize; N],
    ) -> impl ExactSizeIterator<Item = [u64; N]> {
        let fields = fields.map(|field| (field, self.layout.place(field)));
        (0..self.len).map(move |index| self.some_of(index, fields))
    }

    pub fn row(&self, index: usize) -> Row {
        self.changed_row(index)
            .cloned()
            .unwrap_or_else(|| self.layout.decode(self.stored_row(self.first + index)))
    }

    /// The rows of a tagged table whose first field is `value`, in order.
    pub fn find(&self, value: u64) -> SmallVec<[usize; 2]> {
        let ring =
            memchr::memchr_iter(value as u8, self.tags()).map(|place| (place, self.area, place));
        let journal = self.journal_places().zip(0..).map(|(place, row)| (place, self.journal, row));
        let mut found = SmallVec::<[usize; 2]>::new();
        ring.chain(journal).for_each(|(place, area, row)| {
            if self.layout.get(area.part(row * self.row_bytes, 0), 0) == value {
                found.push(self.index_at(place));
            }
        });
        self.changed.iter().for_each(|(position, _)| found.push(position - self.first));
        if !found.is_empty() {
            found.retain(|index| *index < self.len && self.get(*index, 0) == value);
            found.sort_unstable();
            found.dedup();
        }
        found
    }

    fn tags(&self) -> &'a [u8] {
        let len = if self.layout.is_tagged { self.capacity } else { 0 };
        &self.area.bytes()[self.capacity * self.row_bytes..][..len]
    }

    fn journal_places(&self) -> impl Iterator<Item = usize> {
        (0..self.in_journal).map(|index| (self.journal_place + index) % self.capacity)
    }

    /// The number of the row at `place`, which is `len` or more if the place is free.
    fn index_at(&self, place: usize) -> usize {
        (place + self.capacity - self.first % self.capacity) % self.capacity
    }

    pub fn set(&mut self, index: usize, row: Row) {
        let layout = self.next_layout.as_deref().unwrap_or(&self.layout);
        let needed = |field: usize| row.get(field).map_or(0, |value| width_of(*value));
        if !layout.holds(&row) {
            let fields = 0..layout.fields().max(row.len());
            let widths = fields.map(|field| needed(field).max(layout.width(field)));
            self.next_layout = Some(Box::new(Layout::new(widths, layout.is_tagged)));
        }
        if self.changed.back().is_none_or(|(last, _)| *last < self.first + index) {
            return self.changed.push_back((self.first + index, row));
        }
        match self.search_changed(self.first + index) {
            Ok(found) => self.changed[found].1 = row,
            Err(place) => self.changed.insert(place, (self.first + index, row)),
        }
    }

    pub fn set_field(&mut self, index: usize, field: usize, value: u64) {
        let mut row = self.row(index);
        row.resize(row.len().max(field + 1), 0);
        row[field] = value;
        self.set(index, row);
    }

    pub fn push(&mut self, row: Row) {
        self.len += 1;
        self.set(self.len - 1, row);
    }

    /// A call may do this once.
    pub fn push_front(&mut self, row: Row) {
        (self.first, self.len) = (self.first - 1, self.len + 1);
        self.set(0, row);
    }

    /// Drops the rows before `index`.
    pub fn drop_before(&mut self, index: usize) {
        (self.first, self.len) = (self.first + index, self.len - index);
        if !self.changed.is_empty() {
            self.changed.drain(..self.changed.partition_point(|(at, _)| *at < self.first));
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = len;
        self.changed.truncate(self.changed.partition_point(|(at, _)| *at < self.first + len));
    }

    /// Makes the rows before `index` the newest, without moving a byte. It does so only if the ring is
    /// full, and says whether it is.
    pub fn rotate(&mut self, index: usize) -> bool {
        if self.len != self.capacity {
            return false;
        }
        self.first += index;
        let passed = self.changed.partition_point(|(position, _)| *position < self.first);
        self.changed.range_mut(..passed).for_each(|(position, _)| *position += self.len);
        self.changed.rotate_left(passed);
        true
    }

    /// Drafts the table. If that takes a new ring, it has room for at most `most` rows, and gets
    /// only those that are still `wanted`.
    ///
    /// A new ring is replicated whole, so it must be rare: a ring grows by a quarter, and shrinks
    /// only when 3/8 of it are empty.
    pub fn write(
        &self,
        most: usize,
        wanted: impl Fn(usize) -> bool,
        draft: &mut Draft,
    ) -> Result<()> {
        let suits = (self.len.max(1)..=self.len * 8 / 5 + 8).contains(&self.capacity);
        if suits && self.next_layout.is_none() {
            self.patch(draft);
            return Ok(());
        }
        let layout = self.next_layout.as_deref().unwrap_or(&self.layout);
        let mut rows = SmallVec::<[usize; 16]>::new();
        rows.extend((0..self.len).filter(|index| wanted(*index)));
        let (len, row_bytes) = (rows.len(), layout.row_bytes());
        let capacity = (len + len / 4 + 2).min(most).max(len).max(1);
        write_header(layout, 0, len, 0, &mut draft.head);
        draft.reserve(self.journal_rows(capacity, row_bytes) * row_bytes);
        draft.new_area(capacity * (row_bytes + usize::from(layout.is_tagged)), |out| {
            let start = out.len();
            rows.iter().for_each(|index| self.encode(*index, out));
            if layout.is_tagged {
                out.resize(start + capacity * row_bytes, 0);
                (0..len).for_each(|index| out.push(out[start + index * row_bytes]));
            }
        })
    }

    fn patch(&self, draft: &mut Draft) {
        let (row_bytes, oldest) = (self.row_bytes, self.first % self.capacity);
        let room = self.journal_rows(self.capacity, row_bytes);
        if let Some(row) = self.only_new_row().filter(|_| self.in_journal < room) {
            write_header(&self.layout, oldest, self.len, self.in_journal + 1, &mut draft.head);
            self.layout.encode(row, draft.head.bytes(self.journal.bytes()));
            draft.reserve((room - self.in_journal - 1) * row_bytes);
            return draft.keep_area(self.area);
        }

        // The rows whose places in the ring are out of date.
        let in_journal = self.journal_places().map(|place| self.index_at(place));
        let mut stale: SmallVec<[usize; 16]> =
            in_journal.filter(|index| *index < self.len).collect();
        stale.extend(self.changed.iter().map(|(position, _)| position - self.first));
        stale.sort_unstable();
        stale.dedup();

        let newest =
            stale.iter().rev().zip((0..self.len).rev()).take_while(|(a, b)| *a == b).count();
        let (to_ring, to_journal) =
            stale.split_at(stale.len() - if newest <= room { newest } else { 0 });
        write_header(&self.layout, oldest, self.len, to_journal.len(), &mut draft.head);
        to_journal.iter().for_each(|index| self.encode(*index, &mut draft.head));
        draft.reserve((room - to_journal.len()) * row_bytes);
        draft.keep_area(self.area);

        let places = || to_ring.iter().map(|index| (*index, (oldest + index) % self.capacity));
        for (index, place) in places() {
            draft.patch(place * row_bytes, |out| self.encode(index, out));
        }
        let tag = |index| self.get(index, 0) as u8;
        if self.layout.is_tagged && places().any(|(index, place)| self.tags()[place] != tag(index))
        {
            for (index, place) in places() {
                draft.patch(self.capacity * row_bytes + place, |out| out.push(tag(index)));
            }
        }
    }

    /// The newest row, if it follows all of the journal and no other has changed, as in most calls.
    fn only_new_row(&self) -> Option<&Row> {
        let (position, row) = self.changed.front()?;
        let follows =
            (self.journal_place + self.in_journal) % self.capacity == position % self.capacity;
        (follows && position + 1 == self.first + self.len && self.in_journal < self.len)
            .then_some(row)
    }

    fn encode(&self, index: usize, out: &mut Vec<u8>) {
        match (self.next_layout.as_deref(), self.changed_row(index)) {
            (None, None) => out.extend_from_slice(self.stored_row(self.first + index).bytes()),
            (None, Some(row)) => self.layout.encode(row, out),
            (Some(next), _) => next.encode(&self.row(index), out),
        }
    }

    /// A small ring is replicated in one piece with the head, so a journal would only take memory.
    fn journal_rows(&self, capacity: usize, row_bytes: usize) -> usize {
        match self.has_journal && capacity * row_bytes > SENT_WHOLE_BYTES {
            true => (capacity / 8).clamp(1, JOURNAL_ROWS),
            false => 0,
        }
    }
}

fn write_header(layout: &Layout, oldest: usize, len: usize, in_journal: usize, head: &mut Vec<u8>) {
    head.number(oldest as u64).number(len as u64).byte(in_journal as u8);
    layout.write(head);
}
