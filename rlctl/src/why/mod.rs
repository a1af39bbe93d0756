//! `rlctl why`. It only reads, so it charges nothing and counts as no call.

mod prose;

use anyhow::{Result, bail};
use redis::cmd;
use serde::Serialize;

use crate::account::{Account, inspect};
use crate::cli::Question;
use crate::feed::{Entry, Feed, SHOWN_KEY_BYTES};
use crate::nodes::{Failure, Nodes};
use crate::output::Output;
use crate::reply::named_fields;
use crate::text::{Text, key_fields};

/// How many refusals are shown, and how many changes.
const LATEST: usize = 5;

#[derive(Serialize)]
pub struct Answer {
    #[serde(flatten, serialize_with = "key_fields")]
    key: Text,
    time_ms: u64,
    account: Option<Account>,
    call: Option<Call>,
    /// Newest first, as are the changes.
    refusals: Vec<Entry>,
    changes: Vec<Entry>,
    /// The nodes whose events are missing from those.
    #[serde(skip)]
    pub unheard: Vec<Failure>,
}

/// What a call would get now.
#[derive(Serialize)]
struct Call {
    plan: String,
    cost: String,
    #[serde(flatten)]
    verdict: Verdict,
}

named_fields! {
    pub struct Verdict {
        pub limited: bool,
        pub status: String,
        pub remaining: u64,
        pub wait_ms: i64,
        pub limits: Vec<LimitVerdict>,
    }
}

named_fields! {
    pub struct LimitVerdict {
        pub rule: String,
        pub unit: Option<String>,
        pub limited: bool,
        pub remaining: u64,
        pub wait_ms: i64,
    }
}

pub fn run(nodes: &mut Nodes, question: &Question, out: &mut Output) -> Result<()> {
    let answer = answer(nodes, question)?;
    out.print(&answer);
    for failure in &answer.unheard {
        out.warn(format_args!("refusals may be missing: {failure}"));
    }
    Ok(())
}

pub fn answer(nodes: &mut Nodes, question: &Question) -> Result<Answer> {
    let Question { key, plan, cost } = question;
    let account = match nodes.on_key(&inspect(key)) {
        Err(failure) => match failure.trouble.reply("WRONGTYPE") {
            Some(text) if text.contains("this command") => bail!("{key} is not an account"),
            _ => bail!(failure),
        },
        Ok(account) => account,
    };
    let call = plan.as_ref().map(|plan| peek(nodes, key, plan, cost.clone())).transpose()?;

    let shown = &key.0[..key.0.len().min(SHOWN_KEY_BYTES)];
    let news = Feed::new(None, Some(pattern(shown))).read(nodes);
    let own = |entry: &Entry| entry.event.key.as_ref().is_some_and(|key| key.0 == shown);
    let (mut refusals, mut changes): (Vec<_>, Vec<_>) =
        news.entries.into_iter().rev().filter(own).partition(|entry| entry.event.is_refusal());
    refusals.truncate(LATEST);
    changes.truncate(LATEST);

    let (key, time_ms) = (key.clone(), nodes.now_ms().unwrap_or_default());
    Ok(Answer { key, time_ms, account, call, refusals, changes, unheard: news.failures })
}

fn peek(nodes: &mut Nodes, key: &Text, plan: &str, cost: Option<String>) -> Result<Call> {
    let mut check = |cost: &str| {
        nodes.on_key::<Verdict>(cmd("RL.CHECK_RO").arg(&key.0).arg(plan).arg(cost).arg("VERBOSE"))
    };
    let cost = match cost {
        Some(cost) => cost,
        // A plain cost of 1 would pass a limit of tokens that has none left.
        None => one_of_each_unit(&check("0")?),
    };
    Ok(Call { plan: plan.into(), verdict: check(&cost)?, cost })
}

fn one_of_each_unit(verdict: &Verdict) -> String {
    let mut units: Vec<_> = verdict.limits.iter().map(|limit| limit.unit.as_deref()).collect();
    units.sort_unstable();
    units.dedup();
    let costs = units.iter().map(|unit| unit.map_or("1".into(), |unit| format!("{unit}=1")));
    costs.collect::<Vec<_>>().join(",")
}

/// A glob for this key. `RL.EVENTS` takes one byte fewer than it shows, so a star ends a long one.
fn pattern(shown: &[u8]) -> Text {
    let literal = shown.iter().take(SHOWN_KEY_BYTES - 1).flat_map(|byte| [b'\\', *byte]);
    Text(literal.chain((shown.len() == SHOWN_KEY_BYTES).then_some(b'*')).collect())
}
