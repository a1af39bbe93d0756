//! One key of a call: its account, and what the call asks of each limit.

use arrayvec::ArrayVec;

use crate::account::{Account, Charged, Cover, Draws, Found, Id, Limit, MAX_LIMITS};
use crate::algorithm::{Anchor, Terms, Verdict};
use crate::error::Result;
use crate::units::{Instant, Span};

pub struct OpenKey<'a> {
    pub account: Account<'a>,
    /// The receipts that the call's id has here, oldest first.
    pub prior: Vec<Found>,
    /// One for each limit of the plan, in its order.
    pub demands: ArrayVec<Demand<'a>, MAX_LIMITS>,
    /// The call's, or else that of its plan's name on this key.
    pub anchor: Option<Anchor>,
    /// The plain count that the call comes to.
    pub granted: u64,
    /// Whether the call has a cost above 0. If it has none, it only looks.
    pub is_work: bool,
}

impl OpenKey<'_> {
    #[inline(always)]
    pub fn new(now: Instant) -> Self {
        let (account, demands) = (Account::new(now), ArrayVec::new());
        Self { account, prior: Vec::new(), demands, anchor: None, granted: 0, is_work: false }
    }

    /// Whether the plan has enforced limits, and all are limits of 0.
    pub fn is_suspended(&self) -> bool {
        let enforced = || self.demands.iter().filter(|demand| !demand.limit.shadow);
        enforced().next().is_some() && enforced().all(|demand| demand.gauge == Gauge::Closed)
    }

    pub fn is_settled(&self) -> bool {
        self.prior.iter().any(|(_, receipt)| receipt.is_settled)
    }
}

pub struct Demand<'a> {
    pub limit: &'a Limit,
    pub terms: Terms<'a>,
    pub gauge: Gauge,
    pub cost: u64,
    pub cover: Cover,
    /// If the call's id has met this meter before.
    pub paid: Option<Paid>,
    /// A shadow limit that can't be applied to this call.
    pub is_skipped: bool,
    pub verdict: Verdict,
    /// The mark of `WARN` that its charge has reached.
    pub warned: Option<u8>,
}

impl<'a> Demand<'a> {
    pub fn new(limit: &'a Limit, terms: Terms<'a>, gauge: Gauge) -> Self {
        let (cover, verdict) = (Cover::default(), Verdict::Now);
        Self {
            limit,
            terms,
            gauge,
            cost: 0,
            cover,
            paid: None,
            is_skipped: false,
            verdict,
            warned: None,
        }
    }

    /// Whether it is enforced, and its id has a turn on it that is still to come.
    pub fn repeats_turn_after(&self, now: Instant) -> bool {
        !self.limit.shadow && self.paid.is_some_and(|paid| paid.turn > now)
    }

    /// Charges so many `units` to the credit as its cover says, and the rest to the `meter`: now, or
    /// at a `turn`. Returns what a receipt records of each.
    pub fn charge(
        &mut self,
        account: &mut Account,
        meter: usize,
        units: u64,
        turn: Option<Instant>,
    ) -> Result<(Charged, Draws)> {
        let (draws, credited) =
            (account.draw(self.limit, meter, self.cost, self.cover), self.cover.credited());
        let (mut at, meter) = (turn.unwrap_or(account.now), &mut account.meters[meter]);
        if units > credited {
            match meter.charge(units - credited, turn, self.terms) {
                // A shadow holds as much as it can, and never fails a call.
                Err(error) if !self.limit.shadow => return Err(error),
                charged => at = charged.unwrap_or(at),
            }
            if !self.limit.marks.is_empty() {
                self.warned = meter.warn(self.limit, at, self.terms);
            }
        }
        Ok((Charged { units, at, off_meter: credited }, draws))
    }
}

/// What a limit is measured on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gauge {
    /// By its index in the account.
    Meter(usize),
    Leases,
    /// Nothing, for a limit of 0.
    Closed,
}

#[derive(Clone, Copy)]
pub struct Paid {
    /// Those of the receipt.
    pub turn: Instant,
    pub granted: u64,
    /// `None` for a shadow limit that would have refused.
    pub charged: Option<Charged>,
}

impl Paid {
    pub fn find(account: &Account, prior: &[Found], meter: usize) -> Option<Self> {
        let (receipt, charged) = account.charge_in(prior, meter)?;
        Some(Self { turn: receipt.turn, granted: receipt.granted, charged })
    }
}

/// What a call did to a key, beyond its limits' verdicts.
#[derive(Clone, Copy, Debug, Default)]
pub enum Effect {
    #[default]
    None,
    /// It was allowed only because all of it had been charged before.
    Repeated,
    /// It started a ban, which ends then.
    Banned(Instant),
    /// It cancelled its id's work.
    Cancelled,
}

/// The answer of a `LEASE` limit to `id`. A place is never booked: it must be free now.
pub fn place_verdict(
    account: &Account,
    demand: &Demand,
    id: Option<Id>,
    is_behind_line: bool,
) -> Verdict {
    /// How soon to come back for a place that is free, but is about to go to a waiter.
    const SOON: Span = Span::SECOND;

    let leases = account.leases();
    if leases.zip(id).is_some_and(|(leases, id)| leases.is_held_by(id)) {
        return Verdict::Now;
    }
    let free_at = leases.and_then(|leases| leases.down_to(demand.limit.size() - demand.cost));
    let after_line = (is_behind_line && demand.cost > 0).then(|| account.now + SOON);
    free_at.or(after_line).map_or(Verdict::Now, Verdict::Later)
}
