//! The options that belong to a call and not to its limits.

use std::fmt::Display;

use crate::account::Id;
use crate::algorithm::Anchor;
use crate::engine::{Cost, Detail, Idempotency, Op};
use crate::error::{Error, Quoted, Result};
use crate::units::{MAX_COUNT, Span};
use crate::words::{self, Words, is, once};

pub const OPTIONS: &str = "COST, ID, KEEP, ANCHOR, BRIEF, VERBOSE, PEEK, FORCE, REFUND, RESERVE, BLOCK, UPTO, SETTLE, CANCEL or EXTEND";

const MAX_ID_BYTES: usize = 128;
const DEFAULT_KEEP: Span = Span::MINUTE.times(5);
const MAX_KEEP: Span = Span::DAY;

const MAX_COST_BYTES: usize = 1_024;
const MAX_NAMED_COUNTS: usize = 32;

#[derive(Clone, Default)]
pub struct Options<'a> {
    pub cost: Option<Cost<'a>>,
    /// `None` if the call names no mode.
    pub op: Option<Op>,
    pub peek: bool,
    pub anchor: Option<Anchor>,
    pub detail: Option<Detail>,
    id: Option<Id>,
    keep: Option<Span>,
}

impl<'a> Options<'a> {
    /// Reads all of `words`.
    pub fn read_all<W: AsRef<[u8]>>(&mut self, mut words: Words<'a, W>) -> Result<()> {
        while let Some(word) = words.next() {
            if !self.read(word, &mut words)? {
                return Err(unknown(word));
            }
        }
        Ok(())
    }

    /// Reads the rest of the option that `word` starts, and says whether it starts one.
    pub fn read<W: AsRef<[u8]>>(&mut self, word: &[u8], words: &mut Words<'a, W>) -> Result<bool> {
        if is(word, "COST") {
            once(&mut self.cost, cost("COST", words.expect("COST", "a whole number")?)?, word)?;
        } else if is(word, "ID") {
            self.read_id(word, words)?;
        } else if is(word, "KEEP") {
            once(&mut self.keep, keep(words)?, word)?;
        } else if is(word, "BRIEF") {
            once(&mut self.detail, Detail::Brief, word)?;
        } else if is(word, "VERBOSE") {
            once(&mut self.detail, Detail::Verbose, word)?;
        } else if is(word, "ANCHOR") {
            once(
                &mut self.anchor,
                Anchor::parse(words.expect("ANCHOR date", Anchor::ACCEPTED)?)?,
                word,
            )?;
        } else if let Some(op) = self.mode(word, words)? {
            once(&mut self.op, op, word)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn mode<W: AsRef<[u8]>>(&mut self, word: &[u8], words: &mut Words<W>) -> Result<Option<Op>> {
        Ok(Some(if is(word, "PEEK") {
            self.peek = true;
            Op::Take
        } else if is(word, "FORCE") {
            Op::Force
        } else if is(word, "REFUND") {
            let has_age = words.peek().is_some_and(words::looks_like_duration);
            Op::Refund(has_age.then(|| words.duration_with_unit("REFUND age")).transpose()?)
        } else if is(word, "RESERVE") {
            Op::Reserve(words.duration_with_unit("RESERVE duration")?)
        } else if is(word, "BLOCK") {
            Op::Block(words.duration_with_unit("BLOCK duration")?)
        } else if is(word, "UPTO") {
            Op::Upto
        } else if is(word, "SETTLE") || is(word, "CANCEL") {
            self.read_id(word, words)?;
            if is(word, "CANCEL") { Op::Cancel } else { Op::Settle }
        } else if is(word, "EXTEND") {
            self.read_id(word, words)?;
            Op::Extend
        } else {
            return Ok(None);
        }))
    }

    fn read_id<W: AsRef<[u8]>>(&mut self, word: &[u8], words: &mut Words<W>) -> Result<()> {
        let id = id(words.expect("id", "a name for this piece of work")?)?;
        once(&mut self.id, Id::of(id), word)
            .map_err(|error| error.followed_by("give one of ID, SETTLE, CANCEL and EXTEND"))
    }

    /// Moves the cost out. An empty one stays, so that [`Self::idempotency`] can refuse `CANCEL` with `COST`.
    pub fn take_cost(&mut self) -> Cost<'a> {
        self.cost.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The call's id and its `KEEP`, once the options have been seen to go together.
    pub fn idempotency(&self) -> Result<Option<Idempotency>> {
        match (self.id, self.keep, self.op) {
            (None, None, _) => Ok(None),
            (None, Some(_), _) | (_, Some(_), Some(Op::Settle | Op::Cancel)) => {
                Err(Error::new("KEEP needs an ID, whose receipt it keeps"))
            }
            (_, _, Some(Op::Cancel)) if self.cost.is_some() => {
                Err(Error::new("CANCEL takes no COST; to give the true cost, use SETTLE"))
            }
            (_, _, Some(Op::Extend)) if self.cost.is_some() => {
                Err(Error::new("EXTEND takes no COST; to give the true cost, use SETTLE"))
            }
            (Some(id), keep, _) => Ok(Some(Idempotency { id, keep: keep.unwrap_or(DEFAULT_KEEP) })),
        }
    }
}

#[cold]
fn unknown(word: &[u8]) -> Error {
    if ["OF", "BAN", "ESCALATE", "SHADOW", "BURST", "TZ", "CREDIT", "WARN"]
        .iter()
        .any(|option| is(word, option))
    {
        let problem = format_args!(
            "{} belongs to a limit, so it goes inside the plan's quotes",
            Quoted(word)
        );
        return Error::new(problem);
    }
    unknown_option(word, OPTIONS)
}

/// The error for a `word` that is none of the `accepted` options.
#[cold]
pub fn unknown_option(word: &[u8], accepted: impl Display) -> Error {
    match word.get(..MAX_COST_BYTES).unwrap_or(word).contains(&b'=') {
        true => {
            Error::invalid("option", word, "one COST with commas, as in COST tokens=8000,usd=5")
        }
        false => Error::invalid("option", word, accepted),
    }
}

/// The id of a piece of work, or of a grant.
pub fn id(word: &[u8]) -> Result<&[u8]> {
    match word.len() {
        1..=MAX_ID_BYTES => Ok(word),
        _ => Err(Error::invalid("id", word, format_args!("1 to {MAX_ID_BYTES} bytes"))),
    }
}

fn keep<W: AsRef<[u8]>>(words: &mut Words<W>) -> Result<Span> {
    let word = words.peek().unwrap_or_default();
    Some(words.duration("KEEP duration")?)
        .filter(|keep| *keep <= MAX_KEEP)
        .ok_or_else(|| Error::invalid("KEEP duration", word, "at most 1d"))
}

/// A count, named counts, or both: `5`, `tokens=1800,usd=900`, `2,tokens=1800`.
pub fn cost<'a>(name: &str, word: &'a [u8]) -> Result<Cost<'a>> {
    match words::digits(word) {
        Some(count @ ..=MAX_COUNT) => Ok(Cost { plain: Some(count), ..Cost::default() }),
        _ => cost_in_parts(name, word),
    }
}

