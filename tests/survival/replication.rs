//! A replica holds the primary's bytes and expiries. Its own clock stays behind, and plays no part.

use crate::states::{MILLISECOND, STATES, age_a_log, balances, fill, snapshot, write_again};
use support::{Builder, Connection, SECOND, Server, Session, wait_until};

/// A replica, and a connection to it.
pub struct Replica(pub Server, pub Connection);

impl Replica {
    pub fn start(builder: Builder, primary: &Server) -> Self {
        let (server, mut client) = builder.replica_of(primary).start().connected();
        client.catch_up_with(&mut primary.connect());
        Self(server, client)
    }

    #[track_caller]
    pub fn check_matches(&mut self, primary: &mut Connection) {
        self.1.catch_up_with(primary);
        assert_eq!(snapshot(&mut self.1), snapshot(primary));
    }

    /// Drops the link and keeps the replica from coming back while `writes` run.
    fn miss(&self, primary: &mut Connection, writes: impl FnOnce(&mut Connection)) {
        self.0.signal("STOP");
        primary.check("CLIENT KILL TYPE replica", "1");
        writes(primary);
        self.0.signal("CONT");
    }
}

pub fn primary() -> (Server, Connection) {
    Server::builder().tcp().start().connected()
}

#[test]
fn replicas_with_and_without_the_module_hold_the_same_bytes() {
    let (server, mut client) = primary();
    let mut replicas = [Server::builder(), Server::builder().without_module()]
        .map(|builder| Replica::start(builder, &server));
    let mut check = |client: &mut _| replicas.iter_mut().for_each(|r| r.check_matches(client));
    fill(&server, &mut client);
    check(&mut client);
    age_a_log(&server, &mut client, &mut check);

    client.check("RL.GCRA gcra 10 7h COST 10 REFUND", "0 10 10 0 0");
    client.repeat(2, "RL.ACQUIRE brief 2 1h ann");
    client.check("RL.RELEASE brief ann", "1");
    client.check("EXISTS gcra brief", "0");
    check(&mut client);
    assert_eq!(client.figure("stats", "sync_full"), 2);
}

#[test]
fn a_log_past_ten_thousand_entries_replicates_as_small_patches() {
    const CALLS: u64 = 12_000;
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    for _ in 0..CALLS {
        server.advance(100);
        assert_eq!(client.run("RL.SLIDING k 1000000 1m").five()[0], 0);
    }
    replica.check_matches(&mut client);
    assert!(client.run("STRLEN k").integer() > 50_000);
    assert!(client.figure("replication", "master_repl_offset") < CALLS * 250);
}

#[test]
fn receipts_and_leases_come_and_go_on_the_replica_too() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    let take = "RL.TAKE k 'GCRA 9000 1s, 900000/3s OF tokens, LEASE 1000 2s'";
    // The gap between calls grows the key, keeps it steady, and shrinks it.
    for (stage, (calls, gap_ms)) in [(600, 10), (600, 10), (40, 500)].into_iter().enumerate() {
        for call in 0..calls {
            server.advance(gap_ms * MILLISECOND);
            let cost = 1 + call * stage;
            let charged =
                client.run(&format!("{take} COST tokens={cost} ID {stage}:{call} KEEP 4s"));
            assert_eq!(charged.five()[0], 0, "{charged}");
            client.run(&format!("{take} COST tokens=1 SETTLE {stage}:{}", call * 9 / 10)).five();
        }
        replica.check_matches(&mut client);
    }
    assert!(client.run("STRLEN k").integer() < 1_500);
}

#[test]
fn a_promoted_replica_recovers_from_patches_to_a_key_that_it_had_lost() {
    for state in STATES.iter().filter(|state| ["long-log", "receipts"].contains(&state.key)) {
        let (mut server, mut client) = primary();
        let mut replica = Replica::start(Server::builder().config("replica-read-only no"), &server);
        state.prime(&server, &mut client);
        replica.check_matches(&mut client);
        replica.1.check(&format!("DEL {}", state.key), "1");
        client.run(&state.write(&server));
        replica.1.catch_up_with(&mut client);
        let length = format!("STRLEN {}", state.key);
        assert!((1..client.run(&length).integer()).contains(&replica.1.run(&length).integer()));
        let expiry = format!("PEXPIRETIME {}", state.key);
        assert_eq!(replica.1.run(&expiry), client.run(&expiry));
        server.kill();

        let Replica(heir, mut client) = replica;
        heir.set_clock(server.clock());
        client.check("REPLICAOF NO ONE", "OK");
        client.check(&state.write(&heir), "0 1000 999 0 3600000");
        assert!(client.run(&format!("PTTL {}", state.key)).integer() > 0);
    }
}

