//! A plan written out: limits separated by commas or semicolons, as in `GCRA 10 1s, 1000/day`.

use arrayvec::ArrayVec;

use super::limit::{FAMILIES, Family, limit};
use crate::account::{Limit, MAX_LIMITS, Plan};
use crate::command::zones::Zones;
use crate::engine;
use crate::error::{Error, Result};
use crate::words::{self, Words, is};

pub const MAX_PLAN_BYTES: usize = 1_024;

/// More than any valid limit has.
const MAX_LIMIT_WORDS: usize = 32;

pub fn plan(text: &[u8], zones: &Zones) -> Result<Plan> {
    if text.len() > MAX_PLAN_BYTES {
        return Err(Error::invalid("plan", text, format_args!("at most {MAX_PLAN_BYTES} bytes")));
    }
    let read = limits(text, zones);
    let Some(word) = words::with_comma_between_digits(text) else {
        return read.and_then(|plan| engine::plan::check(&plan).map(|()| plan));
    };
    let cure = match read {
        Ok(_) => "put a space after a comma that separates limits",
        Err(_) => "write a rate as 60/minute, and a number as 1000 or 1.5",
    };
    Err(Error::invalid("number", word, format_args!("no comma between digits: {cure}")))
}

fn limits(text: &[u8], zones: &Zones) -> Result<Plan> {
    let mut plan = ArrayVec::<_, MAX_LIMITS>::new();
    for part in text.split(|byte| matches!(byte, b',' | b';')) {
        if plan.is_full() {
            return Err(Error::new(format_args!(
                "too many limits: a plan takes at most {MAX_LIMITS}"
            )));
        }
        let mut all = ArrayVec::<_, MAX_LIMIT_WORDS>::new();
        all.extend(words::split(part).take(MAX_LIMIT_WORDS));
        if all.is_empty() && part.len() < text.len() {
            return Err(Error::new(
                "the plan is cut short: expected a limit on each side of a comma or a semicolon",
            ));
        }
        plan.push(one_limit(&all, zones).map_err(|error| with_example(error, &all))?);
    }
    Ok(plan.as_slice().into())
}

fn one_limit(all: &[&[u8]], zones: &Zones) -> Result<Limit> {
    match all.split_first() {
        None => Err(Error::new(format_args!("missing algorithm: expected {FAMILIES}"))),
        Some((first, rest)) => match Family::named(first) {
            Some(family) => limit(family, Words::new(rest), None, zones),
            None if first.ends_with(b"%") => Err(Error::invalid(
                "limit",
                first,
                "no comma between the marks of WARN, as in WARN 80% 95%",
            )),
            None if starts_rate(first) => limit(Family::Bare, Words::new(all), None, zones),
            None => Err(Error::invalid("algorithm", first, FAMILIES)),
        },
    }
}

/// Other tools turn a limit off with an empty value, or with one such as `unlimited`, `none` or `-1`.
#[cold]
fn with_example(error: Error, all: &[&[u8]]) -> Error {
    let may_mean_no_limit = match all {
        [] => true,
        [word] => !word.contains(&b'/') && !word.ends_with(b"%"),
        [first, .., last] => is(first, "unlimited") || is(last, "unlimited"),
    };
    match may_mean_no_limit {
        true => error.followed_by("a rule for no limit is FIXED unlimited 1d"),
        false => error,
    }
}

fn starts_rate(word: &[u8]) -> bool {
    let count = word.split(|byte| *byte == b'/').next().unwrap_or(word);
    !word.first().is_some_and(u8::is_ascii_alphabetic) || is(count, "unlimited")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::grammar::plan_text;
    use crate::words::assert_errors;

    fn read(text: &[u8]) -> Result<String> {
        plan(text, &Zones::default()).map(|plan| plan_text(&plan).to_string())
    }

    #[test]
    fn a_semicolon_separates_limits_as_a_comma_does() {
        for text in ["10/hour;100/day", "10/hour ; 100/day", "10/3600;100/86400", "10/h,100/d"] {
            assert_eq!(read(text.as_bytes()).unwrap(), "SLIDING 10 1h, SLIDING 100 1d");
        }
        assert_errors(read, &["1/s;", ";1/s", "1/s,;2/m"].map(|text| (text, "cut short")));
    }

    #[test]
    fn the_advice_for_a_mistake_works() {
        for (mistakes, advice, corrected) in [
            (&["60,1", "60,1 BAN 1h", "GCRA 60,1"][..], "a rate as 60/minute", "60/minute"),
            (&["FIXED 1,000 1d", "1,000/day"], "a number as 1000", "1000/day"),
            (&["5/s, GCRA 10 1,5"], "or 1.5", "5/s, GCRA 10 1.5"),
            (&["10/60,100/3600"], "put a space after", "10/60, 100/3600"),
            (
                &["unlimited", "GCRA Unlimited", "unlimited OF tokens", "none", "-1", "~", ""],
                "FIXED unlimited 1d",
                "FIXED unlimited 1d",
            ),
        ] {
            mistakes.iter().for_each(|mistake| assert_errors(read, &[(mistake, advice)]));
            assert!(read(corrected.as_bytes()).is_ok(), "{corrected}");
        }
        assert!(!read(b"60,1").unwrap_err().text().contains("space"));
    }
}
