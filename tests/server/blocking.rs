//! `BLOCK`: the server holds a reply until the turn.

use std::thread::sleep;
use std::time::Duration;

use support::{Connection, Server, Session};

/// One turn an hour, so a second caller waits for as long as a test needs.
const HOURLY: &str = "RL.GCRA k 1 1h BLOCK 365d";

fn start() -> (Server, Connection) {
    Server::builder().real_clock().config("enable-module-command yes").start().connected()
}

/// A client that is waiting for its turn, and its id.
fn waiter(server: &Server, client: &mut Connection) -> (Connection, i64) {
    client.run("RL.GCRA k 1 1h");
    let mut waiter = server.connect();
    let id = waiter.run("CLIENT ID").integer();
    waiter.send(HOURLY);
    client.wait_for_waiting(1);
    (waiter, id)
}

fn micros(client: &mut Connection) -> i64 {
    let time = client.run("TIME");
    let part = |index: usize| time.items()[index].to_string().parse::<i64>().unwrap();
    part(0) * 1_000_000 + part(1)
}

#[test]
fn the_reply_waits_for_the_turn_to_the_microsecond() {
    for (call, reply) in [
        ("RL.GCRA k 1 20ms BLOCK 1s", "0 1 0 0 20"),
        ("RL.TOKEN k 1 1 20ms BLOCK 1s", "0 1 0 0 20"),
        ("RL.LEAKY k 2 1 20ms BLOCK 1s", "0 2 0 0 20"),
        ("RL.CHECK k 'GCRA 1 20ms' 1 BLOCK 1s", "0 1 0 0 20 [[0 1 0 0 20]]"),
    ] {
        let (server, mut client) = Server::start();
        assert_eq!(client.run(call).five()[3], 0, "the first turn is now");
        let mut waiter = server.connect();
        waiter.send(call);
        client.wait_for_waiting(1);

        // The server looks at its timers at least every 20 ms, so it gets three chances to be early.
        server.at(0.019_999);
        sleep(Duration::from_millis(60));
        assert_eq!(client.figure("ratelimit", "ratelimit_waiting"), 1, "{call} was early");
        server.at(0.02);
        assert_eq!(waiter.receive().to_string(), reply);
    }
}

#[test]
fn twelve_crawlers_are_each_served_once_and_never_early() {
    let (server, mut client) = start();
    let mut crawlers: Vec<_> = (0..12).map(|_| server.connect()).collect();
    let began = micros(&mut client);
    for crawler in &mut crawlers {
        crawler.send("RL.GCRA site 50 1s BURST 1 BLOCK 1m");
        crawler.send("TIME");
    }
    let mut served: Vec<_> = (crawlers.iter_mut())
        .map(|crawler| {
            assert_eq!(crawler.receive().five()[..4], [0, 1, 0, 0]);
            let time = crawler.receive();
            format!("{}{:0>6}", time.items()[0], time.items()[1].to_string())
                .parse::<i64>()
                .unwrap()
        })
        .collect();
    served.sort_unstable();
    assert!(
        served.iter().zip(0..).all(|(time, turn)| *time >= began + turn * 20_000),
        "{began} {served:?}"
    );
    client.check_nothing_is_left();
}

#[test]
fn a_turn_too_far_away_is_refused_at_once() {
    let (_server, mut client) = Server::start();
    client.run(HOURLY);
    client.check("RL.GCRA k 1 1h BLOCK 59m", "1 1 0 60000 3600000");
    client.check("RL.GCRA k 1 1h BLOCK 2h SHADOW", "0 1 0 0 3600000");
}

#[test]
fn in_multi_and_in_scripts_only_a_turn_that_is_now_passes() {
    let (_server, mut client) = Server::start();
    let replies = client.pipeline(["MULTI", HOURLY, HOURLY, "EXEC"]);
    assert_eq!(replies[3].to_string(), "[0 1 0 0 3600000] [1 1 0 3600000 3600000]");
    let script =
        r#"EVAL "return redis.call('RL.LEAKY', KEYS[1], 5, 1, '1h', 'BLOCK', '1d')" 1 queue"#;
    client.check(script, "0 5 4 0 3600000");
    client.check(script, "1 5 4 3600000 3600000");
}

