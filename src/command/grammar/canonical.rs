//! The one way in which we write a limit or a plan. It reads back as the same, and limits that mean
//! the same have the same text.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::rc::Rc;

use arrayvec::ArrayVec;

use crate::account::{Limit, MAX_LIMITS, Penalty};
use crate::algorithm::{Calendar, Kind, Numbers, Period};

pub fn limit_text(limit: &Limit) -> &Rc<str> {
    limit.text.get_or_init(|| Written(limit).to_string().into())
}

pub fn plan_text(plan: &[Limit]) -> Cow<'_, str> {
    match plan {
        [only] => Cow::Borrowed(limit_text(only)),
        _ => {
            let texts = plan.iter().map(|limit| &**limit_text(limit));
            texts.collect::<ArrayVec<_, MAX_LIMITS>>().join(", ").into()
        }
    }
}

struct Written<'a>(&'a Limit);

impl Display for Written<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_rule(self.0, f)?;
        write_options(self.0, f)
    }
}

fn write_rule(Limit { rule, .. }: &Limit, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (Numbers { limit, rate }, length) = (rule.numbers, rule.period.length());
    match (rule.kind, rule.period) {
        (Kind::Gcra, _) if limit == rate => write!(f, "GCRA {rate} {length}"),
        (Kind::Gcra, _) => write!(f, "GCRA {rate} {length} BURST {limit}"),
        (Kind::Token, _) => write!(f, "TOKEN {limit} {rate} {length}"),
        (Kind::Leaky, _) => write!(f, "LEAKY {limit} {rate} {length}"),
        (Kind::Log, _) => write!(f, "SLIDING {limit} {length}"),
        (Kind::Counter, _) => write!(f, "SLIDING {limit} {length} COUNTER"),
        (Kind::Lease | Kind::Throttle, _) => write!(f, "LEASE {limit} {length}"),
        (Kind::Fixed, Period::Months(months, _)) => write!(f, "FIXED {limit} {months}mo"),
        (Kind::Fixed, Period::Aligned(_)) => write!(f, "FIXED {limit} {length} ALIGNED"),
        (Kind::Fixed, Period::Renewed(_)) => write!(f, "FIXED {limit} {length} RENEW"),
        (Kind::Fixed, _) => write!(f, "FIXED {limit} {length}"),
    }
}

fn write_options(limit: &Limit, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if let Some(Calendar::Every(_, zone) | Calendar::Months(_, zone)) = &limit.rule.calendar
        && !zone.is_utc()
    {
        write!(f, " TZ {zone}")?;
    }
    if let Some(anchor) = limit.rule.anchor {
        write!(f, " ANCHOR {anchor}")?;
    }
    if let Some(unit) = &limit.unit {
        write!(f, " OF {unit}")?;
    }
    f.write_str(if limit.credit { " CREDIT" } else { "" })?;
    f.write_str(if limit.marks.is_empty() { "" } else { " WARN" })?;
    limit.marks.iter().try_for_each(|percent| write!(f, " {percent}%"))?;
    if let Some(Penalty { length, longest }) = limit.penalty {
        write!(f, " BAN {length}")?;
        longest.map_or(Ok(()), |longest| write!(f, " ESCALATE {longest}"))?;
    }
    f.write_str(if limit.shadow { " SHADOW" } else { "" })
}

/// A stored meter's period, as near to a rule's words as it can be. A key keeps no zone's name.
pub fn placement(period: Period) -> String {
    match period {
        Period::Every(length) => length.to_string(),
        Period::Aligned(length) => format!("{length} ALIGNED"),
        Period::Renewed(length) => format!("{length} RENEW"),
        Period::Local(length, _) => format!("{length} TZ"),
        Period::Months(months, None) => format!("{months}mo"),
        Period::Months(months, Some(_)) => format!("{months}mo TZ"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::grammar::plan;
    use crate::command::zones::Zones;

    #[test]
    fn every_spelling_of_a_plan_has_one_text_which_reads_back() {
        let zones = Zones::default();
        let canonical = |text: &str| plan_text(&plan(text.as_bytes(), &zones).unwrap()).to_string();
        for (typed, expected) in [
            ("gcra 10 60 burst 10", "GCRA 10 1m"),
            ("GCRA 10/s SHADOW BURST 20", "GCRA 10 1s BURST 20 SHADOW"),
            ("GCRA 0 1s BURST 5", "GCRA 0 1s"),
            ("100/minute,5 per 90 seconds log", "SLIDING 100 1m, SLIDING 5 90s"),
            ("1e6/year of tokens", "FIXED 1000000 12mo OF tokens"),
            ("FIXED 5 1d TZ UTC", "FIXED 5 1d ALIGNED"),
            ("FIXED 5 month aligned", "FIXED 5 1mo"),
            ("FIXED 5 7d tz europe/paris", "FIXED 5 1w TZ Europe/Paris"),
            (
                "FIXED 5 quarter ANCHOR 2026-01-31 TZ +08:00",
                "FIXED 5 3mo TZ +08:00 ANCHOR 2026-01-31",
            ),
            ("FIXED 5 7d ANCHOR 2027-01-10", "FIXED 5 1w ALIGNED ANCHOR 2027-01-10"),
            (
                "FIXED 5 8h TZ UTC ANCHOR 1800000000",
                "FIXED 5 8h ALIGNED ANCHOR 2027-01-15T08:00:00Z",
            ),
            (
                "FIXED 5 14d ANCHOR 2027-01-10 TZ asia/tokyo",
                "FIXED 5 2w TZ Asia/Tokyo ANCHOR 2027-01-10",
            ),
            ("FIXED 5 1h RENEW ESCALATE 24h BAN 60", "FIXED 5 1h RENEW BAN 1m ESCALATE 1d"),
            ("SLIDING 5 1h COUNTER , lease 3 600", "SLIDING 5 1h COUNTER, LEASE 3 10m"),
            (
                "1000/month warn 95 % 80.0% credit of usd",
                "FIXED 1000 1mo OF usd CREDIT WARN 80% 95%",
            ),
            ("TOKEN 20 5/15s", "TOKEN 20 5 15s"),
            ("LEAKY 20 5 1", "LEAKY 20 5 1s"),
        ] {
            assert_eq!(canonical(typed), expected);
            assert_eq!(canonical(expected), expected);
        }
    }
}
