//! Several rules on one key, as real deployments put them there.

use support::{Server, Session};

/// Makes the `calls` in turn, one every `step` seconds, and counts those that are admitted.
fn admitted(calls: &[&str], step: f64, seconds: f64) -> usize {
    let (server, mut client) = Server::start();
    let ticks = (0..(seconds / step) as u32).zip(calls.iter().cycle());
    let admit = |(tick, call): &(u32, &&str)| {
        server.at(f64::from(*tick) * step);
        client.run(call).five()[0] == 0
    };
    ticks.filter(admit).count()
}

#[test]
fn two_limits_on_one_callers_id_each_hold() {
    let (minute, day) = ("RL.GCRA k 10 1m", "RL.GCRA k 100 1d");
    // The minute's limit admits all of its 2,160 calls. The day's has its burst and a day's refill.
    assert_eq!(admitted(&[minute, day], 20.0, 86_400.0), 2_160 + 199);
}

#[test]
fn a_rolling_deploy_admits_what_the_looser_rule_would() {
    let (old, new) = ("RL.GCRA k 100 1m", "RL.GCRA k 200 1m");
    let (mixed, looser) = (admitted(&[old, new], 0.1, 600.0), admitted(&[new], 0.1, 600.0));
    assert_eq!(looser, 2_199);
    assert!((looser - 2..=looser).contains(&mixed), "{mixed}");
}

#[test]
fn two_versions_of_an_algorithm_lock_nobody_out() {
    let (log, counter) = ("RL.SLIDING k 100 1m", "RL.SLIDING k 100 1m COUNTER");
    let mixed = admitted(&[log, counter], 0.1, 600.0);
    assert!((1_980..=2_000).contains(&mixed), "each has its own 1,000, but {mixed} passed");
}

#[test]
fn a_key_expires_when_all_that_is_in_it_has_lapsed() {
    let (_server, mut client) = Server::start();
    for (call, seconds) in [
        ("RL.TAKE k 5/minute", 60),
        ("RL.TAKE k 5/second", 60),
        ("RL.TAKE k 5/second ID a", 300),
        ("RL.TAKE k 'LEASE 1 10m' ID b", 600),
        ("RL.BAN k 1h", 3_600),
        ("RL.UNBAN k", 600),
    ] {
        client.run(call);
        client.check("TTL k", &seconds.to_string());
    }
}

#[test]
fn a_ban_by_hand_names_its_user_in_the_feed() {
    let (_server, mut client) = Server::start();
    client.pipeline(["ACL SETUSER ops on nopass ~* +@all", "AUTH ops any"]);
    client.pipeline(["RL.BAN k 1m", "RL.BAN k 1s", "RL.UNBAN k", "RL.UNBAN k"]);
    let page = client.run("RL.EVENTS 0 VERBOSE");
    let events = page.items()[1].items().iter();
    let shown =
        events.map(|event| ["type", "until_ms", "user"].map(|f| event.field(f).to_string()));
    let expected = [["banned", "1800000060000", "ops"], ["unbanned", "nil", "ops"]];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}
