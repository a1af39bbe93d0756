//! Calls that follow up earlier ones: `SETTLE`, `CANCEL`, `EXTEND` and `REFUND`.

use super::account::{Account, Bill, Receipt};
use super::line::{Line, Outcome, Verdict, is_shut};
use super::meter::Meter;
use super::take::DEFAULT_KEEP;
use super::{ANY, Judged, NoAnswer::Unfixed, is_closed, suits};
use crate::call::{Kind, Mode, Part, Request, Rule, Unit};

/// Each key is dealt with on its own.
pub fn follow_up(
    account: &mut Account,
    request: &Request,
    part: &Part,
    rules: &[Rule],
    now: u64,
) -> Judged<Outcome> {
    let lines = rules.iter().map(|rule| Line::new(*rule, 0, account, now));
    let mut lines = lines.collect::<Judged<Vec<_>>>()?;

    let receipt = account.receipt(request.id);
    let mut refuse_all = |status| {
        lines.iter_mut().for_each(|line| (line.verdict, line.is_enforced) = (Verdict::Never, true));
        status
    };
    let status = match (request.mode, request.id.zip(receipt)) {
        (Mode::Refund(age), _) => {
            refund(account, request, part, &mut lines, age.unwrap_or(0), now)?
        }
        (_, None) => refuse_all("unknown-id"),
        (Mode::Extend, Some((_, receipt))) if receipt.is_settled => refuse_all("settled"),
        (Mode::Extend, Some((_, receipt))) => {
            extend(account, &receipt, request.keep, &mut lines, now)
        }
        (_, Some((id, receipt))) => {
            let total = |unit| match request.mode {
                Mode::Cancel => Some(0),
                _ => part.cost.stated(unit),
            };
            for line in lines.iter_mut().filter(|line| !line.is_lease()) {
                let billed = receipt
                    .bills
                    .get(&line.rule.shape())
                    .filter(|bill| !bill.was_refused)
                    .map(|bill| bill.cost);
                line.cost = total(line.rule.unit).or(billed).unwrap_or(0);
            }
            if !receipt.is_settled {
                settle(account, (id, &receipt), &mut lines, total, now)?;
                if request.mode == Mode::Cancel {
                    free_other_tickets(account, &receipt, rules, now)?;
                }
            }
            "settled"
        }
    };
    Ok(Outcome { key: part.key, lines, status, granted: ANY })
}

fn refund(
    account: &mut Account,
    request: &Request,
    part: &Part,
    lines: &mut [Line],
    age: u64,
    now: u64,
) -> Judged<&'static str> {
    for line in lines.iter_mut() {
        line.cost = if line.is_lease() { 0 } else { part.cost.of(line.rule.unit) };
        if line.is_closed(account, now) {
            line.verdict = Verdict::Never;
        } else if account.is_banned(now) {
            line.verdict = Verdict::RefusedUntil(account.ban.ends);
        }
    }
    let is_open = !is_shut(lines);

    for line in lines.iter_mut().filter(|line| {
        is_open && line.cost > 0 && line.verdict.turn().is_some() && suits(line.rule, request)
    }) {
        if line.meter.refund(line.cost, now - age, now)? {
            account.store(&line.meter);
        }
    }
    Ok(match lines.iter().any(|line| line.shown(now).turn().is_none()) {
        true if !lines.iter().any(|line| line.shown(now) == Verdict::Never) => "banned",
        true => "limited",
        false if lines.iter().all(|line| line.verdict.turn().is_some()) => "allowed",
        false => "shadowed",
    })
}

fn extend(
    account: &mut Account,
    &Receipt { id, turn, .. }: &Receipt,
    keep: Option<u64>,
    lines: &mut [Line],
    now: u64,
) -> &'static str {
    account
        .receipts_of(id)
        .for_each(|receipt| receipt.keep_until(now + keep.unwrap_or(DEFAULT_KEEP)));
    if let Some(lease) = lines.iter_mut().find(|line| line.is_lease()) {
        lease.cost = 1;
        lease.verdict = match lease.room_at(1, account, now) {
            _ if account.leases.contains_key(&id) => Verdict::Go(now),
            Some(free) if free == now => Verdict::Go(now),
            free => free.map_or(Verdict::Never, Verdict::RefusedUntil),
        };
        if lease.verdict != Verdict::Go(now) {
            return "limited";
        }
        account.lease(id, turn.max(now) + lease.rule.period);
    }
    "extended"
}

