//! Who is given a turn, and whether the waits in a reply come true.

use std::collections::BTreeMap;

use super::probe::Probe;
use super::{at_every_request, on_every_script, remaining_after, total};
use crate::call::{
    Call, Kind, METERED, MILLISECOND, Mode, entries, five, is_allowed, is_refused, number, status,
};
use crate::runner::ensure;
use crate::script::{KEYS, Mix, Step};
use crate::subject::Subject;
use support::{Memory, Reply};

#[test]
fn only_reserve_block_and_leaky_give_a_new_turn() {
    let kinds =
        ["behind a booking", "repeat of a booking", "RL.CHECK", "RL.MTAKE", "FORCE", "SETTLE"];
    on_every_script(Mix::ALL, 2_000, &[&kinds], |bench, script, tally| {
        // The latest time at which each id has been told to go.
        let mut told = BTreeMap::new();
        let booked =
            |memory: &mut Memory| KEYS.map(|key| total(&memory.inspect(key), "meters", "booked"));
        for Step { at, call } in script {
            bench.memory.set_clock(*at);
            let before = booked(&mut bench.memory);
            let mut may_book = false;
            if let Call::Limit(request) = call {
                let reply = bench.memory.send(&request.verbosely());
                let limits = bench.limits(request, &reply);
                let has_queue =
                    limits.iter().any(|limit| limit.rule.kind == Kind::Leaky && !limit.rule.shadow);
                may_book = request.mode.waits() || has_queue;
                if let Some([0, _, _, wait @ 1..=i64::MAX, _]) = five(&reply) {
                    let turn = at + wait as u64 * MILLISECOND;
                    if may_book {
                        let latest = told.entry(request.id).or_insert(turn);
                        *latest = turn.max(*latest);
                    } else {
                        let old = request.id.and(told.get(&request.id));
                        ensure!(old.is_some_and(|old| turn < old + MILLISECOND), "gave {reply}");
                        tally.count("repeat of a booking");
                    }
                }
            } else {
                bench.memory.ask(call);
            }
            if !may_book {
                let after = booked(&mut bench.memory);
                ensure!(
                    after.iter().zip(before).all(|(a, b)| *a <= b),
                    "booked {before:?}, then {after:?}"
                );
                if before != [0; 3] {
                    ["behind a booking", call.name()]
                        .into_iter()
                        .for_each(|kind| tally.count(kind));
                }
            }
        }
        Ok(())
    });
}

/// Whether a grant or an assignment on one of the call's keys ends within `wait_ms`.
fn something_ends(states: &[Reply], wait_ms: i64) -> bool {
    let lists =
        states.iter().flat_map(|state| ["grants", "assignments"].map(|list| entries(state, list)));
    lists.flatten().any(|entry| (1..=wait_ms).contains(&entry.field("ttl_ms").integer()))
}

