//! A job that outlasts its first lease, or thousands of other calls on its key.

use support::{Connection, Server, Session};

const TAKE: &str = "RL.TAKE k 'FIXED 1000000 1d OF tokens, LEASE 1 1m'";

fn used(client: &mut Connection) -> i64 {
    1_000_000 - client.run("RL.FIXED k 1000000 1d OF tokens COST 0").five()[2]
}

/// The status and the wait.
fn outcome(client: &mut Connection, options: &str) -> (String, i64) {
    let reply = client.run(&format!("{TAKE} {options} VERBOSE"));
    (reply.field("status").to_string(), reply.field("wait_ms").integer())
}

#[test]
fn ten_thousand_other_jobs_cost_a_long_one_neither_its_renewal_nor_its_bill() {
    let (_server, mut client) = Server::start();
    let take = TAKE.replace("LEASE 1", "LEASE 2");
    let long = format!("{take} COST tokens=8000 ID long KEEP 1h");
    client.run(&long);
    let job = |id| [format!("{take} COST tokens=1 ID {id}"), format!("{take} SETTLE {id}")];
    assert!(client.pipeline((0..11_000).flat_map(job)).iter().all(|reply| reply.five()[0] == 0));

    assert_eq!(client.run(&long).five()[0], 0);
    assert_eq!(used(&mut client), 11_000 + 8_000);
    assert_eq!(client.run(&format!("{take} COST tokens=50000 SETTLE long")).five()[0], 0);
    assert_eq!(used(&mut client), 11_000 + 50_000);
    assert_eq!(client.figure("ratelimit", "ratelimit_receipts_dropped"), 0);
}

#[test]
fn a_job_with_no_estimate_takes_a_place_and_can_be_billed() {
    let (_server, mut client) = Server::start();
    assert_eq!(outcome(&mut client, "COST 0 ID look"), ("allowed".into(), 0));
    assert_eq!(outcome(&mut client, "ID a"), ("allowed".into(), 0));
    assert_eq!(outcome(&mut client, "ID b"), ("limited".into(), 60_000));
    assert_eq!(outcome(&mut client, "COST tokens=9 SETTLE look"), ("unknown-id".into(), -1));
    assert_eq!(outcome(&mut client, "COST tokens=1200 SETTLE a"), ("settled".into(), 0));
    assert_eq!(used(&mut client), 1_200);
}

#[test]
fn extend_holds_the_place_and_the_receipt_for_free_and_is_not_counted() {
    let (server, mut client) = Server::start();
    client.run(&format!("{TAKE} COST tokens=7 ID a KEEP 1s"));
    let counts = client.info("ratelimit");
    for seconds in (50..=500).step_by(50) {
        server.at(seconds.into());
        assert_eq!(outcome(&mut client, "EXTEND a KEEP 1s"), ("extended".into(), 0));
    }
    assert_eq!(client.info("ratelimit"), counts);
    assert_eq!(used(&mut client), 7);
    assert_eq!(outcome(&mut client, "ID b"), ("limited".into(), 60_000));
    server.at(559.0);
    assert_eq!(outcome(&mut client, "CANCEL a"), ("settled".into(), 0));
    assert_eq!(used(&mut client), 0);
}

#[test]
fn extend_never_shortens_a_receipt() {
    let (_server, mut client) = Server::start();
    for (options, seconds) in
        [("ID a KEEP 1m", 60), ("EXTEND a", 300), ("EXTEND a KEEP 1h", 3_600), ("EXTEND a", 3_600)]
    {
        assert_eq!(client.run(&format!("RL.GCRA k 5 1s {options}")).five()[0], 0);
        client.check("TTL k", &seconds.to_string());
    }
}

#[test]
fn extend_works_in_debt_under_a_ban_and_on_a_suspended_plan() {
    let (server, mut client) = Server::start();
    client.run(&format!("{TAKE} COST tokens=2000000 ID a FORCE"));
    for (seconds, before, plan) in [
        (50.0, "PING", TAKE.into()),
        (100.0, "PING", TAKE.replace("1000000", "0")),
        (150.0, "RL.BAN k 1h", TAKE.into()),
    ] {
        server.at(seconds);
        client.run(before);
        assert_eq!(client.run(&format!("{plan} EXTEND a")).five()[0], 0, "{before}: {plan}");
    }
    server.at(209.0);
    assert_eq!(client.run("RL.INSPECT k VERBOSE").field("leases").integer(), 1);
}

#[test]
fn extend_takes_no_place_for_an_id_that_is_settled_or_gone() {
    let (server, mut client) = Server::start();
    assert_eq!(outcome(&mut client, "EXTEND a"), ("unknown-id".into(), -1));
    client.check("EXISTS k", "0");
    client.pipeline(["ID a", "SETTLE a"].map(|options| format!("{TAKE} {options}")));
    assert_eq!(outcome(&mut client, "EXTEND a KEEP 1h"), ("settled".into(), -1));
    assert_eq!(outcome(&mut client, "ID b"), ("allowed".into(), 0));
    server.at(300.0);
    for id in ["a", "b"] {
        assert_eq!(outcome(&mut client, &format!("EXTEND {id}")), ("unknown-id".into(), -1));
    }
}

#[test]
fn a_job_whose_lease_has_lapsed_needs_a_free_place_but_keeps_its_bill() {
    let (server, mut client) = Server::start();
    client.run(&format!("{TAKE} COST tokens=7 ID a"));
    server.at(61.0);
    client.run(&format!("{TAKE} ID b"));
    server.at(71.0);
    assert_eq!(outcome(&mut client, "EXTEND a KEEP 1h"), ("limited".into(), 50_000));
    server.at(3_000.0);
    assert_eq!(outcome(&mut client, "EXTEND a"), ("extended".into(), 0));
    assert_eq!(outcome(&mut client, "ID c"), ("limited".into(), 60_000));
    assert_eq!(outcome(&mut client, "COST tokens=90 SETTLE a"), ("settled".into(), 0));
    assert_eq!(used(&mut client), 90);
}
