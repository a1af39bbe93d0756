//! `RL.CHECK` and `RL.CHECK_RO`: a plan on each of several keys, all or nothing.

use std::hash::BuildHasher;

use arrayvec::ArrayVec;

use super::grammar::{self, MAX_PLAN_BYTES, Options};
use super::resolve::resolve;
use super::serve::serve;
use super::{Client, Module, wrong_arity};
use crate::error::{Error, Quoted, Result};
use crate::keyspace::MAX_KEYS;
use crate::words::{self, Words, is};

/// More words than any valid options have.
const MAX_OPTION_WORDS: usize = 16;

/// `RL.CHECK key plan cost [key plan cost ...] [options]`
pub fn check<C: Client>(
    module: &Module,
    client: &mut C,
    read_only: bool,
    args: &[C::Arg],
) -> Result<()> {
    charge_triples(module, client, read_only, args).map_err(|error| match ends_in_unquoted_options(
        args,
    ) {
        true => Error::new(
            "options of more than two words look like a key, a rule and a cost; \
             quote the options as one argument, as in \"ID r5 VERBOSE\"",
        ),
        false => error,
    })
}

/// Whether the arguments from some triple on, other than the first, read as options.
#[cold]
fn ends_in_unquoted_options(args: &[impl AsRef<[u8]>]) -> bool {
    (1..args.len() / 3).rev().take(MAX_OPTION_WORDS / 3).any(|triple| {
        let mut words = ArrayVec::new();
        split_options(&args[3 * triple..], &mut words).is_ok()
            && words.len() >= 3
            && Options::default().read_all(Words::new(&words)).is_ok()
    })
}

fn charge_triples<C: Client>(
    module: &Module,
    client: &mut C,
    read_only: bool,
    args: &[C::Arg],
) -> Result<()> {
    // The options are one or two arguments, so they are whatever does not make a triple.
    let (triples, trailing) = args.as_chunks::<3>();
    match triples.len() {
        0 => return Err(wrong_arity("key rule cost, for each limit")),
        1..=MAX_KEYS => {}
        _ => {
            return Err(Error::new(format_args!(
                "too many limits: a call takes at most {MAX_KEYS}"
            )));
        }
    }
    let place =
        |index: usize| move |error: Error| error.within(format_args!("limit {}", index + 1));

    let resolved = triples
        .iter()
        .enumerate()
        .map(|(index, [_, text, _])| resolve(text.as_ref(), module).map_err(place(index)));
    let plans = resolved.collect::<Result<ArrayVec<_, MAX_KEYS>>>()?;
    let mut charges = ArrayVec::<_, MAX_KEYS>::new();
    for (index, ([key, _, cost], plan)) in triples.iter().zip(&plans).enumerate() {
        let cost = grammar::cost("cost", cost.as_ref())
            .map_err(|error| place(index)(plan.blame(error, module)))?;
        charges.push(plan.charge(key, cost));
    }
    if let Some(index) = first_repeat(triples.iter().map(|[key, ..]| key.as_ref()), module) {
        let cure = "put its limits in one plan, as in \"GCRA 10 1s, FIXED 1000 1h\"";
        let key = Quoted(triples[index][0].as_ref());
        return Err(place(index)(Error::new(format_args!("key {key} is named twice; {cure}"))));
    }

    let (mut words, mut options) = (ArrayVec::new(), Options::default());
    split_options(trailing, &mut words)?;
    options.read_all(Words::new(&words)).map_err(|error| {
        plans[plans.len() - 1].blame(error.within("after the last key rule cost"), module)
    })?;
    if options.cost.is_some() || read_only && options.op.is_some() {
        return Err(wrong_arity(match read_only {
            true => "key rule cost, for each limit, and no mode",
            false => "key rule cost, for each limit, and no COST",
        }));
    }
    options.peek |= read_only;
    serve(module, client, &mut charges, &options, true)
}

/// The words of `RL.CHECK`'s options. An id that has an argument to itself may be any bytes.
fn split_options<'a>(
    args: &'a [impl AsRef<[u8]>],
    words: &mut ArrayVec<&'a [u8], MAX_OPTION_WORDS>,
) -> Result<()> {
    for arg in args.iter().map(AsRef::as_ref) {
        if matches!(words[..], [last] if ["ID", "SETTLE", "CANCEL", "EXTEND"].iter().any(|word| is(last, word)))
        {
            words.push(arg);
        } else if arg.len() > MAX_PLAN_BYTES {
            return Err(Error::invalid(
                "options",
                arg,
                format_args!("at most {MAX_PLAN_BYTES} bytes"),
            ));
        } else {
            words.extend(words::split(arg).take(words.remaining_capacity()));
        }
    }
    Ok(())
}

/// The index of the first name that an earlier one repeats.
///
/// Comparing every pair of long names would read each many times, so those are hashed, once.
fn first_repeat<'a>(names: impl Iterator<Item = &'a [u8]>, module: &Module) -> Option<usize> {
    const SHORT_BYTES: usize = 256;

    let mut seen = ArrayVec::<_, MAX_KEYS>::new();
    for name in names {
        let entry = (if name.len() > SHORT_BYTES { module.hasher.hash_one(name) } else { 0 }, name);
        if seen.contains(&entry) {
            return Some(seen.len());
        }
        seen.push(entry);
    }
    None
}
