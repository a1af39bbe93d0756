//! One limit of one call: what it says to the call, and what the reply shows of it.

use super::account::Account;
use super::meter::Meter;
use super::{ANY, Judged, millis};
use crate::call::{Kind, MILLISECOND, Name, Rule};

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Go(u64),
    RefusedUntil(u64),
    Never,
}

impl Verdict {
    /// To the millisecond at which a reply puts it.
    pub fn rounded(self, now: u64) -> Self {
        let round = |time: u64| now + (time - now).next_multiple_of(MILLISECOND);
        match self {
            Self::Go(turn) => Self::Go(round(turn)),
            Self::RefusedUntil(time) => Self::RefusedUntil(round(time)),
            Self::Never => Self::Never,
        }
    }
    pub fn turn(self) -> Option<u64> {
        if let Self::Go(turn) = self { Some(turn) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Line {
    pub rule: Rule,
    /// A lease has one too, which stays empty.
    pub meter: Meter,
    pub cost: u64,
    /// Whether the call's id has been charged on this meter.
    pub is_repeat: bool,
    /// A shadow limit that can't be applied.
    pub is_skipped: bool,
    pub verdict: Verdict,
    /// Whether the caller sees the verdict. Even a shadow tells of an id that it doesn't know.
    pub is_enforced: bool,
    pub warned: u64,
}

/// What a call did on one key.
pub struct Outcome {
    pub key: Name,
    pub lines: Vec<Line>,
    pub status: Name,
    pub granted: i64,
}

/// Whether the plan has enforced limits, and none could ever pass. Its shadows then rest too.
pub fn is_shut(lines: &[Line]) -> bool {
    let mut enforced = lines.iter().filter(|line| !line.rule.shadow).peekable();
    enforced.peek().is_some() && enforced.all(|line| line.verdict == Verdict::Never)
}

impl Line {
    pub fn new(rule: Rule, cost: u64, account: &Account, now: u64) -> Judged<Self> {
        // A limit of 0 stores nothing, so its numbers never meet the meter.
        let is_idle = rule.kind == Kind::Lease || super::is_closed(&rule);
        let meter = if is_idle { Meter::new(rule) } else { account.meter(rule, now)? };
        let (verdict, is_enforced) = (Verdict::Go(now), !rule.shadow);
        let (is_repeat, is_skipped) = (false, false);
        Ok(Self { rule, meter, cost, is_repeat, is_skipped, verdict, is_enforced, warned: 0 })
    }

    pub fn is_lease(&self) -> bool {
        self.rule.kind == Kind::Lease
    }

    /// The credit that this limit may draw.
    pub fn credit(&self, account: &Account) -> u64 {
        if self.rule.credit { account.credit.held(self.rule.unit) } else { 0 }
    }

    /// What could be taken now, if there were no ban.
    pub fn available(&self, account: &Account, now: u64) -> u64 {
        if self.is_lease() {
            return self.rule.limit.saturating_sub(account.leases.len() as u64);
        }
        (self.meter.room(now) + self.credit(account)).saturating_sub(self.meter.debt(now))
    }

    /// A limit of 0, and with `CREDIT` one that has nothing to spend.
    pub fn is_closed(&self, account: &Account, now: u64) -> bool {
        self.rule.limit == 0 && self.available(account, now) == 0
    }

    /// When this limit has room for `cost`. `None` if it never has.
    pub fn room_at(&self, cost: u64, account: &Account, now: u64) -> Option<u64> {
        if self.is_lease() {
            let can_fit = cost <= self.rule.limit;
            return can_fit.then(|| account.free_place(self.rule.limit + 1 - cost, now));
        }
        let is_covered = cost + self.meter.debt(now) <= self.meter.room(now) + self.credit(account);
        if is_covered { Some(now) } else { self.meter.turn(cost, now) }
    }

    /// The verdict that the caller sees.
    pub fn shown(&self, now: u64) -> Verdict {
        if self.is_enforced { self.verdict } else { Verdict::Go(now) }
    }

    pub fn five(&self, account: &Account, now: u64) -> [i64; 5] {
        let (limited, wait) = match self.shown(now) {
            Verdict::Go(turn) => (0, millis(turn, now)),
            // A call may pass sooner than it is told while turns are booked, and these have no tickets.
            Verdict::RefusedUntil(_) if self.meter.is_late(now) => (1, ANY),
            Verdict::RefusedUntil(time) => (1, millis(time, now)),
            Verdict::Never => (1, -1),
        };
        if self.rule.limit == 0 {
            // With `CREDIT` it has a window after all, but no limit that could become available.
            let is_idle =
                !self.rule.credit || self.meter.lapses(now) == now && !account.is_banned(now);
            return [
                limited,
                0,
                self.remaining(account, now) as i64,
                wait,
                if is_idle { 0 } else { ANY },
            ];
        }
        let resets =
            if self.is_lease() { Some(account.free_place(1, now)) } else { self.meter.resets(now) };
        let reset = resets.map_or(ANY, |time| millis(time.max(account.ban.ends), now));
        [limited, self.rule.limit as i64, self.remaining(account, now) as i64, wait, reset]
    }

    pub fn remaining(&self, account: &Account, now: u64) -> u64 {
        if account.is_banned(now) || super::is_closed(&self.rule) {
            0
        } else {
            self.available(account, now)
        }
    }

    pub fn next_ms(&self, account: &Account, now: u64) -> i64 {
        let has_credit = self.credit(account) > 0;
        if self.meter.is_late(now)
            || self.rule.credit && self.rule.limit == 0
            || has_credit && self.meter.debt(now) > 0
        {
            return ANY;
        }
        let rises = match has_credit && !account.is_banned(now) {
            _ if self.rule.limit == 0 => None,
            true => self.meter.turn(self.meter.room(now) + 1, now),
            false => self.room_at(self.remaining(account, now) + 1, account, now),
        };
        rises.map_or(0, |time| millis(time.max(account.ban.ends), now))
    }

    pub fn period_ms(&self, now: u64) -> i64 {
        match self.rule.kind {
            Kind::Month if self.rule.limit == 0 => ANY,
            Kind::Month => millis(self.meter.window(now).end, self.meter.window(now).start),
            _ => millis(self.rule.period, 0),
        }
    }

    /// Charges `cost` at `turn`: to the window's room first, then to credit if that is to be
    /// used, and the rest to the window again. Returns the meter's part.
    pub fn pay(
        &mut self,
        account: &mut Account,
        cost: u64,
        uses_credit: bool,
        (id, turn): (Option<u64>, u64),
        now: u64,
    ) -> Judged<u64> {
        let credit = if uses_credit { self.credit(account) } else { 0 };
        let drawn = cost.saturating_sub(self.meter.room(now)).min(credit);
        let debt_paid = if drawn > 0 { self.meter.debt(now).min(credit - drawn) } else { 0 };
        account.credit.draw(self.rule.unit, drawn, Some((id, turn)), now);
        account.credit.draw(self.rule.unit, debt_paid, None, now);
        if debt_paid > 0 {
            self.meter.pay_debt(debt_paid, now);
        }
        if cost > drawn {
            self.meter.charge(cost - drawn, turn, now)?;
            self.warned = self.meter.warn(turn);
        }
        if cost > drawn || debt_paid > 0 {
            account.store(&self.meter);
        }
        Ok(cost - drawn)
    }
}
