//! What the manual says that each call is answered, worked out slowly and plainly.
//!
//! It is written from the manual and not from `src`, and in another shape, so that the two are
//! unlikely to share a fault: a meter is a list of dated charges that is read again for each
//! answer, and every wait is found by search. Its clock never steps back.

mod account;
mod calendar;
mod credit;
mod history;
mod line;
mod meter;
mod names;
mod others;
mod reply;
mod settle;
mod take;

use std::collections::BTreeMap;

pub use calendar::window;

use self::NoAnswer::{Error, Unfixed};
use self::account::{Account, Ban};
use self::names::Assignment;
use self::others::{Holders, Throttle};
use crate::call::{Call, Cost, Kind, MILLISECOND, Mode, Name, Part, Plan, Request, Rule, Spelling};
use support::{Reply, SECOND};

/// Stands in a reply for a field that is not judged.
pub const ANY: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoAnswer {
    /// The call is an error, and changes nothing.
    Error,
    /// The manual doesn't fix the answer, for this reason.
    Unfixed(Name),
}

type Judged<T> = Result<T, NoAnswer>;

#[derive(Clone, Debug, Default)]
pub struct Model {
    accounts: BTreeMap<Name, Account>,
    policies: Vec<Plan>,
    holders: BTreeMap<Name, Holders>,
    throttles: BTreeMap<Name, Throttle>,
}

impl Model {
    pub fn call(&mut self, call: &Call, now: u64) -> Judged<Reply> {
        self.accounts.values_mut().for_each(|account| account.catch_up(now));
        if call.keys().into_iter().any(|key| self.account(key).credit.is_unclear(now)) {
            return Err(Unfixed("how long a grant is remembered that ended under a long job"));
        }
        let mut after = self.clone();
        let reply = after.answer(call, now)?;
        if !matches!(call, Call::Limit(Request { mode: Mode::Peek, .. })) {
            *self = after;
            self.accounts.values_mut().for_each(|account| account.catch_up(now));
        }
        Ok(reply)
    }

    pub fn delete(&mut self, key: Name) {
        self.accounts.remove(key);
        self.holders.remove(key);
        self.throttles.remove(key);
    }

    /// The units that are booked, and the credit that is held, on all keys together.
    pub fn holdings(&mut self, now: u64) -> (u64, u64) {
        self.accounts.values_mut().for_each(|account| account.catch_up(now));
        let meters = self.accounts.values().flat_map(|account| account.meters.values());
        let grants = self.accounts.values().flat_map(|account| &account.credit.grants);
        (meters.map(|meter| meter.booked(now)).sum(), grants.map(|grant| grant.left).sum())
    }

    /// When a key expires, which is `u64::MAX` if it never does. `None` if it holds nothing.
    pub fn expiry(&self, key: Name, now: u64) -> Option<u64> {
        if let Some(holders) = self.holders.get(key) {
            return holders.expiry(now);
        } else if let Some(throttle) = self.throttles.get(key) {
            return throttle.expiry(now);
        }
        match self.accounts.get(key)?.lapses(now) {
            Some(time) => (now < time).then(|| time.next_multiple_of(SECOND)),
            None => Some(u64::MAX),
        }
    }

    fn account(&mut self, key: Name) -> &mut Account {
        self.accounts.entry(key).or_default()
    }

    fn answer(&mut self, call: &Call, now: u64) -> Judged<Reply> {
        let five = |five: [i64; 5]| Ok(Reply::Array(reply::integers(five)));
        let ok = Ok(Reply::Bytes("OK".into()));
        let integer = match *call {
            Call::Limit(ref request) => return self.request(request, now),
            Call::TakeMany(ref plan, ref keys) => return self.take_many(plan, keys, now),
            Call::Ban(key, length) => {
                self.account(key).ban_until(now + length, now);
                millis(self.account(key).ban.ends, now)
            }
            Call::Unban(key) => {
                let was_banned = self.account(key).is_banned(now);
                self.account(key).ban = Ban::default();
                was_banned.into()
            }
            Call::Assign { key, name, ref plan, anchor, length } => {
                if plan.rules.is_empty() && names::policy(&self.policies, plan.name).is_none() {
                    return Err(Error);
                }
                let (plan, ends) = (plan.clone(), length.map(|length| now + length));
                self.account(key).names.assign(Assignment { name, plan, ends, anchor });
                return ok;
            }
            Call::Unassign { key, name, temporary } => {
                self.account(key).names.unassign(name, temporary) as i64
            }
            Call::Grant { key, id, unit, amount, length } => {
                let ends = length.map(|length| now + length);
                self.account(key).credit.grant(id, unit, amount, ends)? as i64
            }
            Call::Revoke(key, id) => self.account(key).credit.revoke(id, now) as i64,
            Call::Reset(key) => self.account(key).reset(now)?.into(),
            Call::Inspect(key) => return Ok(reply::to_inspect(self.account(key), now)),
            Call::Policies(ref plans) => {
                self.policies = plans.clone();
                return ok;
            }
            Call::Acquire { key, limit, ttl, holder } => {
                return five(self.holders.entry(key).or_default().acquire(limit, ttl, holder, now));
            }
            Call::Release { key, holder } => {
                self.holders.entry(key).or_default().release(holder, now).into()
            }
            Call::Throttle { key, max_burst, count, seconds, quantity } => {
                let numbers = [max_burst, count, seconds, quantity];
                return five(self.throttles.entry(key).or_default().call(numbers, now)?);
            }
        };
        Ok(Reply::Integer(integer))
    }

