//! A new value in the making, and the least write that turns the old value into it.

use std::mem;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::{Area, HEAD_ONLY, MAGIC, PREAMBLE_BYTES, Put, SENT_WHOLE_BYTES, WITH_AREAS};
use crate::error::{Error, Result};

/// Each run of changed bytes costs a replicated command. Past this many, one `SET` is sent.
const MAX_RUNS: usize = 24;

/// Sending up to so many unchanged bytes between two runs is cheaper than another command.
const MAX_GAP: usize = 256;

/// A buffer that has grown past this is not kept for the next call.
const KEPT_BYTES: usize = 2_048;

/// How a finished draft is to be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    /// [`Draft::head`] is the new value.
    Whole,
    /// [`Draft::head`] overwrites the start of the old value, and [`Draft::runs`] other parts.
    Patches,
}

/// One key's next value. Its buffers are used again from call to call, so a call allocates none.
#[derive(Default)]
pub struct Draft {
    pub head: Vec<u8>,
    /// The bytes of every run.
    bulk: Vec<u8>,
    runs: Vec<Run>,
    areas: Vec<Placed>,
    /// The bytes by which the head is expected to grow.
    reserved: usize,
    old_len: usize,
    /// Whether a large value may only be patched.
    is_rationed: bool,
}

/// New bytes for a part of an area.
struct Run {
    /// An index into `areas`.
    area: usize,
    offset: usize,
    /// A range of `bulk`.
    bytes: Range<usize>,
}

struct Placed {
    /// Where the head has a blank for this area's offset.
    blank: usize,
    /// Its offset in the old value, if it is from there or has been given a place there. A new area's
    /// run covers all of it, so whatever lies in that place is overwritten.
    offset: Option<usize>,
    len: usize,
}

impl Draft {
    /// Starts an account that is to replace a value of `old_len` bytes. If `is_rationed`, one that is
    /// too large to be sent whole must be patched, or else gets `TRYAGAIN`.
    pub fn begin(&mut self, old_len: usize, is_rationed: bool) {
        self.head.clear();
        self.reserved = 0;
        self.head.byte(MAGIC).byte(HEAD_ONLY);
        (self.old_len, self.is_rationed) = (old_len, is_rationed && old_len > SENT_WHOLE_BYTES);
    }

    /// Whether the old value was small enough to be replicated whole, however little changed.
    pub fn is_small(&self) -> bool {
        self.old_len <= SENT_WHOLE_BYTES
    }

    /// Refers to an area of the old value, which [`Self::patch`] may then change.
    pub fn keep_area(&mut self, area: Area) {
        self.place(Some(area.offset(self.old_len)), area.len());
    }

    /// Refers to a new area of `len` bytes, which start with what `fill` appends.
    pub fn new_area(&mut self, len: usize, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        if self.is_rationed && len > KEPT_BYTES {
            return Err(Error::rationed());
        }
        self.place(None, len);
        self.patch(0, |out| {
            let end = out.len() + len;
            fill(out);
            out.resize(end, 0);
        });
        Ok(())
    }

    /// Overwrites the last area, from `offset`, with what `fill` appends.
    pub fn patch(&mut self, offset: usize, fill: impl FnOnce(&mut Vec<u8>)) {
        let (area, start) = (self.areas.len() - 1, self.bulk.len());
        fill(&mut self.bulk);
        match self.runs.last_mut() {
            Some(last) if last.area == area && last.offset + last.bytes.len() == offset => {
                last.bytes.end = self.bulk.len();
            }
            _ => self.runs.push(Run { area, offset, bytes: start..self.bulk.len() }),
        }
    }

    /// Says that a part with an area will soon need so many more `bytes` of the head.
    pub fn reserve(&mut self, bytes: usize) {
        self.reserved += bytes;
    }

    fn place(&mut self, offset: Option<usize>, len: usize) {
        self.areas.push(Placed { blank: self.head.len(), offset, len });
        self.head.fixed(0, 3).fixed(len as u64, 3);
    }

    /// Completes the account. `old` is the value that it replaces.
    pub fn finish(&mut self, old: &[u8]) -> Result<WriteKind> {
        if !self.areas.is_empty() {
            self.head.byte(0);
            return match self.fit_into(old) {
                Some(()) => Ok(WriteKind::Patches),
                None => self.lay_out(old).map(|()| WriteKind::Whole),
            };
        }
        // Resizing a value is dear, so lengths come in steps, and stay if they are nearly right.
        // With the server's own 2 or 4 bytes, each step fills a size class of the allocator.
        let len = match self.head.len() {
            len if (len..len + 8).contains(&old.len()) => old.len(),
            ..=16 => 16,
            len @ ..=30 => (len + 2).next_multiple_of(8) - 2,
            len => (len + 4).next_multiple_of(8) - 4,
        };
        self.head.resize(len, 0);
        Ok(WriteKind::Whole)
    }

