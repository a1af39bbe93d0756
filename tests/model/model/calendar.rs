//! Where the window that a charge opens starts and ends.

use std::ops::Range;

use jiff::civil::Date;
use jiff::{ToSpan, civil::date};

use crate::call::{DAY, Kind, Rule};

const WEEK: u64 = 7 * DAY;
const EPOCH: Date = date(1970, 1, 1);

pub fn window(rule: Rule, at: u64) -> Range<u64> {
    let start = match rule.kind {
        Kind::Month => return month(rule.anchor.unwrap_or(1), at),
        // Whole weeks start on Mondays, and the epoch was a Thursday.
        Kind::Aligned if rule.period.is_multiple_of(WEEK) => at - (at - 4 * DAY) % rule.period,
        Kind::Aligned | Kind::Counter => at - at % rule.period,
        _ => at,
    };
    start..start + rule.period
}

fn month(day: i8, at: u64) -> Range<u64> {
    let first = (EPOCH + ((at / DAY) as i64).days()).first_of_month();
    let start = |months_on: i32| {
        let first = first + months_on.months();
        let day = date(first.year(), first.month(), day.min(first.days_in_month()));
        day.duration_since(EPOCH).as_micros() as u64
    };
    if at < start(0) { start(-1)..start(0) } else { start(0)..start(1) }
}
