//! The replies that the model expects.

use std::cmp::Reverse;

use super::account::Account;
use super::line::{Line, Outcome, Verdict};
use super::{ANY, Model, millis};
use crate::call::{FIELDS, Kind, Mode, Request, Unit};
use support::{Reply, SECOND};

/// The gravest first: a call has the first of these that one of its keys has.
const STATUSES: [&str; 8] =
    ["unknown-id", "settled", "banned", "limited", "extended", "shadowed", "allowed", "repeated"];

pub fn integers(values: impl IntoIterator<Item = i64>) -> Vec<Reply> {
    values.into_iter().map(Reply::Integer).collect()
}

fn text(text: &str) -> Reply {
    Reply::Bytes(text.into())
}

fn unit(unit: Unit) -> Reply {
    unit.map_or(Reply::Null, text)
}

fn map(pairs: impl IntoIterator<Item = (&'static str, Reply)>) -> Reply {
    Reply::Array(pairs.into_iter().flat_map(|(name, value)| [text(name), value]).collect())
}

fn count(value: impl TryInto<i64>) -> Reply {
    Reply::Integer(value.try_into().ok().expect("a count"))
}

fn is_shadow(outcome: &Outcome) -> bool {
    outcome.lines.iter().all(|line| line.rule.shadow)
}

/// The limit whose five fields stand for its key.
pub fn deciding<'o>(outcome: &'o Outcome, account: &Account, now: u64) -> &'o Line {
    let lines = outcome.lines.iter().filter(|line| !line.rule.shadow || is_shadow(outcome));
    let gravest = lines.clone().min_by_key(|line| Reverse(line.shown(now).rounded(now)));
    if let Some(line) = gravest.filter(|line| line.shown(now) > Verdict::Go(now)) {
        return line;
    }
    let charges_any = lines.clone().any(|line| line.cost > 0);
    let calls_left = |line: &&Line| line.remaining(account, now) / line.cost.max(1);
    lines.filter(|line| line.cost > 0 || !charges_any).min_by_key(calls_left).expect("a limit")
}

pub fn to_request(model: &Model, request: &Request, outcomes: &[Outcome], now: u64) -> Reply {
    let account = |outcome: &Outcome| &model.accounts[outcome.key];
    let keys = outcomes.iter().map(|outcome| {
        let line = deciding(outcome, account(outcome), now);
        (line.shown(now).rounded(now), line.five(account(outcome), now), outcome)
    });
    let keys: Vec<_> = keys.collect();
    let (verdict, five, outcome) = *keys
        .iter()
        .min_by_key(|(verdict, five, outcome)| match verdict {
            Verdict::Go(_) => (is_shadow(outcome), Reverse(*verdict), five[2]),
            _ => (is_shadow(outcome), Reverse(*verdict), 0),
        })
        .expect("a key");
    let granted = match verdict {
        _ if outcomes.len() > 1 || outcome.granted == ANY => ANY,
        Verdict::Go(_) => outcome.granted,
        _ => 0,
    };
    if request.verbose {
        let has = |status: &&str| outcomes.iter().any(|outcome| outcome.status == *status);
        let status = STATUSES.into_iter().find(has).expect("a status");
        // The manual doesn't say whether a ban or a limit of 0 is named, when both refuse,
        // nor what a skipped shadow makes of a repeat.
        let is_unclear = outcomes.iter().any(|outcome| {
            let has = |kind: fn(&Line) -> bool| outcome.lines.iter().any(kind);
            account(outcome).is_banned(now) && has(|line| line.rule.limit == 0)
                || has(|line| line.is_skipped) && has(|line| line.is_repeat)
        });
        let limits = outcomes.iter().flat_map(|outcome| {
            outcome.lines.iter().map(|line| entry(outcome, line, account(outcome), request, now))
        });
        let rest = [
            ("granted", Reply::Integer(granted)),
            ("status", if is_unclear { Reply::Integer(ANY) } else { text(status) }),
            ("limits", Reply::Array(limits.collect())),
        ];
        return map(FIELDS.into_iter().zip(integers(five)).chain(rest));
    }
    let mut items = integers(five);

    if request.is_check() {
        items.push(Reply::Array(keys.iter().map(|key| Reply::Array(integers(key.1))).collect()));
    }
    if request.mode == Mode::Upto {
        items.push(Reply::Integer(granted));
    }
    Reply::Array(items)
}

