//! One limit of one call: modes, bans, shadow rules and closed gates.

use super::search::{first_instant, millis_until};
use super::usage::Usage;
use super::{CENTURY, CLOSED, Failure, Five, Key, NEVER, State};
use crate::call::{Mode, Rule};

const MOST_IN_USE: u64 = 2_000_000_000_000_000;

pub struct Verdict {
    pub reply: Five,
    /// The key after the call.
    pub key: Option<Key>,
    /// For a limit that passes, its reply if another limit holds the call back.
    pub uncharged: Option<Five>,
}

/// Whether a full bucket drains within a century.
pub fn is_valid(rule: Rule) -> bool {
    if rule.limit == 0 {
        return true;
    }
    let mut full = Usage::none(rule, CENTURY);
    full.take(rule.limit);
    is_in_range(&full)
}

fn is_in_range(usage: &Usage) -> bool {
    usage.units() <= MOST_IN_USE && usage.drains_within_a_century()
}

pub fn judge(
    key: Option<&Key>,
    rule: Rule,
    cost: u64,
    mode: Mode,
    now: u64,
) -> Result<Verdict, Failure> {
    let mut verdict = Case { key, rule, cost, mode, now }.judge()?;
    if rule.shadow {
        (verdict.reply.limited, verdict.reply.wait) = (false, 0);
    }
    Ok(verdict)
}

#[derive(Clone, Copy)]
struct Case<'a> {
    key: Option<&'a Key>,
    rule: Rule,
    cost: u64,
    mode: Mode,
    now: u64,
}

impl Case<'_> {
    fn judge(self) -> Result<Verdict, Failure> {
        if self.rule.limit == 0 {
            return Ok(Verdict { reply: CLOSED, key: self.key.cloned(), uncharged: None });
        }
        match self.key.map(|key| &key.state) {
            Some(State::Leases(_) | State::Arrival(_)) => return Err(Failure::WrongType),
            Some(State::Banned { until }) if self.now < *until => return Ok(self.banned(*until)),
            _ => {}
        }
        match self.mode {
            Mode::Refund { age } => Ok(self.refund(age)),
            Mode::Force => self.charge(0),
            _ if self.cost > self.rule.limit => Ok(self.refusal(NEVER)),
            _ if self.passes_at(self.now) => self.charge(self.wait_for_turn()),
            _ => Ok(self.refuse()),
        }
    }

    /// Replies follow the rule, even if the key's old expiry will come first.
    fn usage_at(self, time: u64) -> Usage {
        match self.key.map(|key| &key.state) {
            Some(State::Used(written)) => written.under(self.rule).at(time),
            _ => Usage::none(self.rule, time),
        }
    }

    fn has_turn(self, usage: &Usage) -> bool {
        if self.rule.algorithm.is_queue() {
            usage.is_empty()
        } else {
            usage.has_room_for(self.cost)
        }
    }

    fn wait_for_turn(self) -> i64 {
        millis_until(self.now, |time| self.has_turn(&self.usage_at(time)))
    }

    fn passes_at(self, time: u64) -> bool {
        let usage = self.usage_at(time);
        let has_room = usage.has_room_for(self.cost);
        let patience = match self.mode {
            Mode::Reserve(patience) => patience,
            // As in `MULTI`.
            Mode::Block(_) => 0,
            _ => return has_room,
        };
        self.has_turn(&usage.at(time + patience)) && (has_room || !self.rule.algorithm.is_queue())
    }

    fn charge(self, wait: i64) -> Result<Verdict, Failure> {
        if self.cost == 0 {
            return Ok(self.allowance(self.key.cloned(), wait));
        }
        let mut usage = self.usage_at(self.now);
        usage.take(self.cost);
        if self.rule.algorithm.renews() {
            usage.renew();
        }
        if is_in_range(&usage) {
            Ok(self.allowance(store(usage), wait))
        } else {
            Err(Failure::Invalid)
        }
    }

    fn refund(self, age: Option<u64>) -> Verdict {
        let before = self.usage_at(self.now);
        let mut after = before.clone();
        after.refund(self.cost, age);
        self.allowance(if after == before { self.key.cloned() } else { store(after) }, 0)
    }

    /// Refuses a call that could pass later.
    fn refuse(self) -> Verdict {
        let knocks = self.cost > 0;
        let mut key = self.key.cloned();
        if knocks && self.rule.algorithm.renews() {
            let mut usage = self.usage_at(self.now);
            usage.renew();
            key = store(usage);
        }
        let after = Case { key: key.as_ref(), ..self };
        match self.rule.ban {
            Some(ban) if knocks && !self.rule.shadow => {
                let full = first_instant(self.now, |time| after.usage_at(time).is_empty());
                self.banned(full.max(self.now + ban))
            }
            _ => after.refusal(millis_until(self.now, |time| after.passes_at(time))),
        }
    }

    fn allowance(self, key: Option<Key>, wait: i64) -> Verdict {
        let reply = Five { wait, ..Case { key: key.as_ref(), ..self }.balance() };
        Verdict { reply, key, uncharged: Some(self.balance()) }
    }

    fn refusal(self, wait: i64) -> Verdict {
        let reply = Five { limited: true, wait, ..self.balance() };
        Verdict { reply, key: self.key.cloned(), uncharged: None }
    }

    fn banned(self, until: u64) -> Verdict {
        let left = millis_until(self.now, |time| time >= until);
        let reply =
            Five { limited: true, limit: self.rule.limit, remaining: 0, wait: left, reset: left };
        Verdict { reply, key: Some(Key::new(State::Banned { until }, until)), uncharged: None }
    }

    fn balance(self) -> Five {
        Five {
            limited: false,
            limit: self.rule.limit,
            remaining: self.rule.limit.saturating_sub(self.usage_at(self.now).units()),
            wait: 0,
            reset: millis_until(self.now, |time| self.usage_at(time).is_empty()),
        }
    }
}

fn store(usage: Usage) -> Option<Key> {
    let full = first_instant(usage.time(), |time| usage.at(time).is_empty());
    (!usage.is_empty()).then(|| Key::new(State::Used(usage), full))
}
