//! The reports of this node: `RL.TOP`, `RL.USAGE` and `RL.EVENTS`.

use super::{Client, Module, Output, wrong_arity};
use crate::error::{Error, Result};
use crate::stats::{Cursor, Details, Event, EventTypes, Filter, Glob, KEPT_EVENTS, Stats};
use crate::units::{Instant, Span};
use crate::words::{self, Words, is, once};

const DEFAULT_TOP: u64 = 10;
const MAX_TOP: u64 = 100;
const DEFAULT_EVENTS: u64 = 100;

pub fn top<C: Client>(stats: &Stats, client: &C, args: &[C::Arg]) -> Result<()> {
    let (ranking, args) = match args {
        [rest @ .., word] | [word, rest @ ..] if is(word.as_ref(), "ALLOWED") => {
            (stats.most_allowed(), rest)
        }
        _ => (stats.most_refused(), args),
    };
    let count = match args {
        [] => DEFAULT_TOP,
        [count] => words::count("count", count.as_ref(), 1..=MAX_TOP)?,
        _ => return Err(wrong_arity("[count] [ALLOWED]")),
    };
    let ranked = ranking.top(count as usize, client.now());
    client.array(ranked.len());
    for (key, calls) in ranked {
        client.array(2);
        client.bytes(key);
        client.count(calls);
    }
    Ok(())
}

pub fn usage<C: Client>(module: &Module, client: &C, args: &[C::Arg]) -> Result<()> {
    let (from, to, step, policy) = match args {
        [from, to, step] => (from, to, step, None),
        [from, to, step, option, name] if is(option.as_ref(), "POLICY") => {
            (from, to, step, Some(module.policies().get(name.as_ref())?))
        }
        [_, _, _, option, _] => return Err(Error::invalid("option", option.as_ref(), "POLICY")),
        _ => return Err(wrong_arity("from to step [POLICY name]")),
    };
    let now = client.now();
    let range = second("from", from.as_ref(), now)?..second("to", to.as_ref(), now)?;
    let step = words::duration("step", step.as_ref())?;

    let rows = module.stats().history(policy).rows(range, step, now.seconds())?;
    client.array(rows.len());
    for row in rows {
        client.array(3);
        [row.start, row.allowed, row.limited].into_iter().for_each(|value| client.count(value));
    }
    Ok(())
}

/// A time in Unix seconds. `now` is the end of the current second, so that a range up to it has
/// the latest calls, and relative times count back from there.
fn second(name: &str, word: &[u8], now: Instant) -> Result<u64> {
    let end = now.seconds() + 1;
    let second = match word.strip_prefix(b"-") {
        Some(ago) => (words::duration(name, ago).ok().and_then(Span::whole_seconds))
            .map(|ago| end.saturating_sub(ago)),
        None if is(word, "now") => Some(end),
        None => words::digits(word).filter(|second| *second <= Instant::LAST.seconds()),
    };
    second.ok_or_else(|| {
        let ago = "a fixed number of whole seconds ago, such as -15m, or -30d for a month";
        Error::invalid(name, word, format_args!("Unix seconds, now, or {ago}"))
    })
}

pub fn events<C: Client>(stats: &Stats, client: &C, args: &[C::Arg]) -> Result<()> {
    let mut words = Words::new(args);
    let cursor = Cursor::parse(words.expect("cursor", "0, $ or a cursor")?)?;
    let (mut types, mut pattern, mut count, mut verbose) = (None, None, None, None);
    while let Some(word) = words.next() {
        if is(word, "TYPE") {
            once(
                &mut types,
                EventTypes::parse(words.expect("TYPE", EventTypes::EXPECTED)?)?,
                word,
            )?;
        } else if is(word, "MATCH") {
            once(&mut pattern, Glob::new(words.expect("MATCH pattern", "a glob pattern")?)?, word)?;
        } else if is(word, "COUNT") {
            once(&mut count, words.count("COUNT", 1..=KEPT_EVENTS as u64)?, word)?;
        } else if is(word, "VERBOSE") {
            once(&mut verbose, (), word)?;
        } else {
            return Err(Error::invalid("option", word, "TYPE, MATCH, COUNT or VERBOSE"));
        }
    }

    let types = types.unwrap_or(EventTypes::ALL);
    let count = count.unwrap_or(DEFAULT_EVENTS) as usize;
    let page = stats.events().read(cursor, &Filter { types, pattern, count })?;
    client.array(2);
    client.bytes(page.next.to_string().as_bytes());
    client.array(page.events.len());
    for (id, event) in page.events {
        write_event(client, event, id, verbose.is_some());
    }
    Ok(())
}

fn write_event(out: &impl Output, event: &Event, id: Cursor, verbose: bool) {
    let unix_ms = |time: Instant| out.count(time.micros() / 1_000);
    out.map(if verbose { 13 } else { 4 });
    out.bytes(b"time_ms");
    unix_ms(event.time);
    out.named("type").bytes(event.event_type.name().as_bytes());
    out.named("key").bytes_or_null(event.key.as_deref());
    out.named("policy").bytes_or_null(event.policy.as_deref().map(str::as_bytes));
    if verbose {
        out.bytes(b"until_ms");
        event.until.map_or_else(|| out.null(), unix_ms);
        out.named("user").bytes_or_null(event.user.as_deref());
        out.named("id").bytes(id.to_string().as_bytes());
        write_details(out, event.details.as_deref().unwrap_or(&Details::default()));
    }
}

fn write_details(out: &impl Output, details: &Details) {
    let integer = |name, value: Option<i64>| match value {
        Some(value) => out.named(name).integer(value),
        None => out.named(name).null(),
    };
    out.named("rule").bytes_or_null(details.rule.as_deref().map(str::as_bytes));
    integer("cost", details.cost.map(u64::cast_signed));
    integer("wait_ms", details.wait_ms);
    integer("percent", details.percent.map(i64::from));
    out.named("grant").bytes_or_null(details.grant.as_deref());
    out.named("unit").bytes_or_null(details.unit.as_deref().map(str::as_bytes));
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Each element as text.
    impl Output for RefCell<Vec<String>> {
        fn array(&self, _: usize) {}

        fn map(&self, _: usize) {}

        fn integer(&self, value: i64) {
            self.borrow_mut().push(value.to_string());
        }

        fn bytes(&self, value: &[u8]) {
            self.borrow_mut().push(value.escape_ascii().to_string());
        }

        fn null(&self) {
            self.bytes(b"nil");
        }

        fn ok(&self) {}

        fn error(&self, _: &Error) {}
    }

    #[test]
    fn each_detail_follows_its_name() {
        let details = Details {
            rule: Some("5/s".into()),
            cost: Some(7),
            wait_ms: Some(-1),
            percent: Some(80),
            grant: Some(b"order-81"[..].into()),
            unit: Some("tokens".into()),
        };
        let out = RefCell::<Vec<String>>::default();
        write_details(&out, &details);
        let expected = "rule 5/s cost 7 wait_ms -1 percent 80 grant order-81 unit tokens";
        assert_eq!(out.into_inner().join(" "), expected);
    }
}
