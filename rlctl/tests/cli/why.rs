use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use serde_json::json;
use support::{Server, Session};

use crate::program::{NASTY, NASTY_SHOWN, Run, command, rlctl, url};

#[track_caller]
fn tells(server: &Server, line: &str, parts: &[&str]) {
    let text = rlctl(server, line).text();
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in\n{text}");
}

#[test]
fn it_tells_the_whole_account() {
    let (server, mut client) = Server::start();
    client.pipeline([
        "RL.ASSIGN acme api 'FIXED 100 1mo' ANCHOR 2026-01-20",
        "RL.ASSIGN acme api 'FIXED 10 1h, FIXED 1000 1d OF tokens CREDIT' FOR 1d",
        "RL.GRANT acme order-81 tokens=500 FOR 1w",
        "RL.TAKE acme api COST 8,tokens=250",
        "RL.TAKE acme api COST 3",
        "RL.TAKE acme api COST 4 RESERVE 2h",
    ]);
    server.at(90.0);
    let expected = "\
acme has no room in FIXED 10 1h.

A call that costs 1,tokens=1 would be refused, with a wait of 58m 30s
  refuses  FIXED 10 1h: 0 left
  allows   FIXED 1000 1d OF tokens CREDIT: 1,250 tokens left

In use
  ████████████████▒▒▒▒ 120%  FIXED 1h
                             8 of 10, resets in 1h 59m
                             4 booked, the last turn in 58m 30s
  █████···············  25%  FIXED 1d OF tokens
                             250 of 1,000, resets in 23h 59m

Assigned
  api is FIXED 10 1h, FIXED 1000 1d OF tokens CREDIT, for another 23h 59m
  api is FIXED 100 1mo, after that
  api has months that start from 2026-01-20

Credit: 500 tokens
  order-81: 500 of 500 tokens left, lapses in 7d

Latest refusals, at most one a minute
   1m 30s ago  limited by api: FIXED 10 1h, cost 3, wait 1h

Latest changes and warnings
   1m 30s ago  granted 500 tokens as order-81, for 7d, by user default
   1m 30s ago  assigned api: FIXED 10 1h, FIXED 1000 1d OF tokens CREDIT, for 1d, by user default
   1m 30s ago  assigned api: FIXED 100 1mo, by user default
";
    assert_eq!(rlctl(&server, "why acme api").text(), expected);
}

#[test]
fn the_manuals_example_is_real() {
    let (server, mut client) = Server::start();
    client.run("RL.TAKE acme 'api: FIXED 1000 1d' COST 1000");
    client.run("RL.TAKE acme 'api: FIXED 1000 1d'");
    server.at(90.0);
    let block = format!("$ rlctl why acme\n{}```", rlctl(&server, "why acme").text());
    assert!(include_str!("../../../docs/rlctl.md").contains(&block), "{block}");
}

#[test]
fn it_follows_relief_as_it_starts_and_ends() {
    let (server, mut client) = Server::start();
    client.run("RL.TAKE rel 'api: FIXED 10 1mo' COST 10");
    client.run("RL.ASSIGN rel api 'FIXED 20 1mo' FOR 1m");
    tells(&server, "why rel", &["rel has room for a call under api.", " 50% ", "10 of 20"]);
    tells(&server, "why rel api", &["rel has room for a call.", "would pass", "10 of 20"]);
    tells(&server, "why rel api --cost 11", &["has too little room in FIXED 20 1mo.", "10 of 20"]);

    client.run("RL.TAKE rel 'api: FIXED 10 1mo' COST 2");
    server.at(61.0);
    let now = ["rel has no room in FIXED 10 1mo.", "12 of 10"];
    tells(&server, "why rel 'api: FIXED 10 1mo'", &now);
    tells(&server, "why rel", &["by the limits of its last charged call", "rlctl why KEY PLAN"]);
}

