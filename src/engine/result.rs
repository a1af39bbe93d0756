//! What the engine tells of a call, for the reply and for the statistics.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::open::{Demand, Effect, Gauge, OpenKey};
use super::request::{Op, Request};
use crate::account::{Account, Leases};
use crate::algorithm::{Kind, Outcome, Verdict};
use crate::units::{Instant, Span};

/// How a limit, a key or a call is counted, in order of gravity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Allowed,
    /// Allowed, and not charged, because its id had been.
    Repeated,
    /// A shadow limit would have refused.
    Shadowed,
    Limited,
    /// Limited, and this call started a ban.
    Banned,
}

impl Status {
    pub fn of(verdict: Verdict) -> Self {
        if verdict.is_allowed() { Self::Allowed } else { Self::Limited }
    }
}

/// What on a key would refuse a call, whatever room its limits have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Ban,
    SettledId,
    /// For a call that follows up an earlier one.
    UnknownId,
}

#[derive(Clone, Copy, Debug)]
pub struct LimitResult {
    /// What the caller is told, which under a shadow limit is always to go ahead.
    pub outcome: Outcome,
    pub status: Status,
    pub kind: Kind,
    pub shadow: bool,
    pub cost: u64,
    /// Its answer, before a shadow's is hidden or a ban that the call starts is laid over it.
    pub own_verdict: Verdict,
    /// The credit that it may draw on, and the mark of `WARN` that this call has reached.
    pub credit: u64,
    pub warned: Option<u8>,
    /// These two are filled in only for a request with a [`super::Detail`].
    pub period: Span,
    /// When `remaining` next rises. `None` if nothing is in use.
    pub next_at: Option<Instant>,
}

impl LimitResult {
    /// Reads a limit's balance, after the charge.
    fn new<A>(demand: &Demand, account: &Account, request: &Request<A>) -> Self {
        let (limit, verdict, size) = (demand.limit, demand.verdict, demand.limit.size());
        let leases_down_to = |most| account.leases().and_then(|leases| leases.down_to(most));
        let (remaining, reset_at) = match demand.gauge {
            // A turn comes after the units that a lower capacity hides, and so does the reset.
            Gauge::Meter(meter) if limit.rule.kind == Kind::Leaky && verdict.turn().is_some() => {
                (account.meters[meter].room(), account.meters[meter].lapses_at())
            }
            Gauge::Meter(meter) => {
                (account.remaining(limit, meter), account.meters[meter].reset_at())
            }
            Gauge::Leases => {
                (size.saturating_sub(account.leases().map_or(0, Leases::live)), leases_down_to(0))
            }
            Gauge::Closed => (0, None),
        };
        let (mut window, mut next_at) = (None, None);
        if request.detail.is_some() {
            match demand.gauge {
                Gauge::Meter(meter) => {
                    let (meter, next) = (&account.meters[meter], account.meters[meter].room() + 1);
                    (window, next_at) =
                        (meter.window(), (next <= size).then(|| meter.room_at(next)).flatten());
                }
                _ => next_at = (size - remaining).checked_sub(1).and_then(leases_down_to),
            }
            window = window.or_else(|| Some(demand.terms.window(account.now)));
        }
        Self {
            outcome: Outcome { verdict, limit: size, remaining, reset_at },
            status: Status::of(verdict),
            kind: limit.rule.kind,
            shadow: limit.shadow,
            cost: demand.cost,
            own_verdict: verdict,
            credit: account.credit(limit),
            warned: demand.warned,
            period: window.map_or(Span::ZERO, |window| window.end.since(window.start)),
            next_at,
        }
    }

    /// Shows the balance of a key that is banned `until` then.
    fn hide_balance(&mut self, until: Instant) {
        // `remaining` shows 0 during a ban, so it next rises when the ban ends, if it has room by then.
        self.next_at = self.next_at.filter(|_| self.outcome.remaining == 0).max(Some(until));
        self.outcome.remaining = 0;
        self.outcome.reset_at = self.outcome.reset_at.max(Some(until));
    }

    /// The limit that sorts first decides. It is, in this order: enforced; refused; waiting longest;
    /// or, if none waits, the one with the least `room`.
    fn rank<R: Ord>(&self, now: Instant, room: R) -> impl Ord + use<R> {
        let verdict = self.outcome.verdict;
        let wait = Reverse(verdict.wait_ms(now).unwrap_or(u64::MAX));
        (self.shadow, verdict.is_allowed(), wait, (verdict == Verdict::Now).then_some(room))
    }
}

/// What became of one key.
#[derive(Clone, Debug)]
pub struct KeyResult {
    /// One for each limit of the plan.
    pub limits: SmallVec<[LimitResult; 3]>,
    /// The index of the limit that gives the key's five fields.
    pub deciding: usize,
    pub status: Status,
    pub cause: Option<Cause>,
    /// Whether a `LEASE` limit refused, and no other.
    pub lacks_only_place: bool,
    pub receipts_dropped: u64,
    /// The plain count that was charged.
    pub granted: u64,
    pub effect: Effect,
    pub bytes_written: usize,
}

