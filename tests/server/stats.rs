//! `INFO ratelimit`, `RL.INSPECT`, `RL.TOP` and `RL.USAGE`.

use support::{Connection, Random, SECOND, START, Server, Session, protocol};

#[test]
fn info_counts_each_call_once_and_each_limit_once() {
    let (_server, mut client) = Server::start();
    client.check(
        "CONFIG SET ratelimit.policies 'one: FIXED 1 1m BAN 1h; trial: GCRA 1 1m SHADOW'",
        "OK",
    );
    for (times, call) in [
        (3, "RL.CHECK a one 1 b 'SLIDING 9 1m' 1"),
        (3, "RL.CHECK c trial 1 d 'TOKEN 9 1 1m' 1"),
        (2, "RL.ACQUIRE e 1 1m holder"),
        (2, "CL.THROTTLE f 0 1 60"),
        (1, "RL.LEAKY g 1 1 1m COST 5 FORCE"),
        (1, "RL.SLIDING h 0 1m COUNTER"),
        (2, "RL.GCRA e 1 1m"),
        // None of these is counted.
        (1, "RL.CHECK_RO a one 1"),
        (1, "RL.CHECK a one 1 PEEK"),
        (1, "RL.LEAKY g 1 1 1m REFUND"),
        (1, "RL.RELEASE e holder"),
        (1, "CL.THROTTLE f 0 1 60 0"),
        (1, "CL.THROTTLE f 0 1 60 -1"),
    ] {
        client.repeat(times, call);
    }
    let digest = client.info("ratelimit")["ratelimit_policies_digest"].clone();
    let expected = [
        ("version", env!("CARGO_PKG_VERSION")),
        ("policies_digest", &digest),
        ("allowed", "6"),
        ("limited", "4"),
        ("shadowed", "2"),
        ("repeated", "0"),
        ("banned", "1"),
        ("errors", "2"),
        ("waiting", "0"),
        ("unknown_units", "0"),
        ("receipts_dropped", "0"),
        ("assignments_skipped", "0"),
        ("algorithm_gcra", "allowed=1,limited=0,shadowed=2"),
        ("algorithm_fixed", "allowed=1,limited=2,shadowed=0"),
        ("algorithm_sliding_log", "allowed=3,limited=0,shadowed=0"),
        ("algorithm_sliding_counter", "allowed=0,limited=1,shadowed=0"),
        ("algorithm_token", "allowed=3,limited=0,shadowed=0"),
        ("algorithm_leaky", "allowed=1,limited=0,shadowed=0"),
        ("algorithm_lease", "allowed=2,limited=0,shadowed=0"),
        ("algorithm_throttle", "allowed=1,limited=1,shadowed=0"),
        ("policy_one", "allowed=1,limited=2,shadowed=0"),
        ("policy_trial", "allowed=1,limited=0,shadowed=2"),
    ];
    let expected = expected.map(|(name, value)| (format!("ratelimit_{name}"), value.to_owned()));
    assert_eq!(client.info("ratelimit"), expected.into());

    client.check("CONFIG SET ratelimit.policies 'added: GCRA 1 1m; one: GCRA 5 1m'", "OK");
    let info = client.info("ratelimit");
    assert_eq!(info["ratelimit_policy_one"], "allowed=1,limited=2,shadowed=0");
    assert_eq!(info["ratelimit_policy_added"], "allowed=0,limited=0,shadowed=0");
    assert!(!info.contains_key("ratelimit_policy_trial"));
    client.check("RL.USAGE -1s now 1s POLICY one", "[1800000000 1 2]");
    client.check("RL.USAGE -1s now 1s POLICY added", "[1800000000 0 0]");
    client.check("RL.USAGE -1s now 1s", "[1800000000 6 4]");
}

