//! Reads an argument that is either a policy's name or a plan written out.

use super::grammar::{self, Family, MAX_PLAN_BYTES, Plan};
use super::{Module, Policies};
use crate::error::{Error, Quoted, Result};
use crate::words;

/// The plan that `text` names or spells out. A policy comes with its index.
pub fn resolve(text: &[u8], module: &Module) -> Result<(Option<usize>, Plan)> {
    let policies = module.policies();
    let index = match policies.find(text).ok_or_else(|| grammar::plan(text, &module.zones)) {
        Ok(index) => index,
        Err(Ok(plan)) => return Ok((None, plan)),
        Err(Err(error)) => resolve_loosely(text, &policies, error)?,
    };
    Ok((Some(index), policies.plan(index)))
}

/// `text` is no plan, for this `error`. It may be a policy's name with spaces around it, or a
/// mistake that has a better explanation.
#[cold]
fn resolve_loosely(text: &[u8], policies: &Policies, error: Error) -> Result<usize> {
    if text.len() > MAX_PLAN_BYTES {
        return Err(error);
    }
    let name = words::trim(text);
    let first = words::split(name).next().unwrap_or_default();
    let first = first.strip_suffix(b",").unwrap_or(first);
    if Family::named(name).is_some() && policies.find(name).is_none() {
        let cure = "quote the whole rule as one argument, as in \"GCRA 10 1s\"";
        Err(Error::new(format_args!("{} alone is no rule; {cure}", Quoted(name))))
    } else if words::name("name", name).is_ok() {
        policies.get(name).map_err(|unknown| match name.first() {
            Some(b'0'..=b'9') => unknown.followed_by("a rate is one argument, as in 1000/hour"),
            _ => unknown,
        })
    } else if policies.find(first).is_some() && Family::named(first).is_none() {
        let cure = "define another policy, or write the plan out";
        Err(Error::new(format_args!(
            "the policy {} takes no options and no further limits; {cure}",
            Quoted(first)
        )))
    } else {
        Err(error)
    }
}
