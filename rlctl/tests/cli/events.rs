use support::{Server, Session};

use crate::program::{Follower, NASTY, NASTY_SHOWN, field, rlctl};

#[test]
fn each_type_is_put_in_words() {
    let (server, mut client) = Server::start();
    client.pipeline([
        "RL.TAKE ann 'api: FIXED 10 1h WARN 80%' COST 9",
        "RL.TAKE ann 'api: FIXED 10 1h' COST 11",
        "RL.TAKE bob '0/hour SHADOW'",
        "RL.RESET ann",
        "RL.ASSIGN ann api 5/second",
        "RL.UNASSIGN ann api",
        "RL.GRANT ann order-1 1500",
        "RL.REVOKE ann order-1",
        "CONFIG SET ratelimit.policies 'free: 1/second'",
    ]);
    server.at(61.0);
    client.call(&[b"RL.BAN", NASTY, b"90m"]);
    client.call(&[b"RL.UNBAN", NASTY]);
    let socket = server.socket().display().to_string();
    let expected = format!(
        "\
2027-01-15 08:00:00Z  warned      ann  at 80% of api: FIXED 10 1h WARN 80%
2027-01-15 08:00:00Z  limited     ann  by api: FIXED 10 1h, cost 11, can never pass
2027-01-15 08:00:00Z  shadowed    bob  by SLIDING 0 1h SHADOW, cost 1, can never pass
2027-01-15 08:00:00Z  reset       ann  by user default
2027-01-15 08:00:00Z  assigned    ann  api: SLIDING 5 1s, by user default
2027-01-15 08:00:00Z  unassigned  ann  api, by user default
2027-01-15 08:00:00Z  granted     ann  1,500 as order-1, by user default
2027-01-15 08:00:00Z  revoked     ann  order-1 with 1,500 left, by user default
2027-01-15 08:00:00Z  policies    on {socket}
2027-01-15 08:01:01Z  banned      {NASTY_SHOWN}  for 1h 30m, by user default
2027-01-15 08:01:01Z  unbanned    {NASTY_SHOWN}  by user default
"
    );
    assert_eq!(rlctl(&server, "events").text(), expected);

    let some = rlctl(&server, "events --json --type shadowed,reset,banned --match ???").json();
    assert_eq!(field(&some, "key"), ["bob", "ann"]);
    for line in ["events --type baned", "events --type baned --follow"] {
        rlctl(&server, line).complains(1, "invalid TYPE 'baned'");
    }
}

#[test]
fn following_survives_a_restart_and_shows_the_gap() {
    let (mut server, mut client) = Server::start();
    let node = server.socket().display().to_string();
    client.run("RL.BAN before 1h");
    let follower = Follower::start(&server);
    assert_eq!(follower.next(), "banned before");
    server.kill();
    assert_eq!(follower.next(), format!("down {node}"));
    server.restart().run("RL.BAN after 1h");
    for line in [format!("up {node}"), format!("gap {node}"), "banned after".into()] {
        assert_eq!(follower.next(), line);
    }
}

#[test]
fn a_flood_shows_a_gap_and_repeats_nothing() {
    let (server, mut client) = Server::start();
    client.run("RL.GRANT before order-1 5");
    let follower = Follower::start(&server);
    assert_eq!(follower.next(), "granted before");
    client.run("EVAL 'for n = 1, 10005 do redis.call(ARGV[1], n, 60) end' 0 RL.BAN");
    client.run("RL.GRANT after order-1 5");

    assert_eq!(follower.next(), format!("gap {}", server.socket().display()));
    (6..=10_005).for_each(|key| assert_eq!(follower.next(), format!("banned {key}")));
    assert_eq!(follower.next(), "granted after");
    assert_eq!(rlctl(&server, "events").text().lines().count(), 10_002);
}
