//! The answer of `why`, in plain words.

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::Answer;
use super::call::{Call, LimitVerdict};
use crate::account::{Account, Assignment, Grant, Meter};
use crate::feed::{Entry, SHOWN_KEY_BYTES};
use crate::output::Report;
use crate::words::{amount, count, date_and_time, duration, number};

const BAR_WIDTH: u64 = 20;
const SHOWN_GRANTS: usize = 10;
const AS_LAST_CHARGED: &str = "by the limits of its last charged call";

type Lines = Vec<Line<'static>>;

impl Report for Answer {
    fn lines(&self) -> Lines {
        let mut lines =
            vec![Line::from(vec![self.key.to_string().bold(), " ".into(), self.state()])];
        lines.extend(self.hint().map(Line::from));
        lines.extend(self.missed_assignment().map(|warning| warning.yellow().into()));
        let mut section = |title: String, body: Lines| {
            if !body.is_empty() {
                lines.extend([Line::default(), title.bold().into()]);
                lines.extend(body.into_iter().map(|mut line| {
                    line.spans.insert(0, "  ".into());
                    line
                }));
            }
        };
        if let Some(call) = &self.call {
            let limits = call.verdict.limits.iter().map(|each| limit(each, call.verdict.limited));
            section(verdict(call), limits.collect());
        }
        if let Some(account) = &self.account {
            section(
                "In use".into(),
                account.meters.iter().flat_map(meter).chain(jobs(account)).collect(),
            );
            section("Assigned".into(), assignments(&account.assignments));
            section(
                format!("Credit: {}", account.credit().unwrap_or("none left".into())),
                grants(account),
            );
        }
        let events = |entries: &[Entry]| entries.iter().map(|entry| self.event(entry)).collect();
        section("Latest refusals, at most one a minute".into(), events(&self.refusals));
        section("Latest changes and warnings".into(), events(&self.changes));
        lines
    }
}

impl Answer {
    fn state(&self) -> Span<'static> {
        let Some(account) = &self.account else {
            return match &self.call {
                Some(call) if call.verdict.limited => room(call),
                _ => "has no account: nothing is in use, and it is not banned.".into(),
            };
        };
        if account.ban_ms > 0 {
            let (left, end) =
                (duration(account.ban_ms), date_and_time(self.time_ms + account.ban_ms));
            let repeats = (account.bans > 1).then(|| format!(" It has had {} bans.", account.bans));
            return format!("is banned for {left}, until {end}.{}", repeats.unwrap_or_default())
                .red();
        }
        if let Some(call) = &self.call {
            return room(call);
        }
        match account.fullest() {
            _ if account.is_throttle() => "is a key of CL.THROTTLE, which keeps no count.".into(),
            Some(meter) if meter.percent() >= Some(100) => {
                let has_credit = account.live_grants().any(|grant| grant.unit == meter.unit);
                let credit = if has_credit { ", and has credit" } else { "" };
                format!("has no room in {}{credit}, {AS_LAST_CHARGED}.", meter.shape()).red()
            }
            // A key does not record how many leases its plan allows.
            _ if account.leases > 0 => {
                let leases = count(account.leases, "lease", "leases");
                format!("holds {leases}, and is refused if its plan allows no more.").yellow()
            }
            Some(_) => format!("has room in every meter, {AS_LAST_CHARGED}.").into(),
            None => "is not banned.".into(),
        }
    }

    fn hint(&self) -> Option<String> {
        match &self.account {
            None if self.key.0.len() == SHOWN_KEY_BYTES => {
                Some("Events and rankings cut a key to this length, so it may be longer.".into())
            }
            None if !self.key.0.starts_with(b"ratelimit:") => Some(format!(
                "A middleware's keys are ratelimit:NAME:KEY. To find them: rlctl list --match {}",
                self.key.quoted_search()
            )),
            Some(account)
                if self.call.is_none() && account.ban_ms == 0 && !account.is_throttle() =>
            {
                Some("For what a call would get now, give its plan: rlctl why KEY PLAN".into())
            }
            _ => None,
        }
    }

    /// An assignment does nothing for calls under another name.
    fn missed_assignment(&self) -> Option<String> {
        let assignments = &self.account.as_ref()?.assignments;
        let mut names: Vec<_> = assignments.iter().map(|each| each.name.as_str()).collect();
        names.dedup();
        let missed = self.refusals.iter().map(|entry| &entry.event).find(|event| {
            let is_by_limit = event.r#type != "shadowed" && event.rule.is_some();
            is_by_limit && event.policy.as_deref().is_none_or(|name| !names.contains(&name))
        });
        let name = missed.filter(|_| !names.is_empty())?.policy.as_ref();
        let how = name.map_or("with no plan name".into(), |name| format!("under the name {name}"));
        Some(format!(
            "It was refused {how}, but only calls under {} get what is assigned.",
            names.join(" or ")
        ))
    }

    fn event(&self, Entry { event, .. }: &Entry) -> Line<'static> {
        let age = duration(self.time_ms.saturating_sub(event.time_ms).max(1_000));
        Line::from(vec![
            format!("{age:>7} ago  ").dim(),
            Span::styled(event.r#type.clone(), event.style()),
            format!(" {}", event.details()).trim_end().to_owned().into(),
        ])
    }
}

