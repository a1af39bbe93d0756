//! An algorithm with its parameters.

use std::ops::Range;

use super::calendar::{Anchor, Calendar, Zone};
use super::kind::Kind;
use crate::error::{Error, Result};
use crate::stored::{Fields, Put, ensure_intact};
use crate::units::{Instant, MAX_COUNT, Span};

#[derive(Clone, Debug)]
pub struct Rule {
    pub kind: Kind,
    pub period: Period,
    pub numbers: Numbers,
    /// For a period that follows the calendar.
    pub calendar: Option<Calendar>,
    pub anchor: Option<Anchor>,
}

impl Rule {
    /// A window, or leases.
    pub fn window(kind: Kind, limit: u64, period: Period) -> Self {
        Self { kind, period, numbers: Numbers::of(limit), calendar: None, anchor: None }
    }

    /// A bucket that holds `limit` and gets `rate` back in each period. `rate` may be zero only if
    /// `limit` is.
    pub fn bucket(kind: Kind, limit: u64, rate: u64, period: Span) -> Result<Self> {
        let drains_in_time = match kind {
            _ if limit <= rate => true,
            Kind::Token => limit <= most_tokens(rate, period),
            _ => period.scale(limit) <= Span::HORIZON.scale(rate),
        };
        if !drains_in_time {
            return Err(Error::new(
                "rule too slow: a bucket at its limit must drain within 100 years",
            ));
        }
        let numbers = Numbers { limit, rate };
        Ok(Self { kind, period: Period::Every(period), numbers, calendar: None, anchor: None })
    }
}

/// The most tokens that come back within the horizon.
pub(super) fn most_tokens(rate: u64, period: Span) -> u64 {
    (Span::HORIZON.micros() / period.micros()).saturating_mul(rate)
}

/// What can change while a meter stays the same meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numbers {
    /// The most units available at once: the burst, capacity or limit.
    pub limit: u64,
    /// The units that come back in each period. For a window it is the limit.
    pub rate: u64,
}

impl Numbers {
    pub fn of(limit: u64) -> Self {
        Self { limit, rate: limit }
    }

    pub fn loosest(self, other: Self) -> Self {
        Self { limit: self.limit.max(other.limit), rate: self.rate.max(other.rate) }
    }

    /// The limit, with a low bit that is set if another rate follows. So the first byte is not 0.
    #[inline(always)]
    pub(super) fn write(self, head: &mut Vec<u8>) {
        head.number(self.limit << 1 | u64::from(self.rate != self.limit));
        if self.rate != self.limit {
            head.number(self.rate);
        }
    }

    #[inline(always)]
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let first = fields.number()?;
        let limit = first >> 1;
        let mut rate = limit;
        if first & 1 == 1 {
            rate = fields.number()?;
            ensure_intact((1..=MAX_COUNT).contains(&rate))?;
        }
        ensure_intact((1..=MAX_COUNT).contains(&limit))?;
        Ok(Self { limit, rate })
    }
}

/// A period, and for a fixed window where it is placed. Equal periods share a meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// A plain length. A fixed window starts at the first unit taken.
    Every(Span),
    /// Windows start at multiples of the length since the rule's anchor. With none, that is the
    /// epoch, or for whole weeks its first Monday.
    Aligned(Span),
    /// A window starts anew at every call that asks for units, passed or refused.
    Renewed(Span),
    /// A length on the clocks of the zone with this id.
    Local(Span, u32),
    /// So many calendar months, in UTC or in the zone with this id.
    Months(u8, Option<u32>),
}

impl Period {
    /// Months count as 31 days.
    pub fn length(self) -> Span {
        match self {
            Self::Every(span)
            | Self::Aligned(span)
            | Self::Renewed(span)
            | Self::Local(span, _) => span,
            Self::Months(months, _) => Span::DAY.times(31 * u64::from(months)),
        }
    }

    /// A plain period is its length. Any other starts with a code, written as a length that is too
    /// short to be a period.
    #[inline(always)]
    pub fn write(self, head: &mut Vec<u8>) {
        let mut code = |code| _ = head.span(Span::from_micros(code));
        match self {
            Self::Every(_) => {}
            Self::Aligned(_) => code(1),
            Self::Renewed(_) => code(2),
            Self::Local(..) => code(3),
            Self::Months(_, None) => code(4),
            Self::Months(_, Some(_)) => code(5),
        }
        match self {
            Self::Months(months, _) => head.byte(months),
            _ => head.span(self.length()),
        };
        if let Self::Local(_, zone) | Self::Months(_, Some(zone)) = self {
            head.fixed(zone.into(), 4);
        }
    }

    #[inline(always)]
    pub fn read(fields: &mut Fields) -> Result<Self> {
        let first = fields.span()?;
        let period = match first.micros() {
            1 => Self::Aligned(fields.span()?),
            2 => Self::Renewed(fields.span()?),
            3 => Self::Local(fields.span()?, fields.fixed::<4>()? as u32),
            4 => Self::Months(fields.byte()?, None),
            5 => Self::Months(fields.byte()?, Some(fields.fixed::<4>()? as u32)),
            _ => Self::Every(first),
        };
        let longest = Self::Months(120, None).length();
        ensure_intact((Span::MILLISECOND..=longest).contains(&period.length())).map(|()| period)
    }
}

/// A rule as one call applies it.
#[derive(Clone, Copy)]
pub struct Terms<'r> {
    pub rule: &'r Rule,
    /// The call's own or its assignment's, which is only for months. There it overrides the rule's.
    pub anchor: Option<Anchor>,
}

impl Terms<'_> {
    /// The fixed window that a unit taken at `instant` opens or falls in.
    pub fn window(self, instant: Instant) -> Range<Instant> {
        let of_call = self.anchor.filter(|_| matches!(self.rule.period, Period::Months(..)));
        self.anchored_window(instant, of_call.or(self.rule.anchor))
    }

    pub fn anchored_window(self, instant: Instant, anchor: Option<Anchor>) -> Range<Instant> {
        match (&self.rule.calendar, self.rule.period) {
            (Some(calendar), _) => calendar.around(instant, anchor),
            (None, Period::Aligned(length)) => {
                Calendar::Every(length, Zone::UTC).around(instant, anchor)
            }
            (None, period) => instant..instant + period.length(),
        }
    }
}
