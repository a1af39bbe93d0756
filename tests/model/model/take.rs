//! Calls that ask for units: each limit gives its verdict, and then all are charged or none.

use super::account::{Account, Bill, Receipt};
use super::line::{Line, Outcome, Verdict, is_shut};
use super::{Judged, Model, NoAnswer::Error, NoAnswer::Unfixed};
use crate::call::{Kind, Mode, Name, Part, Request, Rule};
use support::SECOND;

pub const DEFAULT_KEEP: u64 = 300 * SECOND;

pub fn take(model: &mut Model, request: &Request, now: u64) -> Judged<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    for part in &request.parts {
        let rules = model.rules(request, part)?;
        outcomes.push(price(model.account(part.key), request, part, &rules, now)?);
    }
    let (mut has_new_meter, mut is_early) = (false, false);
    for Outcome { key, lines, .. } in &outcomes {
        let account = &model.accounts[key];
        let bills = account.receipt(request.id).unwrap_or_default().bills;
        for line in lines.iter().filter(|line| !line.rule.shadow && !line.is_lease()) {
            has_new_meter |= !line.is_repeat && !line.is_closed(account, now);
            is_early |= bills.get(&line.rule.shape()).is_some_and(|bill| now < bill.turn);
        }
    }
    let judge = |outcome: &mut Outcome, account: &Account| {
        for line in &mut outcome.lines {
            line.is_skipped |= is_early && line.rule.shadow && !line.is_repeat;
            line.verdict = verdict(line, account, request, has_new_meter && is_early, now);
        }
        outcome.lines.iter().map(|line| line.shown(now)).max().expect("a limit")
    };
    let verdicts: Vec<_> =
        outcomes.iter_mut().map(|outcome| judge(outcome, model.account(outcome.key))).collect();
    let gravest = *verdicts.iter().max().expect("a key");

    for (outcome, own) in outcomes.iter_mut().zip(verdicts) {
        let account = model.account(outcome.key);
        let earlier = account.receipt(request.id);

        // `FORCE` skips a banned key or a limit of 0, and applies to the rest, unless it is ahead of its id's turn.
        match gravest {
            _ if request.mode == Mode::Force
                && (is_shut(&outcome.lines) || has_new_meter && is_early) => {}
            _ if request.mode == Mode::Force => {
                charge(account, request, outcome, own.turn().unwrap_or(now), now)?
            }
            Verdict::Go(turn) => charge(account, request, outcome, turn, now)?,
            _ => {
                refuse(account, request, outcome, gravest != Verdict::Never, now)?;
                judge(outcome, account);
            }
        }
        let is_settled = earlier.as_ref().is_some_and(|receipt| receipt.is_settled);
        let lines = outcome.lines.iter();
        outcome.status = match own {
            Verdict::Go(_) if lines.clone().any(|line| line.verdict.turn().is_none()) => "shadowed",
            Verdict::Go(_)
                if earlier.is_some()
                    && request.is_work()
                    && lines
                        .clone()
                        .all(|line| line.is_repeat || line.is_skipped || line.is_lease()) =>
            {
                "repeated"
            }
            Verdict::Go(_) => "allowed",
            _ if is_settled && outcome.lines.iter().all(|line| super::is_closed(&line.rule)) => {
                return Err(Unfixed("a settled id under a plan of limits of 0"));
            }
            _ if is_settled => "settled",
            _ if account.is_banned(now) => "banned",
            _ => "limited",
        };
    }
    Ok(outcomes)
}

/// With an id, a call that is work on one key is so on all, where it may be settled later.
fn is_work(request: &Request, key: Name) -> bool {
    request
        .parts
        .iter()
        .any(|part| part.cost.is_work() && (part.key == key || request.id.is_some()))
}

