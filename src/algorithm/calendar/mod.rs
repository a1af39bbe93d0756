//! Windows that follow the calendar: a length of time on a zone's clocks, or a number of months.
//!
//! Windows are numbered, and a window's start is computed from its number alone. So a short month
//! moves no later one: from 31 January they start on 28 February and then on 31 March. To find the
//! window around an instant, guess its number from the mean length and step to the right one.

mod anchor;
mod zone;

use std::ops::Range;

pub use anchor::Anchor;
pub use zone::Zone;

use crate::units::{Instant, Span};

/// Times in this module are signed microseconds since 1970, in UTC or on a zone's own clocks.
const DAY: i64 = Span::DAY.micros() as i64;
const WEEK: i64 = 7 * DAY;
/// The epoch was a Thursday.
const FIRST_MONDAY: i64 = 4 * DAY;
/// The calendar repeats after 400 years, which have 146,097 days.
const MEAN_MONTH: i64 = 146_097 * DAY / (400 * 12);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Calendar {
    /// Counted from an anchor, or else from the start of 1970, or for whole weeks from its first
    /// Monday. A day is 23 or 25 hours long when the clocks change.
    Every(Span, Zone),
    /// From 1 to 120 months, counted from January 1970 or from an anchor.
    Months(u8, Zone),
}

impl Calendar {
    /// The window that holds `instant`.
    pub fn around(&self, instant: Instant, anchor: Option<Anchor>) -> Range<Instant> {
        let time = instant.micros() as i64;
        match self {
            Self::Every(length, zone) => {
                let length = length.micros() as i64;
                let origin = match anchor {
                    Some(anchor) => anchor.origin(zone).months_later(0),
                    None if length % WEEK == 0 => FIRST_MONDAY,
                    None => 0,
                };
                let start = |window| zone.to_utc(origin + window * length);
                search(time, (time - start(0)).div_euclid(length), start)
            }
            Self::Months(months, zone) => {
                let months = i64::from(*months);
                let origin = anchor.map_or(Origin::EPOCH, |anchor| anchor.origin(zone));
                let elapsed = (time - origin.day * DAY) / MEAN_MONTH - origin.month;
                search(time, elapsed.div_euclid(months), |window| {
                    zone.to_utc(origin.months_later(window * months))
                })
            }
        }
    }
}

/// The window that holds `time`, given a `guess` at its number and the `start` of each.
fn search(time: i64, guess: i64, start: impl Fn(i64) -> i64) -> Range<Instant> {
    let (mut number, mut window) = (guess, start(guess)..start(guess + 1));
    while time < window.start {
        number -= 1;
        window = start(number)..window.start;
    }
    while time >= window.end {
        number += 1;
        window = window.end..start(number + 1);
    }
    Instant::from_micros(window.start.max(0) as u64)..Instant::from_micros(window.end as u64)
}

/// The local time from which windows are counted.
struct Origin {
    /// Months since January 1970.
    month: i64,
    /// Days since the first of that month.
    day: i64,
    time_of_day: i64,
}

impl Origin {
    const EPOCH: Self = Self { month: 0, day: 0, time_of_day: 0 };

    /// The same day and time in another month, or its last day if it is too short.
    fn months_later(&self, months: i64) -> i64 {
        let month = self.month + months;
        let mut day = first_day(month) + self.day;
        if self.day >= 28 {
            day = day.min(first_day(month + 1) - 1);
        }
        day * DAY + self.time_of_day
    }
}

/// The first day of a month. Both are counted from January 1970.
fn first_day(month: i64) -> i64 {
    // Count from March of the year 0, so that a leap day is the last day of its year.
    const MONTHS_TO_1970: i64 = 1970 * 12 - 2;
    const DAYS_TO_1970: i64 = 719_468;
    const DAYS_BEFORE: [u16; 12] = [0, 31, 61, 92, 122, 153, 184, 214, 245, 275, 306, 337];
    let months = (month + MONTHS_TO_1970) as u32;
    let (years, month) = (months / 12, months % 12);
    let leap_days = years / 4 - years / 100 + years / 400;
    i64::from(years * 365 + leap_days + u32::from(DAYS_BEFORE[month as usize])) - DAYS_TO_1970
}

#[cfg(test)]
mod tests;
