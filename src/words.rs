//! The argument reader: keywords, counts and durations, from borrowed bytes.

use std::ops::RangeInclusive;

use crate::error::{Error, Quoted, Result};
use crate::units::Span;

/// No number or duration is longer, so a huge argument is refused unread.
const MAX_NUMBER_BYTES: usize = 64;

pub const DURATION: &str =
    "seconds, or a number with ms, s, m, h, d or w, from 1ms to 3650d (such as 60, 0.5 or 15m)";
const DURATION_WITH_UNIT: &str =
    "a number with a unit (ms, s, m, h, d or w): 0ms, or from 1ms to 3650d (such as 500ms or 5s)";

/// The words of a call or a rule that are still to be read.
pub struct Words<'a, W>(&'a [W]);

impl<'a, W: AsRef<[u8]>> Words<'a, W> {
    pub fn new(words: &'a [W]) -> Self {
        Self(words)
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.0.first().map(W::as_ref)
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().map(W::as_ref)
    }

    /// The next word, which the grammar calls `name`.
    #[inline(always)]
    pub fn expect(&mut self, name: &str, accepted: &str) -> Result<&'a [u8]> {
        self.next().ok_or_else(|| missing(name, accepted))
    }

    #[inline(always)]
    pub fn count(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
        count(name, self.expect(name, "a whole number")?, range)
    }

    #[inline(always)]
    pub fn duration(&mut self, name: &str) -> Result<Span> {
        duration(name, self.expect(name, DURATION)?)
    }

    /// A mode's duration. It needs a unit, because Redis users read `BLOCK 5000` as milliseconds.
    pub fn duration_with_unit(&mut self, name: &str) -> Result<Span> {
        let word = self.expect(name, DURATION_WITH_UNIT)?;
        span(word, None)
            .filter(|span| *span == Span::ZERO || *span >= Span::MILLISECOND)
            .ok_or_else(|| invalid_duration(name, word, DURATION_WITH_UNIT))
    }
}

#[cold]
fn missing(name: &str, accepted: &str) -> Error {
    Error::new(format_args!("missing {name}: expected {accepted}"))
}

/// Whether `word` is `keyword`, in any case.
pub fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// Fills an option's `slot`, which no earlier word may have filled.
pub fn once<T>(slot: &mut Option<T>, value: T, word: &[u8]) -> Result<()> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err(Error::new(format_args!(
            "option {} repeats or conflicts with an earlier one",
            Quoted(word)
        ))),
    }
}

/// Decimal digits and nothing else, for a number below 10^19.
#[inline(always)]
pub fn digits(word: &[u8]) -> Option<u64> {
    match leading_digits(word) {
        (value, []) => value,
        _ => None,
    }
}

/// The digits at the start of `word`, if there are any and they are below 10^19, and the rest.
#[inline(always)]
fn leading_digits(word: &[u8]) -> (Option<u64>, &[u8]) {
    const FULL: u64 = 10_u64.pow(18);
    if word.len() > MAX_NUMBER_BYTES {
        return (None, word);
    }
    let (mut value, mut read) = (0, 0);
    for byte in word {
        let digit = u64::from(*byte).wrapping_sub(b'0'.into());
        if digit > 9 || value >= FULL {
            break;
        }
        value = value * 10 + digit;
        read += 1;
    }
    ((read > 0).then_some(value), &word[read..])
}

#[inline(always)]
pub fn count(name: &str, word: &[u8], range: RangeInclusive<u64>) -> Result<u64> {
    match digits(word) {
        Some(count) if range.contains(&count) => Ok(count),
        _ => Err(invalid_count(name, word, range)),
    }
}

#[cold]
fn invalid_count(name: &str, word: &[u8], range: RangeInclusive<u64>) -> Error {
    let (least, most) = range.into_inner();
    Error::invalid(name, word, format_args!("a whole number from {least} to {most}"))
}

