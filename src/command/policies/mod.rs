//! Named plans, from text such as `free: GCRA 10 1s; pro: FIXED 5000000 1mo`.

pub mod command;
mod file;
mod text;
mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::Path;
use std::rc::Rc;

use super::grammar::{self, plan_text};
use super::zones::Zones;
use crate::account::Plan;
use crate::error::{Error, Quoted, Result};
use crate::hash::stable_hash;
use crate::words::MAX_NAME_BYTES;

const MAX_POLICIES: usize = 1_024;
const MAX_TEXT_BYTES: usize = 1 << 20;

fn ensure_fits(bytes: usize) -> Result<()> {
    match bytes {
        ..=MAX_TEXT_BYTES => Ok(()),
        _ => Err(Error::new(format_args!("policies must fit in {MAX_TEXT_BYTES} bytes"))),
    }
}

fn add<P>(policies: &mut BTreeMap<Rc<str>, P>, name: &str, plan: P) -> Result<()> {
    if policies.insert(name.into(), plan).is_some() {
        Err(Error::new("an earlier entry has the same name"))
    } else if policies.len() > MAX_POLICIES {
        Err(Error::new(format_args!("there can be at most {MAX_POLICIES} policies")))
    } else {
        Ok(())
    }
}

pub struct Policies {
    /// As the operator wrote it.
    text: Box<[u8]>,
    /// Where the text came from, if not from `ratelimit.policies`.
    file: Option<Box<Path>>,
    /// Sorted. A policy's index here is its index in `plans` and in `stats`.
    names: Vec<Rc<str>>,
    plans: Vec<Plan>,
    index_by_name: HashMap<Box<[u8]>, usize>,
    digest: u64,
}

impl Default for Policies {
    fn default() -> Self {
        Self::new(b"", None, BTreeMap::new())
    }
}

impl Policies {
    /// Reads the value of `ratelimit.policies`.
    pub(super) fn parse(text: &[u8], zones: &Zones) -> Result<Self> {
        let plans = text::read(text, text::Source::Setting, |plan| grammar::plan(plan, zones))?;
        Ok(Self::new(text, None, plans))
    }

    /// For `rlctl policy check`: reads a file as a server would.
    pub fn check(path: &Path) -> Result<Self> {
        Self::load(path, &Zones::default())
    }

    fn load(path: &Path, zones: &Zones) -> Result<Self> {
        let text = file::read(path)?;
        let plans = match path.extension().and_then(OsStr::to_str) {
            Some("yaml" | "yml") => yaml::read(&text, zones),
            _ => text::read(&text, text::Source::File, |plan| grammar::plan(plan, zones)),
        }?;
        Ok(Self::new(&text, Some(path), plans))
    }

    fn new(text: &[u8], file: Option<&Path>, plans: BTreeMap<Rc<str>, Plan>) -> Self {
        let lines = plans.iter().map(|(name, plan)| format!("{name}: {}\n", plan_text(plan)));
        Self {
            text: text.into(),
            file: file.map(Box::from),
            digest: stable_hash(lines.collect::<String>().as_bytes()),
            names: plans.keys().cloned().collect(),
            index_by_name: plans.keys().map(|name| name.as_bytes().into()).zip(0..).collect(),
            plans: plans.into_values().collect(),
        }
    }

    /// The index of the policy called `name`.
    pub(super) fn find(&self, name: &[u8]) -> Option<usize> {
        // An argument can be 512 MiB, which would take long to hash.
        if name.len() > MAX_NAME_BYTES { None } else { self.index_by_name.get(name).copied() }
    }

    pub(super) fn plan(&self, index: usize) -> Plan {
        Rc::clone(&self.plans[index])
    }

    /// As [`Self::find`], for a policy that must exist.
    pub(super) fn get(&self, name: &[u8]) -> Result<usize> {
        self.find(name).ok_or_else(|| self.unknown(name))
    }

    #[cold]
    pub(super) fn unknown(&self, name: &[u8]) -> Error {
        let setting = if self.has_file() { "policy-file" } else { "policies" };
        let name = Quoted(name);
        Error::new(format_args!(
            "unknown policy {name}: it is not in this node's ratelimit.{setting}"
        ))
    }

    pub fn names(&self) -> impl Iterator<Item = Rc<str>> {
        self.names.iter().cloned()
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// A hash of the names and canonical plans, so it is equal where the policies mean the same.
    pub fn digest(&self) -> u64 {
        self.digest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_only_if_every_byte_and_the_length_match() {
        let names: Vec<_> = (1..=MAX_NAME_BYTES).map(|len| "a".repeat(len)).collect();
        let text: String = names.iter().rev().map(|name| format!("{name}: 1/s;")).collect();
        let policies = Policies::parse(text.as_bytes(), &Zones::default()).unwrap();
        for (index, name) in names.iter().enumerate() {
            assert_eq!(policies.find(name.as_bytes()), Some(index));
            assert_eq!(policies.find(name.replacen('a', "A", 1).as_bytes()), None);
        }
        assert_eq!((policies.find(b""), Policies::default().find(b"a")), (None, None));
    }
}
