//! `CL.THROTTLE`, whose keys know nothing of accounts.

use super::cell::{self, Throttle};
use super::recognise::wrong_type;
use crate::algorithm::Outcome;
use crate::error::{Error, Result};
use crate::keyspace::{Change, Expiry, Key, Keyspace, Value, Write};
use crate::stored::WriteKind;
use crate::units::Instant;

pub fn run<K: Keyspace>(
    keyspace: &mut K,
    name: &K::Arg,
    rule: &Throttle,
    quantity: i64,
    now: Instant,
    write: &mut Write,
) -> Result<Outcome> {
    keyspace.update_one(name, write, |key, write| {
        let arrival = match key.value() {
            Value::Missing => None,
            Value::String(value) => Some(cell::arrival(value).ok_or_else(|| wrong_type(key))?),
            _ => return Err(wrong_type(key)),
        };
        // With no tag to go by, an unlikely time that never expires is somebody's 19-digit id.
        if arrival.is_some_and(|arrival| !rule.expects(arrival, now)) && key.expiry().is_none() {
            return Err(Error::foreign());
        }
        let cell::Decision { verdict, remaining, reset_at, new_arrival } =
            rule.decide(arrival, quantity, now)?;
        write.change = new_arrival.map(|arrival| match reset_at {
            Some(reset_at) => {
                cell::write(arrival, &mut write.draft.head);
                Change::String(WriteKind::Whole, Expiry::after(reset_at))
            }
            None => Change::Delete,
        });
        Ok(Outcome { verdict, limit: rule.limit(), remaining, reset_at })
    })
}
