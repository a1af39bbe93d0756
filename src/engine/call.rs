//! The path of a call.
//!
//! ```text
//! open -> demand -> admit -> charge | refuse -> result -> draft
//! ```
//!
//! Every step works on copies, so an error anywhere changes nothing. [`Keyspace::update`] lends the
//! keys, and commits the drafts afterwards.

use std::{array, slice};

use arrayvec::ArrayVec;

use super::open::{Demand, Effect, Gauge, OpenKey, Paid, place_verdict};
use super::request::{Charge, Idempotency, Op, Request};
use super::result::KeyResult;
use super::settle::{extend, settle};
use crate::account::{Account, Charged, Cover, MAX_LIMITS, Receipt};
use crate::algorithm::{Terms, Verdict};
use crate::error::{Error, Result};
use crate::keyspace::{Key, Keyspace, MAX_KEYS, Write};
use crate::units::{Instant, Span};

/// Buffers that are kept between calls.
pub struct Workspace {
    pub writes: [Write; MAX_KEYS],
    results: Vec<KeyResult>,
}

impl Default for Workspace {
    #[cold]
    fn default() -> Self {
        Self { writes: array::from_fn(|_| Write::default()), results: Vec::new() }
    }
}

/// Decides `request`, commits it unless it is a peek, and returns a result for each key.
pub fn run<'w, K: Keyspace>(
    keyspace: &mut K,
    request: &Request<K::Arg>,
    now: Instant,
    Workspace { writes, results }: &'w mut Workspace,
) -> Result<&'w [KeyResult]> {
    request.check()?;
    results.clear();
    if request.peek {
        keyspace.read(request.keys(), |keys| decide(request, keys, now, results, &mut []))?;
    } else {
        let writes = &mut writes[..request.charges.len()];
        let committed = keyspace.update(request.keys(), writes, |keys, writes| {
            decide(request, keys, now, results, writes)
        });
        writes.iter_mut().for_each(Write::clear);
        committed?;
    }
    Ok(results)
}

/// Fills in a result for each key, and each of `writes`.
fn decide<A>(
    request: &Request<A>,
    keys: &[impl Key],
    now: Instant,
    results: &mut Vec<KeyResult>,
    writes: &mut [Write],
) -> Result<()> {
    let at = |index| move |error| request.locate(error, index);
    // One key stays on the stack.
    let (mut one, mut several): (_, Vec<_>);
    let open_keys = if keys.len() == 1 {
        one = OpenKey::new(now);
        slice::from_mut(&mut one)
    } else {
        several = Vec::with_capacity(keys.len());
        several.resize_with(keys.len(), || OpenKey::new(now));
        &mut several
    };
    for (index, (key, charge)) in open_keys.iter_mut().zip(request.charges).enumerate() {
        open(key, &keys[index], charge, request).map_err(at(index))?;
        demand(key, charge, request).map_err(at(index))?;
    }

    let verdict =
        if request.op.follows_up() { Verdict::Now } else { admit(open_keys, request, now) };
    // `FORCE` and `REFUND` skip a limit of 0 or a banned key, and apply to the rest.
    let overrides =
        matches!(request.op, Op::Force | Op::Refund(_)) && !waits_for_own_turn(open_keys, now);
    let goes = verdict.is_allowed() || overrides;

    for (index, key) in open_keys.iter_mut().enumerate() {
        let effect = match request.op {
            Op::Settle | Op::Cancel => settle(key, &request.charges[index].cost, request),
            Op::Extend => extend(key, &request.charges[index], request),
            _ if goes => charge(key, verdict.turn(), request),
            _ => Ok(refuse(key, verdict, request)),
        };
        let mut result = KeyResult::new(key, effect.map_err(at(index))?, request);
        if let Some(write) = writes.get_mut(index) {
            key.account
                .draft(write, request.batch.is_some_and(|batch| batch.is_rationed))
                .map_err(at(index))?;
            result.rewritten = write.rewritten();
        }
        results.push(result);
    }
    Ok(())
}

