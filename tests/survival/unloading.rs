//! `MODULE UNLOAD` is refused whenever the server could crash afterwards, and the log says why.

use support::{Builder, Connection, Server, Session, compile, module_path};

fn builder() -> Builder {
    Server::builder().config("enable-module-command yes")
}

#[track_caller]
fn check_refused(server: &Server, admin: &mut Connection, reason: &str) {
    let logged = server.log().len();
    admin.check_error("MODULE UNLOAD ratelimit", "Error unloading");
    assert!(server.log()[logged..].contains(reason), "{}", server.log());
    assert_eq!(admin.run("RL.CHECK_RO probe 'GCRA 1 1s' 1").five()[0], 0);
}

/// Reuses the memory of any freed command, and then has the server follow its pointers.
fn check_is_sound(admin: &mut Connection) {
    admin.pipeline((0..500).map(|length| format!("SET filler{length} x{}", "x".repeat(length))));
    assert!(admin.run("CLIENT LIST").to_string().contains("cmd=client|list"));
    assert!(admin.run("ACL LIST").to_string().contains("user default"));
}

#[test]
fn any_other_connection_keeps_the_module_loaded() {
    for calls in [
        &["RL.GCRA k 10 1m"][..],
        &["MULTI", "RL.GCRA k 10 1m", "PING"],
        &["RL.GCRA k 10 1m", "SUBSCRIBE news"],
        &["MONITOR"],
        &["CLIENT SETNAME flags=S"],
    ] {
        let (server, mut admin) = builder().start().connected();
        let mut other = server.connect();
        other.pipeline(calls);
        check_refused(&server, &mut admin, "other connections are open (1)");
        check_is_sound(&mut admin);

        admin.run("CLIENT KILL TYPE pubsub");
        admin.unload_module();
        check_is_sound(&mut admin);
    }
}

#[test]
fn an_acl_rule_that_names_a_command_keeps_the_module_loaded() {
    let (server, mut admin) = builder().start().connected();
    for (rules, command) in [
        ("+rl.gcra", "rl.gcra"),
        ("+@all -RL.TOP", "rl.top"),
        ("+get +cl.throttle +set", "cl.throttle"),
        ("+rl.inspect|k", "rl.inspect"),
        ("+get '(~limit:* +rl.check)'", "rl.check"),
    ] {
        admin.check(&format!("ACL SETUSER app reset {rules}"), "OK");
        // Valkey 9 makes this check itself, before it asks us.
        let reason = match admin.version().starts_with("Valkey 9") {
            true => "ACL".into(),
            false => format!("an ACL rule of user 'app' names the command '{command}'"),
        };
        check_refused(&server, &mut admin, &reason);
    }
    admin.check("ACL SETUSER app reset", "OK");
    admin.unload_module();
    check_is_sound(&mut admin);
}

#[test]
fn categories_patterns_and_other_commands_in_an_acl_do_not() {
    let (_server, mut admin) = builder().start().connected();
    admin.check("ACL SETUSER +rl.gcra ~+rl.gcra &-rl.top +@all -@write -get", "OK");
    if admin.run("ACL CAT").to_string().contains("ratelimit") {
        admin.check("ACL SETUSER app +@ratelimit", "OK");
    }
    admin.unload_module();
    check_is_sound(&mut admin);
}

#[test]
fn a_rule_for_another_modules_cl_throttle_does_not() {
    let other = format!("loadmodule {:?}", compile("verbatim-module"));
    let (_server, mut admin) = builder().config(&other).start().connected();
    admin.check("ACL SETUSER app +cl.throttle", "OK");
    admin.unload_module();
    check_is_sound(&mut admin);
}

#[test]
fn replication_links_do_not() {
    let (primary, mut writer) = builder().tcp().start().connected();
    let (_replica, mut reader) = builder().replica_of(&primary).start().connected();
    reader.catch_up_with(&mut writer);
    for remaining in [9, 8] {
        assert_eq!(writer.run("RL.GCRA k 10 1m").five()[2], remaining);
        reader.catch_up_with(&mut writer);
        for admin in [&mut reader, &mut writer] {
            admin.unload_module();
            admin.check(&format!("MODULE LOAD {:?}", module_path()), "OK");
        }
    }
    assert_eq!(writer.figure("stats", "sync_full"), 1);
}

#[test]
fn a_link_from_a_primary_with_redis_cell_does() {
    let cell = builder().module(compile("verbatim-module")).config("repl-ping-replica-period 3600");
    let (primary, mut writer) = cell.tcp().start().connected();
    let (replica, mut admin) = builder().replica_of(&primary).start().connected();
    admin.catch_up_with(&mut writer);
    writer.check("CL.THROTTLE k 15 30 60", "OK");
    admin.catch_up_with(&mut writer);
    check_refused(&replica, &mut admin, "other connections are open (1)");
}

#[test]
fn the_module_stays_if_it_cannot_look() {
    for command in ["CLIENT", "ACL"] {
        let renamed = format!("rename-command {command} ''");
        let (server, mut admin) = builder().config(&renamed).start().connected();
        check_refused(&server, &mut admin, &format!("{command} LIST, which shows whether"));
    }
}

/// Valkey unloads its modules as it exits.
#[test]
fn a_refusal_does_not_stop_a_shutdown() {
    let (mut server, mut client) = Server::start();
    client.check("ACL SETUSER app +rl.gcra", "OK");
    client.check("RL.GCRA k 10 1m", "0 10 9 0 6000");
    server.shut_down();
    assert!(server.log().contains("ready to exit"), "{}", server.log());
}
