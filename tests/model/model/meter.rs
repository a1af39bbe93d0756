//! One shape on one key: its past, its tickets, and the answers that follow from them.

use std::collections::BTreeSet;
use std::ops::Range;

use super::account::Bill;
use super::history::{History, Ticket};
use super::{Judged, NoAnswer::Unfixed, first};
use crate::call::{DAY, Kind, MOST, Rule};

const UNCLEAR_GIVE_BACK: &str = "a give-back while new numbers hide units or turns";
const CENTURY: u64 = 36_500 * DAY;

#[derive(Clone, Debug)]
pub struct Meter {
    /// The charges as the last call's numbers count them, without the units that those hide.
    seen: History,
    /// Every charge, under the loosest numbers since the meter was empty.
    all: History,
    /// For `LEAKY`, the charges as they will really leave: a faster rate doesn't hurry them.
    queue: History,
    /// In the order of their turns.
    tickets: Vec<Ticket>,
    stored_at: u64,
    /// For each change of numbers, the rate until then and the time.
    old_rates: Vec<(u64, u64)>,
    /// Counts the charges, so that a receipt can tell whether its own is the newest.
    pub charges: u64,
    /// That count when the numbers last changed. Only the charges until then can be hidden.
    older_charges: u64,
    /// Each window that has warned, and the level at which it did.
    warnings: Vec<(Range<u64>, u64)>,
}

impl Meter {
    pub fn new(rule: Rule) -> Self {
        let [seen, all, queue] = [rule; 3].map(History::new);
        let (tickets, old_rates, warnings) = Default::default();
        Self {
            seen,
            all,
            queue,
            tickets,
            stored_at: 0,
            old_rates,
            charges: 0,
            older_charges: 0,
            warnings,
        }
    }

    pub fn rule(&self) -> Rule {
        self.seen.rule
    }

    fn histories(&mut self) -> impl Iterator<Item = &mut History> {
        let queue = (self.rule().kind == Kind::Leaky).then_some(&mut self.queue);
        [&mut self.seen, &mut self.all].into_iter().chain(queue)
    }

    /// The meter as a call with `rule` finds it, and as that call would store it.
    pub fn under(&self, rule: Rule, now: u64) -> Judged<Self> {
        let mut meter = self.clone();
        if rule.numbers() != self.rule().numbers() {
            meter.old_rates.push((self.rule().rate, now));
        }
        if self.is_empty_at(now) {
            let Self { old_rates, charges, warnings, .. } = meter;
            meter = Self { old_rates, charges, warnings, ..Self::new(rule) };
        } else if rule.numbers() != self.rule().numbers() {
            meter.change_numbers(rule)?;
        }
        (meter.seen.rule, meter.queue.rule, meter.all.rule.anchor) = (rule, rule, rule.anchor);
        let due = meter.tickets.partition_point(|ticket| ticket.turn <= now);
        for ticket in meter.tickets.drain(..due).collect::<Vec<_>>() {
            meter.forget_numbers_if_empty(ticket.turn);
            meter.histories().for_each(|history| history.charge(&ticket));
        }
        meter.forget_numbers_if_empty(now);
        if rule.kind.is_bucket() {
            meter.histories().for_each(|history| history.adjust(now, 0));
        }
        meter.stored_at = now;
        Ok(meter)
    }

    /// Looser numbers matter only for as long as units that were charged under them do.
    fn forget_numbers_if_empty(&mut self, time: u64) {
        if self.all.level(&[], time) + self.seen.level(&[], time) == 0 {
            self.all = self.seen.clone();
        }
    }

