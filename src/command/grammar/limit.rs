//! One limit: an algorithm's numbers, then options in any order.

use std::cell::OnceCell;

use arrayvec::ArrayVec;

use super::options::{OPTIONS, Options, unknown_option};
use crate::account::{Limit, MAX_LEASES, MAX_MARKS, Penalty};
use crate::algorithm::{Anchor, Calendar, Kind, Period, Rule, Zone};
use crate::command::zones::Zones;
use crate::error::{Error, Result};
use crate::units::{MAX_COUNT, Span};
use crate::words::{self, Length, Rate, Words, is, once};

pub const FAMILIES: &str =
    "GCRA, FIXED, SLIDING, TOKEN, LEAKY, LEASE, or a rate such as 100/minute";

/// A limiting command, and the first word of a limit.
#[derive(Clone, Copy)]
pub enum Family {
    Gcra,
    Fixed,
    Sliding,
    Token,
    Leaky,
    Lease,
    /// No such word, but a rate at once.
    Bare,
}

impl Family {
    pub fn named(word: &[u8]) -> Option<Self> {
        const NAMES: [(&str, Family); 6] = [
            ("GCRA", Family::Gcra),
            ("FIXED", Family::Fixed),
            ("SLIDING", Family::Sliding),
            ("TOKEN", Family::Token),
            ("LEAKY", Family::Leaky),
            ("LEASE", Family::Lease),
        ];
        NAMES.iter().find(|(name, _)| is(word, name)).map(|(_, family)| *family)
    }
}

/// Reads all of `words`. A call's own options are accepted only if there is a `call` to put them in.
#[inline(always)]
pub fn limit<'a, W: AsRef<[u8]>>(
    family: Family,
    words: Words<'a, W>,
    call: Option<&mut Options<'a>>,
    zones: &Zones,
) -> Result<Limit> {
    let mut reader = Reader {
        words,
        call,
        unit: None,
        shadow: None,
        ban: None,
        escalate: None,
        credit: None,
        marks: None,
    };
    let rule = match family {
        Family::Gcra => reader.gcra(),
        Family::Token => reader.bucket(Kind::Token, "refill"),
        Family::Leaky => reader.bucket(Kind::Leaky, "count"),
        Family::Lease => reader.lease(),
        Family::Fixed | Family::Sliding | Family::Bare => {
            let rate = reader.words.rate("limit", 0..=MAX_COUNT)?;
            match (family, rate.period) {
                (Family::Fixed, _) | (Family::Bare, Length::Months(_)) => reader.fixed(rate, zones),
                _ => reader.sliding(rate),
            }
        }
    }?;
    let penalty = match (reader.ban, reader.escalate) {
        (None, None) => None,
        (Some(length), longest) if longest.is_none_or(|longest| longest >= length) => {
            Some(Penalty { length, longest })
        }
        _ => {
            return Err(Error::new(
                "ESCALATE needs a BAN that is no longer than it, as in BAN 1m ESCALATE 1d",
            ));
        }
    };
    let (shadow, credit, marks) =
        (reader.shadow.is_some(), reader.credit.is_some(), reader.marks.unwrap_or_default());
    if credit && (shadow || matches!(rule.period, Period::Renewed(_))) {
        return Err(Error::new(
            "CREDIT needs an enforced window that ends; remove SHADOW or RENEW",
        ));
    }
    if !marks.is_empty() && rule.numbers.limit == 0 {
        return Err(Error::new("WARN needs a limit above 0 to take its percentages of; remove it"));
    }
    let (unit, text) = (reader.unit.map(Box::from), OnceCell::new());
    Ok(Limit { rule, unit, shadow, penalty, credit, marks, text })
}

struct Reader<'a, 'c, W> {
    words: Words<'a, W>,
    call: Option<&'c mut Options<'a>>,
    unit: Option<&'a str>,
    shadow: Option<()>,
    ban: Option<Span>,
    escalate: Option<Span>,
    credit: Option<()>,
    marks: Option<ArrayVec<u8, MAX_MARKS>>,
}