#[test]
fn inspect_describes_every_kind_of_key() {
    let (server, mut client) = Server::start();
    for (call, description) in [
        ("RL.GCRA k 10 1m COST 5", "algorithm gcra used 5 ttl_ms 29000 ban_ms 0"),
        ("RL.FIXED k 10 1m COST 15 FORCE", "algorithm fixed used 15 ttl_ms 59000 ban_ms 0"),
        ("RL.SLIDING k 10 1m COST 2", "algorithm sliding_log used 2 ttl_ms 59000 ban_ms 0"),
        ("RL.SLIDING k 10 1m COUNTER", "algorithm sliding_counter used 1 ttl_ms 119000 ban_ms 0"),
        ("RL.TOKEN k 10 1 1m", "algorithm token used 1 ttl_ms 59000 ban_ms 0"),
        ("RL.LEAKY k 10 1 1m", "algorithm leaky used 1 ttl_ms 59000 ban_ms 0"),
        ("RL.ACQUIRE k 10 1m a", "algorithm lease used 1 ttl_ms 59000 ban_ms 0"),
        ("CL.THROTTLE k 9 1 60", "algorithm throttle used nil ttl_ms 59000 ban_ms 0"),
        ("RL.GCRA k 0 1m", "nil"),
    ] {
        server.at(0.0);
        client.pipeline(["DEL k", call]);
        server.at(1.0);
        client.check("RL.INSPECT k", description);
    }
    client.repeat(2, "RL.GCRA k 1 1m BAN 1h");
    client.check("RL.INSPECT k", "algorithm nil used nil ttl_ms 3600000 ban_ms 3600000");
    let raw: redis::Value = redis::cmd("RL.INSPECT").arg("k").query(&mut client.0).unwrap();
    assert_eq!(matches!(raw, redis::Value::Map(_)), protocol() == 3);

    for foreign in ["SET k junk", "ZADD k 1 a", "HSET k a b"] {
        client.pipeline(["DEL k", foreign]);
        client.check_error("RL.INSPECT k", "WRONGTYPE");
    }
}

#[test]
fn top_finds_the_heavy_keys_in_a_crowd_and_lets_them_fade() {
    let (server, mut client) = Server::start();
    let heavy = (0..10_000).map(|call| format!("heavy{}", call % 5));
    let mut keys: Vec<_> = heavy.chain((0..50_000).map(|key| format!("light{key}"))).collect();
    let mut random = Random(5);
    keys.sort_by_cached_key(|_| random.word());
    for (minute, keys) in keys.chunks(20_000).enumerate() {
        server.at(60.0 * minute as f64);
        client.pipeline(keys.iter().map(|key| format!("RL.GCRA {key} 0 1m")));
    }

    let top = client.run("RL.TOP");
    assert_eq!(top.items().len(), 10);
    let counts: Vec<_> = top.items().iter().map(|row| row.items()[1].integer()).collect();
    assert!(counts.is_sorted_by(|a, b| a >= b) && counts[5] == 1, "{top}");
    for (row, count) in top.items().iter().zip(counts).take(5) {
        assert!(
            row.to_string().starts_with("heavy")
                && (2_000 - 60_000 / 1_025..=2_000).contains(&count),
            "{top}"
        );
    }

    server.at(419.0);
    assert!(client.run("RL.TOP 1").items()[0].items()[1].integer() < 1_000);
    server.at(420.0);
    client.check("RL.TOP 100", "");
    ["0", "101", "ten"]
        .iter()
        .for_each(|count| client.check_error(&format!("RL.TOP {count}"), "from 1 to 100"));
}

#[test]
fn top_allowed_is_exact_on_a_quiet_node() {
    let (server, mut client) = Server::start();
    client.repeat(5, "RL.GCRA ann 3 1h");
    client.repeat(4, "RL.GCRA bob 1 1h SHADOW");
    client.repeat(9, "RL.GCRA eve 1 1h PEEK");
    server.at(60.0);
    client.repeat(2, "RL.CHECK bob 'GCRA 1 1h SHADOW' 1 cat 'FIXED 9 1h' 4");
    client.check("RL.TOP ALLOWED", "[bob 6] [ann 3] [cat 2]");
    client.check("RL.TOP 1 allowed", "[bob 6]");
    client.check("RL.TOP ALLOWED 1", "[bob 6]");
    client.check("RL.TOP", "[ann 2]");
    server.at(300.0);
    client.check("RL.TOP ALLOWED", "[bob 2] [cat 2]");
    client.check_error("RL.TOP 0 ALLOWED", "from 1 to 100");
    client.check_error("RL.TOP 5 REFUSED", "[count] [ALLOWED]");
}

