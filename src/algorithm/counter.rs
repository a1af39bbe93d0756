//! The sliding window, estimated from two counters.
//!
//! **Promise.** Windows start at multiples of the period since the epoch, and a call passes if
//! `current + previous x (1 - elapsed / period) + cost <= limit`. That assumes the previous
//! window's units were evenly spread, so a true window can hold up to twice the limit.
//!
//! **State.** The two counters, and their time.
//!
//! ```text
//! | numbers | time: 7 | current | previous |
//! ```
//!
//! **Rounding.** None that matters: limits and costs are whole, so the estimate fits exactly when
//! its ceiling does.
//!
//! **Example.** At 20 a minute, with 10 in the previous window, 5 in this one and 18 s elapsed,
//! the estimate is `5 + 10 x 0.7 = 12`. A call passes, and 7 remain.

use super::hiding::Track;
use super::interface::{Algorithm, Placement, State, Surplus, add_units};
use super::rule::{Numbers, Period};
use crate::error::Result;
use crate::stored::{Draft, Fields, Put, ensure_intact};
use crate::units::{Instant, MAX_IN_USE, Span, divide, divide_up};

#[derive(Clone)]
pub struct Counters {
    limit: u64,
    period: Span,
    at: Instant,
    /// The end of the current window.
    end: Instant,
    current: u64,
    previous: u64,
}

impl Counters {
    fn of(limit: u64, period: Span, at: Instant, current: u64, previous: u64) -> Self {
        Self { limit, period, at, end: at.floor(period) + period, current, previous }
    }

    /// How long before it has faded out a counter of `units` weighs `target`, which is less.
    fn fade(&self, units: u64, target: u64) -> Span {
        Span::from_micros(divide(self.period.scale(target), units).0)
    }
}

impl Algorithm for Counters {
    fn write(&self, draft: &mut Draft) -> Result<()> {
        self.numbers().write(&mut draft.head);
        draft.head.instant(self.at).number(self.current).number(self.previous);
        Ok(())
    }

    fn numbers(&self) -> Numbers {
        Numbers::of(self.limit)
    }

    fn set_numbers(&mut self, numbers: Numbers) {
        self.limit = numbers.limit;
    }

    fn advance(&mut self, to: Instant) {
        if to < self.end {
            self.at = self.at.max(to);
        } else {
            let previous = if to < self.end + self.period { self.current } else { 0 };
            *self = Self::of(self.limit, self.period, to, 0, previous);
        }
    }

    fn used(&self) -> u64 {
        let weighed = self.end.since(self.at).scale(self.previous);
        self.current + divide_up(weighed, self.period.micros())
    }

    fn down_to(&self, target: u64) -> Option<Instant> {
        if self.used() <= target {
            None
        } else if self.current <= target {
            Some(self.end - self.fade(self.previous, target - self.current))
        } else {
            Some(self.end + self.period - self.fade(self.current, target))
        }
    }

    fn take(&mut self, cost: u64, _: Placement) -> Result<Instant> {
        let most = MAX_IN_USE - (self.used() - self.current);
        add_units(&mut self.current, cost, most).map(|()| self.at)
    }

    fn adds_up_until(&self) -> Option<Instant> {
        Some(self.end)
    }

    fn refund(&mut self, cost: u64, age: Option<Span>) -> bool {
        let (mut start, mut owed) = (self.end, cost);
        for counter in [&mut self.current, &mut self.previous] {
            start = start - self.period;
            if age.is_none_or(|age| self.at.since(start) >= age) {
                let given = owed.min(*counter);
                *counter -= given;
                owed -= given;
            }
        }
        owed < cost
    }

    fn give_back(&mut self, Surplus { units: surplus, at, .. }: Surplus) {
        let start = self.end - self.period;
        if at >= start {
            self.current = self.current.saturating_sub(surplus);
        } else if at >= start - self.period {
            self.previous = self.previous.saturating_sub(surplus);
        }
    }
}

impl State<'_> for Counters {
    fn new(numbers: Numbers, period: Period) -> Self {
        Self::of(numbers.limit, period.length(), Instant::EPOCH, 0, 0)
    }

    #[inline(always)]
    fn read(period: Period, fields: &mut Fields) -> Result<Self> {
        let (limit, at) = (Numbers::read(fields)?.limit, fields.instant()?);
        let counters = Self::of(limit, period.length(), at, fields.units()?, fields.units()?);
        ensure_intact(counters.used() <= MAX_IN_USE).map(|()| counters)
    }
}

impl Track for Counters {
    fn cut_to(&mut self, units: u64) {
        self.current = self.current.min(units);
        let left = u128::from(self.end.since(self.at).micros());
        let most = self.period.scale(units - self.current) / left;
        self.previous = most.min(self.previous.into()) as u64;
    }

    fn exceeds(&self, other: &Self) -> bool {
        self.current > other.current || self.previous > other.previous
    }

    fn runs_with(&self, other: &Self) -> bool {
        (self.at, self.current, self.previous) == (other.at, other.current, other.previous)
    }
}