#[test]
fn a_refused_call_passes_after_its_wait() {
    let kinds =
        ["least", "never", "behind a booking", "banned", "RL.CHECK", "RESERVE", "LEASE", "credit"];
    at_every_request(Mix::ALL, 2_500, &[&METERED, &kinds], |bench, request, tally| {
        // A peek's wait counts on a ban, a renewal or numbers that it doesn't write.
        if request.mode == Mode::Peek || request.mode.settles() {
            return Ok(());
        }
        let reply = bench.memory.send(request);
        let Some([1, _, _, wait, _]) = five(&reply) else { return Ok(()) };
        let states: Vec<_> =
            request.parts.iter().map(|part| bench.memory.inspect(part.key)).collect();
        let limits = bench.limits(request, &reply);
        let has_old_turns = limits.iter().any(|limit| bench.is_changing_queue(limit.rule));
        let memory = &mut bench.memory;
        let micros = wait.unsigned_abs() * MILLISECOND;
        // Once its receipt has gone, it is no longer the same call.
        let receipts = |memory: &mut Memory| -> u64 {
            let states = request.parts.iter().map(|part| memory.inspect(part.key));
            states
                .filter(|state| *state != Reply::Null)
                .map(|state| number(&state, "receipts"))
                .sum()
        };
        let is_known = request.id.is_some()
            && memory.try_after(0, &request.under(u64::MAX)) != memory.try_after(0, request);
        let loses_a_receipt = receipts(memory)
            != memory.undoing(|memory| {
                memory.set_clock(memory.now + micros);
                receipts(memory)
            });
        if something_ends(&states, wait.abs()) || is_known && loses_a_receipt {
            return Ok(());
        }
        let later = memory.try_after(micros, request);
        // A ban comes before the bounds on what `FORCE` may take.
        if matches!(&later, Reply::Error(text) if text.contains("too large")) {
            return Ok(());
        }
        // A wait doesn't allow for booked turns that will put a limit in debt, after `FORCE` or a lower limit.
        let is_booked = states.iter().any(|state| total(state, "meters", "booked") > 0);
        let mut pairs = limits.iter().zip(entries(&later, "limits"));
        let falls_into_debt = pairs.any(|(limit, later)| {
            let needs_no_room = number(later, "cost") == 0 || limit.rule.credit;
            let is_not_the_cause =
                limit.entry.field("wait_ms").integer() < wait || status(&reply) == "banned";
            needs_no_room && is_not_the_cause && is_refused(later)
        });
        if is_booked && falls_into_debt {
            return Ok(());
        }
        if wait == -1 {
            tally.count("never");
            ensure!(!is_allowed(&later), "gave {reply}\nand soon {later}");
            return Ok(());
        }
        ensure!(wait > 0 && is_allowed(&later), "gave {reply}\nand then {later}");
        ["calls", Call::Limit(request.clone()).name()]
            .into_iter()
            .for_each(|kind| tally.count(kind));
        tally.count_if(status(&reply) == "banned", "banned");
        for limit in limits.iter().filter(|limit| is_refused(limit.entry)) {
            tally.count(limit.rule.kind.name());
            tally.count_if(limit.rule.credit, "credit");
        }
        // While turns are booked it may pass sooner, and so may a call that stores no numbers.
        if has_old_turns || is_booked {
            tally.count("behind a booking");
        } else if request.mode.takes() && request.is_work() {
            let sooner = memory.try_after(micros - MILLISECOND, request);
            ensure!(!is_allowed(&sooner), "gave {reply}\nbut a millisecond sooner {sooner}");
            tally.count("least");
        }
        Ok(())
    });
}

#[test]
fn the_reset_and_the_next_rise_come_when_they_say() {
    at_every_request(Mix::ALL, 600, &[&METERED], |bench, request, tally| {
        let reply = bench.memory.send(request);
        // Only a charge is sure to have stored the numbers that the reply went by.
        if !request.mode.takes()
            || request.mode == Mode::Peek
            || status(&reply) != "allowed"
            || request.id.is_some()
        {
            return Ok(());
        }
        for limit in bench.limits(request, &reply) {
            let (key, rule) = (limit.key, limit.rule);
            let [cost, now, reset, next] =
                ["cost", "remaining", "reset_ms", "next_ms"].map(|name| number(limit.entry, name));
            if cost == 0 || rule.credit || rule.shadow {
                continue;
            }
            let has_old_turns = bench.is_changing_queue(rule);
            let is_booked =
                has_old_turns || total(&bench.memory.inspect(key), "meters", "booked") > 0;
            let mut after =
                |millis| remaining_after(&mut bench.memory, millis * MILLISECOND, key, rule);
            ensure!(
                after(0) == now && after(next) > now && after(reset) == rule.limit,
                "gave {reply}"
            );
            ensure!(is_booked || after(next - 1) == now, "{rule} rises sooner: {reply}");

            ensure!(
                has_old_turns || after(reset - 1) < rule.limit,
                "{rule} resets sooner: {reply}"
            );
            tally.count(rule.kind.name());
        }
        Ok(())
    });
}

#[test]
fn a_clock_that_steps_back_grants_nothing() {
    let mix = Mix { clock_steps_back: true, ..Mix::ALL };
    at_every_request(mix, 600, &[&METERED[..8]], |bench, request, tally| {
        let reply = bench.memory.send(request);
        for limit in bench.limits(request, &reply) {
            // A grant that has lapsed but is still stored comes back with its time.
            let (key, rule, memory) = (limit.key, limit.rule.bare(), &mut bench.memory);
            let before = remaining_after(memory, 0, key, rule);
            for step in [1, rule.period / 2, 2 * rule.period] {
                let after = memory.undoing(|memory| {
                    memory.now -= step;
                    remaining_after(memory, 0, key, rule)
                });
                ensure!(after <= before, "{rule} has {before}, but {after} {step} µs earlier");
            }
            tally.count_if(before < rule.limit, rule.kind.name());
        }
        Ok(())
    });
}
