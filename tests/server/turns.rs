//! Booked turns: long queues, changing numbers, and calendars.

use support::{Connection, Server, Session};

/// Books so many turns, and returns the wait for each.
fn book(client: &mut Connection, count: usize, call: &str) -> Vec<i64> {
    let replies = client.pipeline((0..count).map(|_| format!("{call} RESERVE 365d")));
    assert!(replies.iter().all(|reply| reply.five()[0] == 0), "{call}");
    replies.iter().map(|reply| reply.five()[3]).collect()
}

#[test]
fn a_faster_rate_starts_behind_the_turns_that_are_booked() {
    for (slow, fast) in [
        ("RL.GCRA k 10 1s BURST 1", "RL.GCRA k 12 1s BURST 1"),
        ("RL.TOKEN k 10 10 1s", "RL.TOKEN k 12 12 1s"),
        ("RL.LEAKY k 500 10 1s", "RL.LEAKY k 500 12 1s"),
    ] {
        let (_server, mut client) = Server::start();
        let turns = [book(&mut client, 200, slow), book(&mut client, 200, fast)].concat();
        assert!(turns.is_sorted(), "{fast}: {turns:?}");
        let busiest = turns.chunk_by(|a, b| a / 1_000 == b / 1_000).map(<[_]>::len).max();
        assert_eq!(busiest, Some(12), "{fast}: {turns:?}");
    }
}

#[test]
fn a_leaky_bucket_whose_rate_rises_lets_its_queue_leave_first() {
    let (server, mut client) = Server::start();
    assert_eq!(book(&mut client, 3, "RL.LEAKY k 9 1 1s"), [0, 1_000, 2_000]);
    assert_eq!(book(&mut client, 2, "RL.LEAKY k 9 10 1s"), [3_000, 3_100]);
    // By the faster rate alone, the bucket would now be empty and its key gone.
    server.at(2.0);
    client.check("RL.LEAKY k 9 10 1s", "0 9 8 1200 1300");
    server.at(3.3);
    client.check("RL.LEAKY k 9 10 1s", "0 9 8 0 100");
}

#[test]
fn a_hundred_thousand_turns_on_one_bucket_are_evenly_spaced() {
    let (server, mut client) = Server::start();
    let call = "RL.GCRA k 1000 1s BURST 1";
    assert!(book(&mut client, 100_000, call).into_iter().eq(0..100_000));
    assert!(client.run("STRLEN k").integer() < 100_000, "only the last 8,000 are stored");
    for (seconds, reply) in [
        (50.0, "1 1 0 50000 50000"),
        (95.0, "1 1 0 5000 5000"),
        (99.999, "1 1 0 1 1"),
        (100.0, "0 1 0 0 1"),
    ] {
        server.at(seconds);
        client.check(call, reply);
    }
}

#[test]
fn past_eight_thousand_turns_the_earliest_is_fixed() {
    let (server, mut client) = Server::start();
    let (batch, urgent) = ("RL.GCRA k 1 1s", "RL.GCRA k 1 1s BURST 9000 PEEK");
    client.run(batch);
    assert_eq!(book(&mut client, 1, &format!("{batch} ID first")), [1_000]);
    book(&mut client, 7_999, batch);
    assert_eq!(client.run(urgent).five()[..3], [0, 9_000, 998]);

    assert_eq!(book(&mut client, 1, batch), [8_001_000]);
    assert_eq!(client.run(urgent).five()[..3], [1, 9_000, 0], "every call waits behind it");
    assert_eq!(client.run(&format!("{batch} CANCEL first")).five()[0], 0);
    server.at(1.0);
    assert_eq!(client.run(urgent).five()[..3], [0, 9_000, 998], "its unit stayed spent");
}

#[test]
fn a_cancelled_turn_is_not_shown_as_in_use() {
    let (_server, mut client) = Server::start();
    for options in ["COST 5", "COST 6 RESERVE 1d ID a", "CANCEL a"] {
        assert_eq!(client.run(&format!("RL.FIXED k 10 1d {options}")).five()[0], 0);
        assert_eq!(client.run("RL.INSPECT k").field("used").integer(), 5, "{options}");
    }
    client.check("RL.FIXED k 10 1d COST 5", "0 10 0 0 86400000");
}

#[test]
fn a_forced_repeat_charges_no_other_key_before_its_turn() {
    let (server, mut client) = Server::start();
    client.pipeline(["RL.TAKE k 1/hour", "RL.TAKE k 1/hour RESERVE 2h ID j"]);
    let check = "RL.CHECK k 1/hour 1 shared 1000/s 1 'ID j FORCE'";
    assert_eq!(client.run(check).five(), [1, 1, 0, 3_600_000, 7_200_000]);
    client.check("EXISTS shared", "0");
    server.at(3_600.0);
    assert_eq!(client.run(check).five()[0], 0);
    client.check("RL.TAKE shared 1000/s COST 0", "0 1000 999 0 1000");
}

#[test]
fn a_shadow_limit_that_joins_a_queue_changes_no_reply() {
    for shadow in ["FIXED 2 1h", "GCRA 1 1m", "LEAKY 2 1 1m", "FIXED 1 1m RENEW"] {
        let (server, mut client) = Server::start();
        let mut both = |seconds, shadow: &str, options: &str| {
            server.at(seconds);
            let plain = client.run(&format!("RL.TAKE plain 'GCRA 1 10s' {options}"));
            let shadowed = client.run(&format!("RL.TAKE shadowed 'GCRA 1 10s{shadow}' {options}"));
            assert_eq!(shadowed, plain, "{shadow} {options}");
        };
        ["a", "b", "c"].iter().for_each(|id| both(0.0, "", &format!("RESERVE 1h ID {id}")));
        for (seconds, options) in [
            (1.0, "RESERVE 1h ID c"),
            (2.0, "RESERVE 1h ID d"),
            (3.0, "CANCEL d"),
            (4.0, "CANCEL c"),
            (5.0, ""),
            (20.0, ""),
        ] {
            both(seconds, &format!(", {shadow} SHADOW"), options);
        }
    }
}

/// The months of this anchor start on 31 January, 28 February and 31 March.
#[test]
fn a_turn_opens_the_billing_month_of_the_call_that_booked_it() {
    let (server, mut client) = Server::start();
    let anchored = "RL.FIXED k 10 1mo ANCHOR 2026-01-31 COST 7";
    assert_eq!(book(&mut client, 3, anchored), [0, 1_353_600_000, 3_772_800_000]);
    server.at(1_353_600.0);
    client.check("RL.FIXED k 20 1mo COST 0", "0 20 6 0 5097600000");
    server.at(3_772_800.0);
    client.check("RL.FIXED k 10 1mo COST 4", "1 10 3 2678400000 2678400000");
}

/// Some numbers are stored in a byte that is also a record's code.
#[test]
fn a_queue_reads_back_under_any_numbers() {
    let (_server, mut client) = Server::start();
    for size in 1..300 {
        for rule in [
            format!("GCRA 7 1s BURST {size}"),
            format!("TOKEN {size} 7 1s"),
            format!("FIXED {size} 1s"),
        ] {
            let take = format!("RL.TAKE {size} '{rule}' COST {size} RESERVE 1h");
            assert!(client.pipeline([&take; 3]).iter().all(|reply| reply.five()[0] == 0), "{rule}");
        }
    }
}
