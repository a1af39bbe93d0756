//! A caller's account: all that one key holds.
//!
//! The head of the value (see [`crate::stored`]) is a row of records, each led by a code:
//!
//! | record | how many | file |
//! |---|---|---|
//! | a meter, with its tickets | one for each shape, up to 30 that are live | [`meter`], [`tickets`] |
//! | the ban | at most one | [`ban`] |
//! | leases | at most one | [`leases`] |
//! | receipts | at most one | [`receipts`] |
//! | assignments | at most one | [`assignments`] |
//! | grants | at most one | [`grants`], [`credit`] |
//! | a state of format version 1, not yet taken up | at most one | [`legacy`] |
//!
//! For example, `RL.TAKE k "GCRA 10 1s, FIXED 100 1h" COST 3` at 2027-01-15 08:00 stores:
//!
//! ```text
//! c1 41                  the tag
//! 01 05                  a GCRA meter; its period is 1 second
//! 14                     a limit of 10, with the same rate
//! 00 80 98 28 17 65 06   its time
//! c0 8d b7 01            a level of 3,000,000 drops, which is 3 units
//! 02 07                  a FIXED meter; its period is 1 hour
//! c8 01  03              a limit of 100, and 3 units used
//! 00 80 98 28 17 65 06   the window's start
//! 00 00                  padding
//! ```
//!
//! [`records`] reads an account and drafts its next value. This file has the changes that touch
//! several of its parts.

mod assignments;
mod ban;
mod credit;
mod grants;
mod leases;
mod legacy;
mod limit;
mod meter;
mod plain;
mod receipts;
mod records;
mod tickets;
mod warning;

use std::slice;

use smallvec::SmallVec;

pub use assignments::{Assignment, Assignments};
pub use ban::Ban;
pub use credit::Cover;
pub use grants::{Grant, Grants, Unit};
pub use leases::{Leases, MAX_LEASES};
pub use legacy::Version1State;
pub use limit::{Limit, MAX_LIMITS, MAX_MARKS, Penalty, Plan, Shape};
pub use meter::Meter;
pub use plain::PlainAccount;
pub use receipts::{Charged, Draw, Draws, Found, Id, Receipt, Receipts};

use crate::algorithm::Terms;
use crate::error::{Error, Result};
use crate::stored::Fields;
use crate::units::{Instant, MAX_IN_USE, Span};
use meter::State;
use receipts::MAX_COLUMNS;

const MAX_LIVE_METERS: usize = 30;

