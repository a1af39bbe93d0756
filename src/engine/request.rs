//! What a call asks for, and which of those things go together.

use std::cell::OnceCell;

use crate::account::{Id, Limit, Plan, Unit};
use crate::algorithm::{Anchor, Kind, Period};
use crate::error::{Error, Quoted, Result};
use crate::units::Span;

/// A call to any of the limiting commands. `A` is an argument of the call.
pub struct Request<'a, A> {
    /// On different keys. All are charged, or none.
    pub charges: &'a [Charge<'a, A>],
    pub op: Op,
    pub idempotency: Option<Idempotency>,
    /// An id that no client has, for a call that needs a receipt and gave none.
    pub private_id: Id,
    pub anchor: Option<Anchor>,
    pub plans: &'a dyn Plans,
    /// Decide, and write nothing.
    pub peek: bool,
    pub detail: Option<Detail>,
    /// If it is one key's part of `RL.MTAKE`.
    pub batch: Option<Batch>,
}

/// What a reply tells beyond its five integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// What HTTP headers need: more of the deciding limit, and the plan's text.
    Brief,
    /// All of every limit.
    Verbose,
}

#[derive(Clone, Copy)]
pub struct Batch {
    /// Whether the earlier keys have had so much rewritten that a large one may now only be patched.
    pub is_rationed: bool,
}

/// What the node knows of plans, for the names that a key has assigned.
pub trait Plans {
    /// The plan that an assignment's text stands for, unless this node lacks its policy.
    fn assigned(&self, text: &[u8]) -> Option<Plan>;

    /// The error for a name that means nothing.
    fn unknown(&self, name: &[u8]) -> Error;
}

pub struct Charge<'a, A> {
    pub key: &'a A,
    /// The name that the call gave its plan.
    pub name: Option<&'a [u8]>,
    /// The node's policy of that name, or else the limits written out. It is empty if there is neither.
    default: &'a [Limit],
    /// What the name means on this key, once that has been read.
    pub(super) assigned: OnceCell<Plan>,
    pub cost: Cost<'a>,
    /// The name's index among the policies, by which the call is counted.
    pub policy: Option<usize>,
    /// The private ids of held clients that have left this key since its last call.
    pub departed: Vec<Id>,
    /// Whether others wait for a place on this key, so that this call may not take one.
    pub is_behind_line: bool,
}

impl<'a, A> Charge<'a, A> {
    pub fn new(key: &'a A, default: &'a [Limit], cost: Cost<'a>) -> Self {
        let (assigned, departed) = (OnceCell::new(), Vec::new());
        Self {
            key,
            name: None,
            default,
            assigned,
            cost,
            policy: None,
            departed,
            is_behind_line: false,
        }
    }

    /// The limits that apply.
    pub fn plan(&self) -> &[Limit] {
        self.assigned.get().map_or(self.default, |plan| plan)
    }
}

/// What a call does with its cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Takes it if it fits now.
    Take,
    /// Also books it, if the turn is at most this far away.
    Reserve(Span),
    /// The same, for a client whose reply is held until the turn.
    Block(Span),
    /// Takes as much of it as fits.
    Upto,
    /// Takes it whether or not it fits.
    Force,
    /// Gives it back; with an age, only from units dated at least that long ago.
    Refund(Option<Span>),
    /// Makes the earlier charge with the request's id come to this cost.
    Settle,
    /// Makes that charge come to 0.
    Cancel,
    /// Keeps that charge's receipt for longer, and renews its lease.
    Extend,
}

impl Op {
    pub fn max_wait(self) -> Option<Span> {
        if let Self::Reserve(wait) | Self::Block(wait) = self { Some(wait) } else { None }
    }

    /// Whether it acts on an earlier call, and so works during a ban and under a limit of 0.
    pub fn follows_up(self) -> bool {
        matches!(self, Self::Settle | Self::Cancel | Self::Extend)
    }
}

/// What makes a call safe to send again.
#[derive(Clone, Copy)]
pub struct Idempotency {
    pub id: Id,
    /// How long after its turn the receipt is kept.
    pub keep: Span,
}

/// A cost as the call states it, such as `2,tokens=1800`.
#[derive(Clone, Default)]
pub struct Cost<'a> {
    /// It is 1 if left out.
    pub plain: Option<u64>,
    pub named: Vec<(&'a [u8], u64)>,
}

impl Cost<'_> {
    pub(super) fn is_work(&self) -> bool {
        self.plain != Some(0) || self.named.iter().any(|(_, count)| *count > 0)
    }

    /// The count in a `unit` of credit, if the call states one.
    pub(super) fn stated_in(&self, unit: Unit) -> Option<u64> {
        let named = self.named.iter().find(|(name, _)| Unit::of(Some(name)) == unit);
        named.map(|(_, count)| *count).or(self.plain.filter(|_| unit == Unit::of(None)))
    }

    /// The count for `limit`, if the call states one.
    pub(super) fn stated_for(&self, limit: &Limit) -> Option<u64> {
        let Some(unit) = &limit.unit else {
            return self.plain;
        };
        self.named.iter().find(|(name, _)| *name == unit.as_bytes()).map(|(_, count)| *count)
    }

    /// The count for `limit`. A plain count that is left out is 1, and a named one 0.
    pub(super) fn of(&self, limit: &Limit) -> u64 {
        self.stated_for(limit).unwrap_or(limit.unit.is_none().into())
    }

    /// The units that it names, and that no limit of `plan` counts.
    pub fn unknown_units(&self, plan: &[Limit]) -> impl Iterator<Item = &[u8]> {
        let names = self.named.iter().map(|(name, _)| *name);
        names.filter(|name| plan.iter().all(|limit| limit.shape().unit != Some(name)))
    }
}

