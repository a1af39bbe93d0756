//! `RL.ACQUIRE` and `RL.RELEASE`.

use super::{Client, Module, reply, wrong_arity};
use crate::algorithm::Kind;
use crate::error::{Error, Result};
use crate::standalone::lease::{self, Acquire, MAX_HOLDER_BYTES, MAX_HOLDERS};
use crate::words;

/// `RL.ACQUIRE key limit ttl holder`
pub fn acquire<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key, limit, ttl, name] = args else {
        return Err(wrong_arity("key limit ttl holder"));
    };
    let limit = words::count("limit", limit.as_ref(), 0..=MAX_HOLDERS)?;
    let ttl = words::duration("ttl", ttl.as_ref())?;
    let now = client.now();
    let wanted = Acquire { limit, ttl, holder: holder(name.as_ref())? };
    let outcome = module.with_write(|write| lease::acquire(client, key, wanted, now, write))?;
    module.count_standalone(Kind::Lease, key, &outcome, now);
    reply::five(client, 5, &outcome, now);
    Ok(())
}

/// `RL.RELEASE key holder`
pub fn release<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key, name] = args else {
        return Err(wrong_arity("key holder"));
    };
    let (holder, now) = (holder(name.as_ref())?, client.now());
    let released = module.with_write(|write| lease::release(client, key, holder, now, write))?;
    client.integer(released.into());
    Ok(())
}

fn holder(word: &[u8]) -> Result<&[u8]> {
    if word.len() > MAX_HOLDER_BYTES {
        return Err(Error::invalid(
            "holder",
            word,
            format_args!("at most {MAX_HOLDER_BYTES} bytes"),
        ));
    }
    Ok(word)
}
