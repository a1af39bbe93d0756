//! Ids, at their bounds. `cases.txt` and the model's laws have what they mean.

use support::{Connection, Server, Session};

const TAKE: &str = "RL.FIXED k 1000000 1d";

fn remaining(client: &mut Connection, options: &str) -> i64 {
    let [limited, _, remaining, ..] = client.run(&format!("{TAKE} {options}")).five();
    assert_eq!(limited, 0, "{options}");
    remaining
}

#[test]
fn a_key_keeps_its_newest_ten_thousand() {
    let (_server, mut client) = Server::start();
    let calls = |ids: std::ops::Range<u32>| ids.map(|id| format!("{TAKE} ID {id}"));
    client.pipeline(calls(0..12_345));
    client.pipeline(calls(2_345..12_345));
    assert_eq!(remaining(&mut client, "COST 0"), 1_000_000 - 12_345, "none was charged again");
    assert_eq!(client.run("RL.INSPECT k VERBOSE").field("receipts").integer(), 10_000);
    assert_eq!(client.run(&format!("{TAKE} CANCEL 2344")).five()[3], -1);
    assert_eq!(remaining(&mut client, "ID 2344"), 1_000_000 - 12_346);
}

#[test]
fn a_full_key_drops_settled_receipts_and_then_those_that_lapse_soonest_and_counts_these() {
    let (_server, mut client) = Server::start();
    // These are the oldest and lapse first, but one has a lease and the other a turn.
    let (leased, booked) = ("RL.TAKE k 'LEASE 1 10s'", "RL.GCRA k 1 10s");
    client.run(&format!("{leased} ID leased KEEP 1s"));
    client.pipeline([booked, &format!("{booked} ID booked KEEP 1s RESERVE 1m")]);
    let keep = |id| if id == 7_000 { "1m" } else { "1h" };
    client.pipeline((2..10_000).map(|id| format!("{TAKE} ID {id} KEEP {}", keep(id))));
    client.pipeline([9_000, 5_000].map(|id| format!("{TAKE} SETTLE {id}")));

    let is_gone = |client: &mut Connection, id| {
        let reply = client.run(&format!("{TAKE} ID {id} PEEK VERBOSE"));
        reply.field("status").to_string() == "allowed"
    };
    for (gone, dropped) in [(5_000, 0), (9_000, 0), (7_000, 1)] {
        assert!(!is_gone(&mut client, gone), "{gone}");
        remaining(&mut client, &format!("ID new{gone} KEEP 1h"));
        assert!(is_gone(&mut client, gone), "{gone}");
        assert_eq!(client.figure("ratelimit", "ratelimit_receipts_dropped"), dropped);
    }
    client.pipeline((10_000..21_000).map(|id| format!("{TAKE} ID {id} KEEP 1h")));
    assert_eq!(client.figure("ratelimit", "ratelimit_receipts_dropped"), 11_001);
    client.check(&format!("{leased} SETTLE leased"), "0 1 1 0 0");
    client.check(&format!("{booked} CANCEL booked"), "0 1 0 0 10000");
}

#[test]
fn a_receipt_is_kept_for_its_keep_and_then_the_id_is_new_again() {
    let (server, mut client) = Server::start();
    for (seconds, options, left) in [
        (0.0, "ID a", 999_999),
        (0.0, "ID b KEEP 1h", 999_998),
        (299.999, "ID a", 999_998),
        (300.0, "ID a", 999_997),
        (3_599.0, "CANCEL b", 999_998),
    ] {
        server.at(seconds);
        assert_eq!(remaining(&mut client, options), left, "{options} at {seconds}");
    }
}

#[test]
fn an_id_is_any_bytes_up_to_128() {
    let (_server, mut client) = Server::start();
    for (id, remaining) in
        [&b"a b"[..], b"\0", b"\xFF", b"\xFE", b"ID", &[b'x'; 128]].into_iter().zip((0..9).rev())
    {
        let take = client.call(&[b"RL.TAKE", b"k", b"9/minute", b"ID", id]);
        let repeat = client.call(&[b"RL.CHECK", b"k", b"9/minute", b"1", b"ID", id]);
        assert_eq!([take.five()[2], repeat.five()[2]], [remaining; 2], "{id:?}");
    }
    client.check_error(&format!("{TAKE} ID {}", "x".repeat(129)), "1 to 128 bytes");
}

#[test]
fn a_thousand_leases_are_held_and_each_is_freed_by_its_own_id() {
    let (_server, mut client) = Server::start();
    let call = |options: &str| format!("RL.TAKE k 'LEASE 1000 1m' {options}");
    let replies = client.pipeline((0..=1_000).map(|id| call(&format!("ID {id}"))));
    assert_eq!(replies[999].five(), [0, 1_000, 0, 0, 60_000]);
    assert_eq!(replies[1_000].five(), [1, 1_000, 0, 60_000, 60_000]);
    let freed = client.pipeline((0..1_000).map(|id| call(&format!("SETTLE {id}"))));
    assert!(freed.iter().zip(1..).all(|(reply, free)| reply.five()[2] == free));
}

#[test]
fn one_id_is_charged_once_on_each_key_of_a_check() {
    let (_server, mut client) = Server::start();
    let check = "RL.CHECK ann '100/minute OF tokens' tokens=60 team 'GCRA 1000 1m OF tokens'";
    let charged = "0 100 40 0 60000 [[0 100 40 0 60000] [0 1000 940 0 3600]]";
    (0..2).for_each(|_| client.check(&format!("{check} tokens=60 'ID a KEEP 1h'"), charged));
    let settle = format!("{} tokens=10 SETTLE a", check.replace("=60", "=10"));
    let settled = "0 100 90 0 60000 [[0 100 90 0 60000] [0 1000 990 0 600]]";
    (0..2).for_each(|_| client.check(&settle, settled));
    assert_eq!(client.figure("ratelimit", "ratelimit_allowed"), 1);
    assert_eq!(client.figure("ratelimit", "ratelimit_repeated"), 1);
}

#[test]
fn a_key_keeps_no_trace_of_its_ids_once_they_have_lapsed() {
    let (server, mut client) = Server::start();
    client.run("RL.FIXED with 9 1d ID a");
    client.run("RL.FIXED without 9 1d");
    server.at(300.0);
    let [with, without] = ["with", "without"].map(|key| {
        client.run(&format!("RL.FIXED {key} 9 1d"));
        client.run(&format!("GET {key}"))
    });
    assert_eq!(with, without);
}

#[test]
fn a_repeat_keeps_its_turn_even_where_it_cannot_be_held() {
    let (_server, mut client) = Server::start();
    client.check("RL.GCRA k 1 1m", "0 1 0 0 60000");
    client.check("RL.GCRA k 1 1m ID a RESERVE 1m", "0 1 0 60000 120000");
    let replies =
        client.pipeline(["MULTI", "RL.GCRA k 1 1m ID a BLOCK 1m", "EXEC"].map(String::from));
    assert_eq!(replies[2].items()[0].five(), [0, 1, 0, 60_000, 120_000]);
}
