//! A time zone: a fixed offset from UTC, or a place whose clocks change.

use std::fmt::{self, Display};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::hash::stable_hash;

const MICROS_PER_SECOND: i64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Zone {
    id: u32,
    /// The offset, if there are no `rules`.
    offset: Offset,
    rules: Option<TimeZone>,
}

impl Zone {
    pub const UTC: Self = Self::fixed(Offset::UTC);

    /// A zone that is always `offset` ahead of UTC, which must be whole minutes.
    pub const fn fixed(offset: Offset) -> Self {
        Self { id: id_of(&offset.seconds().to_le_bytes()), offset, rules: None }
    }

    /// A zone from the IANA database.
    pub fn named(rules: TimeZone) -> Self {
        let name = rules.iana_name().unwrap_or_default().to_ascii_lowercase();
        Self { id: id_of(name.as_bytes()), offset: Offset::UTC, rules: Some(rules) }
    }

    /// What a key stores of its zone: a hash of the offset, or of the name in lower case.
    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn is_utc(&self) -> bool {
        self.rules.is_none() && self.offset == Offset::UTC
    }

    pub(super) fn to_local(&self, time: Timestamp) -> DateTime {
        self.rules.as_ref().map_or(self.offset, |rules| rules.to_offset(time)).to_datetime(time)
    }

    /// When this zone's clocks show `local`.
    pub(super) fn to_utc(&self, local: i64) -> i64 {
        let offset = self.rules.as_ref().map_or(self.offset, |rules| offset_at(rules, local));
        local - i64::from(offset.seconds()) * MICROS_PER_SECOND
    }
}

/// Where the clocks skip or repeat `local`, this is the offset before the change. So a skipped
/// midnight is the moment of the change, and a repeated one is the first of the two.
fn offset_at(rules: &TimeZone, local: i64) -> Offset {
    let local = Timestamp::from_microsecond(local).unwrap_or(Timestamp::MAX);
    match rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(local)).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    }
}

const fn id_of(bytes: &[u8]) -> u32 {
    let hash = stable_hash(bytes);
    (hash ^ (hash >> 32)) as u32
}

/// Zones are equal if a key cannot tell them apart.
impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Zone {}

/// Canonical text: `UTC`, `+08:00`, or the name as the database spells it.
impl Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.offset.is_negative() { '-' } else { '+' };
        let minutes = self.offset.seconds().abs() / 60;
        match &self.rules {
            Some(rules) => f.write_str(rules.iana_name().unwrap_or_default()),
            None if minutes == 0 => f.write_str("UTC"),
            None => write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}
