//! The model has no formula for any wait. It tries times until one works.

use crate::call::MILLISECOND;

/// The least number for which `holds`, given that it then holds for every greater one.
pub fn least(holds: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, 0);
    while !holds(high) {
        (low, high) = (high + 1, 2 * high + 1);
    }
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    high
}

/// The first instant from `now` on at which `holds`.
pub fn first_instant(now: u64, holds: impl Fn(u64) -> bool) -> u64 {
    now + least(|micros| holds(now + micros))
}

/// The fewest whole milliseconds after which `holds`.
pub fn millis_until(now: u64, holds: impl Fn(u64) -> bool) -> i64 {
    least(|millis| holds(now + millis * MILLISECOND)) as i64
}
