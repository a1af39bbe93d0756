//! The line for a place, while the server can't write, and beside its replicas.

use crate::replication::{Replica, primary};
use crate::states::snapshot;
use support::{Connection, Server, Session};

const TAKE: &str = "RL.TAKE k 'LEASE 1 10m'";

/// Gives `holder` the only place, and puts a client in line for each of `waits`.
fn line_up<const N: usize>(server: &Server, waits: [&str; N]) -> [Connection; N] {
    server.connect().run(&format!("{TAKE} ID holder"));
    waits.map(|wait| server.waiter(&format!("{TAKE} ID {wait} BLOCK {wait}")))
}

#[test]
fn nobody_gets_a_place_during_a_pause_but_a_wait_still_ends() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder(), &server);
    let [mut patient, mut hurried] = line_up(&server, ["1d", "1h"]);
    client.check("CLIENT PAUSE 86400000 WRITE", "OK");

    // The lease has lapsed and the key has expired.
    server.at(3_600.0);
    assert_eq!(hurried.receive().five()[0], 1);
    client.check_still_waiting(1);
    client.check("CLIENT UNPAUSE", "OK");
    assert_eq!(patient.receive().five()[0], 0);
    replica.check_matches(&mut client);
}

#[test]
fn a_place_that_is_freed_just_before_a_pause_is_given_after_it() {
    let (server, mut client) = Server::builder().config("appendonly yes").start().connected();
    let [mut waiter] = line_up(&server, ["1h"]);
    let settle = format!("{TAKE} SETTLE holder");
    client.pipeline(["MULTI", &settle, "CLIENT PAUSE 86400000 WRITE", "EXEC"]);
    client.check_still_waiting(1);
    client.check("CLIENT UNPAUSE", "OK");
    assert_eq!(waiter.receive().five()[0], 0);
}

#[test]
fn nobody_gets_a_place_while_memory_is_full() {
    let (server, mut client) = Server::start();
    let [mut waiter] = line_up(&server, ["1h"]);
    client.check("CONFIG SET maxmemory 1", "OK");
    server.at(600.0);
    client.check_still_waiting(1);
    client.check("CONFIG SET maxmemory 0", "OK");
    assert_eq!(waiter.receive().five()[0], 0);
}

#[test]
fn a_waiters_charge_is_in_the_append_only_file_before_its_reply() {
    let builder = Server::builder().config("appendonly yes\nappendfsync always");
    let (mut server, mut client) = builder.start().connected();
    let [mut waiter] = line_up(&server, ["1h"]);
    client.run(&format!("{TAKE} SETTLE holder"));
    assert_eq!(waiter.receive().five()[0], 0);
    server.restart().check(&format!("{TAKE} EXTEND 1h"), "0 1 0 0 600000");
}

#[test]
fn wait_covers_a_waiters_charge() {
    let (server, mut client) = Server::builder().real_clock().tcp().start().connected();
    let mut replica = Replica::start(Server::builder().real_clock(), &server);
    client.check("CONFIG SET ratelimit.policies 'jobs: LEASE 1 10m'", "OK");
    client.run("RL.TAKE k jobs ID holder");
    let mut waiter = server.waiter("RL.TAKE k jobs ID a BLOCK 1h");
    client.check("WAIT 1 0", "1");

    // A change of policy writes nothing, so the replica lacks only the charge.
    replica.0.signal("STOP");
    client.check("CONFIG SET ratelimit.policies 'jobs: LEASE 2 10m'", "OK");
    assert_eq!(waiter.receive().five()[0], 0);
    waiter.check("WAIT 1 50", "0");
    replica.0.signal("CONT");
    waiter.check("WAIT 1 0", "1");
    replica.check_matches(&mut client);
}

#[test]
fn a_failover_ends_the_line_with_an_error_and_a_resend_joins_the_new_one() {
    let (server, mut client) = Server::builder().real_clock().tcp().start().connected();
    let builder = Server::builder().real_clock().tcp().config("repl-diskless-sync-delay 0");
    let Replica(heir, mut new_client) = Replica::start(builder, &server);
    let line = line_up(&server, ["1h", "2h"]);
    new_client.catch_up_with(&mut client);

    // The failover's pause starts with a place free.
    client.pipeline(["MULTI", "DEL k", "CLIENT PAUSE 86400000 WRITE", "EXEC"]);
    client.check("FAILOVER", "OK");
    for mut waiter in line {
        assert!(waiter.receive().error().starts_with("UNBLOCKED"));
    }
    client.wait_for_waiting(0);
    client.check("CLIENT UNPAUSE", "OK");
    client.catch_up_with(&mut new_client);

    let [mut waiter] = line_up(&heir, ["1h"]);
    new_client.run(&format!("{TAKE} SETTLE holder"));
    assert_eq!(waiter.receive().five()[0], 0);
    client.catch_up_with(&mut new_client);
    assert_eq!(snapshot(&mut client), snapshot(&mut new_client));
}
