//! A meter: the units that a caller has used under one shape, and the turns booked on it.
//!
//! ```text
//! | code | period | [unit] | [fixed turn: 7 | 3] | [column: 1] | [renumbered: 7 | rate] | usage |
//! | [tickets] | [warnings] |
//! ```

use std::ops::Range;

use super::limit::{Limit, Shape};
use super::receipts::{Charged, MAX_COLUMNS};
use super::tickets::{MAX_TICKETS, Tickets};
use super::warning::Warnings;
use crate::algorithm::{Kind, Numbers, Period, Surplus, Terms, Usage, Verdict, too_deep};
use crate::error::Result;
use crate::stored::{Draft, Fields, Put, code, ensure_intact};
use crate::units::{Instant, MAX_IN_USE, Span};

/// The bits of a meter's code that say which fields follow.
const HAS_FIXED_TURN: u8 = 0x40;
const HAS_COLUMN: u8 = 0x80;

/// The bit of its column's byte that says that [`Renumbered`] follows.
const IS_RENUMBERED: u8 = 0x80;

/// Once so many tickets have come due, even a refusal stores them, so that the next need not.
const LONG_CATCH_UP: usize = 64;

pub struct Meter<'a> {
    pub shape: Shape<'a>,
    /// Only the past, unless a turn is fixed.
    usage: Usage<'a>,
    /// The last turn that was charged ahead of its time. The usage is as it will be then, so every
    /// call waits behind it.
    fixed_turn: Option<Instant>,
    /// Never empty.
    tickets: Option<Box<Tickets<'a>>>,
    /// The number by which receipts refer to it.
    pub(super) column: Option<u8>,
    renumbered: Option<Renumbered>,
    warnings: Warnings,
    pub(super) state: State,
    has_caught_up: bool,
}

/// How a meter differs from the stored one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    AsStored,
    /// Brought up to the time of the call.
    Opened,
    /// Also given new numbers, which a refusal stores.
    Unsaved,
    Changed,
}

/// The last change of numbers on a meter that receipts refer to. How much of a charge from before
/// it still counts can't be worked out from the new numbers alone.
#[derive(Clone, Copy)]
struct Renumbered {
    /// No earlier charge is dated after this.
    at: Instant,
    /// Of all the earlier numbers.
    fastest: u64,
}

impl<'a> Meter<'a> {
    pub(super) fn new(shape: Shape<'a>, usage: Usage<'a>, state: State) -> Self {
        Self {
            shape,
            usage,
            fixed_turn: None,
            tickets: None,
            column: None,
            renumbered: None,
            warnings: Warnings::default(),
            state,
            has_caught_up: false,
        }
    }

    pub(super) fn empty(shape: Shape<'a>, numbers: Numbers) -> Self {
        Self::new(shape, Usage::new(shape.kind, shape.period, numbers), State::AsStored)
    }

    /// Reads what follows the shape.
    #[inline(always)]
    pub(super) fn read(code: u8, shape: Shape<'a>, fields: &mut Fields<'a>) -> Result<Self> {
        let (mut fixed_turn, mut column, mut renumbered) = (None, None, None);
        if code & HAS_FIXED_TURN != 0 {
            // Release 0.2 counted its bookings here, and noted `LEAKY`'s, which its level covers.
            let (turn, _) = (fields.instant()?, fields.number()?);
            fixed_turn = (shape.kind != Kind::Leaky).then_some(turn);
        }
        if code & HAS_COLUMN != 0 {
            let byte = fields.byte()?;
            column = Some(byte & !IS_RENUMBERED);
            ensure_intact(column < Some(MAX_COLUMNS))?;
            if byte & IS_RENUMBERED != 0 {
                renumbered = Some(Renumbered { at: fields.instant()?, fastest: fields.units()? });
            }
        }
        let (mut usage, mut tickets) = (Usage::read(shape.kind, shape.period, fields)?, None);
        match fields.skip(code::TICKETS) {
            true => tickets = Some(Box::new(Tickets::read(shape.kind, shape.period, fields)?)),
            false => usage.end_if_empty(),
        }
        fixed_turn.inspect(|turn| usage.advance(*turn));
        let warnings = Warnings::read(fields)?;
        Ok(Self {
            shape,
            usage,
            fixed_turn,
            tickets,
            column,
            renumbered,
            warnings,
            state: State::AsStored,
            has_caught_up: false,
        })
    }

    pub(super) fn write(&self, draft: &mut Draft) -> Result<()> {
        let flags =
            self.fixed_turn.map_or(0, |_| HAS_FIXED_TURN) | self.column.map_or(0, |_| HAS_COLUMN);
        let head = &mut draft.head;
        self.shape.write(flags, head);
        if let Some(turn) = self.fixed_turn {
            head.instant(turn).number(3);
        }
        match (self.column, self.renumbered) {
            (None, _) => {}
            (Some(column), None) => head.push(column),
            (Some(column), Some(Renumbered { at, fastest })) => {
                head.byte(column | IS_RENUMBERED).instant(at).number(fastest);
            }
        }
        self.usage.write(draft)?;
        if let Some(tickets) = &self.tickets {
            draft.head.push(code::TICKETS);
            tickets.write(draft)?;
        }
        self.warnings.write(&mut draft.head);
        Ok(())
    }

