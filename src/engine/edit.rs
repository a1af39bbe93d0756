//! Changes an account by hand: a ban, an assignment, a grant or a reset.

use crate::account::{Account, Id};
use crate::error::Result;
use crate::keyspace::{Keyspace, Write};
use crate::units::Instant;

/// Commits what `change` does to the account in the key `name`. The turns of `departed` clients are
/// cancelled first.
pub fn edit<K: Keyspace, T>(
    keyspace: &mut K,
    name: &K::Arg,
    departed: &[Id],
    now: Instant,
    write: &mut Write,
    change: impl FnOnce(&mut Account) -> Result<T>,
) -> Result<T> {
    keyspace.update_one(name, write, |key, write| {
        let mut account = Account::new(now);
        account.load(key)?;
        account.cancel_departed(departed);
        let result = change(&mut account)?;
        account.draft(write, false).map(|()| result)
    })
}