/// Reads the key's account, and looks up the plan's name and the call's id in it.
fn open<'a, A>(
    key: &mut OpenKey<'a>,
    stored: &'a impl Key,
    charge: &Charge<A>,
    request: &Request<A>,
) -> Result<()> {
    let account = &mut key.account;
    account.load(stored)?;
    if !charge.departed.is_empty() {
        account.cancel_departed(&charge.departed);
    }
    let assignment = charge.name.and_then(|name| account.assignments()?.get(name));
    key.anchor = request.anchor.or(assignment.and_then(|assignment| assignment.anchor));
    match assignment
        .and_then(|assignment| assignment.plans().find_map(|text| request.plans.assigned(text)))
    {
        Some(plan) => _ = charge.assigned.set(plan),
        None if charge.plan().is_empty() => {
            return Err(request.plans.unknown(charge.name.unwrap_or_default()));
        }
        None => {}
    }
    key.prior = request.idempotency.map_or_else(Vec::new, |given| account.receipts_of(given.id));
    // An id gets a receipt on every key of its call, so that a cost of 0 can be settled later.
    key.is_work = charge.cost.is_work()
        || request.idempotency.is_some()
            && request.charges.iter().any(|other| other.cost.is_work());
    key.granted = charge.cost.plain.unwrap_or(1);
    Ok(())
}

/// Finds each limit's meter, and works out what the call costs it.
fn demand<'a, A>(
    key: &mut OpenKey<'a>,
    charge: &'a Charge<'a, A>,
    request: &Request<A>,
) -> Result<()> {
    request.check_cost(charge.plan(), &charge.cost)?;
    for limit in charge.plan() {
        let terms = Terms { rule: &limit.rule, anchor: key.anchor };
        let (gauge, paid) = if limit.is_closed() {
            (Gauge::Closed, None)
        } else if limit.is_lease() {
            (Gauge::Leases, None)
        } else {
            let meter = key.account.open_meter(limit, terms);
            (Gauge::Meter(meter), Paid::find(&key.account, &key.prior, meter))
        };
        let is_skipped = match request.check_limit(limit, &charge.cost) {
            Err(error) if !limit.shadow => return Err(error),
            checked => checked.is_err(),
        };
        let (cover, verdict) = (Cover::default(), Verdict::Now);
        key.demands.push(Demand {
            limit,
            terms,
            gauge,
            cost: 0,
            cover,
            paid,
            is_skipped,
            verdict,
            warned: None,
        });
    }
    // A settlement's costs are totals, which depend on the receipt.
    if request.op.follows_up() {
        return Ok(());
    }

    if request.op == Op::Upto {
        key.granted = partial_grant(key);
    }
    let (takes, is_settled) =
        (key.is_work && !matches!(request.op, Op::Refund(_)), key.is_settled());
    for demand in &mut key.demands {
        demand.cost = match demand.limit.unit {
            // Work of any size takes one place.
            _ if demand.limit.is_lease() => takes.into(),
            None => key.granted,
            Some(_) => charge.cost.stated_for(demand.limit).unwrap_or(0),
        };
        if demand.gauge == Gauge::Leases && takes && request.idempotency.is_none() && !request.peek
        {
            return Err(Error::new(
                "a plan with LEASE needs an ID, which SETTLE or CANCEL then frees",
            ));
        }
        if let Some(Paid { charged: Some(Charged { units, .. }), .. }) = demand.paid
            && units != demand.cost
            && !(is_settled || demand.limit.shadow)
        {
            return Err(Error::new(format_args!(
                "this ID was charged {units}, not {}; use SETTLE to change its cost, or a new ID for new work",
                demand.cost
            )));
        }
        if let (Gauge::Meter(meter), None, true) = (demand.gauge, demand.paid, demand.limit.credit)
        {
            demand.cover = key.account.cover(
                demand.limit,
                meter,
                demand.cost,
                &key.prior,
                request.op == Op::Force,
            );
            // A prepaid limit that has run out is a limit of 0.
            if demand.limit.size()
                + key.account.remaining(demand.limit, meter)
                + demand.cover.earlier
                == 0
            {
                demand.gauge = Gauge::Closed;
            }
        }
    }

    let is_crowded = takes && key.account.is_crowded();
    // The enforced limits get their meters first, so that a shadow can't take one from them.
    for shadow in [false, true].into_iter().filter(|_| is_crowded) {
        for demand in key.demands.iter_mut().filter(|demand| demand.limit.shadow == shadow) {
            if let (Gauge::Meter(meter), 1.., None) = (demand.gauge, demand.cost, demand.paid) {
                match key.account.make_room(meter) {
                    Err(error) if !shadow => return Err(error),
                    made => demand.is_skipped |= made.is_err(),
                }
            }
        }
    }
    Ok(())
}

