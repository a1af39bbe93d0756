//! Reads a stored value. A field that is missing or out of range is damage, and never a panic.

use super::{
    Area, HEAD_ONLY, MAGIC, PREAMBLE_BYTES, SENT_WHOLE_BYTES, SPAN_UNITS, WIDE, WITH_AREAS,
};
use crate::error::{Error, Result};
use crate::units::{Instant, MAX_IN_USE, Span};

/// More padding than any write leaves after a head without areas.
const MAX_PADDING: usize = 16;

/// What a value's tag says it is.
pub enum Head<'a> {
    Account(Fields<'a>),
    /// The first part of an account, without its areas. A replica that had lost the key makes
    /// this out of the next patch.
    Remnant,
    /// Another of our formats.
    Other(Fields<'a>),
}

impl<'a> Head<'a> {
    /// `None` if the value is not ours.
    pub fn of(value: &'a [u8]) -> Option<Result<Self>> {
        let [MAGIC, letter, rest @ ..] = value else {
            return None;
        };
        let fields = Fields { value, rest };
        Some(match *letter {
            HEAD_ONLY => Ok(Self::Account(fields)),
            WITH_AREAS => Self::with_areas(fields),
            _ => Ok(Self::Other(fields)),
        })
    }

    fn with_areas(mut fields: Fields<'a>) -> Result<Self> {
        let (size, room) = (fields.fixed::<3>()? as usize, fields.fixed::<2>()? as usize);
        // No patch reaches the last byte, so what is made of patches alone is always short.
        if fields.value.len() < size && size > SENT_WHOLE_BYTES {
            return Ok(Self::Remnant);
        }
        ensure_intact(fields.value.len() == size && PREAMBLE_BYTES + room < size)?;
        Ok(Self::Account(Fields { rest: &fields.rest[..room], ..fields }))
    }
}

/// The unread part of a head. A copy reads the same fields again.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    value: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub const NONE: Self = Self { value: &[], rest: &[] };

    /// The fields that `area` holds.
    pub fn within(&self, area: Area<'a>) -> Self {
        Self { rest: area.bytes(), ..*self }
    }

    /// The second byte of the tag, which names the format.
    pub fn letter(&self) -> u8 {
        self.value[1]
    }

    /// Passes over the next byte if it is `expected`, and says whether it was.
    pub fn skip(&mut self, expected: u8) -> bool {
        self.rest.first() == Some(&expected) && self.byte().is_ok()
    }

    /// Likewise for several bytes.
    #[inline(always)]
    pub fn skip_all(&mut self, expected: &[u8]) -> bool {
        // They are so few that a loop beats a call of `memcmp`.
        let found = expected.len() <= self.rest.len()
            && expected.iter().zip(self.rest).all(|(a, b)| a == b);
        found && self.bytes(expected.len()).is_ok()
    }

    /// Whether no record follows.
    pub fn is_at_end(&self) -> bool {
        matches!(self.rest, [] | [0, ..])
    }

    /// The first byte of the next record, unless the head ends here.
    pub fn next_record(&mut self) -> Result<Option<u8>> {
        match self.rest {
            [] => Ok(None),
            [0, ..] if self.letter() == WITH_AREAS => Ok(None),
            [0, ..] => {
                let is_padding = self.rest.len() < MAX_PADDING && self.rest.last() == Some(&0);
                ensure_intact(is_padding).map(|()| None)
            }
            _ => self.byte().map(Some),
        }
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8> {
        self.rest.split_off_first().copied().ok_or_else(Error::damaged)
    }

    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(Error::damaged)
    }

    /// A length, and so many bytes.
    pub fn text(&mut self) -> Result<&'a [u8]> {
        self.number().and_then(|len| self.bytes(len as usize))
    }

    /// A little-endian integer of `WIDTH` bytes.
    #[inline(always)]
    pub fn fixed<const WIDTH: usize>(&mut self) -> Result<u64> {
        let (field, rest) = self.rest.split_first_chunk::<WIDTH>().ok_or_else(Error::damaged)?;
        self.rest = rest;
        let mut bytes = [0; 8];
        bytes[..WIDTH].copy_from_slice(field);
        Ok(u64::from_le_bytes(bytes))
    }

    /// An integer below 2^63, in LEB128: seven bits to a byte, and the top bit says "more".
    #[inline(always)]
    pub fn number(&mut self) -> Result<u64> {
        match self.nine_bytes()? {
            (number, false) => Ok(number),
            (_, true) => Err(Error::damaged()),
        }
    }

    /// As [`Self::number`], below 2^126.
    #[inline(always)]
    pub fn long_number(&mut self) -> Result<u128> {
        let (low, more) = self.nine_bytes()?;
        Ok(u128::from(low) | if more { u128::from(self.number()?) << 63 } else { 0 })
    }

    /// Up to 63 bits of LEB128, and whether more follow.
    #[inline(always)]
    fn nine_bytes(&mut self) -> Result<(u64, bool)> {
        let (mut number, mut rest) = (0, self.rest);
        for index in 0..9 {
            let byte = *rest.split_off_first().ok_or_else(Error::damaged)?;
            number |= u64::from(byte & 0x7F) << (7 * index);
            if byte < 0x80 {
                self.rest = rest;
                return Ok((number, false));
            }
        }
        self.rest = rest;
        Ok((number, true))
    }

    /// A count of units in use.
    #[inline(always)]
    pub fn units(&mut self) -> Result<u64> {
        let units = self.number()?;
        ensure_intact(units <= MAX_IN_USE).map(|()| units)
    }

    #[inline(always)]
    pub fn instant(&mut self) -> Result<Instant> {
        let instant = Instant::from_micros(self.fixed::<WIDE>()?);
        ensure_intact(instant <= Instant::LAST_STORED).map(|()| instant)
    }

    /// A number of microseconds, seconds, minutes or hours, with the unit in its low two bits.
    #[inline(always)]
    pub fn span(&mut self) -> Result<Span> {
        let number = self.number()?;
        let micros = (number >> 2).saturating_mul(SPAN_UNITS[number as usize & 3]);
        ensure_intact(micros <= Instant::LAST_STORED.micros()).map(|()| Span::from_micros(micros))
    }

    /// Where a part keeps its bulk.
    pub fn area(&mut self) -> Result<Area<'a>> {
        let (offset, len) = (self.fixed::<3>()? as usize, self.fixed::<3>()? as usize);
        ensure_intact(self.letter() == WITH_AREAS && offset + len < self.value.len())?;
        Ok(Area::new(self.value, offset, len))
    }

    /// The next `len` bytes of the head, to be read as an area is.
    pub fn inline_area(&mut self, len: usize) -> Result<Area<'a>> {
        let offset = self.rest.as_ptr().addr() - self.value.as_ptr().addr();
        self.bytes(len).map(|_| Area::new(self.value, offset, len))
    }

    /// How many bytes are unread.
    pub fn left(&self) -> usize {
        self.rest.len()
    }
}

/// Reports damage unless `holds`.
pub fn ensure_intact(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::damaged()) }
}
