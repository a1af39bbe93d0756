//! A limit's answer.

use crate::units::{Instant, Span};

/// The five fields of a reply.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    pub limit: u64,
    pub remaining: u64,
    pub reset_at: Option<Instant>,
}

impl Outcome {
    /// The answer of a limit of zero.
    pub const CLOSED: Self =
        Self { verdict: Verdict::Never, limit: 0, remaining: 0, reset_at: None };
}

/// In order of gravity, so the answer of several limits together is the greatest of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Now,
    /// Allowed, with this turn.
    At(Instant),
    /// Refused, but the same call passes from this instant.
    Later(Instant),
    Never,
}

impl Verdict {
    /// The answer to a call that has room from `room_at` on, and will wait for up to `max_wait`. Under
    /// `LEAKY`, the queue ahead of it is gone at `queue_end`. For either instant, `None` means now.
    pub fn of(
        room_at: Option<Instant>,
        queue_end: Option<Option<Instant>>,
        max_wait: Option<Span>,
        now: Instant,
    ) -> Self {
        let (turn, accepted_from) = match (queue_end, max_wait) {
            // A queue must have room now, and the turn comes when all ahead have left.
            (Some(turn), _) => (turn, room_at),
            (None, Some(_)) => (room_at, None),
            (None, None) => (None, room_at),
        };
        let bookable_from = turn.zip(max_wait).map(|(turn, wait)| turn - wait);
        match accepted_from.max(bookable_from) {
            Some(later) if later > now => Self::Later(later),
            _ => turn.map_or(Self::Now, Self::At),
        }
    }

    pub fn is_allowed(self) -> bool {
        matches!(self, Self::Now | Self::At(_))
    }

    /// The turn of an allowed call that must wait.
    pub fn turn(self) -> Option<Instant> {
        if let Self::At(turn) = self { Some(turn) } else { None }
    }

    /// The whole milliseconds to wait, for the turn or for another try. `None` is never.
    pub fn wait_ms(self, now: Instant) -> Option<u64> {
        match self {
            Self::Now => Some(0),
            Self::At(when) | Self::Later(when) => Some(when.since(now).millis()),
            Self::Never => None,
        }
    }

    /// The answer while a ban lasts `until` then.
    pub fn under_ban(self, until: Instant) -> Self {
        self.max(Self::Later(until))
    }
}
