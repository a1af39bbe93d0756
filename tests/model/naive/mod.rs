//! The limiters as `docs/commands.md` describes them, written to be plainly right and not fast.
//!
//! It shares no code with the module and works another way, so that the two are unlikely to make
//! the same mistake. Where they disagree, the reference decides which one changes.

mod calendar;
mod lease;
mod limit;
mod search;
mod throttle;
mod usage;

use std::collections::{BTreeMap, BTreeSet};

use crate::call::{Call, Checked, DAY, Limit, MILLISECOND, Mode, Rule};
use crate::support::{Reply, SECOND, START};

pub use calendar::{aligned_start, month_start};
pub use limit::is_valid;

const CENTURY: u64 = 36_525 * DAY;
const NEVER: i64 = -1;
const CLOSED: Five = Five { limited: true, limit: 0, remaining: 0, wait: NEVER, reset: 0 };

#[derive(Clone, Copy)]
struct Five {
    limited: bool,
    limit: u64,
    remaining: u64,
    wait: i64,
    reset: i64,
}

impl Five {
    fn fields(self) -> Vec<Reply> {
        let Self { limited, limit, remaining, wait, reset } = self;
        [limited.into(), limit as i64, remaining as i64, wait, reset].map(Reply::Integer).into()
    }

    fn reply(self) -> Reply {
        Reply::Array(self.fields())
    }
}

enum Failure {
    Invalid,
    WrongType,
    /// Either error is right.
    Both,
}

#[derive(Clone)]
enum State {
    Used(usage::Usage),
    Banned {
        until: u64,
    },
    Leases(lease::Leases),
    /// `CL.THROTTLE`'s theoretical arrival time, in nanoseconds.
    Arrival(i128),
}

#[derive(Clone)]
struct Key {
    state: State,
    /// The last Unix millisecond in which the key exists.
    expiry: u64,
}

impl Key {
    fn new(state: State, full: u64) -> Self {
        let step = if matches!(state, State::Leases(_)) { MILLISECOND } else { SECOND };
        Self { state, expiry: full.next_multiple_of(step) / MILLISECOND }
    }

    fn lives_at(&self, time: u64) -> bool {
        time / MILLISECOND <= self.expiry
    }
}

pub struct Model {
    now: u64,
    keys: BTreeMap<&'static str, Option<Key>>,
    policies: BTreeMap<&'static str, Rule>,
}

impl Model {
    pub fn new() -> Self {
        Self { now: START, keys: BTreeMap::new(), policies: BTreeMap::new() }
    }

    pub fn set_clock(&mut self, now: u64) {
        self.now = now;
        self.keys.retain(|_, key| key.as_ref().is_some_and(|key| key.lives_at(now)));
    }

    /// Replaces the policies, unless one is bad.
    pub fn configure(&mut self, policies: &[(&'static str, Rule)]) -> bool {
        let valid = policies.iter().all(|(_, rule)| is_valid(*rule));
        if valid {
            self.policies = policies.iter().copied().collect();
        }
        valid
    }

    pub fn expiry(&self, name: &str) -> Option<u64> {
        self.get(name).map(|key| key.expiry)
    }

    /// An error holds only what the real one must start with.
    pub fn call(&mut self, call: &Call) -> Reply {
        let now = self.now;
        let result = match *call {
            Call::One(limit, mode) => self.settle(&[limit], mode).map(|each| each[0].reply()),
            Call::Check(ref limits, mode) => self.check(limits, mode),
            Call::CheckReadOnly(ref limits) => self.check(limits, Mode::Peek),
            Call::Acquire { key, limit, ttl, holder } => {
                lease::acquire(self.slot(key), limit, ttl, holder, now).map(Five::reply)
            }
            Call::Release { key, holder } => {
                lease::release(self.slot(key), holder, now).map(|held| Reply::Integer(held.into()))
            }
            Call::Throttle(key, call) => {
                throttle::throttle(self.slot(key), call, now).map(Five::reply)
            }
        };
        result.unwrap_or_else(|failure| match failure {
            Failure::Invalid => Reply::Error("ERR".into()),
            Failure::WrongType => Reply::Error("WRONGTYPE".into()),
            Failure::Both => Reply::Error(String::new()),
        })
    }

    fn get(&self, name: &str) -> Option<&Key> {
        self.keys.get(name)?.as_ref()
    }

    fn slot(&mut self, name: &'static str) -> &mut Option<Key> {
        self.keys.entry(name).or_default()
    }

    fn check(&mut self, checked: &[Checked], mode: Mode) -> Result<Reply, Failure> {
        let resolve = |&Checked { limit, policy }| match policy {
            None => Some(limit),
            Some(name) => self.policies.get(name).map(|&rule| Limit { rule, ..limit }),
        };
        let limits: Vec<_> =
            checked.iter().map(resolve).collect::<Option<_>>().ok_or(Failure::Invalid)?;
        let each = self.settle(&limits, mode)?;

        let only_shadows = limits.iter().all(|limit| limit.rule.shadow);
        let refused = each.iter().any(|five| five.limited);
        let (_, deciding) = (limits.iter().zip(&each))
            .filter(|(limit, _)| only_shadows || !limit.rule.shadow)
            .min_by_key(|(_, five)| match five.wait {
                NEVER => i64::MIN,
                wait if refused => -wait,
                _ => five.remaining as i64,
            })
            .expect("a call has a limit");
        let each = Reply::Array(each.iter().map(|five| five.reply()).collect());
        Ok(Reply::Array([deciding.fields(), vec![each]].concat()))
    }

    /// Charges every limit or none, and returns the reply of each.
    fn settle(&mut self, limits: &[Limit], mode: Mode) -> Result<Vec<Five>, Failure> {
        if !is_well_formed(limits, mode) {
            return Err(Failure::Invalid);
        }
        let judge =
            |&Limit { key, rule, cost }| limit::judge(self.get(key), rule, cost, mode, self.now);
        let verdicts = limits.iter().map(judge).collect::<Result<Vec<_>, _>>()?;
        let held_back = !matches!(mode, Mode::Force | Mode::Refund { .. })
            && verdicts.iter().any(|verdict| verdict.reply.limited);

        let mut replies = Vec::new();
        for (limit, verdict) in limits.iter().zip(verdicts) {
            let uncharged = verdict.uncharged.filter(|_| held_back);
            replies.push(uncharged.unwrap_or(verdict.reply));
            if uncharged.is_none() && mode != Mode::Peek {
                *self.slot(limit.key) = verdict.key;
            }
        }
        Ok(replies)
    }
}

fn is_well_formed(limits: &[Limit], mode: Mode) -> bool {
    let books = matches!(mode, Mode::Reserve(_) | Mode::Block(_));
    let alone = limits.len() == 1;
    let suits_call = |rule: Rule| {
        is_valid(rule)
            && (!books || rule.algorithm.is_bucket())
            && (alone || !rule.algorithm.is_queue())
    };
    let keys: BTreeSet<_> = limits.iter().map(|limit| limit.key).collect();
    keys.len() == limits.len()
        && (alone || !books)
        // A suspended plan must not become an error.
        && limits.iter().all(|limit| limit.rule.limit == 0 || suits_call(limit.rule))
}
