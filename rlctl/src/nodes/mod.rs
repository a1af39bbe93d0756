//! Every node that can be found from one: a cluster's, or a primary and its replicas.

mod link;
mod node;
mod survey;
mod target;
mod trouble;

use std::collections::BTreeSet;
use std::{panic, thread};

use anyhow::Result;
use redis::{Cmd, FromRedisValue, cmd};

pub use link::Link;
pub use node::Node;
use survey::Peer;
pub use target::Target;
pub use trouble::{Failure, Trouble};

pub struct Nodes {
    target: Target,
    /// Never empty. A node that goes down stays here, so that it can be named.
    nodes: Vec<Node>,
}

impl Nodes {
    /// Fails unless some node is up and has the module.
    pub fn find(target: Target) -> Result<Self> {
        let mut nodes = Self { nodes: vec![Node::connect(target.clone())], target };
        nodes.add_peers();
        if nodes.iter().all(|node| node.digest().is_err()) {
            nodes.nodes[0].digest()?;
        }
        Ok(nodes)
    }

    /// Catches up with restarts, failovers and nodes that have joined or left.
    pub fn refresh(&mut self) {
        in_parallel(&mut self.nodes, Node::refresh);
        self.add_peers();
        // A cluster goes on listing a node that is down, until it is told to forget it.
        if self.in_cluster() {
            let listed: BTreeSet<_> = self.peers().map(|peer| peer.address.clone()).collect();
            self.nodes.retain(|node| {
                node.survey().is_some() || node.addresses.iter().any(|each| listed.contains(each))
            });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    pub fn node(&mut self, index: usize) -> &mut Node {
        &mut self.nodes[index]
    }

    /// The servers' clock at the last survey, in Unix milliseconds.
    pub fn now_ms(&self) -> Option<u64> {
        self.iter().find_map(|node| Some(node.survey()?.now_ms))
    }

    /// Runs `visit` on all nodes at once, and sets the answers apart from the failures.
    pub fn each<T: Send>(
        &mut self,
        visit: impl Fn(&mut Node) -> Result<T, Failure> + Sync,
    ) -> (Vec<T>, Vec<Failure>) {
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        for result in in_parallel(&mut self.nodes, visit) {
            result.map_or_else(|failure| failures.push(failure), |answer| answers.push(answer));
        }
        (answers, failures)
    }

    /// The nodes that have the keys, by index. Outside a cluster that is one: the primary, or if it
    /// is down a replica.
    pub fn holders(&self) -> Vec<usize> {
        let all = 0..self.nodes.len();
        if self.in_cluster() {
            let holds = |node: &Node| match node.survey() {
                Some(survey) => survey.is_primary,
                None => {
                    self.peers().any(|peer| peer.has_keys && node.addresses.contains(&peer.address))
                }
            };
            return all.filter(|index| holds(&self.nodes[*index])).collect();
        }
        let rank = |node: &Node| node.survey().map(|survey| survey.is_primary);
        all.rev().max_by_key(|index| rank(&self.nodes[*index])).into_iter().collect()
    }

    /// Runs a command that only reads one key, on the node that has the key.
    pub fn on_key<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, Failure> {
        let mut failures = Vec::new();
        for asking in [false, true] {
            for index in self.holders() {
                let answer = self.nodes[index].ask(|link| {
                    if asking {
                        link.ask::<()>(&cmd("ASKING"))?;
                    }
                    link.ask(command)
                });
                match answer {
                    Ok(answer) => return Ok(answer),
                    Err(failure) => failures.push(failure),
                }
            }
            // After `ASK` the key's slot is moving, and its new node answers only after `ASKING`.
            if failures.iter().all(|failure| failure.trouble.reply("ASK").is_none()) {
                break;
            }
        }
        // The node with the key is one that did not redirect, and surely so if it is up.
        let rank =
            |Failure { trouble, .. }: &Failure| (trouble.is_redirection(), trouble.is_fatal());
        Err(failures.into_iter().min_by_key(rank).unwrap_or_else(|| Failure {
            node: self.target.name(),
            trouble: Trouble::Down("its cluster has no primary".into()),
        }))
    }

    fn in_cluster(&self) -> bool {
        self.iter().filter_map(Node::survey).any(|survey| survey.in_cluster)
    }

    fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.iter().filter_map(Node::survey).flat_map(|survey| &survey.peers)
    }

    /// Connects to the nodes that these know, and to those that they know.
    fn add_peers(&mut self) {
        loop {
            for node in &mut self.nodes {
                let peers = node.survey().map_or(&[][..], |survey| &survey.peers);
                let own = peers.iter().find(|peer| peer.is_myself).map(|peer| peer.address.clone());
                let new = own.filter(|address| !node.addresses.contains(address));
                node.addresses.extend(new);
            }
            let known: BTreeSet<_> = self.iter().flat_map(|node| &node.addresses).collect();
            let named: BTreeSet<_> = self.peers().map(|peer| &peer.address).collect();
            let new = named.difference(&known).map(|address| self.target.at(address));
            let found = in_parallel(new, Node::connect);
            if found.is_empty() {
                return;
            }
            found.into_iter().for_each(|node| self.add(node));
        }
    }

    /// A node that we have under another address must not be counted twice.
    fn add(&mut self, new: Node) {
        let is_same = |node: &&mut Node| {
            node.survey().zip(new.survey()).is_some_and(|(a, b)| a.run_id == b.run_id)
        };
        match self.nodes.iter_mut().find(is_same) {
            Some(node) => node.addresses.extend(new.addresses),
            None => self.nodes.push(new),
        }
    }
}

fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    })
}
