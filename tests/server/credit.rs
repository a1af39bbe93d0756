//! Grants at their bounds, and `RL.RESET`. `cases.txt` and the model's laws have how credit is spent.

use support::{Server, Session};

const WEEK: f64 = 7.0 * 86_400.0;
const PREPAID: &str = "RL.FIXED k 0 1mo CREDIT";

#[test]
fn an_id_is_remembered_for_a_week_after_its_grant_is_spent_revoked_or_lapsed() {
    for (options, end) in
        [("", "RL.FIXED k 0 1mo CREDIT COST 50"), ("", "RL.REVOKE k g"), ("FOR 1h", "PING")]
    {
        let (server, mut client) = Server::start();
        // This keeps the key, so that the id must be forgotten by itself.
        client.check("RL.GRANT k other usd=1", "1");
        client.check(&format!("RL.GRANT k g 50 {options}"), "50");
        server.at(3_600.0);
        client.run(end);
        server.at(3_599.0 + WEEK);
        client.check("RL.GRANT k g 50", "0");
        client.check_error("RL.GRANT k g 60", "was for 50; use a new id");
        server.at(3_600.0 + WEEK);
        client.check("RL.GRANT k g 60", "60");
    }
}

#[test]
fn a_thousand_and_first_grant_is_an_error_until_one_is_forgotten() {
    let (server, mut client) = Server::start();
    let credit = client.pipeline((0..1_000).map(|id| format!("RL.GRANT k order-{id} 5")));
    assert_eq!(credit[999].integer(), 5_000);
    client.check(&format!("{PREPAID} COST 7"), "0 0 4993 0 0");
    let stored = client.run("DUMP k");
    client.check_error("RL.GRANT k late 5", "at most 1000 grants");
    assert_eq!(client.run("DUMP k"), stored);
    client.check("RL.GRANT k order-0 5", "4993");

    server.at(WEEK);
    client.check("RL.GRANT k late 5", "4998");
    client.check_error("RL.GRANT k later 5", "make fewer, larger ones");
    client.check(&format!("{PREPAID} COST 4998 ID all"), "0 0 0 0 0");
    client.check(&format!("{PREPAID} COST 4 SETTLE all"), "0 0 4994 0 0");
    client.check("RL.REVOKE k order-2", "4");
}

#[test]
fn a_grants_id_is_any_bytes_up_to_128() {
    let (_server, mut client) = Server::start();
    let ids = [&b"a b"[..], b"\0", b"\0\0", b"\xFF", b"FOR", &[b'x'; 128]];
    for (id, credit) in ids.into_iter().zip(1..) {
        assert_eq!(client.call(&[b"RL.GRANT", b"k", id, b"tokens=1"]).integer(), credit);
    }
    let state = client.run("RL.INSPECT k VERBOSE");
    assert!(state.field("grants").items().iter().map(|grant| grant.field("id").bytes()).eq(ids));
}

#[test]
fn each_unit_has_its_own_credit_and_a_refused_check_spends_none() {
    let (_server, mut client) = Server::start();
    client.pipeline(["RL.GRANT k a 5", "RL.GRANT k b tokens=900", "RL.GRANT k c usd=70"]);
    let check =
        "RL.CHECK k 'FIXED 0 1d CREDIT, FIXED 100 1d OF tokens CREDIT' tokens=400 j 1/day 1";
    assert_eq!([(); 2].map(|()| client.run(check).five()[0]), [0, 1]);
    for (id, left) in [("a", "4"), ("b", "600"), ("c", "70"), ("c", "0"), ("unknown", "0")] {
        client.check(&format!("RL.REVOKE k {id}"), left);
    }
}

#[test]
fn debt_is_paid_by_the_next_call_that_draws_credit() {
    let (_server, mut client) = Server::start();
    let take = "RL.FIXED k 10 1h CREDIT";
    client.check("RL.GRANT k first 5", "5");
    client.check(&format!("{take} COST 22 FORCE"), "0 10 0 0 3600000");
    client.check("RL.GRANT k second 20", "20");
    client.check(&format!("{take} COST 0"), "0 10 13 0 3600000");
    client.check(&format!("{take} ID a"), "0 10 12 0 3600000");
    client.check(&format!("{take} CANCEL a"), "0 10 13 0 3600000");
    client.check("RL.REVOKE k second", "13");
}

#[test]
fn a_surplus_does_not_revive_a_grant_that_was_revoked() {
    let (_server, mut client) = Server::start();
    client.pipeline(["RL.GRANT k first 50", "RL.GRANT k second 50"]);
    client.check(&format!("{PREPAID} COST 80 ID a"), "0 0 20 0 0");
    client.check("RL.REVOKE k first", "0");
    client.check(&format!("{PREPAID} CANCEL a"), "0 0 50 0 0");
}

#[test]
fn reset_forgets_usage_and_the_count_of_bans_and_keeps_the_rest() {
    let (server, mut client) = Server::start();
    client.check("RL.RESET k", "0");
    client.check("EXISTS k", "0");
    let login = "RL.FIXED k 1 1d BAN 1m ESCALATE 1d";
    client.pipeline([
        "RL.TAKE k 'GCRA 5 1h, 9/hour, TOKEN 5 1 1h, LEASE 1 1h' ID job",
        "RL.GCRA k 1 2h",
        "RL.GCRA k 1 2h RESERVE 1d",
        login,
        login,
    ]);
    client.check("RL.RESET k", "1");
    let state = client.run("RL.INSPECT k VERBOSE");
    let kept = ["ban_ms", "bans", "leases", "receipts"].map(|name| state.field(name).integer());
    assert_eq!(kept, [60_000, 0, 1, 1]);
    let meters = state.field("meters").items().iter();
    let meters = meters.map(|meter| ["used", "booked"].map(|name| meter.field(name).integer()));
    assert_eq!(meters.collect::<Vec<_>>(), [[0, 1]]);
    client.check("RL.RESET k", "0");

    server.at(60.0);
    client.repeat(2, login);
    assert_eq!(client.run("RL.INSPECT k").field("ban_ms").integer(), 60_000);
}

#[test]
fn a_call_on_a_full_key_keeps_a_receipt_for_every_grant_that_it_drew_on() {
    let (_server, mut client) = Server::start();
    client.pipeline((0..10_000).map(|id| format!("RL.FIXED k 1e9 1d ID long{id} KEEP 1h")));
    client.pipeline((0..100).map(|id| format!("RL.GRANT k order-{id} 2")));
    for _ in 0..2 {
        client.check(&format!("{PREPAID} COST 199 ID j KEEP 1m"), "0 0 1 0 0");
    }
    assert_eq!(client.figure("ratelimit", "ratelimit_receipts_dropped"), 100);
    client.check(&format!("{PREPAID} CANCEL j"), "0 0 200 0 0");
}

#[test]
fn a_spent_grant_takes_back_the_surplus_of_a_job_that_outlasts_its_week() {
    for (ttl, extends) in [("30d", false), ("5d", true)] {
        let (server, mut client) = Server::start();
        let take = format!("RL.TAKE k 'FIXED 0 1mo CREDIT, LEASE 1 {ttl}'");
        client.check("RL.GRANT k g 100", "100");
        client.run(&format!("{take} COST 100 ID j"));
        server.at(WEEK / 2.0);
        if extends {
            assert_eq!(client.run(&format!("{take} EXTEND j")).five()[0], 0);
        }
        server.at(WEEK + 3_600.0);
        client.run(&format!("{take} CANCEL j"));
        client.check(&format!("{PREPAID} COST 0"), "0 0 100 0 0");
    }
}