fn cost_in_parts<'a>(name: &str, word: &'a [u8]) -> Result<Cost<'a>> {
    if word.len() > MAX_COST_BYTES || !word.contains(&b'=') {
        return Ok(Cost {
            plain: Some(words::count(name, word, 0..=MAX_COUNT)?),
            ..Cost::default()
        });
    }
    let mut cost = Cost::default();
    for (index, part) in word.split(|byte| *byte == b',').enumerate() {
        let count = |text| words::count(name, words::trim(text), 0..=MAX_COUNT);
        let Some(equals) = part.iter().position(|byte| *byte == b'=') else {
            if index > 0 {
                let accepted =
                    "the plain count first, and no comma inside a number, as in 2,tokens=1800";
                return Err(Error::invalid(name, word, accepted));
            }
            cost.plain = Some(count(part)?);
            continue;
        };
        let unit = words::name("unit", words::trim(&part[..equals]))?.as_bytes();
        if cost.named.len() == MAX_NAMED_COUNTS
            || cost.named.iter().any(|(earlier, _)| *earlier == unit)
        {
            return Err(Error::invalid(
                name,
                word,
                format_args!("each unit once, and at most {MAX_NAMED_COUNTS}"),
            ));
        }
        cost.named.push((unit, count(&part[equals + 1..])?));
    }
    Ok(cost)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::assert_errors;

    #[test]
    fn a_cost_is_a_count_named_counts_or_both() {
        for (text, plain, named) in [
            ("5", Some(5), &[][..]),
            ("2.0", Some(2), &[]),
            ("tokens=1800,usd=9e2", None, &[("tokens", 1_800), ("usd", 900)]),
            ("2, tokens = 1_800", Some(2), &[("tokens", 1_800)]),
        ] {
            let cost = cost("COST", text.as_bytes()).unwrap();
            assert_eq!(cost.plain, plain, "{text}");
            assert!(
                cost.named
                    .into_iter()
                    .eq(named.iter().map(|(unit, count)| (unit.as_bytes(), *count))),
                "{text}"
            );
        }
    }

    #[test]
    fn a_wrong_cost_is_told_what_to_write() {
        let many: Vec<_> = (0..=MAX_NAMED_COUNTS).map(|unit| format!("u{unit}=1")).collect();
        assert_errors(
            |text| cost("COST", text).map(drop),
            &[
                ("tokens=1,800", "no comma inside a number"),
                ("tokens=5,2", "the plain count first"),
                ("tokens=5,", "the plain count first"),
                ("tokens=5,tokens=6", "each unit once"),
                (&many.join(","), "at most 32"),
                ("=5", "invalid unit ''"),
                ("tokens=", "invalid COST ''"),
                ("tokens=-1", "invalid COST '-1'"),
                ("1,000", "invalid COST '1,000'"),
            ],
        );
    }
}
