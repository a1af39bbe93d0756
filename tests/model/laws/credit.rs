//! Credit is neither made nor lost: what was granted is left, spent, lapsed or revoked.
//!
//! The books are kept from outside. A call has spent what it was charged, less what its window
//! took. A surplus is owed back to the grants that were seen to fall when the call was charged.

use std::collections::BTreeMap;

use super::probe::Probe;
use super::{Bench, Limit, on_every_script, window_holds};
use crate::call::{
    Call, Cost, DAY, MILLISECOND, Mode, Name, Request, Shape, Unit, entries, five, is_allowed,
    number,
};
use crate::runner::{Checked, Tally, ensure};
use crate::script::{KEYS, Mix, Scale, Step};
use crate::subject::Subject;
use support::{Memory, Reply};

#[derive(Debug)]
struct Grant {
    unit: Unit,
    /// As `RL.INSPECT` last showed it.
    left: u64,
    lapses: Option<u64>,
    is_revoked: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    granted: u64,
    spent: u64,
    lapsed: u64,
    revoked: u64,
}

/// A call that was charged, and may yet give credit back.
#[derive(Debug, Default)]
struct Job {
    id: Option<u64>,
    /// What each meter was charged, and at which turn.
    costs: BTreeMap<Shape, (u64, u64)>,
    /// The unit's cost when it first drew credit.
    paid_for: BTreeMap<Unit, u64>,
    /// The grants that it drew on, how much and for which turn, in the order of drawing.
    draws: Vec<(u64, u64, u64)>,
}

/// The books of one key.
#[derive(Debug, Default)]
struct Books {
    grants: BTreeMap<u64, Grant>,
    totals: BTreeMap<Unit, Totals>,
    jobs: Vec<Job>,
}

impl Books {
    fn lapse(&mut self, now: u64, tally: &mut Tally) {
        for grant in
            self.grants.values_mut().filter(|grant| grant.lapses.is_some_and(|end| end <= now))
        {
            tally.count_if(grant.left > 0, "lapsed");
            self.totals.entry(grant.unit).or_default().lapsed += std::mem::take(&mut grant.left);
        }
    }

    /// Unspends up to `most` of a job's draws in each unit, the latest first, for turns `from` then on.
    fn give_back(
        &mut self,
        (job, from): (usize, u64),
        most: impl Fn(Unit) -> u64,
        now: u64,
        tally: &mut Tally,
    ) -> u64 {
        let mut returned = BTreeMap::new();
        for (id, units, _) in self.jobs[job].draws.iter_mut().rev().filter(|draw| draw.2 >= from) {
            let grant = self.grants.get_mut(id).expect("a grant");
            let so_far = returned.entry(grant.unit).or_insert(0);
            let share = (most(grant.unit) - *so_far).min(*units);
            let totals = self.totals.entry(grant.unit).or_default();
            (*so_far, *units, totals.spent) =
                (*so_far + share, *units - share, totals.spent - share);
            if grant.is_revoked {
                totals.revoked += share;
            } else if grant.lapses.is_some_and(|end| end <= now) {
                totals.lapsed += share;
            } else {
                grant.left += share;
                continue;
            }
            tally.count_if(share > 0, "surplus of a grant that has ended");
        }
        returned.values().sum()
    }

    /// A ban takes the turns that are still to come, and returns their credit.
    fn ban(&mut self, now: u64, tally: &mut Tally) {
        for job in 0..self.jobs.len() {
            let returned = self.give_back((job, now + 1), |_| u64::MAX, now, tally);
            tally.count_if(returned > 0, "returned by a ban");
            self.jobs[job].costs.retain(|_, (_, turn)| *turn <= now);
        }
        self.jobs.retain(|job| !job.costs.is_empty());
    }

    /// Reads what is left of each grant, and returns how far each has fallen, in drawing order.
    fn read(&mut self, state: &Reply) -> Result<Vec<(u64, u64)>, String> {
        let mut falls = Vec::new();
        for (id, grant) in &mut self.grants {
            let mut shown = entries(state, "grants").iter();
            let shown = shown.find(|entry| entry.field("id").to_string() == format!("g{id}"));
            let left = shown.map_or(0, |entry| number(entry, "left"));
            ensure!(left <= grant.left, "g{id} rose from {} to {left}", grant.left);
            let order = entries(state, "grants").iter().position(|entry| Some(entry) == shown);
            falls.push((grant.lapses.unwrap_or(u64::MAX), order, *id, grant.left - left));
            grant.left = left;
        }
        falls.sort();
        Ok(falls
            .into_iter()
            .map(|(_, _, id, units)| (id, units))
            .filter(|fall| fall.1 > 0)
            .collect())
    }

