//! Lets a lower limit hide the units past it without erasing them.
//!
//! During a rolling deploy, `GCRA 200 1m` and `GCRA 100 1m` take turns on one meter. With 200 in
//! use, the lower rule must see only 100, or its callers would be out for two minutes. But if it
//! stored that, the higher rule would find 100 free, again and again.
//!
//! So the meter then has two tracks, and every charge goes to both:
//!
//! | track | numbers | after the lower rule takes 1, 0.6 s later |
//! |---|---|---|
//! | own | those of the last write | 100 - 1 drained + 1 = 100 |
//! | wide | the loosest of each number | 200 - 2 drained + 1 = 199 |
//!
//! When the higher rule returns, it carries on from the wide track as if it had never been away.
//!
//! ```text
//! | own track |    or    | 0 | wide track | own track |
//! ```

use std::iter;
use std::ops::Range;

use super::interface::{Algorithm, Placement, State, Surplus};
use super::rule::{Numbers, Period};
use crate::error::Result;
use crate::stored::{Draft, Fields, Put};
use crate::units::{Instant, Span};

/// A state of a fixed size, which can be copied and cut down.
pub trait Track: for<'a> State<'a> + Clone {
    /// Forgets the oldest units until at most `units` are in use.
    fn cut_to(&mut self, units: u64);

    /// Whether more is in use, by however little, or the same for longer.
    fn exceeds(&self, other: &Self) -> bool;

    /// Whether the same units are in use, and will lapse at the same times.
    fn runs_with(&self, other: &Self) -> bool;
}

#[derive(Clone)]
pub struct Hiding<T> {
    own: T,
    wide: Option<Box<T>>,
}

impl<T> From<T> for Hiding<T> {
    fn from(own: T) -> Self {
        Self { own, wide: None }
    }
}

impl<T: Track> State<'_> for Hiding<T> {
    fn new(numbers: Numbers, period: Period) -> Self {
        T::new(numbers, period).into()
    }

    #[inline(always)]
    fn read(period: Period, fields: &mut Fields) -> Result<Self> {
        let wide = if fields.skip(0) { Some(Box::new(T::read(period, fields)?)) } else { None };
        Ok(Self { own: T::read(period, fields)?, wide })
    }
}

impl<T: Track> Hiding<T> {
    pub fn own(&self) -> &T {
        &self.own
    }

    pub fn tracks_mut(&mut self) -> impl Iterator<Item = &mut T> {
        iter::once(&mut self.own).chain(self.wide.as_deref_mut())
    }

    /// How much higher the wide track's limit is.
    fn extra_room(&self, wide: &T) -> u64 {
        wide.numbers().limit.saturating_sub(self.own.numbers().limit)
    }
}

impl<T: Track> Algorithm for Hiding<T> {
    fn write(&self, draft: &mut Draft) -> Result<()> {
        if let Some(wide) = self.wide.as_deref().filter(|wide| !wide.runs_with(&self.own)) {
            draft.head.byte(0);
            wide.write(draft)?;
        }
        self.own.write(draft)
    }

    fn numbers(&self) -> Numbers {
        self.own.numbers()
    }

    fn set_numbers(&mut self, numbers: Numbers) {
        let debts =
            self.tracks_mut().map(|track| track.used().saturating_sub(track.numbers().limit));
        let debt = debts.max().unwrap_or(0);
        let mut base = match self.wide.take() {
            Some(wide) if wide.numbers() == numbers => return self.own = *wide,
            Some(wide) if wide.exceeds(&self.own) => *wide,
            // The wide track hides nothing, so its numbers can be forgotten.
            _ => self.own.clone(),
        };
        self.own = base.clone();
        self.own.set_numbers(numbers);
        self.own.cut_to(numbers.limit + debt);
        base.set_numbers(base.numbers().loosest(numbers));
        self.wide = (base.numbers() != numbers).then(|| Box::new(base));
    }

    fn advance(&mut self, to: Instant) {
        self.own.advance(to);
        if let Some(wide) = &mut self.wide {
            wide.advance(to);
            if self.lapses_at().is_none() {
                self.wide = None;
            }
        }
    }

    /// As many more as the wide track lacks room for, so that a call needs room in both.
    fn used(&self) -> u64 {
        let wide =
            self.wide.as_deref().map(|wide| wide.used().saturating_sub(self.extra_room(wide)));
        self.own.used().max(wide.unwrap_or(0))
    }

    fn down_to(&self, units: u64) -> Option<Instant> {
        let wide =
            self.wide.as_deref().and_then(|wide| wide.down_to(units + self.extra_room(wide)));
        self.own.down_to(units).max(wide)
    }

    fn lapses_at(&self) -> Option<Instant> {
        self.own.lapses_at().max(self.wide.as_deref().and_then(T::lapses_at))
    }

    fn window(&self) -> Option<Range<Instant>> {
        self.own.window()
    }

    fn take(&mut self, cost: u64, placement: Placement) -> Result<Instant> {
        let wide = self.wide.as_mut().map(|wide| wide.take(cost, placement));
        let own = self.own.take(cost, placement);
        wide.transpose().and(own)
    }

    fn adds_up_until(&self) -> Option<Instant> {
        let own = self.own.adds_up_until();
        self.wide.as_deref().map_or(own, |wide| own.min(wide.adds_up_until()))
    }

    fn refund(&mut self, cost: u64, age: Option<Span>) -> bool {
        self.tracks_mut().fold(false, |any, track| track.refund(cost, age) | any)
    }

    fn give_back(&mut self, surplus: Surplus) {
        let (shown, numbers) = (self.own.used(), self.own.numbers());
        self.tracks_mut().for_each(|track| track.give_back(surplus));
        // A lower limit would have hidden fewer units, had the charge been smaller.
        if let Some(wide) = self.wide.as_deref()
            && surplus.fastest_since.is_some()
            && wide.exceeds(&self.own)
        {
            self.own = wide.clone();
            self.own.set_numbers(numbers);
            self.own.cut_to(shown);
        }
    }

    fn end_if_empty(&mut self) {
        self.tracks_mut().for_each(T::end_if_empty);
    }
}