#[test]
fn patches_bring_their_expiry_once_a_server_has_had_a_replica() {
    let builder = Server::builder().tcp().config("enable-module-command yes");
    let (server, mut client) = builder.start().connected();
    client.pipeline((0..300).map(|id| format!("RL.TAKE k 1000/hour ID {id}")));
    // Each command that is replicated counts as a change. A call that empties a journal has more.
    let commands = |client: &mut Connection, id: &str| {
        let call = |number| {
            let before = client.figure("persistence", "rdb_changes_since_last_save");
            client.run(&format!("RL.TAKE k 1000/hour ID {id}{number}"));
            client.figure("persistence", "rdb_changes_since_last_save") - before
        };
        (0..3).map(call).min().expect("three calls")
    };
    let alone = commands(&mut client, "a");
    drop(Replica::start(Server::builder(), &server));
    // The end of a snapshot can reset that count.
    wait_until("the snapshot ends", || client.figure("persistence", "rdb_bgsave_in_progress") == 0);
    assert_eq!(commands(&mut client, "b"), alone + 1);
    client.check_nothing_is_left();
    assert_eq!(commands(&mut client, "c"), alone + 1);
}

#[test]
fn lapsed_leases_are_swept_from_the_replica_too() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    client.pipeline((0..200).map(|holder| format!("RL.ACQUIRE k 1000 1s {holder}")));
    client.pipeline(["RL.ACQUIRE k 1000 1h ann", "RL.ACQUIRE k 1000 2h bob"]);
    server.advance(2 * SECOND);
    client.check("RL.RELEASE k bob", "1");
    assert!(client.run("ZCARD k").integer() < 200);
    replica.check_matches(&mut client);
}

#[test]
fn a_stalled_replica_catches_up_to_the_same_bytes() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder(), &server);
    replica.0.signal("STOP");
    fill(&server, &mut client);
    age_a_log(&server, &mut client, |_| {});
    // It wakes after the early expiries in its backlog have passed.
    replica.0.set_clock(server.clock());
    replica.0.signal("CONT");
    replica.check_matches(&mut client);
    assert_eq!(client.figure("stats", "sync_full"), 1);
}

#[test]
fn a_partial_resync_brings_the_writes_made_with_no_replica_attached() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    fill(&server, &mut client);
    replica.check_matches(&mut client);
    replica.miss(&mut client, |client| {
        write_again(&server, client);
        age_a_log(&server, client, |_| {});
    });
    replica.check_matches(&mut client);
    assert_eq!(client.figure("stats", "sync_partial_ok"), 1);
    assert_eq!(client.figure("stats", "sync_full"), 1);
}

#[test]
fn a_replica_with_the_module_still_loads_without_a_disk() {
    let config = "repl-diskless-sync yes\nrepl-backlog-size 16kb";
    let (server, mut client) = Server::builder().tcp().config(config).start().connected();
    fill(&server, &mut client);
    let mut replica =
        Replica::start(Server::builder().config("repl-diskless-load swapdb"), &server);
    replica.check_matches(&mut client);

    // This overruns the backlog, so the replica loads anew beside the data that it is serving.
    replica.miss(&mut client, |client| age_a_log(&server, client, |_| {}));
    wait_until("the second full sync", || client.figure("stats", "sync_full") == 2);
    write_again(&server, &mut client);
    replica.check_matches(&mut client);
    assert!(!replica.0.directory().join("dump.rdb").exists(), "{}", replica.0.log());
}

#[test]
fn a_promoted_replica_keeps_every_balance() {
    let (mut server, mut client) = primary();
    let mut replica = Replica::start(Server::builder(), &server);
    fill(&server, &mut client);
    replica.check_matches(&mut client);
    let before = balances(&mut client);
    server.kill();

    let Replica(heir, mut client) = replica;
    heir.set_clock(server.clock());
    client.check("REPLICAOF NO ONE", "OK");
    assert_eq!(balances(&mut client), before);
    write_again(&heir, &mut client);
}

#[test]
fn a_replica_answers_reads_and_refuses_writes() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder(), &server);
    fill(&server, &mut client);
    replica.check_matches(&mut client);
    replica.0.set_clock(server.clock());

    for state in &STATES {
        replica.1.check_error(&state.refusal(), "READONLY");
        let inspect = format!("RL.INSPECT {}", state.key);
        replica.1.check(&inspect, &client.run(&inspect).to_string());
    }
    replica.1.check_error("RL.RELEASE leases ann", "READONLY");
    replica.1.check_error("RL.GCRA gcra 10 7h PEEK", "READONLY");
    let peek = "RL.CHECK_RO gcra 'GCRA 10 7h' 1 long-log 'SLIDING 1000 1h' 1 new 'FIXED 5 1s' 1";
    assert_eq!(replica.1.run(peek).five(), client.run(peek).five());
    replica.check_matches(&mut client);
}
