//! Traffic can't rebuild an assignment or a grant, so its key lasts as long as it does.

use crate::replication::{Replica, primary};
use crate::states::{MILLISECOND, STATES, balances, fill, snapshot};
use support::{Connection, Server, Session, wait_until};

const NEVER: i64 = -1;
const DAY: i64 = 86_400;

/// Each call, and the key's time to live after it, in seconds.
const LIFE: [(&str, i64); 13] = [
    ("RL.FIXED k 5 1h", 3_600),
    ("RL.ASSIGN k api 'FIXED 0 1h CREDIT' FOR 1d", DAY),
    ("RL.ASSIGN k api 'FIXED 0 1h CREDIT'", NEVER),
    ("RL.FIXED k 5 1h", NEVER),
    ("RL.UNASSIGN k api", 3_600),
    ("RL.GRANT k trial usd=5 FOR 1d", 8 * DAY),
    ("RL.GRANT k paid 5", NEVER),
    ("RL.FIXED k 0 1d CREDIT COST 4", NEVER),
    ("RL.FIXED k 0 1d CREDIT ID last", 8 * DAY),
    ("RL.FIXED k 0 1d CREDIT CANCEL last", NEVER),
    ("RL.RESET k", NEVER),
    ("RL.REVOKE k trial", NEVER),
    ("RL.REVOKE k paid", 7 * DAY),
];

/// Plays [`LIFE`] on a value that is replicated whole and on one that is patched.
fn live(server: &Server, client: &mut Connection, mut check: impl FnMut(&mut Connection)) {
    for entries in [0, 1_000] {
        client.run("DEL k");
        for _ in 0..entries {
            server.advance(MILLISECOND);
            client.run("RL.SLIDING k 1000 1m");
        }
        for (call, ttl) in LIFE {
            client.run(call);
            assert_eq!(client.run("TTL k").integer(), ttl, "{call} after {entries} entries");
            check(client);
        }
    }
    assert!(client.run("RL.INSPECT k VERBOSE").to_string().contains("id paid"));
}

#[test]
fn a_key_gains_and_loses_its_expiry_alike_on_the_replica() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    live(&server, &mut client, |client| replica.check_matches(client));
    assert!(replica.1.info("commandstats").contains_key("cmdstat_persist"), "no patch was tested");
}

#[test]
fn a_key_has_its_expiry_or_none_after_a_crash_at_each_step() {
    let (server, mut client) = Server::builder().config("appendonly yes").start().connected();
    let mut twin = Server::builder().without_module().config("appendonly yes").start();
    client.check("CONFIG SET appendfsync no", "OK");
    live(&server, &mut client, |client| {
        assert_eq!(snapshot(&mut twin.restart_from_the_aof_of(&server)), snapshot(client));
    });
}

#[test]
fn a_key_that_lost_its_expiry_outlives_the_old_one_in_a_replay() {
    let (mut server, mut client) =
        Server::builder().config("appendonly yes\nappendfsync always").start().connected();
    client.pipeline((0..5).map(|id| format!("RL.GRANT k trial{id} 1 FOR 1h")));
    client.check("RL.GRANT k paid 500", "505");
    server.at(30.0 * DAY as f64);
    server.restart().check("RL.FIXED k 0 1mo CREDIT", "0 0 499 0 0");
}

#[test]
fn only_allkeys_eviction_takes_a_lasting_assignment_or_credit() {
    let lasting = || STATES.iter().filter(|state| state.is_lasting);
    for policy in ["lru", "lfu", "random", "ttl"] {
        let (server, mut client) = Server::start();
        fill(&server, &mut client);
        let (stored, told) = (snapshot(&mut client), balances(&mut client));
        let mut evict = |policy: &str, left: usize| {
            client.check(&format!("CONFIG SET maxmemory-policy {policy} maxmemory 1"), "OK");
            wait_until(policy, || client.run("DBSIZE").integer() as usize <= left);
            client.check_error("RL.GRANT credit more 5", "OOM");
            client.check("CONFIG SET maxmemory 0", "OK");
            snapshot(&mut client)
        };
        assert_eq!(evict("noeviction", STATES.len()), stored);
        assert_eq!(
            evict(&format!("volatile-{policy}"), lasting().count()).len(),
            lasting().count()
        );
        let mut caller = server.connect();
        lasting()
            .for_each(|state| assert_eq!(caller.run(&state.refusal()).five(), told[state.key]));
        if policy != "ttl" {
            assert!(evict(&format!("allkeys-{policy}"), 0).is_empty());
        }
    }
}

#[test]
fn a_full_server_still_lets_an_operator_take_back_and_reset() {
    let (_server, mut client) = Server::start();
    client.pipeline(["RL.ASSIGN k api 5/hour", "RL.GRANT k g 7", "RL.TAKE k api"]);
    client.check("CONFIG SET maxmemory-policy noeviction maxmemory 1", "OK");
    client.check_error("RL.ASSIGN k api 9/hour", "OOM");
    client.check_error("RL.GRANT k more 7", "OOM");
    let replies = client.pipeline(["RL.UNASSIGN k api", "RL.REVOKE k g", "RL.RESET k"]);
    assert_eq!(replies.iter().map(|reply| reply.integer()).collect::<Vec<_>>(), [1, 7, 1]);
}

#[test]
fn a_promoted_replica_repeats_no_warning_and_no_grant_and_limits_without_the_policy() {
    let (mut server, mut client) = primary();
    let mut replica = Replica::start(Server::builder(), &server);
    client.check("CONFIG SET ratelimit.policies 'pro: FIXED 100 1h CREDIT WARN 80%'", "OK");
    client.pipeline(["RL.ASSIGN k api pro", "RL.GRANT k g 50"]);
    client.check("RL.TAKE k api COST 120 ID a", "0 100 30 0 3600000");
    replica.check_matches(&mut client);
    server.kill();

    let Replica(_heir, mut client) = replica;
    client.check("REPLICAOF NO ONE", "OK");
    client.check("RL.GRANT k g 50", "30");
    let take = "RL.TAKE k 'api: FIXED 90 1h CREDIT WARN 80%'";
    client.check(&format!("{take} CANCEL a"), "0 90 140 0 0");
    client.check(&format!("{take} COST 85"), "0 90 55 0 3600000");
    assert_eq!(client.run("RL.EVENTS 0").items()[1].items(), []);
}
