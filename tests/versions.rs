//! What only one server can show. `make test-servers` installs the servers under `TOOLS`.

use std::path::PathBuf;

use support::mistakes::{POLICIES, WRITES};
use support::{Builder, SECOND, Server, Session, module_path};

const TOO_OLD: &str = "this module needs Redis 7.0.5 or later, or Valkey";

fn redis(version: &str) -> Builder {
    let tools = PathBuf::from(std::env::var_os("TOOLS").expect("the Makefile sets TOOLS"));
    Server::builder().program(tools.join(format!("redis-{version}/bin/redis-server")))
}

/// Redis 7.0.4 has every function that we call, except the two for absolute expiries.
const OLD_SERVERS: [&str; 2] = ["6.2", "7.0.4"];

#[test]
fn an_old_server_refuses_the_load_and_lives() {
    for version in OLD_SERVERS {
        let mut builder = redis(version).without_module();
        if version != "6.2" {
            builder = builder.config("enable-module-command yes");
        }
        let (server, mut client) = builder.start().connected();
        client.check("SET k kept", "OK");
        for attempt in 1..=2 {
            client.check_error(&format!("MODULE LOAD {:?}", module_path()), "Error loading");
            assert_eq!(server.log().matches(TOO_OLD).count(), attempt, "{}", server.log());
        }
        client.check("MODULE LIST", "");
        client.check_error("RL.GCRA k 1 1s", "unknown command");
        client.check("GET k", "kept");
    }
}

/// Any server exits if a `loadmodule` line fails.
#[test]
fn an_old_server_says_why_it_cannot_start_with_the_module() {
    for version in OLD_SERVERS {
        let log = redis(version).try_start().err().expect("the server exits");
        assert!(log.contains(TOO_OLD), "{log}");
    }
}

#[test]
fn redis_7_2_has_the_built_in_categories_and_not_ours() {
    let (_server, mut client) = redis("7.2").start().connected();
    client.check_error("ACL SETUSER app +@ratelimit", "Unknown command or category");
    client.check("ACL SETUSER app on nopass ~* +@all -@write -@admin", "OK");
    client.check("AUTH app any", "OK");
    client.check_error("RL.GCRA k 10 1m", "NOPERM");
    client.check_error("RL.TOP", "NOPERM");
    client.check("RL.INSPECT k", "nil");
}

/// So its users name our commands in their rules, and it is the first server to abort over that.
#[test]
fn redis_7_2_keeps_the_module_until_no_rule_names_its_commands() {
    let (server, mut client) = redis("7.2").config("enable-module-command yes").start().connected();
    client.check("ACL SETUSER app +rl.gcra", "OK");
    client.check_error("MODULE UNLOAD ratelimit", "Error unloading");
    assert!(server.log().contains("user 'app' names the command 'rl.gcra'"), "{}", server.log());
    client.check("ACL SETUSER app -@all clearselectors", "OK");
    client.unload_module();
}

/// The strings in `INFO keysizes`, once a log has grown and been deleted beside one of one byte.
fn key_sizes_after_a_log(version: &str) -> String {
    let (server, mut client) = redis(version).start().connected();
    for _ in 0..300 {
        server.advance(SECOND);
        assert_eq!(client.run("RL.SLIDING k 1000 1h").five()[0], 0);
    }
    client.check("SET other x", "OK");
    client.check("DEL k", "1");
    client.info("keysizes")["db0_distrib_strings_sizes"].clone()
}

/// Redis 8.6 does not count a string that a module resizes, as the manual says.
#[test]
fn key_sizes_are_right_from_redis_8_8() {
    assert_eq!(key_sizes_after_a_log("8.8"), "1=1");
    assert!(key_sizes_after_a_log("8.6").ends_with(&u64::MAX.to_string()));
}

#[test]
fn an_array_at_the_key_is_refused_and_stays_as_it_was() {
    let (_server, mut client) = redis("8.8").start().connected();
    client.check(&format!("CONFIG SET ratelimit.policies '{POLICIES}'"), "OK");
    client.check("ARSET k 0 kept", "1");
    let others = ["RL.RELEASE k ann", "RL.INSPECT k", "RL.CHECK j 'GCRA 1 1s' 1 k 'GCRA 1 1s' 1"];
    WRITES.iter().chain(&others).for_each(|call| client.check_error(call, "WRONGTYPE"));
    client.check("ARGET k 0", "kept");
    client.check("TTL k", "-1");
    client.check("DBSIZE", "1");
}
