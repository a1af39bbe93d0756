//! Laws that need no model: they compare the module with itself, or with a limit's promise.
//!
//! Their scripts mix every feature, put several plans on a key, and change the numbers.

mod credit;
mod probe;
mod promises;
mod replies;
mod state;
mod twins;
mod waits;

use std::collections::BTreeMap;

use crate::call::{Call, Kind, MOST, Mode, Name, Request, Rule, entries, number};
use crate::runner::{Checked, Tally, on_scripts};
use crate::script::{KEYS, Mix, Step};
use crate::subject::Subject;
use probe::Probe;
use support::{Memory, Reply};

/// The module, and a way to tell which limits a name came to.
#[derive(Default)]
struct Bench {
    memory: Memory,
    /// The script's rules, by the words in which a verbose reply gives them.
    rules: BTreeMap<String, Rule>,
}

/// An entry of a verbose reply.
struct Limit<'r> {
    key: Name,
    rule: Rule,
    entry: &'r Reply,
}

impl Bench {
    fn start(&mut self, script: &[Step]) {
        self.memory.clear();
        self.rules.clear();
        let mut known = Vec::new();
        for mut call in script.iter().map(|step| step.call.clone()) {
            for rule in call.plans().into_iter().flat_map(|plan| plan.rules.clone()) {
                if !known.contains(&rule) {
                    known.push(rule);
                    let look = Request::one("none", rule, 0).with(Mode::Peek).verbosely();
                    let reply = self.memory.send(&look);
                    self.rules.insert(words(&entries(&reply, "limits")[0]), rule);
                }
            }
        }
    }

    /// `RL.MTAKE`, `UPTO` and a call on several keys skip such a limit.
    fn has_shadow_queue(&self) -> bool {
        self.rules.values().any(|rule| rule.kind == Kind::Leaky && rule.shadow)
    }

    fn has_other_numbers(&self, rule: Rule) -> bool {
        self.rules
            .values()
            .any(|other| other.shape() == rule.shape() && other.numbers() != rule.numbers())
    }

    /// A queue under new numbers still has the turns that it gave under the old, as if booked.
    fn is_changing_queue(&self, rule: Rule) -> bool {
        rule.kind == Kind::Leaky && self.has_other_numbers(rule)
    }

    fn limits<'r>(&self, request: &Request, reply: &'r Reply) -> Vec<Limit<'r>> {
        let limit = |entry: &'r Reply| {
            let mut keys = request.parts.iter().map(|part| part.key);
            let key = keys.find(|key| entry.field("key").bytes() == key.as_bytes());
            Limit { key: key.expect("a key of the call"), rule: self.rules[&words(entry)], entry }
        };
        entries(reply, "limits").iter().map(limit).collect()
    }
}

/// An entry's rule without its anchor, which may have come from the call or an assignment.
fn words(entry: &Reply) -> String {
    let text = entry.field("rule").to_string();
    let mut words: Vec<_> = text.split(' ').collect();
    if let Some(index) = words.iter().position(|word| *word == "ANCHOR") {
        words.drain(index..index + 2);
    }
    format!("{} of {}", words.join(" "), entry.field("unit"))
}

/// Tries `law` on scripts, each on an empty keyspace.
#[track_caller]
fn on_every_script(
    mix: Mix,
    scripts: u64,
    kinds: &[&[Name]],
    mut law: impl FnMut(&mut Bench, &[Step], &mut Tally) -> Checked,
) {
    let mut bench = Bench::default();
    on_scripts(mix, scripts, kinds, |script, tally| {
        bench.start(script);
        law(&mut bench, script, tally)
    });
}

/// Tries `law` before each call of its scripts. Whatever it does to the keys is then undone.
#[track_caller]
fn at_every_call(
    mix: Mix,
    scripts: u64,
    kinds: &[&[Name]],
    law: impl Fn(&mut Bench, &Call, &mut Tally) -> Checked,
) {
    on_every_script(mix, scripts, kinds, |bench, script, tally| {
        for Step { at, call } in script {
            bench.memory.set_clock(*at);
            let keys = bench.memory.keys.clone();
            if !matches!(call, Call::Policies(_)) {
                law(bench, call, tally)?;
            }
            (bench.memory.now, bench.memory.keys) = (*at, keys);
            bench.memory.ask(call);
        }
        Ok(())
    });
}

/// As [`at_every_call`], for the calls that take a plan and a cost. They are made verbose.
#[track_caller]
fn at_every_request(
    mix: Mix,
    scripts: u64,
    kinds: &[&[Name]],
    law: impl Fn(&mut Bench, &Request, &mut Tally) -> Checked,
) {
    at_every_call(mix, scripts, kinds, |bench, call, tally| match call {
        Call::Limit(request) => law(bench, &request.verbosely(), tally),
        _ => Ok(()),
    });
}

/// All that the keys hold. Their bytes would differ by the ids that the module makes up.
fn states(memory: &mut Memory) -> String {
    KEYS.map(|key| memory.inspect(key).to_string()).join("\n")
}

/// The sum of a field over one of the lists in `RL.INSPECT VERBOSE`.
fn total(state: &Reply, list: &str, field: &str) -> u64 {
    entries(state, list).iter().map(|entry| number(entry, field)).sum()
}

/// What `rule` could take after so many microseconds.
fn remaining_after(memory: &mut Memory, micros: u64, key: Name, rule: Rule) -> u64 {
    memory.try_after(micros, &Request::one(key, rule, 0).with(Mode::Peek)).five()[2] as u64
}

/// Whether the call's id has been charged on this limit's meter, and is not yet settled.
fn is_repeat(memory: &mut Memory, request: &Request, limit: &Limit) -> bool {
    let alone = Request::one(limit.key, limit.rule, number(limit.entry, "cost"));
    let reply = memory.send(&Request { id: request.id, ..alone.with(Mode::Peek).verbosely() });
    crate::call::status(&reply) == "repeated"
}

/// A count that rises and falls with a `CREDIT` window's units: in use, booked, or hidden.
fn window_holds(memory: &mut Memory, limit: &Limit) -> i64 {
    if !limit.rule.credit {
        return 0;
    }
    let look = Request::one(limit.key, Rule { limit: MOST, ..limit.rule.bare() }, 0);
    let remaining = memory.undoing(|memory| {
        memory.ask(&Call::Unban(limit.key));
        // Other numbers may have another window running. A charge makes the meter go by these.
        memory.send(&Request::one(limit.key, limit.rule.bare(), 1).with(Mode::Force));
        memory.send(&look).five()[2]
    });
    MOST as i64 - remaining
}
