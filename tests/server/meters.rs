//! How many meters a key holds, and which give way when it is full.

use support::{Connection, Server, Session};

/// Charges one unit to a meter of its own for each of `routes`.
fn visit(client: &mut Connection, routes: std::ops::Range<u32>, limit: &str) {
    for route in routes {
        let call = format!("RL.TAKE k '{limit} OF route{route}' COST route{route}=1");
        assert_eq!(client.run(&call).five()[0], 0, "{call}");
    }
}

/// The enforced meters and the shadows.
fn count(client: &mut Connection) -> [usize; 2] {
    let state = client.run("RL.INSPECT k VERBOSE");
    let meters = || state.field("meters").items().iter();
    [0, 1].map(|shadow| meters().filter(|meter| meter.field("shadow").integer() == shadow).count())
}

#[test]
fn many_routes_on_one_key_each_keep_their_limit_and_leave_the_quota_spent() {
    let (_server, mut client) = Server::start();
    client.run("RL.TAKE k 'FIXED 100 1mo' COST 100");
    let call = |route| format!("RL.TAKE k '5/hour OF route{route}' COST route{route}=1");
    let replies = client.pipeline((0..50).flat_map(|_| 0..29).map(call));
    assert_eq!(replies.iter().filter(|reply| reply.five()[0] == 0).count(), 5 * 29);
    client.check("RL.TAKE k 'FIXED 100 1mo'", "1 100 0 1440000000 1440000000");
}

#[test]
fn a_thirty_first_meter_is_an_error_until_one_has_lapsed() {
    let (server, mut client) = Server::start();
    client.run("RL.TAKE k 5/minute");
    visit(&mut client, 1..30, "5/hour");
    let stored = client.run("DUMP k");
    for call in [
        "RL.TAKE k 5/day",
        "RL.TAKE k '5/minute, 5/day'",
        "RL.TAKE k 5/day FORCE",
        "RL.GCRA k 5 1d",
        "RL.CHECK other 5/day 1 k 5/day 1",
    ] {
        client.check_error(call, "more keys");
    }
    assert!(client.run("RL.MTAKE 5/day k spare").items()[0].error().contains("more keys"));
    assert_eq!(client.run("DUMP k"), stored);
    client.check("EXISTS other", "0");

    client.check("RL.TAKE k 5/day COST 0", "0 5 5 0 0");
    client.check("RL.TAKE k 5/minute", "0 5 3 0 60000");
    server.at(60.0);
    client.check_error("RL.TAKE k '5/day, 5/week'", "more keys");
    client.check("RL.TAKE k 5/day", "0 5 4 0 86400000");
    assert_eq!(count(&mut client), [30, 0]);
}

#[test]
fn a_lapsed_meter_that_a_receipt_refers_to_takes_no_room() {
    let (server, mut client) = Server::start();
    client.run("RL.TAKE k 5/second ID a");
    server.at(1.0);
    visit(&mut client, 0..30, "5/hour");
    client.check("RL.TAKE k 5/second ID a", "0 5 5 0 0");
    assert_eq!(count(&mut client), [30, 0]);
}

#[test]
fn a_shadow_limit_is_skipped_on_a_full_key() {
    let (_server, mut client) = Server::start();
    client.run("RL.TAKE k 5/minute");
    visit(&mut client, 1..30, "5/hour");
    for plan in ["5/minute, 1/day SHADOW", "1/day SHADOW, 5/minute"] {
        let reply = client.run(&format!("RL.TAKE k '{plan}' VERBOSE"));
        assert_eq!(reply.field("status").to_string(), "allowed", "{plan}");
    }
    client.check("RL.TAKE k 5/minute COST 0", "0 5 2 0 60000");
    assert_eq!(count(&mut client), [30, 0]);
}

#[test]
fn shadows_give_their_meters_to_enforced_limits() {
    let (_server, mut client) = Server::start();
    visit(&mut client, 0..2, "5/hour SHADOW");
    visit(&mut client, 2..30, "5/hour");
    assert_eq!(count(&mut client), [28, 2]);
    client.check("RL.TAKE k '9/week SHADOW, 5/day'", "0 5 4 0 86400000");
    assert_eq!(count(&mut client), [29, 1]);
    client.check("RL.TAKE k 5/minute", "0 5 4 0 60000");
    assert_eq!(count(&mut client), [30, 0]);
    client.check_error("RL.TAKE k 5/second", "more keys");
}

#[test]
fn info_counts_the_calls_that_name_a_unit_which_the_plan_lacks() {
    let (_server, mut client) = Server::start();
    for (call, counted) in [
        ("RL.TAKE k '90/minute OF tokens' COST tokens=1", 0),
        ("RL.TAKE k '90/minute OF tokens' COST tokens=1,usd=2,sms=3", 1),
        ("RL.TAKE k '90/minute OF tokens' COST usd=2 PEEK", 1),
        ("RL.TAKE k '90/minute OF tokens' COST Tokens=2", 1),
        ("RL.CHECK k 9/minute usd=2 j '9/minute OF usd' usd=2", 2),
    ] {
        client.run(call);
        assert_eq!(client.figure("ratelimit", "ratelimit_unknown_units"), counted, "{call}");
    }
}
