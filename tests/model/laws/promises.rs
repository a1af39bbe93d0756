//! Callers who go when they are told keep every limit's promise, whatever is booked, cancelled or
//! repeated. When numbers change, a stretch of time keeps the promise of the loosest that it saw.

use std::collections::BTreeMap;

use super::probe::Probe;
use super::{Bench, Limit, is_repeat, on_every_script, window_holds};
use crate::call::{
    Call, Cost, Kind, METERED, MILLISECOND, Mode, Name, Request, Rule, Shape, five, is_allowed,
    number,
};
use crate::model::window;
use crate::runner::{Checked, Tally, ensure};
use crate::script::{Mix, Step};
use crate::subject::Subject;
use support::Memory;

/// Units that a caller was told to use at `turn`. Forced units and credit are not among them.
#[derive(Clone, Copy, Debug)]
struct Admitted {
    /// The place in [`Ledger::calls`] of the call that got the turn.
    call: usize,
    turn: u64,
    units: u64,
    id: Option<u64>,
}

/// What has been admitted under one shape on one key, and still stands.
#[derive(Default)]
struct Ledger {
    /// When each call named the meter, and with which numbers.
    calls: Vec<(u64, Rule)>,
    /// In the order of their turns.
    admitted: Vec<Admitted>,
    /// The ids whose units a refund has returned. They may return others' when they settle.
    refunded: Vec<u64>,
}

impl Ledger {
    /// The loosest numbers that were used from the booking of any of `run` until its last turn.
    fn loosest(&self, run: &[Admitted]) -> Rule {
        let first = run.iter().map(|call| call.call).min().expect("a call");
        let end = run[run.len() - 1].turn;
        let used = self.calls[first..].iter().filter(|(at, _)| *at <= end).map(|(_, rule)| *rule);
        used.reduce(Rule::loosest).expect("a rule")
    }

    /// A stretch of turns that breaks the promise, if there is one.
    fn excess(&self) -> Option<&[Admitted]> {
        let all = &self.admitted[..];
        if self.calls[0].1.kind == Kind::Fixed {
            return (!self.fits_in_windows()).then_some(all);
        }
        let mut runs =
            (0..all.len()).flat_map(|last| (0..=last).map(move |first| &all[first..=last]));
        runs.find(|run| !allows(self.loosest(run), run))
    }

    /// Whether windows can be placed, without overlap, so that none holds too much. Where they
    /// really are depends on calls that were forced or cancelled.
    fn fits_in_windows(&self) -> bool {
        // For each count of the first few turns, the earliest end of windows that hold them.
        let mut ends = vec![Some(0)];
        for last in 0..self.admitted.len() {
            let end_from = |first: usize| {
                let run = &self.admitted[first..=last];
                let Rule { limit, period, .. } = self.loosest(run);
                let start = ends[first]?.max(run[run.len() - 1].turn + 1 - period);
                (start <= run[0].turn && units(run) <= limit.into()).then_some(start + period)
            };
            ends.push((0..=last).filter_map(end_from).min());
        }
        ends[self.admitted.len()].is_some()
    }

    /// A refund can't tell whose units it returns, so the past no longer binds.
    fn forgive(&mut self, now: u64) {
        let is_queue = self.calls[0].1.kind == Kind::Leaky;
        let forgiven = self.admitted.extract_if(.., |call| call.turn <= now || is_queue);
        self.refunded.extend(forgiven.filter_map(|call| call.id));
    }
}

fn units(run: &[Admitted]) -> u128 {
    run.iter().map(|call| u128::from(call.units)).sum()
}

/// The promises of `docs/algorithms.md`.
fn allows(rule: Rule, run: &[Admitted]) -> bool {
    let (first, last) = (run[0], run[run.len() - 1]);
    let (span, excess) = (last.turn - first.turn, units(run).saturating_sub(rule.limit.into()));
    let times = |a: u64, b: u64| u128::from(a) * u128::from(b);
    let period = u128::from(rule.period);
    match rule.kind {
        Kind::Gcra => excess * period <= times(span, rule.rate),
        // The first turn may have been rounded up to a microsecond.
        Kind::Leaky => units(&run[..run.len() - 1]) * period <= times(span + 1, rule.rate),
        Kind::Token => excess <= times(span.div_ceil(rule.period), rule.rate),
        Kind::Log | Kind::Renew => excess == 0 || span >= rule.period,
        Kind::Aligned | Kind::Month => {
            excess == 0 || !window(rule, first.turn).contains(&last.turn)
        }
        Kind::Counter => {
            let weighed = run.iter().map(|call| {
                let weight = (window(rule, call.turn).end + rule.period).saturating_sub(last.turn);
                times(call.units, weight.min(rule.period))
            });
            weighed.sum::<u128>() <= times(rule.limit, rule.period)
        }
        Kind::Fixed | Kind::Lease => unreachable!("they have no promise over a stretch of turns"),
    }
}

/// The very microsecond of the turn that `request` would get, which its reply rounds up. A repeat
/// is told the time that is left, and that drops by one as the clock passes the fraction.
fn exact_turn(memory: &mut Memory, request: &Request, wait_ms: u64) -> u64 {
    let told = memory.now + wait_ms * MILLISECOND;
    let request = request.under(request.id.unwrap_or(u64::MAX));
    memory.undoing(|memory| {
        memory.send(&request);
        let mut has_dropped =
            |after| number(&memory.try_after(after, &request), "wait_ms") < wait_ms;
        if wait_ms == 0 || !has_dropped(MILLISECOND - 1) {
            return told;
        }
        let times: Vec<_> = (1..MILLISECOND).collect();
        told - MILLISECOND + times[times.partition_point(|after| !has_dropped(*after))]
    })
}