#[test]
fn an_unload_forgets_who_has_left_so_their_turns_stay_spent() {
    let (server, mut client) = start();
    drop(waiter(&server, &mut client));
    client.check_nothing_is_left();
    assert!(client.run("RL.GCRA k 1 1h").five()[3] > 3_600_000, "the booking stands");
}

#[test]
fn client_unblock_gives_an_error_and_never_an_allowance() {
    let (server, mut client) = start();
    for (how, error) in [("TIMEOUT", "ERR unblocked before the turn"), ("ERROR", "UNBLOCKED")] {
        let (mut waiter, id) = waiter(&server, &mut client);
        client.check(&format!("CLIENT UNBLOCK {id} {how}"), "1");
        assert!(waiter.receive().error().starts_with(error));
        waiter.check("PING", "PONG");
        client.check_nothing_is_left();
    }
}

#[test]
fn demotion_to_a_replica_releases_waiters_with_an_error() {
    let primary = Server::builder().real_clock().tcp().start();
    let (server, mut client) = start();
    let (mut waiter, _) = waiter(&server, &mut client);
    client.check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "OK");
    assert!(waiter.receive().error().starts_with("UNBLOCKED"));
    client.check_nothing_is_left();
}

#[test]
fn a_turn_that_comes_during_a_write_pause_is_answered() {
    let (server, mut client) = Server::builder().config("appendonly yes").start().connected();
    let mut waiter = server.connect();
    client.run("RL.GCRA k 1 20ms");
    waiter.send("RL.GCRA k 1 20ms BLOCK 1s");
    client.wait_for_waiting(1);
    client.check("CLIENT PAUSE 60000 WRITE", "OK");
    server.at(0.02);
    assert_eq!(waiter.receive().to_string(), "0 1 0 0 20");
    client.check("CLIENT UNPAUSE", "OK");
}

#[test]
fn the_module_stays_while_clients_wait_and_can_go_once_they_have_left() {
    let (server, mut client) = start();
    client.run(HOURLY);
    let mut crowd: Vec<_> = (0..500).map(|_| server.connect()).collect();
    crowd.iter_mut().for_each(|waiter| waiter.send(HOURLY));
    client.wait_for_waiting(500);
    client.check_error("MODULE UNLOAD ratelimit", "blocked clients");
    assert_eq!(client.run("RL.GCRA other 1 1h BLOCK 1s").five()[0], 0);
    drop(crowd);
    client.check_nothing_is_left();
}

/// A server that spins uses all that it can get, and one that rests about a thousandth.
const RESTING: f64 = 0.05;

/// Seconds just short of 2^32 microseconds and of 2^32 milliseconds. Redis 7.0 takes a timer of the
/// first length to be overdue for ever, and later servers one of the second.
const OVERFLOWING: [u32; 2] = [4_290, 4_294_960];

#[test]
fn a_distant_turn_lets_the_server_rest() {
    for period in OVERFLOWING {
        let (server, mut client) = start();
        let call = format!("RL.GCRA far 1 {period} BLOCK 365d");
        let mut waiter = server.connect();
        waiter.run(&call);
        waiter.send(&call);
        client.wait_for_waiting(1);
        assert_eq!(client.repeat(2, "RL.GCRA near 1 100ms BLOCK 1s").five()[0], 0);
        assert!(client.idle_cpu() < RESTING, "{period}");
    }
}

#[test]
fn a_turn_that_the_clock_steps_away_from_lets_the_server_rest_and_is_kept() {
    for step_back in OVERFLOWING.map(f64::from) {
        let (server, mut client) = Server::start();
        let mut waiter = server.connect();
        waiter.run("RL.GCRA k 1 20ms");
        waiter.send("RL.GCRA k 1 20ms BLOCK 1s");
        client.wait_for_waiting(1);
        server.at(-step_back);
        sleep(Duration::from_millis(200));
        assert!(client.idle_cpu() < RESTING, "{step_back}");
        server.at(0.02);
        assert_eq!(waiter.receive().to_string(), "0 1 0 0 20");
    }
}

#[test]
fn a_waiter_is_served_when_the_clock_steps_past_its_turn() {
    let (server, mut client) = Server::start();
    let mut waiter = server.connect();
    waiter.run("RL.GCRA k 1 30m");
    waiter.send("RL.GCRA k 1 30m BLOCK 1h");
    client.wait_for_waiting(1);
    server.at(1_801.0);
    assert_eq!(waiter.receive().to_string(), "0 1 0 0 1799000");
}

