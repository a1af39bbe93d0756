//! How one row of a [`super::Table`] is packed: each field in a fixed number of bytes, from 0 to 8.

use smallvec::SmallVec;

use super::{Area, Fields, ensure_intact};
use crate::error::Result;

/// Fields past its end are 0.
pub type Row = SmallVec<[u64; 12]>;

/// The bytes of each field, and whether there are tags.
#[derive(Clone)]
pub struct Layout {
    /// Where each field starts, and then where the last one ends.
    offsets: SmallVec<[u16; 24]>,
    pub(super) is_tagged: bool,
}

impl Layout {
    pub fn new(widths: impl IntoIterator<Item = usize>, is_tagged: bool) -> Self {
        let ends = widths.into_iter().scan(0, |end, width| {
            *end += width as u16;
            Some(*end)
        });
        Self { offsets: [0].into_iter().chain(ends).collect(), is_tagged }
    }

    /// Reads the widths of so many fields, two to a byte.
    #[inline(always)]
    pub(super) fn read(fields: &mut Fields, count: usize, is_tagged: bool) -> Result<Self> {
        let widths = fields.bytes(count.div_ceil(2))?;
        let (mut offsets, mut end, mut widest) =
            (SmallVec::from_elem(0, 2 * widths.len() + 1), 0, 0);
        for (ends, byte) in offsets[1..].as_chunks_mut().0.iter_mut().zip(widths) {
            let (first, second) = (u16::from(byte & 0xF), u16::from(byte >> 4));
            *ends = [end + first, end + first + second];
            (end, widest) = (ends[1], widest.max(first).max(second));
        }
        offsets.truncate(count + 1);
        ensure_intact(widest <= 8).map(|()| Self { offsets, is_tagged })
    }

    pub(super) fn write(&self, head: &mut Vec<u8>) {
        let ((pairs, odd), mut start) = (self.offsets[1..].as_chunks(), 0);
        for &[middle, end] in pairs {
            head.push(((end - middle) << 4 | (middle - start)) as u8);
            start = end;
        }
        odd.iter().for_each(|end| head.push((end - start) as u8));
    }

    pub(super) fn fields(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Where a field starts in a row, and its width.
    #[inline(always)]
    pub(super) fn place(&self, field: usize) -> (usize, usize) {
        match self.offsets.get(field..field + 2) {
            Some(&[start, end]) => (start.into(), (end - start).into()),
            _ => (0, 0),
        }
    }

    pub(super) fn width(&self, field: usize) -> usize {
        self.place(field).1
    }

    pub fn row_bytes(&self) -> usize {
        self.offsets[self.fields()].into()
    }

    /// How many rows `area` has room for.
    pub fn capacity(&self, area: Area) -> usize {
        area.len() / (self.row_bytes() + usize::from(self.is_tagged)).max(1)
    }

    #[inline(always)]
    pub(super) fn get(&self, row: Area, field: usize) -> u64 {
        let (start, width) = self.place(field);
        row.get(start, width)
    }

    /// Whether every value of `row` fits its field.
    pub(super) fn holds(&self, row: &[u64]) -> bool {
        let (own, others) = row.split_at(row.len().min(self.fields()));
        let mut fields = own.iter().zip(self.offsets.windows(2));
        fields.all(|(value, ends)| value.unbounded_shr(8 * u32::from(ends[1] - ends[0])) == 0)
            && others.iter().all(|value| *value == 0)
    }

    pub(super) fn decode(&self, stored: Area) -> Row {
        let mut row = Row::from_elem(0, self.fields());
        for (value, ends) in row.iter_mut().zip(self.offsets.windows(2)) {
            *value = stored.get(ends[0].into(), (ends[1] - ends[0]).into());
        }
        row
    }

    pub(super) fn encode(&self, row: &[u64], out: &mut Vec<u8>) {
        let (start, len) = (out.len(), self.row_bytes());
        out.resize(start + len + 8, 0);
        let bytes = &mut out[start..];
        for (value, offset) in row.iter().zip(&self.offsets) {
            // Each value is written whole, and the next overwrites its high bytes, which are 0.
            bytes[usize::from(*offset)..][..8].copy_from_slice(&value.to_le_bytes());
        }
        out.truncate(start + len);
    }
}
