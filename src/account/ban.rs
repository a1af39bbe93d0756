//! A ban on a whole key, and the count by which bans escalate.
//!
//! ```text
//! | code | until: 7 | count | memory |
//! ```

use super::limit::Penalty;
use crate::error::Result;
use crate::stored::{Fields, Put, ensure_intact};
use crate::units::{Instant, Span};

/// After this many, doubling a millisecond has passed the longest duration.
const MAX_COUNT: u64 = 40;

#[derive(Clone, Copy)]
pub struct Ban {
    pub until: Instant,
    /// The escalating bans that are still remembered.
    pub count: u64,
    /// How long after `until` they are forgotten.
    pub(super) memory: Span,
}

impl Ban {
    pub(super) const NONE: Self = Self::until(Instant::EPOCH);

    pub(super) const fn until(until: Instant) -> Self {
        Self { until, count: 0, memory: Span::ZERO }
    }

    /// The next ban, after limits with these `penalties` have refused.
    pub(super) fn after(self, penalties: &[Penalty], now: Instant) -> Self {
        let mut next = Self { until: now, ..self };
        for &Penalty { mut length, longest } in penalties {
            if let Some(longest) = longest {
                length =
                    Span::from_micros(length.micros().saturating_mul(1 << self.count)).min(longest);
                next.count = (self.count + 1).min(MAX_COUNT);
                next.memory = next.memory.max(longest);
            }
            next.until = next.until.max(now + length);
        }
        next
    }

    pub(super) fn lapses_at(&self) -> Instant {
        self.until + self.memory
    }

    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let ban =
            Self { until: fields.instant()?, count: fields.number()?, memory: fields.span()? };
        ensure_intact(ban.count <= MAX_COUNT && ban.memory <= Span::LONGEST).map(|()| ban)
    }

    pub(super) fn write(&self, head: &mut Vec<u8>) {
        head.instant(self.until).number(self.count).span(self.memory);
    }
}