#[test]
fn a_ban_refuses_the_clients_that_wait_on_its_key_and_no_others() {
    let (server, mut client) = Server::start();
    let waiting = |database: u8, call: &str| {
        let mut waiter = server.connect();
        waiter.pipeline([&format!("SELECT {database}"), &call.replace("BLOCK", "RESERVE")]);
        waiter.send(call);
        waiter
    };
    let mut plain = waiting(0, HOURLY);
    client.wait_for_waiting(1);
    let mut listed = waiting(0, "RL.CHECK k 'GCRA 1 1h' 1 BLOCK 1d");
    let others = [waiting(1, HOURLY), waiting(0, "RL.GCRA j 1 1h BLOCK 1d")];
    client.wait_for_waiting(4);

    for no_ban in ["RL.GCRA k 1 1h", "RL.GCRA k 1 1h BAN 1d PEEK", "RL.GCRA k 1 1h BAN 1d SHADOW"] {
        client.run(no_ban).five();
        assert_eq!(client.figure("ratelimit", "ratelimit_waiting"), 4, "{no_ban}");
    }

    server.at(1.0);
    let refusal = "1 1 0 86400000 86400000";
    client.check("RL.GCRA k 1 1h BAN 1d", refusal);
    assert_eq!(plain.receive().to_string(), refusal);
    assert_eq!(listed.receive().to_string(), format!("{refusal} [[{refusal}]]"));
    client.wait_for_waiting(2);

    server.at(3_600.0);
    for mut waiter in others {
        assert_eq!(waiter.receive().to_string(), "0 1 0 0 3600000");
    }
}

#[test]
fn a_ban_that_starts_in_a_transaction_or_a_script_refuses_waiters_too() {
    let script = r#"EVAL "return redis.call('RL.GCRA', KEYS[1], 1, '1h', 'BAN', '1d')" 1 k"#;
    for calls in [&["MULTI", "RL.GCRA k 1 1h BAN 1d", "EXEC"][..], &[script]] {
        let (server, mut client) = start();
        let (mut waiter, _) = waiter(&server, &mut client);
        client.pipeline(calls);
        assert_eq!(waiter.receive().five()[..3], [1, 1, 0]);
        client.check_nothing_is_left();
    }
}

#[test]
fn a_ban_by_hand_refuses_waiters_and_a_resend_books_anew() {
    let (server, mut client) = Server::start();
    let call = "RL.TAKE k '1/minute, LEASE 5 1h' ID second BLOCK 1h";
    client.run("RL.TAKE k '1/minute, LEASE 5 1h' ID first");
    let mut waiter = server.connect();
    waiter.send(&format!("{call} VERBOSE"));
    client.wait_for_waiting(1);

    client.check("RL.BAN k 30s", "30000");
    let refusal = waiter.receive();
    assert_eq!(refusal.field("status").to_string(), "banned");
    assert_eq!(refusal.field("wait_ms").integer(), 30_000);
    let state = client.run("RL.INSPECT k VERBOSE");
    assert_eq!(["leases", "receipts"].map(|name| state.field(name).integer()), [1, 1]);

    // The first turn, at 60 s, stays spent.
    server.at(30.0);
    assert_eq!(client.run(&call.replace("BLOCK", "RESERVE")).five()[3], 90_000);
}

#[test]
fn workers_under_two_limits_are_answered_in_the_order_that_they_came() {
    let (server, mut client) = Server::start();
    let call = |cost| format!("RL.TAKE k 'GCRA 10 1s, 30/minute' COST {cost} BLOCK 1h");
    client.run(&call(10));
    let mut waiting = 0;
    let workers = [(10, 1.0), (1, 1.1), (10, 60.0), (1, 60.1)].map(|(cost, turn)| {
        let mut worker = server.connect();
        worker.send(&call(cost));
        waiting += 1;
        client.wait_for_waiting(waiting);
        (worker, turn)
    });
    for (mut worker, turn) in workers {
        server.at(turn);
        assert_eq!(worker.receive().five()[..1], [0]);
        waiting -= 1;
        client.wait_for_waiting(waiting);
    }
}
