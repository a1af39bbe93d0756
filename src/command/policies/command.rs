//! `RL.POLICY` and its subcommands.

use std::path::Path;

use super::Policies;
use crate::command::grammar::plan_text;
use crate::command::{Client, Module, Output, wrong_arity};
use crate::error::{Error, Result};
use crate::units::Instant;
use crate::words::is;

/// The server's error for an unknown subcommand points to `HELP`.
const HELP: [&str; 2] = [
    "RL.POLICY LIST: returns each policy's name and plan.",
    "RL.POLICY LOAD: reads ratelimit.policy-file again, on this node.",
];

pub fn policy<C: Client>(module: &Module, client: &C, args: &[C::Arg]) -> Result<()> {
    let policies = module.policies();
    match args {
        [word] if is(word.as_ref(), "LIST") => list(&policies, client),
        [word] if is(word.as_ref(), "LOAD") => {
            let path = policies.file.as_deref().ok_or_else(|| {
                Error::new("there is no file to load: set ratelimit.policy-file at start-up")
            })?;
            module.load_policies(path, client.now())?;
            client.count(module.policies().plans.len() as u64);
        }
        [word] if is(word.as_ref(), "HELP") => {
            client.array(HELP.len());
            HELP.iter().for_each(|line| client.bytes(line.as_bytes()));
        }
        _ => return Err(wrong_arity("LIST, LOAD or HELP")),
    }
    Ok(())
}

fn list(policies: &Policies, out: &impl Output) {
    out.map(policies.plans.len());
    for (name, plan) in policies.names.iter().zip(&policies.plans) {
        out.bytes(name.as_bytes());
        out.bytes(plan_text(plan).as_bytes());
    }
}

impl Module {
    /// Replaces the policies with those in the file at `path`. On an error the old ones stay.
    pub fn load_policies(&self, path: &Path, now: Instant) -> Result<()> {
        let shown = path.as_os_str().as_encoded_bytes().escape_ascii();
        let policies = Policies::load(path, &self.zones)
            .map_err(|error| error.within(format_args!("policy file '{shown}'")))?;
        self.set_policies(policies, now);
        Ok(())
    }
}
