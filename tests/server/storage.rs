//! Golden bytes for each format in `docs/storage.md`.

mod current;
mod released;

use current::{BLOCKS, FORMATS};
use released::{CARRIED, VERSION_1_FORMATS, VERSION_2_FORMATS};
use support::mistakes::{VERSION_1, from_hex};
use support::{Connection, Server, Session};

struct Golden {
    /// Seconds, and a call.
    history: &'static [(f64, &'static str)],
    hex: &'static str,
    /// A call at the time of the last write, and its reply.
    reading: (&'static str, &'static str),
}

fn every_format() -> impl Iterator<Item = &'static Golden> {
    [VERSION_1_FORMATS, VERSION_2_FORMATS, FORMATS].into_iter().flatten()
}

fn play(server: &Server, client: &mut Connection, history: &[(f64, &str)]) {
    client.run("FLUSHALL");
    for (seconds, call) in history {
        server.at(*seconds);
        client.run(call);
    }
}

#[test]
fn each_format_is_written_as_its_golden_bytes() {
    let (server, mut client) = Server::start();
    for Golden { history, hex, .. } in FORMATS {
        play(&server, &mut client, history);
        assert_eq!(client.run("GET k").bytes(), from_hex(hex), "{history:?}");
    }
}

#[test]
fn each_format_is_read_from_its_golden_bytes() {
    let (server, mut client) = Server::start();
    for Golden { history, hex, reading: (call, reply) } in every_format() {
        play(&server, &mut client, history);
        client.call(&[b"SET", b"k", &from_hex(hex)]);
        client.check(call, reply);
    }
}

#[test]
fn a_log_in_blocks_is_written_and_read_as_its_golden_bytes() {
    let (server, mut client) = Server::start();
    for _ in 0..130 {
        server.advance(1_000);
        client.run("RL.SLIDING written 130 1s");
    }
    // This entry is more than a block from either end.
    client.run("RL.SLIDING written 130 1s REFUND 65ms");
    assert_eq!(client.run("GET written").bytes(), from_hex(BLOCKS));

    client.call(&[b"SET", b"read", &from_hex(BLOCKS)]);
    for (cost, wait) in [(2, 871), (65, 934), (66, 936), (130, 1_000)] {
        let call = format!("RL.SLIDING read 130 1s COST {cost}");
        client.check(&call, &format!("1 130 1 {wait} 1000"));
    }
}

#[test]
fn a_version_1_state_waits_inside_an_account_for_its_own_algorithm() {
    let (_server, mut client) = Server::start();
    client.call(&[b"SET", b"k", &from_hex(VERSION_1[0]), b"EX", b"90"]);
    client.check("RL.TAKE k 'FIXED 5 1s'", "0 5 4 0 1000");
    assert_eq!(client.run("GET k").bytes(), from_hex(CARRIED));
    client.check("TTL k", "90");
    client.check("RL.TAKE k 'GCRA 10 1m'", "1 10 0 36000 90000");
}

#[test]
fn a_value_cut_short_or_grown_is_refused_and_left_alone() {
    let (_server, mut client) = Server::start();
    for Golden { hex, reading: (call, _), .. } in every_format() {
        let whole = from_hex(hex);
        for damaged in [&whole[..1], &whole[..2], &whole[..6], &[&whole[..], &[1]].concat()] {
            client.call(&[b"SET", b"k", damaged]);
            client.check_error(call, "WRONGTYPE");
            assert_eq!(client.run("GET k").bytes(), damaged);
        }
    }
}

#[test]
fn an_unknown_tag_or_record_suggests_a_newer_version() {
    let (_server, mut client) = Server::start();
    for hex in ["c15a 0102", "c141 ff 00", "c141 0e 05 14"] {
        client.call(&[b"SET", b"k", &from_hex(hex)]);
        client.check_error("RL.GCRA k 10 1s", "a newer version of the module may have written it");
    }
}

/// What a replica that had lost a long log made of release 0.1's next patch: no ring, and no expiry.
#[test]
fn the_remnant_of_a_version_1_log_reads_as_empty() {
    let (_server, mut client) = Server::start();
    client.call(&[b"SET", b"k", &from_hex(VERSION_1[2])[..49]]);
    client.check("RL.SLIDING k 10 1m", "0 10 9 0 60000");
    client.check("TTL k", "60");
}

#[test]
fn leases_are_written_and_read_as_their_golden_members() {
    const MEMBERS: [(&str, &[u8]); 2] =
        [("-1800000000000000", b"\xC1S"), ("1800000030000000", b":ann")];
    let (_server, mut client) = Server::start();
    client.run("RL.ACQUIRE written 1 30 ann");
    client.check("ZCARD written", "2");
    for (score, member) in MEMBERS {
        assert_eq!(
            client.run(&format!("ZRANGEBYSCORE written {score} {score}")).items()[0].bytes(),
            member
        );
        client.call(&[b"ZADD", b"read", score.as_bytes(), member]);
    }
    client.check("RL.ACQUIRE read 1 30 bob", "1 1 0 30000 30000");
    client.check("RL.RELEASE read ann", "1");
}

#[test]
fn a_key_expires_on_the_whole_second_after_its_reset() {
    let (server, mut client) = Server::start();
    server.at(0.25);
    for (period, expiry) in
        [("750ms", "1800000001000"), ("750.001ms", "1800000002000"), ("4096.5s", "1800004097000")]
    {
        client.run(&format!("RL.FIXED {period} 1 {period}"));
        client.check(&format!("PEXPIRETIME {period}"), expiry);
    }
}
