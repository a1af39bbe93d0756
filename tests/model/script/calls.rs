//! The callers of one script: their plans, their habits, and the ids that they may use again.

use super::plans::{Scale, anchor, units};
use super::{KEYS, Mix, chance, maybe};
use crate::call::{Anchor, Call, Cost, DAY, Kind, Mode, Name, Part, Plan, Request, Rule, Spelling};
use support::{Random, SECOND};

const NAMES: [Name; 2] = ["api", "pro"];

pub struct Callers {
    scale: Scale,
    mix: Mix,
    plans: Vec<Vec<Rule>>,
    /// How often, in percent, a call books, has an id, or gives its plan a name.
    bookings: u64,
    ids: u64,
    names: u64,
    /// The calls that had a new id. An id is its call's place here.
    sent: Vec<Request>,
}

impl Callers {
    pub fn new(mix: Mix, scale: Scale, random: &mut Random) -> Self {
        Self {
            scale,
            mix,
            plans: scale.plans(mix, random),
            bookings: *random.pick(&[0, 10, 40, 70]),
            ids: *random.pick(&[10, 50, 90, 90]),
            names: *random.pick(&[0, 0, 70]),
            sent: Vec::new(),
        }
    }

    pub fn next(&mut self, random: &mut Random) -> Call {
        if self.mix.others {
            return self.other(random);
        }
        let has_credit = self.plans.iter().flatten().any(|rule| rule.credit);
        let (key, scale) = (key(random), self.scale);
        match random.below(200) {
            0..5 => {
                Call::TakeMany(self.plan(random).0, (0..3).map(|_| self::key(random)).collect())
            }
            5 | 6 => Call::Ban(key, (scale.duration(random) / 2).max(1_000)),
            7 | 8 => Call::Unban(key),
            9 | 10 => Call::Reset(key),
            11..20 => Call::Inspect(key),
            20..35 if self.names > 0 => self.naming(key, random),
            35..38 if has_credit => Call::Revoke(key, random.below(6)),
            38..54 if has_credit => self.grant(key, random),
            54..140 if !self.sent.is_empty() && chance(random, self.ids) => {
                Call::Limit(self.sequel(random))
            }
            _ => {
                let mut request = self.request(random);
                let mut rules = request.parts.iter().flat_map(|part| &part.plan.rules);
                let percent = match request.mode {
                    Mode::Refund(_) => 3,
                    _ if rules.any(|rule| rule.kind == Kind::Lease) => 97,
                    _ => self.ids,
                };
                if chance(random, percent) {
                    (request.id, request.keep) = (Some(self.sent.len() as u64), self.keep(random));
                    self.sent.push(request.clone());
                }
                Call::Limit(request)
            }
        }
    }

    fn anchor(&self, percent: u64, random: &mut Random) -> Anchor {
        anchor(random, if self.mix.anchors && self.scale == Scale::Days { percent } else { 0 })
    }

    fn keep(&self, random: &mut Random) -> Option<u64> {
        let percent = if self.scale == Scale::Seconds { 25 } else { 80 };
        maybe(random, percent, |random| self.scale.duration(random).min(DAY))
    }

    /// A plan, and the limits that it is likely to mean.
    fn plan(&self, random: &mut Random) -> (Plan, &[Rule]) {
        let rules = random.pick(&self.plans);
        let name = maybe(random, self.names, name);
        let is_bare = name.is_some() && chance(random, 15);
        (Plan { name, rules: if is_bare { vec![] } else { rules.clone() } }, rules)
    }

    /// Mostly the counts that `rules` need.
    fn cost(&self, rules: &[Rule], random: &mut Random) -> Cost {
        let mut units = units(rules);
        if chance(random, 4) {
            units = vec![None, Some(*random.pick(&["tokens", "usd", "token", "USD"]))];
            units.truncate(1 + random.below(2) as usize);
        }
        let count = |unit| {
            let limit = rules.iter().find(|rule| rule.unit == unit).map_or(1, |rule| rule.limit);
            let count = match random.below(20) {
                0 | 1 => return None,
                2 => 0,
                3..10 => 1 + random.below(2),
                10..18 => 1 + random.below(limit.max(1)),
                _ => self.scale.count(random),
            };
            Some((unit, count))
        };
        Cost(units.into_iter().filter_map(count).collect())
    }

    /// One with no id.
    fn request(&self, random: &mut Random) -> Request {
        let span = |random: &mut Random| maybe(random, 90, |random| self.scale.duration(random));
        let patience = |random: &mut Random| {
            (span(random).unwrap_or(0) * (1 + random.below(8))).min(3_650 * DAY)
        };
        let mode = match random.below(30) {
            _ if chance(random, self.bookings) => Mode::Reserve(patience(random)),
            0 | 1 => Mode::Peek,
            2..5 => Mode::Force,
            5..8 => Mode::Upto,
            8 => Mode::Refund(None),
            9 => Mode::Refund(span(random)),
            10 => Mode::Block(patience(random)),
            _ => Mode::Take,
        };
        // A few calls are careless of what their mode allows.
        let is_careful = chance(random, 95);
        let mut keys = vec![key(random)];
        if chance(random, 15) && !(is_careful && (mode.waits() || mode == Mode::Upto)) {
            let more = (0..2).map(|_| *random.pick(&KEYS)).collect::<Vec<_>>();
            for key in more {
                keys.extend((!is_careful || !keys.contains(&key)).then_some(key));
            }
        }
        let part = |key| {
            let (plan, rules) = self.plan(random);
            let mut cost = self.cost(rules, random);
            cost.0.retain(|(unit, _)| !(is_careful && mode == Mode::Upto && unit.is_some()));
            Part { key, plan, cost }
        };
        let parts = keys.into_iter().map(part).collect();
        let spelling = match random.below(10) {
            0..4 => Spelling::Words,
            4..8 => Spelling::Take,
            8 => Spelling::Check,
            _ => Spelling::CheckReadOnly,
        };
        let anchor = self.anchor(10, random);
        let verbose = chance(random, 50);
        let mut request = Request { spelling, parts, mode, id: None, keep: None, anchor, verbose };
        let rules = || request.parts.iter().flat_map(|part| &part.plan.rules);
        let is_error = rules().any(|rule| match rule.kind {
            Kind::Renew => mode.waits(),
            Kind::Leaky => mode == Mode::Upto || request.parts.len() > 1,
            _ => false,
        } && !rule.shadow);
        if is_careful && is_error {
            request.mode = Mode::Take;
            request.parts.truncate(1);
        }
        with_costs(request)
    }

