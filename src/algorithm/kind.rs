//! The kinds of limiter.

/// The last two are not stored as meters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gcra,
    Fixed,
    Log,
    Counter,
    Token,
    Leaky,
    Lease,
    Throttle,
}

impl Kind {
    /// As reports name them, in the order of declaration.
    pub const NAMES: [&str; 8] =
        ["gcra", "fixed", "sliding_log", "sliding_counter", "token", "leaky", "lease", "throttle"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The number under which a meter of this kind is stored.
    pub fn code(self) -> u8 {
        self as u8 + 1
    }

    pub fn from_code(code: u8) -> Option<Self> {
        let stored = [Self::Gcra, Self::Fixed, Self::Log, Self::Counter, Self::Token, Self::Leaky];
        stored.get(usize::from(code).wrapping_sub(1)).copied()
    }

    /// Whether it holds one level, in which units have no dates.
    pub fn is_bucket(self) -> bool {
        matches!(self, Self::Gcra | Self::Token | Self::Leaky)
    }
}
