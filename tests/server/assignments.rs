//! Named plans, and what `RL.ASSIGN` makes a name mean on one key. `cases.txt` has more.

use support::{Connection, Server, Session};

/// The limit that the name `api` means on the key `k`.
fn limit(client: &mut Connection) -> i64 {
    client.run("RL.TAKE k 'api: FIXED 1 1mo' COST 0").five()[1]
}

#[test]
fn an_assignment_applies_under_every_command_that_takes_a_plan() {
    let (_server, mut client) = Server::start();
    client.check("RL.ASSIGN k api 'FIXED 3 1h'", "OK");
    let plan = "'api: FIXED 0 1h'";
    client.check(&format!("RL.TAKE k {plan}"), "0 3 2 0 3600000");
    assert_eq!(client.run(&format!("RL.CHECK_RO k {plan} 1")).five()[..3], [0, 3, 1]);
    assert_eq!(client.run(&format!("RL.CHECK k {plan} 1 j 9/hour 1")).five()[..3], [0, 3, 1]);
    client.check(&format!("RL.MTAKE {plan} k j k"), "0 -1 3600000");
    let waits = client.run("RL.MTAKE api k j");
    assert_eq!(waits.items()[0].integer(), 3_600_000);
    assert!(waits.items()[1].error().contains("unknown policy 'api'"));
}

#[test]
fn mtake_with_a_name_that_no_key_knows_is_one_error() {
    let (_server, mut client) = Server::start();
    client.check_error("RL.MTAKE api k j", "unknown policy 'api'");
}

#[test]
fn mtake_refuses_an_assigned_plan_that_needs_more_than_a_wait() {
    let (_server, mut client) = Server::start();
    client.pipeline(["RL.ASSIGN a api 'LEAKY 5 1 1s'", "RL.ASSIGN b api 'LEASE 5 1m'"]);
    let waits = client.run("RL.MTAKE 'api: 5/minute' a b c");
    assert!(waits.items()[..2].iter().all(|wait| wait.error().contains("RL.TAKE")), "{waits}");
    assert_eq!(waits.items()[2].integer(), 0);
}

#[test]
fn a_name_has_one_lasting_and_one_temporary_assignment() {
    let (server, mut client) = Server::start();
    for (seconds, call, reply, meant) in [
        (0.0, "RL.ASSIGN k api 900/month FOR 1d", "OK", 900),
        (0.0, "RL.ASSIGN k api 70/month", "OK", 900),
        (0.0, "RL.ASSIGN k api 80/month", "OK", 900),
        (0.0, "RL.ASSIGN k api 500/month FOR 1h", "OK", 500),
        (3_599.999, "RL.UNASSIGN k other", "0", 500),
        (3_600.0, "RL.UNASSIGN k api TEMPORARY", "0", 80),
        (3_600.0, "RL.ASSIGN k api 600/month FOR 1h", "OK", 600),
        (3_600.0, "RL.UNASSIGN k api TEMPORARY", "1", 80),
        (3_600.0, "RL.ASSIGN k api 700/month FOR 1h", "OK", 700),
        (3_600.0, "RL.UNASSIGN k api", "2", 1),
    ] {
        server.at(seconds);
        client.check(call, reply);
        assert_eq!(limit(&mut client), meant, "{call}");
    }
    client.check("EXISTS k", "0");
}

#[test]
fn the_anchor_is_the_calls_or_else_the_names_or_else_the_rules() {
    let (_server, mut client) = Server::start();
    let plan = "'FIXED 9 1mo ANCHOR 2026-01-17'";
    for (before, options, day) in [
        (format!("RL.ASSIGN k api {plan}"), "", 17),
        (format!("RL.ASSIGN k api {plan} ANCHOR 2026-01-20 FOR 1h"), "", 20),
        ("RL.UNASSIGN k api TEMPORARY".into(), "", 20),
        (format!("RL.ASSIGN k api {plan}"), "ANCHOR 2026-01-25", 25),
        ("RL.UNASSIGN k api".into(), "", 17),
        (format!("RL.ASSIGN k api {plan}"), "", 17),
    ] {
        client.run(&before);
        let reply = client.run(&format!("RL.TAKE k 'api: {} PEEK {options}", &plan[1..]));
        assert_eq!(reply.five()[4], ((day - 15) * 24 - 8) * 3_600_000, "{before} {options}");
    }
}

