//! What only one server can show. `make test-servers` installs the servers under `TOOLS`.

mod support;

use std::path::PathBuf;

use support::mistakes::WRITES;
use support::{Builder, Server, Session, module_path};

const TOO_OLD: &str = "this module needs Redis 7.0 or later, or Valkey";

fn redis(version: &str) -> Builder {
    let tools = PathBuf::from(std::env::var_os("TOOLS").expect("the Makefile sets TOOLS"));
    Server::builder().program(tools.join(format!("redis-{version}/bin/redis-server")))
}

#[test]
fn redis_6_2_refuses_the_load_and_lives() {
    let (server, mut client) = redis("6.2").without_module().start().connected();
    client.check("SET k kept", "OK");
    for attempt in 1..=2 {
        client.check_error(&format!("MODULE LOAD {:?}", module_path()), "Error loading");
        assert_eq!(server.log().matches(TOO_OLD).count(), attempt, "{}", server.log());
    }
    client.check("MODULE LIST", "");
    client.check_error("RL.GCRA k 1 1s", "unknown command");
    client.check("GET k", "kept");
}

/// Any server exits if a `loadmodule` line fails.
#[test]
fn redis_6_2_says_why_it_cannot_start_with_the_module() {
    let log = redis("6.2").try_start().err().expect("the server exits");
    assert!(log.contains(TOO_OLD), "{log}");
}

#[test]
fn an_array_at_the_key_is_refused_and_stays_as_it_was() {
    let (_server, mut client) = redis("8.8").start().connected();
    client.check("ARSET k 0 kept", "1");
    let others = ["RL.RELEASE k ann", "RL.INSPECT k", "RL.CHECK j 'GCRA 1 1s' 1 k 'GCRA 1 1s' 1"];
    WRITES.iter().chain(&others).for_each(|call| client.check_error(call, "WRONGTYPE"));
    client.check("ARGET k 0", "kept");
    client.check("TTL k", "-1");
    client.check("DBSIZE", "1");
}
