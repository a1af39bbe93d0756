//! Waiting for a place: `BLOCK` under a `LEASE`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use support::{Connection, Random, SECOND, Server, Session};

const TAKE: &str = "RL.TAKE k 'LEASE 1 10m'";
const GOES: &str = "0 1 0 0 600000";

/// A server on which the job `holder` has the only place.
fn start() -> (Server, Connection) {
    let builder = Server::builder().config("enable-module-command yes");
    let (server, mut client) = builder.start().connected();
    client.check(&format!("{TAKE} ID holder"), GOES);
    (server, client)
}

fn join(server: &Server, id: &str) -> Connection {
    server.waiter(&format!("{TAKE} ID {id} BLOCK 1h"))
}

#[track_caller]
fn check_reply(waiter: &mut Connection, expected: &str) {
    assert_eq!(waiter.receive().to_string(), expected);
}

#[test]
fn four_jobs_that_may_wait_a_minute_for_two_places_all_run() {
    let (server, mut client) = Server::start();
    let call = |rest: &str| format!("RL.TAKE k 'LEASE 2 10m' {rest}");
    client.check(&call("ID a BLOCK 1m"), "0 2 1 0 600000");
    client.check(&call("ID b BLOCK 1m"), "0 2 0 0 600000");
    let [mut c, mut d] = ["ID c BLOCK 1m", "ID d BLOCK 1m"].map(|rest| server.waiter(&call(rest)));

    server.at(20.0);
    client.run(&call("SETTLE b"));
    check_reply(&mut c, "0 2 0 0 600000");
    client.check_still_waiting(1);
    client.run(&call("CANCEL a"));
    check_reply(&mut d, "0 2 0 0 600000");
}

#[test]
fn a_waiter_is_charged_and_counted_only_when_it_goes() {
    let (server, mut client) = start();
    let before = client.run("GET k");
    let mut waiter =
        server.waiter("RL.TAKE k 'LEASE 1 10m, FIXED 9 1h' COST 4 ID a BLOCK 1h VERBOSE");
    let counts = |client: &mut Connection| {
        ["allowed", "limited"].map(|name| client.figure("ratelimit", &format!("ratelimit_{name}")))
    };
    client.check_still_waiting(1);
    assert_eq!((client.run("GET k"), counts(&mut client)), (before, [1, 0]));

    server.at(60.0);
    client.run(&format!("{TAKE} SETTLE holder"));
    assert_eq!(waiter.receive().field("status").to_string(), "allowed");
    assert_eq!(counts(&mut client), [2, 0]);
    client.check("RL.FIXED k 9 1h COST 0", "0 9 5 0 3600000");
}

#[test]
fn a_place_comes_free_when_the_key_goes() {
    for removal in ["DEL k", "UNLINK k", "FLUSHALL", "RENAME k j", "SWAPDB 0 1", "PEXPIRE k 1"] {
        let (server, mut client) = start();
        let [mut first, _second] = ["a", "b"].map(|id| join(&server, id));
        client.run(removal);
        server.at(1.0);
        assert_eq!(first.receive().five()[..4], [0, 1, 0, 0], "{removal}");
        client.check_still_waiting(1);
    }
}

#[test]
fn a_place_comes_free_when_its_lease_lapses_and_not_before() {
    let (server, mut client) = start();
    let [mut first, mut second] = ["a", "b"].map(|id| join(&server, id));
    server.at(500.0);
    client.check(&format!("{TAKE} EXTEND holder"), GOES);
    server.at(1_099.999_999);
    client.check_still_waiting(2);
    server.at(1_100.0);
    check_reply(&mut first, GOES);

    // By now the key has expired too.
    server.at(3_000.0);
    check_reply(&mut second, GOES);
    client.check_nothing_is_left();
}

#[test]
fn a_waiter_meets_its_policy_as_it_is_by_then() {
    let (server, mut client) = start();
    client.check("CONFIG SET ratelimit.policies 'jobs: LEASE 1 10m'", "OK");
    let [mut a, mut b, mut c] =
        ["a", "b", "c"].map(|id| server.waiter(&format!("RL.TAKE k jobs ID {id} BLOCK 1h")));
    client.check("CONFIG SET ratelimit.policies 'jobs: LEASE 3 10m'", "OK");
    check_reply(&mut a, "0 3 1 0 600000");
    check_reply(&mut b, "0 3 0 0 600000");
    client.check("CONFIG SET ratelimit.policies 'other: 1/s'", "OK");
    assert!(c.receive().error().contains("'jobs'"));
}

#[test]
fn an_assignment_with_a_higher_limit_frees_a_place() {
    let (server, mut client) = start();
    let mut waiter = server.waiter("RL.TAKE k 'jobs: LEASE 1 10m' ID a BLOCK 1h");
    client.check("RL.ASSIGN k jobs 'LEASE 2 10m'", "OK");
    check_reply(&mut waiter, "0 2 0 0 600000");
}

#[test]
fn a_key_of_another_type_ends_the_wait_with_an_error() {
    let (server, mut client) = start();
    let mut waiter = join(&server, "a");
    client.pipeline(["MULTI", "DEL k", "LPUSH k item", "EXEC"]);
    assert!(waiter.receive().error().starts_with("WRONGTYPE"));
    client.check_nothing_is_left();
}

