//! Arguments as people type them, and the errors for those that are wrong.

use crate::support::{Server, Session};

#[test]
fn durations_are_read_exactly() {
    let (server, mut client) = Server::start();
    for (text, micros) in [
        ("60", 60_000_000_u64),
        ("060.", 60_000_000),
        (".5", 500_000),
        ("0.001", 1_000),
        ("0.0009995", 1_000),
        ("1.0004999999999999999999999999999ms", 1_000),
        ("1.0005MS", 1_001),
        ("0.333333333333333333333333333333h", 1_200_000_000),
        ("1.5S", 1_500_000),
        ("2secs", 2_000_000),
        ("Seconds", 1_000_000),
        ("m", 60_000_000),
        ("15MIN", 900_000_000),
        ("2hours", 7_200_000_000),
        ("250milliseconds", 250_000),
        ("1D", 86_400_000_000),
        ("2weeks", 1_209_600_000_000),
        ("3650d", 315_360_000_000_000),
    ] {
        let call = format!("RL.FIXED {text} 1 {text}");
        for (after, limited) in [(0, 0), (micros - 1, 1), (micros, 0)] {
            server.set_clock(crate::support::START + after);
            assert_eq!(client.run(&call).five()[0], limited, "{text} after {after}");
        }
    }
}

#[test]
fn options_come_in_any_order_and_any_case() {
    let (_server, mut client) = Server::start();
    client.check("rl.gcra k 10 60 ban 1h Cost 4 burst 20", "0 20 16 0 24000");
    client.check("RL.GCRA k 10 60 REFUND COST 1 BURST 20", "0 20 17 0 18000");
    client.check("RL.GCRA k 10 60 refund minute SHADOW BURST 20", "0 20 18 0 12000");
    client.check(
        "RL.CHECK k ' gcra\t10   60 burst 20\r\n' 1 refund 0ms",
        "0 20 19 0 6000 [[0 20 19 0 6000]]",
    );
}

