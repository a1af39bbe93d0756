//! Redis Cluster, through a real cluster client.

mod load;
mod policies;
mod waiting;

use crate::states::{is_valkey, snapshot};
use load::Load;
use support::cluster::{Cluster, Node};
use support::mistakes::{CUSTOMERS, POLICIES, WRITES};
use support::{Reply, Session, wait_until};

/// A hash tag and its slot, which the first shard owns.
const TAG: &str = "{b}";
const SLOT: u16 = 3_300;

#[test]
fn calls_are_routed_by_their_keys() {
    let cluster = Cluster::start();
    cluster
        .nodes()
        .for_each(|node| node.order(&format!("CONFIG SET ratelimit.policies '{POLICIES}'")));
    let mut client = cluster.client();
    for (index, write) in WRITES.iter().enumerate() {
        for tag in ["{a}", "{b}", "{c}"] {
            let call = write.replace(" k ", &format!(" {tag}{index} "));
            assert_eq!(client.run(&call).five()[0], 0, "{call}");
        }
    }
    for primary in &cluster.primaries {
        assert_eq!(primary.run("DBSIZE").integer() as usize, WRITES.len());
        assert!(!primary.connect().info("errorstats").contains_key("errorstat_MOVED"));
    }

    let (mut owner, mut other) = (cluster.primaries[0].connect(), cluster.primaries[1].connect());
    let moved = format!("MOVED {SLOT} 127.0.0.1:{}", cluster.primaries[0].server.port());
    let rest = [
        "RL.RELEASE k ann",
        "RL.INSPECT k",
        "RL.BAN k 1s",
        "RL.UNBAN k",
        "RL.MTAKE 5/s k",
        "RL.CHECK_RO k 'GCRA 1 1s' 1",
    ];
    for call in WRITES.iter().chain(CUSTOMERS).chain(&rest) {
        other.check(&call.replacen(" k", &format!(" {TAG}"), 1), &moved);
    }
    for mode in ["", "FORCE", "REFUND 1s"] {
        let call = |second| format!("RL.CHECK {TAG}x 'GCRA 9 1h' 1 {second} 'GCRA 9 1h' 1 {mode}");
        owner.check_error(&call("{a}y"), "CROSSSLOT");
        assert_eq!(client.run(&call("{b}y")).five()[0], 0);
    }

    owner.check_error("RL.MTAKE 5/s {b}one {a}two", "CROSSSLOT");
    owner.check("RL.MTAKE 1/s {b}one {b}two", "0 0");

    client.run("RL.ACQUIRE {b}place 1 1h ann");
    let mut replica = cluster.replicas[0].connect();
    replica.catch_up_with(&mut owner);
    replica.check("READONLY", "OK");
    replica.check("RL.GCRA {b}x 9 1h", &moved);
    assert_eq!(replica.run("RL.CHECK_RO {b}x 'GCRA 9 1h' 1").five()[2], 7);
    assert_eq!(replica.run("RL.INSPECT {b}place").field("used").integer(), 1);
}

#[test]
fn a_slot_migration_admits_nothing_over_the_limit() {
    let cluster = Cluster::start();
    let [first, second, third] = &cluster.primaries;
    Load::during(&cluster, TAG, |load| {
        migrate_key_by_key(first, second, load);
        // Valkey gives a migration up if the target has not heard who owns the slot.
        cluster.wait_for_news(second, &format!(" {SLOT}"));
        load.let_run();
        if !move_whole_slot(second, third) {
            migrate_key_by_key(second, third, load);
        }
    });
    assert!(first.run("DBSIZE").integer() == 0 && third.run("DBSIZE").integer() > 0);
    check_replicated(third, &cluster.replicas[2]);
}

/// Valkey and Redis 8 each have a command of their own that moves a whole slot at once. Says
/// whether this server has one.
fn move_whole_slot(source: &Node, target: &Node) -> bool {
    let import = format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}");
    if is_valkey(&mut source.connect()) {
        source.order(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {SLOT} {SLOT} NODE {}", target.id));
        wait_until("the migration succeeds", || {
            let state = source.run("CLUSTER GETSLOTMIGRATIONS").to_string();
            assert!(!state.contains("state failed"), "{state}\n{}", target.server.log());
            state.contains("state success")
        });
    } else if let Reply::Error(text) = target.run(&import) {
        assert!(text.contains("unknown subcommand"), "{text}");
        return false;
    }
    let mut source = source.connect();
    wait_until("the slot has moved", || source.run("DBSIZE").integer() == 0);
    true
}

/// As `redis-cli --cluster reshard` does it, with calls arriving between all the steps.
fn migrate_key_by_key(source: &Node, target: &Node, load: &Load) {
    target.order(&format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", source.id));
    source.order(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", target.id));
    load.let_run();
    let (keys, port) =
        (source.run(&format!("CLUSTER GETKEYSINSLOT {SLOT} 100")), target.server.port());
    source.order(&format!("MIGRATE 127.0.0.1 {port} '' 0 60000 KEYS {keys}"));
    load.let_run();
    assert!(source.connect().info("errorstats").contains_key("errorstat_ASK"));
    for node in [target, source] {
        node.order(&format!("CLUSTER SETSLOT {SLOT} NODE {}", target.id));
    }
}

#[test]
fn a_planned_failover_admits_nothing_over_the_limit() {
    let cluster = Cluster::start();
    let (old, new) = (&cluster.primaries[0], &cluster.replicas[0]);
    Load::during(&cluster, TAG, |_| new.take_over_from(old));
    check_replicated(new, old);
}

fn check_replicated(primary: &Node, replica: &Node) {
    let (mut primary, mut replica) = (primary.connect(), replica.connect());
    replica.catch_up_with(&mut primary);
    replica.check("READONLY", "OK");
    assert_eq!(snapshot(&mut replica), snapshot(&mut primary));
}
