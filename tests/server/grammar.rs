//! Arguments as people type them, and the errors for those that are wrong.

use support::{Server, Session};

#[test]
fn every_command_takes_the_same_spellings() {
    let (_server, mut client) = Server::start();
    for (plain, spelled) in [
        ("GCRA k 100 60 BURST 1000", "GCRA k 100/minute BURST 1_000"),
        ("GCRA k 5 10", "GCRA k '5 per 10 seconds'"),
        ("FIXED k 5 900 COST 2", "FIXED k 5 15 minutes COST 2.0"),
        ("FIXED k 5 3mo", "FIXED k 5/quarter"),
        ("SLIDING k 5 30 COUNTER", "SLIDING k 5 / 30s COUNTER"),
        ("TOKEN k 20 10 1", "TOKEN k 2e1 10r/s"),
        ("LEAKY k 20 5 10 RESERVE 1s", "LEAKY k 20 5 per 10 seconds RESERVE PT1S"),
        ("CHECK k 'GCRA 100 60' 10", "CHECK k 'GCRA 100\u{a0}per minute' 1e1"),
        ("ACQUIRE k 1000 5400 a", "ACQUIRE k 1_000 1h30m a"),
    ] {
        let [plain, spelled] = [plain, spelled].map(|call| {
            client.run("FLUSHALL");
            client.run(&format!("RL.{call}")).five()
        });
        assert_eq!(spelled, plain);
    }
}

