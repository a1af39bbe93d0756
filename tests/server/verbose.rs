//! `VERBOSE`, on a call and on `RL.INSPECT`.

use support::{Server, Session};

#[test]
fn each_limit_has_its_rule_its_window_and_its_next_rise() {
    let (server, mut client) = Server::start();
    let call = "RL.TAKE k 'gcra 10/minute, 900/hour OF tokens, 50/month, LEASE 2 30s'";
    client.run(&format!("{call} COST 2,tokens=100 ID a"));
    server.at(1.0);
    let reply = client.run(&format!("{call} COST tokens=700 ID b VERBOSE"));
    let (summary, limits) = reply.items().split_at(15);
    assert_eq!(
        summary.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        "limited 0 limit 900 remaining 100 wait_ms 0 reset_ms 3600000 granted 1 status allowed limits"
    );
    let fields = ["key", "rule", "unit", "cost", "remaining", "period_ms", "next_ms"];
    let shown =
        limits[0].items().iter().map(|limit| fields.map(|f| limit.field(f).to_string()).join("|"));
    assert_eq!(
        shown.collect::<Vec<_>>(),
        [
            "k|GCRA 10 1m|nil|1|7|60000|5000",
            "k|SLIDING 900 1h OF tokens|tokens|700|100|3600000|3599000",
            "k|FIXED 50 1mo|nil|1|47|2678400000|1439999000",
            "k|LEASE 2 30s|nil|1|0|30000|29000",
        ]
    );
}

#[test]
fn the_status_says_what_became_of_the_call() {
    let (_server, mut client) = Server::start();
    for (call, status, granted) in [
        ("5/minute COST 9 UPTO ID a", "allowed", 5),
        ("5/minute COST 9 UPTO ID a", "repeated", 5),
        ("5/minute", "limited", 0),
        ("'1/hour SHADOW' COST 2", "shadowed", 2),
        ("5/minute COST 4 SETTLE a", "settled", 4),
        ("5/minute COST 4 ID a", "settled", 0),
        ("5/minute CANCEL b", "unknown-id", 0),
        ("'5/minute BAN 1h' COST 2", "banned", 0),
        ("9/day", "banned", 0),
    ] {
        let reply = client.run(&format!("RL.TAKE k {call} VERBOSE"));
        let found = (reply.field("status").to_string(), reply.field("granted").integer());
        assert_eq!(found, (status.into(), granted), "{call}");
    }
}

#[test]
fn inspect_lists_all_that_an_account_holds() {
    let (_server, mut client) = Server::start();
    let plan = "RL.TAKE k 'FIXED 2 1d ALIGNED BAN 1m ESCALATE 1h, 90/minute OF tokens, LEASE 5 1m'";
    client.pipeline(
        ["ID a", "ID b", "COST tokens=7 SETTLE a", "ID c"].map(|end| format!("{plan} {end}")),
    );
    client.check(
        "RL.INSPECT k VERBOSE",
        "algorithm nil used nil ttl_ms 57600000 ban_ms 60000 bans 1 leases 1 receipts 2 settled 1 meters [\
         [algorithm fixed period 1d ALIGNED unit nil shadow 0 limit 2 used 2 reset_ms 57600000 booked 0 last_turn_ms 0] \
         [algorithm sliding_log period 1m unit tokens shadow 0 limit 90 used 7 reset_ms 60000 booked 0 last_turn_ms 0]] \
         assignments [] grants []",
    );
}

#[test]
fn inspecting_another_applications_string_leaves_its_encoding() {
    let (_server, mut client) = Server::start();
    // The last could be `CL.THROTTLE`'s.
    for value in ["42", "short", &"x".repeat(44), &"x".repeat(100), "1900000000000000000"] {
        client.run(&format!("SET k {value} EX 60"));
        let stored = ["OBJECT ENCODING k", "MEMORY USAGE k"];
        let before = client.pipeline(stored);
        client.run("RL.INSPECT k VERBOSE");
        assert_eq!(client.pipeline(stored), before);
        client.check("GET k", value);
    }
}