    /// New numbers apply from the moment at which the meter was last stored.
    fn change_numbers(&mut self, rule: Rule) -> Judged<()> {
        let (old, then) = (self.rule(), self.stored_at);
        let [was_loosest, returns] =
            [old, rule].map(|rule| rule.numbers() == self.all.rule.numbers());
        let (was_hiding, has_changed) = (self.is_hiding(), self.older_charges > 0);
        let debt = self.seen.parts(self.used(then).saturating_sub(old.limit));
        (self.all.rule, self.older_charges) = (self.all.rule.loosest(rule), self.charges);
        let is_loosest = self.all.rule.numbers() == rule.numbers();
        let is_unclear = match rule.kind.is_bucket() {
            true => !was_loosest && !returns,
            false => was_hiding && debt > 0 && !is_loosest,
        };
        if is_unclear {
            return Err(Unfixed("a third set of numbers while units are hidden"));
        }
        self.seen = self.all.clone();
        self.seen.rule = rule;
        if !is_loosest {
            self.hide_past(self.seen.parts(rule.limit) + debt, then)?;
        }
        self.check_bounds(then)?;
        if rule.kind == Kind::Leaky {
            let queued = self.queue.level(&[], then);
            if has_changed || rule.rate < old.rate && queued != self.seen.level(&[], then) {
                return Err(Unfixed(
                    "a queue with hidden units or old turns, under other numbers again",
                ));
            }
            if rule.rate < old.rate && !rule.period.is_multiple_of(rule.rate) {
                return Err(Unfixed("how a queue that has slowed rounds its turns"));
            }
            let time = (queued as u128).div_ceil(old.rate.into()) as i128;
            if rule.rate > old.rate {
                self.queue.adjust(then, time * i128::from(rule.rate) - queued);
            }
        }
        Ok(())
    }

    /// Hides the oldest units, so that the rest come to `most`.
    fn hide_past(&mut self, most: i128, at: u64) -> Judged<()> {
        let excess = (self.seen.level(&[], at) - most).max(0);
        if excess > 0 && self.rule().kind == Kind::Counter {
            return Err(Unfixed("which units of a counter are hidden"));
        }
        self.seen.remove(self.seen.lots(at), excess, at);
        Ok(())
    }

    fn is_hiding(&self) -> bool {
        let state = |history: &History| {
            (history.level(&[], self.stored_at), history.running(&[], self.stored_at))
        };
        state(&self.seen) != state(&self.all)
    }

    pub fn booked(&self, now: u64) -> u64 {
        self.tickets.iter().filter(|ticket| now < ticket.turn).map(|ticket| ticket.units).sum()
    }

    pub fn last_turn(&self) -> Option<u64> {
        self.tickets.last().map(|ticket| ticket.turn)
    }

    /// Whole units, rounded up.
    pub fn used(&self, time: u64) -> u64 {
        (self.seen.level(&self.tickets, time) as u128).div_ceil(self.rule().period.into()) as u64
    }

    /// The whole units that are free at `time`, without regard to later turns. Debt is negative.
    fn free(&self, time: u64) -> i64 {
        let free = |history: &History| {
            let parts = history.parts(history.rule.limit) - history.level(&self.tickets, time);
            parts.div_euclid(history.parts(1)) as i64
        };
        free(&self.seen).min(free(&self.all))
    }

    pub fn room(&self, now: u64) -> u64 {
        (self.free(now) - self.booked(now) as i64).max(0) as u64
    }

    pub fn debt(&self, now: u64) -> u64 {
        (-self.free(now)).max(0) as u64
    }

    /// When `cost` has room. `None` if it never has.
    pub fn turn(&self, cost: u64, now: u64) -> Option<u64> {
        if self.debt(now) == 0 && cost <= self.room(now) {
            return Some(now);
        }
        let from = self.last_turn().unwrap_or(now);
        (cost <= self.rule().limit).then(|| first(from, |time| self.free(time) >= cost as i64))
    }

    /// When the units in a `LEAKY` queue have left.
    pub fn queue_ends(&self, now: u64) -> u64 {
        let is_queue = self.rule().kind == Kind::Leaky;
        first(now, |time| !is_queue || self.queue.level(&[], time) == 0)
    }

    fn is_changed_queue(&self) -> bool {
        self.rule().kind == Kind::Leaky && self.older_charges > 0
    }

    /// Whether a `LEAKY` queue has turns that its level no longer shows, since its numbers changed.
    pub fn is_late(&self, now: u64) -> bool {
        self.rule().kind == Kind::Leaky && self.queue.level(&[], now) != self.seen.level(&[], now)
    }