/// Finds each limit's meter and cost.
fn price(
    account: &Account,
    request: &Request,
    part: &Part,
    rules: &[Rule],
    now: u64,
) -> Judged<Outcome> {
    let receipt = account.receipt(request.id);
    let receipt = receipt.as_ref();
    let mut lines = Vec::new();
    for &rule in rules {
        let cost = match rule.kind {
            Kind::Lease => is_work(request, part.key).into(),
            _ => part.cost.of(rule.unit),
        };
        let mut line = Line::new(rule, cost, account, now)?;
        let bill = receipt.and_then(|receipt| receipt.bills.get(&rule.shape()));
        if let Some(bill) = bill.filter(|_| receipt.is_some_and(|receipt| !receipt.is_settled)) {
            let may_differ = request.mode == Mode::Upto && rule.unit.is_none() || rule.shadow;
            if bill.cost != cost && !may_differ {
                return Err(Error);
            }
            (line.is_repeat, line.cost) = (true, bill.cost);
        }
        if line.is_lease() {
            line.is_repeat = request.id.is_some_and(|id| account.leases.contains_key(&id));
        }
        line.is_skipped = rule.shadow && !super::suits(rule, request);
        lines.push(line);
    }
    let mut granted = part.cost.of(None);
    if request.mode == Mode::Upto {
        let counts = |line: &Line| line.rule.unit.is_none() && !line.is_lease();
        let enforced = || lines.iter().filter(|line| counts(line) && !line.rule.shadow);
        let is_open = lines.iter().all(|line| line.rule.shadow || !line.is_closed(account, now));
        granted = match enforced().find(|line| line.is_repeat) {
            Some(first) if enforced().all(|line| line.is_repeat && line.cost == first.cost) => {
                first.cost
            }
            Some(_) => return Err(Unfixed("UPTO under an id that only some of its limits know")),
            None if !is_open || granted == 0 => granted.min(1),
            None => {
                enforced().map(|line| line.remaining(account, now)).fold(granted, u64::min).max(1)
            }
        };
        let fresh = lines.iter_mut().filter(|line| counts(line) && !line.is_repeat);
        fresh.for_each(|line| line.cost = granted);
    }
    Ok(Outcome { key: part.key, lines, status: "", granted: granted as i64 })
}

/// The part of a cost that the id's credit has not paid already, on another meter.
fn unpaid(line: &Line, account: &Account, request: &Request) -> u64 {
    let paid = if line.rule.credit { account.credit.drawn(request.id, line.rule.unit) } else { 0 };
    line.cost.saturating_sub(paid)
}

/// A call `awaits_turn` if it repeats a turn that is still to come, and also names a new meter.
fn verdict(
    line: &Line,
    account: &Account,
    request: &Request,
    awaits_turn: bool,
    now: u64,
) -> Verdict {
    let receipt = account.receipt(request.id);
    let receipt = receipt.as_ref();
    let patience = match request.mode {
        Mode::Reserve(wait) => Some(wait),
        Mode::Block(_) => Some(0),
        _ => None,
    };
    let own = if line.is_closed(account, now) && !(line.is_repeat && line.rule.credit)
        || receipt.is_some_and(|receipt| receipt.is_settled)
    {
        Verdict::Never
    } else if line.is_skipped {
        Verdict::Go(now)
    } else if let Some(receipt) = receipt.filter(|_| line.is_repeat) {
        match receipt.bills.get(&line.rule.shape()).map_or(0, |bill| bill.turn).max(now) {
            turn if now < turn && awaits_turn => Verdict::RefusedUntil(turn),
            turn => Verdict::Go(turn),
        }
    } else if request.mode == Mode::Force {
        Verdict::Go(now)
    } else if let Some(room) = line.room_at(unpaid(line, account, request), account, now) {
        let soon_enough = |turn: u64| patience.map_or(now, |wait| turn.saturating_sub(wait));
        let (turn, passes) = match line.rule.kind {
            // Nobody waits for a place in memory, and a queue must have room before it gives a turn.
            Kind::Lease => (now, room),
            Kind::Leaky => {
                let turn = line.meter.queue_ends(now);
                (turn, room.max(soon_enough(turn)))
            }
            _ => (room, room.saturating_sub(patience.unwrap_or(0))),
        };
        if passes <= now { Verdict::Go(turn) } else { Verdict::RefusedUntil(passes) }
    } else {
        Verdict::Never
    };
    if account.is_banned(now) { own.max(Verdict::RefusedUntil(account.ban.ends)) } else { own }
}