    /// Places the head and the areas within the old value, unless they don't fit or would leave
    /// over an eighth unused. So a small area can come, grow and go without moving a large one.
    fn fit_into(&mut self, old: &[u8]) -> Option<()> {
        let [_, WITH_AREAS, _, _, _, low, high, ..] = *old else { return None };
        let room = usize::from(u16::from_le_bytes([low, high]));
        let (free, bulk) = (PREAMBLE_BYTES + room..old.len() - 1, self.area_bytes());
        if self.head.len() - 2 > room
            || !(bulk..=bulk + bulk / 8).contains(&free.len())
            || self.runs.len() > MAX_RUNS
            || old[2..5] != old.len().to_le_bytes()[..3]
        {
            return None;
        }
        while let Some(new) = self.areas.iter().position(|area| area.offset.is_none()) {
            let len = self.areas[new].len;
            let taken =
                self.areas.iter().filter_map(|area| area.offset.map(|at| at..at + area.len));
            let is_free = |start: &usize| {
                (free.start..=free.end - len).contains(start)
                    && taken.clone().all(|area| area.end <= *start || area.start >= start + len)
            };
            let start = taken.clone().map(|area| area.end).chain([free.start]).find(is_free)?;
            self.areas[new].offset = Some(start);
        }
        for area in &self.areas {
            fill_blank(&mut self.head, area, area.offset?);
        }
        self.add_preamble(old.len(), room);
        Some(())
    }

    /// Builds the whole value.
    fn lay_out(&mut self, old: &[u8]) -> Result<()> {
        if self.is_rationed {
            return Err(Error::rationed());
        }
        // The head gets slack, so that its numbers can grow without moving the areas. Several areas
        // get a gap after them, for the small ones to grow into.
        let (head, bulk) = (self.head.len() - 2, self.area_bytes());
        let room = head + self.reserved + ((head + bulk) / 8).min(32).max(bulk / 512);
        let gap = if self.areas.len() > 1 { bulk / 16 } else { 0 };
        let size = PREAMBLE_BYTES + room + bulk + gap + 1;
        if size >= 1 << 24 || room >= 1 << 16 {
            return Err(Error::new(
                "the account would pass 16 MiB; spread its limits over more keys",
            ));
        }
        let mut offset = PREAMBLE_BYTES + room;
        for area in &self.areas {
            fill_blank(&mut self.head, area, offset);
            offset += area.len;
        }
        self.add_preamble(size, room);

        let value = &mut self.head;
        value.reserve(size - value.len());
        value.resize(PREAMBLE_BYTES + room, 0);
        for (index, area) in self.areas.iter().enumerate() {
            let start = value.len();
            match area.offset {
                Some(offset) => value.extend_from_slice(&old[offset..][..area.len]),
                None => value.resize(start + area.len, 0),
            }
            for run in self.runs.iter().filter(|run| run.area == index) {
                let bytes = &self.bulk[run.bytes.clone()];
                value[start + run.offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
        value.resize(size, 0);
        Ok(())
    }

    fn area_bytes(&self) -> usize {
        self.areas.iter().map(|area| area.len).sum()
    }

    fn add_preamble(&mut self, size: usize, room: usize) {
        let ([size_0, size_1, size_2, ..], [room_0, room_1, ..]) =
            (size.to_le_bytes(), room.to_le_bytes());
        let len = self.head.len();
        let head = self.head.fixed(0, PREAMBLE_BYTES - 2);
        head.copy_within(2..len, PREAMBLE_BYTES);
        head[1..PREAMBLE_BYTES]
            .copy_from_slice(&[WITH_AREAS, size_0, size_1, size_2, room_0, room_1]);
    }

    /// For [`WriteKind::Patches`], each run of bytes after the head, and its offset in the value.
    pub fn runs(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.runs.iter().map(|run| {
            let area = self.areas[run.area].offset.unwrap_or_default();
            (area + run.offset, &self.bulk[run.bytes.clone()])
        })
    }

    /// About how many bytes it will replicate.
    pub fn size(&self, kind: WriteKind) -> usize {
        self.head.len() + if kind == WriteKind::Patches { self.bulk.len() } else { 0 }
    }

    /// For [`WriteKind::Patches`], the parts of the value to replicate. The first starts at 0.
    pub fn ranges_to_send(&self) -> ArrayVec<Range<usize>, { MAX_RUNS + 1 }> {
        let mut ranges = ArrayVec::new();
        let mut last = 0..self.head.len();
        for (offset, bytes) in self.runs() {
            if (last.start..=last.end + MAX_GAP).contains(&offset) {
                last.end = last.end.max(offset + bytes.len());
            } else {
                ranges.push(mem::replace(&mut last, offset..offset + bytes.len()));
            }
        }
        ranges.push(last);
        ranges
    }

    /// Readies the draft for another call, and gives back the memory of a large write.
    pub fn recycle(&mut self) {
        if self.areas.is_empty() {
            return;
        }
        for buffer in [&mut self.head, &mut self.bulk] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
        self.areas.clear();
        self.runs.clear();
        self.runs.shrink_to(MAX_RUNS);
    }
}

fn fill_blank(head: &mut [u8], area: &Placed, offset: usize) {
    head[area.blank..][..3].copy_from_slice(&offset.to_le_bytes()[..3]);
}