    /// Brings the meter to a call's `numbers` and time. `receipts_written` is when the key's receipts
    /// last were, if it has any.
    pub(super) fn open(
        &mut self,
        numbers: Numbers,
        now: Instant,
        receipts_written: Option<Instant>,
    ) {
        self.state = self.state.max(State::Opened);
        if numbers == self.numbers() {
            return self.advance(now);
        }
        // New numbers apply from the last write, so slower ones would bring lapsed units back.
        match self.is_live(now) {
            true => self.state = self.state.max(State::Unsaved),
            false => self.advance(now),
        }
        let earlier = self.renumbered.unwrap_or(Renumbered { at: Instant::EPOCH, fastest: 0 });
        self.renumbered =
            receipts_written.filter(|_| self.column.is_some()).map(|written| Renumbered {
                at: written.max(self.fixed_turn.unwrap_or(written)).max(earlier.at),
                fastest: self.numbers().rate.max(earlier.fastest),
            });
        self.usage.set_numbers(numbers);
        self.advance(now);
        if let Some(tickets) = &mut self.tickets {
            tickets.project(&self.usage, None);
        }
    }

    /// Charges the tickets that are due, and drops the units that have lapsed.
    pub fn advance(&mut self, now: Instant) {
        self.fixed_turn.take_if(|turn| *turn <= now);
        self.warnings.advance(now);
        if let Some(tickets) = &mut self.tickets {
            self.has_caught_up |= tickets.charge_due(&mut self.usage, now) >= LONG_CATCH_UP;
            self.tickets.take_if(|tickets| tickets.len() == 0);
        }
        self.usage.advance(now);
    }

    pub fn numbers(&self) -> Numbers {
        self.usage.numbers()
    }

    pub fn used(&self) -> u64 {
        self.usage.used()
    }

    pub fn booked(&self) -> u64 {
        self.tickets.as_deref().map_or(0, Tickets::units)
    }

    /// Of its tickets.
    pub(super) fn first_turn(&self) -> Option<Instant> {
        self.tickets.as_deref().map(Tickets::first_turn)
    }

    pub fn last_turn(&self) -> Option<Instant> {
        self.tickets.as_deref().and_then(Tickets::last_turn).or(self.fixed_turn)
    }

    /// The units in use past the limit.
    pub fn debt(&self) -> u64 {
        self.used().saturating_sub(self.numbers().limit)
    }

    /// Whole units that could be taken now.
    pub fn room(&self) -> u64 {
        match self.fixed_turn {
            Some(_) => 0,
            None => self.numbers().limit.saturating_sub(self.used() + self.booked()),
        }
    }

    /// The first instant, behind every booked turn, at which at most so many `units` are in use.
    fn down_to(&self, units: u64) -> Option<Instant> {
        match &self.tickets {
            Some(tickets) => tickets.down_to(&self.usage, units),
            None => self.usage.down_to(units).max(self.fixed_turn),
        }
    }

    /// When there is room for `cost`, which is at most the limit. `None` if there is now.
    pub fn room_at(&self, cost: u64) -> Option<Instant> {
        // A call that takes nothing can do the booked turns no harm.
        let wanted = if cost > 0 { self.booked() + cost } else { 0 };
        let limit = self.numbers().limit;
        match self.fixed_turn {
            None if self.used() + wanted <= limit => None,
            _ => self.down_to(limit - cost),
        }
    }

    pub fn reset_at(&self) -> Option<Instant> {
        self.down_to(0)
    }

    pub fn lapses_at(&self) -> Option<Instant> {
        let lapse = match &self.tickets {
            Some(tickets) => tickets.lapses_at(&self.usage),
            None => self.usage.lapses_at().max(self.fixed_turn),
        };
        lapse.max(self.warnings.lapses_at())
    }

    pub fn is_live(&self, now: Instant) -> bool {
        self.lapses_at() > Some(now)
    }

    pub fn window(&self) -> Option<Range<Instant>> {
        self.usage.window()
    }

    /// The answer to a call for `cost` that will wait for up to `max_wait`.
    pub fn admit(&self, cost: u64, max_wait: Option<Span>, now: Instant) -> Verdict {
        if cost > self.numbers().limit {
            return Verdict::Never;
        }
        Verdict::of(self.room_at(cost), self.usage.queue_end(), max_wait, now)
    }

    /// Charges so many `units` now or at a `turn`, whether or not they fit, and returns their date.
    pub fn charge(&mut self, units: u64, turn: Option<Instant>, terms: Terms) -> Result<Instant> {
        self.state = State::Changed;
        // `LEAKY` holds its turns in its level, and a `RENEW` window has no future to book in.
        let books =
            self.shape.kind != Kind::Leaky && !matches!(self.shape.period, Period::Renewed(_));
        match turn.filter(|_| books) {
            Some(turn) => self.book(units, turn, terms).map(|()| turn),
            None => {
                self.change(Instant::EPOCH, |meter| meter.usage.take(units, &|at| terms.window(at)))
            }
        }
    }

