//! Appends fields, in the forms that [`super::Fields`] reads.

use super::{SPAN_UNITS, WIDE};
use crate::units::{Instant, Span};

pub trait Put {
    /// The low `width` bytes of `value`.
    fn fixed(&mut self, value: u64, width: usize) -> &mut Self;

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self;

    fn byte(&mut self, byte: u8) -> &mut Self;

    /// In LEB128: seven bits to a byte, and the top bit says "more".
    #[inline(always)]
    fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8)
    }

    #[inline(always)]
    fn long_number(&mut self, mut number: u128) -> &mut Self {
        while number > u64::MAX.into() {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.number(number as u64)
    }

    fn text(&mut self, text: &[u8]) -> &mut Self {
        self.number(text.len() as u64).bytes(text)
    }

    fn instant(&mut self, instant: Instant) -> &mut Self {
        self.fixed(instant.micros(), WIDE)
    }

    /// In the largest unit that divides it, so that `30s`, `15m` and `24h` each take one byte.
    #[inline(always)]
    fn span(&mut self, span: Span) -> &mut Self {
        let in_unit = |unit: usize| {
            let (micros, length) = (span.micros(), SPAN_UNITS[unit]);
            micros.is_multiple_of(length).then(|| (micros / length) << 2 | unit as u64)
        };
        let coarsest = in_unit(3).or_else(|| in_unit(2)).or_else(|| in_unit(1));
        self.number(coarsest.unwrap_or(span.micros() << 2))
    }
}

impl Put for Vec<u8> {
    fn fixed(&mut self, value: u64, width: usize) -> &mut Self {
        let end = self.len() + width;
        self.extend_from_slice(&value.to_le_bytes());
        self.truncate(end);
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }

    fn byte(&mut self, byte: u8) -> &mut Self {
        self.push(byte);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored::Head;

    fn written(write: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) -> Vec<u8> {
        write(&mut b"\xC1A".to_vec()).clone()
    }

    #[test]
    fn a_number_reads_back_on_each_side_of_every_width() {
        for number in (0..126).flat_map(|bit| [(1_u128 << bit) - 1, 1 << bit]) {
            let value = written(|out| out.long_number(number));
            assert_eq!(value.len() - 2, (number | 1).ilog2() as usize / 7 + 1);
            let Some(Ok(Head::Account(mut fields))) = Head::of(&value) else { unreachable!() };
            assert_eq!((fields.long_number(), fields.left()), (Ok(number), 0));
        }
    }

    #[test]
    fn a_span_is_stored_in_its_largest_whole_unit() {
        for (span, bytes) in [
            (Span::SECOND.times(30), &[30 << 2 | 1][..]),
            (Span::MINUTE.times(15), &[15 << 2 | 2]),
            (Span::DAY, &[24 << 2 | 3]),
            (Span::MILLISECOND, &[0xA0, 0x1F]),
        ] {
            assert_eq!(&written(|out| out.span(span))[2..], bytes);
        }
    }
}