#[test]
fn a_plan_gives_its_limits_to_the_meters_of_its_shapes() {
    let (server, mut client) = Server::start();
    let rules = [
        "GCRA 5 1h BURST #",
        "TOKEN # 5 1h",
        "LEAKY # 5 1h",
        "SLIDING # 1h",
        "SLIDING # 1h COUNTER",
        "FIXED # 1h",
        "FIXED # 1h RENEW",
        "FIXED # 1h SHADOW",
        "FIXED # 1h OF tokens CREDIT WARN 80% BAN 1m",
        "FIXED # 1w ANCHOR 2027-01-10",
        "FIXED # 1w TZ +08:00",
        "FIXED # 1y",
        "FIXED # 3mo TZ +08:00 ANCHOR 2026-01-31",
    ];
    let sized = |rule: &str, limit| rule.replace('#', limit);
    client.run("RL.GRANT ann order tokens=500");
    client.pipeline(rules.map(|it| format!("RL.TAKE ann '{}' COST 4,tokens=4", sized(it, "10"))));
    for (index, rule) in rules.iter().enumerate() {
        let answer = rlctl(&server, &format!("why ann '{}' --json", sized(rule, "20"))).json();
        let meters = answer[0]["account"]["meters"].as_array().unwrap();
        let figures: Vec<_> = meters.iter().map(|it| json!([it["used"], it["limit"]])).collect();
        let mut expected = vec![json!([4, 10]); rules.len()];
        expected[index] = json!([4, 20]);
        assert_eq!(figures, expected, "{rule}");
    }
}

#[test]
fn a_ban_fills_no_bar_and_credit_is_room() {
    let (server, mut client) = Server::start();
    client.pipeline(["RL.TAKE ann 10/hour COST 4", "RL.BAN ann 1h"]);
    tells(&server, "why ann 20/hour", &["ann is banned", "4 of 20"]);
    client.pipeline(["RL.GRANT bob order 500", "RL.TAKE bob 'FIXED 10 1h CREDIT' COST 30"]);
    tells(&server, "why bob 'FIXED 10 1h CREDIT'", &["a call, counting credit.", "10 of 10"]);
    tells(&server, "why cat 'FIXED 0 1h CREDIT'", &["cat has no room in FIXED 0 1h CREDIT."]);
}

#[test]
fn of_several_assignments_it_tells_of_one_that_refuses() {
    let (server, mut client) = Server::start();
    client.pipeline([
        "RL.TAKE ann 10/hour COST 4",
        "RL.ASSIGN ann api 3/hour",
        "RL.ASSIGN ann web 9/day",
    ]);
    tells(&server, "why ann", &["ann has no room under api in SLIDING 3 1h."]);

    // If it cannot ask, it says what it goes by.
    client.check("ACL SETUSER default -rl.check_ro", "OK");
    tells(&server, "why ann", &["by the limits of its last charged call", "4 of 10"]);
}

#[test]
fn it_flags_an_assignment_that_the_refused_calls_do_not_get() {
    let (server, mut client) = Server::start();
    let is_flagged = |key| rlctl(&server, &format!("why {key}")).text().contains("It was refused");
    client.pipeline(["RL.TAKE ann 'web: 0/hour'", "RL.TAKE ann 1/day", "RL.TAKE bob 0/hour"]);
    assert!(!is_flagged("ann"));
    client.pipeline(["RL.ASSIGN ann api 9/hour", "RL.ASSIGN bob api 9/hour"]);
    let flag = "It was refused under the name web, but only calls under api get what is assigned.";
    tells(&server, "why ann", &[flag]);
    tells(&server, "why bob", &["It was refused with no plan name, but only"]);
    client.run("RL.ASSIGN ann web 9/hour");
    assert!(!is_flagged("ann"));
}

