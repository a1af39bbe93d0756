//! The bulk of a part, which a call reads and changes in place.

/// A run of a stored value's bytes.
#[derive(Clone, Copy)]
pub struct Area<'a> {
    /// From its start to the end of the value, so that a whole word can be loaded at once.
    onward: &'a [u8],
    len: usize,
}

impl<'a> Area<'a> {
    pub const EMPTY: Self = Self { onward: &[], len: 0 };

    pub fn new(value: &'a [u8], offset: usize, len: usize) -> Self {
        Self { onward: &value[offset..], len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Where it starts in its value, which has so many bytes.
    pub(super) fn offset(&self, value_len: usize) -> usize {
        value_len - self.onward.len()
    }

    pub fn bytes(&self) -> &'a [u8] {
        &self.onward[..self.len]
    }

    /// The `len` bytes from `offset`.
    pub fn part(&self, offset: usize, len: usize) -> Self {
        Self::new(self.onward, offset, len)
    }

    /// The little-endian integer of up to 8 bytes at `offset`.
    #[inline(always)]
    pub(super) fn get(&self, offset: usize, width: usize) -> u64 {
        let rest = &self.onward[offset..];
        match rest.first_chunk() {
            Some(word) => low_bytes(u64::from_le_bytes(*word), width),
            None => rest.iter().take(width).rfold(0, |value, byte| value << 8 | u64::from(*byte)),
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