impl<'a, W: AsRef<[u8]>> Reader<'a, '_, W> {
    /// `limit period [BURST burst]`
    #[inline(always)]
    fn gcra(&mut self) -> Result<Rule> {
        let Rate { count, period } = self.words.rate("limit", 0..=MAX_COUNT)?;
        let period = period.span()?;
        let mut burst = None;
        while let Some(word) = self.words.next() {
            if is(word, "BURST") {
                once(&mut burst, self.words.count("BURST", 1..=MAX_COUNT)?, word)?;
            } else {
                self.shared_option(word, "BURST, ")?;
            }
        }
        Rule::bucket(Kind::Gcra, burst.filter(|_| count > 0).unwrap_or(count), count, period)
    }

    /// `limit period [ALIGNED | TZ zone | RENEW] [ANCHOR date] [CREDIT] [WARN percent ...]`
    #[inline(always)]
    fn fixed(&mut self, Rate { count: limit, period }: Rate, zones: &Zones) -> Result<Rule> {
        let (mut placement, mut anchor) = (None, None);
        while let Some(word) = self.words.next() {
            if is(word, "ALIGNED") {
                once(&mut placement, Placement::Aligned, word)?;
            } else if is(word, "TZ") {
                let zone = zones.get(self.words.expect("TZ zone", Zones::ACCEPTED)?)?;
                once(&mut placement, Placement::Zone(zone), word)?;
            } else if is(word, "RENEW") {
                once(&mut placement, Placement::Renew, word)?;
            } else if is(word, "ANCHOR") && self.call.is_none() {
                once(
                    &mut anchor,
                    Anchor::parse(self.words.expect("ANCHOR date", Anchor::ACCEPTED)?)?,
                    word,
                )?;
            } else if is(word, "CREDIT") {
                once(&mut self.credit, (), word)?;
            } else if is(word, "WARN") {
                once(&mut self.marks, marks(&mut self.words)?, word)?;
            } else {
                self.shared_option(word, "ALIGNED, TZ, RENEW, CREDIT, WARN, ")?;
            }
        }
        placed(limit, period, placement, anchor)
    }

    /// `limit period [LOG | COUNTER]`
    #[inline(always)]
    fn sliding(&mut self, Rate { count: limit, period }: Rate) -> Result<Rule> {
        let period = period.span()?;
        let mut kind = None;
        while let Some(word) = self.words.next() {
            if is(word, "COUNTER") {
                once(&mut kind, Kind::Counter, word)?;
            } else if is(word, "LOG") {
                once(&mut kind, Kind::Log, word)?;
            } else if is(word, "TZ")
                || is(word, "ALIGNED")
                || is(word, "ANCHOR") && self.call.is_none()
            {
                let accepted = "a fixed window, as in FIXED 5 1d TZ Europe/Paris; this one slides";
                return Err(Error::invalid("option", word, accepted));
            } else {
                self.shared_option(word, "LOG, COUNTER, ")?;
            }
        }
        Ok(Rule::window(kind.unwrap_or(Kind::Log), limit, Period::Every(period)))
    }

    /// `capacity count period`
    #[inline(always)]
    fn bucket(&mut self, kind: Kind, count_name: &str) -> Result<Rule> {
        let capacity = self.words.limit("capacity", 0..=MAX_COUNT)?;
        let Rate { count, period } = self.words.rate(count_name, 1..=MAX_COUNT)?;
        let period = period.span()?;
        while let Some(word) = self.words.next() {
            self.shared_option(word, "")?;
        }
        Rule::bucket(kind, capacity, count, period)
    }

    /// `limit ttl`
    fn lease(&mut self) -> Result<Rule> {
        let limit = self.words.count("LEASE limit", 0..=MAX_LEASES as u64)?;
        let ttl = self.words.duration("LEASE ttl")?;
        match self.words.next() {
            None => Ok(Rule::window(Kind::Lease, limit, Period::Every(ttl))),
            Some(word) => Err(Error::invalid("option", word, "nothing after LEASE limit ttl")),
        }
    }

    /// Reads an option that every family takes. `own` lists this family's others, for the error.
    fn shared_option(&mut self, word: &'a [u8], own: &str) -> Result<()> {
        if let Some(call) = &mut self.call
            && call.read(word, &mut self.words)?
        {
            Ok(())
        } else if is(word, "OF") {
            once(
                &mut self.unit,
                words::name("unit", self.words.expect("OF unit", "a name")?)?,
                word,
            )
        } else if is(word, "BAN") {
            once(&mut self.ban, self.words.duration("BAN duration")?, word)
        } else if is(word, "ESCALATE") {
            once(&mut self.escalate, self.words.duration("ESCALATE duration")?, word)
        } else if is(word, "SHADOW") {
            once(&mut self.shadow, (), word)
        } else if is(word, "CREDIT") || is(word, "WARN") {
            Err(Error::invalid(
                "option",
                word,
                "it on a FIXED limit, as in FIXED 1000 1mo CREDIT WARN 80%",
            ))
        } else if self.call.is_some() {
            Err(unknown_option(word, format_args!("{own}OF, BAN, SHADOW, {OPTIONS}")))
        } else if is(word, "FOR") {
            Err(Error::invalid("option", word, "it after the plan's quotes"))
        } else if Family::named(word).is_some() || word.contains(&b'/') {
            Err(Error::invalid("option", word, "a comma before each further limit"))
        } else {
            Err(Error::invalid("option", word, format_args!("{own}OF, BAN or SHADOW")))
        }
    }
}

