//! Whole jobs, as the manual describes them.

use support::{Server, Session};

#[test]
fn several_limits_charge_only_the_requests_that_are_served() {
    let (server, mut client) = Server::start();
    let limits = |user: &str| {
        format!("{user}:s 'GCRA 10 1s' 1 {user}:h 'FIXED 1000 1h' 1 tenant 'SLIDING 15 1m' 1")
    };
    let mut served = |user: &str| {
        let replies = client.pipeline(vec![format!("RL.CHECK {}", limits(user)); 100]);
        replies.iter().filter(|reply| reply.five()[0] == 0).count()
    };
    assert_eq!((served("ann"), served("bob")), (10, 5));

    server.at(1.0);
    client.check(
        &format!("RL.CHECK_RO {}", limits("ann")),
        "1 15 0 59000 59000 [[0 10 10 0 0] [0 1000 990 0 3599000] [1 15 0 59000 59000]]",
    );
    client.check("RL.FIXED bob:h 1000 1h COST 0", "0 1000 995 0 3599000");
}

#[test]
fn an_error_in_any_limit_leaves_every_key_untouched() {
    let (_server, mut client) = Server::start();
    client.check("RPUSH list x", "1");
    client.run("RL.GCRA full 1 1m");
    let changes = client.figure("persistence", "rdb_changes_since_last_save");
    for (last, error) in [
        ("list 'GCRA 5 1m' 1", "WRONGTYPE limit 3: "),
        ("c 'GCRA 5 1x' 1", "ERR limit 3: invalid period '1x'"),
        ("c 'GCRA 5 1m' -1", "ERR limit 3: invalid cost '-1'"),
        ("c nobody 1", "ERR limit 3: unknown policy 'nobody'"),
        ("a 'GCRA 5 1m' 1", "ERR limit 3: key 'a' is named twice"),
        ("c 'LEAKY 5 1 1s' 1", "need a call with one key"),
        ("c 'GCRA 5 1m' 1 RESERVE 1s", "need a call with one key"),
        ("c 'GCRA 1 1d' 40000 FORCE", "100 years"),
    ] {
        client.check_error(
            &format!("RL.CHECK a 'FIXED 5 1m' 1 full 'GCRA 1 1m BAN 1h' 1 {last}"),
            error,
        );
    }
    assert_eq!(client.figure("persistence", "rdb_changes_since_last_save"), changes);
    client.check("DBSIZE", "2");
}

#[test]
fn an_estimate_is_settled_to_the_true_cost() {
    for rule in [
        "GCRA 10000 1d",
        "FIXED 10000 1d",
        "FIXED 10000 1d RENEW",
        "SLIDING 10000 1d",
        "SLIDING 10000 1d COUNTER",
        "TOKEN 10000 100 1h",
        "LEAKY 10000 100 1h",
    ] {
        let (server, mut client) = Server::start();
        let mut call = |tail: &str| client.run(&format!("RL.CHECK k '{rule}' {tail}")).five();
        assert_eq!(call("8000")[..3], [0, 10_000, 2_000], "{rule}");
        server.at(2.0);
        assert_eq!(call("7000 REFUND 2s")[..4], [0, 10_000, 9_000, 0], "{rule}");
        assert_eq!(call("9500 FORCE")[..4], [0, 10_000, 0, 0], "{rule}");
        assert_eq!(call("0")[0], 1, "{rule} has recorded the overrun as debt");
        assert_eq!(call("20000 REFUND"), [0, 10_000, 10_000, 0, 0], "{rule}");
        client.check("EXISTS k", "0");
    }
}

#[test]
fn a_late_refund_cannot_spend_a_newer_window() {
    for rule in
        ["FIXED 10000 1m", "FIXED 10000 1m ALIGNED", "SLIDING 10000 1m", "SLIDING 10000 1m COUNTER"]
    {
        let (server, mut client) = Server::start();
        let mut call = |tail: &str| client.run(&format!("RL.CHECK k '{rule}' {tail}")).five();
        call("8000");
        server.at(121.0);
        assert_eq!(call("10000")[0], 0, "{rule}");
        assert_eq!(call("7000 REFUND 121s")[2], 0, "{rule}");
    }
}

#[test]
fn twelve_crawlers_book_evenly_spaced_turns() {
    let (_server, mut client) = Server::start();
    for rule in ["RL.GCRA g 5 1s BURST 1", "RL.TOKEN t 1 1 200ms", "RL.LEAKY l 12 5 1s"] {
        let waits: Vec<_> =
            (0..12).map(|_| client.run(&format!("{rule} RESERVE 2200ms")).five()).collect();
        assert!(
            waits.iter().zip(0..).all(|(reply, turn)| (reply[0], reply[3]) == (0, turn * 200)),
            "{waits:?}"
        );
        let thirteenth = client.run(&format!("{rule} RESERVE 2200ms")).five();
        assert_eq!((thirteenth[0], thirteenth[3]), (1, 200), "{rule}");
    }
}