#[test]
fn top_allowed_estimates_the_busy_keys_in_a_crowd() {
    const CALLS: i64 = 64_000;
    let (_server, mut client) = Server::start();
    // A fixed rota, which a sample of every 16th call would misread.
    let key = |call: i64| match call % 16 {
        0..4 => "first".to_owned(),
        4 => "second".to_owned(),
        _ => call.to_string(),
    };
    client.pipeline((0..CALLS).map(|call| format!("RL.FIXED {} 1000000 1h", key(call))));
    let top = client.run("RL.TOP 2 ALLOWED");
    assert_eq!(top.items().len(), 2);
    for (row, (key, calls)) in
        top.items().iter().zip([("first", CALLS / 4), ("second", CALLS / 16)])
    {
        // Six standard errors, which chance passes once in 500 million runs.
        let error = 6 * 4 * calls.isqrt();
        let expected = calls - error - CALLS / 1_025..=calls + error;
        assert_eq!(row.items()[0].to_string(), key);
        assert!(expected.contains(&row.items()[1].integer()), "{top}");
    }
}

#[test]
fn a_policys_history_takes_memory_only_as_it_is_used() {
    const MIB: u64 = 1 << 20;
    let (server, mut client) = Server::start();
    let policies: String = (0..1_024).map(|n| format!("p{n}: FIXED 1 1s;")).collect();
    let call_each = |client: &mut Connection| {
        client.pipeline((0..1_024).map(|n| format!("RL.CHECK k{n} p{n} 1")));
    };
    let used = |client: &mut Connection| client.figure("memory", "used_memory");
    client.check(&format!("CONFIG SET ratelimit.policies '{policies}'"), "OK");
    call_each(&mut client);
    let called_once = used(&mut client);
    assert!(called_once < 16 * MIB, "the whole server takes {called_once}");

    for second in [1, 2, 61, 3_601, 86_401] {
        server.at(second.into());
        call_each(&mut client);
        call_each(&mut client);
    }
    assert!(used(&mut client) < called_once + 14 * MIB);
    client.check("RL.USAGE 1800000000 now 2d POLICY p1023", "[1800000000 6 5]");
    client.check("CONFIG SET ratelimit.policies ''", "OK");
    assert!(used(&mut client) < called_once + MIB);
}

#[test]
fn long_keys_are_cut_in_reports_but_counted_apart() {
    let (_server, mut client) = Server::start();
    let start = "k".repeat(5_000);
    client.repeat(2, &format!("RL.GCRA {start}a 0 1m"));
    client.pipeline([format!("RL.GCRA {start}b 0 1m"), "RL.GCRA trial 0 1m SHADOW".into()]);
    client.check("RL.TOP", &format!("[{0} 2] [{0} 1]", &start[..128]));
}

