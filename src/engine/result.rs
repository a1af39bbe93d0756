//! What the engine tells of a call, for the reply and for the statistics.

use std::cmp::Reverse;
use std::mem;
use std::ops::Range;

use super::open::{Demand, Effect, Gauge, OpenKey};
use super::request::{Op, Request};
use crate::account::{Account, Leases, Limit};
use crate::algorithm::{Kind, Outcome, Terms, Verdict};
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
    const BLANK: Self = Self {
        outcome: Outcome::CLOSED,
        status: Status::Allowed,
        kind: Kind::Gcra,
        shadow: false,
        cost: 0,
        own_verdict: Verdict::Now,
        credit: 0,
        warned: None,
        period: Span::ZERO,
        next_at: None,
    };

    pub(super) fn of(limit: &Limit, cost: u64, outcome: Outcome) -> Self {
        let (status, own_verdict) = (Status::of(outcome.verdict), outcome.verdict);
        let (kind, shadow) = (limit.rule.kind, limit.shadow);
        Self { outcome, status, kind, shadow, cost, own_verdict, ..Self::BLANK }
    }

    /// Without a `window` in progress, the period is that of the one which a call would open.
    pub(super) fn add_detail(
        &mut self,
        next_at: Option<Instant>,
        window: Option<Range<Instant>>,
        terms: Terms,
        now: Instant,
    ) {
        let window = window.unwrap_or_else(|| terms.window(now));
        (self.next_at, self.period) = (next_at, window.end.since(window.start));
    }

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
        let mut result =
            Self::of(limit, demand.cost, Outcome { verdict, limit: size, remaining, reset_at });
        (result.credit, result.warned) = (account.credit(limit), demand.warned);
        if request.detail.is_some() {
            let (next_at, window) = match demand.gauge {
                Gauge::Meter(meter) => {
                    let (meter, next) = (&account.meters[meter], account.meters[meter].room() + 1);
                    ((next <= size).then(|| meter.room_at(next)).flatten(), meter.window())
                }
                _ => ((size - remaining).checked_sub(1).and_then(leases_down_to), None),
            };
            result.add_detail(next_at, window, demand.terms, account.now);
        }
        result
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
    fn rank(&self, now: Instant, room: impl FnOnce() -> u64) -> (u8, u64) {
        let (class, place) = match self.outcome.verdict {
            Verdict::Now => (2, room()),
            verdict => (
                u8::from(verdict.is_allowed()),
                u64::MAX - verdict.wait_ms(now).unwrap_or(u64::MAX),
            ),
        };
        (u8::from(self.shadow) * 3 + class, place)
    }
}

/// What became of one key.
#[derive(Clone, Debug, Default)]
pub struct KeyResult {
    /// One for each limit of the plan.
    pub limits: Vec<LimitResult>,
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
    /// Forgets the last call, and returns room for so many `limits`, each of which must be filled in.
    #[inline(always)]
    pub(super) fn start(&mut self, limits: usize) -> &mut [LimitResult] {
        *self = Self { limits: mem::take(&mut self.limits), ..Self::default() };
        if self.limits.len() != limits {
            self.limits.resize(limits, LimitResult::BLANK);
        }
        &mut self.limits
    }

    /// Works out the key's status, and which limit decides.
    #[inline(always)]
    pub(super) fn sum_up(&mut self, now: Instant) {
        const COSTS_NOTHING: u64 = 1 << 63;

        // Of limits that go now, one that costs something and has room for the fewest such calls.
        let rank = |limit: &LimitResult| {
            let remaining = limit.outcome.remaining;
            limit.rank(now, || {
                remaining.checked_div(limit.cost).unwrap_or(COSTS_NOTHING + remaining)
            })
        };
        let (mut first, is_alone) = ((u8::MAX, 0), self.limits.len() == 1);
        for (index, limit) in self.limits.iter().enumerate() {
            self.status = self.status.max(limit.status);
            if !is_alone && rank(limit) < first {
                (first, self.deciding) = (rank(limit), index);
            }
        }
    }

    /// Fills it in for a `key` that the call has been through.
    pub(super) fn describe<A>(&mut self, key: &OpenKey, effect: Effect, request: &Request<A>) {
        let (ban, mut status) = (key.account.banned_until(), Status::Allowed);
        for (limit, demand) in self.start(key.demands.len()).iter_mut().zip(&key.demands) {
            *limit = LimitResult::new(demand, &key.account, request);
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
        }
        (self.status, self.effect) = (status, effect);
        self.sum_up(key.account.now);
        self.cause = match request.op.follows_up() {
            _ if key.is_settled() => Some(Cause::SettledId),
            true => key.prior.is_empty().then_some(Cause::UnknownId),
            false => ban.map(|_| Cause::Ban),
        };
        let mut refusers = key
            .demands
            .iter()
            .filter(|demand| !demand.limit.shadow && !demand.verdict.is_allowed());
        self.lacks_only_place = self.status == Status::Limited
            && self.cause.is_none()
            && refusers.all(|demand| demand.gauge == Gauge::Leases);
        self.receipts_dropped = key.account.receipts_dropped;
        self.granted = if let Op::Refund(_) = request.op { 0 } else { key.granted };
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
        limit.rank(now, || limit.outcome.remaining)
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