fn settle(
    account: &mut Account,
    (id, receipt): (u64, &Receipt),
    lines: &mut [Line],
    total: impl Fn(Unit) -> Option<u64>,
    now: u64,
) -> Judged<()> {
    account.leases.remove(&id);
    account.receipts_of(id).for_each(|receipt| receipt.is_settled = true);
    // Credit follows the receipt, whether or not the plan still names the meter that drew it.
    let mut paid_units = Vec::new();
    for ((_, _, unit, _), bill) in receipt.bills.iter().filter(|(_, bill)| bill.used_credit) {
        let surplus = total(*unit).map_or(0, |total| bill.cost.saturating_sub(total));
        if paid_units.contains(unit) && total(*unit).is_some_and(|total| total > 0) {
            return Err(Unfixed("settling an id whose credit paid for two meters"));
        }
        paid_units.push(*unit);
        account.credit.give_back(|draw| (draw.id, draw.unit) == (Some(id), *unit), surplus, now);
    }
    let has_meter = |line: &&mut Line| !line.is_lease();
    for line in lines.iter_mut().filter(has_meter) {
        let bill = match receipt.bills.get(&line.rule.shape()) {
            Some(bill) if bill.was_refused => continue,
            Some(bill) => bill,
            None => &Bill::default(),
        };
        // A limit of 0 has no numbers to count by, so the meter keeps those that it has.
        if is_closed(&line.rule) && !(bill.units..=bill.cost).contains(&line.cost) {
            let live =
                account.meters.get(&line.rule.shape()).filter(|meter| now < meter.lapses(now));
            line.meter = match live {
                Some(meter) => {
                    meter.under(Rule { anchor: line.rule.anchor, ..meter.rule().bare() }, now)?
                }
                None if line.cost < bill.units => continue,
                None => return Err(Unfixed("an overrun under a limit of 0")),
            };
        }
        if line.cost > bill.cost {
            // On a meter that is new to the id, what its credit has paid stays paid.
            let is_new = line.rule.credit && !receipt.bills.contains_key(&line.rule.shape());
            let paid =
                if is_new { account.credit.drawn(Some(id), line.rule.unit) } else { bill.cost };
            line.pay(account, line.cost.saturating_sub(paid), true, (Some(id), now), now)?;
        } else if line.cost < bill.units {
            give_back(&mut line.meter, bill, bill.units - line.cost, now)?;
            account.store(&line.meter);
        }
    }
    Ok(())
}

fn give_back(meter: &mut Meter, bill: &Bill, surplus: u64, now: u64) -> Judged<()> {
    match meter.rule().kind {
        Kind::Leaky if meter.has_changed_since(bill) => {
            Err(Unfixed("a give-back to a queue under new numbers"))
        }
        Kind::Leaky if meter.queue_ends(now) < bill.queue_ends => {
            Err(Unfixed("a give-back to a queue that a refund has shortened"))
        }
        // Later turns were worked out behind these units.
        Kind::Leaky if bill.number != meter.charges && bill.queue_ends != meter.queue_ends(now) => {
            Ok(())
        }
        kind if kind == Kind::Leaky || bill.date <= now => meter.give_back(bill, surplus, now),
        _ => {
            meter.lower_ticket(bill.date, surplus);
            Ok(())
        }
    }
}

/// A cancellation frees the tickets on the meters that its plan doesn't name.
fn free_other_tickets(
    account: &mut Account,
    receipt: &Receipt,
    named: &[Rule],
    now: u64,
) -> Judged<()> {
    for (shape, bill) in &receipt.bills {
        let is_named = |rule: &Rule| rule.shape() == *shape;
        if now < bill.turn && bill.units > 0 && !named.iter().any(is_named) {
            let mut meter = account.meter(account.meters[shape].rule(), now)?;
            give_back(&mut meter, bill, bill.units, now)?;
            account.store(&meter);
        }
    }
    Ok(())
}
