//! Tells the statistics what became of a call.

use super::Module;
use super::grammar::limit_text;
use super::reply::wait_ms;
use crate::account::Limit;
use crate::algorithm::{Kind, Outcome};
use crate::engine::{self, Charge, Effect, KeyResult, Op, Request, Status};
use crate::stats::{Details, Event, EventType, KeyReport};
use crate::units::Instant;

impl Module {
    /// Refunds, and the modes that follow up an earlier call, are not counted, but they can warn.
    pub(super) fn count<A: AsRef<[u8]>>(
        &self,
        request: &Request<A>,
        results: &[KeyResult],
        now: Instant,
    ) {
        let counts = !request.op.follows_up() && !matches!(request.op, Op::Refund(_));
        let mut stats = self.stats.borrow_mut();
        for (charge @ &Charge { key, name, policy, .. }, result) in
            request.charges.iter().zip(results)
        {
            for (limit, result) in charge.plan().iter().zip(&result.limits) {
                if counts {
                    stats.count_limit(result.kind, result.status);
                }
                if let percent @ Some(_) = result.warned {
                    let details = Details {
                        rule: Some(limit_text(limit).clone()),
                        percent,
                        ..Details::default()
                    };
                    stats.send(Event::on(EventType::Warned, key.as_ref(), name, now).with(details));
                }
            }
            if counts {
                let banned_until =
                    if let Effect::Banned(until) = result.effect { Some(until) } else { None };
                let details = &|| refusal(charge.plan(), result, now);
                stats.count_key(
                    KeyReport { status: result.status, policy, name, key, banned_until, details },
                    now,
                );
                stats.oddities.receipts_dropped += result.receipts_dropped;
            }
        }
        if counts {
            stats.count_call(engine::status_of_call(results), now);
        }
        if request
            .charges
            .iter()
            .any(|charge| charge.cost.unknown_units(charge.plan()).next().is_some())
        {
            stats.oddities.unknown_units += 1;
        }
    }

    /// Counts a call of `RL.ACQUIRE` or `CL.THROTTLE`.
    pub(super) fn count_standalone(
        &self,
        kind: Kind,
        key: &dyn AsRef<[u8]>,
        outcome: &Outcome,
        now: Instant,
    ) {
        let (status, mut stats) = (Status::of(outcome.verdict), self.stats.borrow_mut());
        let details =
            &|| Details { wait_ms: Some(wait_ms(outcome.verdict, now)), ..Details::default() };
        stats.count_limit(kind, status);
        stats.count_key(
            KeyReport { status, policy: None, name: None, key, banned_until: None, details },
            now,
        );
        stats.count_call(status, now);
    }
}

/// Which limit refused, or would have.
fn refusal(plan: &[Limit], result: &KeyResult, now: Instant) -> Details {
    let refuser = result.refuser().map(|index| (&plan[index], &result.limits[index]));
    let verdict = match refuser {
        Some((limit, own)) if limit.shadow => own.own_verdict,
        _ => result.deciding().outcome.verdict,
    };
    let (rule, cost) = refuser.map(|(limit, own)| (limit_text(limit).clone(), own.cost)).unzip();
    Details { rule, cost, wait_ms: Some(wait_ms(verdict, now)), ..Details::default() }
}
