//! `RL.INSPECT key [VERBOSE]`

use super::grammar::placement;
use super::reply::millis_until;
use super::{Client, Output, wrong_arity};
use crate::account::{Assignment, Grant};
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
    client.map(if verbose { 11 } else { 4 });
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
        client
            .named("assignments")
            .array(state.assignments.iter().flat_map(Assignment::plans).count());
        state.assignments.iter().for_each(|each| assignment(client, each, now));
        client.named("grants").array(state.grants.len());
        state.grants.iter().for_each(|each| grant(client, each, now));
    }
    Ok(())
}

fn meter(out: &impl Output, meter: &MeterNow, now: Instant) {
    let (period, limit) = meter.rule.unzip();
    out.map(9);
    out.named("algorithm").bytes(meter.kind.name().as_bytes());
    out.named("period").bytes_or_null(period.map(placement).as_deref().map(str::as_bytes));
    out.named("unit").bytes_or_null(meter.unit.as_deref());
    out.named("shadow").integer(meter.shadow.into());
    count_or_null(out.named("limit"), limit);
    out.named("used").count(meter.used);
    count_or_null(out.named("reset_ms"), meter.rule.map(|_| millis_until(meter.reset_at, now)));
    out.named("booked").count(meter.booked);
    out.named("last_turn_ms").count(millis_until(meter.last_turn, now));
}

/// An entry for its lasting plan, and one for its temporary plan.
fn assignment(out: &impl Output, assignment: &Assignment, now: Instant) {
    let anchor = assignment.anchor.map(|anchor| anchor.to_string());
    let lasting = assignment.lasting.iter().map(|plan| (plan, Instant::NEVER));
    for (plan, end) in lasting.chain(assignment.temporary.iter().map(|(plan, end)| (plan, *end))) {
        out.map(4);
        out.named("name").bytes(&assignment.name);
        out.named("plan").bytes(plan);
        out.named("anchor").bytes_or_null(anchor.as_deref().map(str::as_bytes));
        ttl(out, end, now);
    }
}

fn grant(out: &impl Output, grant: &Grant, now: Instant) {
    out.map(5);
    out.named("id").bytes(&grant.id);
    out.named("unit").bytes_or_null(grant.unit.as_deref());
    out.named("amount").count(grant.amount);
    out.named("left").count(grant.left);
    ttl(out, grant.lapse, now);
}

fn ttl(out: &impl Output, end: Instant, now: Instant) {
    out.named("ttl_ms").integer(if end == Instant::NEVER {
        -1
    } else {
        end.since(now).millis() as i64
    });
}

fn count_or_null(out: &impl Output, count: Option<u64>) {
    count.map_or_else(|| out.null(), |count| out.count(count));
}
