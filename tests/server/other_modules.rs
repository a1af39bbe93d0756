//! Beside another module, which has taken a name of ours and writes from keyspace events.

use support::{Connection, Server, Session, compile};

fn start() -> (Server, Connection) {
    let neighbour = format!("loadmodule {:?}", compile("neighbour"));
    Server::builder().config("enable-debug-command yes").config(&neighbour).start().connected()
}

#[test]
fn the_module_loads_without_cl_throttle_if_another_has_it() {
    let (server, mut client) = start();
    assert!(server.log().contains("another module has CL.THROTTLE; loading without it"));
    client.check("CL.THROTTLE k 15 30 60", "neighbour");
    client.check("RL.GCRA k 10 60", "0 10 9 0 6000");
}

#[test]
fn a_listener_runs_only_once_every_limit_is_committed() {
    let (_server, mut client) = start();
    client.check("CONFIG SET ratelimit.policies 'p: FIXED 10 1m'", "OK");
    client.run("RL.CHECK victim p 1");
    client.check(
        "RL.CHECK trigger p 1 victim p 1",
        "0 10 8 0 60000 [[0 10 9 0 60000] [0 10 8 0 60000]]",
    );
    client.check("EXISTS victim", "0");
    client.check_error("RL.CHECK k p 1", "unknown policy");
}

/// The listener deletes `victim` in the middle of a call that has it too, whichever comes first.
const AMBUSHES: [&str; 2] =
    ["victim 'FIXED 10 1m' 1 trap 'FIXED 10 1s' 1", "trap 'FIXED 10 1s' 1 victim 'FIXED 10 1m' 1"];

#[test]
fn a_key_that_a_listener_deletes_as_another_is_opened_reads_as_missing() {
    for (command, limits) in
        ["RL.CHECK", "RL.CHECK_RO"].iter().flat_map(|c| AMBUSHES.map(|l| (c, l)))
    {
        let (server, mut client) = start();
        client.pipeline([
            "DEBUG SET-ACTIVE-EXPIRE 0",
            "RL.FIXED trap 10 1s",
            "RL.FIXED victim 10 1m COST 10",
        ]);
        server.at(5.0);
        assert_eq!(client.run(&format!("{command} {limits}")).five()[..3], [0, 10, 9], "{limits}");
        client.check("GET other", "sixteen bytes...");
    }
}

#[test]
fn a_key_that_a_listener_deletes_as_another_is_created_stays_deleted() {
    for limits in AMBUSHES {
        let (_server, mut client) = start();
        client.run("RL.FIXED victim 10 1m");
        assert_eq!(client.run(&format!("RL.CHECK {limits}")).five()[..3], [0, 10, 8], "{limits}");
        client.check("MGET victim other", "nil sixteen bytes...");
        client.check("RL.FIXED trap 10 1s", "0 10 8 0 1000");
    }
}
