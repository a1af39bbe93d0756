//! Where windows start, without the calendar library that the module uses.

use crate::call::{DAY, WEEK};

/// 1970-01-05.
const FIRST_MONDAY: u64 = 4 * DAY;

pub fn aligned_start(time: u64, period: u64) -> u64 {
    let origin = if period.is_multiple_of(WEEK) { FIRST_MONDAY } else { 0 };
    time - (time - origin) % period
}

/// Walks from 1970, a year and then a month at a time.
pub fn month_start(time: u64) -> u64 {
    let (mut start, mut year) = (0, 1970);
    while start + (337 + february(year)) * DAY <= time {
        start += (337 + february(year)) * DAY;
        year += 1;
    }
    for days in [31, february(year), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if time < start + days * DAY {
            break;
        }
        start += days * DAY;
    }
    start
}

fn february(year: u64) -> u64 {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    if leap { 29 } else { 28 }
}
