//! One cluster, since it takes long to start, through one thing after another.

use std::fs;

use support::Session;
use support::cluster::Cluster;

use crate::program::{Follower, address, field, objects, rlctl, url};
use crate::terminal::Terminal;

/// One for each shard, in order.
const KEYS: [&str; 3] = ["b", "c", "a"];

#[test]
fn any_node_leads_to_all() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "free: 1/hour").unwrap();
    let mut cluster = Cluster::start_with(&format!("ratelimit.policy-file {:?}", file.path()));

    fs::write(&file, "free: 2/hour").unwrap();
    assert_eq!(rlctl(&cluster.replicas[0].server, "policy load --json").json().len(), 6);
    assert!(cluster.nodes().all(|node| node.says("RL.POLICY LIST", "SLIDING 2 1h")));

    figures_add_up(&cluster);
    a_key_is_found_while_its_slot_moves(&cluster);
    following_survives_a_failover(&mut cluster);
    a_node_that_is_down_is_named(&mut cluster);
}

fn figures_add_up(cluster: &Cluster) {
    // Against the order of the nodes, so that only a merge by time gives this order back.
    for (key, node) in KEYS.iter().zip(&cluster.primaries).rev() {
        node.connect().repeat(3, &format!("RL.TAKE {key} free"));
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    let seed = &cluster.replicas[1].server;
    assert_eq!(field(&rlctl(seed, "events --json --type limited").json(), "key"), ["a", "c", "b"]);
    assert_eq!(rlctl(seed, "list --json --used 100%").keys(), ["a", "b", "c"]);
    for key in KEYS {
        let answer = &rlctl(seed, &format!("why {key} free --json")).json()[0];
        assert_eq!(answer["call"]["status"], "limited");
        assert_eq!(answer["refusals"][0]["rule"], "SLIDING 2 1h");
    }
    let terminal = Terminal::open(&[], &url(seed), &["--timeout=100", "top"]);
    terminal.shows("6 nodes, all up");
    terminal.shows("free 6 3 33.3% SLIDING 2 1h");
}

fn a_key_is_found_while_its_slot_moves(cluster: &Cluster) {
    let [from, to, seed] = &cluster.primaries;
    let slot = from.run("CLUSTER KEYSLOT moving").integer();
    let (from, to) = match slot {
        ..5_461 => (from, to),
        5_461..10_922 => (to, from),
        _ => (seed, to),
    };
    from.run("RL.ASSIGN moving api 1/second");
    to.order(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", from.id));
    from.order(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", to.id));
    from.order(&format!("MIGRATE 127.0.0.1 {} moving 0 100000", to.server.port()));

    assert!(rlctl(&seed.server, "why moving").text().contains("api is SLIDING 1 1s"));
    assert_eq!(rlctl(&seed.server, "list --json --assigned").keys(), ["moving"]);
    to.connect().pipeline(["ASKING", "DEL moving"]);
    for node in [from, to] {
        node.order(&format!("CLUSTER SETSLOT {slot} STABLE"));
    }
}

fn following_survives_a_failover(cluster: &mut Cluster) {
    cluster.primaries[0].run("RL.BAN {b}before 1h");
    let follower = Follower::start(&cluster.primaries[0].server);
    while follower.next() != "banned {b}before" {}

    cluster.replicas[0].take_over_from(&cluster.primaries[0]);
    cluster.wait_for_news(&cluster.replicas[0], "master");
    cluster.primaries[0].server.kill();
    assert_eq!(follower.next(), format!("down {}", cluster.primaries[0].server.socket().display()));
    cluster.replicas[0].run("RL.BAN {b}after 1h");
    assert_eq!(follower.next(), "banned {b}after");
}

fn a_node_that_is_down_is_named(cluster: &mut Cluster) {
    let demoted = format!("{} is down", address(&cluster.primaries[0].server));
    let seed = &cluster.replicas[0].server;
    rlctl(seed, "events").complains(1, &demoted);
    rlctl(seed, "policy load").complains(1, &demoted);
    rlctl(seed, "why b").complains(0, &demoted);
    let list = rlctl(seed, "list --json --match ?").complains(0, &demoted);
    assert_eq!(objects(&list.stdout).len(), 3);

    cluster.primaries[2].server.kill();
    let holder = format!("{} is down", address(&cluster.primaries[2].server));
    rlctl(seed, "why a").complains(1, &holder);
    let list = rlctl(seed, "list --json --match ?");
    assert_eq!((list.status, objects(&list.stdout).len()), (1, 2));
    assert!(list.stderr.contains(&format!("accounts are missing: {holder}")), "{list:?}");
}