    /// When the whole limit is available. `None` if that is unclear: for a queue with hidden
    /// units, or for a prepaid limit.
    pub fn resets(&self, now: u64) -> Option<u64> {
        let whole = self.turn(self.rule().limit, now).expect("a limit fits in itself");
        (self.rule().limit > 0 && !(self.is_late(now) && self.is_hiding()))
            .then(|| whole.max(self.queue_ends(now)))
    }

    pub fn window(&self, time: u64) -> Range<u64> {
        let running = self.seen.running(&self.tickets, time).filter(|_| !self.is_empty_at(time));
        running.unwrap_or_else(|| super::calendar::window(self.rule(), time))
    }

    fn is_empty_at(&self, time: u64) -> bool {
        self.last_turn().is_none_or(|turn| turn <= time)
            && self.seen.level(&self.tickets, time) == 0
            && self.all.level(&self.tickets, time) == 0
            && self.queue.level(&[], time) == 0
    }

    /// When nothing is left to remember, or `now` if that is so already.
    pub fn lapses(&self, now: u64) -> u64 {
        let empty = first(self.last_turn().unwrap_or(0).max(now), |time| self.is_empty_at(time));
        self.warnings.iter().map(|(span, _)| span.end).fold(empty, u64::max)
    }

    /// Charges now, or books a later turn. No units at all renew a `RENEW` window.
    pub fn charge(&mut self, units: u64, turn: u64, now: u64) -> Judged<()> {
        let ticket = Ticket { turn, units, anchor: self.rule().anchor };
        if turn == now {
            self.histories().for_each(|history| history.charge(&ticket));
        } else if self.tickets.iter().all(|other| other.turn != turn) {
            self.tickets.push(ticket);
            self.tickets.sort_by_key(|ticket| ticket.turn);
        } else {
            let same = self.tickets.iter_mut().filter(|other| other.turn == turn);
            same.for_each(|other| other.units += units);
        }
        self.charges += 1;
        self.follow_warnings(self.window(turn), now)?;
        self.check_bounds(now)
    }

    fn check_bounds(&self, now: u64) -> Judged<()> {
        let total = self.all.level(&[], now) / self.all.parts(1) + i128::from(self.booked(now));
        if total >= i128::from(2 * MOST)
            || self.seen.level(&self.tickets, now + CENTURY) > 0
            || self.last_turn() > Some(now + CENTURY)
        {
            return Err(Unfixed("the edge of the bounds on debt"));
        }
        Ok(())
    }

    /// Notes a charge at `turn`, and returns the highest mark that it sets off, or 0.
    pub fn warn(&mut self, turn: u64) -> u64 {
        let window = self.window(turn);
        let usage = self.used(window.end - 1);
        let level = |percent: u64| (self.rule().limit * percent).div_ceil(100);
        let mark = self.rule().warn.iter().rev().find(|mark| level(**mark) <= usage);
        let Some((percent, level)) = mark.map(|mark| (*mark, level(*mark))) else { return 0 };
        if self.warnings.iter().any(|(span, warned)| *span == window && *warned >= level) {
            return 0;
        }
        self.warnings.push((window, level));
        percent
    }

    /// Keeps the warnings in step with the window that a charge has landed in.
    fn follow_warnings(&mut self, window: Range<u64>, now: u64) -> Judged<()> {
        self.warnings.retain(|(span, _)| now < span.end);
        let is_renewed = self.rule().kind == Kind::Renew;
        for (span, _) in &mut self.warnings {
            if is_renewed && span.start == window.start {
                span.end = window.end;
            }
            if *span != window && span.start < window.end && window.start < span.end {
                return Err(Unfixed("a window that overlaps one that has warned"));
            }
        }
        let windows: BTreeSet<_> = self.warnings.iter().map(|(span, _)| span.end).collect();
        if windows.len() > 3 { Err(Unfixed("warnings for many windows at once")) } else { Ok(()) }
    }