/// As much of the plain count as every limit has room for. With room for none it is 1, which is
/// then refused. A repeat gets what these meters were charged before.
fn partial_grant(key: &OpenKey) -> u64 {
    let binding =
        || key.demands.iter().filter(|demand| demand.limit.unit.is_none() && !demand.limit.shadow);
    let room = binding().filter_map(|demand| match demand.gauge {
        Gauge::Meter(meter) => Some(key.account.remaining(demand.limit, meter)),
        Gauge::Closed if !demand.limit.is_lease() => Some(0),
        _ => None,
    });
    let repeated = binding().find_map(|demand| demand.paid);
    repeated
        .map_or_else(|| key.granted.min(room.min().unwrap_or(u64::MAX).max(1)), |paid| paid.granted)
}

/// Gives each limit its verdict, and returns the call's: the gravest of the enforced ones, which is
/// a refusal or else the latest turn. No meter changes here.
fn admit<A>(keys: &mut [OpenKey], request: &Request<A>, now: Instant) -> Verdict {
    let (waits_for_own_turn, mut gravest) = (waits_for_own_turn(keys, now), Verdict::Now);
    for (key, charge) in keys.iter_mut().zip(request.charges) {
        let (ban, is_settled) = (key.account.banned_until(), key.is_settled());
        for demand in &mut key.demands {
            let own = match (demand.gauge, demand.paid, request.op) {
                (_, Some(Paid { turn, .. }), op) if turn > now => match op {
                    _ if waits_for_own_turn => Verdict::Later(turn),
                    Op::Block(wait) if turn - wait > now => Verdict::Later(turn - wait),
                    _ => Verdict::At(turn),
                },
                (_, Some(_), _) | (_, _, Op::Force | Op::Refund(_)) => Verdict::Now,
                (Gauge::Meter(meter), ..) if !demand.is_skipped && !demand.cover.is_enough => {
                    let cost = demand.cost - demand.cover.earlier;
                    key.account.meters[meter].admit(cost, request.op.max_wait(), now)
                }
                (Gauge::Leases, ..) => {
                    place_verdict(&key.account, demand, request.id(), charge.is_behind_line)
                }
                _ => Verdict::Now,
            };
            demand.verdict = match ban {
                _ if is_settled || demand.gauge == Gauge::Closed => Verdict::Never,
                Some(until) => own.under_ban(until),
                None => own,
            };
            if !demand.limit.shadow {
                gravest = gravest.max(demand.verdict);
            }
        }
    }
    gravest
}

/// Whether the call repeats a turn that is still to come, and also names a meter that is new to its
/// id. That meter can be charged neither now nor at a turn that it had no say in.
fn waits_for_own_turn(keys: &[OpenKey], now: Instant) -> bool {
    let enforced = || {
        let demands = keys.iter().flat_map(|key| &key.demands);
        demands.filter(|demand| !demand.limit.shadow && matches!(demand.gauge, Gauge::Meter(_)))
    };
    keys.iter().any(|key| !key.prior.is_empty())
        && enforced().any(|demand| demand.paid.is_some_and(|paid| paid.turn > now))
        && enforced().any(|demand| demand.paid.is_none())
}

