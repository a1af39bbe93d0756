//! `RL.INSPECT key [VERBOSE]`

use super::grammar::placement;
use super::reply::millis_until;
use super::{Client, Output, wrong_arity};
use crate::engine::inspect::{self, MeterNow};
use crate::error::{Error, Result};
use crate::units::Instant;
use crate::words::is;

pub fn inspect<C: Client>(client: &mut C, args: &[C::Arg]) -> Result<()> {
    let (key, verbose) = match args {
        [key] => (key, false),
        [key, option] if is(option.as_ref(), "VERBOSE") => (key, true),
        [_, option] => return Err(Error::invalid("option", option.as_ref(), "VERBOSE")),
        _ => return Err(wrong_arity("key [VERBOSE]")),
    };
    let now = client.now();
    let Some(state) = inspect::describe(client, key, verbose, now)? else {
        client.null();
        return Ok(());
    };
    client.map(if verbose { 9 } else { 4 });
    client.named("algorithm").bytes_or_null(state.kind.map(|kind| kind.name().as_bytes()));
    count_or_null(client.named("used"), state.used);
    let ttl = state.expiry.map(|expiry| expiry.saturating_sub(now.micros() / 1_000));
    client.named("ttl_ms").integer(ttl.map_or(-1, |ttl| ttl as i64));
    client.named("ban_ms").count(millis_until(state.banned_until, now));
    if verbose {
        client.named("bans").count(state.bans);
        client.named("leases").count(state.leases);
        client.named("receipts").count(state.receipts as u64);
        client.named("settled").count(state.settled as u64);
        client.named("meters").array(state.meters.len());
        state.meters.iter().for_each(|each| meter(client, each, now));
    }
    Ok(())
}

fn meter(out: &impl Output, meter: &MeterNow, now: Instant) {
    let (period, limit) = meter.rule.unzip();
    out.map(7);
    out.named("algorithm").bytes(meter.kind.name().as_bytes());
    out.named("period").bytes_or_null(period.map(placement).as_deref().map(str::as_bytes));
    out.named("unit").bytes_or_null(meter.unit.as_deref());
    out.named("shadow").integer(meter.shadow.into());
    count_or_null(out.named("limit"), limit);
    out.named("used").count(meter.used);
    count_or_null(out.named("reset_ms"), meter.rule.map(|_| millis_until(meter.reset_at, now)));
}

fn count_or_null(out: &impl Output, count: Option<u64>) {
    count.map_or_else(|| out.null(), |count| out.count(count));
}
