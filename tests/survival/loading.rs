//! `MODULE LOAD` and `MODULE UNLOAD` on a live server.

use std::fs;

use crate::states::{balances, fill, snapshot, write_again};
use support::{Connection, Server, Session, module_path};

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
        client.unload_module();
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
    client.unload_module();
    assert!(!is_mapped());
}

#[test]
fn a_plain_load_starts_with_no_policies() {
    let (_server, mut client) = start();
    client.check("CONFIG SET ratelimit.policies 'free: GCRA 10 1s'", "OK");
    client.unload_module();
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
    client.unload_module();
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
