//! GCRA, the smooth token bucket.
//!
//! **Promise.** A level drains steadily at `rate / period`, and a call passes if
//! `level + cost <= limit`. So no interval of length `t` admits more than
//! `limit + t x rate / period`.
//!
//! **State.** The level, and its time. The usual GCRA stores one arrival time, which needs a
//! rounded interval and loses its meaning when the rule changes.
//!
//! ```text
//! | numbers | time: 7 | level |
//! ```
//!
//! **Rounding.** None. The level is counted in *drops* of `1 / period` unit, and each microsecond
//! drains exactly `rate` drops.
//!
//! **Example.** At 10 per 60 s, ten calls raise the level to 10. The eleventh needs it down to 9,
//! which takes 6 s.

use super::hiding::Track;
use super::interface::{Algorithm, Placement, State, Surplus, too_deep};
use super::rule::{Numbers, Period};
use crate::error::Result;
use crate::stored::{Draft, Fields, Put, ensure_intact};
use crate::units::{Instant, MAX_IN_USE, Span, divide_up};

#[derive(Clone)]
pub struct Bucket {
    numbers: Numbers,
    period: Span,
    at: Instant,
    /// In drops.
    level: u128,
}

impl Bucket {
    /// A bucket that held so many `drops` at that time.
    pub fn with_level(numbers: Numbers, period: Span, at: Instant, drops: u128) -> Self {
        let bucket = Self { numbers, period, at, level: 0 };
        Self { level: drops.min(bucket.deepest()), ..bucket }
    }

    /// When the level will be 0, or else the bucket's own time.
    pub(super) fn empty_at(&self) -> Instant {
        self.down_to(0).unwrap_or(self.at)
    }

    pub(super) fn period(&self) -> Span {
        self.period
    }

    fn drops(&self, units: u64) -> u128 {
        self.period.scale(units)
    }

    /// The highest level that a bucket may have.
    fn deepest(&self) -> u128 {
        self.drops(MAX_IN_USE).min(Span::HORIZON.scale(self.numbers.rate))
    }
}

impl Algorithm for Bucket {
    fn write(&self, draft: &mut Draft) -> Result<()> {
        self.numbers.write(&mut draft.head);
        draft.head.instant(self.at).long_number(self.level);
        Ok(())
    }

    fn numbers(&self) -> Numbers {
        self.numbers
    }

    fn set_numbers(&mut self, numbers: Numbers) {
        self.numbers = numbers;
        self.level = self.level.min(self.deepest());
    }

    fn advance(&mut self, to: Instant) {
        self.level = self.level.saturating_sub(to.since(self.at).scale(self.numbers.rate));
        self.at = self.at.max(to);
    }

    fn used(&self) -> u64 {
        divide_up(self.level, self.period.micros())
    }

    fn down_to(&self, units: u64) -> Option<Instant> {
        let excess = self.level.saturating_sub(self.drops(units));
        (excess > 0).then(|| self.at + Span::from_micros(divide_up(excess, self.numbers.rate)))
    }

    fn take(&mut self, cost: u64, _: Placement) -> Result<Instant> {
        let wanted = self.level + self.drops(cost);
        self.level = wanted.min(self.deepest());
        if self.level == wanted { Ok(self.at) } else { Err(too_deep()) }
    }

    fn refund(&mut self, cost: u64, _age: Option<Span>) -> bool {
        let given = self.drops(cost).min(self.level);
        self.level -= given;
        given > 0
    }

    /// A level doesn't know whose units it holds. But it holds at least what would be left of this
    /// charge if nothing else had drained since, so giving that much back is safe.
    fn give_back(&mut self, Surplus { units, of, at, fastest_since }: Surplus) {
        let rate = self.numbers.rate.max(fastest_since.unwrap_or(0));
        let left = self.drops(of).saturating_sub(self.at.since(at).scale(rate));
        self.level = self.level.saturating_sub(left.min(self.drops(units)));
    }
}

impl State<'_> for Bucket {
    fn new(numbers: Numbers, period: Period) -> Self {
        Self::with_level(numbers, period.length(), Instant::EPOCH, 0)
    }

    #[inline(always)]
    fn read(period: Period, fields: &mut Fields) -> Result<Self> {
        let (numbers, at, level) =
            (Numbers::read(fields)?, fields.instant()?, fields.long_number()?);
        let bucket = Self { numbers, period: period.length(), at, level };
        ensure_intact(level <= bucket.deepest()).map(|()| bucket)
    }
}

impl Track for Bucket {
    fn cut_to(&mut self, units: u64) {
        self.level = self.level.min(self.drops(units));
    }

    fn exceeds(&self, other: &Self) -> bool {
        self.level > other.level
    }

    fn runs_with(&self, other: &Self) -> bool {
        (self.at, self.level, self.numbers.rate) == (other.at, other.level, other.numbers.rate)
    }
}