/// In each check, a limit of 0 is never the cause, since an application that fails open would let a
/// suspended caller through.
impl<'a, A> Request<'a, A> {
    pub fn id(&self) -> Option<Id> {
        self.idempotency.map(|given| given.id)
    }

    pub(super) fn is_rationed(&self) -> bool {
        self.batch.is_some_and(|batch| batch.is_rationed)
    }

    /// The keys to open. A plan with no name, whose limits are all 0, gives one answer whatever its key
    /// holds, and so needs none. But shadows let the call go, so its id needs a receipt.
    pub(super) fn keys(&self) -> impl ExactSizeIterator<Item = Option<&'a A>> + use<'a, A> {
        let (follows_up, has_id) = (self.op.follows_up(), self.idempotency.is_some());
        self.charges.iter().map(move |Charge { key, name, default, departed, .. }| {
            let is_closed = name.is_none()
                && default.iter().all(Limit::is_closed)
                && !(has_id && default.iter().all(|limit| limit.shadow));
            (follows_up || !is_closed || !departed.is_empty()).then_some(*key)
        })
    }

    /// Says which key an error is about, if there are several. `RL.CHECK` calls each one a limit.
    #[cold]
    pub(super) fn locate(&self, error: Error, index: usize) -> Error {
        if self.charges.len() > 1 {
            error.within(format_args!("limit {}", index + 1))
        } else {
            error
        }
    }

    /// Refuses a mode that doesn't go with the rest of the call.
    pub(super) fn check(&self) -> Result<()> {
        match self.op {
            Op::Refund(_) if self.idempotency.is_some() => Err(Error::new(
                "REFUND takes no ID; to give back what an id was charged, use SETTLE or CANCEL",
            )),
            Op::Reserve(_) | Op::Block(_) | Op::Upto if self.charges.len() > 1 => {
                Err(needs_one_key())
            }
            _ => Ok(()),
        }
    }

    /// Refuses a limit that can't be applied to this call.
    pub(super) fn check_limit(&self, limit: &Limit, cost: &Cost) -> Result<()> {
        let is_leaky = limit.rule.kind == Kind::Leaky;
        match self.op {
            _ if limit.is_closed() => Ok(()),
            _ if self.batch.is_some() && (is_leaky || limit.is_lease()) => {
                Err(Error::new("RL.MTAKE takes no LEAKY or LEASE limit; use RL.TAKE for each key"))
            }
            _ if is_leaky && self.charges.len() > 1 => Err(needs_one_key()),
            Op::Upto if is_leaky || !cost.named.is_empty() => {
                Err(Error::new("UPTO takes no LEAKY rule, and no named units in its COST"))
            }
            Op::Reserve(_) | Op::Block(_) if matches!(limit.rule.period, Period::Renewed(_)) => {
                Err(Error::new(
                    "RESERVE and BLOCK cannot book a RENEW window, which every call moves",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a cost that was meant for a limit and would miss it: `8000`, `Tokens=8000` or
    /// `token=8000` for a limit `OF tokens`.
    pub(super) fn check_cost(&self, plan: &[Limit], cost: &Cost) -> Result<()> {
        // A shadow limit never causes an error, unless the plan has no other.
        let has_enforced = || plan.iter().any(|limit| !limit.shadow);
        let limits = || plan.iter().filter(|limit| !limit.shadow || !has_enforced());
        if matches!(self.op, Op::Cancel | Op::Extend)
            || limits().all(|limit| limit.unit.is_none())
            || limits().any(|limit| limit.is_closed())
        {
            return Ok(());
        }
        for unit in limits()
            .filter(|limit| cost.stated_for(limit).is_none())
            .filter_map(|limit| limit.unit.as_deref())
        {
            if let Some(typed) =
                cost.unknown_units(plan).find(|typed| is_misspelt(typed, unit.as_bytes()))
            {
                return Err(Error::new(format_args!(
                    "the plan has no unit {}; it counts '{unit}', so write that",
                    Quoted(typed)
                )));
            }
            if let (Some(count @ 1..), []) = (cost.plain, &cost.named[..])
                && !limits().any(|limit| limit.unit.is_none() && (count == 1 || !limit.is_lease()))
            {
                return Err(Error::new(format_args!(
                    "no limit of the plan counts a plain cost; name the unit, as in {unit}={count}"
                )));
            }
        }
        Ok(())
    }
}

/// Whether two names differ only by case, or by a final `s`.
fn is_misspelt(a: &[u8], b: &[u8]) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let (stem, ending) = long.split_at(short.len());
    stem.eq_ignore_ascii_case(short) && matches!(ending, [] | [b's' | b'S'])
}

#[cold]
fn needs_one_key() -> Error {
    Error::new(
        "RESERVE, BLOCK, UPTO and LEAKY rules need a call with one key; \
         put the limits in one plan, as in RL.TAKE key \"GCRA 10 1s, FIXED 600 1m\"",
    )
}