#[test]
fn nobody_jumps_the_line_but_a_holder_needs_no_new_place() {
    let (server, mut client) = start();
    let mut waiter = join(&server, "a");
    client.check(&format!("{TAKE} ID holder"), GOES);
    client.check("RL.TAKE k 5/minute ID other", "0 5 4 0 60000");

    let modes = ["SETTLE holder", "ID b", "ID b RESERVE 1h", "ID b BLOCK 1h", "PEEK"];
    client.check("MULTI", "OK");
    client.pipeline(modes.map(|mode| format!("{TAKE} {mode}")));
    let replies = client.run("EXEC");
    assert!(replies.items().iter().map(|reply| reply.five()[0]).eq([0, 1, 1, 1, 1]), "{replies}");
    check_reply(&mut waiter, GOES);
    client.check_nothing_is_left();
}

#[test]
fn the_first_in_line_waits_for_its_other_limits_without_booking_them() {
    let (server, mut client) = start();
    let call = |rest: &str| format!("RL.TAKE k 'LEASE 1 10m, FIXED 1 1m' {rest}");
    let mut hurried = server.waiter(&call("ID a BLOCK 59s"));
    let leaver = server.waiter(&call("ID b BLOCK 1h"));
    let mut patient = server.waiter(&call("ID c BLOCK 1h"));
    client.pipeline(["RL.FIXED k 1 1m", &call("SETTLE holder")]);
    assert_eq!(hurried.receive().five()[..4], [1, 1, 0, 1_000]);

    client.check_still_waiting(2);
    drop(leaver);
    client.wait_for_waiting(1);
    server.at(60.0);
    assert_eq!(patient.receive().five()[..4], [0, 1, 0, 0]);
}

#[test]
fn a_call_that_another_limit_refuses_does_not_join() {
    let (_server, mut client) = start();
    client.run("RL.FIXED k 1 1d");
    assert_eq!(client.run("RL.TAKE k 'LEASE 1 10m, FIXED 1 1d' ID a BLOCK 1h").five()[0], 1);
    client.check("RL.TAKE k 'LEASE 0 10m' ID a BLOCK 1h", "1 0 0 -1 0");
}

#[test]
fn at_the_end_of_its_wait_a_waiter_gets_the_usual_refusal() {
    let (server, mut client) = start();
    let mut first = server.waiter(&format!("{TAKE} ID a BLOCK 2m"));
    let mut second = server.waiter("RL.CHECK k 'LEASE 1 10m' 1 'ID b BLOCK 1m'");
    server.at(59.999_999);
    client.check_still_waiting(2);
    server.at(60.0);
    check_reply(&mut second, "1 1 0 540000 540000 [[1 1 0 540000 540000]]");
    server.at(120.0);
    check_reply(&mut first, "1 1 0 480000 480000");
    assert_eq!(client.figure("ratelimit", "ratelimit_limited"), 2);
}

#[test]
fn cancel_takes_its_id_out_of_the_line_and_succeeds() {
    let (server, mut client) = start();
    let [mut first, mut second] = ["a", "b"].map(|id| join(&server, id));
    let cancelled = client.run(&format!("{TAKE} CANCEL a VERBOSE"));
    assert_eq!(cancelled.field("status").to_string(), "settled");
    check_reply(&mut first, "1 1 0 -1 600000");
    client.check(&format!("{TAKE} CANCEL stranger"), "1 1 0 -1 600000");
    client.run(&format!("{TAKE} SETTLE holder"));
    check_reply(&mut second, GOES);
}

#[test]
fn a_resend_takes_the_position_of_its_id() {
    let (server, mut client) = start();
    let [mut a, mut b, _c] = ["a", "b", "c"].map(|id| join(&server, id));
    let [mut b_again, mut a_again] = ["b", "a"].map(|id| join(&server, id));
    check_reply(&mut a, "1 1 0 600000 600000");
    check_reply(&mut b, "1 1 0 600000 600000");
    client.run(&format!("{TAKE} SETTLE holder"));
    check_reply(&mut a_again, GOES);
    client.run(&format!("{TAKE} SETTLE a"));
    check_reply(&mut b_again, GOES);
}

#[test]
fn a_ban_refuses_the_whole_line_at_once() {
    for ban in ["RL.BAN k 1d", "RL.GCRA k 1 1h BAN 1d"] {
        let (server, mut client) = start();
        let line = ["a", "b", "c"].map(|id| join(&server, id));
        client.repeat(2, ban);
        for mut waiter in line {
            check_reply(&mut waiter, "1 1 0 86400000 86400000");
        }
    }
}

#[test]
fn each_database_has_its_own_line() {
    let (server, mut client) = start();
    let (_other, mut waiter) = (join(&server, "a"), server.connect());
    client.check("SELECT 1", "OK");
    client.check(&format!("{TAKE} ID first"), GOES);
    waiter.check("SELECT 1", "OK");
    server.hold(&mut waiter, &format!("{TAKE} ID a BLOCK 1h"));
    client.run(&format!("{TAKE} SETTLE first"));
    check_reply(&mut waiter, GOES);
    client.check(&format!("{TAKE} EXTEND a"), GOES);
    client.check_still_waiting(1);
}

