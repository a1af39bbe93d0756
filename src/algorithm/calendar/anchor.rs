//! The moment from which a rule's windows, or a customer's months, are counted.

use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, Time};

use super::{Origin, Zone};
use crate::error::{Error, Result};
use crate::words;

/// More than an RFC 3339 time with nanoseconds has.
const MAX_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor(Moment);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Moment {
    /// Midnight in the rule's zone.
    Date(Date),
    /// Unix microseconds that a `Timestamp` can hold.
    Time(i64),
}

impl Anchor {
    pub const ACCEPTED: &str =
        "a date (2026-01-31), a time with its offset (2026-01-31T09:30:00Z) or Unix seconds";

    pub fn parse(word: &[u8]) -> Result<Self> {
        let moment = match word {
            _ if word.len() > MAX_BYTES => None,
            [_, _, _, _, b'-', _, _, b'-', _, _] => parse(word).map(Moment::Date),
            [_, _, _, _, b'-', ..] => parse(word).map(Moment::at),
            _ => unix_seconds(word).map(Moment::at),
        };
        moment.map(Self).ok_or_else(|| Error::invalid("ANCHOR date", word, Self::ACCEPTED))
    }

    /// The anchor as the clocks of `zone` showed it.
    pub(super) fn origin(self, zone: &Zone) -> Origin {
        let (date, time_of_day) = match self.0 {
            Moment::Date(date) => (date, 0),
            Moment::Time(micros) => {
                let local = zone.to_local(timestamp(micros));
                (local.date(), local.time().duration_since(Time::midnight()).as_micros() as i64)
            }
        };
        let month = (i64::from(date.year()) - 1970) * 12 + i64::from(date.month() - 1);
        Origin { month, day: i64::from(date.day() - 1), time_of_day }
    }
}

impl Moment {
    fn at(time: Timestamp) -> Self {
        Self::Time(time.as_microsecond())
    }
}

fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).expect("it came from a timestamp")
}

/// Year 0 is left out: an offset could move it to a year whose text does not read back.
fn parse<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok().filter(|text| !text.starts_with("0000"))?.parse().ok()
}

fn unix_seconds(word: &[u8]) -> Option<Timestamp> {
    match words::count("seconds", word, 0..=i64::MAX as u64).ok()? {
        // Whoever writes `15` or `20260131` means a day, and no moment in 1970.
        1..=31 | 19_700_101..=21_001_231 => None,
        seconds => Timestamp::from_second(seconds as i64).ok(),
    }
}

/// Canonical text: a date, or a time in UTC.
impl Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Moment::Date(date) => date.fmt(f),
            Moment::Time(micros) => timestamp(micros).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_anchor_has_one_canonical_text() {
        for (word, canonical) in [
            ("2026-01-31", "2026-01-31"),
            ("0001-01-01", "0001-01-01"),
            ("9999-12-31", "9999-12-31"),
            ("2026-01-31T09:30:00Z", "2026-01-31T09:30:00Z"),
            ("2026-01-31t09:30:00.000z", "2026-01-31T09:30:00Z"),
            ("2026-01-31 17:30:00+08:00", "2026-01-31T09:30:00Z"),
            ("2026-01-31T09:30:00.123456789Z", "2026-01-31T09:30:00.123456Z"),
            ("1969-07-20T20:17:40Z", "1969-07-20T20:17:40Z"),
            ("1769851800", "2026-01-31T09:30:00Z"),
            ("1769851800.0", "2026-01-31T09:30:00Z"),
            ("0", "1970-01-01T00:00:00Z"),
        ] {
            let anchor = Anchor::parse(word.as_bytes()).unwrap();
            assert_eq!(anchor.to_string(), canonical);
            assert_eq!(Anchor::parse(canonical.as_bytes()), Ok(anchor));
        }
    }

    #[test]
    fn a_date_that_is_wrong_or_in_doubt_is_refused() {
        let wrong =
            ["", "now", "2026-02-30", "2026-1-31", "0000-01-01", "-1", "2026-01-31T25:00:00Z"];
        let in_doubt = ["15", "20260131", "01/02/2026", "2026-01-31T09:30:00", "1769851800000"];
        for word in wrong.iter().chain(&in_doubt) {
            words::assert_errors(Anchor::parse, &[(word, Anchor::ACCEPTED)]);
        }
    }
}
