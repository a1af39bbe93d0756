//! The grants of one key, and who has drawn on them.

use super::{Judged, NoAnswer::Error};
use crate::call::{DAY, Unit};

const REMEMBERED: u64 = 7 * DAY;

#[derive(Clone, Debug)]
pub struct Grant {
    pub id: u64,
    pub unit: Unit,
    pub amount: u64,
    pub left: u64,
    /// When it lapses, or was revoked.
    pub ends: Option<u64>,
    /// When it last ran out.
    emptied: u64,
}

/// Units of one grant that a call may still give back.
#[derive(Clone, Debug)]
pub struct Draw {
    pub id: Option<u64>,
    pub turn: u64,
    pub unit: Unit,
    grant: u64,
    units: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Credit {
    /// Oldest first, as are the draws.
    pub grants: Vec<Grant>,
    pub draws: Vec<Draw>,
}

impl Grant {
    /// `None` if it is remembered for ever.
    pub fn forgotten(&self) -> Option<u64> {
        Some(if self.left > 0 { self.ends? } else { self.emptied } + REMEMBERED)
    }

    fn is_past(&self, now: u64) -> bool {
        self.forgotten().is_some_and(|time| time <= now)
    }

    fn has_ended(&self, now: u64) -> bool {
        self.ends.is_some_and(|end| end <= now)
    }
}

impl Credit {
    pub fn catch_up(&mut self, now: u64) {
        for grant in self.grants.iter_mut().filter(|grant| grant.left > 0 && grant.has_ended(now)) {
            (grant.left, grant.emptied) = (0, grant.ends.expect("an end"));
        }
        // A surplus may yet come back to a grant that a receipt has drawn on.
        let is_owed = |grant: &Grant| self.draws.iter().any(|draw| draw.grant == grant.id);
        self.grants.retain(|grant| !grant.is_past(now) || is_owed(grant));
    }

    /// Whether a receipt has outlasted the memory of a grant to which no surplus can go back.
    pub fn is_unclear(&self, now: u64) -> bool {
        self.grants.iter().any(|grant| grant.is_past(now) && grant.has_ended(now))
    }

    pub fn held(&self, unit: Unit) -> u64 {
        self.grants.iter().filter(|grant| grant.unit == unit).map(|grant| grant.left).sum()
    }

    pub fn grant(&mut self, id: u64, unit: Unit, amount: u64, ends: Option<u64>) -> Judged<u64> {
        match self.grants.iter().find(|grant| grant.id == id) {
            _ if amount == 0 => return Err(Error),
            Some(grant) if (grant.unit, grant.amount) != (unit, amount) => return Err(Error),
            Some(_) => {}
            None => self.grants.push(Grant { id, unit, amount, left: amount, ends, emptied: 0 }),
        }
        Ok(self.held(unit))
    }

    pub fn revoke(&mut self, id: u64, now: u64) -> u64 {
        let grant = self.grants.iter_mut().find(|grant| grant.id == id && !grant.has_ended(now));
        grant.map_or(0, |grant| {
            grant.ends = Some(now);
            grant.left
        })
    }

    /// Spends `units`. They can come back only if `caller` gives the call's id and its turn.
    pub fn draw(
        &mut self,
        unit: Unit,
        mut units: u64,
        caller: Option<(Option<u64>, u64)>,
        now: u64,
    ) {
        while units > 0 {
            let live = self.grants.iter_mut().filter(|grant| grant.unit == unit && grant.left > 0);
            let grant = live.min_by_key(|grant| grant.ends.unwrap_or(u64::MAX)).expect("credit");
            let share = units.min(grant.left);
            (grant.left, grant.emptied, units) = (grant.left - share, now, units - share);
            let draw = |(id, turn)| Draw { id, turn, unit, grant: grant.id, units: share };
            self.draws.extend(caller.map(draw));
        }
    }

    pub fn drawn(&self, id: Option<u64>, unit: Unit) -> u64 {
        let own =
            self.draws.iter().filter(|draw| id.is_some() && (draw.id, draw.unit) == (id, unit));
        own.map(|draw| draw.units).sum()
    }

    /// Undoes up to `most` units of the draws that `is_own` picks, the latest first.
    pub fn give_back(&mut self, is_own: impl Fn(&Draw) -> bool, mut most: u64, now: u64) {
        for draw in self.draws.iter_mut().rev().filter(|draw| is_own(draw)) {
            let share = most.min(draw.units);
            (draw.units, most) = (draw.units - share, most - share);
            let source = self.grants.iter_mut().filter(|grant| grant.id == draw.grant);
            source.filter(|grant| !grant.has_ended(now)).for_each(|grant| grant.left += share);
        }
    }
}
