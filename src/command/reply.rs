//! The replies of the limiting commands. Only here do times become milliseconds, and "never" -1.

use super::grammar::{limit_text, plan_text};
use crate::account::Limit;
use crate::algorithm::{Outcome, Verdict};
use crate::engine::{self, Cause, Detail, KeyResult, LimitResult, Op, Status};
use crate::error::Error;
use crate::units::Instant;

/// Where a reply is written, one element at a time.
pub trait Output {
    fn array(&self, len: usize);

    /// A map in RESP3, and a flat array of pairs in RESP2.
    fn map(&self, pairs: usize);

    fn integer(&self, value: i64);

    fn bytes(&self, value: &[u8]);

    fn null(&self);

    fn ok(&self);

    /// An error as one element of an array.
    fn error(&self, error: &Error);

    /// A count or a time, none of which comes near 2^63.
    fn count(&self, value: u64) {
        self.integer(value as i64);
    }

    fn bytes_or_null(&self, value: Option<&[u8]>) {
        value.map_or_else(|| self.null(), |value| self.bytes(value));
    }

    /// The name of a map's next value.
    fn named(&self, name: &str) -> &Self {
        self.bytes(name.as_bytes());
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub op: Op,
    pub detail: Option<Detail>,
    /// Whether the five fields are followed by an array of each key's five.
    pub listed: bool,
}

const FIELDS: [&str; 5] = ["limited", "limit", "remaining", "wait_ms", "reset_ms"];

/// The values of [`FIELDS`].
fn fields(outcome: &Outcome, now: Instant) -> [i64; 5] {
    [
        (!outcome.verdict.is_allowed()).into(),
        outcome.limit as i64,
        outcome.remaining as i64,
        wait_ms(outcome.verdict, now),
        millis_until(outcome.reset_at, now) as i64,
    ]
}

pub fn wait_ms(verdict: Verdict, now: Instant) -> i64 {
    verdict.wait_ms(now).map_or(-1, |wait| wait as i64)
}

pub fn millis_until(instant: Option<Instant>, now: Instant) -> u64 {
    instant.map_or(0, |instant| instant.since(now).millis())
}

/// An array of `len` that starts with the five fields.
pub fn five(out: &impl Output, len: usize, outcome: &Outcome, now: Instant) {
    let [limited, limit, remaining, wait, reset] = fields(outcome, now);
    out.array(len);
    out.integer(limited);
    out.integer(limit);
    out.integer(remaining);
    out.integer(wait);
    out.integer(reset);
}

/// Replies to a call. `subject` gives the key and the plan of the result at an index.
pub fn results<'a>(
    out: &impl Output,
    Form { op, detail, listed }: Form,
    results: &[KeyResult],
    subject: impl Fn(usize) -> (&'a [u8], &'a [Limit]),
    now: Instant,
) {
    let position = engine::deciding_key(results, now);
    let deciding = &results[position];
    let outcome = &deciding.deciding().outcome;
    let granted = if outcome.verdict.is_allowed() { deciding.granted } else { 0 };
    if detail == Some(Detail::Verbose) {
        out.map(FIELDS.len() + 3);
        named_fields(out, outcome, now);
        out.named("granted").count(granted);
        out.named("status").bytes(status(results, op).as_bytes());
        out.named("limits").array(results.iter().map(|result| result.limits.len()).sum());
        for (index, result) in results.iter().enumerate() {
            let (key, plan) = subject(index);
            plan.iter()
                .zip(&result.limits)
                .for_each(|(limit, result)| verbose_limit(out, key, limit, result, now));
        }
        return;
    }
    let brief_fields = if detail.is_some() { 5 } else { 0 };
    five(out, 5 + usize::from(listed) + usize::from(op == Op::Upto) + brief_fields, outcome, now);
    if listed {
        out.array(results.len());
        results.iter().for_each(|result| five(out, 5, &result.deciding().outcome, now));
    }
    if op == Op::Upto {
        out.count(granted);
    }
    if detail.is_some() {
        out.bytes(status(results, op).as_bytes());
        out.count(millis_until(deciding.deciding().next_at, now));
        out.count(deciding.deciding().period.millis());
        out.count(deciding.deciding as u64);
        out.bytes(plan_text(subject(position).1).as_bytes());
    }
}

fn named_fields(out: &impl Output, outcome: &Outcome, now: Instant) {
    FIELDS
        .into_iter()
        .zip(fields(outcome, now))
        .for_each(|(name, value)| out.named(name).integer(value));
}

fn status(results: &[KeyResult], op: Op) -> &'static str {
    let refused = results.iter().filter(|result| result.status >= Status::Limited);
    match (engine::status_of_call(results), refused.filter_map(|result| result.cause).max()) {
        (_, Some(Cause::UnknownId)) => "unknown-id",
        (Status::Allowed, _) if op == Op::Extend => "extended",
        (Status::Allowed, _) if op.follows_up() => "settled",
        (Status::Allowed, _) => "allowed",
        (Status::Repeated, _) => "repeated",
        (Status::Shadowed, _) => "shadowed",
        (_, Some(Cause::SettledId)) => "settled",
        (_, Some(Cause::Ban)) => "banned",
        (_, None) => "limited",
    }
}

fn verbose_limit(out: &impl Output, key: &[u8], limit: &Limit, result: &LimitResult, now: Instant) {
    out.map(FIELDS.len() + 6 + usize::from(limit.credit) + usize::from(!limit.marks.is_empty()));
    out.named("key").bytes(key);
    out.named("rule").bytes(limit_text(limit).as_bytes());
    out.named("unit").bytes_or_null(limit.unit.as_deref().map(str::as_bytes));
    out.named("cost").count(result.cost);
    named_fields(out, &result.outcome, now);
    out.named("period_ms").count(result.period.millis());
    out.named("next_ms").count(millis_until(result.next_at, now));
    if limit.credit {
        out.named("credit").count(result.credit);
    }
    if !limit.marks.is_empty() {
        out.named("warned").count(result.warned.unwrap_or(0).into());
    }
}
