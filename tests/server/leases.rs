//! `RL.ACQUIRE` and `RL.RELEASE`.

use support::{Server, Session};

#[test]
fn crashed_holders_free_their_places_and_late_releases_free_no_more() {
    let (server, mut client) = Server::start();
    let mut admitted = |wave: &str| {
        let replies =
            client.pipeline((0..40).map(|holder| format!("RL.ACQUIRE k 20 30 {wave}{holder}")));
        replies.iter().filter(|reply| reply.five()[0] == 0).count()
    };
    assert_eq!(admitted("crashed"), 20);
    server.at(30.0);
    assert_eq!(admitted("second"), 20);
    (0..40).for_each(|holder| client.check(&format!("RL.RELEASE k crashed{holder}"), "0"));
    client.check("RL.ACQUIRE k 20 30 third", "1 20 0 30000 30000");
    client.check("RL.RELEASE k second3", "1");
    client.check("RL.RELEASE k second3", "0");
    client.check("RL.ACQUIRE k 20 30 third", "0 20 0 0 30000");
}

#[test]
fn the_wait_runs_to_the_lapse_that_makes_room_and_the_key_to_the_last() {
    let (_server, mut client) = Server::start();
    client.pipeline(["RL.ACQUIRE k 3 10 a", "RL.ACQUIRE k 3 20 b", "RL.ACQUIRE k 3 30 c"]);
    client.check("RL.ACQUIRE k 3 10 d", "1 3 0 10000 30000");
    client.check("RL.ACQUIRE k 2 10 d", "1 2 0 20000 30000");
    client.check("RL.ACQUIRE k 1 5 c", "0 1 0 0 20000");
    client.check("PTTL k", "20000");
    client.check("RL.RELEASE k b", "1");
    client.check("PTTL k", "10000");
    client.pipeline(["RL.RELEASE k a", "RL.RELEASE k c"]);
    client.check("EXISTS k", "0");
}

#[test]
fn each_call_removes_a_bounded_number_of_lapsed_leases() {
    let (server, mut client) = Server::start();
    client.run("RL.ACQUIRE k 5000 1h lasting");
    client.pipeline((0..1_000).map(|holder| format!("RL.ACQUIRE k 5000 10 {holder}")));
    server.at(10.0);
    client.check("RL.ACQUIRE k 2 10 new", "0 2 0 0 3590000");
    client.check("ZCARD k", "971");
    client.repeat(31, "RL.ACQUIRE k 2 10 new");
    client.check("ZCARD k", "3");
}

#[test]
fn a_holder_is_any_bytes_up_to_256() {
    let (_server, mut client) = Server::start();
    for (holder, remaining) in
        [&b""[..], b"\xC1S", b"\0", &[0xff; 256]].into_iter().zip([3, 2, 1, 0])
    {
        assert_eq!(
            client.call(&[b"RL.ACQUIRE", b"k", b"4", b"60", holder]).five()[..3],
            [0, 4, remaining]
        );
    }
    client.check_error(&format!("RL.ACQUIRE k 4 60 {}", "h".repeat(257)), "at most 256 bytes");
}

#[test]
fn a_stranger_among_the_leases_is_damage() {
    let (_server, mut client) = Server::start();
    client.run("RL.ACQUIRE leases 5 60 a");
    for score in ["-inf", "+inf", "1800000070000000.5"] {
        client.run(&format!("ZADD leases {score} junk"));
        client.check_error("RL.ACQUIRE leases 5 60 b", "damaged");
    }
}
