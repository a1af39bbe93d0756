//! The module among the server's other features, where it must behave as a built-in command does.

use crate::replication::{Replica, primary};
use crate::states::{
    STATES, balances, clear_once_only_lasting_keys_remain, fill, is_redis_7_0, snapshot,
};
use support::{Connection, Reply, Server, Session, split};

/// Calls on keys in use that, like a plain refusal, must write nothing.
const IDLE_CALLS: [&str; 15] = [
    "RL.GCRA gcra 10 7h PEEK",
    "RL.GCRA gcra 10 7h COST 0",
    "RL.GCRA gcra 0 7h",
    "RL.GCRA gcra ten 7h",
    "RL.CHECK gcra 'GCRA 10 7h' 1 fixed 'FIXED 10 1h' 10",
    "RL.ACQUIRE gcra 1 1h ann",
    "RL.RELEASE leases stranger",
    "RL.UNBAN plan",
    "RL.UNASSIGN assigned stranger",
    "RL.REVOKE missing stranger",
    "RL.RESET missing",
    "RL.FIXED receipts 1000 1h EXTEND stranger",
    "RL.BAN ban 1s",
    "RL.FIXED receipts 1000 1h CANCEL stranger",
    "RL.FIXED receipts 1000 1h ID new PEEK",
];

fn idle_calls() -> impl Iterator<Item = String> {
    STATES.iter().map(|state| state.refusal()).chain(IDLE_CALLS.map(String::from))
}

/// The payloads that a subscriber has been sent since it last looked.
fn messages(subscriber: &mut Connection) -> Vec<String> {
    subscriber.send("PING");
    let is_pong = |reply: &Reply| reply.to_string().trim().eq_ignore_ascii_case("pong");
    let replies = std::iter::repeat_with(|| subscriber.receive()).take_while(|r| !is_pong(r));
    replies.map(|message| message.items().last().unwrap().to_string()).collect()
}

#[test]
fn out_of_memory_is_an_error_that_writes_nothing() {
    let (server, mut client) = Server::start();
    fill(&server, &mut client);
    client.check("RL.ACQUIRE place 2 1h ann", "0 2 1 0 3600000");
    client.check("RL.ACQUIRE place 2 1h bob", "0 2 0 0 3600000");
    let stored = snapshot(&mut client);
    client.check("CONFIG SET maxmemory-policy noeviction maxmemory 1", "OK");
    for state in &STATES {
        client.check_error(&state.write(&server), "OOM");
    }
    client.check_error("RL.CHECK a 'GCRA 1 1s' 1 b 'GCRA 1 1s' 1", "OOM");
    client.check_error("RL.GCRA gcra 10 7h REFUND", "OOM");
    client.check_error("EVAL \"return redis.call('RL.ACQUIRE', 'a', 1, 1, 'ann')\" 0", "OOM");
    assert_eq!(snapshot(&mut client), stored);

    assert_eq!(client.run("RL.CHECK_RO gcra 'GCRA 10 7h' 1").five()[2], 7);
    client.check("RL.RELEASE place ann", "1");
    assert_eq!(client.run("RL.INSPECT place").field("used").integer(), 1);
}

#[test]
fn a_call_that_crosses_maxmemory_is_still_written_whole() {
    let (_server, mut client) = Server::start();
    let call = |n| format!("RL.CHECK a{n} 'GCRA 9 1h' 1 b{n} 'SLIDING 9 1h' 1 c{n} 'FIXED 9 1h' 1");
    let room = client.figure("memory", "used_memory") + 1_000_000;
    client.check(&format!("CONFIG SET maxmemory-policy noeviction maxmemory {room}"), "OK");
    let replies = client.pipeline((0..10_000).map(call));
    let (refused, admitted): (Vec<_>, Vec<_>) =
        replies.iter().partition(|reply| reply.to_string().starts_with("OOM"));
    assert!(!refused.is_empty() && !admitted.is_empty());
    assert_eq!(client.run("DBSIZE").integer() as usize, 3 * admitted.len());
}

#[test]
fn eviction_resets_a_limit() {
    let (server, mut client) = Server::start();
    fill(&server, &mut client);
    client.check("CONFIG SET maxmemory-policy volatile-lru maxmemory 1", "OK");
    clear_once_only_lasting_keys_remain(&mut client);
    client.check("CONFIG SET maxmemory 0", "OK");
    for state in &STATES {
        assert_eq!(client.run(&state.refusal()).five()[0], 0, "{}", state.key);
    }
}

