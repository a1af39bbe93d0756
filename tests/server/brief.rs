//! `BRIEF`, which must agree with `VERBOSE` on everything that both say.

use support::{Server, Session};

#[test]
fn it_says_what_verbose_says_of_the_deciding_limit() {
    let (server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'pro: GCRA 4 1s, FIXED 6 1d CREDIT'", "OK");
    let calls = [
        "3/second",
        "'gcra 10/minute, 900/hour OF tokens' COST tokens=400",
        "'1/hour SHADOW, TOKEN 5 1 1s'",
        "'2/minute BAN 10s'",
        "'9/day, LEASE 2 3s' ID @",
        "'2/second' ID again",
        "'GCRA 1 1s' RESERVE 2s",
        "pro COST 2",
        "'pro: 1/day'",
        "'api: 1/day'",
    ];
    for key in 0..calls.len() {
        for form in ["brief", "verbose"] {
            client.run(&format!("RL.ASSIGN {form}{key} api '2/second, 5/minute'"));
            client.run(&format!("RL.GRANT {form}{key} order 3"));
        }
    }
    for round in 0..12 {
        server.at(f64::from(round) * 0.3);
        for (key, call) in calls.iter().enumerate() {
            let call = call.replace('@', &round.to_string());
            let [brief, verbose] = ["brief", "verbose"]
                .map(|form| client.run(&format!("RL.TAKE {form}{key} {call} {form}")));
            let (brief, limits) = (brief.items(), verbose.field("limits").items());
            let deciding = &limits[brief[8].integer() as usize];
            let expected = ["limited", "limit", "remaining", "wait_ms", "reset_ms", "status"]
                .map(|name| verbose.field(name))
                .into_iter()
                .chain(["next_ms", "period_ms"].map(|name| deciding.field(name)));
            assert!(brief[..8].iter().eq(expected), "{call}: {brief:?} beside {verbose}");
            assert_eq!(deciding.field("limit"), &brief[1], "{call}");
            let rules: Vec<_> =
                limits.iter().map(|limit| limit.field("rule").to_string()).collect();
            assert_eq!(brief[9].to_string(), rules.join(", "), "{call}");
        }
    }
}

#[test]
fn it_follows_the_grant_of_upto_and_cannot_go_with_verbose() {
    let (_server, mut client) = Server::start();
    client.check_error("RL.TAKE k 5/minute BRIEF VERBOSE", "conflicts");
    client.check(
        "RL.TAKE k 5/minute COST 9 UPTO BRIEF",
        "0 5 0 0 60000 5 allowed 60000 60000 0 SLIDING 5 1m",
    );
}
