//! The path of a call.
//!
//! ```text
//! open -> demand -> price -> admit -> charge | refuse -> result -> draft
//! ```
//!
//! Every step works on copies, so an error anywhere changes nothing. [`Keyspace::update`] lends the
//! keys, and commits the drafts afterwards.

use std::{array, slice};

use arrayvec::ArrayVec;

use super::open::{Demand, Effect, Gauge, OpenKey, Paid, place_verdict};
use super::request::{Charge, Cost, Idempotency, Op, Request};
use super::result::KeyResult;
use super::settle::{extend, settle};
use super::shortcut;
use crate::account::{Account, Assignment, Charged, Draw, Draws, MAX_LIMITS, Receipt};
use crate::algorithm::{Terms, Verdict};
use crate::error::{Error, Result};
use crate::keyspace::{Key, Keyspace, MAX_KEYS, Write};
use crate::units::{Instant, Span};

/// Buffers that are kept between calls.
pub struct Workspace {
    pub writes: [Write; MAX_KEYS],
    results: [KeyResult; MAX_KEYS],
}

impl Default for Workspace {
    #[cold]
    fn default() -> Self {
        Self {
            writes: array::from_fn(|_| Write::default()),
            results: array::from_fn(|_| KeyResult::default()),
        }
    }
}

/// Decides `request`, commits it unless it is a peek, and returns a result for each key.
#[inline(always)]
pub fn run<'w, K: Keyspace>(
    keyspace: &mut K,
    request: &Request<K::Arg>,
    now: Instant,
    Workspace { writes, results }: &'w mut Workspace,
) -> Result<&'w [KeyResult]> {
    request.check()?;
    let results = &mut results[..request.charges.len()];
    if request.peek {
        keyspace.read(request.keys(), |keys| decide(request, keys, now, results, &mut []))?;
    } else {
        let writes = &mut writes[..request.charges.len()];
        let committed = keyspace.update(request.keys(), writes, |keys, writes| {
            if shortcut::decide(request, keys, now, results, writes).is_none() {
                writes.iter_mut().for_each(Write::clear);
                return decide(request, keys, now, results, writes);
            }
            if cfg!(debug_assertions) {
                let mut expected: (Vec<_>, Vec<_>) =
                    keys.iter().map(|_| Default::default()).unzip();
                decide(request, keys, now, &mut expected.0, &mut expected.1)
                    .expect("the shortcut passed");
                shortcut::verify((results, writes), (&expected.0, &expected.1));
            }
            Ok(())
        });
        writes.iter_mut().for_each(Write::clear);
        committed?;
    }
    Ok(results)
}

/// Fills in each of `results` and `writes`.
#[inline(never)] // Its large frame would slow the shortcut.
fn decide<A>(
    request: &Request<A>,
    keys: &[impl Key],
    now: Instant,
    results: &mut [KeyResult],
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
        // A settlement's costs are totals, which depend on the receipt.
        if !request.op.follows_up() {
            price(key, &charge.cost, request).map_err(at(index))?;
        }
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
        results[index].describe(key, effect.map_err(at(index))?, request);
        if let Some(write) = writes.get_mut(index) {
            key.account.draft(write, request.is_rationed()).map_err(at(index))?;
            results[index].bytes_written = write.size();
        }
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
    let mut assigned = assignment.into_iter().flat_map(Assignment::plans);
    if let Some(plan) = assigned.find_map(|text| request.plans.assigned(text)) {
        _ = charge.assigned.set(plan);
    } else if charge.plan().is_empty() {
        let missing = assignment.and_then(|assignment| assignment.plans().next()).or(charge.name);
        return Err(request.plans.unknown(missing.unwrap_or_default()));
    }
    key.prior = request.idempotency.map_or_else(Vec::new, |given| account.receipts_of(given.id));
    // An id gets a receipt on every key of its call, so that a cost of 0 can be settled later.
    key.is_work = charge.cost.is_work()
        || request.idempotency.is_some()
            && request.charges.iter().any(|other| other.cost.is_work());
    key.granted = charge.cost.plain.unwrap_or(1);
    Ok(())
}

/// Makes a demand for each limit, on its meter.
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
        key.demands.push(Demand { paid, is_skipped, ..Demand::new(limit, terms, gauge) });
    }
    Ok(())
}