#[derive(Default)]
struct Ledgers(BTreeMap<(Name, Shape), Ledger>);

impl Ledgers {
    /// Makes the call, and notes what it admits or takes back.
    fn record(&mut self, bench: &mut Bench, request: &Request, tally: &mut Tally) {
        let (now, preview) = (bench.memory.now, bench.memory.try_after(0, request));
        let mut limits = bench.limits(request, &preview);
        limits.retain(|limit| !limit.rule.shadow && limit.rule.kind != Kind::Lease);
        let memory = &mut bench.memory;
        let wait = if let Some([0, _, _, wait, _]) = five(&preview) { wait as u64 } else { 0 };
        let turn = exact_turn(memory, request, wait);

        let before: Vec<_> = (limits.iter())
            .map(|limit| (is_repeat(memory, request, limit), window_holds(memory, limit)))
            .collect();
        memory.send(request);

        for (limit, (is_repeat, held)) in limits.iter().zip(before) {
            let Limit { key, rule, entry } = *limit;
            let ledger = self.0.entry((key, rule.shape())).or_default();
            ledger.calls.push((now, rule));
            let (cost, taken) = (number(entry, "cost"), window_holds(memory, limit) - held);
            let id = request.id.filter(|_| is_allowed(entry));
            let own = ledger.admitted.iter_mut().find(|call| id.is_some() && call.id == id);
            let has_surplus =
                request.mode.settles() && own.as_ref().is_some_and(|call| cost < call.units);
            match (request.mode, own) {
                (Mode::Refund(_), _) => ledger.forgive(now),
                (Mode::Settle | Mode::Cancel, Some(call)) => {
                    tally.count_if(cost < call.units && call.turn > now, "turn given back");
                    tally.count_if(cost < call.units && call.turn <= now, "units given back");
                    (call.units, call.id) = (call.units.min(cost), None);
                    ledger.admitted.retain(|call| call.units > 0);
                }
                (Mode::Settle | Mode::Cancel, None)
                    if id.is_some_and(|id| ledger.refunded.contains(&id)) =>
                {
                    ledger.forgive(now);
                }
                (Mode::Settle | Mode::Cancel | Mode::Peek | Mode::Extend, _) => {}
                _ if is_repeat => tally.count("repeat"),
                (mode, earlier) if is_allowed(&preview) || mode == Mode::Force && id.is_some() => {
                    // Its id was forgotten, or this would have been a repeat.
                    earlier.into_iter().for_each(|call| call.id = None);
                    let units = if rule.credit { taken.max(0) as u64 } else { cost };
                    if mode != Mode::Force && units > 0 {
                        let call = Admitted { call: ledger.calls.len() - 1, turn, units, id };
                        let place = ledger.admitted.partition_point(|other| other.turn <= turn);
                        ledger.admitted.insert(place, call);
                        count(ledger, call, request, now, tally);
                    }
                }
                _ => {}
            }
            // Credit that pays a debt takes it off the window.
            if taken < 0 && !has_surplus {
                ledger.forgive(now);
            }
            if request.mode == Mode::Force {
                ledger.refunded.extend(id);
            }
        }
        if request.mode == Mode::Cancel {
            for ((key, _), ledger) in &mut self.0 {
                let is_named = request.parts.iter().any(|part| part.key == *key);
                ledger
                    .admitted
                    .retain(|call| !(is_named && call.id == request.id && call.turn > now));
            }
        }
    }

    fn check(&self) -> Checked {
        for ((key, _), ledger) in &self.0 {
            let excess = ledger.excess();
            ensure!(excess.is_none(), "{key} breaks {}: {excess:?}", ledger.calls[0].1);
        }
        Ok(())
    }
}

/// A promise is at stake once more has been admitted than fits at one time.
fn count(ledger: &Ledger, call: Admitted, request: &Request, now: u64, tally: &mut Tally) {
    let rule = ledger.calls[call.call].1;
    if units(&ledger.admitted) > rule.limit.into() {
        let is_mixed = ledger.calls.iter().any(|(_, other)| other.numbers() != rule.numbers());
        tally.count("admitted");
        tally.count(rule.kind.name());
        tally.count_if(call.turn > now, "booking");
        tally.count_if(request.parts[0].plan.rules.len() > 1, "plan");
        tally.count_if(is_mixed, "new numbers");
        tally.count_if(is_mixed && call.turn > now, "booking under new numbers");
    }
}

fn keep_promises(bench: &mut Bench, script: &[Step], tally: &mut Tally) -> Checked {
    let mut ledgers = Ledgers::default();
    for Step { at, call } in script {
        bench.memory.set_clock(*at);
        match call {
            Call::Limit(request) => ledgers.record(bench, &request.verbosely(), tally),
            // The replies of `RL.MTAKE` don't show their limits. It equals these calls, by another law.
            Call::TakeMany(plan, keys) => {
                for key in keys {
                    let request = Request::take(key, plan.clone(), Cost::default());
                    ledgers.record(bench, &request.verbosely(), tally);
                }
            }
            Call::Reset(key) => {
                bench.memory.ask(call);
                let own = ledgers.0.iter_mut().filter(|((own, _), _)| own == key);
                own.for_each(|(_, ledger)| ledger.forgive(*at));
            }
            _ => _ = bench.memory.ask(call),
        }
        ledgers.check()?;
    }
    Ok(())
}

#[test]
fn turns_that_stand_keep_every_promise() {
    let kinds =
        ["plan", "booking under new numbers", "turn given back", "units given back", "repeat"];
    // The ledger knows only months that start on the 1st.
    let mix = Mix { whole_millis: true, anchors: false, ..Mix::ALL };
    on_every_script(mix, 3_000, &[&METERED, &kinds], keep_promises);
}