    /// A call with the id of a recent one.
    fn sequel(&self, random: &mut Random) -> Request {
        let back = *random.pick(&[0, 0, 0, 1, 1, 2, 3, 6]);
        let first = &self.sent[self.sent.len().saturating_sub(1 + back)];
        let mut next = first.clone();
        if chance(random, 20) {
            let other = self.request(random);
            next = Request { id: first.id, keep: first.keep, ..other };
            if chance(random, 70) {
                next.parts[0].cost = first.parts[0].cost.clone();
            }
        }
        match random.below(12) {
            0..3 => next.mode = Mode::Cancel,
            3..7 => {
                next.mode = Mode::Settle;
                for part in &mut next.parts {
                    part.cost = self.cost(&part.plan.rules, random);
                }
            }
            7 => (next.mode, next.keep) = (Mode::Extend, self.keep(random)),
            8 => next.mode = Mode::Take,
            _ => {}
        }
        with_costs(next)
    }

    fn naming(&self, key: Name, random: &mut Random) -> Call {
        let limits = |random: &mut Random| Plan::of(random.pick::<Vec<_>>(&self.plans));
        match random.below(10) {
            0..3 => {
                let policy =
                    |name| maybe(random, 60, |random| Plan { name: Some(name), ..limits(random) });
                Call::Policies(NAMES.into_iter().filter_map(policy).collect())
            }
            3 | 4 => Call::Unassign { key, name: name(random), temporary: chance(random, 40) },
            _ => Call::Assign {
                key,
                name: name(random),
                plan: match chance(random, 30) {
                    true => Plan { name: Some(*random.pick(&NAMES)), rules: vec![] },
                    false => limits(random),
                },
                anchor: self.anchor(40, random),
                length: maybe(random, 50, |random| self.scale.duration(random)),
            },
        }
    }

    /// An id mostly comes with the same amount, so that a second grant of it is a resend.
    fn grant(&self, key: Name, random: &mut Random) -> Call {
        let id = random.below(6);
        let rules: Vec<_> = self.plans.iter().flatten().filter(|rule| rule.credit).collect();
        let rule = rules[id as usize % rules.len()];
        let amount = match random.below(20) {
            0 => random.below(3),
            _ => 1 + id + rule.limit * (id % 3) / 16 + id % 2 * rule.limit.min(8),
        };
        let length = maybe(random, 40, |random| self.scale.duration(random));
        Call::Grant { key, id, unit: rule.unit, amount, length }
    }

    fn other(&self, random: &mut Random) -> Call {
        let (holder, scale) = (*random.pick(&["v", "w", "x", "y", "z"]), self.scale);
        let number = |random: &mut Random, valid: u64| match random.below(40) {
            0 => -(random.below(3) as i64),
            _ => valid as i64,
        };
        match random.below(8) {
            0..3 => {
                let limit = *random.pick(&[0, 1, 2, 2, 3, 3, 3, 4, 100_000]);
                Call::Acquire { key: "holders", limit, ttl: scale.duration(random), holder }
            }
            3 => Call::Release { key: "holders", holder },
            _ => {
                let seconds = scale.duration(random).div_ceil(SECOND);
                let (burst, count) = (scale.count(random), scale.count(random));
                // Few buckets may take centuries to drain, since the model doesn't judge those.
                let burst = if chance(random, 75) { burst.min(8 * count) } else { burst };
                let numbers = [burst, count, seconds];
                let [max_burst, count, seconds] = numbers.map(|valid| number(random, valid));
                let size = maybe(random, 30, |random| scale.count(random));
                let quantity = size.unwrap_or(random.below(3)) as i64 * random.pick(&[1, 1, 1, -1]);
                Call::Throttle { key: "cell", max_burst, count, seconds, quantity }
            }
        }
    }
}

/// In `RL.CHECK` a cost can't be left out.
fn with_costs(mut request: Request) -> Request {
    let is_check = request.is_check();
    for Part { plan, cost, .. } in request.parts.iter_mut().filter(|_| is_check) {
        if cost.0.is_empty() {
            cost.0.push((plan.rules.first().and_then(|rule| rule.unit), 1));
        }
    }
    request
}

/// Mostly one, so that it has a history.
fn key(random: &mut Random) -> Name {
    KEYS[if chance(random, 85) { 0 } else { random.below(KEYS.len() as u64) as usize }]
}

fn name(random: &mut Random) -> Name {
    NAMES[usize::from(chance(random, 20))]
}