    fn book(&mut self, units: u64, turn: Instant, terms: Terms) -> Result<()> {
        if self.used() + self.booked() + units > MAX_IN_USE {
            return Err(too_deep());
        }
        // The call that finds the ticket due may know nothing of this one's zone and anchor.
        let window = (!matches!(self.shape.period, Period::Every(_))).then(|| terms.window(turn));
        let tickets = self
            .tickets
            .get_or_insert_with(|| Tickets::none(&self.usage, self.shape.period).into());
        let before = (tickets.last_turn() > Some(turn))
            .then(|| (self.usage.clone(), (**tickets).clone(), turn));
        tickets.book(turn, units, window)?;
        if before.is_some() {
            tickets.project(&self.usage, before);
        }
        if tickets.len() > MAX_TICKETS {
            self.fixed_turn = Some(tickets.first_turn());
            tickets.charge_due(&mut self.usage, tickets.first_turn());
        }
        Ok(())
    }

    /// The mark of `limit` that a charge dated `at` has reached in its window, if that has not warned yet.
    pub fn warn(&mut self, limit: &Limit, at: Instant, terms: Terms) -> Option<u8> {
        let tickets = self.tickets.as_deref();
        let booked_in =
            |window: &Range<Instant>| tickets.map_or(0, |tickets| tickets.units_in(window));
        let last = tickets
            .and_then(Tickets::ahead)
            .and_then(|ahead| Some((ahead.window()?, ahead.used())));
        let (window, used) = match (self.window(), last) {
            (Some(present), _) if at < present.end => {
                (present.clone(), self.used() + booked_in(&present))
            }
            (_, Some(last)) if at >= last.0.start => last,
            _ => (terms.window(at), booked_in(&terms.window(at))),
        };
        self.warnings.note(limit, used, window)
    }

    pub fn refund(&mut self, units: u64, age: Option<Span>) -> bool {
        let any = self.change(Instant::EPOCH, |meter| meter.usage.refund(units, age));
        if any {
            self.state = State::Changed;
        }
        any
    }

    /// Gives back so many units of each of these charges, which are tickets if they are `booked`.
    pub fn give_back(&mut self, surpluses: &[(u64, Charged)], booked: bool) {
        self.state = State::Changed;
        let latest =
            surpluses.iter().map(|(_, charged)| charged.at).max().unwrap_or(Instant::EPOCH);
        self.change(latest, |meter| {
            for &(units, Charged { units: of, at, .. }) in surpluses {
                if booked && meter.tickets.as_mut().is_some_and(|tickets| tickets.lower(at, units))
                {
                    continue;
                }
                // Fixed turns were worked out with these units in the bucket.
                if meter.fixed_turn.is_none() || !meter.shape.kind.is_bucket() {
                    let renumbered = meter.renumbered.filter(|change| at <= change.at);
                    let fastest_since = renumbered.map(|change| change.fastest);
                    meter.usage.give_back(Surplus { units, of, at, fastest_since });
                }
            }
        });
    }

    /// Changes the usage, or tickets no later than `at`, and keeps the two in step.
    fn change<T>(&mut self, at: Instant, change: impl FnOnce(&mut Self) -> T) -> T {
        let before =
            self.tickets.as_deref().map(|tickets| (self.usage.clone(), tickets.clone(), at));
        let result = change(self);
        self.tickets.take_if(|tickets| tickets.len() == 0);
        match &mut self.tickets {
            Some(tickets) => tickets.project(&self.usage, before),
            None => self.usage.end_if_empty(),
        }
        result
    }

    /// Forgets all its units and turns.
    pub(super) fn clear(&mut self) {
        *self = Self {
            column: self.column,
            state: State::Changed,
            ..Self::empty(self.shape, self.numbers())
        };
    }

    /// Goes back to being `stored`, apart from a column that it has gained.
    pub(super) fn revert(&mut self, stored: Self) {
        *self = Self { column: self.column, ..stored };
    }

    /// Starts the window again if it is a `RENEW` one, and says whether it is.
    pub fn renew(&mut self) -> bool {
        let (Usage::Fixed(window), Period::Renewed(_)) = (&mut self.usage, self.shape.period)
        else {
            return false;
        };
        window.tracks_mut().for_each(|track| track.renew());
        if let Some(window) = self.window() {
            self.warnings.follow(&window);
        }
        self.state = State::Changed;
        true
    }

    /// Notes a refused call. If it `waits`, new numbers are stored, so that the key lasts as
    /// long as the wait that they give.
    pub fn save(&mut self, waits: bool) {
        if self.has_caught_up || waits && self.state == State::Unsaved {
            self.state = State::Changed;
        }
    }
}
