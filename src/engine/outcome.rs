//! What the engine reports of each limit, for the reply and for `watch`.

use crate::algorithm::{Decision, Verdict};
use crate::units::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// What the caller is told, which under a shadow rule is always to go ahead.
    pub verdict: Verdict,
    pub fate: Fate,
    pub limit: u64,
    pub remaining: u64,
    pub full_at: Instant,
}

/// How a limit is counted. A call is counted as the gravest of its limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Allowed,
    /// A shadow rule would have refused.
    Shadowed,
    Limited,
    /// Limited, and this call started a ban.
    Banned,
}

impl Outcome {
    /// The answer of a limit of zero.
    pub const CLOSED: Self = Self::new(Verdict::Never, 0, 0, Instant::PAST);

    pub const fn new(verdict: Verdict, limit: u64, remaining: u64, full_at: Instant) -> Self {
        let fate = match verdict {
            Verdict::Allowed(_) => Fate::Allowed,
            Verdict::Later(_) | Verdict::Never => Fate::Limited,
        };
        Self { verdict, fate, limit, remaining, full_at }
    }

    pub fn of(decision: &Decision, limit: u64) -> Self {
        Self::new(decision.verdict, limit, decision.remaining, decision.full_at)
    }

    pub(super) fn banned(limit: u64, until: Instant) -> Self {
        Self::new(Verdict::Later(until), limit, 0, until)
    }

    /// Hides a refusal or a delay from the caller.
    pub(super) fn shadow(&mut self) {
        self.verdict = Verdict::NOW;
        self.fate = self.fate.min(Fate::Shadowed);
    }
}
