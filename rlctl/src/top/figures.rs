//! What `top` shows: the figures of all nodes, added up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use redis::{Cmd, cmd};

use crate::feed::{Event, Feed};
use crate::nodes::{Failure, Link, Nodes, Trouble};
use crate::text::Text;

/// Five minutes, which is about what `RL.TOP` covers.
const SECONDS: u64 = 300;
const RANKED: usize = 100;
const RECENT: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct Calls {
    pub allowed: u64,
    pub refused: u64,
}

impl Calls {
    fn add(&mut self, other: Self) {
        self.allowed += other.allowed;
        self.refused += other.refused;
    }
}

pub struct Policy {
    pub name: String,
    pub plan: String,
    pub calls: Calls,
}

pub struct Figures {
    pub time_ms: Option<u64>,
    /// Each whole second, oldest first.
    pub seconds: Vec<Calls>,
    pub total: Calls,
    /// The most refused first.
    pub policies: Vec<Policy>,
    pub most_refused: Vec<(Text, u64)>,
    pub busiest: Vec<(Text, u64)>,
    /// Bans and warnings, newest first.
    pub recent: Vec<Event>,
    pub nodes: usize,
    pub failures: Vec<Failure>,
    /// The nodes whose policies are not those of most nodes.
    pub dissenters: Vec<String>,
}

/// One node's part.
struct Share {
    seconds: Vec<Calls>,
    policies: Vec<Policy>,
    most_refused: Vec<(Text, u64)>,
    busiest: Vec<(Text, u64)>,
}

pub struct Collector {
    feed: Feed,
    recent: Vec<Event>,
}

impl Collector {
    pub fn new() -> Self {
        Self { feed: Feed::new(Some("banned,warned".into()), None), recent: Vec::new() }
    }

    pub fn collect(&mut self, nodes: &mut Nodes) -> Figures {
        let time_ms = nodes.now_ms();
        // Every node gets the same range, so that their seconds line up.
        let end = time_ms.unwrap_or_default() / 1_000 + 1;
        let (shares, mut failures) = nodes.each(|node| node.ask(|link| share(link, end)));

        let news = self.feed.read(nodes);
        self.recent.splice(..0, news.entries.into_iter().rev().map(|entry| entry.event));
        self.recent.sort_by_key(|event| Reverse(event.time_ms));
        self.recent.truncate(RECENT);
        for failure in news.failures {
            if failures.iter().all(|known| known.node != failure.node) {
                failures.push(failure);
            }
        }

        let (mut seconds, mut total) = (vec![Calls::default(); SECONDS as usize], Calls::default());
        for share in &shares {
            for (sum, calls) in seconds.iter_mut().zip(&share.seconds) {
                sum.add(*calls);
                total.add(*calls);
            }
        }
        // The present second is not over, and would look like a drop.
        seconds.pop();
        Figures {
            time_ms,
            seconds,
            total,
            most_refused: rank(shares.iter().flat_map(|share| &share.most_refused)),
            busiest: rank(shares.iter().flat_map(|share| &share.busiest)),
            policies: add_policies(shares.into_iter().flat_map(|share| share.policies)),
            recent: self.recent.clone(),
            nodes: nodes.iter().count(),
            failures,
            dissenters: dissenters(nodes),
        }
    }
}

type UsageRows = Vec<(u64, u64, u64)>;

fn share(link: &mut Link, end: u64) -> Result<Share, Trouble> {
    let usage =
        |step: u64| cmd("RL.USAGE").arg(end.saturating_sub(SECONDS)).arg(end).arg(step).take();
    let calls =
        |rows: UsageRows| rows.into_iter().map(|(_, allowed, refused)| Calls { allowed, refused });

    let plans: BTreeMap<String, String> = link.ask(cmd("RL.POLICY").arg("LIST"))?;
    let by_policy = |name| usage(SECONDS).arg("POLICY").arg(name).take();
    let replies = link.pipeline(&plans.keys().map(by_policy).collect::<Vec<Cmd>>())?;
    // A policy fails alone only if it has just been removed.
    let policies = plans.into_iter().zip(replies).filter_map(|((name, plan), rows)| {
        Some(Policy { name, plan, calls: calls(rows.ok()?).next()? })
    });
    Ok(Share {
        policies: policies.collect(),
        seconds: calls(link.ask(&usage(1))?).collect(),
        most_refused: link.ask(cmd("RL.TOP").arg(RANKED))?,
        busiest: link.ask(cmd("RL.TOP").arg(RANKED).arg("ALLOWED"))?,
    })
}

/// After a failover, two nodes have counts for one key.
fn rank<'a>(counts: impl Iterator<Item = &'a (Text, u64)>) -> Vec<(Text, u64)> {
    let mut sums = BTreeMap::<_, u64>::new();
    counts.for_each(|(key, count)| *sums.entry(key.clone()).or_default() += count);
    let mut ranking = Vec::from_iter(sums);
    ranking.sort_by_key(|(_, count)| Reverse(*count));
    ranking.truncate(RANKED);
    ranking
}

fn add_policies(shares: impl Iterator<Item = Policy>) -> Vec<Policy> {
    let mut sums = BTreeMap::<String, Policy>::new();
    for share in shares {
        sums.entry(share.name.clone())
            .and_modify(|sum| sum.calls.add(share.calls))
            .or_insert(share);
    }
    let mut policies: Vec<_> = sums.into_values().collect();
    policies.sort_by_key(|policy| Reverse((policy.calls.refused, policy.calls.allowed)));
    policies
}

fn dissenters(nodes: &Nodes) -> Vec<String> {
    let digests: Vec<_> =
        nodes.iter().filter_map(|node| Some((node, node.digest().ok()?))).collect();
    // A tie goes to the primaries, whose policies are the ones in force.
    let mut votes = HashMap::<_, (usize, usize)>::new();
    for (node, digest) in &digests {
        let (all, primaries) = votes.entry(*digest).or_default();
        *all += 1;
        *primaries += usize::from(node.survey().is_some_and(|survey| survey.is_primary));
    }
    let usual =
        votes.into_iter().max_by_key(|(digest, votes)| (*votes, *digest)).map(|(digest, _)| digest);
    let others = digests.iter().filter(|(_, digest)| Some(*digest) != usual);
    others.map(|(node, _)| node.name.clone()).collect()
}
