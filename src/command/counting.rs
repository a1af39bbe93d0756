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
    #[inline(always)]
    pub(super) fn count<A: AsRef<[u8]>>(
        &self,
        request: &Request<A>,
        results: &[KeyResult],
        now: Instant,
    ) {
        let counts = !request.op.follows_up() && !matches!(request.op, Op::Refund(_));
        let mut stats = self.stats.borrow_mut();
        let mut has_unknown_units = false;
        for (charge @ &Charge { key, name, policy, .. }, result) in
            request.charges.iter().zip(results)
        {
            has_unknown_units |= !charge.cost.named.is_empty()
                && charge.cost.unknown_units(charge.plan()).next().is_some();
            for (index, limit) in result.limits.iter().enumerate() {
                if counts {
                    stats.count_limit(limit.kind, limit.status);
                }
                if let Some(percent) = limit.warned {
                    stats.send(warning(charge, index, percent, now));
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
        stats.oddities.unknown_units += u64::from(has_unknown_units);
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

#[cold]
fn warning(charge: &Charge<impl AsRef<[u8]>>, limit: usize, percent: u8, now: Instant) -> Event {
    let rule = Some(limit_text(&charge.plan()[limit]).clone());
    let details = Details { rule, percent: Some(percent), ..Details::default() };
    Event::on(EventType::Warned, charge.key.as_ref(), charge.name, now).with(details)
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