    /// Gives back `surplus` of the ticket for `turn`.
    pub fn lower_ticket(&mut self, turn: u64, surplus: u64) {
        let own = self.tickets.iter_mut().filter(|ticket| ticket.turn == turn);
        own.for_each(|ticket| ticket.units -= surplus);
        while self.tickets.last().is_some_and(|ticket| ticket.units == 0) {
            self.tickets.pop();
        }
    }

    /// Whether the numbers have changed after this charge, or at the same instant.
    pub fn has_changed_since(&self, bill: &Bill) -> bool {
        bill.number <= self.older_charges || self.old_rates.iter().any(|(_, at)| *at >= bill.date)
    }

    /// Gives back `surplus` of a charge whose turn has come.
    pub fn give_back(&mut self, bill: &Bill, surplus: u64, now: u64) -> Judged<()> {
        let rule = self.rule();
        if rule.kind.is_bucket() {
            return self.give_back_undrained(bill, surplus, now);
        }
        let was_hiding = self.is_hiding();
        if was_hiding && self.debt(now) > 0 {
            return Err(Unfixed(UNCLEAR_GIVE_BACK));
        }
        for history in self.histories() {
            let mut lots = history.lots(now);
            lots.retain(|(span, _)| span.contains(&bill.date));
            history.remove(lots, history.parts(surplus), now);
        }
        if was_hiding {
            self.seen = self.all.clone();
            self.seen.rule = rule;
            self.hide_past(self.seen.parts(rule.limit), now)?;
        }
        Ok(())
    }

    fn give_back_undrained(&mut self, bill: &Bill, surplus: u64, now: u64) -> Judged<()> {
        let Bill { date, units, .. } = *bill;
        let undrained = |history: &History, rate: u64| {
            let period = history.rule.period;
            let time = match history.running(&[], now) {
                Some(refill) => refill.start.saturating_sub(date).next_multiple_of(period),
                None => now.saturating_sub(date),
            };
            let left = history.parts(units) - i128::from(time) * i128::from(rate);
            left.clamp(0, history.parts(surplus))
        };
        let parts = undrained(&self.seen, self.rule().rate);
        let since = self.old_rates.iter().filter(|(_, replaced)| *replaced >= date);
        if since.map(|(rate, _)| undrained(&self.seen, *rate)).any(|other| other != parts)
            || undrained(&self.all, self.all.rule.rate) != parts
        {
            return Err(Unfixed("how much of a charge drained while the rate changed"));
        }
        self.take_out(parts, !self.has_changed_since(bill), now, now).map(drop)
    }

    /// Gives back the newest `units` of the entries and windows that began by `latest`.
    pub fn refund(&mut self, units: u64, latest: u64, now: u64) -> Judged<bool> {
        let latest = if self.rule().kind == Kind::Renew { now } else { latest };
        self.take_out(self.seen.parts(units), false, latest, now)
    }

    fn take_out(&mut self, parts: i128, is_in_view: bool, latest: u64, now: u64) -> Judged<bool> {
        if !is_in_view && (self.is_hiding() || self.is_changed_queue()) || self.is_late(now) {
            return Err(Unfixed(UNCLEAR_GIVE_BACK));
        }
        let mut has_changed = false;
        for history in self.histories() {
            let lots = history.lots(now).into_iter().rev();
            has_changed |=
                history.remove(lots.filter(|(span, _)| span.start <= latest).collect(), parts, now);
        }
        Ok(has_changed)
    }

    /// Takes units that credit has paid for off the window.
    pub fn pay_debt(&mut self, units: u64, now: u64) {
        for history in self.histories() {
            history.remove(history.lots(now), history.parts(units), now);
        }
    }

    /// Gives back all that is in use, hidden or not, and tells whether there was any.
    pub fn reset(&mut self, now: u64) -> Judged<bool> {
        if self.is_changed_queue() {
            return Err(Unfixed(UNCLEAR_GIVE_BACK));
        }
        let emptied =
            self.histories().map(|history| history.remove(history.lots(now), i128::MAX, now));
        Ok(emptied.filter(|had_any| *had_any).count() > 0)
    }
}
