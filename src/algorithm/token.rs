//! The token bucket that refills in steps.
//!
//! **Promise.** The bucket starts with `limit` tokens. From the first take, `rate` tokens come back
//! at the end of each period, until all are back.
//!
//! **State.** The start of the period in progress, and the tokens that are out.
//!
//! ```text
//! | numbers | start: 7 | used |
//! ```
//!
//! **Rounding.** None: the start moves on by whole periods, so refills never drift.
//!
//! **Example.** With 20 tokens and 5 every 15 s, twenty calls take them all. The next waits 15 s,
//! and all are back after 60 s.

use super::hiding::Track;
use super::interface::{Algorithm, Placement, State, Surplus, add_units};
use super::rule::{Numbers, Period, most_tokens};
use crate::error::Result;
use crate::stored::{Draft, Fields, Put, ensure_intact};
use crate::units::{Instant, MAX_IN_USE, Span};

#[derive(Clone)]
pub struct Tokens {
    numbers: Numbers,
    period: Span,
    /// Whether a period is in progress. If not, `start` follows the clock, and the next take starts one.
    is_running: bool,
    start: Instant,
    used: u64,
}

impl Tokens {
    fn deepest(&self) -> u64 {
        most_tokens(self.numbers.rate, self.period).min(MAX_IN_USE)
    }
}

impl Algorithm for Tokens {
    /// A bucket that is not running is stored with a period that has just ended.
    fn write(&self, draft: &mut Draft) -> Result<()> {
        let start = if self.is_running { self.start } else { self.start - self.period };
        self.numbers.write(&mut draft.head);
        draft.head.instant(start).number(self.used);
        Ok(())
    }

    fn numbers(&self) -> Numbers {
        self.numbers
    }

    fn set_numbers(&mut self, numbers: Numbers) {
        self.numbers = numbers;
        self.used = self.used.min(self.deepest());
    }

    fn advance(&mut self, to: Instant) {
        let refills = to.since(self.start).micros() / self.period.micros();
        self.used = self.used.saturating_sub(refills.saturating_mul(self.numbers.rate));
        self.is_running &= self.used > 0 || refills == 0;
        self.start = match self.is_running {
            true => self.start + self.period.times(refills),
            false => self.start.max(to),
        };
    }

    fn used(&self) -> u64 {
        self.used
    }

    fn down_to(&self, units: u64) -> Option<Instant> {
        let excess = self.used.saturating_sub(units);
        (excess > 0).then(|| self.start + self.period.times(excess.div_ceil(self.numbers.rate)))
    }

    fn lapses_at(&self) -> Option<Instant> {
        self.down_to(0).or(self.is_running.then(|| self.start + self.period))
    }

    fn take(&mut self, cost: u64, _: Placement) -> Result<Instant> {
        let most = self.deepest();
        self.is_running = true;
        add_units(&mut self.used, cost, most).map(|()| self.start)
    }

    fn refund(&mut self, cost: u64, _age: Option<Span>) -> bool {
        let given = cost.min(self.used);
        self.used -= given;
        given > 0
    }

    /// Every refill since the charge is counted as its own, so no other caller's tokens come back.
    fn give_back(&mut self, Surplus { units, of, at, fastest_since }: Surplus) {
        let refills = self.start.since(at).micros().div_ceil(self.period.micros());
        let rate = self.numbers.rate.max(fastest_since.unwrap_or(0));
        self.refund(units.min(of.saturating_sub(refills.saturating_mul(rate))), None);
    }

    fn end_if_empty(&mut self) {
        self.is_running = self.used > 0;
    }
}

impl State<'_> for Tokens {
    fn new(numbers: Numbers, period: Period) -> Self {
        Self { numbers, period: period.length(), is_running: false, start: Instant::EPOCH, used: 0 }
    }

    #[inline(always)]
    fn read(period: Period, fields: &mut Fields) -> Result<Self> {
        let (numbers, start, used) = (Numbers::read(fields)?, fields.instant()?, fields.units()?);
        let tokens = Self { numbers, period: period.length(), is_running: true, start, used };
        ensure_intact(used <= tokens.deepest()).map(|()| tokens)
    }
}

impl Track for Tokens {
    fn cut_to(&mut self, units: u64) {
        self.used = self.used.min(units);
    }

    fn exceeds(&self, other: &Self) -> bool {
        self.used > 0 && (self.used, self.start) > (other.used, other.start)
    }

    fn runs_with(&self, other: &Self) -> bool {
        (self.start, self.used, self.numbers.rate) == (other.start, other.used, other.numbers.rate)
    }
}
