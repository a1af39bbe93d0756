//! Clients that `BLOCK` holds while their keys change nodes.

use super::{SLOT, check_replicated, move_whole_slot};
use support::cluster::{Cluster, Node};
use support::{Connection, Session, wait_until};

const TAKE: &str = "RL.TAKE {b}jobs 'LEASE 1 1h'";

/// A client that waits for a turn, and two in a line.
fn waiters(node: &Node) -> [Connection; 3] {
    node.connect().pipeline(["RL.GCRA {b}rate 1 1h", &format!("{TAKE} ID holder")]);
    let in_line = |id| format!("{TAKE} ID {id} BLOCK 1d");
    ["RL.GCRA {b}rate 1 1h BLOCK 1d".into(), in_line("a"), in_line("b")]
        .map(|call| node.server.waiter(&call))
}

fn check_redirected(waiters: [Connection; 3], source: &Node, target: &Node) {
    for mut waiter in waiters {
        let moved = format!("MOVED {SLOT} 127.0.0.1:{}", target.server.port());
        assert_eq!(waiter.receive().error(), moved);
        waiter.check("PING", "PONG");
    }
    source.connect().wait_for_waiting(0);
    source.connect().check("DBSIZE", "0");
}

fn begin_migration(source: &Node, target: &Node) {
    target.order(&format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", source.id));
    source.order(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", target.id));
}

fn migrate(keys: &str, target: &Node) -> String {
    format!("MIGRATE 127.0.0.1 {} '' 0 60000 KEYS {keys}", target.server.port())
}

fn end_migration(source: &Node, target: &Node) {
    for node in [target, source] {
        node.order(&format!("CLUSTER SETSLOT {SLOT} NODE {}", target.id));
    }
}

#[test]
fn waiters_are_redirected_when_their_slot_moves() {
    let cluster = Cluster::start();
    let [first, second, third] = &cluster.primaries;
    let held = waiters(first);
    begin_migration(first, second);
    first.order(&migrate("{b}rate {b}jobs", second));
    // To the line, a key that has been migrated must not look like one that was deleted.
    first.connect().check_still_waiting(3);
    end_migration(first, second);
    check_redirected(held, first, second);

    cluster.wait_for_news(second, &format!(" {SLOT}"));
    let held = waiters(second);
    if move_whole_slot(second, third) {
        check_redirected(held, second, third);
    }
}

#[test]
fn in_the_middle_of_a_migration_only_the_node_with_the_key_lets_a_waiter_go() {
    let cluster = Cluster::start();
    let [source, target, _] = &cluster.primaries;
    let mut client = source.connect();
    client.run(&format!("{TAKE} ID holder"));

    // On a slow machine the turn can come before its key has gone. The next try has longer.
    let reply = (0..7).find_map(|attempt| {
        let (key, mut waiter) = (format!("{{b}}rate{attempt}"), source.connect());
        let call = format!("RL.GCRA {key} 1 {}s BLOCK 1h", 1 << attempt);
        source.order(&format!("CLUSTER SETSLOT {SLOT} STABLE"));
        waiter.run(&call);
        waiter.send(&call);
        begin_migration(source, target);
        client.run(&migrate(&key, target));
        let is_held = client.figure("ratelimit", "ratelimit_waiting") == 1;
        Some(waiter.receive()).filter(|_| is_held)
    });
    assert!(reply.expect("a turn after the migration").error().starts_with("TRYAGAIN"));

    // Each node goes on serving the line of a key that it has.
    let mut waiter = source.server.waiter(&format!("{TAKE} ID a BLOCK 1h"));
    client.run(&format!("{TAKE} SETTLE holder"));
    assert_eq!(waiter.receive().five()[0], 0);

    source.order(&migrate("{b}jobs", target));
    let (mut waiter, mut client) = (target.connect(), target.connect());
    waiter.check("ASKING", "OK");
    waiter.send(&format!("{TAKE} ID b BLOCK 1h"));
    client.wait_for_waiting(1);
    client.pipeline(["ASKING", &format!("{TAKE} SETTLE a")]);
    assert_eq!(waiter.receive().five()[0], 0);
}

#[test]
fn looking_for_a_key_that_has_expired_does_not_delete_it_during_a_pause() {
    let node = Node::start("appendonly yes");
    node.order("CLUSTER ADDSLOTSRANGE 0 16383");
    wait_until("the cluster is up", || node.says("CLUSTER INFO", "cluster_state:ok"));
    let mut client = node.connect();
    client.run(&format!("{TAKE} ID holder"));
    let mut waiter = node.server.waiter(&format!("{TAKE} ID a BLOCK 1h"));
    client.pipeline(["MULTI", "PEXPIRE {b}jobs 50", "CLIENT PAUSE 3600000 WRITE", "EXEC"]);
    client.check_still_waiting(1);
    client.check("CLIENT UNPAUSE", "OK");
    assert_eq!(waiter.receive().five()[0], 0);
}

#[test]
fn lines_in_several_slots_replicate_and_a_failover_ends_them() {
    let cluster = Cluster::start();
    let (old, new) = (&cluster.primaries[0], &cluster.replicas[0]);
    // These have different slots, and one tick serves both, so they share a transaction.
    let freed = ["{b}k", "{f}k"].map(|key| {
        old.run(&format!("RL.TAKE {key} 'LEASE 1 1h' ID holder"));
        old.server.waiter(&format!("RL.TAKE {key} 'LEASE 1 1h' ID a BLOCK 1h"))
    });
    old.order("FLUSHALL");
    for mut waiter in freed {
        assert_eq!(waiter.receive().five()[0], 0);
    }
    check_replicated(old, new);

    let held = waiters(old);
    new.take_over_from(old);
    for mut waiter in held {
        let reply = waiter.receive();
        assert!(["UNBLOCKED", "MOVED"].iter().any(|code| reply.error().starts_with(code)));
    }
    old.connect().wait_for_waiting(0);
    check_replicated(new, old);
}