/// Borrowing a part mutably counts as a change, so the key will be written.
pub struct Account<'a> {
    /// The time of the call.
    pub now: Instant,
    /// In the order in which the key met them. Those that have lapsed stay for as long as receipts
    /// refer to them.
    pub meters: SmallVec<[Meter<'a>; 3]>,
    /// The unsettled receipts that this call has had to drop early.
    pub receipts_dropped: u64,
    /// The stored value, which is empty if there is none, and where each stored meter starts in it.
    value: &'a [u8],
    records: SmallVec<[Fields<'a>; 3]>,
    /// The meters that are not live, but have been given room.
    promised: usize,
    ban: Option<Ban>,
    leases: Option<Leases<'a>>,
    receipts: Option<Receipts<'a>>,
    assignments: Option<Assignments<'a>>,
    grants: Option<Grants<'a>>,
    version_1: Option<Box<Version1State<'a>>>,
    /// Whether anything but a meter has changed.
    changed: bool,
}

impl<'a> Account<'a> {
    pub fn find_meter(&self, shape: Shape) -> Option<usize> {
        self.meters.iter().position(|meter| meter.shape == shape)
    }

    /// Finds or makes the meter of `limit`, brings it up to the call, and returns its index. A limit
    /// of 0 has no numbers, so its meter must exist, and keeps its own.
    pub fn open_meter(&mut self, limit: &'a Limit, terms: Terms) -> usize {
        let (shape, numbers) = (limit.shape(), limit.rule.numbers);
        let index = self.find_meter(shape).unwrap_or_else(|| {
            self.meters.push(match self.version_1.as_deref().filter(|old| old.suits(shape)) {
                Some(old) => Meter::new(shape, old.usage(terms), State::Unsaved),
                None => Meter::empty(shape, numbers),
            });
            self.meters.len() - 1
        });
        let meter = &mut self.meters[index];
        let numbers = if limit.is_closed() { meter.numbers() } else { numbers };
        meter.open(numbers, self.now, self.receipts.as_ref().map(Receipts::written));
        index
    }

    /// Whether it may lack room for one of its meters.
    pub fn is_crowded(&self) -> bool {
        self.meters.len() > MAX_LIVE_METERS
    }

    /// Sees that the meter at `index` may be charged. Only an enforced limit can displace a shadow,
    /// and nothing displaces an enforced one.
    pub fn make_room(&mut self, index: usize) -> Result<()> {
        let now = self.now;
        if !self.is_crowded() || self.meters[index].is_live(now) {
            return Ok(());
        }
        let displaces = !self.meters[index].shape.shadow;
        let live = self.meters.iter_mut().filter(|meter| meter.is_live(now));
        let (shadows, enforced): (Vec<_>, Vec<_>) = live.partition(|meter| meter.shape.shadow);
        if shadows.len() + enforced.len() + self.promised >= MAX_LIVE_METERS {
            let shadow = shadows.into_iter().next_back().filter(|_| displaces).ok_or_else(|| {
                Error::new(format_args!(
                    "a key holds at most {MAX_LIVE_METERS} live meters, one for each algorithm, period and unit; \
                     use more keys, such as one for each route"
                ))
            })?;
            shadow.clear();
        }
        self.promised += 1;
        Ok(())
    }

    pub fn ban(&self) -> Option<&Ban> {
        self.ban.as_ref()
    }

    /// The end of the ban, if the key is banned now.
    pub fn banned_until(&self) -> Option<Instant> {
        self.ban.as_ref().map(|ban| ban.until).filter(|until| *until > self.now)
    }

    /// Bans the key until at least `until`. Turns that are still to come lose their receipts and
    /// leases, so that their callers book anew and do not all go when the ban ends. Their credit goes back.
    pub fn ban_until(&mut self, until: Instant) {
        let (now, was_banned) = (self.now, self.banned_until().is_some());
        if until <= self.banned_until().unwrap_or(now) {
            return;
        }
        self.ban = Some(Ban { until, ..self.ban.unwrap_or(Ban::NONE) });
        self.changed = true;
        if !was_banned && let Some(receipts) = &mut self.receipts {
            let mut voided = receipts.void_turns_after(now);
            voided.sort_unstable_by_key(|receipt| receipt.id);
            self.free_leases(|id| voided.binary_search_by_key(&id, |receipt| receipt.id).is_ok());
            self.return_all(voided.iter().filter_map(|receipt| receipt.draw));
        }
    }

    /// Starts the ban that the limits which have just refused call for, and returns its end.
    pub fn punish(&mut self, penalties: &[Penalty]) -> Instant {
        let ban = self.ban.unwrap_or(Ban::NONE).after(penalties, self.now);
        self.ban_until(ban.until);
        self.ban = Some(ban);
        ban.until
    }

    /// Lifts the ban and forgets the count of bans. Says whether the key was banned.
    pub fn unban(&mut self) -> bool {
        let was_banned = self.banned_until().is_some();
        self.changed |= self.ban.take().is_some();
        was_banned
    }

    /// Refunds every meter's units in use, and forgets the count of bans. Says whether there were any.
    pub fn reset(&mut self) -> bool {
        let (now, mut any) = (self.now, self.version_1.take().is_some());
        for meter in self.meters.iter_mut().filter(|meter| meter.is_live(now)) {
            meter.open(meter.numbers(), now, None);
            if !meter.refund(2 * MAX_IN_USE, None) {
                continue;
            }
            any = true;
            // A surplus of those charges would now come out of later calls' units.
            if let (Some(receipts), Some(column)) = (&mut self.receipts, meter.column) {
                receipts.forgive(column, meter.first_turn());
            }
        }
        if let Some(ban) = self.ban.as_mut().filter(|ban| ban.count > 0) {
            (*ban, any) = (Ban::until(ban.until), true);
        }
        self.changed |= any;
        any
    }

    pub fn assignments(&self) -> Option<&Assignments<'a>> {
        self.assignments.as_ref()
    }

    pub fn assignments_mut(&mut self) -> &mut Assignments<'a> {
        self.changed = true;
        self.assignments.get_or_insert_default()
    }

    pub fn grants(&self) -> Option<&Grants<'a>> {
        self.grants.as_ref()
    }

    pub fn grants_mut(&mut self) -> &mut Grants<'a> {
        self.changed = true;
        self.grants.get_or_insert_with(|| Grants::none(self.now))
    }

    pub fn leases(&self) -> Option<&Leases<'a>> {
        self.leases.as_ref()
    }

    /// Gives `id` a lease from `turn` on, or renews its own, and returns when that lapses.
    pub fn lease(&mut self, id: Id, turn: Instant, ttl: Span) -> Result<Instant> {
        self.changed = true;
        self.leases.get_or_insert_with(|| Leases::none(self.now)).take(id, turn, ttl)
    }

    /// Ends the leases of the ids that `ends` picks.
    pub fn free_leases(&mut self, ends: impl Fn(Id) -> bool) {
        self.changed |= self.leases.as_mut().is_some_and(|leases| leases.free(ends));
    }

    pub fn receipts(&self) -> Option<&Receipts<'a>> {
        self.receipts.as_ref()
    }

    pub fn receipts_mut(&mut self) -> &mut Receipts<'a> {
        self.changed = true;
        self.receipts.get_or_insert_with(|| Receipts::none(self.now))
    }

    /// Adds a call's `receipt`, with its first draw. Each further one gets a receipt of its own.
    pub fn add_receipt(&mut self, mut receipt: Receipt, draws: &[Draw]) {
        draws.iter().for_each(|draw| self.grants_mut().keep(draw.grant, receipt.lapse));
        receipt.draw = draws.first().copied();
        self.changed = true;
        let receipts = self.receipts.get_or_insert_with(|| Receipts::none(self.now));
        let further = |draw: &Draw| Receipt {
            draw: Some(*draw),
            lapse: receipt.lapse,
            ..Receipt::new(receipt.id, receipt.turn, receipt.granted)
        };
        let all = match draws {
            [] | [_] => slice::from_ref(&receipt),
            [_, others @ ..] => {
                &[vec![receipt.clone()], others.iter().map(further).collect()].concat()
            }
        };
        self.receipts_dropped += receipts.add(all, self.leases.as_ref());
    }

    /// Keeps these unsettled receipts until at least then, and the grants that they drew on.
    pub fn keep_receipts(&mut self, receipts: &[Found], until: Instant) {
        for (row, receipt) in receipts {
            self.receipts_mut().keep(*row, until);
            receipt.draw.inspect(|draw| self.grants_mut().keep(draw.grant, until));
        }
    }

    /// The live receipts of `id`, oldest first.
    pub fn receipts_of(&self, id: Id) -> Vec<Found> {
        self.receipts().map_or_else(Vec::new, |receipts| receipts.find(id, receipts.time()))
    }

    /// The receipt that has charged the meter at `index`, and what it records of that.
    pub fn charge_in<'r>(
        &self,
        receipts: &'r [Found],
        index: usize,
    ) -> Option<(&'r Receipt, Option<Charged>)> {
        let column = self.meters[index].column?;
        receipts.iter().find_map(|(_, receipt)| Some((receipt, receipt.charge(column)?)))
    }

    /// The column in which receipts record the charges of the meter at `index`. If all are taken, it
    /// gets that of a lapsed meter.
    pub fn column(&mut self, index: usize) -> u8 {
        if let Some(column) = self.meters[index].column {
            return column;
        }
        let taken: u64 = self
            .meters
            .iter()
            .filter_map(|meter| meter.column)
            .fold(0, |all, column| all | 1 << column);
        let mut column = taken.trailing_ones() as u8;
        if column == MAX_COLUMNS {
            let unused = self
                .meters
                .iter_mut()
                .filter(|meter| meter.state == State::AsStored && meter.column.is_some());
            let oldest = unused.min_by_key(|meter| meter.lapses_at());
            column = oldest
                .and_then(|meter| meter.column.take())
                .expect("a plan has fewer limits than that");
        }
        self.meters[index].column = Some(column);
        self.receipts_mut().clear_column(column);
        column
    }

    /// Gives back all the tickets of these receipts, on every meter but the `done` ones.
    pub fn cancel_tickets<'r>(
        &mut self,
        receipts: impl Iterator<Item = &'r Receipt> + Clone,
        done: &[usize],
    ) {
        for (_, meter) in
            self.meters.iter_mut().enumerate().filter(|(index, _)| !done.contains(index))
        {
            let charges = receipts.clone().filter_map(|receipt| receipt.charge(meter.column?)?);
            let mut surpluses: Vec<_> =
                charges.map(|charged| (charged.units - charged.off_meter, charged)).collect();
            surpluses.retain(|(units, _)| *units > 0);
            // `LEAKY` gives back only its newest turn.
            surpluses.sort_unstable_by_key(|(_, charged)| std::cmp::Reverse(charged.at));
            if !surpluses.is_empty() {
                meter.give_back(&surpluses, true);
            }
        }
    }

    /// Cancels the turns of held clients that left before them. No call has opened a meter since, so
    /// their tickets are still there, even if the turns have now passed.
    pub fn cancel_departed(&mut self, ids: &[Id]) {
        let Some(receipts) = self.receipts.as_mut() else { return };
        let mut found: Vec<_> =
            ids.iter().flat_map(|id| receipts.find(*id, Instant::EPOCH)).collect();
        found.retain(|(_, receipt)| !receipt.is_settled);
        found.sort_unstable_by_key(|(row, _)| *row);
        let draws: Vec<_> =
            found.iter_mut().filter_map(|(_, receipt)| receipt.draw.take()).collect();
        found.iter().for_each(|found| receipts.settle(found));
        self.return_all(draws.into_iter());
        self.cancel_tickets(found.iter().map(|(_, receipt)| receipt), &[]);
    }

    /// The state of format version 1 that the key still holds.
    pub fn version_1(&self) -> Option<&Version1State<'a>> {
        self.version_1.as_deref()
    }
}
