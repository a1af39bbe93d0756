//! What every algorithm can be asked.

use std::ops::Range;

use super::rule::{Numbers, Period};
use crate::error::{Error, Result};
use crate::stored::{Draft, Fields};
use crate::units::{Instant, MAX_IN_USE, Span};

/// Gives the fixed window that a unit taken at an instant would open.
pub type Placement<'p> = &'p dyn Fn(Instant) -> Range<Instant>;

/// The units that a caller has in use under one limit.
///
/// The state has its own clock, which only [`Algorithm::advance`] moves, and never back. So after
/// the server's clock steps back no time passes for it. Its answers are instants, so waits from the
/// real clock stay true.
pub trait Algorithm {
    fn write(&self, draft: &mut Draft) -> Result<()>;

    fn numbers(&self) -> Numbers;

    /// Applies other numbers, from the state's own time on.
    fn set_numbers(&mut self, numbers: Numbers);

    fn advance(&mut self, to: Instant);

    /// Whole units in use, rounded up. Those past the limit are debt.
    fn used(&self) -> u64;

    /// When at most so many `units` will be in use. `None` if that is so already.
    fn down_to(&self, units: u64) -> Option<Instant>;

    /// When the state can be forgotten. That is later than its reset if it hides units.
    fn lapses_at(&self) -> Option<Instant> {
        self.down_to(0)
    }

    /// If its callers queue, when all of them will have left. `Some(None)` if they have.
    fn queue_end(&self) -> Option<Option<Instant>> {
        None
    }

    /// The fixed window in progress, if there is one.
    fn window(&self) -> Option<Range<Instant>> {
        None
    }

    /// Adds `cost`, whether or not it fits, and returns the time that it is dated. Past the most that
    /// a state can hold, it adds what it can and fails.
    fn take(&mut self, cost: u64, placement: Placement) -> Result<Instant>;

    /// A charge before this instant may as well be made now: either leaves the same state then.
    fn adds_up_until(&self) -> Option<Instant> {
        self.down_to(0)
    }

    /// Removes up to `cost` of the newest units, and says whether there were any. With an `age`,
    /// only units dated at least that long ago are removed.
    fn refund(&mut self, cost: u64, age: Option<Span>) -> bool;

    /// Removes the surplus of an earlier charge, as far as that charge still counts.
    fn give_back(&mut self, surplus: Surplus);

    /// Ends a window, or a period of refill, that has no units in it. Until then it keeps its
    /// place, because turns may have been worked out on it.
    fn end_if_empty(&mut self) {}
}

/// How an [`Algorithm`]'s state comes to be. It may borrow from the stored value.
pub trait State<'a>: Algorithm + Sized {
    /// With nothing in use.
    fn new(numbers: Numbers, period: Period) -> Self;

    fn read(period: Period, fields: &mut Fields<'a>) -> Result<Self>;
}

/// The part of a charge that turned out not to be needed.
#[derive(Clone, Copy)]
pub struct Surplus {
    pub units: u64,
    /// The whole charge, and its date.
    pub of: u64,
    pub at: Instant,
    /// If the numbers have changed since the charge, the fastest rate that there has been.
    pub fastest_since: Option<u64>,
}

/// Adds `cost` to `units`, up to the `most` that they may come to.
pub(super) fn add_units(units: &mut u64, cost: u64, most: u64) -> Result<()> {
    let sum = *units + cost;
    *units = sum.min(most);
    if sum <= most { Ok(()) } else { Err(too_deep()) }
}

#[cold]
pub fn too_deep() -> Error {
    Error::new(format_args!(
        "cost too large: a key's debt must clear within 100 years, with at most {MAX_IN_USE} units in use"
    ))
}
