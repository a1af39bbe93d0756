//! Calls that the manual defines by other calls, and calls that undo each other.

use super::probe::Probe;
use super::{at_every_call, at_every_request, remaining_after, states};
use crate::call::{
    Call, Cost, Kind, METERED, Mode, Part, Request, Spelling, five, is_allowed, is_refused, number,
    status,
};
use crate::runner::ensure;
use crate::script::Mix;
use crate::subject::Subject;
use support::Reply;

const ANY_CLOCK: Mix = Mix { clock_steps_back: true, ..Mix::ALL };

#[test]
fn a_peek_gives_the_reply_of_the_real_call() {
    at_every_request(ANY_CLOCK, 600, &[&["allowed", "refused"]], |bench, request, tally| {
        let peeked = bench.memory.send(&request.with(Mode::Peek));
        let reply = bench.memory.send(&request.with(Mode::Take));
        // A peek at a lease needs no id.
        if let Reply::Array(_) = reply {
            tally.count(if is_allowed(&reply) { "allowed" } else { "refused" });
            ensure!(peeked == reply, "as a take it gave {reply}\nand as a peek {peeked}");
        }
        Ok(())
    });
}

#[test]
fn every_spelling_of_a_call_does_the_same() {
    at_every_request(ANY_CLOCK, 400, &[&["calls"]], |bench, request, tally| {
        if request.parts.len() == 1 && !request.parts[0].cost.0.is_empty() {
            let [words, take, check] =
                [Spelling::Words, Spelling::Take, Spelling::Check].map(|spelling| {
                    bench.memory.undoing(|memory| {
                        let reply = memory.send(&Request { spelling, ..request.clone() });
                        (five(&reply), status(&reply), states(memory))
                    })
                });
            ensure!(words == take && check == take, "gave {words:?}\n{take:?}\n{check:?}");
            tally.count("calls");
        }
        Ok(())
    });
}

#[test]
fn mtake_is_a_take_on_each_key() {
    at_every_call(ANY_CLOCK, 600, &[&["calls"]], |bench, call, tally| {
        let Call::TakeMany(plan, keys) = call else { return Ok(()) };
        let (reply, after) = bench.memory.undoing(|memory| (memory.ask(call), states(memory)));
        let Reply::Array(waits) = &reply else { return Ok(()) };
        for (key, wait) in keys.iter().zip(waits) {
            if let Reply::Integer(wait) = wait {
                let alone = bench.memory.send(&Request::take(key, plan.clone(), Cost::default()));
                ensure!(
                    five(&alone).is_some_and(|five| five[3] == *wait),
                    "gave {reply}, alone {alone}"
                );
            }
        }
        ensure!(bench.has_shadow_queue() || states(&mut bench.memory) == after, "the keys differ");
        tally.count("calls");
        Ok(())
    });
}

#[test]
fn a_check_charges_every_key_or_none() {
    at_every_request(Mix::ALL, 1_000, &[&["all", "none"]], |bench, request, tally| {
        let request = Request { id: None, keep: None, ..request.with(Mode::Take) };
        let alone = |part: &Part| Request { parts: vec![part.clone()], ..request.clone() };
        let (passed, apart) = bench.memory.undoing(|memory| {
            let passes = |part: &&Part| is_allowed(&memory.send(&alone(part)));
            let passed: Vec<_> = request.parts.iter().filter(passes).map(|part| part.key).collect();
            (passed, states(memory))
        });
        let reply = bench.memory.try_after(0, &request);
        if request.parts.len() == 1 || five(&reply).is_none() || bench.has_shadow_queue() {
            return Ok(());
        }
        ensure!(is_allowed(&reply) == (passed.len() == request.parts.len()), "gave {reply}");
        let (mut limits, memory) = (bench.limits(&request, &reply), &mut bench.memory);
        limits.retain(|limit| passed.contains(&limit.key));
        let balances = |memory: &mut _| -> Vec<_> {
            limits.iter().map(|limit| remaining_after(memory, 0, limit.key, limit.rule)).collect()
        };
        let before = balances(memory);
        memory.send(&request);
        if is_allowed(&reply) {
            ensure!(states(memory) == apart, "the keys differ from those of separate calls");
            tally.count("all");
        } else {
            ensure!(balances(memory) == before, "a refused call charged a key");
            tally.count_if(!passed.is_empty(), "none");
        }
        Ok(())
    });
}

