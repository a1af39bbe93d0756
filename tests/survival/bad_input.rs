//! Odd keys, foreign values, and a quick seeded fuzz. `fuzz/` runs the same generator for longer.

use crate::replication::{Replica, primary};
use crate::states::{STATES, snapshot};
use support::mistakes::{
    CUSTOMERS, Dice, POLICIES, VERSION_1, WRITES, check_expiry, check_is_civil, damage, from_hex,
    may_last, mistyped_call, numbered,
};
use support::{Connection, Random, Reply, SECOND, Server, Session, split};

#[test]
fn a_key_is_any_bytes() {
    let (server, mut client) = Server::start();
    // The first two are one key to a reader that repairs UTF-8.
    let keys: [&[u8]; 5] = [b"\xFF", b"\xFE", b"", b"a\0b\r\n", "\u{100}%s%n".as_bytes()];
    for state in &STATES {
        let write = state.write(&server);
        let replies = keys.map(|key| {
            let mut words = split(&write);
            words[1] = key;
            client.call(&words).five()
        });
        assert_eq!(replies, [replies[0]; 5], "{write}");
        assert_eq!(client.call(&[&[&b"DEL"[..]], &keys[..]].concat()).integer(), 5);
    }
}

#[test]
fn a_foreign_value_is_refused_and_stays_as_it_was() {
    let (_server, mut client) = Server::start();
    client.check(&format!("CONFIG SET ratelimit.policies '{POLICIES}'"), "OK");
    let others = [
        "RL.RELEASE k ann",
        "RL.INSPECT k",
        "RL.CHECK_RO k 'GCRA 1 1s' 1",
        "RL.BAN k 1h",
        "RL.UNBAN k",
        "RL.TAKE k 5/s CANCEL a",
    ];
    for store in [
        "SET k ''",
        "SET k 42",
        "SET k text",
        "PFADD k a",
        "RPUSH k a",
        "SADD k a",
        "HSET k a 1",
        "ZADD k 1 a",
        "XADD k * a 1",
    ] {
        client.pipeline(["DEL k", store]);
        let before = client.run("DUMP k");
        WRITES
            .iter()
            .chain(CUSTOMERS)
            .chain(&others)
            .for_each(|call| client.check_error(call, "WRONGTYPE"));
        assert_eq!(client.run("DUMP k"), before, "{store}");
        client.check("TTL k", "-1");
    }
}

#[test]
fn the_error_for_a_key_of_another_command_says_what_it_holds() {
    let (_server, mut client) = Server::start();
    let kinds = [
        ("RL.TAKE k 5/minute", "WRONGTYPE key holds an account of RL.TAKE"),
        ("RL.ACQUIRE k 5 1m ann", "WRONGTYPE key holds RL.ACQUIRE's leases"),
        ("CL.THROTTLE k 5 5 60", "WRONGTYPE key holds CL.THROTTLE's state"),
    ];
    for (write, error) in kinds {
        client.pipeline(["DEL k", write]);
        let others = kinds.iter().filter(|(other, _)| *other != write);
        others.for_each(|(other, _)| client.check_error(other, error));
    }
}

#[test]
fn mistyped_calls_harm_nothing() {
    fuzz(1, |_, _| false);
}

#[test]
fn damaged_state_harms_nothing() {
    fuzz(2, |client, dice| match client.run("GET k") {
        Reply::Null => false,
        Reply::Bytes(mut bytes) => {
            damage(&mut bytes, dice);
            client.call(&[b"SET", b"k", &bytes, b"KEEPTTL"]);
            true
        }
        _leases => {
            let score = dice.one_of(&["inf", "-inf", "0", "-1", "0.5", "1e18", "-1e18", "1.9e15"]);
            let member = dice.one_of(&[&b"\xC1S"[..], b":ann", b"stranger"]);
            client.call(&[b"ZADD", b"k", score.as_bytes(), member]).integer();
            true
        }
    });
}

/// Each round stores a state, lets `spoil` at it, and makes mistyped calls. `spoil` says whether it
/// did damage. The server's log is checked for panics when it ends, and a hang would time the
/// connection out.
fn fuzz(seed: u64, spoil: impl Fn(&mut Connection, &mut Random) -> bool) {
    const ROUNDS: usize = 1_000;
    const CALLS: usize = 8;
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    client.check(&format!("CONFIG SET ratelimit.policies '{POLICIES}'"), "OK");
    let (mut dice, mut errors) = (Random(seed), 0);
    for round in 0..ROUNDS {
        client.run("DEL k");
        if dice.roll(5) == 0 {
            client.call(&[b"SET", b"k", &from_hex(dice.one_of(VERSION_1)), b"EX", b"3600"]);
        }
        for _ in 0..dice.one_of(&[0, 0, 1, 4]) {
            client.run(dice.one_of(CUSTOMERS));
        }
        let write = dice.one_of(WRITES);
        for call in 0..dice.one_of(&[0, 1, 2, 3, 40]) {
            server.advance(1_000);
            client.run(&numbered(write, call));
        }
        let had_expiry = client.run("TTL k").integer() != -1;
        let is_damaged = spoil(&mut client, &mut dice);
        for _ in 0..CALLS {
            server.advance(dice.one_of(&[0, 1, 1_000, SECOND]));
            let reply = call_without_blocking(&mut client, &mistyped_call(&mut dice));
            check_is_civil(&reply);
            errors += usize::from(matches!(reply, Reply::Error(_)));
        }
        if !is_damaged {
            check_expiry(&client.run("RL.INSPECT k VERBOSE"));
        } else if had_expiry && client.run("TTL k").integer() == -1 {
            assert!(may_last(client.run("GET k").bytes()), "no expiry after round {round}");
        }
        if round % 20 == 0 {
            replica.0.set_clock(server.clock());
            replica.check_matches(&mut client);
        }
    }
    let share = errors * 100 / (ROUNDS * CALLS);
    assert!((30..90).contains(&share), "{share}% errors leave one side untested");
    client.run("DEL k");
    for key in snapshot(&mut client).keys() {
        check_expiry(&client.call(&[b"RL.INSPECT", key, b"VERBOSE"]));
    }
}

/// With the clock stopped no turn would come, so `BLOCK` goes in a script, where it cannot wait.
fn call_without_blocking(client: &mut Connection, words: &[Vec<u8>]) -> Reply {
    let blocks = words.iter().any(|word| word.eq_ignore_ascii_case(b"BLOCK"));
    let mut call = split(if blocks { "EVAL 'return redis.pcall(unpack(ARGV))' 0" } else { "" });
    call.extend(words.iter().map(Vec::as_slice));
    client.call(&call)
}