#[test]
fn an_assigned_policy_that_has_gone_is_skipped_and_counted() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'pro: 50/month; relief: 900/month'", "OK");
    client.pipeline(["RL.ASSIGN k api pro", "RL.ASSIGN k api relief FOR 1d"]);
    for (policies, meant, skipped) in [
        ("pro: 50/month; relief: 800/month", 800, 0),
        ("pro: 50/month", 50, 1),
        ("api: 7/month", 7, 3),
        ("relief: 700/month", 700, 3),
    ] {
        client.check(&format!("CONFIG SET ratelimit.policies '{policies}'"), "OK");
        assert_eq!(limit(&mut client), meant, "{policies}");
        assert_eq!(client.figure("ratelimit", "ratelimit_assignments_skipped"), skipped);
    }
}

#[test]
fn events_carry_the_calls_name_and_statistics_only_that_of_a_policy() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'api: 9/hour; closed: 0/hour'", "OK");
    for name in ["api", "export"] {
        client.check(&format!("RL.ASSIGN {name} {name} closed"), "OK");
        client.check(&format!("RL.TAKE {name} '{name}: 5/hour'"), "1 0 0 -1 0");
        let page = client.run(&format!("RL.EVENTS 0 TYPE limited MATCH {name}"));
        assert_eq!(page.items()[1].items()[0].field("policy").to_string(), name);
    }
    let info = client.info("ratelimit");
    assert_eq!(info["ratelimit_policy_api"], "allowed=0,limited=1,shadowed=0");
    assert_eq!(info["ratelimit_policy_closed"], "allowed=0,limited=0,shadowed=0");
    assert!(!info.contains_key("ratelimit_policy_export"));
}

#[test]
fn a_ninth_name_is_an_error_until_one_has_ended() {
    let (server, mut client) = Server::start();
    client.check("RL.ASSIGN k brief 5/hour FOR 1m", "OK");
    (1..8).for_each(|name| client.check(&format!("RL.ASSIGN k name{name} {name}/day"), "OK"));
    let stored = client.run("DUMP k");
    client.check_error("RL.ASSIGN k api 9/month", "at most 8 names; remove one with RL.UNASSIGN");
    assert_eq!(client.run("DUMP k"), stored);

    client.check("RL.ASSIGN k name7 70/day FOR 1d", "OK");
    server.at(60.0);
    client.check("RL.ASSIGN k api 9/month", "OK");
    let limits = ["api", "name1", "name7"].map(|name| client.run(&format!("RL.TAKE k {name}")));
    assert_eq!(limits.map(|reply| reply.five()[1]), [9, 1, 70]);
}

#[test]
fn an_assigned_policy_takes_at_most_48_bytes_and_leaves_no_trace() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'enterprise: GCRA 9 1s, 900/month'", "OK");
    client.check("RL.ASSIGN with api enterprise ANCHOR 2026-01-01", "OK");
    client.pipeline(["RL.TAKE with api", "RL.TAKE without enterprise"]);
    let [with, without] = ["with", "without"].map(|key| client.run(&format!("STRLEN {key}")));
    assert!(with.integer() <= without.integer() + 48, "{with} against {without}");
    client.check("RL.UNASSIGN with api", "1");
    assert_eq!(client.run("GET with"), client.run("GET without"));
}

#[test]
fn a_name_can_have_a_policy_as_its_default() {
    let (_server, mut client) = Server::start();
    client.check_error("RL.TAKE k 'api: pro'", "unknown policy 'pro'");
    client.check("RL.TAKE k 'api: pro: 5/minute' PEEK", "0 5 4 0 60000");
    for (change, limit) in [
        ("CONFIG SET ratelimit.policies 'pro: 10/minute'", 10),
        ("CONFIG SET ratelimit.policies 'pro: 10/minute; api: 20/minute'", 20),
        ("RL.ASSIGN k pro 99/minute", 20),
        ("RL.ASSIGN k api 30/minute", 30),
    ] {
        client.check(change, "OK");
        for plan in ["api: pro", "api: pro: 5/minute"] {
            client.check(
                &format!("RL.TAKE k '{plan}' PEEK"),
                &format!("0 {limit} {} 0 60000", limit - 1),
            );
        }
    }
    client.check_error("RL.TAKE k 'api: pro: free: 5/minute'", "free:");
}