/// A period, ban or time to live. A bare number is seconds.
#[inline(always)]
pub fn duration(name: &str, word: &[u8]) -> Result<Span> {
    span(word, Some(Span::SECOND))
        .filter(|span| *span >= Span::MILLISECOND)
        .ok_or_else(|| invalid_duration(name, word, DURATION))
}

/// Whether `word` was meant as a duration rather than a keyword, valid or not.
pub fn looks_like_duration(word: &[u8]) -> bool {
    !word.first().is_some_and(u8::is_ascii_alphabetic) || unit(word).is_some()
}

/// Whether `word` is one calendar month.
pub fn is_month(word: &[u8]) -> bool {
    is_month_unit(word.strip_prefix(b"1").unwrap_or(word))
}

fn is_month_unit(unit: &[u8]) -> bool {
    ["mo", "month", "months"].iter().any(|name| is(unit, name))
}

#[cold]
fn invalid_duration(name: &str, word: &[u8], accepted: &str) -> Error {
    let number =
        word.iter().take(MAX_NUMBER_BYTES).take_while(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    let unit = &word[number.count()..];
    if unit == b"M" {
        Error::invalid(name, word, "m for minutes or mo for a month, as in 1m or 1mo")
    } else if is_month_unit(unit) {
        let hint = "a fixed length, such as 30d; only FIXED's period can be a month, and only 1mo";
        Error::invalid(name, word, hint)
    } else {
        Error::invalid(name, word, accepted)
    }
}

/// Reads a duration of up to [`Span::LONGEST`], to the nearest microsecond.
#[inline(always)]
fn span(word: &[u8], default_unit: Option<Span>) -> Option<Span> {
    let micros = match leading_digits(word) {
        _ if word.len() > MAX_NUMBER_BYTES => None,
        (whole, [b'.', rest @ ..]) => with_fraction(whole, rest, default_unit),
        (whole, []) => whole?.checked_mul(default_unit?.micros()),
        (whole, suffix) => whole.unwrap_or(1).checked_mul(unit(suffix)?.micros()),
    };
    micros.map(Span::from_micros).filter(|span| *span <= Span::LONGEST)
}

/// The microseconds in a duration with a decimal point, given what follows the point.
fn with_fraction(whole: Option<u64>, rest: &[u8], default_unit: Option<Span>) -> Option<u64> {
    let (fraction, suffix) =
        rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let whole = if fraction.is_empty() { whole? } else { whole.unwrap_or(0) };
    let unit = if suffix.is_empty() { default_unit } else { unit(suffix) }?.micros();
    // Long multiplication from the last digit is exact for a fraction of any length.
    let halves =
        fraction.iter().rfold(0, |carry, digit| (u64::from(digit - b'0') * unit * 2 + carry) / 10);
    whole.checked_mul(unit)?.checked_add(halves.div_ceil(2))
}

#[inline(always)]
fn unit(word: &[u8]) -> Option<Span> {
    match word {
        [b'm' | b'M', b's' | b'S'] => Some(Span::MILLISECOND),
        [b's' | b'S'] => Some(Span::SECOND),
        // Not `M`, which means a month to as many people as it means a minute.
        [b'm'] => Some(Span::MINUTE),
        [b'h' | b'H'] => Some(Span::HOUR),
        [b'd' | b'D'] => Some(Span::DAY),
        [b'w' | b'W'] => Some(Span::WEEK),
        [singular @ .., b's' | b'S'] | singular => spelled_unit(singular),
    }
}

fn spelled_unit(word: &[u8]) -> Option<Span> {
    const SPELLED: [(&str, Span); 8] = [
        ("millisecond", Span::MILLISECOND),
        ("sec", Span::SECOND),
        ("second", Span::SECOND),
        ("min", Span::MINUTE),
        ("minute", Span::MINUTE),
        ("hour", Span::HOUR),
        ("day", Span::DAY),
        ("week", Span::WEEK),
    ];
    SPELLED.iter().find(|(name, _)| is(word, name)).map(|(_, span)| *span)
}