#[test]
fn a_ban_outlasts_every_change_of_rule_and_mode() {
    let (server, mut client) = Server::start();
    assert_eq!(client.repeat(5, "RL.SLIDING k 5 15m BAN 1h").five()[0], 0);
    client.check("RL.SLIDING k 5 15m BAN 1h PEEK", "1 5 0 3600000 3600000");
    client.check("RL.SLIDING k 5 15m BAN 1h COST 6", "1 5 0 -1 900000");
    client.check("RL.SLIDING k 5 15m", "1 5 0 900000 900000");
    client.check("RL.SLIDING k 5 15m BAN 1h", "1 5 0 3600000 3600000");

    server.at(600.0);
    for call in [
        "GCRA k 99 1s FORCE",
        "FIXED k 99 1s REFUND",
        "TOKEN k 99 1 1s BLOCK 1d",
        "LEAKY k 99 1 1s COST 0",
    ] {
        client.check(&format!("RL.{call}"), "1 99 0 3000000 3000000");
    }
    client.check(
        "RL.CHECK k 'GCRA 9 1s' 1 other 'GCRA 9 9s' 4 FORCE",
        "1 9 0 3000000 3000000 [[1 9 0 3000000 3000000] [0 9 5 0 4000]]",
    );
    client.check("DEL k", "1");
    client.check("RL.SLIDING k 5 15m BAN 1h", "0 5 4 0 900000");
}

#[test]
fn a_limit_is_tried_in_shadow_and_then_enforced_without_a_deploy() {
    let (_server, mut client) = Server::start();
    client.check(
        "CONFIG SET ratelimit.policies 'old: FIXED 10 1m; new: FIXED 2 1m BAN 1h SHADOW'",
        "OK",
    );
    let call = "RL.CHECK a old 1 b new 1";
    assert_eq!(
        client.repeat(5, call).to_string(),
        "0 10 5 0 60000 [[0 10 5 0 60000] [0 2 0 0 60000]]"
    );
    assert_eq!(client.info("ratelimit")["ratelimit_policy_new"], "allowed=2,limited=0,shadowed=3");

    client.check("CONFIG SET ratelimit.policies 'old: FIXED 10 1m; new: FIXED 2 1m'", "OK");
    client.check(call, "0 2 1 0 60000 [[0 10 4 0 60000] [0 2 1 0 60000]]");
    assert_eq!(client.repeat(2, call).five(), [1, 2, 0, 60_000, 60_000]);
}

#[test]
fn a_suspended_plan_refuses_whatever_the_mode_or_the_key() {
    let (_server, mut client) = Server::start();
    client.check("RPUSH list x", "1");
    for rule in [
        "GCRA list 0 1m BURST 5",
        "FIXED list 0 1mo",
        "SLIDING k 0 1m",
        "TOKEN k 0 1 1s",
        "LEAKY k 0 1 1s",
    ] {
        for mode in ["", "COST 0", "PEEK", "FORCE", "REFUND", "RESERVE 1s", "BLOCK 1s", "BAN 1h"] {
            client.check(&format!("RL.{rule} {mode}"), "1 0 0 -1 0");
        }
        client.check(&format!("RL.{rule} SHADOW"), "0 0 0 0 0");
    }
    client.check("RL.ACQUIRE list 0 1m holder", "1 0 0 -1 0");
    client.check("DBSIZE", "1");
}

/// The table in `docs/algorithms.md`. The clock starts at 08:00 UTC, which is 09:00 in Paris.
#[test]
fn a_day_has_three_meanings() {
    const HOUR: f64 = 3600.0;
    let plans = ["100/day", "FIXED 100 1d", "FIXED 100 1d TZ Europe/Paris"];
    let (server, mut client) = Server::start();
    let mut remaining = |hours: f64, cost: u32| {
        server.at(hours * HOUR);
        plans.map(|plan| client.run(&format!("RL.TAKE k '{plan}' COST {cost}")).five()[2])
    };
    assert_eq!(remaining(0.0, 1), [99, 99, 99]);
    assert_eq!(remaining(14.0, 99), [0, 0, 0]);
    assert_eq!(remaining(15.0, 0), [0, 0, 100]);
    assert_eq!(remaining(24.0, 0), [1, 100, 100]);
    assert_eq!(remaining(38.0, 0), [100, 100, 100]);
}

#[test]
fn a_banned_user_is_let_back_in_by_an_unban_and_a_reset() {
    let (_server, mut client) = Server::start();
    let login = "RL.TAKE login:ann '5/15m BAN 1h ESCALATE 1d'";
    assert_eq!(client.repeat(6, login).five(), [1, 5, 0, 3_600_000, 3_600_000]);
    client.check("RL.UNBAN login:ann", "1");
    client.check(&format!("{login} COST 0"), "0 5 0 0 900000");
    client.check("RL.RESET login:ann", "1");
    client.check(login, "0 5 4 0 900000");
}