/// Works out what the call costs each limit, and how much of that the credit covers.
fn price<A>(key: &mut OpenKey, cost: &Cost, request: &Request<A>) -> Result<()> {
    if request.op == Op::Upto {
        key.granted = partial_grant(key);
    }
    let takes = key.is_work && !matches!(request.op, Op::Refund(_));
    let (is_settled, is_forced) = (key.is_settled(), request.op == Op::Force);
    let account = &mut key.account;
    for demand in &mut key.demands {
        let limit = demand.limit;
        demand.cost = match limit.unit {
            // Work of any size takes one place.
            _ if limit.is_lease() => takes.into(),
            None => key.granted,
            Some(_) => cost.of(limit),
        };
        match (demand.gauge, demand.paid.map(|paid| paid.charged)) {
            (Gauge::Leases, _) if takes && request.idempotency.is_none() && !request.peek => {
                return Err(Error::new(
                    "a plan with LEASE needs an ID, which SETTLE or CANCEL then frees",
                ));
            }
            (_, Some(Some(Charged { units, .. })))
                if units != demand.cost && !is_settled && !limit.shadow =>
            {
                return Err(Error::new(format_args!(
                    "this ID was charged {units}, not {}; use SETTLE to change its cost, or a new ID for new work",
                    demand.cost
                )));
            }
            (Gauge::Meter(meter), None) if limit.credit => {
                demand.cover = account.cover(limit, meter, demand.cost, &key.prior, is_forced);
                // A prepaid limit that has run out is a limit of 0.
                if limit.size() + account.remaining(limit, meter) + demand.cover.earlier == 0 {
                    demand.gauge = Gauge::Closed;
                }
            }
            _ => {}
        }
    }
    if takes && account.is_crowded() { make_room(key) } else { Ok(()) }
}

/// The enforced limits get their meters first, so that a shadow can't take one from them.
#[cold]
fn make_room(key: &mut OpenKey) -> Result<()> {
    let (shadows, enforced): (Vec<_>, Vec<_>) =
        key.demands.iter_mut().partition(|demand| demand.limit.shadow);
    for demand in enforced.into_iter().chain(shadows) {
        if let (Gauge::Meter(meter), 1.., None) = (demand.gauge, demand.cost, demand.paid) {
            match key.account.make_room(meter) {
                Err(error) if !demand.limit.shadow => return Err(error),
                made => demand.is_skipped |= made.is_err(),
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
        && enforced().any(|demand| demand.repeats_turn_after(now))
        && enforced().any(|demand| demand.paid.is_none())
}

/// Charges every limit, now or at the call's `turn`, and leaves a receipt.
fn charge<A>(key: &mut OpenKey, turn: Option<Instant>, request: &Request<A>) -> Result<Effect> {
    if !key.is_work
        || key.is_settled()
        || key.is_suspended()
        || key.account.banned_until().is_some()
    {
        return Ok(Effect::None);
    }
    let (now, account) = (key.account.now, &mut key.account);
    // A shadow that is new to the id can't be charged at a turn that it had no say in.
    let repeats_turn = key.demands.iter().any(|demand| demand.repeats_turn_after(now));
    let (mut charges, mut draws) = (ArrayVec::<_, MAX_LIMITS>::new(), Draws::new());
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
                draws.extend_from_slice(&drawn);
            }
        }
    }

    // A turn needs a receipt to be undone by, if its client may leave or a ban may return its credit.
    let private = (turn.is_some() && (matches!(request.op, Op::Block(_)) || !draws.is_empty()))
        .then_some(Idempotency { id: request.private_id, keep: Span::ZERO });
    match request.idempotency.or(private) {
        Some(given) => leave_receipt(key, given, turn.unwrap_or(now), &charges, &draws),
        None => Ok(Effect::None),
    }
}

/// Takes or renews the plan's lease, and records these `charges`, each with its meter, and `draws`.
fn leave_receipt(
    OpenKey { account, prior, demands, granted, .. }: &mut OpenKey,
    Idempotency { id, keep }: Idempotency,
    turn: Instant,
    charges: &[(usize, Option<Charged>)],
    draws: &[Draw],
) -> Result<Effect> {
    let mut receipt = Receipt::new(id, turn, *granted);
    // Even a repeat writes the key, so that `WAIT` covers the first charge.
    receipt.lapse = account.receipts_mut().time().max(turn) + keep;
    // A shadow limit that is new to an id must not keep that id alive.
    if let Some((_, first)) = prior.first()
        && charges.iter().all(|(meter, _)| account.meters[*meter].shape.shadow)
        && demands.iter().any(|demand| !demand.limit.shadow)
    {
        receipt.lapse = first.lapse;
    }
    // A receipt outlives its lease, or a worker that renews by repeating would be charged again.
    if let Some(lease) = demands.iter().find(|demand| demand.gauge == Gauge::Leases) {
        let lapse = account.lease(id, turn, lease.limit.rule.period.length())?;
        receipt.lapse = receipt.lapse.max(lapse);
        account.keep_receipts(prior, lapse);
    }
    if !prior.is_empty() && charges.is_empty() {
        return Ok(Effect::Repeated);
    }
    receipt
        .charges
        .extend(charges.iter().map(|(meter, charged)| (account.column(*meter), *charged)));
    account.add_receipt(receipt, draws);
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
        key.account.meters[meter].save(verdict != Verdict::Never);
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
