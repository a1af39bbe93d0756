//! Long runs that look for leaks and memory errors: `make soak` and `make memcheck`.

use support::mistakes::{
    Dice, POLICIES, WRITES, Words, check_expiry, check_is_civil, mistyped_call,
};
use support::{
    Connection, Random, Reply, SECOND, Server, Session, compile, module_path, split, wait_until,
};

const BATCH: u64 = 1_000;

/// The server's own statistics would otherwise grow with the calls.
const CONFIG: &str = "enable-module-command yes\nlatency-tracking no\nslowlog-log-slower-than -1";

fn load(client: &mut Connection) {
    let setting = format!("CONFIG ratelimit.policies '{POLICIES}'");
    client.check(&format!("MODULE LOADEX {:?} {setting}", module_path()), "OK");
}

/// A call on a hot key or on one of a moving crowd. Every other one may be mistyped.
fn churning_call(batch: u64, dice: &mut Random) -> Words {
    let mut words = match dice.roll(2) {
        0 => mistyped_call(dice),
        _ => split(dice.one_of(WRITES)).into_iter().map(Vec::from).collect(),
    };
    let user = if dice.roll(4) == 0 { dice.below(20) } else { batch * 100 + dice.below(10_000) };
    for word in &mut words {
        match &word.to_ascii_uppercase()[..] {
            b"K" => *word = format!("user:{user}").into(),
            // A batch cannot wait for its turn.
            b"BLOCK" => *word = b"RESERVE".into(),
            _ => {}
        }
    }
    words
}

/// Sends one batch, and returns the number of errors.
fn churn(client: &mut Connection, batch: u64, dice: &mut Random) -> usize {
    let mut calls = redis::pipe();
    for _ in 0..BATCH {
        calls.add_command(redis::Cmd::new()).arg(churning_call(batch, dice));
    }
    client.0.send_packed_command(&calls.get_packed_pipeline()).expect("the server takes a batch");
    let replies = (0..BATCH).map(|_| client.receive()).inspect(check_is_civil);
    replies.filter(|reply| matches!(reply, Reply::Error(_))).count()
}

/// A new text each time, so that the policies are really replaced.
fn change_policies(client: &mut Connection, batch: u64) {
    let extra = format!("plan{batch}: FIXED {batch} 1d TZ Asia/Tokyo");
    client.check(&format!("CONFIG SET ratelimit.policies '{POLICIES}; {extra}'"), "OK");
    client.check_error("CONFIG SET ratelimit.policies 'a: GCRA 1 1s; b: GCRA'", "entry 2");
}

/// Each type of event takes memory as it comes, up to its latest 10,000.
fn fill_event_backlogs(client: &mut Connection) {
    const CALLS: [&str; 9] = [
        "RL.ASSIGN k api pro",
        "RL.UNASSIGN k api",
        "RL.GRANT k order 5",
        "RL.REVOKE k order",
        "RL.TAKE k 'FIXED 1 1d WARN 50%, 0/day SHADOW'",
        "RL.BAN k 1h",
        "RL.UNBAN k",
        "RL.RESET k",
        "DEL k",
    ];
    for key in 0..10_000 {
        let replies = client.pipeline(CALLS.map(|call| call.replace(" k", &format!(" k{key}"))));
        assert!(replies.iter().all(|reply| !matches!(reply, Reply::Error(_))), "{replies:?}");
    }
}

/// `used_memory` without the buffers of clients, which the server resizes as it likes.
fn used_memory(client: &mut Connection) -> u64 {
    let memory = client.info("memory");
    let bytes = |name: &str| memory[name].parse::<u64>().expect("a number");
    bytes("used_memory").saturating_sub(bytes("mem_clients_normal"))
}

