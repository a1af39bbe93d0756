//! Every balance outlives `kill -9`, in files that need no module.

use crate::states::{age_a_log, balances, fill, snapshot, write_again};
use support::{Builder, Connection, SECOND, Server, Session, wait_until};

fn with_aof(config: &str) -> (Server, Connection) {
    Server::builder().config("appendonly yes").config(config).start().connected()
}

/// Syncing every write is slow, so the bulk is written first. This covers it too.
fn sync_every_write(server: &Server, client: &mut Connection) {
    client.check("CONFIG SET appendfsync always", "OK");
    write_again(server, client);
}

/// Kills the server and starts it later, first with the module and then without.
fn check_restarts(mut server: Server, mut client: Connection) {
    // A replay that read the clock would now date every unit wrongly.
    server.advance(2 * SECOND);
    let (stored, told) = (snapshot(&mut client), balances(&mut client));
    let mut client = server.restart();
    assert_eq!(snapshot(&mut client), stored);
    assert_eq!(balances(&mut client), told);

    let mut client = server.restart_with(Builder::without_module);
    client.check_error("RL.INSPECT gcra", "unknown command");
    assert_eq!(snapshot(&mut client), stored);
}

#[test]
fn an_append_only_file_keeps_every_balance() {
    let (server, mut client) = with_aof("");
    fill(&server, &mut client);
    age_a_log(&server, &mut client, |_| {});
    sync_every_write(&server, &mut client);
    check_restarts(server, client);
}

#[test]
fn a_rewritten_file_keeps_every_balance_with_and_without_the_preamble() {
    for preamble in ["yes", "no"] {
        let (server, mut client) = with_aof(&format!("aof-use-rdb-preamble {preamble}"));
        fill(&server, &mut client);
        // The rewrite holds a log with an expiry that is long past when the patches after it load.
        let mut stages = 0;
        age_a_log(&server, &mut client, |client| {
            stages += 1;
            if stages == 2 {
                rewrite(client);
            }
        });
        sync_every_write(&server, &mut client);
        check_restarts(server, client);
    }
}

fn rewrite(client: &mut Connection) {
    client.check("BGREWRITEAOF", "Background append only file rewriting started");
    wait_until("the rewrite ends", || client.figure("persistence", "aof_rewrite_in_progress") == 0);
    assert_eq!(client.info("persistence")["aof_last_bgrewrite_status"], "ok");
}

#[test]
fn a_log_is_whole_after_a_crash_at_each_stage_of_its_life() {
    let (server, mut client) = with_aof("appendfsync no");
    let (mut twin, _) = with_aof("");
    age_a_log(&server, &mut client, |client| {
        assert_eq!(snapshot(&mut twin.restart_from_the_aof_of(&server)), snapshot(client));
    });
}

#[test]
fn a_snapshot_keeps_every_balance() {
    let (server, mut client) = Server::start();
    fill(&server, &mut client);
    age_a_log(&server, &mut client, |_| {});
    client.check("SAVE", "OK");
    check_restarts(server, client);
}

#[test]
fn a_caller_with_quota_left_still_has_it_after_a_restart() {
    let (mut server, mut client) = with_aof("appendfsync always");
    // Replayed at one instant, these twenty calls would use up the limit.
    for _ in 0..20 {
        server.advance(60 * SECOND);
        client.pipeline(["RL.GCRA ours 10 1m", "CL.THROTTLE theirs 9 10 60"]);
    }
    let mut client = server.restart();
    client.check("RL.GCRA ours 10 1m", "0 10 8 0 12000");
    client.check("CL.THROTTLE theirs 9 10 60", "0 10 8 -1 12");
}

#[test]
fn dump_and_restore_carry_every_balance_to_another_server() {
    let (source, mut from) = Server::start();
    let (target, mut to) = Server::start();
    fill(&source, &mut from);
    target.set_clock(source.clock());
    for (key, (_, expiry)) in snapshot(&mut from) {
        let (dump, expiry) = (from.call(&[b"DUMP", &key]), expiry.max(0).to_string());
        let restored = to.call(&[b"RESTORE", &key, expiry.as_bytes(), dump.bytes(), b"ABSTTL"]);
        assert_eq!(restored.to_string(), "OK");
    }
    assert_eq!(balances(&mut to), balances(&mut from));

    write_again(&source, &mut from);
    write_again(&target, &mut to);
    assert_eq!(snapshot(&mut to), snapshot(&mut from));
}