    fn request(&mut self, request: &Request, now: u64) -> Judged<Reply> {
        let parts = &request.parts;
        let repeats_a_key =
            (1..parts.len()).any(|n| parts[..n].iter().any(|p| p.key == parts[n].key));
        let needs_one_key = request.mode.waits() || request.mode == Mode::Upto;
        if repeats_a_key || needs_one_key && parts.len() > 1 {
            return Err(Error);
        }
        // An error on any key outranks a doubt about another.
        let plans =
            parts.iter().map(|part| self.rules(request, part)).collect::<Judged<Vec<_>>>()?;
        let outcomes = if request.mode.takes() {
            take::take(self, request, now)?
        } else {
            let outcomes = parts.iter().zip(plans).map(|(part, rules)| {
                settle::follow_up(self.account(part.key), request, part, &rules, now)
            });
            outcomes.collect::<Judged<_>>()?
        };
        Ok(reply::to_request(self, request, &outcomes, now))
    }

    fn take_many(&mut self, plan: &Plan, keys: &[Name], now: u64) -> Judged<Reply> {
        let mut waits = Vec::new();
        for key in keys {
            let take = Request::take(key, plan.clone(), Cost::default());
            waits.push(match self.request(&Request { spelling: Spelling::Many, ..take }, now) {
                Ok(reply) => reply.items()[3].clone(),
                Err(Error) => Reply::Error("ERR".into()),
                Err(unfixed) => return Err(unfixed),
            });
        }
        let all_failed = waits.iter().all(|wait| matches!(wait, Reply::Error(_)));
        if all_failed { Err(Error) } else { Ok(Reply::Array(waits)) }
    }

    /// The limits that a part of a call comes to, each with its anchor, if they suit the call.
    fn rules(&mut self, request: &Request, part: &Part) -> Judged<Vec<Rule>> {
        let names = &self.accounts.entry(part.key).or_default().names;
        let anchor = request.anchor.or(names.anchor(part.plan.name));
        let rules = names.meaning(&part.plan, &self.policies).ok_or(Error)?;
        if is_error(request, &part.cost, rules) {
            let mut enforced = rules.iter().filter(|rule| !rule.shadow);
            let is_clear = enforced.clone().count() > 0 && !enforced.any(is_closed);
            return Err(if is_clear {
                Error
            } else {
                Unfixed("a wrong call under a limit of 0, or only shadows")
            });
        }
        Ok(rules.iter().map(|rule| Rule { anchor: anchor.or(rule.anchor), ..*rule }).collect())
    }
}

fn is_closed(rule: &Rule) -> bool {
    rule.limit == 0 && !rule.credit
}

fn is_error(request: &Request, cost: &Cost, rules: &[Rule]) -> bool {
    let named = || cost.0.iter().filter_map(|(unit, _)| *unit);
    let is_refund = matches!(request.mode, Mode::Refund(_));
    if is_refund && request.id.is_some() || request.mode == Mode::Upto && named().count() > 0 {
        return true;
    }
    // A shadow limit can't make a call an error.
    let enforced = || rules.iter().filter(|rule| !rule.shadow);

    let has_lease = enforced().any(|rule| rule.kind == Kind::Lease);
    let judged = rules.iter().filter(|rule| !rule.shadow || enforced().count() == 0);
    let units: Vec<_> =
        judged.filter(|rule| rule.kind != Kind::Lease).map(|rule| rule.unit).collect();
    let counts_nothing = matches!(cost.0[..], [(None, count)] if count > has_lease.into())
        && !units.is_empty()
        && !units.contains(&None);
    let is_misspelt = |unit: Name| {
        let stem = |unit: Name| unit.to_lowercase().trim_end_matches('s').to_owned();
        let mut left_out = units.iter().flatten().filter(|own| cost.stated(Some(own)).is_none());
        !units.contains(&Some(unit)) && left_out.any(|own| stem(own) == stem(unit))
    };
    let has_cost = !matches!(request.mode, Mode::Cancel | Mode::Extend);
    let needs_id = has_lease && cost.is_work() && !is_refund && request.mode != Mode::Peek;
    has_cost && (counts_nothing || named().any(is_misspelt))
        || needs_id && request.id.is_none()
        || enforced().any(|rule| !suits(*rule, request))
}

/// Whether the call's mode and keys let this limit be applied.
fn suits(rule: Rule, request: &Request) -> bool {
    match rule.kind {
        Kind::Renew => !request.mode.waits(),
        Kind::Leaky => {
            request.mode != Mode::Upto
                && request.parts.len() == 1
                && request.spelling != Spelling::Many
        }
        _ => true,
    }
}

/// The first instant from `from` at which `holds`, which must then go on holding.
fn first(from: u64, holds: impl Fn(u64) -> bool) -> u64 {
    if holds(from) {
        return from;
    }
    let (mut low, mut high) = (from, from + 16 * SECOND);
    while !holds(high) {
        (low, high) = (high, from + 16 * (high - from));
    }
    while low + 1 < high {
        let middle = low.midpoint(high);
        if holds(middle) { high = middle } else { low = middle }
    }
    high
}

/// The time until `end` as a reply gives it: in milliseconds, rounded up, and 0 if it has passed.
fn millis(end: u64, now: u64) -> i64 {
    end.saturating_sub(now).div_ceil(MILLISECOND) as i64
}
