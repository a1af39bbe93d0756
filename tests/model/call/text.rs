//! Calls in the words that one would type into redis-cli.

use std::fmt::{Display, Formatter, Result};

use super::{Anchor, Call, Cost, Kind, Mode, Plan, Request, Rule, Spelling};
use support::SECOND;

/// Microseconds, written as seconds.
pub struct Span(pub u64);

impl Display for Span {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let text = format!("{}.{:06}", self.0 / SECOND, self.0 % SECOND);
        write!(f, "{}s", text.trim_end_matches('0').trim_end_matches('.'))
    }
}

fn joined(items: impl IntoIterator<Item = impl Display>, between: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(between)
}

/// A keyword and its value after a space, or nothing.
fn option(keyword: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!(" {keyword} {value}")).unwrap_or_default()
}

fn flag(keyword: &str, is_set: bool) -> String {
    if is_set { format!(" {keyword}") } else { String::new() }
}

fn anchor_text(anchor: Anchor) -> String {
    option("ANCHOR", anchor.map(|day| format!("2026-01-{day:02}")))
}

pub fn policy_text(policies: &[Plan]) -> String {
    joined(policies, "; ")
}

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (limit, rate, period) = (self.limit, self.rate, Span(self.period));
        match self.kind {
            Kind::Gcra if limit == rate || limit == 0 => write!(f, "GCRA {limit} {period}"),
            Kind::Gcra => write!(f, "GCRA {rate} {period} BURST {limit}"),
            Kind::Leaky => write!(f, "LEAKY {limit} {rate} {period}"),
            Kind::Token => write!(f, "TOKEN {limit} {rate} {period}"),
            Kind::Log => write!(f, "SLIDING {limit} {period}"),
            Kind::Counter => write!(f, "SLIDING {limit} {period} COUNTER"),
            Kind::Fixed => write!(f, "FIXED {limit} {period}"),
            Kind::Aligned => write!(f, "FIXED {limit} {period} ALIGNED"),
            Kind::Renew => write!(f, "FIXED {limit} {period} RENEW"),
            Kind::Month => write!(f, "FIXED {limit} 1mo{}", anchor_text(self.anchor)),
            Kind::Lease => write!(f, "LEASE {limit} {period}"),
        }?;
        write!(f, "{}", option("OF", self.unit))?;
        if let Some((length, longest)) = self.ban {
            write!(f, " BAN {}{}", Span(length), option("ESCALATE", longest.map(Span)))?;
        }
        write!(f, "{}{}", flag("SHADOW", self.shadow), flag("CREDIT", self.credit))?;
        write!(f, "{}", flag("WARN", !self.warn.is_empty()))?;
        self.warn.iter().try_for_each(|percent| write!(f, " {percent}%"))
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let limits = (!self.rules.is_empty()).then(|| joined(&self.rules, ", "));
        write!(f, "{}", joined(self.name.map(String::from).into_iter().chain(limits), ": "))
    }
}

impl Display for Cost {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let counts = self.0.iter().map(|(unit, count)| match unit {
            Some(unit) => format!("{unit}={count}"),
            None => count.to_string(),
        });
        write!(f, "{}", joined(counts, ","))
    }
}

impl Request {
    /// The call options but the cost.
    fn options(&self) -> String {
        let (id, keep) = (option("ID", self.id), option("KEEP", self.keep.map(Span)));
        let mode = match self.mode {
            Mode::Take => id + &keep,
            Mode::Peek if self.spelling == Spelling::CheckReadOnly => id + &keep,
            Mode::Peek | Mode::Force | Mode::Upto => format!("{id}{keep} {}", self.mode.name()),
            Mode::Refund(None) => id + " REFUND",
            Mode::Refund(Some(span)) | Mode::Reserve(span) | Mode::Block(span) => {
                format!("{id}{keep} {} {}", self.mode.name(), Span(span))
            }
            Mode::Settle | Mode::Cancel => option(self.mode.name(), self.id),
            Mode::Extend => option("EXTEND", self.id) + &keep,
        };
        mode + &anchor_text(self.anchor) + &flag("VERBOSE", self.verbose)
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if self.is_check() {
            let is_read_only = self.mode == Mode::Peek && self.spelling == Spelling::CheckReadOnly;
            write!(f, "{}", if is_read_only { "RL.CHECK_RO" } else { "RL.CHECK" })?;
            for part in &self.parts {
                write!(f, " {} \"{}\" {}", part.key, part.plan, part.cost)?;
            }
            return match self.options().trim_start() {
                "" => Ok(()),
                options => write!(f, " \"{options}\""),
            };
        }
        let part = &self.parts[0];
        match (self.spelling, part.plan.name, &part.plan.rules[..]) {
            // As arguments, a rule's anchor would be the call's.
            (Spelling::Words, None, [rule])
                if rule.kind != Kind::Lease && rule.anchor.is_none() =>
            {
                write!(f, "RL.{}", rule.to_string().replacen(' ', &format!(" {} ", part.key), 1))
            }
            _ => write!(f, "RL.TAKE {} \"{}\"", part.key, part.plan),
        }?;
        let has_cost = !part.cost.0.is_empty() && !matches!(self.mode, Mode::Cancel | Mode::Extend);
        write!(f, "{}{}", option("COST", has_cost.then_some(&part.cost)), self.options())
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let rest = match self {
            Self::Limit(request) => return request.fmt(f),
            Self::TakeMany(plan, keys) => format!("\"{plan}\" {}", keys.join(" ")),
            Self::Ban(key, length) => format!("{key} {}", Span(*length)),
            Self::Unban(key) | Self::Reset(key) => key.to_string(),
            Self::Assign { key, name, plan, anchor, length } => {
                let options = anchor_text(*anchor) + &option("FOR", length.map(Span));
                format!("{key} {name} \"{plan}\"{options}")
            }
            Self::Unassign { key, name, temporary } => {
                format!("{key} {name}{}", flag("TEMPORARY", *temporary))
            }
            Self::Grant { key, id, unit, amount, length } => {
                let amount = Cost(vec![(*unit, *amount)]);
                format!("{key} g{id} {amount}{}", option("FOR", length.map(Span)))
            }
            Self::Revoke(key, id) => format!("{key} g{id}"),
            Self::Inspect(key) => format!("{key} VERBOSE"),
            Self::Policies(plans) => format!("SET ratelimit.policies \"{}\"", policy_text(plans)),
            Self::Acquire { key, limit, ttl, holder } => {
                format!("{key} {limit} {} {holder}", Span(*ttl))
            }
            Self::Release { key, holder } => format!("{key} {holder}"),
            Self::Throttle { key, max_burst, count, seconds, quantity } => {
                format!("{key} {max_burst} {count} {seconds} {quantity}")
            }
        };
        write!(f, "{} {rest}", self.name())
    }
}