    fn check(&self) -> Checked {
        for (unit, Totals { granted, spent, lapsed, revoked }) in &self.totals {
            let own = self.grants.values().filter(|grant| grant.unit == *unit);
            let left: u64 = own.map(|grant| grant.left).sum();
            ensure!(
                *granted == left + spent + lapsed + revoked,
                "{left} are left of {:?}",
                self.totals
            );
        }
        Ok(())
    }
}

fn is_banned(memory: &mut Memory, key: Name) -> bool {
    let state = memory.inspect(key);
    state != Reply::Null && number(&state, "ban_ms") > 0
}

/// Makes the call, and enters what it spent and gave back.
fn record(
    bench: &mut Bench,
    books: &mut BTreeMap<Name, Books>,
    request: &Request,
    tally: &mut Tally,
) -> Checked {
    let (now, preview) = (bench.memory.now, bench.memory.try_after(0, request));
    let (limits, memory) = (bench.limits(request, &preview), &mut bench.memory);
    let holdings = |memory: &mut Memory| -> Vec<_> {
        limits.iter().map(|limit| window_holds(memory, limit)).collect()
    };
    let before = holdings(memory);
    memory.send(request);
    let taken: Vec<_> =
        holdings(memory).iter().zip(before).map(|(after, before)| after - before).collect();

    for part in request.parts.iter().filter(|_| five(&preview).is_some()) {
        let books = books.get_mut(part.key).expect("a key");
        let own = || limits.iter().zip(&taken).filter(|(limit, _)| limit.key == part.key);
        let passed = match request.mode {
            Mode::Force => own().any(|(limit, _)| is_allowed(limit.entry) && !limit.rule.shadow),
            Mode::Settle | Mode::Cancel => own().all(|(limit, _)| is_allowed(limit.entry)),
            mode => mode.takes() && mode != Mode::Peek && is_allowed(&preview),
        };
        let known = books.jobs.iter().position(|job| job.id.is_some() && job.id == request.id);
        if !passed || request.mode.settles() && known.is_none() {
            continue;
        }
        let wait = if is_allowed(&preview) { number(&preview, "wait_ms") } else { 0 };
        let index = known.unwrap_or_else(|| {
            books.jobs.push(Job { id: request.id, ..Job::default() });
            books.jobs.len() - 1
        });
        if request.mode.settles() {
            let paid_for = books.jobs[index].paid_for.clone();
            let total =
                |unit| if request.mode == Mode::Cancel { Some(0) } else { part.cost.stated(unit) };
            let surplus =
                |unit| total(unit).map_or(0, |total| paid_for[&unit].saturating_sub(total));
            let returned = books.give_back((index, 0), surplus, now, tally);
            tally.count_if(returned > 0, request.mode.name());
        }
        let mut falls = books.read(&memory.inspect(part.key))?;
        let job = &mut books.jobs[index];
        for (Limit { rule, entry, .. }, taken) in own() {
            let (cost, earlier) =
                (number(entry, "cost"), job.costs.get(&rule.shape()).map(|charged| charged.0));
            let charged = match (request.mode.settles(), earlier) {
                _ if !is_allowed(entry) => 0,
                (true, Some(earlier)) => cost.saturating_sub(earlier),
                (false, Some(_)) => 0,
                (_, None) => {
                    job.costs.insert(rule.shape(), (cost, now + wait * MILLISECOND));
                    // An id draws a unit's credit once, however many meters it meets.
                    let drawn =
                        job.draws.iter().filter(|(id, ..)| books.grants[id].unit == rule.unit);
                    cost.saturating_sub(drawn.map(|(_, units, _)| units).sum())
                }
            };
            tally.count_if(
                rule.credit && earlier.is_some() && !job.draws.is_empty() && request.mode.takes(),
                "resend",
            );
            if !rule.credit || charged == 0 {
                continue;
            }
            let spent =
                u64::try_from(charged as i64 - taken).map_err(|_| "the window took too much")?;
            books.totals.entry(rule.unit).or_default().spent += spent;
            // What is spent past the charge has paid a debt, and never comes back.
            let turn = earlier.map_or(now + wait * MILLISECOND, |_| now);
            let mut refundable = spent.min(charged);
            for (id, units) in falls.iter_mut().filter(|(id, _)| books.grants[id].unit == rule.unit)
            {
                job.draws.push((*id, refundable.min(*units), turn));
                refundable -= refundable.min(*units);
                job.paid_for.entry(rule.unit).or_insert(cost);
            }
            if spent > 0 {
                let name = if request.mode == Mode::Settle {
                    "overrun"
                } else {
                    Call::Limit(request.clone()).name()
                };
                ["spent", name].into_iter().for_each(|kind| tally.count(kind));
                tally.count_if(spent > charged, "debt paid");
                tally.count_if(turn > now, "ticket");
                tally.count_if(part.plan.name.is_some(), "named plan");
            }
        }
        // A ban can still take the turn of a settled job.
        if request.mode.settles() || !request.is_work() && known.is_none() {
            books.jobs[index].id = None;
        }
    }
    Ok(())
}

