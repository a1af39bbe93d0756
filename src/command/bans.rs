//! Bans by hand.

use super::reply::millis_until;
use super::{Client, Module, wrong_arity};
use crate::error::Result;
use crate::stats::{Event, EventType};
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
    let (before, after) = module.edit(client, key, |account| {
        let before = account.banned_until();
        account.ban_until(now + length);
        Ok((before, account.banned_until()))
    })?;
    if let Some(until) = after.filter(|_| after != before) {
        module.announce(
            client,
            Event { until: after, ..Event::on(EventType::Banned, key.as_ref(), None, now) },
        );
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
    let was_banned = module.edit(client, key, |account| Ok(account.unban()))?;
    if was_banned {
        module.announce(client, Event::on(EventType::Unbanned, key.as_ref(), None, client.now()));
    }
    client.integer(was_banned.into());
    Ok(())
}