fn entry(outcome: &Outcome, line: &Line, account: &Account, request: &Request, now: u64) -> Reply {
    // The manual doesn't say which cost a follow-up shows, or a shadow's repeat,
    // or an `UPTO` that got nothing.
    let has_cost = request.mode.takes()
        && !(line.rule.shadow && line.is_repeat)
        && (request.mode != Mode::Upto || outcome.status == "allowed");
    let head = [
        ("key", text(outcome.key)),
        ("rule", Reply::Integer(ANY)),
        ("unit", unit(line.rule.unit)),
        ("cost", if has_cost { count(line.cost) } else { Reply::Integer(ANY) }),
    ];
    let mut pairs = Vec::from(head);
    pairs.extend(FIELDS.into_iter().zip(integers(line.five(account, now))));
    pairs.push(("period_ms", count(line.period_ms(now))));
    pairs.push(("next_ms", count(line.next_ms(account, now))));
    pairs.extend(line.rule.credit.then(|| ("credit", count(line.credit(account)))));
    pairs.extend((!line.rule.warn.is_empty()).then(|| ("warned", count(line.warned))));
    map(pairs)
}

/// `RL.INSPECT VERBOSE`. The order within its lists is not judged.
pub fn to_inspect(account: &Account, now: u64) -> Reply {
    let lapses = account.lapses(now);
    if lapses == Some(now) {
        // The key may linger to the end of its last second.
        return Reply::Integer(ANY);
    }
    let left = |end: Option<u64>| Reply::Integer(end.map_or(-1, |end| millis(end, now)));
    let live = account.meters.values().filter(|meter| meter.lapses(now) > now);
    let meters: Vec<_> =
        live.map(|meter| meter.under(meter.rule(), now).expect("the same numbers")).collect();

    let enforced = meters.iter().filter(|meter| !meter.rule().shadow).map(|meter| {
        let (used, limit) = (meter.used(now), meter.rule().limit);
        (
            u128::from(used + meter.booked(now)),
            u128::from(limit),
            algorithm(meter.rule().kind),
            used,
        )
    });
    let is_nearest =
        |own: &(u128, u128, _, _)| enforced.clone().all(|other| own.0 * other.1 >= other.0 * own.1);
    let (name, used) = match enforced.clone().filter(is_nearest).collect::<Vec<_>>()[..] {
        _ if account.is_banned(now) => (Reply::Null, Reply::Null),
        [] if account.leases.is_empty() => (Reply::Null, Reply::Null),
        [] => (text("lease"), count(account.leases.len())),
        [(.., name, used)] => (text(name), count(used)),
        _ => (Reply::Integer(ANY), Reply::Integer(ANY)),
    };
    let meters = meters.iter().map(|meter| {
        let rule = meter.rule();
        let reset = meter.resets(now).map_or(ANY, |time| millis(time, now));
        map([
            ("algorithm", text(algorithm(rule.kind))),
            ("period", Reply::Integer(ANY)),
            ("unit", unit(rule.unit)),
            ("shadow", count(rule.shadow)),
            ("limit", count(rule.limit)),
            ("used", count(meter.used(now))),
            ("reset_ms", count(reset)),
            ("booked", count(meter.booked(now))),
            ("last_turn_ms", left(meter.last_turn().or(Some(now)))),
        ])
    });
    let assignments = account.names.0.iter().map(|assignment| {
        map([
            ("name", text(assignment.name)),
            ("plan", assignment.plan.name.map_or(Reply::Integer(ANY), text)),
            ("anchor", assignment.anchor.map_or(Reply::Null, |_| Reply::Integer(ANY))),
            ("ttl_ms", left(assignment.ends)),
        ])
    });
    let grants = account.credit.grants.iter().map(|grant| {
        map([
            ("id", text(&format!("g{}", grant.id))),
            ("unit", unit(grant.unit)),
            ("amount", count(grant.amount)),
            ("left", count(grant.left)),
            ("ttl_ms", left(grant.ends)),
        ])
    });
    // Credit is kept track of in receipts, and the manual doesn't say how many that takes.
    let receipts = |number: usize| {
        if account.credit.grants.is_empty() { count(number) } else { Reply::Integer(ANY) }
    };
    map([
        ("algorithm", name),
        ("used", used),
        ("ttl_ms", left(lapses.map(|time| time.next_multiple_of(SECOND)))),
        ("ban_ms", left(Some(account.ban.ends))),
        ("bans", count(account.ban.count)),
        ("leases", count(account.leases.len())),
        ("receipts", receipts(account.receipts.len())),
        ("settled", receipts(account.receipts.iter().filter(|receipt| receipt.is_settled).count())),
        ("meters", Reply::Array(meters.collect())),
        ("assignments", Reply::Array(assignments.collect())),
        ("grants", Reply::Array(grants.collect())),
    ])
}

fn algorithm(kind: Kind) -> &'static str {
    match kind {
        Kind::Gcra => "gcra",
        Kind::Leaky => "leaky",
        Kind::Token => "token",
        Kind::Log => "sliding_log",
        Kind::Counter => "sliding_counter",
        _ => "fixed",
    }
}
