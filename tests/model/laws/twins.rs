//! Changes to a script that must change no verdict. The script and its twin run side by side.

use super::on_every_script;
use crate::call::{Call, Kind, METERED, Mode, Request, five, is_refused, status};
use crate::runner::{Checked, ensure};
use crate::script::{Mix, Step};
use crate::subject::Subject;
use support::{Memory, Reply};

fn verbose(call: &Call) -> Call {
    if let Call::Limit(request) = call { Call::Limit(request.verbosely()) } else { call.clone() }
}

/// Fails unless the two replies tell a caller the same.
fn same_verdict(call: &Call, reply: &Reply, twin: &Reply) -> Checked {
    let is_same = match call {
        Call::Limit(_) => five(reply) == five(twin),
        // They report on the key, and decide nothing.
        Call::Inspect(_) | Call::Reset(_) => true,
        _ => reply == twin,
    };
    ensure!(is_same, "gave {reply}\ntwin {twin}");
    Ok(())
}

#[test]
fn a_shadow_limit_changes_no_verdict_and_no_turn() {
    let (mut plain, mix) = (Memory::default(), Mix { shadows: true, ..Mix::ALL });
    let kinds = ["would refuse", "refused", "booking", "after a booking", "SETTLE", "RL.CHECK"];
    on_every_script(mix, 2_500, &[&METERED[..8], &kinds], |bench, script, tally| {
        plain.clear();
        let mut has_booked = false;
        for Step { at, call } in script {
            let (mut call, mut stripped) = (verbose(call), verbose(call));
            for (plan, twin) in call.plans().into_iter().zip(stripped.plans()) {
                // Without its shadows such a plan would be none at all, so they are enforced.
                if plan.rules.iter().all(|rule| rule.shadow) {
                    plan.rules.truncate(1);
                    plan.rules.iter_mut().for_each(|rule| rule.shadow = false);
                }
                twin.rules = plan.rules.iter().filter(|rule| !rule.shadow).copied().collect();
            }
            plain.set_clock(*at);
            bench.memory.set_clock(*at);
            // A shadow may be all that a cost counts on, and an error is no verdict.
            let expected = plain.ask(&stripped);
            if let Reply::Error(_) = expected {
                continue;
            }
            let reply = bench.memory.ask(&call);
            same_verdict(&call, &reply, &expected)?;

            let shadows: Vec<_> = (call.plans().into_iter().flat_map(|plan| &plan.rules))
                .filter_map(|rule| rule.shadow.then_some(rule.kind))
                .collect();
            if let (Call::Limit(_), Some(kind)) = (&call, shadows.first()) {
                let is_booking = matches!(five(&reply), Some([0, _, _, 1..=i64::MAX, _]));
                ["calls", kind.name(), call.name()].into_iter().for_each(|kind| tally.count(kind));
                tally.count_if(status(&reply) == "shadowed", "would refuse");
                tally.count_if(is_refused(&reply), "refused");
                tally.count_if(is_booking, "booking");
                tally.count_if(has_booked, "after a booking");
                has_booked |= is_booking;
            }
        }
        Ok(())
    });
}

#[test]
fn a_new_id_changes_no_later_verdict() {
    let mut named = Memory::default();
    let kinds = ["booking", "credit", "refused later", "RL.CHECK", "FORCE", "UPTO"];
    on_every_script(Mix::ALL, 2_500, &[&METERED[..8], &kinds], |bench, script, tally| {
        named.clear();
        let mut has_named = false;
        for (Step { at, call }, new_id) in script.iter().zip(1_000..) {
            let call = verbose(call);
            named.set_clock(*at);
            bench.memory.set_clock(*at);
            let reply = bench.memory.ask(&call);
            let mut twin = call.clone();
            if let Call::Limit(request @ Request { id: None, .. }) = &call
                && request.mode.takes()
            {
                let limits = bench.limits(request, &reply);
                if limits.iter().all(|limit| limit.rule.kind != Kind::Lease) && !limits.is_empty() {
                    twin = Call::Limit(request.under(new_id));
                    if let Some([0, _, _, wait, _]) =
                        five(&reply).filter(|_| request.mode != Mode::Peek)
                    {
                        ["calls", call.name()].into_iter().for_each(|kind| tally.count(kind));
                        limits.iter().for_each(|limit| tally.count(limit.rule.kind.name()));
                        tally.count_if(limits.iter().any(|limit| limit.rule.credit), "credit");
                        tally.count_if(wait > 0, "booking");
                        has_named = true;
                    }
                }
            }
            same_verdict(&call, &reply, &named.ask(&twin))?;
            tally.count_if(
                has_named && matches!(call, Call::Limit(_)) && is_refused(&reply),
                "refused later",
            );
        }
        Ok(())
    });
}
