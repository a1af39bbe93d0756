//! redis-cell's GCRA, kept apart because its keys must stay readable by redis-cell.
//!
//! **Promise.** That of GCRA, at one unit per `interval`.
//!
//! **State.** The theoretical arrival time, which is when the bucket is empty again, as 19 decimal
//! digits of Unix nanoseconds. It has no tag.
//!
//! **Rounding.** The interval is `period / count`, cut to whole nanoseconds.
//!
//! **Example.** With a `max_burst` of 15 and 30 per 60 s, a call moves the arrival time 2 s on,
//! and passes unless that puts it more than 32 s ahead.

use crate::algorithm::Verdict;
use crate::error::{Error, Result};
use crate::units::{Instant, Span};
use crate::words::digits;

const DIGITS: usize = 19;
/// The last arrival time that has that many digits, in the year 2286.
const LAST_ARRIVAL: u64 = 10_u64.pow(DIGITS as u32) - 1;
const NANOS_PER_MICRO: u64 = 1_000;
const NANOS_PER_SECOND: u128 = 1_000_000_000;

pub struct Throttle {
    limit: u64,
    /// Nanoseconds per unit.
    interval: u64,
}

pub struct Decision {
    pub verdict: Verdict,
    pub remaining: u64,
    pub reset_at: Option<Instant>,
    /// The arrival time, if it has changed.
    pub new_arrival: Option<u64>,
}

impl Throttle {
    /// `count` must not be zero. A `limit` of zero refuses every unit.
    pub fn new(limit: u64, count: u64, period_seconds: u64) -> Result<Self> {
        let interval = u128::from(period_seconds) * NANOS_PER_SECOND / u128::from(count);
        if interval == 0 {
            return Err(Error::new(
                "rate too high: count / period must be at most one a nanosecond",
            ));
        }
        // Past this, redis-cell's own arithmetic overflows.
        if interval.saturating_mul(limit.max(1).into()) > i64::MAX as u128 {
            return Err(Error::new("rule too slow: the whole burst must refill within 292 years"));
        }
        Ok(Self { limit, interval: interval as u64 })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Whether a live key that this rule wrote could hold `arrival`.
    pub fn expects(&self, arrival: u64, now: Instant) -> bool {
        let nanos = |instant: Instant| instant.micros() * NANOS_PER_MICRO;
        (nanos(now - Span::SECOND)..=nanos(now) + self.interval * self.limit).contains(&arrival)
    }

    /// Takes `quantity`, or gives it back if it is negative.
    pub fn decide(&self, arrival: Option<u64>, quantity: i64, now: Instant) -> Result<Decision> {
        let increment = (self.interval as i64).checked_mul(quantity).ok_or_else(|| {
            Error::new(
                "quantity too large: quantity x period / count must fit 63 bits of nanoseconds",
            )
        })?;
        let now_nanos = now.micros() * NANOS_PER_MICRO;
        let after = |nanos: u64| now + Span::from_micros(nanos.div_ceil(NANOS_PER_MICRO));

        // The level of the bucket and its size, both in nanoseconds.
        let level = arrival.unwrap_or(0).saturating_sub(now_nanos);
        let size = self.interval * self.limit;
        let wanted = level.saturating_add_signed(increment);
        let (verdict, new_level) = if quantity < 0 || wanted <= size {
            (Verdict::Now, wanted)
        } else if increment as u64 > size {
            (Verdict::Never, level)
        } else {
            (Verdict::Later(after(wanted - size)), level)
        };
        let new_arrival = (new_level != level).then_some(now_nanos + new_level);
        if new_arrival > Some(LAST_ARRIVAL) {
            return Err(Error::new("quantity too large: the key must reset by the year 2286"));
        }
        let remaining = size.saturating_sub(new_level) / self.interval;
        Ok(Decision {
            verdict,
            remaining,
            reset_at: (new_level > 0).then(|| after(new_level)),
            new_arrival,
        })
    }
}

/// A stored arrival time. The length tells it from a counter that somebody keeps in the key.
pub fn arrival(stored: &[u8]) -> Option<u64> {
    digits(stored).filter(|_| stored.len() == DIGITS)
}

/// Puts the stored form of `arrival` in `value`.
pub fn write(arrival: u64, value: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(arrival).as_bytes();
    value.clear();
    value.resize(DIGITS - digits.len(), b'0');
    value.extend_from_slice(digits);
}
