//! What an operator sees of the commands that change a customer's account: errors, events and reports.

use support::{Connection, Reply, Server, Session};

/// The fields of each event that are not nil, apart from its time and id.
fn events(client: &mut Connection) -> Vec<String> {
    let page = client.run("RL.EVENTS 0 VERBOSE");
    let is_shown = |pair: &&[Reply]| {
        pair[1] != Reply::Null && !["time_ms", "id"].contains(&pair[0].to_string().as_str())
    };
    let show = |event: &Reply| {
        Reply::Array(event.items().chunks(2).filter(is_shown).flatten().cloned().collect())
    };
    page.items()[1].items().iter().map(|event| show(event).to_string()).collect()
}

#[test]
fn a_mistake_names_its_cure_and_changes_nothing() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'pro: 9/hour'", "OK");
    client.pipeline(["RL.ASSIGN k api pro FOR 1h", "RL.GRANT k g usd=5 FOR 1h", "RL.TAKE k api"]);
    let (stored, sent) = (client.run("DUMP k"), events(&mut client));
    for (call, cure) in [
        ("RL.FIXED k 100 1h WARN 80", "as in WARN 80% 95%"),
        ("RL.TAKE k 'FIXED 100 1h WARN 0.8'", "as in WARN 80% 95%"),
        ("RL.TAKE k 'FIXED 100 1h WARN 80% 95'", "as in WARN 80% 95%"),
        ("RL.TAKE k 'FIXED 100 1h WARN 80%, 95%'", "no comma between the marks"),
        ("RL.TAKE k 'FIXED 100 1h WARN'", "missing WARN mark"),
        ("RL.TAKE k 'FIXED 100 1h WARN 0%'", "from 1% to 100%"),
        ("RL.TAKE k 'FIXED 100 1h WARN 101%'", "from 1% to 100%"),
        ("RL.TAKE k 'FIXED 100 1h WARN 1% 2% 3% 4% 5%'", "one to four"),
        ("RL.TAKE k 'FIXED 0 1h CREDIT WARN 80%'", "above 0"),
        ("RL.TAKE k '100/hour WARN 80%'", "on a FIXED limit"),
        ("RL.TOKEN k 5 1 1s CREDIT", "on a FIXED limit"),
        ("RL.TAKE k 'GCRA 5 1s CREDIT'", "on a FIXED limit"),
        ("RL.TAKE k 'FIXED 5 1h' CREDIT", "inside the plan's quotes"),
        ("RL.TAKE k 'FIXED 5 1h RENEW CREDIT'", "RENEW"),
        ("RL.TAKE k 'FIXED 5 1h SHADOW CREDIT'", "SHADOW"),
        ("RL.TAKE k 'FIXED 5 1h CREDIT, FIXED 9 1d CREDIT'", "one CREDIT limit for each unit"),
        ("RL.TAKE k 'api: GCRA ten 1s'", "invalid limit 'ten'"),
        ("RL.TAKE k gold", "unknown policy 'gold'"),
        ("RL.ASSIGN k api gold", "unknown policy 'gold'"),
        ("RL.ASSIGN k api 'pro: 5/hour'", "no name and colon"),
        ("RL.ASSIGN k api FIXED 5 1h", "quote the whole rule"),
        ("RL.ASSIGN k api 'GCRA 5 1s CREDIT'", "on a FIXED limit"),
        ("RL.ASSIGN k 5/hour pro", "invalid name '5/hour'"),
        ("RL.ASSIGN k api pro ANCHOR 20", "2026-"),
        ("RL.ASSIGN k api pro FOR 0", "FOR duration"),
        ("RL.ASSIGN k api pro FOR 1h FOR 2h", "repeats"),
        ("RL.UNASSIGN k api LASTING", "expected TEMPORARY"),
        ("RL.GRANT k new 0", "one count above 0"),
        ("RL.GRANT k new usd=0", "one count above 0"),
        ("RL.GRANT k new 5,usd=5", "one count above 0"),
        ("RL.GRANT k new -5", "invalid amount '-5'"),
        ("RL.GRANT k new 5 1h", "key id amount [FOR duration]"),
        ("RL.GRANT k '' 5", "1 to 128 bytes"),
        ("RL.GRANT k g usd=6", "was for usd=5; use a new id"),
        ("RL.GRANT k g 5", "was for usd=5; use a new id"),
    ] {
        client.check_error(call, cure);
        assert_eq!(client.run("DUMP k"), stored, "{call}");
    }
    assert_eq!(events(&mut client), sent);
}

