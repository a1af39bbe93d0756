//! `rlctl policy check` and `rlctl policy load`

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ratatui::style::Stylize;
use ratatui::text::Line;
use redis::{InfoDict, cmd};
use serde::Serialize;

use crate::nodes::{Failure, Nodes};
use crate::output::{Output, Report};
use crate::words::count;

/// What came of reading a policy file, here or on a node.
#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    place: Place,
    policies: Option<u64>,
    digest: Option<String>,
    error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    File(String),
    Node(String),
}

impl Outcome {
    fn read(place: Place, policies: u64, digest: Option<String>) -> Self {
        Self { place, policies: Some(policies), digest, error: None }
    }

    fn failed(place: Place, error: String) -> Self {
        Self { place, policies: None, digest: None, error: Some(error) }
    }
}

impl Report for Outcome {
    /// None for an error, which goes to standard error.
    fn lines(&self) -> Vec<Line<'static>> {
        let (Place::File(name) | Place::Node(name)) = &self.place;
        let line = |(policies, digest)| {
            let policies = count(policies, "policy", "policies");
            Line::from(format!("{name}: {policies}, digest {digest}"))
        };
        self.policies.zip(self.digest.as_ref()).map(line).into_iter().collect()
    }
}

pub fn check(file: &Path, out: &mut Output) -> Result<()> {
    let place = Place::File(file.display().to_string());
    match ratelimit::internal::Policies::check(file) {
        Ok(policies) => {
            let digest = format!("{:016x}", policies.digest());
            out.print(&Outcome::read(place, policies.names().count() as u64, Some(digest)));
            Ok(())
        }
        Err(error) => {
            let error = error.to_string();
            let error = error.trim_start_matches("ERR ");
            out.print(&Outcome::failed(place, error.into()));
            bail!("{}: {error}", file.display())
        }
    }
}

pub fn load(nodes: &mut Nodes, out: &mut Output) -> Result<()> {
    let (loaded, failures) = nodes.each(|node| {
        let place = Place::Node(node.name.clone());
        node.ask(|link| {
            let policies = link.ask(cmd("RL.POLICY").arg("LOAD"))?;
            let info: InfoDict = link.ask(cmd("INFO").arg("ratelimit"))?;
            Ok(Outcome::read(place, policies, info.get("ratelimit_policies_digest")))
        })
    });
    loaded.iter().for_each(|outcome| out.print(outcome));
    for failure @ Failure { node, trouble } in &failures {
        out.print(&Outcome::failed(Place::Node(node.clone()), trouble.to_string()));
        out.fail(failure);
    }
    let digests: BTreeSet<_> = loaded.iter().map(|outcome| &outcome.digest).collect();
    ensure!(
        digests.len() <= 1,
        "the digests differ: give every node the same file, and load again"
    );
    if failures.is_empty() && loaded.len() > 1 {
        out.remark(&Line::from(format!("All {} nodes agree.", loaded.len())).green());
    }
    Ok(())
}
