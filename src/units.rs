//! Time in whole microseconds, and the bounds that keep all arithmetic in range.
//!
//! Counts stay below 2^51, periods below 2^49 and instants below 2^56. So a sum of a few fits a
//! `u64`, and a product of two fits a `u128`.

use std::ops::{Add, Sub};

/// The largest limit or cost.
pub const MAX_COUNT: u64 = 1_000_000_000_000_000;

/// The most units that a key can have in use, debt included.
pub const MAX_IN_USE: u64 = 2 * MAX_COUNT;

/// A quotient that is known to fit a `u64`, and the remainder.
pub fn divide(dividend: u128, divisor: u64) -> (u64, u64) {
    // The usual dividend fits a word, which takes one instruction and not a call.
    let quotient = match u64::try_from(dividend) {
        Ok(dividend) => dividend / divisor,
        Err(_) => (dividend / u128::from(divisor)) as u64,
    };
    (quotient, (dividend as u64).wrapping_sub(quotient.wrapping_mul(divisor)))
}

/// A quotient that is known to fit a `u64`, rounded up.
pub fn divide_up(dividend: u128, divisor: u64) -> u64 {
    let (quotient, remainder) = divide(dividend, divisor);
    quotient + u64::from(remainder > 0)
}

/// As `div_ceil`, which costs twice as much because it allows for overflow. No time comes near that.
#[expect(clippy::manual_div_ceil)]
pub const fn round_up(micros: u64, unit: u64) -> u64 {
    (micros + (unit - 1)) / unit
}

/// A length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(u64);

impl Span {
    pub const ZERO: Self = Self(0);
    pub const MICROSECOND: Self = Self(1);
    pub const MILLISECOND: Self = Self(1_000);
    pub const SECOND: Self = Self::MILLISECOND.times(1_000);
    pub const MINUTE: Self = Self::SECOND.times(60);
    pub const HOUR: Self = Self::MINUTE.times(60);
    pub const DAY: Self = Self::HOUR.times(24);
    pub const WEEK: Self = Self::DAY.times(7);
    /// The longest duration that a caller can name.
    pub const LONGEST: Self = Self::DAY.times(3_650);
    /// A hundred years: the longest that a bucket may take to drain.
    pub const HORIZON: Self = Self::DAY.times(36_525);

    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub const fn micros(self) -> u64 {
        self.0
    }

    /// Whole milliseconds, rounded up.
    pub const fn millis(self) -> u64 {
        round_up(self.0, 1_000)
    }

    pub fn whole_seconds(self) -> Option<u64> {
        self.0.is_multiple_of(Self::SECOND.0).then_some(self.0 / Self::SECOND.0)
    }

    pub const fn times(self, factor: u64) -> Self {
        Self(self.0 * factor)
    }

    /// `count x self` in microseconds, which cannot overflow.
    pub fn scale(self, count: u64) -> u128 {
        u128::from(self.0) * u128::from(count)
    }
}

/// A moment on the server's clock, counted from the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    pub const EPOCH: Self = Self(0);
    /// The last reading of the clock that we believe, in the year 2255.
    pub const LAST: Self = Self(1 << 53);
    /// The last that a key can hold. Turns and bans run ahead of the clock.
    pub const LAST_STORED: Self = Self(1 << 54);
    /// Stands for the end of something that has none.
    pub const NEVER: Self = Self(1 << 55);

    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub const fn micros(self) -> u64 {
        self.0
    }

    /// Unix milliseconds, rounded up so that an expiry is never early.
    pub const fn millis(self) -> u64 {
        round_up(self.0, 1_000)
    }

    /// Unix seconds, rounded down.
    pub const fn seconds(self) -> u64 {
        self.0 / 1_000_000
    }

    /// The time from `earlier` to this; zero if it is not earlier.
    pub const fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }

    /// The last multiple of `step` since the epoch that is not after this.
    pub const fn floor(self, step: Span) -> Self {
        Self(self.0 - self.0 % step.0)
    }

    /// The first multiple of `step` since the epoch that is not before this.
    pub const fn ceil(self, step: Span) -> Self {
        Self(self.0.next_multiple_of(step.0))
    }
}

impl Add<Span> for Instant {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0 + span.0)
    }
}

/// Stops at [`Instant::EPOCH`].
impl Sub<Span> for Instant {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}
