//! `SETTLE` and `CANCEL`: makes an earlier charge come to its true cost, once.

use super::open::{Effect, Gauge, OpenKey, Paid};
use super::request::{Cost, Op, Request};
use crate::algorithm::Verdict;
use crate::error::Result;

pub fn settle<A>(key: &mut OpenKey, cost: &Cost, request: &Request<A>) -> Result<Effect> {
    let (cancels, counts) = (request.op == Op::Cancel, !key.prior.is_empty() && !key.is_settled());
    let (now, account) = (key.account.now, &mut key.account);
    account.free_leases(|id| request.idempotency.is_some_and(|given| given.id == id));
    let first = key.prior.first().map(|(_, first)| first.granted);
    key.granted = if cancels { 0 } else { cost.plain.or(first).unwrap_or(0) };

    for demand in &mut key.demands {
        let (limit, terms) = (demand.limit, request.terms(demand.limit));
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
        match (paid, charged) {
            // A shadow limit that would have refused the work is charged for none of it.
            (Some(_), None) => {}
            (Some(Paid { turn, .. }), Some(charged)) if demand.cost < units => {
                account.meters[meter]
                    .give_back(&[(units - demand.cost, charged)], turn > now || limit.shadow);
            }
            // An overrun is charged now, even past the limit. A key that is full of meters still
            // has room for those that the id has met.
            _ if demand.cost > units => {
                match paid.map_or_else(|| account.make_room(meter), |_| Ok(())) {
                    Ok(()) => _ = account.meters[meter].charge(demand.cost - units, None, terms)?,
                    Err(error) if !limit.shadow => return Err(error),
                    Err(_) => {}
                }
            }
            _ => {}
        }
    }

    // A second settlement writes the key too, so that `WAIT` covers the first.
    key.prior.iter().for_each(|(row, _)| account.receipts_mut().settle(*row));
    if !(cancels && counts) {
        return Ok(Effect::None);
    }
    account.cancel_tickets(
        key.prior.iter().map(|(_, receipt)| receipt).filter(|receipt| receipt.turn > now),
    );
    Ok(Effect::Cancelled)
}