/// The percentages after `WARN`. A bare `80` or `0.8` could as well be units, so the sign is required.
fn marks<W: AsRef<[u8]>>(words: &mut Words<W>) -> Result<ArrayVec<u8, MAX_MARKS>> {
    const ACCEPTED: &str = "one to four whole percentages from 1% to 100%, as in WARN 80% 95%";

    let mut marks = ArrayVec::new();
    while marks.is_empty()
        || words.peek().and_then(<[u8]>::first).is_some_and(|first| !first.is_ascii_alphabetic())
    {
        let word = words.expect("WARN mark", ACCEPTED)?;
        let number = word
            .strip_suffix(b"%")
            .or_else(|| (words.peek()? == b"%").then(|| words.next().map(|_| word))?);
        let percent = number.and_then(|number| words::count("", words::trim(number), 1..=100).ok());
        percent
            .and_then(|percent| marks.try_push(percent as u8).ok())
            .ok_or_else(|| Error::invalid("WARN mark", word, ACCEPTED))?;
    }
    marks.sort_unstable();
    Ok(marks)
}

/// Where `FIXED` was told to put its windows.
enum Placement {
    Aligned,
    Zone(Zone),
    Renew,
}

/// Spellings that give the same windows, such as `1d ALIGNED` and `1d TZ UTC`, give one period.
fn placed(
    limit: u64,
    length: Length,
    placement: Option<Placement>,
    anchor: Option<Anchor>,
) -> Result<Rule> {
    let (period, calendar) = match (length, placement) {
        (Length::Span(length), None) if anchor.is_none() => (Period::Every(length), None),
        (Length::Span(length), None | Some(Placement::Aligned)) => (Period::Aligned(length), None),
        (Length::Span(_), Some(Placement::Renew)) if anchor.is_some() => {
            return Err(Error::new(
                "a RENEW window starts at each call; leave out RENEW or ANCHOR",
            ));
        }
        (Length::Span(length), Some(Placement::Renew)) => (Period::Renewed(length), None),
        (Length::Span(length), Some(Placement::Zone(zone))) => {
            // A window that is shorter than a change of the clocks has no place on them.
            let is_placed = matches!(length, Span::DAY | Span::WEEK)
                || anchor.is_some() && length >= Span::HOUR;
            if !is_placed {
                return Err(Error::new(
                    "TZ needs a period of 1d, 1w or a number of months; \
                     any other of at least 1h needs an ANCHOR too, inside a plan",
                ));
            }
            match zone.is_utc() {
                true => (Period::Aligned(length), None),
                false => (Period::Local(length, zone.id()), Some(Calendar::Every(length, zone))),
            }
        }
        (Length::Months(_), Some(Placement::Renew)) => {
            return Err(Error::new(
                "RENEW needs a period of fixed length, such as 30d, not a month",
            ));
        }
        (Length::Months(months), Some(Placement::Zone(zone))) if !zone.is_utc() => {
            (Period::Months(months, Some(zone.id())), Some(Calendar::Months(months, zone)))
        }
        (Length::Months(months), _) => {
            (Period::Months(months, None), Some(Calendar::Months(months, Zone::UTC)))
        }
    };
    Ok(Rule { calendar, anchor, ..Rule::window(Kind::Fixed, limit, period) })
}