fn room(call: &Call) -> Span<'static> {
    let under = if call.is_assigned { format!(" under {}", call.plan) } else { String::new() };
    match call.obstacle() {
        Some(LimitVerdict { rule, remaining, .. }) => {
            let room = if *remaining == 0 { "no room" } else { "too little room" };
            format!("has {room}{under} in {rule}.").red()
        }
        None if call.has_credit() => format!("has room for a call{under}, counting credit.").into(),
        None => format!("has room for a call{under}.").into(),
    }
}

fn verdict(Call { cost, verdict, .. }: &Call) -> String {
    let outcome = match (verdict.limited, verdict.wait_ms) {
        (true, wait) if verdict.status == "banned" => {
            format!("be refused by the ban, {}", until(wait))
        }
        (true, wait) => format!("be refused, {}", until(wait)),
        (false, wait @ 1..) => format!("pass, with its turn in {}", duration(wait.unsigned_abs())),
        (false, _) if verdict.status == "shadowed" => "pass, but not a shadow limit".into(),
        (false, _) => "pass".into(),
    };
    format!("A call that costs {cost} would {outcome}")
}

fn until(wait_ms: i64) -> String {
    match u64::try_from(wait_ms) {
        Ok(wait) => format!("with a wait of {}", duration(wait)),
        Err(_) => "however long it waits".into(),
    }
}

fn limit(limit: &LimitVerdict, call_refused: bool) -> Line<'static> {
    let left = amount(limit.remaining, limit.unit.as_deref());
    // A peek with no id takes no place under a lease.
    let after = if call_refused || limit.rule.starts_with("LEASE ") { "" } else { " after it" };
    let word = if limit.limited { "refuses  ".red() } else { "allows   ".green() };
    Line::from(vec![word, format!("{}: {left} left{after}", limit.rule).into()])
}

fn meter(meter: &Meter) -> Lines {
    let cells = |units: u64| match meter.limit {
        // Any use shows, and only a full meter fills the bar.
        Some(limit) if units > 0 => (units * BAR_WIDTH / limit.max(1)).clamp(1, BAR_WIDTH) as usize,
        _ => 0,
    };
    let (used, taken) = (cells(meter.used), cells(meter.used + meter.booked));
    let percent = meter.percent().map_or("?".into(), |percent| format!("{percent}%"));
    let bar = Line::from(vec![
        Span::styled("█".repeat(used) + &"▒".repeat(taken - used), meter.style()),
        "·".repeat(BAR_WIDTH as usize - taken).dim(),
        format!(" {percent:>4}  {}", meter.shape()).into(),
    ]);

    let resets = meter.reset_ms.map(|reset| format!(", resets in {}", duration(reset)));
    let usage = format!("{}{}", meter.usage(), resets.unwrap_or_default());
    let booked = (meter.booked > 0).then(|| {
        format!(
            "{} booked, the last turn in {}",
            number(meter.booked),
            duration(meter.last_turn_ms)
        )
    });
    let indent = " ".repeat(BAR_WIDTH as usize + 7);
    let notes = [usage].into_iter().chain(booked).map(|note| Line::from(format!("{indent}{note}")));
    [bar].into_iter().chain(notes).collect()
}

fn jobs(account: &Account) -> Option<Line<'static>> {
    let open = account.receipts.saturating_sub(account.settled);
    let counts = [(account.leases, "lease", "leases"), (open, "open receipt", "open receipts")];
    let held = counts.iter().filter(|(held, ..)| *held > 0);
    let parts: Vec<_> = held.map(|(held, one, many)| count(*held, one, many)).collect();
    (!parts.is_empty()).then(|| parts.join(" and ").into())
}

fn assignments(all: &[Assignment]) -> Lines {
    let mut lines = Lines::new();
    for plans in all.chunk_by(|a, b| a.name == b.name) {
        // A temporary plan follows the lasting one that it covers.
        for Assignment { name, plan, ttl_ms, .. } in plans.iter().rev() {
            let when = match u64::try_from(*ttl_ms) {
                Ok(ttl) => format!(", for another {}", duration(ttl)),
                Err(_) if plans.len() > 1 => ", after that".into(),
                Err(_) => String::new(),
            };
            lines.push(format!("{name} is {plan}{when}").into());
        }
        if let Assignment { name, anchor: Some(anchor), .. } = &plans[0] {
            lines.push(format!("{name} has months that start from {anchor}").into());
        }
    }
    lines
}

fn grants(account: &Account) -> Lines {
    let line = |grant: &Grant| {
        let lapses =
            u64::try_from(grant.ttl_ms).map(|ttl| format!(", lapses in {}", duration(ttl)));
        let (left, whole) = (number(grant.left), amount(grant.amount, grant.unit.as_deref()));
        Line::from(format!("{}: {left} of {whole} left{}", grant.id, lapses.unwrap_or_default()))
    };
    let live = account.live_grants().count();
    let mut lines: Lines = account.live_grants().take(SHOWN_GRANTS).map(line).collect();
    let more = [
        (live - lines.len(), "with credit"),
        (account.grants.len() - live, "spent, lapsed or revoked"),
    ];
    for (grants, state) in more.into_iter().filter(|(grants, _)| *grants > 0) {
        let grants = count(grants as u64, "grant", "grants");
        lines
            .push(format!("{}{grants} {state}", if lines.is_empty() { "" } else { "and " }).into());
    }
    lines
}