#[test]
fn every_one_of_many_lines_notices_a_flush() {
    let (server, mut client) = Server::start();
    let waiters = (0..350).map(|key| {
        let mut waiter = server.connect();
        waiter.run(&format!("RL.TAKE k{key} 'LEASE 1 10m' ID holder"));
        waiter.send(&format!("RL.TAKE k{key} 'LEASE 1 10m' ID a BLOCK 1h"));
        waiter
    });
    let mut waiters: Vec<_> = waiters.collect();
    client.wait_for_waiting(waiters.len());
    client.check("FLUSHALL", "OK");
    waiters.iter_mut().for_each(|waiter| check_reply(waiter, GOES));
}

#[test]
fn client_unblock_gives_one_error_and_the_next_in_line_moves_up() {
    for (how, error) in [("TIMEOUT", "ERR unblocked before"), ("ERROR", "UNBLOCKED")] {
        let (server, mut client) = start();
        let mut first = server.connect();
        let id = server.hold(&mut first, &format!("{TAKE} ID a BLOCK 1h"));
        let mut second = join(&server, "b");
        let unblock = format!("CLIENT UNBLOCK {id} {how}");
        client.pipeline(["MULTI", &format!("{TAKE} SETTLE holder"), &unblock, "EXEC"]);
        assert!(first.receive().error().starts_with(error));
        first.check("PING", "PONG");
        check_reply(&mut second, GOES);
        client.check_nothing_is_left();
    }
}

#[test]
fn the_module_stays_while_there_is_a_line() {
    let (server, mut client) = start();
    let line = ["a", "b", "c"].map(|id| server.waiter(&format!("{TAKE} ID {id} BLOCK 1s")));
    client.check_error("MODULE UNLOAD ratelimit", "blocked clients");
    client.check_still_waiting(3);
    drop(line);
    client.check_nothing_is_left();
    assert_eq!(client.run("RL.INSPECT k VERBOSE").field("receipts").integer(), 1);
}

#[test]
fn workers_that_come_crash_and_leave_go_in_order_and_five_at_a_time() {
    const TTL: u64 = 60 * SECOND;
    let (server, mut client) = Server::start();
    let call = |mode: &str, id: usize| format!("RL.TAKE k 'LEASE 5 1m' {mode} {id}");
    let (mut random, mut arrivals) = (Random(20), 0..200);
    let (mut line, mut holders) = (VecDeque::new(), Vec::new());
    let mut longest_line = 0;

    while !(arrivals.is_empty() && line.is_empty()) {
        match random.below(20) {
            0..11 => line.extend(arrivals.next().map(|id| {
                let mut worker = server.connect();
                worker.send(&format!("{} BLOCK 1d", call("ID", id)));
                (id, worker)
            })),
            11..16 if !holders.is_empty() => {
                let (id, _) = holders.swap_remove(random.below(holders.len() as u64) as usize);
                assert_eq!(client.run(&call("SETTLE", id)).five()[0], 0);
            }
            how @ 16..18 if !line.is_empty() => {
                let (id, mut worker) =
                    line.remove(random.below(line.len() as u64) as usize).unwrap();
                if how == 16 {
                    assert_eq!(client.run(&call("CANCEL", id)).five()[0], 0);
                    assert_eq!(worker.receive().five()[3], -1);
                }
            }
            // A holder that has not settled within its `ttl` has crashed.
            _ => server.advance(TTL / 3),
        }
        holders.retain(|(_, lapse)| *lapse > server.clock());
        while holders.len() < 5
            && let Some((id, mut worker)) = line.pop_front()
        {
            assert_eq!(worker.receive().five()[0], 0);
            holders.push((id, server.clock() + TTL));
        }
        client.wait_for_waiting(line.len());
        let remaining = client.run("RL.TAKE k 'LEASE 5 1m' COST 0").five()[2];
        assert_eq!(remaining as usize, 5 - holders.len());
        longest_line = longest_line.max(line.len());
    }
    assert!(longest_line > 20, "{longest_line}");
}

#[test]
fn racing_workers_all_get_places_and_never_too_many() {
    let server = Server::builder().real_clock().start();
    let running = AtomicUsize::new(0);
    thread::scope(|scope| {
        for worker in 0..20 {
            let (mut client, running) = (server.connect(), &running);
            scope.spawn(move || {
                for job in 0..50 {
                    let call = |mode| format!("RL.TAKE k 'LEASE 5 1h' {mode} {worker}:{job}");
                    assert_eq!(client.run(&call("BLOCK 1h ID")).five()[0], 0);
                    assert!(running.fetch_add(1, Ordering::SeqCst) < 5);
                    client.check("PING", "PONG");
                    running.fetch_sub(1, Ordering::SeqCst);
                    assert_eq!(client.run(&call("SETTLE")).five()[0], 0);
                }
            });
        }
    });
}