#[test]
fn a_bare_name_gets_a_command_that_finds_its_key() {
    let (server, mut client) = Server::start();
    let names = [&b"npro"[..], b"n*o", b"o'hara $HOME", br"[a]\?", NASTY];
    let keys = names.map(|name| [b"ratelimit:api:", name].concat());
    for key in &keys {
        client.call(&[b"RL.TAKE", key, b"1/hour"]);
    }
    tells(&server, "why npro", &["ratelimit:NAME:KEY", "rlctl list --match '*npro*'\n"]);
    for name in names {
        let text = Run::of(command(&url(&server), "why").arg(OsStr::from_bytes(name))).text();
        let (_, glob) = text.split_once("--match ").unwrap();
        let word = Command::new("bash").args(["-c", &format!("printf %s {glob}")]).output();
        let mut list = command(&url(&server), "list --json --match");
        let found = Run::of(list.arg(OsStr::from_bytes(&word.unwrap().stdout))).keys();
        assert_eq!(found.len(), 1, "{text}");
    }
}

#[test]
fn it_tells_of_a_ban_and_of_the_limit_that_started_it() {
    let (server, mut client) = Server::start();
    client.repeat(2, "RL.TAKE ann '1/minute BAN 1h'");
    server.at(600.0);
    let text = rlctl(&server, "why ann 5/second").text();
    for part in [
        "ann is banned for 50m, until 2027-01-15 09:00:00Z.",
        "would be refused by the ban, with a wait of 50m",
        "10m ago  banned for 1h, by SLIDING 1 1m BAN 1h",
    ] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn it_does_not_promise_room_to_a_key_that_holds_leases() {
    let (server, mut client) = Server::start();
    client.run("RL.TAKE ann '10/minute, LEASE 1 10m' ID job");
    tells(&server, "why ann", &["ann holds 1 lease, and is refused if"]);
    let text = rlctl(&server, "why ann '10/minute, LEASE 1 10m'").text();
    assert!(text.starts_with("ann has no room in LEASE 1 10m."), "{text}");
    assert!(text.contains("refuses  LEASE 1 10m: 0 left"), "{text}");
}

#[test]
fn it_charges_nothing_and_counts_as_no_call() {
    let (server, mut client) = Server::start();
    client.run("RL.TAKE ann '10/hour OF tokens' COST tokens=4");
    let mut state = || (client.run("DUMP ann"), client.run("DBSIZE"), client.info("ratelimit"));
    let before = state();
    let call = |line| rlctl(&server, line).json()[0]["call"].clone();
    assert_eq!(call("why ann '10/hour OF tokens' --json")["remaining"], 5);
    assert_eq!(call("why ann '10/hour OF tokens' --json --cost tokens=7")["wait_ms"], 3_600_000);
    assert_eq!(call("why bob '0/hour BAN 1h' --json")["limited"], true);
    assert_eq!(state(), before);
}

#[test]
fn it_finds_the_refusals_of_any_key_and_of_no_other() {
    let (server, mut client) = Server::start();
    let long = [b'k'; 200];
    for key in [NASTY, &[NASTY, b"x"].concat(), &long, &long[..127], b""] {
        client.call(&[b"RL.TAKE", key, b"0/hour"]);
    }
    let why = |key, line| Run::of(command(&url(&server), line).arg(OsStr::from_bytes(key)));
    for key in [NASTY, &long, &long[..127], b""] {
        assert_eq!(why(key, "why --json").json()[0]["refusals"].as_array().unwrap().len(), 1);
    }
    let answer = &why(NASTY, "why --json").json()[0];
    assert_eq!([&answer["key"], &answer["key_hex"]], [NASTY_SHOWN, "611b5b324a0a62ff2a"]);
    assert_eq!(answer["account"], json!(null));
    assert!(why(NASTY, "why").text().starts_with(&format!("{NASTY_SHOWN} has no account")));
}

#[test]
fn a_foreign_key_or_a_bad_plan_is_an_error() {
    let (server, mut client) = Server::start();
    client.run("SET page hello");
    rlctl(&server, "why page").complains(1, "page is not an account");
    rlctl(&server, "why ann gold").complains(1, "unknown policy 'gold'");
}
