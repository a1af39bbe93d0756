//! `MODULE LOAD` and `MODULE UNLOAD` on a live server.

use std::fs;

use crate::states::{balances, fill, is_redis_7_0, snapshot, write_again};
use crate::support::{Connection, Reply, Server, Session, module_path, wait_until};

fn start() -> (Server, Connection) {
    Server::builder().config("enable-module-command yes").start().connected()
}

fn load(arguments: &str) -> String {
    format!("MODULE LOAD {:?} {arguments}", module_path())
}

#[test]
fn unloading_and_loading_keep_every_balance() {
    let (server, mut client) = start();
    fill(&server, &mut client);
    for _ in 0..3 {
        let (stored, told) = (snapshot(&mut client), balances(&mut client));
        client.check("MODULE UNLOAD ratelimit", "OK");
        client.check_error("RL.GCRA gcra 10 7h", "unknown command");
        assert_eq!(snapshot(&mut client), stored);
        client.check(&load(""), "OK");
        assert_eq!(balances(&mut client), told);
        write_again(&server, &mut client);
    }
}

/// If it stayed mapped, loading a new file from the same path would run the old code.
#[test]
fn unloading_takes_the_library_out_of_the_process() {
    let (server, mut client) = start();
    let is_mapped = || {
        let maps = fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap();
        maps.contains(module_path().file_name().unwrap().to_str().unwrap())
    };
    fill(&server, &mut client);
    client.check("RL.FIXED k 5 1d TZ UTC COST 0", "0 5 5 0 0");
    client.check_error("RL.GCRA k ten 1s", "invalid limit");
    assert!(is_mapped());
    client.check("MODULE UNLOAD ratelimit", "OK");
    assert!(!is_mapped());
}

const POLICIES: &str = "free: FIXED 10 1h; pro: GCRA 100 1s";

/// The steps of "Upgrading in place" in `docs/operations.md`. Returns the replies of the last two.
fn upgrade(server: &Server, admin: &mut Connection) -> String {
    let library = server.directory().join("libratelimit-new.so");
    fs::copy(module_path(), &library).unwrap();
    let replies = admin.pipeline([
        "MULTI",
        // The server would keep pointers to the old commands in these connections.
        "CLIENT KILL TYPE normal",
        "CLIENT KILL TYPE pubsub",
        "MODULE UNLOAD ratelimit",
        &format!("MODULE LOADEX {library:?} CONFIG ratelimit.policies '{POLICIES}'"),
        "EXEC",
    ]);
    Reply::Array(replies[5].items()[2..].into()).to_string()
}

#[test]
fn an_upgrade_in_place_keeps_balances_policies_and_permissions() {
    let (mut server, mut admin) = start();
    admin.check(&format!("CONFIG SET ratelimit.policies '{POLICIES}'"), "OK");
    let grant = if is_redis_7_0(&mut admin) { "+rl.check" } else { "+@ratelimit" };
    admin.check(&format!("ACL SETUSER app on nopass ~* {grant}"), "OK");
    let remaining = |server: &Server| {
        server.connect().pipeline(["AUTH app any", "RL.CHECK user free 3"])[1].five()[2]
    };
    fill(&server, &mut admin);
    let told = balances(&mut admin);
    assert_eq!(remaining(&server), 7);

    assert_eq!(upgrade(&server, &mut admin), "OK OK");
    assert_eq!(balances(&mut admin), told);
    assert_eq!(remaining(&server), 4);

    admin.check("CONFIG REWRITE", "OK");
    admin.check("SAVE", "OK");
    assert!(server.restart().run("MODULE LIST").to_string().contains("libratelimit-new.so"));
    assert_eq!(remaining(&server), 1);
}

#[test]
fn an_upgrade_in_place_leaves_no_connection_that_used_the_old_commands() {
    let (server, mut admin) = start();
    let [mut idle, mut queued, mut subscribed] = [(); 3].map(|()| server.connect());
    idle.check("RL.GCRA k 10 1m", "0 10 9 0 6000");
    queued.pipeline(["MULTI", "RL.GCRA k 10 1m"]);
    // In RESP3 a subscriber can still run commands.
    subscribed.pipeline(["SUBSCRIBE news", "RL.GCRA k 10 1m PEEK"]);
    admin.run("EVAL \"return redis.call('RL.GCRA', KEYS[1], 10, 60)\" 1 k").five();

    assert_eq!(upgrade(&server, &mut admin), "OK OK");
    assert_eq!(admin.run("CLIENT LIST").to_string().lines().count(), 1);
    admin.check("EVAL \"return redis.call('RL.GCRA', KEYS[1], 10, 60)\" 1 k", "0 10 7 0 18000");
}

#[test]
fn an_upgrade_fails_whole_while_a_client_waits_and_can_be_repeated() {
    let (server, mut admin) = start();
    admin.check("RL.GCRA k 1 1h", "0 1 0 0 3600000");
    let mut waiter = server.connect();
    waiter.send("RL.GCRA k 1 1h BLOCK 1d");
    wait_until("it waits", || admin.figure("ratelimit", "ratelimit_waiting") == 1);

    let replies = upgrade(&server, &mut admin);
    assert!(replies.contains("Error unloading") && replies.contains("Error loading"), "{replies}");
    admin.check("RL.GCRA k 1 1h", "1 1 0 7200000 7200000");
    assert_eq!(upgrade(&server, &mut admin), "OK OK");
    admin.check("RL.GCRA k 1 1h", "1 1 0 7200000 7200000");
}

#[test]
fn a_plain_load_starts_with_no_policies() {
    let (_server, mut client) = start();
    client.check("CONFIG SET ratelimit.policies 'free: GCRA 10 1s'", "OK");
    client.check("MODULE UNLOAD ratelimit", "OK");
    client.check(&load(""), "OK");
    client.check_error("RL.CHECK k free 1", "unknown policy");
}

#[test]
fn a_second_load_fails_and_leaves_the_first_working() {
    let (server, mut client) = start();
    client.check("CONFIG SET ratelimit.policies 'free: FIXED 10 1h'", "OK");
    let copy = server.directory().join("copy.so");
    fs::copy(module_path(), &copy).unwrap();
    for (library, remaining) in [(module_path(), 9), (copy, 8)] {
        client.check_error(&format!("MODULE LOAD {library:?}"), "Error loading");
        assert_eq!(client.run("RL.CHECK k free 1").five()[2], remaining);
    }
    assert_eq!(client.figure("ratelimit", "ratelimit_allowed"), 2);
}

#[test]
fn a_load_with_bad_arguments_says_why_and_leaves_nothing_behind() {
    let (server, mut client) = start();
    client.check("MODULE UNLOAD ratelimit", "OK");
    let configured = |setting| format!("MODULE LOADEX {:?} CONFIG {setting}", module_path());
    for (attempt, complaint) in [
        (load("policies free"), "this module takes no arguments"),
        (configured("ratelimit.policies 'free: GCRA ten 1s'"), "invalid limit 'ten'"),
        (configured("ratelimit.polices 'free: GCRA 10 1s'"), "onfiguration"),
    ] {
        let logged = server.log().len();
        client.check_error(&attempt, "Error loading");
        assert!(server.log()[logged..].contains(complaint), "{}", server.log());
        client.check_error("RL.GCRA k 10 1m", "unknown command");
        client.check("CONFIG GET ratelimit.*", "");
    }
    client.check(&load(""), "OK");
    client.check("RL.GCRA k 10 1m", "0 10 9 0 6000");
}