fn charge(
    account: &mut Account,
    request: &Request,
    outcome: &mut Outcome,
    turn: u64,
    now: u64,
) -> Judged<()> {
    if !is_work(request, outcome.key) {
        return Ok(());
    }
    let mut receipt = Receipt { turn, ..Receipt::default() };
    let is_new = |line: &&mut Line| !line.is_repeat && !line.is_skipped && !line.is_lease();
    for line in outcome.lines.iter_mut().filter(is_new) {
        let mut bill = Bill { cost: line.cost, turn, ..Bill::default() };
        if let Verdict::Go(own) = line.verdict {
            // A queue takes its units at once, and they leave at their turn. `RENEW` books nothing.
            let charged_at = if matches!(line.rule.kind, Kind::Leaky | Kind::Renew) {
                now
            } else {
                turn.max(own)
            };
            bill.date = charged_at.max(line.meter.queue_ends(now));
            let cost = unpaid(line, account, request);
            bill.units = line.pay(account, cost, own == now, (request.id, charged_at), now)?;
            bill.used_credit = bill.units < bill.cost;
            (bill.number, bill.queue_ends) = (line.meter.charges, line.meter.queue_ends(now));
        } else if request.mode == Mode::Force || line.is_closed(account, now) {
            continue;
        } else {
            bill.was_refused = line.cost > 0;
            note_refusal(account, line, false, now)?;
        }
        receipt.bills.insert(line.rule.shape(), bill);
    }
    let Some(id) = request.id else { return Ok(()) };
    let lease = outcome.lines.iter().find(|line| line.is_lease() && line.verdict.turn().is_some());

    let earlier = account.receipt(request.id);
    let is_new =
        earlier.as_ref().is_none_or(|earlier| !earlier.is_settled && !receipt.bills.is_empty());
    if is_new && !account.is_banned(now) {
        // Adding a shadow to a plan must not make an id last longer.
        let is_shadow = receipt.bills.keys().all(|(.., shadow)| *shadow)
            && outcome.lines.iter().any(|line| !line.rule.shadow);
        let lapses = earlier.filter(|_| is_shadow).map(|earlier| earlier.lapses);
        receipt.keep_until(lapses.unwrap_or(turn + request.keep.unwrap_or(DEFAULT_KEEP)));
        account.receipts.push(Receipt { id, ..receipt });
    }
    if let Some(lease) = lease {
        account.lease(id, turn + lease.rule.period);
    }
    Ok(())
}

fn refuse(
    account: &mut Account,
    request: &Request,
    outcome: &mut Outcome,
    has_wait: bool,
    now: u64,
) -> Judged<()> {
    let mut bans = Vec::new();
    for line in outcome.lines.iter_mut().filter(|line| !line.is_lease()) {
        note_refusal(account, line, is_work(request, outcome.key) && has_wait, now)?;
        let is_at_fault =
            matches!(line.shown(now), Verdict::RefusedUntil(_)) && line.cost > 0 && !line.is_repeat;
        bans.extend(line.rule.ban.filter(|_| is_at_fault));
    }
    let holdings = |account: &Account| {
        (account.leases.len(), account.credit.grants.iter().map(|grant| grant.left).sum::<u64>())
    };
    let before = holdings(account);
    if !account.is_banned(now) {
        account.punish(&bans, now);
    }
    if holdings(account) != before
        && outcome.lines.iter().any(|line| line.is_lease() || line.rule.credit)
    {
        return Err(Unfixed(
            "whether a refusal's wait counts the leases and credit that its ban frees",
        ));
    }
    Ok(())
}

/// A limit that refuses renews its window, and a meter keeps the numbers that a wait went by.
fn note_refusal(
    account: &mut Account,
    line: &mut Line,
    keeps_numbers: bool,
    now: u64,
) -> Judged<()> {
    let is_at_fault =
        matches!(line.verdict, Verdict::RefusedUntil(_)) && line.cost > 0 && !line.is_repeat;
    if line.rule.kind == Kind::Renew && is_at_fault && !account.is_banned(now) {
        line.meter.charge(0, now, now)?;
        account.store(&line.meter);
    }
    let stored = account.meters.get(&line.rule.shape()).map(|meter| meter.rule().numbers());
    let is_new = stored.is_some_and(|old| old != line.rule.numbers());
    if keeps_numbers && is_new && !super::is_closed(&line.rule) {
        account.store(&line.meter);
    }
    Ok(())
}
