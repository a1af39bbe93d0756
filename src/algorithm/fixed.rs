//! The fixed window.
//!
//! **Promise.** At most `limit` units in each window `[start, end)`. Across the edge between two
//! windows, twice that can pass in an instant.
//!
//! **State.** The window, and the units taken in it. A calendar's window stores its own length, so
//! it runs to its end whatever anchor a later call gives. A renewed one stores when it first opened.
//!
//! ```text
//! | numbers | used | start: 7 |                      for most
//! | numbers | used | start: 7 | start - opened |     if renewed
//! | numbers | used | start - epoch | end - start |   on a calendar
//! ```
//!
//! **Rounding.** None.
//!
//! **Example.** At 20 per 30 s, the first call opens a window. Of 25 calls in it 20 pass, and the
//! rest are told to wait for its end.

use std::ops::Range;

use super::hiding::Track;
use super::interface::{Algorithm, Placement, State, Surplus, add_units};
use super::rule::{Numbers, Period};
use crate::error::Result;
use crate::stored::{Draft, Fields, Put, ensure_intact};
use crate::units::{Instant, MAX_IN_USE, Span};

/// Stands for the numbers of a prepaid limit, whose window holds only debt.
const PREPAID: u8 = 1;

#[derive(Clone)]
pub struct Window {
    limit: u64,
    period: Period,
    at: Instant,
    used: u64,
    /// Every unit in use was taken at or after this. It is `start`, unless the window is renewed.
    opened: Instant,
    start: Instant,
    /// While this is not after `at` there is no window, and the next take opens one.
    end: Instant,
}

impl Window {
    /// Starts the window again if its rule says `RENEW`.
    pub fn renew(&mut self) {
        if let Period::Renewed(period) = self.period {
            (self.start, self.end) = (self.at, self.at + period);
        }
    }

    fn close(&mut self) {
        (self.used, self.opened, self.start, self.end) = (0, self.at, self.at, self.at);
    }
}

impl Algorithm for Window {
    /// Where there is no window, it stores one that has just ended.
    fn write(&self, draft: &mut Draft) -> Result<()> {
        let (head, start) = (&mut draft.head, self.end - self.period.length());
        match self.limit {
            0 => head.push(PREPAID),
            _ => self.numbers().write(head),
        }
        head.number(self.used);
        match self.period {
            Period::Every(_) | Period::Aligned(_) => head.instant(start),
            Period::Renewed(_) => head.instant(start).span(start.since(self.opened)),
            Period::Local(..) | Period::Months(..) => {
                head.span(self.start.since(Instant::EPOCH)).span(self.end.since(self.start))
            }
        };
        Ok(())
    }

    fn numbers(&self) -> Numbers {
        Numbers::of(self.limit)
    }

    fn set_numbers(&mut self, numbers: Numbers) {
        self.limit = numbers.limit;
    }

    fn advance(&mut self, to: Instant) {
        self.at = self.at.max(to);
        if self.at >= self.end {
            self.close();
        }
    }

    fn used(&self) -> u64 {
        self.used
    }

    fn down_to(&self, units: u64) -> Option<Instant> {
        (self.used > units).then_some(self.end)
    }

    fn lapses_at(&self) -> Option<Instant> {
        self.window().map(|window| window.end)
    }

    fn window(&self) -> Option<Range<Instant>> {
        (self.end > self.at).then_some(self.start..self.end)
    }

    fn take(&mut self, cost: u64, placement: Placement) -> Result<Instant> {
        if self.window().is_none() {
            let window = placement(self.at);
            (self.opened, self.start, self.end) = (window.start, window.start, window.end);
        }
        self.renew();
        add_units(&mut self.used, cost, MAX_IN_USE).map(|()| self.at)
    }

    fn refund(&mut self, cost: u64, age: Option<Span>) -> bool {
        let dated = !matches!(self.period, Period::Renewed(_));
        if dated && age.is_some_and(|age| self.at.since(self.start) < age) {
            return false;
        }
        let given = cost.min(self.used);
        self.used -= given;
        given > 0
    }

    fn give_back(&mut self, surplus: Surplus) {
        if surplus.at >= self.opened {
            self.refund(surplus.units, None);
        }
    }

    fn end_if_empty(&mut self) {
        if self.used == 0 {
            self.close();
        }
    }
}

impl State<'_> for Window {
    fn new(numbers: Numbers, period: Period) -> Self {
        let at = Instant::EPOCH;
        Self { limit: numbers.limit, period, at, used: 0, opened: at, start: at, end: at }
    }

    #[inline(always)]
    fn read(period: Period, fields: &mut Fields) -> Result<Self> {
        let limit = if fields.skip(PREPAID) { 0 } else { Numbers::read(fields)?.limit };
        let used = fields.units()?;
        let (start, length) = match period {
            Period::Local(..) | Period::Months(..) => {
                (Instant::EPOCH + fields.span()?, fields.span()?)
            }
            _ => (fields.instant()?, period.length()),
        };
        ensure_intact(length <= period.length().times(3))?;
        let opened = if let Period::Renewed(_) = period { start - fields.span()? } else { start };
        Ok(Self { limit, period, at: start, used, opened, start, end: start + length })
    }
}

impl Track for Window {
    fn cut_to(&mut self, units: u64) {
        self.used = self.used.min(units);
    }

    fn exceeds(&self, other: &Self) -> bool {
        self.used > other.used
    }

    fn runs_with(&self, other: &Self) -> bool {
        (self.used, self.opened, self.end) == (other.used, other.opened, other.end)
    }
}
