//! The bulk of a part, which a call reads and changes in place.

/// A run of a stored value's bytes.
#[derive(Clone, Copy)]
pub struct Area<'a> {
    /// All of it, so that a whole word can be loaded at once.
    value: &'a [u8],
    pub(super) offset: usize,
    len: usize,
}

impl<'a> Area<'a> {
    pub const EMPTY: Self = Self { value: &[], offset: 0, len: 0 };

    pub fn new(value: &'a [u8], offset: usize, len: usize) -> Self {
        Self { value, offset, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &'a [u8] {
        &self.value[self.offset..][..self.len]
    }

    /// The `len` bytes from `offset`.
    pub fn part(&self, offset: usize, len: usize) -> Self {
        Self { offset: self.offset + offset, len, ..*self }
    }

    /// The little-endian integer of up to 8 bytes at `offset`.
    #[inline(always)]
    pub(super) fn get(&self, offset: usize, width: usize) -> u64 {
        low_bytes(self.word(offset), width)
    }

    /// The 8 bytes at `offset`, or as many as the value has.
    #[inline(always)]
    fn word(&self, offset: usize) -> u64 {
        let rest = &self.value[self.offset + offset..];
        match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => {
                let last = self.value.last_chunk().map_or(0, |last| u64::from_le_bytes(*last));
                last.unbounded_shr(8 * (8 - rest.len() as u32))
            }
        }
    }
}

/// The bytes that `value` needs, which for 0 is none.
pub fn width_of(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()).div_ceil(8) as usize
}

/// The low `width` bytes of `value`.
pub fn low_bytes(value: u64, width: usize) -> u64 {
    value & !u64::MAX.unbounded_shl(8 * width as u32)
}
