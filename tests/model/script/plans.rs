//! The numbers and the plans of one script. They are few, so that calls often meet.

use super::{Mix, chance, maybe};
use crate::call::{Anchor, DAY, Kind, MILLISECOND, MOST, Name, Rule, Unit};
use support::{Random, SECOND};

const UNITS: [Name; 2] = ["tokens", "usd"];
const LONGEST: u64 = 3_650 * DAY;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// A few units and seconds, so that calls often fall on the edges of windows.
    Seconds,
    /// Long enough for months to end and for grants to be forgotten.
    Days,
    /// The ends of every range, and rates that don't divide their periods.
    Extreme,
}

impl Scale {
    pub fn count(self, random: &mut Random) -> u64 {
        match self {
            Self::Extreme if chance(random, 40) => {
                *random.pick(&[1, 3, 7, 300_000_000, MOST / 3, MOST - 1, MOST])
            }
            Self::Extreme => (random.below(MOST) >> random.below(50)).max(1),
            _ => 1 + random.below(8),
        }
    }

    pub fn duration(self, random: &mut Random) -> u64 {
        match self {
            Self::Seconds if chance(random, 10) => MILLISECOND + random.below(12 * SECOND),
            Self::Seconds => (1 + random.below(12)) * SECOND,
            Self::Days => *random.pick(&[DAY / 4, DAY, DAY, 3 * DAY, 7 * DAY, 14 * DAY]),
            Self::Extreme if chance(random, 40) => {
                *random.pick(&[1_000, 1_001, SECOND, DAY, 21 * DAY, LONGEST - 1, LONGEST])
            }
            Self::Extreme => (random.below(LONGEST) >> random.below(40)).max(MILLISECOND),
        }
    }

    /// The time between two calls.
    pub fn pause(self, random: &mut Random) -> u64 {
        match (self, random.below(20)) {
            (Self::Extreme, _) => self.duration(random).min(365 * DAY) + random.below(2),
            (_, 0) => *random.pick(&[1, SECOND - 1]),
            (_, 1 | 2) => random.below(2 * SECOND),
            (_, 3..6) => self.duration(random),
            (Self::Seconds, _) => (1 + random.below(4)) * SECOND / 2,
            (Self::Days, _) => *random.pick(&[DAY / 24, DAY / 3, 2 * DAY / 3, DAY, 4 * DAY]),
        }
    }

    fn numbers(self, rule: Rule, random: &mut Random) -> Rule {
        loop {
            let limit = if chance(random, 30) { rule.limit } else { self.count(random) };
            let rate = match random.below(3) {
                _ if !rule.kind.is_bucket() => 0,
                0 => limit,
                1 => rule.rate,
                _ => self.count(random),
            };
            // A bucket must drain within a century, and `FORCE` needs some of that.
            let drains = |rate| u128::from(limit.div_ceil(rate)) * u128::from(rule.period);
            if rate == 0 || drains(rate) <= u128::from(2 * LONGEST) {
                return Rule { limit, rate, ..rule };
            }
        }
    }

    /// Rules of one shape.
    fn shape(
        self,
        kind: Kind,
        shadow: bool,
        credit: bool,
        mix: Mix,
        random: &mut Random,
    ) -> Vec<Rule> {
        let period = if kind == Kind::Month { 1 } else { self.duration(random) };
        let unit = maybe(random, 25, |random| *random.pick(&UNITS));
        let mut rules =
            vec![self.numbers(Rule { unit, shadow, ..Rule::new(kind, 1, period) }, random)];
        for _ in 0..*random.pick(&[0, 0, 0, 1, 1, 2]) {
            rules.push(self.numbers(rules[0], random));
        }
        let (bans, warns) = (chance(random, 12), kind.is_fixed() && chance(random, 35));
        let vary = |mut rule: Rule| {
            rule.credit = credit && chance(random, 85);
            if chance(random, if rule.credit { 12 } else { 2 }) {
                rule.limit = 0;
            }
            rule.ban = maybe(random, if bans { 70 } else { 0 }, |random| {
                let length = (self.duration(random) / 2).max(MILLISECOND);
                (length, maybe(random, 50, |random| (length * (1 + random.below(9))).min(LONGEST)))
            });
            if warns && rule.limit > 0 {
                rule.warn = random.pick::<&[u64]>(&[&[50], &[100], &[1, 80], &[25, 50, 75, 95]]);
            }
            rule.anchor = anchor(random, if kind == Kind::Month && mix.anchors { 40 } else { 0 });
            rule
        };
        rules.into_iter().map(vary).collect()
    }

    /// A few plans, which share meters under the same numbers or under others.
    pub fn plans(self, mix: Mix, random: &mut Random) -> Vec<Vec<Rule>> {
        use Kind::{Aligned, Counter, Fixed, Gcra, Leaky, Log, Month, Renew, Token};
        let mut shapes = Vec::new();
        for index in 0..*random.pick(&[1, 1, 2, 2, 3, 4]) + usize::from(mix.shadows) {
            let needs_credit = mix.credit && index == 0;
            let kind = match self {
                Self::Days if chance(random, 35) => Month,
                _ if needs_credit => *random.pick(&[Fixed, Aligned]),
                _ => *random.pick(&[
                    Gcra, Gcra, Gcra, Leaky, Leaky, Token, Token, Log, Log, Counter, Counter,
                    Fixed, Fixed, Fixed, Aligned, Aligned, Renew,
                ]),
            };
            let shadow = index > 0 && chance(random, 15) || mix.shadows && index == 1;
            let credit = needs_credit || kind.is_fixed() && kind != Renew && chance(random, 40);
            shapes.push(self.shape(kind, shadow, credit && !shadow, mix, random));
        }
        let leases = *random.pick(&[0, 0, 0, 60]);
        let plan = |_| {
            let mut plan = vec![];
            for _ in 0..=random.below(2 * shapes.len() as u64) {
                let shape = random.pick(&shapes);
                let rule = *random.pick(shape);
                if plan.iter().all(|other| go_together(rule, *other)) {
                    plan.push(rule);
                }
            }
            let limit = *random.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 1_000]);
            let lease = Rule::new(Kind::Lease, limit, self.duration(random));
            if chance(random, leases) && plan.iter().all(|other| go_together(lease, *other)) {
                plan.insert(random.below(plan.len() as u64 + 1) as usize, lease);
            }
            plan
        };
        (0..=shapes.len() + 1).map(plan).collect()
    }
}

fn go_together(a: Rule, b: Rule) -> bool {
    let has_queue = (a.kind == Kind::Leaky || b.kind == Kind::Leaky) && !a.shadow && !b.shadow;
    a.shape() != b.shape() && !has_queue && !(a.credit && b.credit && a.unit == b.unit)
}

pub fn anchor(random: &mut Random, percent: u64) -> Anchor {
    maybe(random, percent, |random| *random.pick(&[1, 15, 16, 20, 29, 31]))
}

pub fn units(rules: &[Rule]) -> Vec<Unit> {
    let all = [None].into_iter().chain(UNITS.map(Some));
    all.filter(|unit| rules.iter().any(|rule| rule.unit == *unit)).collect()
}
