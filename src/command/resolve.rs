//! Reads a plan's argument: a name, limits, or a name and the plan to use if it means nothing else.

use std::cell::RefCell;
use std::rc::Rc;

use super::grammar::{self, Family, MAX_PLAN_BYTES};
use super::{Module, Policies};
use crate::account::Plan;
use crate::engine::{Charge, Cost, Plans};
use crate::error::{Error, Quoted, Result};
use crate::words;

/// What a plan's argument means on this node. A key's assignment may yet give its name another meaning.
pub struct Resolved {
    pub name: Option<Box<[u8]>>,
    /// The index of the policy of that name, or else of the one named after it, as in `api: pro`.
    policy: Option<usize>,
    /// That policy, or else the limits written out.
    pub plan: Option<Plan>,
}

impl Resolved {
    pub fn charge<'a, A>(&'a self, key: &'a A, cost: Cost<'a>) -> Charge<'a, A> {
        let mut charge = Charge::new(key, self.plan.as_deref().unwrap_or_default(), cost);
        (charge.name, charge.policy) = (self.name.as_deref(), self.policy);
        charge
    }

    /// If the plan looks like the first word of a rule that was not quoted, that is the real cause of
    /// an `error` in the words after it.
    pub fn blame(&self, error: Error, module: &Module) -> Error {
        match (self.name.as_deref(), &self.plan) {
            (Some(name @ [first, ..]), None)
                if first.is_ascii_digit() || Family::named(name).is_some() =>
            {
                module.unknown(name)
            }
            _ => error,
        }
    }
}

/// The texts that calls have given lately, so that an application's plan is parsed only once.
#[derive(Default)]
pub struct KnownPlans(RefCell<foldhash::HashMap<Box<[u8]>, Rc<Resolved>>>);

impl KnownPlans {
    /// Room for every policy and as many plans written out. When it is full, it starts again.
    const MOST: usize = 2_048;
    const LONGEST: usize = 256;

    pub fn forget(&self) {
        self.0.take();
    }

    fn get(&self, text: &[u8]) -> Option<Rc<Resolved>> {
        (text.len() <= Self::LONGEST).then(|| self.0.borrow().get(text).cloned())?
    }

    fn add(&self, text: &[u8], resolved: &Rc<Resolved>) {
        if self.0.borrow().len() == Self::MOST {
            self.forget();
        }
        if text.len() <= Self::LONGEST {
            self.0.borrow_mut().insert(text.into(), Rc::clone(resolved));
        }
    }
}

pub fn resolve(text: &[u8], module: &Module) -> Result<Rc<Resolved>> {
    let known = &module.known_plans;
    known.get(text).map_or_else(|| read(text, module).inspect(|read| known.add(text, read)), Ok)
}

#[cold]
fn read(text: &[u8], module: &Module) -> Result<Rc<Resolved>> {
    let policies = module.policies();
    let (name, default) = split(text);
    // Without the space, `api:search` looks like one name, which is an error.
    let may_name_tier = |default: &&[u8]| name.is_some() && default.starts_with(b" ");
    let (tier, limits) = default.filter(may_name_tier).map_or((None, default), split);
    let plan = limits.map(|limits| grammar::plan(limits, &module.zones)).transpose();
    let plan = plan.map_err(|error| explain(text, &policies, error))?;
    let tier_policy = tier.and_then(|tier| policies.find(tier));
    if let (Some(tier), None, None) = (tier, tier_policy, &plan) {
        return Err(module.unknown(tier));
    }
    let policy = name.and_then(|name| policies.find(name)).or(tier_policy);
    let plan = policy.map(|index| policies.plan(index)).or(plan);
    Ok(Rc::new(Resolved { name: name.map(Box::from), policy, plan }))
}

/// The name and the limits in `text`. Before a colon of the limits, as in `TZ +08:00`, stands no name.
fn split(text: &[u8]) -> (Option<&[u8]>, Option<&[u8]>) {
    if text.len() > MAX_PLAN_BYTES {
        return (None, Some(text));
    }
    let colon = memchr::memchr(b':', text);
    match words::trim(&text[..colon.unwrap_or(text.len())]) {
        name if words::is_name(name) => (Some(name), colon.map(|colon| &text[colon + 1..])),
        _ => (None, Some(text)),
    }
}

/// `text` is no plan, for this `error`. It may be a mistake that has a better explanation.
#[cold]
fn explain(text: &[u8], policies: &Policies, error: Error) -> Error {
    let text = &text[..text.len().min(MAX_PLAN_BYTES)];
    let word = words::split(text).next().unwrap_or_default();
    if let Some(name) = word.strip_suffix(b":") {
        return match words::name("name", name) {
            Err(invalid) => invalid,
            Ok(_) if words::trim(text) == word => {
                error.followed_by("quote the name and its limits as one argument")
            }
            Ok(_) => error,
        };
    }
    let first = word.split(|byte| matches!(byte, b',' | b';')).next().unwrap_or(word);
    if policies.find(first).is_none() || Family::named(first).is_some() || split(text).0.is_some() {
        return error;
    }
    let cure = "define another policy, or write the plan out";
    Error::new(format_args!(
        "the policy {} takes no options and no further limits; {cure}",
        Quoted(first)
    ))
}

impl Plans for Module {
    fn assigned(&self, text: &[u8]) -> Option<Plan> {
        let plan = resolve(text, self).ok().and_then(|resolved| resolved.plan.clone());
        if plan.is_none() {
            self.stats.borrow_mut().oddities.assignments_skipped += 1;
        }
        plan
    }

    fn unknown(&self, name: &[u8]) -> Error {
        match name {
            _ if Family::named(name).is_some() => {
                let cure = "quote the whole rule as one argument, as in \"GCRA 10 1s\"";
                Error::new(format_args!("{} alone is no rule; {cure}", Quoted(name)))
            }
            _ if words::is(name, "unlimited") => self
                .policies()
                .unknown(name)
                .followed_by("a rule for no limit is FIXED unlimited 1d"),
            [b'0'..=b'9', ..] => {
                self.policies().unknown(name).followed_by("a rate is one argument, as in 1000/hour")
            }
            _ => self.policies().unknown(name),
        }
    }
}