#[test]
fn memory_returns_to_its_start_after_ten_million_calls() {
    const BATCHES: u64 = 10_000_000 / BATCH;
    /// Full reports still vary a little, with the keys and the rules that they name.
    const REPORTS: u64 = 1_500_000;
    /// Less than one byte for each hundred calls.
    const NOISE: u64 = 100_000;

    let (server, mut client) =
        Server::builder().without_module().config(CONFIG).start().connected();
    let bare = used_memory(&mut client);
    load(&mut client);
    let loaded = used_memory(&mut client);
    fill_event_backlogs(&mut client);

    let (mut dice, mut errors, mut halfway) = (Random(1), 0, 0);
    for batch in 0..BATCHES {
        server.advance(SECOND / 10);
        errors += churn(&mut client, batch, &mut dice);
        if batch % 100 == 0 {
            change_policies(&mut client, batch);
        }
        if batch == BATCHES / 2 {
            client.check("FLUSHALL SYNC", "OK");
            halfway = used_memory(&mut client);
        }
    }
    let (keys, busy) = (client.run("DBSIZE"), used_memory(&mut client));

    // No limit takes three centuries to refill, so the keys must now go by themselves, apart from
    // those with a lasting assignment or credit.
    server.advance(300 * 366 * 86_400 * SECOND);
    wait_until("the keys have expired", || {
        client.info("keyspace").get("db0").is_none_or(|counts| counts.contains("expires=0,"))
    });
    for key in client.run("KEYS *").items() {
        check_expiry(&client.call(&[b"RL.INSPECT", key.bytes(), b"VERBOSE"]));
    }
    client.check("FLUSHALL SYNC", "OK");
    println!("bytes with no keys: {halfway} halfway, {} at the end", used_memory(&mut client));
    wait_until("the keys' memory is back", || used_memory(&mut client) < halfway + REPORTS);
    let mut drained = 0;
    wait_until("the server's tables have shrunk", || {
        drained = used_memory(&mut client);
        client.run("MEMORY STATS").field("overhead.total").integer() < (bare + NOISE) as i64
    });
    client.unload_module();
    let unloaded = used_memory(&mut client);

    println!("{} calls, of which {errors} were errors, left {keys} keys", BATCHES * BATCH);
    println!("bytes: {bare} bare, {loaded} loaded, {busy} at the end of the calls,");
    println!("{drained} once the keys had expired, {unloaded} unloaded");
    assert!(unloaded < bare + NOISE);
}

fn under_memcheck() -> (Server, Connection) {
    let memcheck = [
        "valgrind",
        // The module allocates through the server, and so from jemalloc.
        "--soname-synonyms=somalloc=*jemalloc*",
        "--leak-check=full",
        "--show-leak-kinds=definite",
        "--errors-for-leak-kinds=definite",
        // The report comes after the library has been unloaded.
        "--keep-debuginfo=yes",
        concat!("--suppressions=", env!("CARGO_MANIFEST_DIR"), "/tests/support/memcheck.supp"),
    ];
    let builder = Server::builder().without_module().real_clock().under(&memcheck);
    builder.config(CONFIG).config("appendonly yes").start().connected()
}

/// This fails on a server whose allocator is linked in, where a clean report would mean nothing.
#[test]
fn memcheck_sees_the_faults_of_a_module() {
    let (mut server, mut client) = under_memcheck();
    client.check_error(&format!("MODULE LOAD {:?}", compile("faulty-module")), "Error loading");
    server.shut_down();
    let report = server.log();
    assert!(report.contains("Invalid write of size 1"), "{report}");
    assert!(report.contains("4,321 bytes in 1 blocks are definitely lost"), "{report}");
}

#[test]
fn memcheck_finds_no_error() {
    let (mut server, mut client) = under_memcheck();
    let mut dice = Random(2);
    for _ in 0..2 {
        load(&mut client);
        for batch in 0..25 {
            churn(&mut client, batch, &mut dice);
            change_policies(&mut client, batch);
        }
        client.repeat(2_000, "RL.SLIDING ring 100000 1s");
        client.pipeline((0..500).map(|holder| format!("RL.ACQUIRE crowd 1000 50ms {holder}")));
        block_and_leave_in_every_way(&server, &mut client);
        assert!(client.figure("ratelimit", "ratelimit_allowed") > 2_500);
        client.unload_module();
    }
    server.shut_down();
    let report = server.log();
    assert!(report.contains("ERROR SUMMARY: 0 errors"), "{report}");
}

fn block_and_leave_in_every_way(server: &Server, client: &mut Connection) {
    client.pipeline(["DEL soon late", "RL.GCRA late 1 1h"]);
    assert_eq!(client.repeat(3, "RL.GCRA soon 1 500ms BLOCK 1m").five()[0], 0);

    let [mut unblocked, mut killed, mut leaving] = [(); 3].map(|()| server.connect());
    let (unblocked_id, killed_id) = (unblocked.run("CLIENT ID"), killed.run("CLIENT ID"));
    for waiter in [&mut unblocked, &mut killed, &mut leaving] {
        waiter.send("RL.GCRA late 1 1h BLOCK 1d");
    }
    wait_until("all three wait", || client.figure("ratelimit", "ratelimit_waiting") == 3);
    client.check_error("MODULE UNLOAD ratelimit", "Error unloading");
    client.check(&format!("CLIENT UNBLOCK {unblocked_id}"), "1");
    assert!(unblocked.receive().error().contains("unblocked"));
    client.check(&format!("CLIENT KILL ID {killed_id}"), "1");
    drop(leaving);
    wait_until("all have left", || client.figure("ratelimit", "ratelimit_waiting") == 0);

    unblocked.send("RL.GCRA late 1 1h BLOCK 1d");
    wait_until("it waits again", || client.figure("ratelimit", "ratelimit_waiting") == 1);
    client.run("RL.GCRA late 1 1h BAN 1h");
    assert_eq!(unblocked.receive().five()[0], 1);
    client.check_error("MODULE UNLOAD ratelimit", "Error unloading");
}
