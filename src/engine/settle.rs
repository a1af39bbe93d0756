//! The modes that act on an earlier call: `SETTLE`, `CANCEL` and `EXTEND`.

use arrayvec::ArrayVec;

use super::open::{Effect, Gauge, OpenKey, Paid, place_verdict};
use super::request::{Charge, Cost, Idempotency, Op, Request};
use crate::account::MAX_LIMITS;
use crate::algorithm::Verdict;
use crate::error::Result;

/// Makes an earlier charge come to its true cost, once.
pub fn settle<A>(key: &mut OpenKey, cost: &Cost, request: &Request<A>) -> Result<Effect> {
    let (cancels, counts) = (request.op == Op::Cancel, !key.prior.is_empty() && !key.is_settled());
    let (now, account) = (key.account.now, &mut key.account);
    account.free_leases(|id| request.id() == Some(id));
    let first = key.prior.first().map(|(_, first)| first.granted);
    key.granted = if cancels { 0 } else { cost.plain.or(first).unwrap_or(0) };
    if counts {
        account.return_credit(
            &mut key.prior,
            |unit| if cancels { Some(0) } else { cost.stated_in(unit) },
        );
    }

    let mut named = ArrayVec::<_, MAX_LIMITS>::new();
    for demand in &mut key.demands {
        let (limit, terms) = (demand.limit, demand.terms);
        if first.is_none() {
            demand.verdict = Verdict::Never;
        }
        let meter = match demand.gauge {
            Gauge::Meter(meter) => Some(meter),
            // Work that began before its plan was suspended is settled by the stored numbers.
            _ => account.find_meter(limit.shape()).map(|_| account.open_meter(limit, terms)),
        };
        let paid = meter.and_then(|meter| Paid::find(account, &key.prior, meter));
        let charged = paid.and_then(|paid| paid.charged);
        let units = charged.map_or(0, |charged| charged.units);
        if !cancels && !limit.is_lease() {
            demand.cost = cost.stated_for(limit).unwrap_or(units);
        }
        let (Some(meter), true) = (meter, counts) else { continue };
        named.push(meter);
        match (paid, charged) {
            // A shadow limit that would have refused the work is charged for none of it.
            (Some(_), None) => {}
            // The units that the meter doesn't hold are the first of the surplus.
            (Some(Paid { turn, .. }), Some(charged)) if demand.cost + charged.off_meter < units => {
                let surplus = units - demand.cost - charged.off_meter;
                account.meters[meter].give_back(&[(surplus, charged)], turn > now || limit.shadow);
            }
            // An overrun is charged now, even past the limit. A key that is full of meters still
            // has room for those that the id has met.
            _ if demand.cost > units => {
                match paid.map_or_else(|| account.make_room(meter), |_| Ok(())) {
                    Err(error) if !limit.shadow => return Err(error),
                    Err(_) => continue,
                    Ok(()) => {}
                }
                // What the id drew for this meter is in `units` already.
                let (overrun, prior) =
                    (demand.cost - units, if paid.is_some() { &[][..] } else { &key.prior });
                if limit.credit {
                    demand.cover = account.cover(limit, meter, overrun, prior, true);
                }
                demand.charge(account, meter, overrun, None)?;
            }
            _ => {}
        }
    }

    // A second settlement writes the key too, so that `WAIT` covers the first.
    key.prior.iter().for_each(|found| account.receipts_mut().settle(found));
    if !(cancels && counts) {
        return Ok(Effect::None);
    }
    let booked = key.prior.iter().map(|(_, receipt)| receipt).filter(|receipt| receipt.turn > now);
    account.cancel_tickets(booked, &named);
    Ok(Effect::Cancelled)
}

/// Keeps a job's receipt for `KEEP` more, and renews its lease. One that has lapsed needs a free place.
pub fn extend<A>(key: &mut OpenKey, charge: &Charge<A>, request: &Request<A>) -> Result<Effect> {
    key.granted = 0;
    let turn =
        key.prior.iter().map(|(_, receipt)| receipt.turn).max().filter(|_| !key.is_settled());
    let (Some(turn), Some(Idempotency { id, keep })) = (turn, request.idempotency) else {
        key.demands.iter_mut().for_each(|demand| demand.verdict = Verdict::Never);
        return Ok(Effect::None);
    };
    let account = &mut key.account;
    let mut until = account.receipts_mut().time() + keep;
    if let Some(lease) = key.demands.iter_mut().find(|demand| demand.limit.is_lease()) {
        lease.cost = 1;
        lease.verdict = match lease.gauge {
            Gauge::Closed if account.leases().is_some_and(|leases| leases.is_held_by(id)) => {
                Verdict::Now
            }
            Gauge::Closed => Verdict::Never,
            _ => place_verdict(account, lease, Some(id), charge.is_behind_line),
        };
        if lease.verdict.is_allowed() {
            until = until.max(account.lease(id, turn, lease.limit.rule.period.length())?);
        }
    }
    account.keep_receipts(&key.prior, until);
    Ok(Effect::None)
}
