//! A change of policies across a cluster, from a file that every node loads.

use std::collections::BTreeSet;
use std::fs;

use super::TAG;
use support::cluster::{Cluster, Node};
use support::{Session, wait_until};

fn digest(node: &Node) -> String {
    node.connect().info("ratelimit")["ratelimit_policies_digest"].clone()
}

#[test]
fn a_change_reaches_every_node_and_outlasts_a_failover_and_a_new_node() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "pro: SLIDING 50 1h\n").unwrap();
    let config = format!("ratelimit.policy-file {:?}", file.path());
    let cluster = Cluster::start_with(&config);
    let (primary, replica) = (&cluster.primaries[0], &cluster.replicas[0]);
    let take = format!("RL.CHECK {TAG} pro 10");
    assert_eq!(cluster.client().run(&take).five()[..3], [0, 50, 40]);

    // A load is not replicated, and the digests show the drift.
    fs::write(&file, "pro: SLIDING 80 1h\n").unwrap();
    assert_eq!(primary.run("RL.POLICY LOAD").integer(), 1);
    replica.connect().catch_up_with(&mut primary.connect());
    assert_eq!(cluster.nodes().map(digest).collect::<BTreeSet<_>>().len(), 2);
    assert_ne!(digest(replica), digest(primary));

    cluster.nodes().for_each(|node| node.connect().check("RL.POLICY LOAD", "1"));
    assert_eq!(cluster.nodes().map(digest).collect::<BTreeSet<_>>().len(), 1);
    cluster.nodes().for_each(|node| node.connect().check("RL.POLICY LIST", "pro SLIDING 80 1h"));

    replica.take_over_from(primary);
    assert_eq!(replica.run(&take).five()[..3], [0, 80, 60]);

    // The new node joins as a replica, and then takes the shard over.
    let new = Node::start(&config);
    for node in cluster.nodes() {
        new.order(&format!("CLUSTER MEET 127.0.0.1 {}", node.server.port()));
    }
    wait_until("the new node knows the shard's primary", || {
        let slots = new.run("CLUSTER NODES").to_string();
        slots.lines().any(|line| line.starts_with(&replica.id) && line.contains(" 0-"))
    });
    new.order(&format!("CLUSTER REPLICATE {}", replica.id));
    new.connect().catch_up_with(&mut replica.connect());
    cluster.wait_for_news(&new, &format!("slave {}", replica.id));
    new.take_over_from(replica);
    wait_until("the new node serves", || new.says("CLUSTER INFO", "cluster_state:ok"));
    assert_eq!(new.run(&take).five()[..3], [0, 80, 50]);
    assert_eq!(digest(&new), digest(primary));
}
