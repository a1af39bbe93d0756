//! Tries a test on seeded scripts, shortens one that fails, and counts what the test really met.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::call::{Call, Name, Request};
use crate::script::{Mix, Step, script, text};
use support::Random;

/// Each kind of case must come up once in so many scripts.
const RAREST: u64 = 200;

pub type Checked = Result<(), String>;

/// Ends a test of one script with a message, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}
pub(crate) use ensure;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

/// The crate's other random tests use proptest, so one variable seeds them all.
pub fn seeded() -> Random {
    Random(setting("PROPTEST_RNG_SEED").unwrap_or(1))
}

/// How often a test really applied, by the kind of case.
#[derive(Debug, Default)]
pub struct Tally(pub BTreeMap<Name, u64>);

impl Tally {
    pub fn count(&mut self, kind: Name) {
        self.count_if(true, kind);
    }

    pub fn count_if(&mut self, applies: bool, kind: Name) {
        *self.0.entry(kind).or_default() += u64::from(applies);
    }

    pub fn of(&self, kind: Name) -> u64 {
        self.0.get(kind).copied().unwrap_or(0)
    }
}

/// Runs `test` on so many scripts, and fails unless it counted enough cases of each of `kinds`.
#[track_caller]
pub fn on_scripts(
    mix: Mix,
    scripts: u64,
    kinds: &[&[Name]],
    mut test: impl FnMut(&[Step], &mut Tally) -> Checked,
) -> Tally {
    let scripts = setting("PROPTEST_CASES").unwrap_or(scripts);
    let mut run = |script: &[Step], tally: &mut Tally| {
        catch_unwind(AssertUnwindSafe(|| test(script, tally))).unwrap_or(Err("a panic".into()))
    };
    let (mut random, mut tally) = (seeded(), Tally::default());
    for _ in 0..scripts {
        let script = script(mix, &mut random);
        if run(&script, &mut tally).is_err() {
            let mut failure = |script: &[Step]| run(script, &mut Tally::default()).err();
            let script = shorten(script, |script| failure(script).is_some());
            panic!("\n{}{}", text(&script), failure(&script).unwrap_or_default());
        }
    }
    println!("applied: {:?}", tally.0);
    for kind in kinds.concat() {
        assert!(tally.of(kind) >= scripts.div_ceil(RAREST), "the test met {kind} too seldom");
    }
    tally
}

/// Takes out calls, and pieces of calls, for as long as the script still fails.
fn shorten(mut script: Vec<Step>, mut fails: impl FnMut(&[Step]) -> bool) -> Vec<Step> {
    let calls: Vec<_> = (0..script.len()).collect();
    script.truncate(1 + calls.partition_point(|last| !fails(&script[..=*last])));
    loop {
        let before = text(&script);
        for index in (0..script.len()).rev() {
            let without = [&script[..index], &script[index + 1..]].concat();
            let changed = simpler(&script[index].call).into_iter().map(|call| {
                let mut changed = script.clone();
                changed[index].call = call;
                changed
            });
            if let Some(shorter) = [without].into_iter().chain(changed).find(|other| fails(other)) {
                script = shorter;
            }
        }
        if text(&script) == before {
            return script;
        }
    }
}

/// The call with one key, one limit or one option fewer.
fn simpler(call: &Call) -> Vec<Call> {
    let Call::Limit(request) = call else { return vec![] };
    let mut others = Vec::new();
    let mut add = |change: &dyn Fn(&mut Request)| {
        let mut other = request.clone();
        change(&mut other);
        others.extend((other.to_string() != request.to_string()).then_some(Call::Limit(other)));
    };
    for (key, part) in request.parts.iter().enumerate() {
        if request.parts.len() > 1 {
            add(&|other| _ = other.parts.remove(key));
        }
        for (index, rule) in part.plan.rules.iter().enumerate() {
            if part.plan.rules.len() > 1 {
                add(&|other| _ = other.parts[key].plan.rules.remove(index));
            }
            add(&|other| other.parts[key].plan.rules[index] = rule.bare());
            add(&|other| other.parts[key].plan.name = None);
        }
    }
    add(&|other| (other.keep, other.anchor) = (None, None));
    add(&|other| other.verbose = false);
    others
}
