//! What a call writes, and when its key goes.

use super::probe::Probe;
use super::{at_every_call, at_every_request, remaining_after};
use crate::call::{
    Call, Kind, METERED, MILLISECOND, Mode, Request, Rule, entries, is_refused, number, status,
};
use crate::runner::ensure;
use crate::script::Mix;
use crate::subject::Subject;
use support::{Memory, Reply, SECOND, Session};

#[test]
fn an_error_a_look_and_a_plain_refusal_change_nothing() {
    let kinds = ["error", "PEEK", "no cost", "refusal", "RL.INSPECT"];
    at_every_call(Mix::ALL, 600, &[&kinds], |bench, call, tally| {
        let mut call = call.clone();
        if let Call::Limit(request) = &mut call {
            request.verbose = true;
        }
        let before = bench.memory.keys.clone();
        let reply = bench.memory.ask(&call);
        let kind = match &call {
            _ if matches!(reply, Reply::Error(_)) => "error",
            Call::Inspect(_) | Call::Limit(Request { mode: Mode::Peek, .. }) => call.name(),
            Call::Limit(request) if request.mode.takes() && request.mode != Mode::Force => {
                // A refusal may start a ban, renew a window or store new numbers.
                let is_plain = |rule: Rule| {
                    rule.ban.is_none() && rule.kind != Kind::Renew && !bench.has_other_numbers(rule)
                };
                if !request.is_work() && request.id.is_none() {
                    "no cost"
                } else if is_refused(&reply)
                    && bench.limits(request, &reply).iter().all(|limit| is_plain(limit.rule))
                {
                    "refusal"
                } else {
                    return Ok(());
                }
            }
            _ => return Ok(()),
        };
        tally.count(kind);
        ensure!(bench.memory.keys == before, "gave {reply}, and changed a key");
        Ok(())
    });
}

#[test]
fn a_key_outlives_all_that_it_holds() {
    let mix = Mix { clock_steps_back: true, ..Mix::ALL };
    at_every_call(mix, 600, &[&["expires", "stays"]], |bench, call, tally| {
        let memory = &mut bench.memory;
        memory.ask(call);
        for key in call.keys() {
            let Some(expiry) = memory.expiry(key) else { continue };
            // With its expiry off, the key shows when the arithmetic alone empties it.
            let state = memory.undoing(|memory| {
                memory.keys.values_mut().for_each(|key| key.expiry = None);
                memory.now = if expiry == u64::MAX { 2 * memory.now } else { expiry };
                memory.inspect(key)
            });
            let kept = ["assignments", "grants"].map(|list| entries(&state, list).len());
            if expiry == u64::MAX {
                ensure!(kept != [0, 0], "{key} has no expiry, and in the end holds {state}");
                tally.count("stays");
            } else if state != Reply::Null {
                let counts =
                    ["ban_ms", "bans", "leases", "receipts"].map(|name| number(&state, name));
                let is_empty =
                    kept == [0, 0] && counts == [0; 4] && entries(&state, "meters").is_empty();
                ensure!(is_empty, "{key} expires with {state}");
            }
            tally.count_if(expiry < u64::MAX, "expires");
        }
        Ok(())
    });
}

#[test]
fn the_stored_bytes_are_the_whole_state() {
    let other = std::cell::RefCell::new(Memory::default());
    at_every_request(Mix::ALL, 400, &[&["calls"]], |bench, request, tally| {
        let (memory, other) = (&mut bench.memory, &mut *other.borrow_mut());
        if let [part] = &request.parts[..]
            && part.plan.name.is_none()
            && let Some(value) = memory.keys.get(part.key.as_bytes())
        {
            (other.now, other.keys) = (memory.now, [(b"copy".into(), value.clone())].into());
            let request = Request { verbose: false, ..request.clone() };
            let mut on_copy = request.clone();
            on_copy.parts[0].key = "copy";
            ensure!(other.send(&on_copy) == memory.send(&request), "a copy gave another reply");
            let [copy, own] =
                [(other, "copy"), (memory, part.key)].map(|(memory, key)| memory.inspect(key));
            ensure!(copy == own, "a copy became {copy}, and the key {own}");
            tally.count("calls");
        }
        Ok(())
    });
}

#[test]
fn a_call_leaves_the_meters_that_it_does_not_name() {
    at_every_request(Mix::ALL, 400, &[&METERED], |bench, request, tally| {
        let (key, preview) = (request.parts[0].key, bench.memory.try_after(0, request));
        let named: Vec<_> =
            bench.limits(request, &preview).iter().map(|limit| limit.rule).collect();
        // A ban stops every meter, and a cancellation frees tickets on all.
        if request.mode == Mode::Cancel || named.iter().any(|rule| rule.ban.is_some()) {
            return Ok(());
        }
        let is_other = |rule: &Rule| {
            rule.kind != Kind::Lease && named.iter().all(|own| own.shape() != rule.shape())
        };
        let others: Vec<_> =
            bench.rules.values().map(|rule| rule.bare()).filter(is_other).collect();
        let balances = |memory: &mut Memory| -> Vec<_> {
            others.iter().map(|rule| memory.send(&Request::one(key, *rule, 0)).five()).collect()
        };
        let before = balances(&mut bench.memory);
        bench.memory.send(request);
        let after = balances(&mut bench.memory);
        ensure!(after == before, "{others:?} had {before:?}, and then {after:?}");
        others
            .iter()
            .zip(before)
            .for_each(|(rule, five)| tally.count_if(five[4] > 0, rule.kind.name()));
        Ok(())
    });
}

#[test]
fn a_lower_limit_erases_no_units() {
    at_every_request(Mix::ALL, 600, &[&METERED], |bench, request, tally| {
        let reply = bench.memory.send(request);
        if request.mode != Mode::Take || request.id.is_some() || status(&reply) != "allowed" {
            return Ok(());
        }
        for limit in bench.limits(request, &reply) {
            let (key, rule, memory) = (limit.key, limit.rule.bare(), &mut bench.memory);
            if rule.limit < 2 || number(limit.entry, "cost") == 0 || limit.rule.credit {
                continue;
            }
            let before = remaining_after(memory, 0, key, rule);
            let after = memory.undoing(|memory| {
                memory.send(&Request::one(key, Rule { limit: 1, ..rule }, 1));
                remaining_after(memory, 0, key, rule)
            });
            ensure!(after <= before, "{rule} had {before}, and after a limit of 1 {after}");
            tally.count_if(before + 1 < rule.limit, rule.kind.name());
        }
        Ok(())
    });
}

#[test]
fn each_kind_of_key_is_foreign_to_the_others() {
    let calls = ["RL.TAKE k 5/minute", "RL.ACQUIRE k 5 1m holder", "CL.THROTTLE k 5 1 60"];
    for (first, second) in calls.iter().flat_map(|first| calls.map(|second| (*first, second))) {
        let mut memory = Memory::default();
        memory.run(first);
        let before = memory.keys.clone();
        if first != second {
            memory.check_error(second, "WRONGTYPE");
            assert_eq!(memory.keys, before, "{second} after {first}");
        }
        memory.now += 60 * SECOND + MILLISECOND;
        assert_eq!(memory.run(second).five()[0], 0, "{second} once {first} has expired");
    }
}
