//! A cluster of three primaries, each with a replica, on loopback and the real clock.

use redis::ProtocolVersion;
use redis::cluster::{ClusterClient, ClusterConnection};

use crate::{Connection, Reply, Server, Session, protocol, wait_until};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

pub struct Node {
    pub server: Server,
    pub id: String,
}

impl Node {
    /// A node that has met no other, with `more` lines of configuration.
    pub fn start(more: &str) -> Self {
        // No node may be given up for dead because the machine is busy.
        let config = "cluster-enabled yes\ncluster-node-timeout 120000\nrepl-diskless-sync no";
        let server = Server::builder().real_clock().tcp().config(config).config(more).start();
        Self { id: server.connect().run("CLUSTER MYID").to_string(), server }
    }

    pub fn connect(&self) -> Connection {
        self.server.connect()
    }

    pub fn run(&self, line: &str) -> Reply {
        self.connect().run(line)
    }

    #[track_caller]
    pub fn order(&self, line: &str) {
        self.connect().check(line, "OK");
    }

    /// A planned failover, from this replica's `primary`.
    pub fn take_over_from(&self, primary: &Self) {
        // The server abandons an attempt after five seconds, which a busy machine can take.
        let mut polls = (0..2_000).cycle();
        let mut heir = self.connect();
        wait_until("the replica takes over", || {
            if polls.next() == Some(0) {
                heir.run("CLUSTER FAILOVER");
            }
            primary.connect().info("replication")["role"] == "slave"
        });
    }

    pub fn says(&self, question: &str, part: &str) -> bool {
        self.run(question).to_string().contains(part)
    }
}

pub struct Cluster {
    pub primaries: [Node; SHARDS],
    pub replicas: [Node; SHARDS],
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// A cluster whose nodes each have these lines of configuration.
    pub fn start_with(config: &str) -> Self {
        let start = || std::array::from_fn(|_| Node::start(config));
        let cluster = Self { primaries: start(), replicas: start() };
        for (shard, primary) in cluster.primaries.iter().enumerate() {
            let (first, end) = (shard * SLOTS / SHARDS, (shard + 1) * SLOTS / SHARDS);
            primary.order(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
        }
        for (index, node) in cluster.nodes().enumerate() {
            node.order(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        }
        for (index, node) in cluster.nodes().enumerate() {
            for other in cluster.nodes().take(index) {
                node.order(&format!("CLUSTER MEET 127.0.0.1 {}", other.server.port()));
            }
        }
        for (primary, replica) in cluster.primaries.iter().zip(&cluster.replicas) {
            wait_until("the nodes have met", || replica.says("CLUSTER NODES", &primary.id));
            replica.order(&format!("CLUSTER REPLICATE {}", primary.id));
        }
        for (primary, replica) in cluster.primaries.iter().zip(&cluster.replicas) {
            replica.connect().catch_up_with(&mut primary.connect());
            cluster.wait_for_news(replica, &format!("slave {}", primary.id));
        }
        wait_until("the cluster is up", || {
            cluster.nodes().all(|node| node.says("CLUSTER INFO", "cluster_state:ok"))
        });
        cluster
    }

    /// Waits until every node has `news` in its line on `subject` in `CLUSTER NODES`.
    pub fn wait_for_news(&self, subject: &Node, news: &str) {
        let has_heard = |node: &Node| {
            let table = node.run("CLUSTER NODES").to_string();
            table.lines().any(|line| line.starts_with(&subject.id) && line.contains(news))
        };
        wait_until("the news has spread", || self.nodes().all(has_heard));
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.primaries.iter().chain(&self.replicas)
    }

    pub fn client(&self) -> Client {
        let seed = format!("redis://127.0.0.1:{}", self.primaries[0].server.port());
        let version = if protocol() == 3 { ProtocolVersion::RESP3 } else { ProtocolVersion::RESP2 };
        let builder = ClusterClient::builder([seed]).use_protocol(version);
        // Nodes send a client back and forth until they agree on a slot's new owner.
        let builder = builder.retries(10_000).min_retry_wait(1).max_retry_wait(10);
        Client(builder.build().and_then(|client| client.get_connection()).expect("a client"))
    }
}

/// The `redis` crate's cluster client, which follows redirections by itself.
pub struct Client(ClusterConnection);

impl Session for Client {
    fn call(&mut self, words: &[&[u8]]) -> Reply {
        let reply = redis::Cmd::new().arg(words).query::<redis::Value>(&mut self.0);
        reply.map_or_else(|error| Reply::Error(error.to_string()), Reply::from)
    }
}
