//! How a call's cost is shared between a window and the credit, and how a surplus goes back.

use super::grants::Unit;
use super::receipts::{Draw, Draws, Found};
use super::{Account, Limit};

/// What the credit covers of one limit's cost. The rest is the window's.
#[derive(Clone, Copy, Default)]
pub struct Cover {
    /// What the call's id has drawn before, for another meter of this unit.
    pub earlier: u64,
    pub drawn: u64,
    /// The window's debt that is paid as well.
    pub debt: u64,
    /// Whether the window's present room and the credit are enough for all of it.
    pub is_enough: bool,
}

impl Cover {
    pub fn credited(&self) -> u64 {
        self.earlier + self.drawn
    }
}

impl Account<'_> {
    /// The credit that `limit` may draw on.
    pub fn credit(&self, limit: &Limit) -> u64 {
        let grants = self.grants().filter(|_| limit.credit);
        grants.map_or(0, |grants| grants.credit(Unit::of(limit.shape().unit)))
    }

    /// What could be taken now under `limit`, from its `meter` and its credit.
    pub fn remaining(&self, limit: &Limit, meter: usize) -> u64 {
        let meter = &self.meters[meter];
        meter.room()
            + if limit.credit { self.credit(limit).saturating_sub(meter.debt()) } else { 0 }
    }

    /// Shares `cost` out under a `CREDIT` limit, for an id with these `prior` receipts. Unless the
    /// charge `is_forced`, credit is drawn only if it is enough.
    pub fn cover(
        &self,
        limit: &Limit,
        meter: usize,
        cost: u64,
        prior: &[Found],
        is_forced: bool,
    ) -> Cover {
        let (unit, meter, credit) =
            (Unit::of(limit.shape().unit), &self.meters[meter], self.credit(limit));
        let draws = self.draws(prior).filter(|(_, _, of)| *of == unit);
        let earlier = draws.fold(0, |sum, (_, draw, _)| cost.min(sum + draw.units));
        let lacking = (cost - earlier).saturating_sub(meter.room());
        let is_enough = credit >= lacking + meter.debt() && (lacking > 0 || cost == earlier);
        let drawn = if is_enough || is_forced { lacking.min(credit) } else { 0 };
        let debt = if drawn > 0 { meter.debt().min(credit - drawn) } else { 0 };
        Cover { earlier, drawn, debt, is_enough }
    }

    /// Draws what `cover` says, towards a `cost`, and returns what a receipt must record of that. The
    /// debt that it pays is no part of the call's charge.
    pub fn draw(&mut self, limit: &Limit, meter: usize, cost: u64, cover: Cover) -> Draws {
        if cover.drawn == 0 {
            return Draws::new();
        }
        let (unit, grants) = (Unit::of(limit.shape().unit), self.grants_mut());
        let draws = grants.draw(unit, cover.drawn, cost);
        if cover.debt > 0 {
            grants.draw(unit, cover.debt, cost);
            self.meters[meter].refund(cover.debt, None);
        }
        draws
    }

    /// Gives the grants back the surplus of one id's `receipts`, last drawn first. `total` says what
    /// the work really cost in a unit, if that is known.
    pub fn return_credit(&mut self, receipts: &mut [Found], total: impl Fn(Unit) -> Option<u64>) {
        let mut draws: Vec<_> = self.draws(receipts).collect();
        let terms = |draw: &Draw| self.grants().and_then(|grants| grants.terms_of(draw.grant));
        draws.sort_by_cached_key(|(_, draw, _)| (terms(draw).map(|(_, lapse)| lapse), draw.grant));
        while let Some(&(_, _, unit)) = draws.last() {
            let of_unit: Vec<_> = draws.extract_if(.., |(_, _, of)| *of == unit).collect();
            let cost = of_unit.iter().map(|(_, draw, _)| draw.cost).max().unwrap_or(0);
            let mut surplus = cost.saturating_sub(total(unit).unwrap_or(cost));
            for (index, draw, _) in of_unit.into_iter().rev() {
                let units = surplus.min(draw.units);
                if units > 0 {
                    self.grants_mut().give_back(draw.grant, units);
                    receipts[index].1.draw = Some(Draw { units: draw.units - units, ..draw });
                    surplus -= units;
                }
            }
        }
    }

    /// The draws of these `receipts` whose grants are remembered, each with its index and its unit.
    fn draws(&self, receipts: &[Found]) -> impl Iterator<Item = (usize, Draw, Unit)> {
        receipts.iter().enumerate().filter_map(|(index, (_, receipt))| {
            let draw = receipt.draw?;
            let (unit, _) = self.grants().and_then(|grants| grants.terms_of(draw.grant))?;
            Some((index, draw, unit))
        })
    }

    /// Gives the grants back all that these draws took.
    pub(super) fn return_all(&mut self, draws: impl Iterator<Item = Draw>) {
        for draw in draws.filter(|draw| draw.units > 0) {
            self.grants_mut().give_back(draw.grant, draw.units);
        }
    }
}
