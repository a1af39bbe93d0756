//! `WARN`: each mark warns once in a window, in the reply and in the feed.

use support::{Server, Session};

/// Makes each call so many seconds in, and expects it to warn of that percentage, or 0.
#[track_caller]
fn check(steps: &[(f64, &str, i64)]) {
    let (server, mut client) = Server::start();
    for &(seconds, call, percent) in steps {
        server.at(seconds);
        let cursor = client.run("RL.EVENTS $").items()[0].to_string();
        if call.starts_with("RL.") {
            client.run(call).integer();
        } else {
            let reply = client.run(&format!("RL.FIXED k {call} VERBOSE"));
            assert_eq!(
                reply.field("limits").items()[0].field("warned").integer(),
                percent,
                "{call}"
            );
        }
        let page = client.run(&format!("RL.EVENTS {cursor} TYPE warned VERBOSE"));
        let sent = page.items()[1].items().iter().map(|event| event.field("percent").integer());
        assert_eq!(
            sent.collect::<Vec<_>>(),
            Vec::from_iter((percent > 0).then_some(percent)),
            "{call}"
        );
    }
}

#[test]
fn each_mark_warns_once_and_a_leap_warns_of_the_highest() {
    check(&[
        (0.0, "15 1h WARN 50% 80% 90% 100% COST 7", 0),
        (0.0, "15 1h WARN 50% 80% 90% 100%", 50),
        (0.0, "15 1h WARN 50% 80% 90% 100%", 0),
        (0.0, "15 1h WARN 50% 80% 90% 100% COST 7", 0),
        (0.0, "15 1h WARN 50% 80% 90% 100% COST 5", 90),
        (0.0, "15 1h WARN 50% 80% 90% 100%", 100),
        (0.0, "15 1h WARN 50% 80% 90% 100% FORCE", 0),
        (3_600.0, "15 1h WARN 50% 80% 90% 100% COST 8", 50),
    ]);
}

#[test]
fn giving_back_or_resetting_does_not_arm_a_mark_again() {
    check(&[
        (0.0, "10 1h ALIGNED WARN 80% COST 8 ID a", 80),
        (1.0, "10 1h ALIGNED WARN 80% COST 8 ID a", 0),
        (2.0, "10 1h ALIGNED WARN 80% CANCEL a", 0),
        (400.0, "10 1h ALIGNED WARN 80% COST 8", 0),
        (401.0, "RL.RESET k", 0),
        (500.0, "10 1h ALIGNED WARN 80% COST 8", 0),
        (3_600.0, "10 1h ALIGNED WARN 80% COST 8", 80),
    ]);
}

#[test]
fn a_higher_limit_moves_a_mark_up_and_a_lower_one_does_not_warn_again() {
    check(&[
        (0.0, "100 1h WARN 80% COST 80", 80),
        (0.0, "90 1h WARN 80%", 0),
        (0.0, "200 1h WARN 80% COST 78", 0),
        (0.0, "200 1h WARN 80%", 80),
    ]);
}

#[test]
fn a_mark_that_is_added_late_warns_at_the_next_charge() {
    check(&[
        (0.0, "10 1h WARN 100% COST 9", 0),
        (0.0, "10 1h WARN 50% COST 0", 0),
        (0.0, "10 1h WARN 50%", 50),
    ]);
}

#[test]
fn an_overrun_warns_and_so_does_a_booking_for_its_own_window() {
    check(&[
        (0.0, "10 1h WARN 80% ID a", 0),
        (0.0, "10 1h WARN 80% COST 9 SETTLE a", 80),
        (0.0, "10 1h WARN 80% COST 5 RESERVE 1d", 0),
        (0.0, "10 1h WARN 80% COST 3 RESERVE 1d", 80),
        (3_600.0, "10 1h WARN 80%", 0),
    ]);
}

#[test]
fn credit_does_not_put_off_a_warning_and_a_shadow_has_its_own() {
    check(&[
        (0.0, "RL.GRANT k g 1000", 0),
        (0.0, "10 1h CREDIT WARN 80% COST 8", 80),
        (0.0, "10 1h SHADOW WARN 80% COST 8", 80),
    ]);
}

#[test]
fn a_peek_sends_no_warning_and_uses_none_up() {
    let (_server, mut client) = Server::start();
    for (options, events) in [("PEEK", 0), ("", 1)] {
        client.run(&format!("RL.FIXED k 10 1h WARN 80% COST 8 {options}")).five();
        assert_eq!(client.run("RL.EVENTS 0 TYPE warned").items()[1].items().len(), events);
    }
}
