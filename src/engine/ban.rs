//! Bans and unbans by hand.

use crate::account::Account;
use crate::error::Result;
use crate::keyspace::{Keyspace, Write};
use crate::units::Instant;

/// The end of a key's ban before a change, and after it.
pub struct Bans {
    pub before: Option<Instant>,
    pub after: Option<Instant>,
}

/// Bans the key until at least `until` or, with `None`, lifts its ban.
pub fn set<K: Keyspace>(
    keyspace: &mut K,
    name: &K::Arg,
    until: Option<Instant>,
    now: Instant,
    write: &mut Write,
) -> Result<Bans> {
    keyspace.update_one(name, write, |key, write| {
        let mut account = Account::read(key, now)?;
        let before = account.banned_until();
        match until {
            Some(until) => account.ban_until(until),
            None => account.unban(),
        }
        account.draft(write, false)?;
        Ok(Bans { before, after: account.banned_until() })
    })
}
