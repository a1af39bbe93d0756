//! Rates: `100 1m`, and also `100/minute`, `10r/s`, `100 / minute` and `5 per 15 minutes`.

use std::ops::RangeInclusive;

use arrayvec::ArrayVec;

use super::{Length, MAX_NUMBER_BYTES, Words, count, digits, duration, is, split, split_while};
use crate::error::{Error, Result};

/// As in `5 per 15 minutes`.
const MAX_RATE_WORDS: usize = 4;
const MAX_RATE_BYTES: usize = 2 * MAX_NUMBER_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub count: u64,
    pub period: Length,
}

impl<W: AsRef<[u8]>> Words<'_, W> {
    /// A count, which the grammar calls `name` and which may be `unlimited`, and its period.
    #[inline(always)]
    pub fn rate(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<Rate> {
        let first = self.expect(name, count::ACCEPTED)?;
        match digits(first) {
            Some(count) if range.contains(&count) => Ok(Rate { count, period: self.per_period()? }),
            _ => self.spelled_rate(name, first, range),
        }
    }

    /// Reads a rate whose `first` word is more than digits.
    #[cold]
    fn spelled_rate(
        &mut self,
        name: &str,
        first: &[u8],
        range: RangeInclusive<u64>,
    ) -> Result<Rate> {
        if first.len() > MAX_RATE_BYTES {
            return Err(Error::invalid(name, first, count::ACCEPTED));
        }
        match split_while(first, |byte| !matches!(byte, b'/' | b' ')) {
            (number, [b'/', period @ ..]) => {
                // nginx writes `10r/s`.
                let number = number.strip_suffix(b"r").unwrap_or(number);
                let count = count::limit(name, number, range)?;
                Ok(Rate { count, period: self.period_after_separator(period)? })
            }
            ([_, ..], [b' ', _, ..]) => rate_in_one_argument(name, first, range),
            // Laravel writes `60,1`, for 60 calls in 1 minute.
            _ if first.contains(&b',')
                && !self.peek().is_some_and(duration::looks_like_duration) =>
            {
                Err(Error::invalid(name, first, "no comma: write a rate as 60/minute or 1000/day"))
            }
            _ => Ok(Rate { count: count::limit(name, first, range)?, period: self.per_period()? }),
        }
    }

    /// Reads a period, after `per` or a slash if there is one.
    #[inline(always)]
    fn per_period(&mut self) -> Result<Length> {
        match self.expect("period", duration::ACCEPTED)? {
            word @ [b'0'..=b'9', ..] => self.period(word),
            word => self.spelled_per_period(word),
        }
    }

    #[cold]
    fn spelled_per_period(&mut self, word: &[u8]) -> Result<Length> {
        match word {
            [b'/', period @ ..] => self.period_after_separator(period),
            _ if is(word, "per") => self.period_after_separator(b""),
            _ => self.period(word),
        }
    }

    /// Reads a period that starts in the `rest` of the separator's word, or else in the next word.
    fn period_after_separator(&mut self, rest: &[u8]) -> Result<Length> {
        let word = if rest.is_empty() { self.expect("period", duration::ACCEPTED)? } else { rest };
        self.period(word)
    }
}

/// Reads `"5 per 10 seconds"`, as an application passes it on from its own settings.
fn rate_in_one_argument(name: &str, text: &[u8], range: RangeInclusive<u64>) -> Result<Rate> {
    let all: ArrayVec<_, { MAX_RATE_WORDS + 1 }> = split(text).take(MAX_RATE_WORDS + 1).collect();
    let mut words = Words::new(&all);
    let rate = words.rate(name, range)?;
    match words.next() {
        None => Ok(rate),
        Some(_) => Err(Error::invalid(name, text, "a rate alone; give each option as an argument")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{MAX_COUNT, Span};
    use crate::words::assert_errors;

    /// The rate that `arguments` start with, and the number of them that are left.
    fn read(arguments: &[&[u8]]) -> Result<(Rate, usize)> {
        let mut words = Words::new(arguments);
        words.rate("limit", 1..=MAX_COUNT).map(|rate| (rate, words.0.len()))
    }

    fn read_text(text: &[u8]) -> Result<(Rate, usize)> {
        read(&split(text).collect::<Vec<_>>())
    }

    #[test]
    fn a_rate_is_one_word_or_several() {
        let seconds = |seconds| Length::Span(Span::SECOND.times(seconds));
        for (texts, count, period) in [
            (&["100 60", "100 1m", "100 minute", "1e2 PT1M", "100/60"][..], 100, seconds(60)),
            (&["100/minute", "100 / minute", "100/ min", "100 /m", "100r/m"], 100, seconds(60)),
            (&["5/30s", "5 per 30 seconds", "5.0 PER 30", "5/30 s"], 5, seconds(30)),
            (&["5 15 minutes", "5 per 15m", "5 / 0.25 hours"], 5, seconds(900)),
            (&["10r/s", "10 per second"], 10, seconds(1)),
            (&["unlimited/day", "unlimited 1d"], MAX_COUNT, seconds(86_400)),
            (&["1_000/month", "1000 1mo"], 1_000, Length::Months(1)),
            (&["9 2 months", "9/2mo"], 9, Length::Months(2)),
            (&["9 per year", "9/1y"], 9, Length::Months(12)),
        ] {
            let rate = Rate { count, period };
            for text in texts {
                assert_eq!(read_text(text.as_bytes()), Ok((rate, 0)), "{text}");
                assert_eq!(read_text(format!("{text} SHADOW").as_bytes()), Ok((rate, 1)), "{text}");
                assert_eq!(read(&[text.as_bytes(), b"SHADOW"]), Ok((rate, 1)), "{text}, whole");
            }
        }
    }

    #[test]
    fn a_wrong_rate_is_told_what_to_write() {
        assert_errors(
            read_text,
            &[
                ("1000-H", "as in 1000/hour"),
                ("60,1", "write a rate as 60/minute"),
                ("60,1 SHADOW", "write a rate as 60/minute"),
                ("1,000 1d", "write 1000 or 1_000"),
                ("2.5/s", "invalid limit '2.5'"),
                ("10k/day", "invalid limit '10k'"),
                ("0/s", "from 1 to"),
                ("/s", "invalid limit ''"),
                ("100/M", "1m or 1mo"),
                ("100 5 M", "1m or 1mo"),
                ("100/0s", "invalid period '0s'"),
                ("100/fortnight", "invalid period 'fortnight'"),
                ("100//s", "invalid period '/s'"),
                ("100 per per s", "invalid period 'per'"),
                ("100 500 months", "invalid period '500 months'"),
                ("100", "missing period"),
                ("100/", "missing period"),
                ("100 per", "missing period"),
                ("", "missing limit"),
            ],
        );
        assert_errors(|text| read(&[text]), &[("5 per 10 seconds SHADOW", "a rate alone")]);
    }
}
