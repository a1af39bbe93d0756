//! The server's clock steps.

use crate::states::{
    MILLISECOND, STATES, balances, clear_once_only_lasting_keys_remain, fill, snapshot,
};
use support::{SECOND, Server, Session};

const HOUR: u64 = 3_600 * SECOND;

#[test]
fn an_hour_back_grants_nothing_and_the_wait_stays_true() {
    let (server, mut client) = Server::start();
    for state in &STATES {
        state.prime(&server, &mut client);
        client.run(&state.write(&server));
        let refusal = state.refusal();
        let [_, _, remaining, wait, _] = client.run(&refusal).five();
        let tick = if state.key == "throttle" { SECOND } else { MILLISECOND };
        let turn = server.clock() + wait as u64 * tick;

        server.set_clock(server.clock() - HOUR);
        let [limited, _, remaining_now, wait_now, _] = client.run(&refusal).five();
        assert!(limited == 1 && remaining_now <= remaining, "{refusal}");
        assert_eq!(wait_now, wait + (HOUR / tick) as i64, "{refusal}");

        server.set_clock(turn - tick);
        assert_eq!(client.run(&refusal).five()[0], 1, "{refusal}");
        server.set_clock(turn);
        assert_eq!(client.run(&refusal).five()[0], 0, "{refusal}");
    }
}

#[test]
fn the_hour_is_not_credited_again_when_the_clock_catches_up() {
    let (server, mut client) = Server::start();
    for call in [
        "RL.GCRA k 10 1h",
        "RL.FIXED k 10 30m",
        "RL.FIXED k 10 30m ALIGNED",
        "RL.SLIDING k 10 30m",
        "RL.SLIDING k 10 30m COUNTER",
        "RL.TOKEN k 10 5 30m",
        "RL.LEAKY k 10 10 1h",
    ] {
        client.check("FLUSHALL", "OK");
        let admitted = [0.0, -3_600.0, -1_800.0, 0.0].map(|seconds| {
            server.at(seconds);
            (0..4).filter(|_| client.run(call).five()[0] == 0).count()
        });
        assert_eq!(admitted, [4, 4, 2, 0], "{call}");
    }
}

#[test]
fn a_year_forward_refills_every_limit_to_full_and_no_further() {
    let (server, mut client) = Server::start();
    fill(&server, &mut client);
    server.advance(365 * 24 * HOUR);
    clear_once_only_lasting_keys_remain(&mut client);

    let (fresh_server, mut fresh) = Server::start();
    fresh_server.set_clock(server.clock());
    fill(&server, &mut client);
    fill(&fresh_server, &mut fresh);
    assert_eq!(balances(&mut client), balances(&mut fresh));
    assert_eq!(snapshot(&mut client), snapshot(&mut fresh));
}

/// The price of granting nothing on a step back.
#[test]
fn a_key_written_under_a_wrong_clock_waits_for_that_time_or_for_del() {
    let (server, mut client) = Server::start();
    server.advance(365 * 24 * HOUR);
    client.check("RL.GCRA k 1 1s", "0 1 0 0 1000");
    server.at(0.0);
    client.check("RL.GCRA k 1 1s", "1 1 0 31536001000 31536001000");
    client.check("DEL k", "1");
    client.check("RL.GCRA k 1 1s", "0 1 0 0 1000");
}
