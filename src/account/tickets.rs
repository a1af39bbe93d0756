//! The turns that are still to come on one meter. Each is charged to the meter when it comes.
//!
//! ```text
//! | code | [the meter's fields, as they will be at the last turn] | series |
//! ```
//!
//! A new turn is worked out on that second copy of the meter, so booking doesn't replay the queue. A
//! log needs no copy, since its tickets are just its next entries.
//!
//! A cancelled ticket stays as one of no units while turns stand behind it. It still opens the
//! window, or starts the refill, that those turns were worked out on.

use std::ops::Range;

use crate::algorithm::{Kind, Period, Usage};
use crate::error::Result;
use crate::stored::{Draft, Entry, Fields, Series, ensure_intact};
use crate::units::{Instant, Span};

/// Past this many, the earliest are charged ahead of their turns.
pub const MAX_TICKETS: usize = 8_000;

#[derive(Clone)]
pub struct Tickets<'a> {
    list: Series<'a>,
    period: Span,
    /// The meter's usage at the last turn.
    ahead: Option<Usage<'a>>,
}

impl<'a> Tickets<'a> {
    pub fn none(past: &Usage<'a>, period: Period) -> Self {
        let ahead = (!matches!(past, Usage::Log(_))).then(|| past.clone());
        Self {
            list: Series::new(Span::HOUR, past.numbers().limit, true),
            period: period.length(),
            ahead,
        }
    }

    pub fn read(kind: Kind, period: Period, fields: &mut Fields<'a>) -> Result<Self> {
        let ahead = (kind != Kind::Log).then(|| Usage::read(kind, period, fields)).transpose()?;
        let list = Series::read(fields, true)?;
        ensure_intact((1..=MAX_TICKETS).contains(&list.len()) && kind != Kind::Leaky)?;
        Ok(Self { list, period: period.length(), ahead })
    }

    pub fn write(&self, draft: &mut Draft) -> Result<()> {
        self.ahead.as_ref().map_or(Ok(()), |ahead| ahead.write(draft))?;
        self.list.write(MAX_TICKETS, draft)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn units(&self) -> u64 {
        self.list.units()
    }

    pub fn first_turn(&self) -> Instant {
        self.list.time(0)
    }

    pub fn last_turn(&self) -> Option<Instant> {
        self.list.newest()
    }

    pub fn ahead(&self) -> Option<&Usage<'a>> {
        self.ahead.as_ref()
    }

    pub fn units_in(&self, window: &Range<Instant>) -> u64 {
        let first = self.list.first_from(0, window.start);
        self.list.sum(first..self.list.first_from(first, window.end))
    }

    /// The first instant, from the last turn on, at which at most so many `units` are in use.
    pub fn down_to(&self, past: &Usage, units: u64) -> Option<Instant> {
        let room = match past {
            Usage::Log(log) => log.down_to_with(&self.list, units),
            _ => self.ahead.as_ref().and_then(|ahead| ahead.down_to(units)),
        };
        room.max(self.last_turn())
    }

    pub fn lapses_at(&self, past: &Usage) -> Option<Instant> {
        self.ahead.as_ref().map_or_else(|| self.down_to(past, 0), |ahead| ahead.lapses_at())
    }

    /// Books `units` for `turn`, where they open `window` if none is open. A turn before the last
    /// must be followed by [`Self::project`].
    pub fn book(
        &mut self,
        turn: Instant,
        units: u64,
        window: Option<Range<Instant>>,
    ) -> Result<()> {
        let offsets = window.map(|window| [turn.since(window.start), window.end.since(turn)]);
        let ticket = Entry {
            at: turn,
            units,
            extra: offsets.map_or([0; 2], |spans| spans.map(Span::micros)),
        };
        if let Some(ahead) = self.ahead.as_mut().filter(|_| self.list.newest() <= Some(turn)) {
            charge(ahead, ticket, self.period)?;
        }
        self.list.add(ticket);
        Ok(())
    }

    /// Takes `units` off the ticket for `turn`, and says whether there is one. It must be followed by
    /// [`Self::project`].
    pub fn lower(&mut self, turn: Instant, units: u64) -> bool {
        let index = self.list.first_from(0, turn);
        let is_there = index < self.len() && self.list.time(index) == turn;
        if is_there {
            self.list.remove(units.min(self.list.entry(index).units), index + 1);
        }
        is_there
    }

    /// Moves the tickets whose turns have come `by` then into `past`, and returns how many.
    pub fn charge_due(&mut self, past: &mut Usage, by: Instant) -> usize {
        let due = self.list.first_from(0, by + Span::MICROSECOND);
        self.replay(past, 0..due);
        self.list.drop_before(due);
        due
    }

    fn replay(&self, usage: &mut Usage, mut tickets: Range<usize>) {
        while !tickets.is_empty() {
            tickets.start = self.replay_run(usage, tickets.clone());
        }
    }

    /// Charges the first of these tickets, and with it those that simply add to it, as the rest of its
    /// window do. Returns the next.
    fn replay_run(&self, usage: &mut Usage, tickets: Range<usize>) -> usize {
        // A turn that stands is kept, even if new numbers make its debt too deep to count in full.
        let first = self.list.entry(tickets.start);
        _ = charge(usage, first, self.period);
        let rest = tickets.start + 1;
        let end = usage
            .adds_up_until()
            .map_or(rest, |until| self.list.first_from(rest, until))
            .min(tickets.end);
        if end > rest {
            _ = charge(usage, Entry { units: self.list.sum(rest..end), ..first }, self.period);
        }
        end
    }

    /// Works out the usage at the last turn again, after a change to `past` or to the tickets.
    ///
    /// `before` is how both stood, and the instant of the change. At a later turn that finds the meter
    /// empty either way, the change has been forgotten, and the rest need not be replayed.
    pub fn project(&mut self, past: &Usage<'a>, mut before: Option<(Usage, Tickets, Instant)>) {
        if self.ahead.is_none() {
            return;
        }
        let is_empty_at = |usage: &mut Usage, turn| {
            usage.advance(turn);
            usage.lapses_at().is_none()
        };
        let (mut ahead, mut next, mut old_next) = (past.clone(), 0, 0);
        while next < self.len() {
            let turn = self.list.time(next);
            if let Some((old_usage, old, changed_at)) = &mut before
                && turn > *changed_at
                && is_empty_at(&mut ahead, turn)
            {
                let earlier = old_next..old.list.first_from(old_next, turn);
                old_next = earlier.end;
                old.replay(old_usage, earlier);
                if is_empty_at(old_usage, turn) {
                    return;
                }
            }
            next = self.replay_run(&mut ahead, next..self.len());
        }
        ahead.advance(self.last_turn().unwrap_or(Instant::EPOCH));
        self.ahead = Some(ahead);
    }
}

/// A ticket with no window of its own opens one that starts at its turn.
fn charge(usage: &mut Usage, Entry { at, units, extra }: Entry, period: Span) -> Result<Instant> {
    usage.advance(at);
    usage.take(units, &|start| match extra
        .map(|micros| Span::from_micros(micros).min(period.times(2)))
    {
        [_, Span::ZERO] => start..start + period,
        [before, after] => at - before..at + after,
    })
}