impl KeyResult {
    pub(super) fn new<A>(key: &OpenKey, effect: Effect, request: &Request<A>) -> Self {
        let (now, ban) = (key.account.now, key.account.banned_until());
        let (mut limits, mut status) = (SmallVec::<[LimitResult; 3]>::new(), Status::Allowed);
        for demand in &key.demands {
            let mut limit = LimitResult::new(demand, &key.account, request);
            if let Some(until) = ban.filter(|_| demand.gauge != Gauge::Closed) {
                limit.hide_balance(until);
                if let Effect::Banned(_) = effect {
                    (limit.outcome.verdict, status) =
                        (demand.verdict.under_ban(until), Status::Banned);
                }
            }
            if let Effect::Repeated = effect {
                limit.status = limit.status.max(Status::Repeated);
            }
            if limit.shadow && !request.op.follows_up() {
                (limit.outcome.verdict, limit.status) =
                    (Verdict::Now, limit.status.min(Status::Shadowed));
            }
            status = status.max(limit.status);
            limits.push(limit);
        }
        let cause = match request.op.follows_up() {
            _ if key.is_settled() => Some(Cause::SettledId),
            true => key.prior.is_empty().then_some(Cause::UnknownId),
            false => ban.map(|_| Cause::Ban),
        };
        let refusers = || {
            key.demands.iter().filter(|demand| !demand.limit.shadow && !demand.verdict.is_allowed())
        };
        // Of limits that go now, one that costs something and has room for the fewest such calls.
        let rank = |limit: &LimitResult| {
            limit.rank(now, (limit.cost == 0, limit.outcome.remaining / limit.cost.max(1)))
        };
        Self {
            deciding: (1..limits.len()).fold(0, |best, next| {
                if rank(&limits[next]) < rank(&limits[best]) { next } else { best }
            }),
            limits,
            status,
            cause,
            lacks_only_place: status == Status::Limited
                && cause.is_none()
                && refusers().all(|demand| demand.gauge == Gauge::Leases),
            receipts_dropped: key.account.receipts_dropped,
            granted: if let Op::Refund(_) = request.op { 0 } else { key.granted },
            effect,
            bytes_written: 0,
        }
    }

    pub fn deciding(&self) -> &LimitResult {
        &self.limits[self.deciding]
    }

    /// The gravest of its limits' verdicts. The deciding limit's is that only in whole milliseconds.
    pub fn verdict(&self) -> Verdict {
        self.limits.iter().map(|limit| limit.outcome.verdict).fold(Verdict::Now, Verdict::max)
    }

    /// The index of the limit that refused the call, or else of the shadow that would have. `None` if
    /// the cause was an earlier ban or a settled id.
    pub fn refuser(&self) -> Option<usize> {
        let refused =
            (0..self.limits.len()).filter(|index| !self.limits[*index].own_verdict.is_allowed());
        let gravest = refused.min_by_key(|index| {
            (self.limits[*index].shadow, Reverse(self.limits[*index].own_verdict))
        });
        gravest.filter(|_| self.cause.is_none() || self.status == Status::Banned)
    }

    /// Turns `CANCEL`'s answer to an id that has no receipt into a success.
    pub fn allow(&mut self) {
        self.limits.iter_mut().for_each(|limit| {
            (limit.outcome.verdict, limit.status) = (Verdict::Now, Status::Allowed)
        });
        (self.status, self.cause) = (Status::Allowed, None);
    }

    /// Turns a booking into a refusal: by a ban that lasts until then or, with `None`, by `CANCEL`.
    pub fn refuse(&mut self, ban: Option<Instant>) {
        for limit in &mut self.limits {
            ban.inspect(|until| limit.hide_balance(*until));
            if !limit.shadow {
                limit.outcome.verdict = ban.map_or(Verdict::Never, Verdict::Later);
            }
        }
        let cause = if ban.is_some() { Cause::Ban } else { Cause::SettledId };
        (self.status, self.granted, self.cause) = (Status::Limited, 0, Some(cause));
    }
}

/// The index of the key that decides for a call: as among limits, but by the fewest remaining. The
/// first wins a tie.
pub fn deciding_key(results: &[KeyResult], now: Instant) -> usize {
    let rank = |index: &usize| {
        let limit = results[*index].deciding();
        limit.rank(now, limit.outcome.remaining)
    };
    if results.len() == 1 { 0 } else { (0..results.len()).min_by_key(rank).unwrap_or(0) }
}

/// The gravest status of the keys. A call is a repeat only if it is one on every key.
pub fn status_of_call(results: &[KeyResult]) -> Status {
    let statuses = || results.iter().map(|result| result.status);
    match statuses().max().unwrap_or_default() {
        Status::Repeated => statuses().min().unwrap_or_default(),
        gravest => gravest,
    }
}