#[test]
fn each_change_sends_one_event_with_its_user() {
    let (_server, mut client) = Server::start();
    client.pipeline(["ACL SETUSER ops on nopass ~* +@all", "AUTH ops any", "RL.TAKE k 9/hour"]);
    let changes = [
        ("RL.ASSIGN k api 5/month", "assigned key k policy api user ops rule FIXED 5 1mo"),
        (
            "RL.ASSIGN k api 9/month FOR 1h",
            "assigned key k policy api until_ms 1800003600000 user ops rule FIXED 9 1mo",
        ),
        ("RL.UNASSIGN k api", "unassigned key k policy api user ops"),
        ("RL.GRANT k a 500", "granted key k user ops cost 500 grant a"),
        (
            "RL.GRANT k b usd=70 FOR 1h",
            "granted key k until_ms 1800003600000 user ops cost 70 grant b unit usd",
        ),
        ("RL.REVOKE k b", "revoked key k user ops cost 70 grant b unit usd"),
        ("RL.RESET k", "reset key k user ops"),
    ];
    client.pipeline(changes.iter().flat_map(|(call, _)| [call, call]));
    client.pipeline(["RL.UNASSIGN j api", "RL.REVOKE j a", "RL.RESET j"]);
    assert_eq!(events(&mut client), changes.map(|(_, event)| format!("type {event}")));
    client.check("EXISTS j", "0");
}

#[test]
fn an_event_names_the_limit_that_refused_or_warned() {
    let (_server, mut client) = Server::start();
    client.pipeline([
        "RL.TAKE a 'api: GCRA 9 1s, FIXED 100 1h OF tokens WARN 80%' COST tokens=90",
        "RL.TAKE a 'api: GCRA 9 1s, FIXED 100 1h OF tokens' COST tokens=20",
        "RL.TAKE b 'GCRA 9 1s, 2/minute SHADOW' COST 3",
        "RL.CHECK c 9/hour 1 a 'GCRA 9 1s BAN 1m' 9",
    ]);
    assert_eq!(
        events(&mut client),
        [
            "type warned key a policy api rule FIXED 100 1h OF tokens WARN 80% percent 80",
            "type limited key a policy api rule FIXED 100 1h OF tokens cost 20 wait_ms 3600000",
            "type shadowed key b rule SLIDING 2 1m SHADOW cost 3 wait_ms -1",
            "type banned key a until_ms 1800000060000 rule GCRA 9 1s BAN 1m cost 9 wait_ms 60000",
        ]
    );
}

#[test]
fn a_flood_of_one_type_of_event_loses_none_of_another() {
    let (_server, mut client) = Server::start();
    client.pipeline(["RL.GRANT first g 5", "RL.FIXED first 1 1h WARN 100%"]);
    client.pipeline((0..10_001).map(|key| format!("RL.ASSIGN {key} api 5/hour")));
    for (kind, oldest) in [("granted", "first"), ("warned", "first"), ("assigned", "1")] {
        let page = client.run(&format!("RL.EVENTS 0 TYPE {kind} COUNT 1"));
        assert_eq!(page.items()[1].items()[0].field("key").to_string(), oldest, "{kind}");
    }
}

#[test]
fn inspect_shows_assignments_grants_and_booked_units() {
    let (server, mut client) = Server::start();
    client.pipeline([
        "RL.ASSIGN k api 5/month ANCHOR 2026-01-20",
        "RL.ASSIGN k api 9/month FOR 1h",
        "RL.GRANT k paid usd=500",
        "RL.GRANT k trial usd=30 FOR 1h",
        "RL.GRANT k refunded 7",
        "RL.REVOKE k refunded",
        "RL.FIXED k 0 1mo OF usd CREDIT COST usd=10",
        "RL.FIXED k 3 1m COST 3",
        "RL.FIXED k 3 1m COST 2 RESERVE 1m",
    ]);
    server.at(1.0);
    let state = client.run("RL.INSPECT k VERBOSE");
    assert_eq!(
        ["ttl_ms", "meters", "assignments", "grants"].map(|name| state.field(name).to_string()),
        [
            "-1",
            "[algorithm fixed period 1m unit nil shadow 0 limit 3 used 3 reset_ms 119000 booked 2 last_turn_ms 59000]",
            "[name api plan FIXED 5 1mo anchor 2026-01-20 ttl_ms -1] \
             [name api plan FIXED 9 1mo anchor 2026-01-20 ttl_ms 3599000]",
            "[id paid unit usd amount 500 left 500 ttl_ms -1] \
             [id trial unit usd amount 30 left 20 ttl_ms 3599000] \
             [id refunded unit nil amount 7 left 0 ttl_ms 0]",
        ]
    );
    let reply = client.run("RL.TAKE k '9/hour, FIXED 5 1d OF usd CREDIT' COST usd=25 VERBOSE");
    let [rate, quota] = reply.field("limits").items() else { panic!("{reply}") };
    assert!(!rate.to_string().contains("credit") && quota.to_string().ends_with("credit 500"));
}