#[test]
fn the_ends_of_each_range_are_accepted() {
    let (_server, mut client) = Server::start();
    client
        .check("RL.GCRA a 1000000000000000 1ms COST 1000000000000000", "0 1000000000000000 0 0 1");
    client.check(
        "RL.GCRA a 1000000000000000 1ms COST 1000000000000000 FORCE",
        "0 1000000000000000 0 0 2",
    );
    client.check_error("RL.GCRA a 1000000000000000 1ms FORCE", "2000000000000000 units");
    client.check("RL.GCRA b 1 1d BURST 36525 COST 36525", "0 36525 0 0 3155760000000");
    client.check_error("RL.GCRA b 1 1d BURST 36525 RESERVE 1d", "100 years");
    let limits: String = (0..64).map(|key| format!(" {key} 'GCRA 1 1' 1")).collect();
    assert_eq!(client.run(&format!("RL.CHECK{limits} REFUND 1s")).items()[5].items().len(), 64);
    client.check_error(&format!("RL.CHECK{limits} 64 'GCRA 1 1' 1"), "at most 64");
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let (_server, mut client) = Server::start();
    let mistakes = [
        (
            "GCRA k ten 60",
            "invalid limit 'ten': expected a whole number from 0 to 1000000000000000",
        ),
        ("GCRA k -1 60", "invalid limit '-1'"),
        ("GCRA k +1 60", "invalid limit '+1'"),
        ("GCRA k 1.0 60", "invalid limit '1.0'"),
        ("GCRA k '' 60", "invalid limit ''"),
        ("GCRA k 1000000000000001 60", "invalid limit"),
        ("GCRA k 18446744073709551617 60", "invalid limit"),
        ("GCRA k 5 0.0009994", "invalid period '0.0009994': expected seconds, or a number with ms"),
        ("GCRA k 5 3650.1d", "from 1ms to 3650d"),
        ("GCRA k 5 99999999999999999999999s", "invalid period"),
        ("GCRA k 5 1e3", "invalid period '1e3'"),
        ("GCRA k 5 '1 m'", "invalid period '1 m'"),
        ("GCRA k 5 1h30m", "invalid period '1h30m'"),
        ("GCRA k 5 1.2.3", "invalid period"),
        ("GCRA k 5 .", "invalid period '.'"),
        ("GCRA k 5 .s", "invalid period '.s'"),
        ("GCRA k 5 ''", "invalid period ''"),
        ("GCRA k 5 5M", "1m or 1mo"),
        ("GCRA k 5 1mo", "only FIXED's period can be a month"),
        ("GCRA k 5 60 BURST 0", "invalid BURST '0': expected a whole number from 1"),
        ("GCRA k 5 60 BURST", "missing BURST: expected a whole number"),
        ("GCRA k 1 1d BURST 36526", "100 years"),
        ("GCRA k 5 60 COST 1 COST 1", "option 'COST' repeats or conflicts"),
        ("GCRA k 5 60 SHADOW shadow", "option 'shadow' repeats or conflicts"),
        ("GCRA k 5 60 PEEK FORCE", "option 'FORCE' repeats or conflicts"),
        (
            "GCRA k 5 60 ALIGNED",
            "invalid option 'ALIGNED': expected BURST, COST, BAN, SHADOW, PEEK",
        ),
        ("GCRA k 5 60 BLOCK 5000", "invalid BLOCK duration '5000': expected a number with a unit"),
        ("GCRA k 5 60 RESERVE 0", "invalid RESERVE duration '0'"),
        ("GCRA k 5 60 REFUND 30", "invalid REFUND age '30'"),
        ("GCRA k 5 60 REFUND -1s", "invalid REFUND age '-1s'"),
        ("GCRA k 5 60 BAN 0s", "invalid BAN duration '0s'"),
        ("FIXED k 5 2mo", "only 1mo"),
        ("FIXED k 5 1mo RENEW", "RENEW needs a period of fixed length"),
        ("FIXED k 5 1h TZ UTC", "TZ needs a period of 1d, 1w or 1mo"),
        ("FIXED k 5 1d ALIGNED TZ UTC", "option 'TZ' repeats or conflicts"),
        ("FIXED k 5 1d RESERVE 1s", "need a GCRA, TOKEN or LEAKY rule"),
        ("SLIDING k 5 1d BLOCK 1s", "need a GCRA, TOKEN or LEAKY rule"),
        ("SLIDING k 5 1d LOG COUNTER", "option 'COUNTER' repeats or conflicts"),
        ("TOKEN k 5 0 1s", "invalid refill '0'"),
        ("TOKEN k 11 1 3650d", "100 years"),
        ("LEAKY k 5 0 1s", "invalid count '0'"),
        ("CHECK k 'GCRA 5' 1", "limit 1: missing period"),
        ("CHECK k '' 1", "limit 1: missing algorithm"),
        ("CHECK k 'RL.GCRA 5 60' 1", "invalid algorithm 'RL.GCRA': expected GCRA, FIXED"),
        ("CHECK k 'GCRA 5 60 COST 2' 1", "invalid option 'COST': expected BURST, BAN or SHADOW"),
        ("CHECK k 'GCRA 5 60' 1 j 'GCRA 5 60'", "invalid mode 'j'"),
        ("CHECK k 'GCRA 5 60' 1 PEEK FORCE", "invalid argument 'FORCE'"),
        ("CHECK k 'GCRA 5 60' 1 RESERVE", "missing RESERVE duration"),
        ("CHECK_RO k 'GCRA 5 60' 1 FORCE", "no mode"),
        (
            "ACQUIRE k 100001 60 a",
            "invalid limit '100001': expected a whole number from 0 to 100000",
        ),
        ("ACQUIRE k 5 0 a", "invalid ttl '0'"),
    ];
    for (call, error) in mistakes {
        let reply = client.run(&format!("RL.{call}"));
        assert!(
            reply.error().starts_with("ERR ") && reply.error().contains(error),
            "{call} gave: {reply}"
        );
    }
    client.check("DBSIZE", "0");
    assert_eq!(client.figure("ratelimit", "ratelimit_errors"), mistakes.len() as u64);
}

#[test]
fn quoted_input_is_escaped_and_cut_short() {
    let (_server, mut client) = Server::start();
    let word = ["\u{100}\0\r\n%s'".as_bytes(), &[b'x'; 10_000]].concat();
    let reply = client.call(&[b"RL.GCRA", b"k", b"5", b"60", &word]);
    let quoted = format!(r"'\xc4\x80\x00\r\n%s\'{}...'", "x".repeat(24));
    assert!(reply.error().starts_with(&format!("ERR invalid option {quoted}: ")), "{reply}");
}

#[test]
fn keys_are_any_bytes() {
    let (_server, mut client) = Server::start();
    for key in [&b""[..], b"\xff", b"\xfe", b"a\0b", b"a\0c", b"\r\n"] {
        assert_eq!(client.call(&[b"RL.GCRA", key, b"1", b"60"]).five()[0], 0, "{key:?}");
        assert_eq!(client.call(&[b"RL.GCRA", key, b"1", b"60"]).five()[0], 1, "{key:?}");
    }
}
