//! Describes a key of any of our kinds, without a rule.

use crate::account::{Account, Assignment, Grant, Grants, Leases, Meter, Receipts};
use crate::algorithm::{Kind, Period};
use crate::error::Result;
use crate::keyspace::{Key, Keyspace, Value};
use crate::standalone::{self, lease};
use crate::units::Instant;

#[derive(Default)]
pub struct Description {
    /// Of the enforced meter that is nearest to its limit, or else of the leases. A ban has neither,
    /// and `CL.THROTTLE` has no count.
    pub kind: Option<Kind>,
    pub used: Option<u64>,
    /// In Unix milliseconds.
    pub expiry: Option<u64>,
    pub banned_until: Option<Instant>,
    /// The escalating bans that are still remembered.
    pub bans: u64,
    pub meters: Vec<MeterNow>,
    pub leases: u64,
    pub receipts: usize,
    pub settled: usize,
    pub assignments: Vec<Assignment<'static>>,
    pub grants: Vec<Grant>,
}

/// A live meter at the time of the call, under the numbers of its last write.
pub struct MeterNow {
    pub kind: Kind,
    /// The period and the limit. `None` for a state of format version 1, whose `used` is as last written.
    pub rule: Option<(Period, u64)>,
    pub unit: Option<Vec<u8>>,
    pub shadow: bool,
    pub used: u64,
    pub reset_at: Option<Instant>,
    pub booked: u64,
    pub last_turn: Option<Instant>,
}

/// Reads the receipts and the grants only if `verbose`.
pub fn describe<K: Keyspace>(
    keyspace: &mut K,
    name: &K::Arg,
    verbose: bool,
    now: Instant,
) -> Result<Option<Description>> {
    keyspace.glance(name, |key| {
        let description = match (key.value(), standalone::kind_of(key)) {
            (Value::Missing, _) => return Ok(None),
            (_, None) => account(key, verbose, now)?,
            (_, kind @ Some(Kind::Lease)) => {
                let leases = lease::live(key, now)?;
                Description { kind, used: Some(leases), leases, ..Description::default() }
            }
            (_, kind) => Description { kind, ..Description::default() },
        };
        Ok(Some(Description { expiry: key.expiry(), ..description }))
    })
}

fn account(key: &impl Key, verbose: bool, now: Instant) -> Result<Description> {
    let mut account = Account::new(now);
    account.load(key)?;
    account.meters.retain(|meter| meter.is_live(now));
    account.meters.iter_mut().for_each(|meter| meter.advance(now));
    let mut meters: Vec<_> = account.meters.iter().map(meter_now).collect();
    let old = account.version_1().map(|old| (old.kind, old.units));
    meters.extend(old.map(|(kind, used)| MeterNow {
        kind,
        rule: None,
        unit: None,
        shadow: false,
        used,
        reset_at: None,
        booked: 0,
        last_turn: None,
    }));

    // Cross-multiplied, to compare shares of the limits exactly.
    let share = |of: &Meter, beside: &Meter| {
        u128::from(of.used() + of.booked()) * u128::from(beside.numbers().limit)
    };
    let enforced = account.meters.iter().filter(|meter| !meter.shape.shadow);
    let fullest = enforced
        .min_by(|a, b| share(b, a).cmp(&share(a, b)))
        .map(|meter| (meter.shape.kind, meter.used()));
    let (leases, banned_until) = (account.leases().map_or(0, Leases::live), account.banned_until());
    let shown = fullest.or(old).or((leases > 0).then_some((Kind::Lease, leases)));
    let (kind, used) = shown.filter(|_| banned_until.is_none()).unzip();
    let (receipts, settled) =
        account.receipts().filter(|_| verbose).map_or((0, 0), Receipts::count);
    let bans = account.ban().map_or(0, |ban| ban.count);
    let assignments =
        account.assignments().iter().flat_map(|all| &all.names).map(Assignment::detached).collect();
    let grants = account.grants().filter(|_| verbose).map_or_else(Vec::new, Grants::list);
    Ok(Description {
        kind,
        used,
        expiry: None,
        banned_until,
        bans,
        meters,
        leases,
        receipts,
        settled,
        assignments,
        grants,
    })
}

fn meter_now(meter: &Meter) -> MeterNow {
    MeterNow {
        kind: meter.shape.kind,
        rule: Some((meter.shape.period, meter.numbers().limit)),
        unit: meter.shape.unit.map(Vec::from),
        shadow: meter.shape.shadow,
        used: meter.used(),
        reset_at: meter.reset_at(),
        booked: meter.booked(),
        last_turn: meter.last_turn(),
    }
}
