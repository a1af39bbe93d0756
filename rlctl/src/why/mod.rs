//! `rlctl why`. It only reads, so it charges nothing and counts as no call.

mod call;
mod prose;

use anyhow::{Result, bail};
use serde::Serialize;

use self::call::Call;
use crate::account::{Account, inspect};
use crate::cli::Question;
use crate::feed::{Entry, Feed, SHOWN_KEY_BYTES};
use crate::nodes::{Failure, Nodes};
use crate::output::Output;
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
    let mut account: Option<Account> = match nodes.on_key(&inspect(key)) {
        Err(failure) => match failure.trouble.reply("WRONGTYPE") {
            Some(text) if text.contains("this command") => bail!("{key} is not an account"),
            _ => bail!(failure),
        },
        Ok(account) => account,
    };
    let mut calls = match (plan, &account) {
        (Some(plan), _) => vec![Call::peek(nodes, key, plan, cost.clone())?],
        (None, Some(account)) => Call::assigned(nodes, key, account),
        (None, None) => Vec::new(),
    };
    for meter in account.iter_mut().flat_map(|account| &mut account.meters) {
        calls.iter().for_each(|call| call.update(meter));
    }
    let call = calls.pop();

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

/// A glob for this key. `RL.EVENTS` takes one byte fewer than it shows, so a star ends a long one.
fn pattern(shown: &[u8]) -> Text {
    let literal = shown.iter().take(SHOWN_KEY_BYTES - 1).flat_map(|byte| [b'\\', *byte]);
    Text(literal.chain((shown.len() == SHOWN_KEY_BYTES).then_some(b'*')).collect())
}