#[test]
fn upto_takes_the_most_that_a_plain_call_could() {
    at_every_request(Mix::ALL, 600, &[&["all", "some", "none"]], |bench, request, tally| {
        let Part { key, plan, cost } = &request.parts[0];
        let Some(wanted @ 1..) = cost.stated(None).filter(|_| !bench.has_shadow_queue()) else {
            return Ok(());
        };
        let mut take = |count, mode| {
            let take = Request::take(key, plan.clone(), Cost(vec![(None, count)]));
            bench.memory.try_after(0, &take.under(u64::MAX).with(mode).verbosely())
        };
        let reply = take(wanted, Mode::Upto);
        if let Reply::Array(_) = reply {
            let granted = number(&reply, "granted");
            ensure!(
                granted == wanted || is_refused(&take(granted + 1, Mode::Take)),
                "gave {reply}"
            );
            ensure!(five(&reply) == five(&take(granted.max(1), Mode::Take)), "gave {reply}");
            tally.count(
                ["none", "some", "all"][usize::from(granted > 0) + usize::from(granted == wanted)],
            );
        }
        Ok(())
    });
}

#[test]
fn sending_a_call_with_an_id_twice_changes_no_balance() {
    let kinds = ["repeated", "settled", "booking", "credit"];
    at_every_request(ANY_CLOCK, 600, &[&METERED, &kinds], |bench, request, tally| {
        let first = bench.memory.send(request);
        if request.id.is_none() || !is_allowed(&first) {
            return Ok(());
        }
        let mut limits = bench.limits(request, &first);
        // One that was not charged the first time may be the second.
        limits.retain(|limit| !limit.rule.shadow);
        let balances = |memory: &mut support::Memory| -> Vec<_> {
            limits
                .iter()
                .map(|limit| memory.send(&Request::one(limit.key, limit.rule, 0)))
                .collect()
        };
        let before = balances(&mut bench.memory);
        let second = bench.memory.send(request);
        ensure!(is_allowed(&second), "gave {first}\nand then {second}");
        ensure!(balances(&mut bench.memory) == before, "gave {first}\nand then {second}");
        limits.iter().for_each(|limit| tally.count(limit.rule.kind.name()));
        tally.count_if(limits.iter().any(|limit| limit.rule.credit), "credit");
        tally.count_if(number(&second, "wait_ms") > 0, "booking");
        tally.count_if(status(&second) == "repeated", "repeated");
        tally.count_if(request.mode.settles(), "settled");
        Ok(())
    });
}

#[test]
fn a_refund_or_a_cancellation_at_the_same_instant_undoes_a_take() {
    at_every_request(Mix::ALL, 600, &[&METERED], |bench, request, tally| {
        let preview = bench.memory.try_after(0, request);
        for limit in bench.limits(request, &preview) {
            let (key, rule, cost) = (limit.key, limit.rule.bare(), number(limit.entry, "cost"));
            let take = Request::one(key, rule, cost);
            let before = remaining_after(&mut bench.memory, 0, key, rule);
            if rule.kind == Kind::Lease || cost == 0 || cost > before {
                continue;
            }
            // A charge at the very instant at which the numbers change counts as older than they are.
            let is_changing = bench.has_other_numbers(rule);
            let named = take.under(u64::MAX);
            let ways = [(&take, Mode::Refund(None)), (&named, Mode::Cancel)];
            for &(take, undo) in &ways[..if is_changing && rule.kind.is_bucket() { 1 } else { 2 }] {
                let left = bench.memory.undoing(|memory| {
                    [take, &take.with(undo)].map(|request| memory.send(request).five()[2] as u64)
                });
                ensure!(
                    left == [before - cost, before],
                    "{take} had {before}, and with {undo:?} {left:?}"
                );
            }
            tally.count(rule.kind.name());
        }
        Ok(())
    });
}