#[test]
fn only_a_change_trips_watch() {
    let (server, mut client) = Server::start();
    let mut watcher = server.connect();
    let mut trips = |client: &mut Connection, keys: &str, call: &str| {
        watcher.check(&format!("WATCH {keys}"), "OK");
        client.run(call);
        watcher.pipeline(["MULTI", "PING", "EXEC"])[2] == Reply::Null
    };
    for state in &STATES {
        state.prime(&server, &mut client);
        assert!(trips(&mut client, state.key, &state.write(&server)), "{}", state.key);
    }
    let every_key = STATES.map(|state| state.key).join(" ");
    for call in idle_calls() {
        assert!(!trips(&mut client, &every_key, &call), "{call}");
    }
    assert!(trips(&mut client, "gcra", "RL.GCRA gcra 10 7h COST 10 REFUND"));
    assert!(trips(&mut client, "new", "RL.GCRA new 10 7h"));
}

#[test]
fn only_a_change_is_replicated_or_counts_towards_a_save() {
    let (server, mut client) =
        Server::builder().config("appendonly yes\nappendfsync no").start().connected();
    let written = |client: &mut Connection| {
        ["aof_current_size", "rdb_changes_since_last_save"].map(|f| client.figure("persistence", f))
    };
    for state in &STATES {
        state.prime(&server, &mut client);
        let before = written(&mut client);
        client.run(&state.write(&server));
        let after = written(&mut client);
        assert!(after[0] > before[0] && after[1] > before[1], "{}", state.key);
    }
    let before = written(&mut client);
    client.pipeline(idle_calls());
    assert_eq!(written(&mut client), before);
}

#[test]
fn only_a_change_invalidates_a_tracking_client() {
    let (server, mut client) = Server::start();
    let (mut reader, mut listener) = (server.connect(), server.connect());
    let id = listener.run("CLIENT ID");
    listener.run("SUBSCRIBE __redis__:invalidate");
    reader.check(&format!("CLIENT TRACKING ON REDIRECT {id}"), "OK");
    for state in &STATES {
        state.prime(&server, &mut client);
        reader.run(&format!("RL.INSPECT {}", state.key));
        client.run(&state.write(&server));
        assert_eq!(messages(&mut listener), [state.key]);
        reader.run(&format!("RL.INSPECT {}", state.key));
    }
    client.pipeline(idle_calls());
    assert_eq!(messages(&mut listener), [""; 0]);
}

#[test]
fn a_change_sends_the_events_of_the_commands_that_replicate_it() {
    let (server, mut client) =
        Server::builder().config("notify-keyspace-events KA").start().connected();
    let mut listener = server.connect();
    listener.run("PSUBSCRIBE __keyspace@0__:*");
    for state in &STATES {
        state.prime(&server, &mut client);
        messages(&mut listener);
        client.run(&state.write(&server));
        let expected: &[_] = match state.key {
            "leases" => &["zadd", "expire"],
            "long-log" | "queue" | "trials" | "receipts" | "in-flight" => &["setrange"],
            _ => &["set"],
        };
        assert_eq!(messages(&mut listener), expected, "{}", state.key);
    }
    client.pipeline(idle_calls());
    assert_eq!(messages(&mut listener), [""; 0]);

    client.run("RL.GCRA gcra 10 7h COST 10 REFUND");
    assert_eq!(messages(&mut listener), ["del"]);
    client.pipeline(["RL.ACQUIRE k 3 1s ann", "RL.ACQUIRE k 3 1h bob", "RL.ACQUIRE k 3 1h cy"]);
    messages(&mut listener);
    server.at(10.0);
    client.pipeline(["RL.RELEASE k bob", "RL.RELEASE k cy"]);
    assert_eq!(messages(&mut listener), ["zremrangebyrank", "zrem", "expire", "del"]);
}

#[test]
fn a_monitor_sees_our_commands_and_no_built_in_ones() {
    let (server, mut client) = Server::start();
    let mut monitor = server.connect();
    monitor.check("MONITOR", "OK");
    client.pipeline(["RL.GCRA a 1 1s", "RL.ACQUIRE b 1 1s ann", "PING"]);
    let seen =
        [(); 3].map(|()| monitor.receive().to_string().split('"').nth(1).unwrap().to_owned());
    assert_eq!(seen, ["RL.GCRA", "RL.ACQUIRE", "PING"]);
}

/// Runs every kind of write through `wrapped`, and expects what plain calls give and store.
fn check_same_as_plain_calls(wrapped: impl Fn(&mut Connection, &str) -> Reply) {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    let (plain_server, mut plain) = Server::start();
    for state in &STATES {
        state.prime(&server, &mut client);
        state.prime(&plain_server, &mut plain);
        let expected = plain.run(&state.write(&plain_server));
        assert_eq!(wrapped(&mut client, &state.write(&server)), expected, "{}", state.key);
        assert_eq!(wrapped(&mut client, &state.refusal()), plain.run(&state.refusal()));
    }
    assert_eq!(snapshot(&mut client), snapshot(&mut plain));
    replica.check_matches(&mut client);
}

