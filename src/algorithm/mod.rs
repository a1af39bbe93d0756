//! The limiters: state, stored bytes and arithmetic. No Redis and no clock.
//!
//! Each is an [`Algorithm`] in a file of its own, and [`Usage`] holds any one of them.

mod calendar;
mod counter;
mod fixed;
mod gcra;
mod hiding;
mod interface;
mod kind;
mod leaky;
mod log;
mod rule;
mod token;
mod verdict;

use std::ops::{Deref, DerefMut};

pub use calendar::{Anchor, Calendar, Zone};
pub use counter::Counters;
pub use fixed::Window;
pub use gcra::Bucket;
pub use hiding::Hiding;
pub use interface::{Algorithm, State, Surplus, too_deep};
pub use kind::Kind;
pub use leaky::Leaky;
pub use log::Log;
pub use rule::{Numbers, Period, Rule, Terms};
pub use token::Tokens;
pub use verdict::{Outcome, Verdict};

use crate::error::Result;
use crate::stored::Fields;

/// The units in use under any algorithm. Its methods are those of [`Algorithm`].
#[derive(Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost a log more than moves cost the others"
)]
pub enum Usage<'a> {
    Gcra(Hiding<Bucket>),
    Fixed(Hiding<Window>),
    Log(Log<'a>),
    Counter(Hiding<Counters>),
    Token(Hiding<Tokens>),
    Leaky(Leaky),
}

impl<'a> Usage<'a> {
    /// With nothing in use.
    pub fn new(kind: Kind, period: Period, numbers: Numbers) -> Self {
        match kind {
            Kind::Gcra => Self::Gcra(Hiding::new(numbers, period)),
            Kind::Fixed => Self::Fixed(Hiding::new(numbers, period)),
            Kind::Log => Self::Log(Log::new(numbers, period)),
            Kind::Counter => Self::Counter(Hiding::new(numbers, period)),
            Kind::Token => Self::Token(Hiding::new(numbers, period)),
            Kind::Leaky => Self::Leaky(Leaky::new(numbers, period)),
            Kind::Lease | Kind::Throttle => unreachable!("{kind:?} has no meter"),
        }
    }

    #[inline(always)]
    pub fn read(kind: Kind, period: Period, fields: &mut Fields<'a>) -> Result<Self> {
        Ok(match kind {
            Kind::Gcra => Self::Gcra(Hiding::read(period, fields)?),
            Kind::Fixed => Self::Fixed(Hiding::read(period, fields)?),
            Kind::Log => Self::Log(Log::read(period, fields)?),
            Kind::Counter => Self::Counter(Hiding::read(period, fields)?),
            Kind::Token => Self::Token(Hiding::read(period, fields)?),
            Kind::Leaky => Self::Leaky(Leaky::read(period, fields)?),
            Kind::Lease | Kind::Throttle => unreachable!("{kind:?} has no meter"),
        })
    }
}

impl<'a> Deref for Usage<'a> {
    type Target = dyn Algorithm + 'a;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Gcra(usage) => usage,
            Self::Fixed(usage) => usage,
            Self::Log(usage) => usage,
            Self::Counter(usage) => usage,
            Self::Token(usage) => usage,
            Self::Leaky(usage) => usage,
        }
    }
}

impl DerefMut for Usage<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Gcra(usage) => usage,
            Self::Fixed(usage) => usage,
            Self::Log(usage) => usage,
            Self::Counter(usage) => usage,
            Self::Token(usage) => usage,
            Self::Leaky(usage) => usage,
        }
    }
}