fn keep_books(bench: &mut Bench, script: &[Step], tally: &mut Tally) -> Checked {
    let mut books = BTreeMap::from(KEYS.map(|key| (key, Books::default())));
    for Step { at, call } in script {
        bench.memory.set_clock(*at);
        books.values_mut().for_each(|books| books.lapse(*at, tally));
        match *call {
            // No receipt lapses within a script.
            Call::Limit(ref request) => {
                let request = Request { keep: request.id.map(|_| DAY), ..request.verbosely() };
                record(bench, &mut books, &request, tally)?;
            }
            // Its reply doesn't show its limits, so the books are kept on the calls that it stands for.
            Call::TakeMany(ref plan, ref keys) => {
                let (reply, after) =
                    bench.memory.undoing(|memory| (memory.ask(call), memory.keys.clone()));
                let waits = if let Reply::Array(waits) = &reply { &waits[..] } else { &[] };
                let spent = tally.of("spent");
                for (key, _) in
                    keys.iter().zip(waits).filter(|(_, wait)| matches!(wait, Reply::Integer(_)))
                {
                    let request = Request::take(key, plan.clone(), Cost::default());
                    record(bench, &mut books, &request.verbosely(), tally)?;
                }
                tally.count_if(tally.of("spent") > spent, "RL.MTAKE");
                bench.memory.keys = after;
            }
            Call::Grant { key, id, unit, amount, length } => {
                let books = books.get_mut(key).expect("a key");
                if let Reply::Integer(_) = bench.memory.ask(call) {
                    tally.count_if(books.grants.contains_key(&id), "grant sent again");
                    books.grants.entry(id).or_insert_with(|| {
                        books.totals.entry(unit).or_default().granted += amount;
                        let lapses = length.map(|length| at + length);
                        Grant { unit, left: amount, lapses, is_revoked: false }
                    });
                }
            }
            Call::Revoke(key, id) => {
                let (books, left) =
                    (books.get_mut(key).expect("a key"), bench.memory.ask(call).integer());
                if let Some(grant) = books.grants.get_mut(&id) {
                    books.totals.entry(grant.unit).or_default().revoked += left as u64;
                    (grant.left, grant.is_revoked) = (0, true);
                    tally.count_if(left > 0, "revoked");
                }
            }
            _ => {
                bench.memory.ask(call);
                let holds_credit =
                    |key: &Name| books[key].grants.values().any(|grant| grant.left > 0);
                tally.count_if(call.keys().iter().any(holds_credit), call.name());
            }
        }
        for (key, books) in &mut books {
            if is_banned(&mut bench.memory, key) {
                books.ban(*at, tally);
            }
            books.read(&bench.memory.inspect(key))?;
            books.check()?;
        }
        tally.count("calls");
    }
    Ok(())
}

#[test]
fn what_was_granted_is_left_spent_lapsed_or_revoked() {
    let spending = [
        "take",
        "FORCE",
        "UPTO",
        "RL.CHECK",
        "RL.MTAKE",
        "ticket",
        "overrun",
        "debt paid",
        "named plan",
    ];
    let returning = ["SETTLE", "CANCEL", "returned by a ban", "surplus of a grant that has ended"];
    let others = ["resend", "grant sent again", "lapsed", "revoked", "RL.RESET", "RL.ASSIGN"];
    let mix = Mix { scale: Some(Scale::Seconds), whole_millis: true, credit: true, ..Mix::ALL };
    on_every_script(mix, 2_000, &[&spending, &returning, &others], keep_books);
}
