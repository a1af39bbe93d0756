//! Bans by hand.

use super::reply::millis_until;
use super::{Client, Module, wrong_arity};
use crate::engine::ban::{self, Bans};
use crate::error::Result;
use crate::units::Span;
use crate::words::{self, Words};

/// `RL.BAN key duration`
pub fn ban<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key, length] = args else {
        return Err(wrong_arity("key duration"));
    };
    // Another service's `Retry-After` can be 0.
    let is_zero = words::count("", length.as_ref(), 0..=0).is_ok()
        || Words::new(&args[1..]).duration_with_unit("") == Ok(Span::ZERO);
    let length = if is_zero { Span::ZERO } else { words::duration("duration", length.as_ref())? };
    let now = client.now();
    let Bans { before, after } =
        module.with_write(|write| ban::set(client, key, Some(now + length), now, write))?;
    if let Some(until) = after.filter(|_| after != before) {
        module.stats.borrow_mut().note_ban(key.as_ref(), until, client.user().as_deref(), now);
        client.refuse_held(key, until);
    }
    client.count(millis_until(after, now));
    Ok(())
}

/// `RL.UNBAN key`
pub fn unban<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key] = args else {
        return Err(wrong_arity("key"));
    };
    let now = client.now();
    let Bans { before, .. } = module.with_write(|write| ban::set(client, key, None, now, write))?;
    if before.is_some() {
        module.stats.borrow_mut().note_unban(key.as_ref(), client.user().as_deref(), now);
    }
    client.integer(before.is_some().into());
    Ok(())
}
