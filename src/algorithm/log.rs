//! The sliding window, kept exactly as a log.
//!
//! **Promise.** A unit taken at `t` counts during `[t, t + period)`, so no window of that length
//! admits more than `limit`.
//!
//! **State.** A [`Series`], with one entry for each instant at which units were taken. A lower limit
//! hides the oldest units.
//!
//! ```text
//! | numbers | time: 7 | hidden units | series |
//! ```
//!
//! **Rounding.** None up to [`EXACT_ENTRIES`]. Past that, a new entry's time is rounded up to a
//! multiple of `period / EXACT_ENTRIES`. Its units then count a little longer, never shorter.
//!
//! **Example.** At 2 a minute, calls pass at 0 s and 30 s. One at 40 s waits 20 s for the first to
//! lapse, and the log is empty at 90 s.

use super::interface::{Algorithm, Placement, State, Surplus, too_deep};
use super::rule::{Numbers, Period};
use crate::error::Result;
use crate::stored::{Draft, Entry, Fields, MAX_ENTRIES, Put, Series, ensure_intact};
use crate::units::{Instant, MAX_IN_USE, Span};

const EXACT_ENTRIES: usize = 10_000;

#[derive(Clone)]
pub struct Log<'a> {
    limit: u64,
    period: Span,
    at: Instant,
    entries: Series<'a>,
    hidden: u64,
}

/// The step to which entries past [`EXACT_ENTRIES`] are rounded.
fn grid(period: Span) -> Span {
    Span::from_micros(period.micros().div_ceil(EXACT_ENTRIES as u64))
}

impl<'a> State<'a> for Log<'a> {
    #[inline(always)]
    fn new(Numbers { limit, .. }: Numbers, period: Period) -> Self {
        let period = period.length();
        let entries =
            Series::new(Span::from_micros(period.micros() + grid(period).micros()), limit, false);
        Self { limit, period, at: Instant::EPOCH, entries, hidden: 0 }
    }

    #[inline(always)]
    fn read(period: Period, fields: &mut Fields<'a>) -> Result<Self> {
        let (limit, at, hidden) =
            (Numbers::read(fields)?.limit, fields.instant()?, fields.units()?);
        let entries = Series::read(fields, false)?;
        ensure_intact(hidden <= entries.units())?;
        Ok(Self { limit, period: period.length(), at, entries, hidden })
    }
}

impl<'a> Log<'a> {
    /// A log that held these `entries` at that time.
    pub fn with_entries(limit: u64, period: Span, at: Instant, mut entries: Series<'a>) -> Self {
        // An entry that a longer period rounded up must not hold this one back.
        if entries.newest() > Some(at.ceil(grid(period))) {
            let newest = entries.entry(entries.len() - 1);
            entries.remove(newest.units, entries.len());
            entries.add(Entry { at: at.ceil(grid(period)), ..newest });
        }
        Self { limit, period, at, entries, hidden: 0 }
    }

    /// As [`Algorithm::down_to`], if `tickets` are charged as well. Each is later than every entry.
    pub fn down_to_with(&self, tickets: &Series, units: u64) -> Option<Instant> {
        let Some(excess @ 1..) = tickets.units().checked_sub(units) else {
            return self.down_to(units - tickets.units());
        };
        let may_round = self.entries.len() + tickets.len() > EXACT_ENTRIES;
        let turn = tickets.time(tickets.holding(excess));
        Some(if may_round { turn.ceil(grid(self.period)) } else { turn } + self.period)
    }

    /// Removes up to `units` of the `most` that come last before the entry `younger`, and says
    /// whether there were any.
    fn remove(&mut self, units: u64, most: u64, younger: usize) -> bool {
        let units = units.min(most);
        if self.hidden > 0 {
            let top = self.entries.sum(0..younger);
            self.hidden -= self.hidden.min(top).saturating_sub(top.saturating_sub(units));
        }
        self.entries.remove(units, younger);
        self.hidden = self.hidden.min(self.entries.units());
        units > 0
    }
}

impl Algorithm for Log<'_> {
    fn write(&self, draft: &mut Draft) -> Result<()> {
        self.numbers().write(&mut draft.head);
        draft.head.instant(self.at).number(self.hidden);
        // Only debt, cancellations or a lower limit give a log more entries than its limit.
        let limit = self.limit.min(MAX_ENTRIES as u64) as usize;
        self.entries.write(if self.entries.len() <= limit { limit } else { MAX_ENTRIES }, draft)
    }

    fn numbers(&self) -> Numbers {
        Numbers::of(self.limit)
    }

    fn set_numbers(&mut self, numbers: Numbers) {
        let debt = self.used().saturating_sub(self.limit);
        self.hidden = self.entries.units().saturating_sub(numbers.limit + debt);
        self.limit = numbers.limit;
    }

    fn advance(&mut self, to: Instant) {
        self.at = self.at.max(to);
        let live = self.entries.first_from(0, self.at + Span::MICROSECOND - self.period);
        if live > 0 {
            self.hidden = self.hidden.saturating_sub(self.entries.drop_before(live));
        }
    }

    fn used(&self) -> u64 {
        self.entries.units() - self.hidden
    }

    fn down_to(&self, units: u64) -> Option<Instant> {
        match units {
            _ if self.used() <= units => None,
            0 => self.lapses_at(),
            _ => Some(
                self.entries.time(self.entries.holding(self.entries.units() - units)) + self.period,
            ),
        }
    }

    fn lapses_at(&self) -> Option<Instant> {
        self.entries.newest().map(|newest| newest + self.period)
    }

    fn take(&mut self, cost: u64, _: Placement) -> Result<Instant> {
        let (len, units) = (self.entries.len(), cost.min(MAX_IN_USE - self.entries.units()));
        let at = match self.entries.newest() {
            Some(newest) if newest >= self.at => newest,
            _ if len < EXACT_ENTRIES => self.at,
            _ => self.at.ceil(grid(self.period)),
        };
        // Only a log from release 0.1 can be full. Holding its newest units longer is safe.
        let moved = if len == MAX_ENTRIES { self.entries.entry(len - 1).units } else { 0 };
        self.entries.remove(moved, len);
        if moved + units > 0 {
            self.entries.add(Entry { at, units: moved + units, extra: [0; 2] });
        }
        if units == cost { Ok(at) } else { Err(too_deep()) }
    }

    fn adds_up_until(&self) -> Option<Instant> {
        None
    }

    fn refund(&mut self, cost: u64, age: Option<Span>) -> bool {
        let too_young = match age {
            Some(age) => self.entries.first_from(0, self.at + Span::MICROSECOND - age),
            None => self.entries.len(),
        };
        self.remove(cost, self.entries.sum(0..too_young), too_young)
    }

    fn give_back(&mut self, Surplus { units, at, fastest_since, .. }: Surplus) {
        let (index, shown) = (self.entries.first_from(0, at), self.used());
        // A ticket's entry may have been rounded up since the receipt was written.
        if index < self.entries.len()
            && [at, at.ceil(grid(self.period))].contains(&self.entries.time(index))
            && self.remove(units, self.entries.entry(index).units, index + 1)
            && fastest_since.is_some()
        {
            // A lower limit would have hidden fewer units, had the charge been smaller.
            self.hidden = self.entries.units().saturating_sub(shown);
        }
    }
}
