//! Tells which command's state a key holds.

use super::cell;
use crate::algorithm::Kind;
use crate::error::Error;
use crate::keyspace::{Key, Value};
use crate::stored::Head;

/// The member that tells a set of leases from a user's sorted set.
pub(super) const MARKER: &[u8] = b"\xC1S";

/// The kind of standalone limiter that `key` looks like, under any rule.
pub fn kind_of(key: &impl Key) -> Option<Kind> {
    match key.value() {
        Value::String(value) => cell::arrival(value).and(key.expiry()).map(|_| Kind::Throttle),
        Value::SortedSet(set) => set.score(MARKER).map(|_| Kind::Lease),
        _ => None,
    }
}

/// The error for a key that holds another command's state, or somebody else's value.
#[cold]
pub fn wrong_type(key: &impl Key) -> Error {
    match (kind_of(key), key.value()) {
        (Some(Kind::Throttle), _) => Error::holds("CL.THROTTLE's state"),
        (Some(_), _) => Error::holds("RL.ACQUIRE's leases"),
        (_, Value::String(value)) if Head::of(value).is_some() => {
            Error::holds("an account of RL.TAKE and its relatives")
        }
        _ => Error::foreign(),
    }
}
