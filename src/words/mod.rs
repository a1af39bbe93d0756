//! The argument reader: keywords, counts, durations and rates, from borrowed bytes.
//!
//! An application that fails open has no limit at all while its calls are errors. So each reader
//! accepts every spelling that can mean only one thing, and otherwise says what to write. It tries
//! the plain spelling first (`100`, `60`, `1m`) and leaves the others to a `#[cold]` function.

mod count;
mod duration;
mod rate;
mod text;

use std::ops::RangeInclusive;

pub use count::{count, digits};
pub use duration::{Length, duration, looks_like_duration};
pub use rate::Rate;
pub use text::{MAX_NAME_BYTES, is_name, name, split, trim, with_comma_between_digits};

use crate::error::{Error, Quoted, Result};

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
    #[inline(always)]
    pub fn expect(&mut self, name: &str, accepted: &str) -> Result<&'a [u8]> {
        self.next().ok_or_else(|| missing(name, accepted))
    }

    #[inline]
    pub fn count(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
        count(name, self.expect(name, count::ACCEPTED)?, range)
    }

    /// A count that may also be `unlimited`.
    #[inline]
    pub fn limit(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
        count::limit(name, self.expect(name, count::ACCEPTED)?, range)
    }
}

#[cold]
fn missing(name: &str, accepted: &str) -> Error {
    Error::new(format_args!("missing {name}: expected {accepted}"))
}

/// Whether `word` is `keyword`, in any case.
#[inline(always)]
pub fn is(word: &[u8], keyword: &str) -> bool {
    word.len() == keyword.len()
        && (word == keyword.as_bytes() || word.eq_ignore_ascii_case(keyword.as_bytes()))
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

/// Splits `word` before its first byte that does not pass `test`.
fn split_while(word: &[u8], test: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    word.split_at(word.iter().position(|byte| !test(byte)).unwrap_or(word.len()))
}

/// Checks a table of inputs, each with a part of the error that it must give.
#[cfg(test)]
#[track_caller]
pub fn assert_errors<T>(read: impl Fn(&[u8]) -> Result<T>, table: &[(&str, &str)]) {
    for (input, expected) in table {
        let Err(error) = read(input.as_bytes()) else { panic!("{input:?} was accepted") };
        assert!(error.text().contains(expected), "{input:?} gave: {error}");
    }
}
