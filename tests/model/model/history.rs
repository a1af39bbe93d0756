//! A list of dated charges, and what each algorithm makes of it at a given time.
//!
//! Nothing is summed up in advance: each answer reads the list from its start. Amounts are in
//! *parts*, of which a unit has as many as the period has microseconds, so that none is rounded.

use std::ops::Range;

use super::calendar::window;
use crate::call::{Anchor, Kind, Rule};

/// Units whose turn is still to come.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub turn: u64,
    pub units: u64,
    pub anchor: Anchor,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    at: u64,
    /// Negative for what was given back.
    parts: i128,
    /// The rule in force between the entry before and this one.
    rate: u64,
    anchor: Anchor,
    /// A charge opens a window or starts a refill, even if it is of no units. Nothing else does.
    is_charge: bool,
}

#[derive(Clone, Debug)]
pub struct History {
    pub rule: Rule,
    entries: Vec<Entry>,
}

impl History {
    pub fn new(rule: Rule) -> Self {
        Self { rule, entries: Vec::new() }
    }

    pub fn parts(&self, units: u64) -> i128 {
        i128::from(units) * i128::from(self.rule.period)
    }

    fn entry(&self, at: u64, parts: i128, is_charge: bool) -> Entry {
        Entry { at, parts, rate: self.rule.rate, anchor: self.rule.anchor, is_charge }
    }

    fn entry_of(&self, ticket: &Ticket) -> Entry {
        Entry { anchor: ticket.anchor, ..self.entry(ticket.turn, self.parts(ticket.units), true) }
    }

    pub fn charge(&mut self, ticket: &Ticket) {
        self.entries.push(self.entry_of(ticket));
    }

    /// Adds or removes parts without making a charge. With none, it only pins the rate until `at`.
    pub fn adjust(&mut self, at: u64, parts: i128) {
        self.entries.push(self.entry(at, parts, false));
    }

    /// The parts in use at `time`, once those of `tickets` that are due have been charged.
    pub fn level(&self, tickets: &[Ticket], time: u64) -> i128 {
        self.replay(tickets, time).0
    }

    /// The window, or the refill period, that is running at `time`.
    pub fn running(&self, tickets: &[Ticket], time: u64) -> Option<Range<u64>> {
        self.replay(tickets, time).1
    }

    fn replay(&self, tickets: &[Ticket], time: u64) -> (i128, Option<Range<u64>>) {
        let due = tickets.iter().filter(|ticket| ticket.turn <= time);
        let entries = (self.entries.iter().copied())
            .chain(due.map(|ticket| self.entry_of(ticket)))
            .chain([self.entry(time, 0, false)]);
        let Rule { kind, period, .. } = self.rule;
        let (mut level, mut running, mut last) = (0, None::<Range<u64>>, 0);
        for Entry { at, parts, rate, anchor, is_charge } in entries {
            match kind {
                Kind::Log => level += if time < at + period { parts } else { 0 },
                Kind::Counter => {
                    let weight = (at - at % period + 2 * period).saturating_sub(time).min(period);
                    level += parts / i128::from(period) * i128::from(weight);
                }
                Kind::Gcra | Kind::Leaky => {
                    level = (level - i128::from(at - last) * i128::from(rate)).max(0) + parts;
                    last = at;
                }
                _ => {
                    if let Some(over) = running.take_if(|running| running.end <= at) {
                        let refills = (at - over.start) / period;
                        level = match kind {
                            Kind::Token => (level - i128::from(refills) * self.parts(rate)).max(0),
                            _ => 0,
                        };
                        running =
                            (level > 0).then(|| window(self.rule, over.start + refills * period));
                    }
                    if is_charge {
                        let open = || window(Rule { anchor, ..self.rule }, at);
                        let running = running.get_or_insert_with(open);
                        if kind == Kind::Renew {
                            running.end = at + period;
                        }
                    }
                    level += parts;
                }
            }
        }
        (level, running)
    }

    /// What still counts at `now`, oldest first: the time that each log entry or window covers,
    /// and its parts. A bucket's units have no dates, so it has one of these for all time.
    pub fn lots(&self, now: u64) -> Vec<(Range<u64>, i128)> {
        let Rule { kind, period, .. } = self.rule;
        if !matches!(kind, Kind::Log | Kind::Counter) {
            let (level, running) = self.replay(&[], now);
            let span = if kind.is_bucket() { Some(0..u64::MAX) } else { running };
            return span.map(|span| (span, level)).into_iter().collect();
        }
        let mut lots = std::collections::BTreeMap::new();
        let length = if kind == Kind::Log { 1 } else { period };
        for entry in &self.entries {
            *lots.entry(window(self.rule, entry.at).start).or_default() += entry.parts;
        }
        let lots = lots.into_iter().map(|(start, parts)| (start..start + length, parts));
        lots.filter(|(span, _)| now < span.end - 1 + period + u64::from(kind == Kind::Counter))
            .collect()
    }

    /// Takes up to `parts` out of `lots`, in the order given, and tells whether it found any.
    pub fn remove(&mut self, lots: Vec<(Range<u64>, i128)>, mut parts: i128, now: u64) -> bool {
        let wanted = parts;
        for (span, held) in lots {
            let is_dated = matches!(self.rule.kind, Kind::Log | Kind::Counter);
            self.adjust(if is_dated { span.start } else { now }, -held.min(parts));
            parts -= held.min(parts);
        }
        parts < wanted
    }
}