/// Charges every limit, now or at the call's `turn`, and leaves a receipt.
fn charge<A>(key: &mut OpenKey, turn: Option<Instant>, request: &Request<A>) -> Result<Effect> {
    if !key.is_work || key.is_settled() || key.account.banned_until().is_some() {
        return Ok(Effect::None);
    }
    let (now, account) = (key.account.now, &mut key.account);
    let repeats_turn = key
        .demands
        .iter()
        .any(|demand| !demand.limit.shadow && demand.paid.is_some_and(|paid| paid.turn > now));
    let (mut charges, mut draws) = (ArrayVec::<_, MAX_LIMITS>::new(), Vec::new());
    for demand in key.demands.iter_mut().filter(|demand| demand.paid.is_none()) {
        let (Gauge::Meter(meter), false) = (demand.gauge, demand.is_skipped || repeats_turn) else {
            continue;
        };
        match (request.op, demand.verdict) {
            (Op::Refund(age), _) => _ = account.meters[meter].refund(demand.cost, age),
            // Only a shadow limit can have refused a call that goes, or have a later turn than it.
            (_, Verdict::Later(_) | Verdict::Never) if demand.cost > 0 => {
                note_refusal(account, demand, request);
                charges.push((meter, None));
            }
            (_, own) => {
                let (charged, drawn) =
                    demand.charge(account, meter, demand.cost, turn.max(own.turn()))?;
                charges.push((meter, Some(charged)));
                draws.extend(drawn);
            }
        }
    }

    // A turn needs a receipt to be undone by, if its client may leave or a ban may return its credit.
    let private = (turn.is_some() && (matches!(request.op, Op::Block(_)) || !draws.is_empty()))
        .then_some(Idempotency { id: request.private_id, keep: Span::ZERO });
    let Some(Idempotency { id, keep }) = request.idempotency.or(private) else {
        return Ok(Effect::None);
    };
    let mut receipt = Receipt::new(id, turn.unwrap_or(now), key.granted);
    if let Some(lease) = key.demands.iter().find(|demand| demand.gauge == Gauge::Leases) {
        // A receipt outlives its lease, or a worker that renews by repeating would be charged again.
        receipt.lapse = account.lease(id, receipt.turn, lease.limit.rule.period.length())?;
        key.prior.iter().for_each(|(row, _)| account.receipts_mut().keep(*row, receipt.lapse));
    }
    if !key.prior.is_empty() && charges.is_empty() {
        // The key is written all the same, so that `WAIT` covers the first charge.
        account.receipts_mut();
        return Ok(Effect::Repeated);
    }
    if key.demands.iter().any(|demand| demand.gauge != Gauge::Closed) {
        receipt
            .charges
            .extend(charges.into_iter().map(|(meter, charged)| (account.column(meter), charged)));
        let adds_only_shadows = key.demands.iter().any(|demand| !demand.limit.shadow)
            && key.demands.iter().all(|demand| {
                demand.limit.shadow || demand.paid.is_some() || demand.limit.is_lease()
            });
        // A shadow limit that is new to an id must not keep that id alive.
        let kept_until = match key.prior.first() {
            Some((_, first)) if adds_only_shadows => first.lapse,
            _ => account.receipts_mut().time().max(receipt.turn) + keep,
        };
        receipt.lapse = receipt.lapse.max(kept_until);
        // Each further grant that it drew on gets a receipt of its own.
        let mut draws = draws.into_iter();
        account.add_receipt(&Receipt { draw: draws.next(), ..receipt.clone() });
        receipt.charges.clear();
        draws
            .for_each(|draw| account.add_receipt(&Receipt { draw: Some(draw), ..receipt.clone() }));
    }
    Ok(Effect::None)
}

/// Stores what a refusal changes: new numbers, a `RENEW` window, and any ban that it earns.
fn refuse<A>(key: &mut OpenKey, verdict: Verdict, request: &Request<A>) -> Effect {
    if !key.is_work || key.is_settled() {
        return Effect::None;
    }
    let (is_banned, mut penalties) =
        (key.account.banned_until().is_some(), ArrayVec::<_, MAX_LIMITS>::new());
    for demand in &mut key.demands {
        let Gauge::Meter(meter) = demand.gauge else { continue };
        if verdict != Verdict::Never {
            key.account.meters[meter].save();
        }
        if !is_banned && note_refusal(&mut key.account, demand, request) && !demand.limit.shadow {
            penalties.extend(demand.limit.penalty);
        }
    }
    if penalties.is_empty() { Effect::None } else { Effect::Banned(key.account.punish(&penalties)) }
}

/// Says whether a limit has refused for lack of room, and if so renews its `RENEW` window.
fn note_refusal<A>(account: &mut Account, demand: &mut Demand, request: &Request<A>) -> bool {
    let (Gauge::Meter(meter), Verdict::Later(_), 1.., None) =
        (demand.gauge, demand.verdict, demand.cost, demand.paid)
    else {
        return false;
    };
    let meter = &mut account.meters[meter];
    if meter.renew() {
        demand.verdict = meter.admit(demand.cost, request.op.max_wait(), account.now);
    }
    true
}