#[test]
fn options_come_in_any_order_and_any_case() {
    let (_server, mut client) = Server::start();
    client.check("rl.gcra k 10 60 ban 1h Cost 4 burst 20", "0 20 16 0 24000");
    client.check("RL.GCRA k 10 60 REFUND COST 1 BURST 20", "0 20 17 0 18000");
    client.check("RL.GCRA k 10 60 refund minute BURST 20", "0 20 18 0 12000");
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
    client.check_error("RL.GCRA b 1 1d BURST 36525 FORCE", "100 years");
    let limits: String = (0..64).map(|key| format!(" {key} 'GCRA 1 1' 1")).collect();
    assert_eq!(client.run(&format!("RL.CHECK{limits} REFUND 1s")).items()[5].items().len(), 64);
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'free: GCRA 10 1s'", "OK");
    let mistakes = [
        (
            "GCRA k ten 60",
            "invalid limit 'ten': expected a whole number from 0 to 1000000000000000",
        ),
        ("GCRA k 5 0.0009994", "invalid period '0.0009994': expected seconds, or a number with ms"),
        ("GCRA k 5", "missing period"),
        ("GCRA k 1000-H", "as in 1000/hour"),
        ("GCRA k 5 60 COST unlimited", "invalid COST 'unlimited'"),
        ("GCRA k 5 5M", "1m or 1mo"),
        ("GCRA k 5 1mo", "only FIXED's period can be in months"),
        ("GCRA k 5 60 BURST 0", "invalid BURST '0': expected a whole number from 1"),
        ("GCRA k 5 60 BURST", "missing BURST: expected a whole number"),
        ("GCRA k 1 1d BURST 36526", "100 years"),
        ("GCRA k 5 60 COST 1 COST 1", "option 'COST' repeats or conflicts"),
        ("GCRA k 5 60 SHADOW shadow", "option 'shadow' repeats or conflicts"),
        ("GCRA k 5 60 PEEK FORCE", "option 'FORCE' repeats or conflicts"),
        ("GCRA k 5 60 ALIGNED", "invalid option 'ALIGNED': expected BURST, OF, BAN, SHADOW, COST"),
        ("GCRA k 5 60 BLOCK 5000", "invalid BLOCK duration '5000': expected a number with a unit"),
        ("GCRA k 5 60 RESERVE 0", "invalid RESERVE duration '0'"),
        ("GCRA k 5 60 REFUND 30", "invalid REFUND age '30'"),
        ("GCRA k 5 60 REFUND -1s", "invalid REFUND age '-1s'"),
        ("GCRA k 5 60 BAN 0s", "invalid BAN duration '0s'"),
        ("FIXED k 5 121mo", "months from 1 to 120"),
        ("TAKE k 'FIXED 5 30d RENEW ANCHOR 2026-01-31'", "leave out RENEW or ANCHOR"),
        ("TAKE k 'FIXED 5 59m TZ Asia/Tokyo ANCHOR 2026-01-31'", "of at least 1h"),
        ("TAKE k '5/week ANCHOR 2026-01-31'", "expected a fixed window"),
        ("TAKE k 'FIXED 5 1w ALIGNED, FIXED 9 1w ANCHOR 2026-01-31'", "they would share a meter"),
        ("FIXED k 5 2w TZ Asia/Tokyo ANCHOR 2026-01-31", "an ANCHOR too, inside a plan"),
        ("FIXED k 5 1mo ANCHOR 2026-02-30", "invalid ANCHOR date '2026-02-30'"),
        ("FIXED k 5 1d TZ Mars/Olympus", "expected an IANA name such as Europe/Paris"),
        ("FIXED k 5 1mo RENEW", "RENEW needs a period of fixed length"),
        ("FIXED k 5 1h TZ UTC", "TZ needs a period of 1d, 1w or a number of months"),
        ("FIXED k 5 1d ALIGNED TZ UTC", "option 'TZ' repeats or conflicts"),
        ("FIXED k 5 1d RENEW RESERVE 1s", "cannot book a RENEW window"),
        ("SLIDING k 5 1d LOG COUNTER", "option 'COUNTER' repeats or conflicts"),
        ("TOKEN k 5 0 1s", "invalid refill '0'"),
        ("TOKEN k 11 1 3650d", "100 years"),
        ("LEAKY k 5 0 1s", "invalid count '0'"),
        ("CHECK k 'GCRA 5' 1", "limit 1: missing period"),
        ("CHECK k 'FIXED 1,000 1d' 1", "limit 1: invalid number '1,000'"),
        ("CHECK k '' 1", "limit 1: missing algorithm"),
        ("CHECK k 'RL.GCRA 5 60' 1", "invalid algorithm 'RL.GCRA': expected GCRA, FIXED"),
        (
            "CHECK k 'GCRA 5 60 COST 2' 1",
            "invalid option 'COST': expected BURST, OF, BAN or SHADOW",
        ),
        ("CHECK k 'GCRA 5 60' 1 j 'GCRA 5 60'", "after the last key rule cost: invalid option 'j'"),
        ("CHECK k 'GCRA 5 60' 1 PEEK FORCE", "option 'FORCE' repeats or conflicts"),
        ("CHECK k 'GCRA 5 60' 1 RESERVE", "missing RESERVE duration"),
        ("CHECK_RO k 'GCRA 5 60' 1 FORCE", "no mode"),
        (
            "ACQUIRE k 100001 60 a",
            "invalid limit '100001': expected a whole number from 0 to 100000",
        ),
        ("ACQUIRE k 5 0 a", "invalid ttl '0'"),
        ("CHECK k GCRA 10 1s 1", "quote the whole rule as one argument"),
        ("CHECK k 'free SHADOW' 1", "the policy 'free' takes no options"),
        ("CHECK k 'GCRA 5 1m' 1 k 'FIXED 9 1h' 1", "named twice; put its limits in one plan"),
        ("CHECK k free 1 j free 1 UPTO", "put the limits in one plan"),
        ("CHECK k free 1 COST 2", "no COST"),
        ("CHECK k free 1 ID r5 VERBOSE", "quote the options as one argument"),
        ("CHECK k free 1 j free 1 id free keep 1h", "quote the options"),
        ("CHECK k free 1 VERBOSE ID 7 KEEP 1h BLOCK 5s", "quote the options"),
        ("CHECK_RO k free 1 'ID r5' ANCHOR 2026-01-31", "quote the options"),
        ("CHECK k free 1 id fre 1", "limit 2: unknown policy 'fre'"),
        ("TAKE k 60,1", "write a rate as 60/minute"),
        ("USAGE -1mo now 1d", "-30d"),
        ("TAKE k 100 1m", "a rate is one argument, as in 1000/hour"),
        ("TAKE k GCRA 10 1s", "quote the whole rule as one argument"),
        ("TAKE k fre", "unknown policy 'fre'"),
        ("TAKE k 'GCRA 5 1s FIXED 9 1h'", "a comma before each further limit"),
        ("TAKE k 'GCRA 5 1s,'", "the plan is cut short"),
        ("TAKE k '1/1s, 1/2s, 1/3s, 1/4s, 1/5s, 1/6s, 1/7s, 1/8s, 1/9s'", "at most 8"),
        ("TAKE k 'FIXED 5 1d ALIGNED, FIXED 9 1d TZ UTC'", "they would share a meter"),
        ("TAKE k 'LEAKY 5 1 1s, 9/hour'", "LEAKY must stand alone"),
        ("TAKE k 'LEASE 1 1s, LEASE 2 1m' ID a", "both LEASE"),
        ("TAKE k 'LEASE 1001 1s' ID a", "invalid LEASE limit '1001'"),
        ("TAKE k '5/s, LEASE 1 1s'", "a plan with LEASE needs an ID"),
        ("TAKE k 5/s BAN 1h", "goes inside the plan's quotes"),
        ("TAKE k '5/s ESCALATE 1h'", "ESCALATE needs a BAN"),
        ("TAKE k '5/s OF tokens' COST 3", "as in tokens=3"),
        ("TAKE k '5/s, 9/s OF tokens' COST tokens=3 UPTO", "no named units"),
        ("TAKE k 5/s ID ''", "1 to 128 bytes"),
        ("TAKE k 5/s ID a KEEP 25h", "at most 1d"),
        ("TAKE k 5/s KEEP 1h", "KEEP needs an ID"),
        ("TAKE k 5/s ID a REFUND", "use SETTLE or CANCEL"),
        ("TAKE k 5/s COST 2 CANCEL a", "use SETTLE"),
        ("MTAKE 'LEAKY 5 1 1s' k", "no LEAKY or LEASE"),
        ("BAN k 1mo", "invalid duration '1mo'"),
        ("INSPECT k ALL", "expected VERBOSE"),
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
fn a_read_that_changes_with_time_tells_clients_not_to_cache_it() {
    let (_server, mut client) = Server::start();
    let mut tips =
        |name| client.run(&format!("COMMAND INFO {name}")).items()[0].items()[7].to_string();
    for name in ["rl.check_ro", "rl.inspect", "rl.top", "rl.usage", "rl.events"] {
        assert_eq!(tips(name), "nondeterministic_output", "{name}");
    }
    assert_eq!(tips("rl.policy|help"), "");
}

#[test]
fn a_slip_in_quoting_or_naming_is_told_its_cure() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'pro: 5/s'", "OK");
    client.check("RL.ASSIGN gone api pro", "OK");
    client.check("CONFIG SET ratelimit.policies ''", "OK");
    for (call, advice) in [
        ("RL.TAKE k '/api/v1: 5/minute'", "invalid name '/api/v1'"),
        ("RL.TAKE k 'api:search: 5/minute'", "invalid name 'api:search'"),
        ("RL.TAKE k api: 10/minute", "quote the name and its limits"),
        ("RL.TAKE k GCRA 10 1s", "quote the whole rule"),
        ("RL.TAKE k '10/minute 100/hour'", "a comma before each further limit"),
        ("RL.TAKE k 5/s COST tokens=8000 usd=5", "one COST with commas"),
        ("RL.GCRA k 5/s COST tokens=8000 usd=5", "one COST with commas"),
        ("RL.ASSIGN k api unlimited FOR 1d", "FIXED unlimited 1d"),
        ("RL.ASSIGN k api 'FIXED 2000 1mo FOR 1d'", "after the plan's quotes"),
        ("RL.GRANT k order 9.99", "in whole units"),
        ("RL.TAKE gone api", "unknown policy 'pro'"),
    ] {
        client.check_error(call, advice);
    }
    client.check("EXISTS k", "0");
}
