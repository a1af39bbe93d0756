//! The argument reader: keywords, counts and durations, from borrowed bytes.

use std::ops::RangeInclusive;

use crate::error::{Error, Quoted, Result};
use crate::units::Span;

/// No number or duration is longer, so a huge argument is refused unread.
const MAX_NUMBER_BYTES: usize = 64;

/// The words of a call or a rule that are still to be read.
pub struct Words<'a, W>(&'a [W]);

impl<'a, W: AsRef<[u8]>> Words<'a, W> {
    pub fn new(words: &'a [W]) -> Self {
        Self(words)
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.0.first().map(W::as_ref)
    }

    pub fn next(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().map(W::as_ref)
    }

    /// The next word, which the grammar calls `name`.
    pub fn expect(&mut self, name: &str) -> Result<&'a [u8]> {
        self.next().ok_or_else(|| missing(name))
    }

    pub fn count(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
        count(name, self.expect(name)?, range)
    }

    pub fn duration(&mut self, name: &str) -> Result<Span> {
        duration(name, self.expect(name)?)
    }
}

#[cold]
fn missing(name: &str) -> Error {
    Error::new(format_args!("missing {name}"))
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

/// Decimal digits and nothing else, if they fit a `u64`.
pub fn digits(word: &[u8]) -> Option<u64> {
    if !(1..=MAX_NUMBER_BYTES).contains(&word.len()) {
        return None;
    }
    word.iter().try_fold(0_u64, |value, byte| {
        let digit = byte.checked_sub(b'0').filter(|digit| *digit <= 9)?;
        value.checked_mul(10)?.checked_add(digit.into())
    })
}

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
pub fn duration(name: &str, word: &[u8]) -> Result<Span> {
    const ACCEPTED: &str =
        "seconds, or a number with ms, s, m, h, d or w, from 1ms to 3650d (such as 60, 0.5 or 15m)";
    span(word, Some(Span::SECOND))
        .filter(|span| *span >= Span::MILLISECOND)
        .ok_or_else(|| invalid_duration(name, word, ACCEPTED))
}

/// A mode's duration. It needs a unit, because Redis users read `BLOCK 5000` as milliseconds.
pub fn duration_with_unit(name: &str, word: &[u8]) -> Result<Span> {
    const ACCEPTED: &str = "a number with a unit (ms, s, m, h, d or w), 0ms or from 1ms to 3650d (such as 500ms or 5s)";
    span(word, None)
        .filter(|span| *span == Span::ZERO || *span >= Span::MILLISECOND)
        .ok_or_else(|| invalid_duration(name, word, ACCEPTED))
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
    let (_, unit) = split_number(&word[..word.len().min(MAX_NUMBER_BYTES)]);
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
fn span(word: &[u8], default_unit: Option<Span>) -> Option<Span> {
    if word.is_empty() || word.len() > MAX_NUMBER_BYTES {
        return None;
    }
    let (number, suffix) = split_number(word);
    let unit = if suffix.is_empty() { default_unit } else { unit(suffix) }?.micros();
    let micros = match digits(number) {
        Some(whole) => whole.checked_mul(unit)?,
        None if number.is_empty() => unit,
        None => decimal_times(number, unit)?,
    };
    Some(Span::from_micros(micros)).filter(|span| *span <= Span::LONGEST)
}

fn split_number(word: &[u8]) -> (&[u8], &[u8]) {
    let in_number = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    word.split_at(word.iter().take_while(in_number).count())
}

/// `number x unit`, rounded half up, where `number` has a decimal point.
fn decimal_times(number: &[u8], unit: u64) -> Option<u64> {
    let point = number.iter().position(|byte| *byte == b'.')?;
    let (whole, fraction) = (&number[..point], &number[point + 1..]);
    let whole = if whole.is_empty() && !fraction.is_empty() { 0 } else { digits(whole)? };
    // Long multiplication from the last digit is exact for a fraction of any length.
    let halves = fraction.iter().rev().try_fold(0, |carry, byte| {
        let digit = char::from(*byte).to_digit(10)?;
        Some((u64::from(digit) * unit * 2 + carry) / 10)
    })?;
    whole.checked_mul(unit)?.checked_add(halves.div_ceil(2))
}

fn unit(word: &[u8]) -> Option<Span> {
    const SPELLED: [(&str, Span); 8] = [
        ("sec", Span::SECOND),
        ("second", Span::SECOND),
        ("min", Span::MINUTE),
        ("minute", Span::MINUTE),
        ("hour", Span::HOUR),
        ("day", Span::DAY),
        ("week", Span::WEEK),
        ("millisecond", Span::MILLISECOND),
    ];
    match word {
        [b'm' | b'M', b's' | b'S'] => Some(Span::MILLISECOND),
        [b's' | b'S'] => Some(Span::SECOND),
        // Not `M`, which means a month to as many people as it means a minute.
        [b'm'] => Some(Span::MINUTE),
        [b'h' | b'H'] => Some(Span::HOUR),
        [b'd' | b'D'] => Some(Span::DAY),
        [b'w' | b'W'] => Some(Span::WEEK),
        [singular @ .., b's' | b'S'] | singular => {
            let spelled = SPELLED.iter().find(|(name, _)| is(singular, name));
            spelled.map(|(_, span)| *span)
        }
    }
}
