//! The leaky bucket: GCRA's level, read as a queue.
//!
//! **Promise.** A call passes if the level has room for it now, and its turn comes when all the units
//! before it have left. So callers who wait for their turns leave in order, at the bucket's rate.
//!
//! **State.** The level. When the rate rises, the level would empty before the turns that it has
//! handed out. So at any change of rate a second bucket, the *backlog*, starts where those end, and
//! takes every later charge at that call's rate. It goes once it has emptied.
//!
//! ```text
//! | level | [code | backlog] |
//! ```
//!
//! **Example.** At 10 a second, 200 calls get turns up to 19.9 s. At 12 a second the next gets 20 s,
//! not 16.7 s, and the one after it 20.083 s.

use super::gcra::Bucket;
use super::hiding::Hiding;
use super::interface::{Algorithm, Placement, State, Surplus};
use super::rule::{Numbers, Period};
use crate::error::Result;
use crate::stored::{Draft, Fields, Put, code};
use crate::units::{Instant, Span};

#[derive(Clone)]
pub struct Leaky {
    level: Hiding<Bucket>,
    backlog: Option<Box<Bucket>>,
}

impl From<Bucket> for Leaky {
    fn from(level: Bucket) -> Self {
        Self { level: level.into(), backlog: None }
    }
}

impl State<'_> for Leaky {
    fn new(numbers: Numbers, period: Period) -> Self {
        Bucket::new(numbers, period).into()
    }

    #[inline(always)]
    fn read(period: Period, fields: &mut Fields) -> Result<Self> {
        let level = Hiding::read(period, fields)?;
        let backlog =
            fields.skip(code::BACKLOG).then(|| Bucket::read(period, fields).map(Box::new));
        Ok(Self { level, backlog: backlog.transpose()? })
    }
}

impl Leaky {
    fn backlog_ends(&self) -> Option<Instant> {
        self.backlog.as_deref().map(Bucket::empty_at)
    }
}

impl Algorithm for Leaky {
    fn write(&self, draft: &mut Draft) -> Result<()> {
        self.level.write(draft)?;
        let Some(backlog) = &self.backlog else { return Ok(()) };
        draft.head.byte(code::BACKLOG);
        backlog.write(draft)
    }

    fn numbers(&self) -> Numbers {
        self.level.numbers()
    }

    fn set_numbers(&mut self, numbers: Numbers) {
        let (turn, period) = (self.lapses_at(), self.level.own().period());
        let has_backlog = self.backlog.is_some() || numbers.rate != self.numbers().rate;
        self.level.set_numbers(numbers);
        if let Some(turn) = turn.filter(|_| has_backlog) {
            self.backlog =
                Some(Bucket::with_level(Numbers::of(numbers.rate), period, turn, 0).into());
        }
    }

    fn advance(&mut self, to: Instant) {
        self.level.advance(to);
        self.backlog.take_if(|backlog| backlog.empty_at() <= to);
    }

    fn used(&self) -> u64 {
        self.level.used()
    }

    fn down_to(&self, units: u64) -> Option<Instant> {
        self.level.down_to(units).max(self.backlog_ends().filter(|_| units == 0))
    }

    /// This is also the next turn. Units that a lower capacity hides still have theirs.
    fn lapses_at(&self) -> Option<Instant> {
        self.level.lapses_at().max(self.backlog_ends())
    }

    fn queue_end(&self) -> Option<Option<Instant>> {
        Some(self.lapses_at())
    }

    /// A charge is dated at its turn.
    fn take(&mut self, cost: u64, placement: Placement) -> Result<Instant> {
        let turn = self.lapses_at();
        if let Some(backlog) = &mut self.backlog {
            backlog.advance(self.level.lapses_at().unwrap_or(Instant::EPOCH));
            backlog.take(cost, placement)?;
        }
        self.level.take(cost, placement).map(|now| turn.unwrap_or(now))
    }

    fn refund(&mut self, cost: u64, age: Option<Span>) -> bool {
        self.level.refund(cost, age)
            | self.backlog.as_mut().is_some_and(|backlog| backlog.refund(cost, age))
    }

    /// Only the newest charge gives units back. Taking out an older one's would hand the turns
    /// behind it out again.
    fn give_back(&mut self, surplus: Surplus) {
        // If the numbers changed after this charge, we can't tell when it leaves. Return nothing.
        if surplus.fastest_since.is_some() && self.backlog.is_some() {
            return;
        }
        let period = self.level.own().period();
        let rate = self.numbers().rate.max(surplus.fastest_since.unwrap_or(0));
        let alone =
            Bucket::with_level(Numbers::of(rate), period, surplus.at, period.scale(surplus.of));
        if self.lapses_at() <= alone.down_to(0) {
            self.level.give_back(surplus);
            self.backlog.iter_mut().for_each(|backlog| backlog.give_back(surplus));
        }
    }
}
