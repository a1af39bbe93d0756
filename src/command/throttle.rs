//! `CL.THROTTLE`, with redis-cell's arguments and its reply in seconds.

use std::ops::RangeInclusive;

use super::{Client, Module, wrong_arity};
use crate::algorithm::{Kind, Verdict};
use crate::error::{Error, Result};
use crate::standalone::{self, cell::Throttle};
use crate::units::Instant;
use crate::words::digits;

/// `CL.THROTTLE key max_burst count period [quantity]`
pub fn throttle<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let (key, max_burst, per_period, period, quantity) = match args {
        [key, max_burst, count, period] => (key, max_burst, count, period, 1),
        [key, max_burst, count, period, last] => (
            key,
            max_burst,
            count,
            period,
            integer("quantity", last.as_ref(), i64::MIN..=i64::MAX)?,
        ),
        _ => return Err(wrong_arity("key max_burst count period [quantity]")),
    };
    let rule = Throttle::new(
        (integer("max_burst", max_burst.as_ref(), -1..=i64::MAX - 1)? + 1) as u64,
        integer("count", per_period.as_ref(), 1..=i64::MAX)? as u64,
        integer("period", period.as_ref(), 1..=i64::MAX)? as u64,
    )?;
    let now = client.now();
    let outcome = module
        .with_write(|write| standalone::throttle::run(client, key, &rule, quantity, now, write))?;
    if quantity > 0 {
        module.count_standalone(Kind::Throttle, key, &outcome, now);
    }

    let seconds_until = |instant: Instant| instant.since(now).micros().div_ceil(1_000_000);
    client.array(5);
    client.integer((!outcome.verdict.is_allowed()).into());
    client.count(outcome.limit);
    client.count(outcome.remaining);
    match outcome.verdict {
        Verdict::Later(retry) => client.count(seconds_until(retry)),
        _ => client.integer(-1),
    }
    client.count(outcome.reset_at.map_or(0, seconds_until));
    Ok(())
}

/// An integer as redis-cell reads it, with either sign or none.
fn integer(name: &str, word: &[u8], range: RangeInclusive<i64>) -> Result<i64> {
    let value = match word {
        [b'-', magnitude @ ..] => digits(magnitude).and_then(|n| 0_i64.checked_sub_unsigned(n)),
        [b'+', magnitude @ ..] | magnitude => digits(magnitude).and_then(|n| n.try_into().ok()),
    };
    value.filter(|value| range.contains(value)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        Error::invalid(name, word, format_args!("a whole number from {least} to {most}"))
    })
}