#[test]
fn calls_work_in_a_transaction() {
    check_same_as_plain_calls(|client, call| {
        client.pipeline(["MULTI", call, "EXEC"])[2].items()[0].clone()
    });
}

#[test]
fn calls_work_in_a_script() {
    check_same_as_plain_calls(|client, call| {
        let script = split("EVAL 'return redis.call(unpack(ARGV))' 0");
        client.call(&[script, split(call)].concat())
    });
}

#[test]
fn a_read_only_script_can_look_but_not_take() {
    let (_server, mut client) = Server::start();
    let script = "EVAL_RO 'return redis.call(unpack(ARGV))' 0";
    assert_eq!(client.run(&format!("{script} RL.CHECK_RO k 'GCRA 9 1s' 1")).five()[2], 8);
    client.check_error(&format!("{script} RL.GCRA k 9 1s"), "Write commands are not allowed");
    client.check("DBSIZE", "0");
}

#[test]
fn the_clock_in_a_transaction_is_the_one_that_time_reads() {
    let (_server, mut client) = Server::builder().real_clock().start().connected();
    let spin = "EVAL 'for i = 1, 1000000 do end' 0";
    let (take, look) = ("RL.FIXED k 1 1h", "RL.FIXED k 1 1h COST 0");
    let replies = client.pipeline(["MULTI", take, spin, look, "EXEC"]);
    let stood_still = replies[4].items()[2].five()[4] == 3_600_000;
    assert_eq!(stood_still, !is_redis_7_0(&mut client));
}

#[test]
fn each_database_has_its_own_limits() {
    let (server, mut client) = primary();
    let mut replica = Replica::start(Server::builder().without_module(), &server);
    client.check("SELECT 5", "OK");
    fill(&server, &mut client);
    let told = balances(&mut client);

    let mut other = server.connect();
    other.check("DBSIZE", "0");
    for state in &STATES {
        assert_eq!(other.run(&state.refusal()).five()[0], 0, "{}", state.key);
    }
    assert_eq!(balances(&mut client), told);
    replica.check_matches(&mut other);
    replica.1.check("SELECT 5", "OK");
    replica.check_matches(&mut client);
}

#[test]
fn a_write_that_needs_a_renamed_command_fails_and_changes_nothing() {
    let (mut server, mut client) = Server::start();
    fill(&server, &mut client);
    client.run("RL.ACQUIRE lone 1 1h ann");
    client.check("SAVE", "OK");
    let (take, patch) = ("RL.GCRA gcra 10 7h", "RL.SLIDING long-log 1000 1h");
    let (lease, both) =
        ("RL.ACQUIRE leases 9 1h ann", "RL.CHECK a 'GCRA 1 1s' 1 long-log 'SLIDING 1000 1h' 1");
    let needs: [(&str, &[&str]); 8] = [
        ("SET", &[take, patch, "CL.THROTTLE new 1 1 1", "RL.BAN gcra 1h"]),
        ("SETRANGE", &[patch, both]),
        ("PEXPIREAT", &[patch, lease]),
        ("PERSIST", &["RL.ASSIGN long-log api 5/hour"]),
        ("UNLINK", &["RL.GCRA gcra 10 7h COST 10 REFUND", "RL.RELEASE lone ann"]),
        ("ZADD", &[lease]),
        ("ZREM", &[lease]),
        ("ZREMRANGEBYRANK", &[lease]),
    ];
    for (builtin, calls) in needs {
        let rename = format!("rename-command {builtin} HIDDEN");
        let mut client = server.restart_with(|_| Server::builder().config(&rename));
        let complaint = format!("rename-command has removed {builtin},");
        assert!(server.log().contains(&complaint), "{}", server.log());
        let stored = snapshot(&mut client);
        calls.iter().for_each(|call| client.check_error(call, &complaint));
        assert_eq!(snapshot(&mut client), stored, "{builtin}");
        assert_eq!(client.run("RL.GCRA gcra 10 7h PEEK").five()[2], 7);
    }
}

#[test]
fn a_lease_call_that_needs_a_renamed_command_to_read_fails() {
    let renames = "rename-command ZCOUNT HIDDEN\nrename-command ZRANGE GONE";
    let (server, mut client) = Server::builder().config(renames).start().connected();
    client.pipeline((0..50).map(|holder| format!("RL.ACQUIRE k 99 1s {holder}")));
    client.run("RL.ACQUIRE k 99 1h lasting");
    client.check_error("RL.ACQUIRE k 2 1s ann", "refused ZRANGE on this key; has it been renamed?");
    server.at(2.0);
    client.check_error("RL.ACQUIRE k 2 1s ann", "refused ZCOUNT on this key");
}