#[test]
fn usage_rounds_a_range_out_to_its_tier() {
    let (server, mut client) = Server::start();
    server.at(61.5);
    client.repeat(3, "RL.GCRA k 2 1h");
    client.check("RL.USAGE -3s now 2s", "[1800000059 0 0] [1800000061 2 1]");
    client.check("RL.USAGE 1800000000 1800000061 1m", "[1800000000 0 0] [1800000060 0 0]");
    assert_eq!(client.run("RL.USAGE -1h now 1s").items().len(), 3_600);
    assert_eq!(client.run("RL.USAGE -1d now 1m").items().len(), 1_441);
    assert_eq!(client.run("RL.USAGE -31d now 1h").items().len(), 745);
    server.at(7_200.0);
    client.check("RL.USAGE 1800000062 1800000063 1m", "[1800000060 2 1]");

    for (arguments, error) in [
        ("-2h now 1s", "the finest step for this range is 1m"),
        ("-2h now 90s", "the finest step for this range is 1m"),
        ("-2d now 1m", "the finest step for this range is 1h"),
        ("-1m now 500ms", "the finest step for this range is 1s"),
        ("-1d now 500ms", "the finest step for this range is 1m"),
        ("-1m now 0", "invalid step '0'"),
        ("-32d now 1d", "within the last 31 days"),
        ("now -1m 1s", "from must be before to"),
        ("-1h 1800010000 1s", "the most is 3600"),
        ("-1h 1800000000000 1h", "invalid to '1800000000000': expected Unix seconds"),
        ("yesterday now 1h", "invalid from 'yesterday'"),
        ("-1mo now 1d", "or -30d for a month"),
        ("-1.5s now 1s", "invalid from '-1.5s'"),
        ("-1m now 1s POLICY nobody", "unknown policy 'nobody'"),
        ("-1m now 1s MATCH x", "invalid option 'MATCH'"),
    ] {
        client.check_error(&format!("RL.USAGE {arguments}"), error);
    }
}

/// The documented rules of `RL.USAGE`, over a plain list of `(second, was it limited?)`.
fn naive_usage(calls: &[(u64, bool)], now: u64, from: u64, to: u64, step: u64) -> Option<String> {
    let latest = calls.iter().map(|call| call.0).fold(now, u64::max);
    let tiers = [(1, 3_600), (60, 86_400), (3_600, 31 * 86_400)];
    let (block, _) = tiers.into_iter().find(|(_, reach)| from + reach >= latest)?;
    let (from, to) = (from / block * block, to.div_ceil(block) * block);
    let starts = (from..to).step_by(step as usize);
    (step.is_multiple_of(block) && starts.clone().nth(3_600).is_none()).then(|| {
        let row = |start: u64| {
            let within =
                calls.iter().filter(|call| (start..to.min(start + step)).contains(&call.0));
            let limited = within.clone().filter(|call| call.1).count();
            format!("[{start} {} {limited}]", within.count() - limited)
        };
        starts.map(row).collect::<Vec<_>>().join(" ")
    })
}

#[test]
fn usage_equals_a_naive_sum_across_tiers_gaps_and_clock_steps() {
    const SCALES: [u64; 10] = [1, 2, 3, 60, 61, 1_800, 3_600, 3_601, 86_400, 32 * 86_400];
    let mut answered = 0;
    for seed in 0..8 {
        let (server, mut client) = Server::start();
        let (mut random, mut now, mut calls) = (Random(seed), START / SECOND, Vec::new());
        // Low seeds stay busy, and high ones idle for days.
        let scales = &SCALES[..3 + seed as usize];
        for _ in 0..400 {
            let scale = *random.pick(scales);
            let distances = [scale, random.below(scale + 1)];
            let distance = *random.pick(&distances);
            now = if random.below(8) == 0 { now - distance } else { now + distance };
            if calls.iter().any(|(second, _)| *second > now + 86_400) {
                calls.clear();
            }
            server.set_clock(now * SECOND + random.below(SECOND));
            let limited = random.below(3) == 0;
            client.run(if limited { "RL.GCRA k 0 1s" } else { "RL.GCRA k 1 1s COST 0" });
            calls.push((now, limited));

            let reach = *random.pick(&[100, 3_600, 86_400, 31 * 86_400]);
            let ages = [reach - 1, reach, reach + 1, random.below(reach)];
            let from = now - random.pick(&ages);
            let to = from + 1 + random.below(reach + 200);
            let step = *random.pick(&[1, 60, 3_600]) * (1 + random.below(70));
            let call = format!("RL.USAGE {from} {to} {step}");
            let expected = naive_usage(&calls, now, from, to, step);
            answered += usize::from(expected.is_some());
            match expected {
                Some(rows) => client.check(&call, &rows),
                None => client.check_error(&call, "ERR invalid"),
            }
        }
    }
    assert!(answered > 1_500, "only {answered} ranges were valid");
}
