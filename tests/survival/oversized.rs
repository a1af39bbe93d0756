//! Input past each stated limit is refused where it lies. The process's peak memory shows that.

use std::fs;

use support::mistakes::check_is_civil;
use support::{Connection, Reply, Server, Session, split};

const HUGE: usize = 100 << 20;

/// The most memory that the server has had at once. Unlike `used_memory_peak`, which is sampled
/// between commands, this sees a copy that is made and freed inside one.
fn peak_bytes(server: &Server) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1_024
}

/// Sends `line` with `huge` in place of the word `HUGE`.
fn call_with(client: &mut Connection, line: &str, huge: &[u8]) -> Reply {
    let mut send = |bytes: &[u8]| client.0.send_packed_command(bytes).unwrap();
    let words = split(line);
    send(format!("*{}\r\n", words.len()).as_bytes());
    for word in words.into_iter().map(|word| if word == b"HUGE" { huge } else { word }) {
        [format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].into_iter().for_each(&mut send);
    }
    client.receive()
}

#[test]
fn a_huge_argument_is_refused_without_a_copy() {
    let huge = vec![b'1'; HUGE];
    for line in [
        "RL.GCRA k HUGE 1s",
        "RL.FIXED k 1 HUGE",
        "RL.FIXED k 1 1d TZ HUGE",
        "RL.SLIDING k 1 1s HUGE",
        "RL.TOKEN k 1 1 1s REFUND HUGE",
        "RL.CHECK k HUGE 1",
        "RL.CHECK k 'GCRA 1 1s' 1 HUGE",
        "RL.TAKE k HUGE",
        "RL.TAKE k 1/s COST HUGE",
        "RL.TAKE k 1/s ID HUGE",
        "RL.TAKE k 1/month ANCHOR HUGE",
        "RL.MTAKE HUGE k",
        "RL.BAN k HUGE",
        "RL.FIXED k 1 1d WARN HUGE",
        "RL.ASSIGN k HUGE 1/s",
        "RL.ASSIGN k api HUGE",
        "RL.UNASSIGN k HUGE",
        "RL.GRANT k HUGE 1",
        "RL.GRANT k g HUGE",
        "RL.REVOKE k HUGE",
        "RL.EVENTS 0 TYPE HUGE",
        "RL.ACQUIRE k 1 1s HUGE",
        "CL.THROTTLE k 1 1 1 HUGE",
        "RL.USAGE -1m now 1s POLICY HUGE",
        "RL.EVENTS HUGE",
        "RL.EVENTS 0 MATCH HUGE",
    ] {
        let (server, mut client) = Server::start();
        let before = peak_bytes(&server);
        let reply = call_with(&mut client, line, &huge);
        assert!(reply.error().starts_with("ERR"), "{line}");
        check_is_civil(&reply);
        // The server itself reads the argument once.
        let copies = (peak_bytes(&server) - before + HUGE / 2) / HUGE;
        assert_eq!(copies, 1, "{line}");
        client.check("DBSIZE", "0");
    }
}

#[test]
fn a_huge_string_at_the_key_is_refused_without_a_copy() {
    let (server, mut client) = Server::start();
    client.check("RL.SLIDING log 5 1h", "0 5 4 0 3600000");
    for key in ["log", "foreign"] {
        client.check(&format!("SETRANGE {key} {} x", HUGE - 1), &HUGE.to_string());
    }
    let before = peak_bytes(&server);
    for call in [
        "RL.GCRA KEY 5 1h",
        "RL.SLIDING KEY 5 1h FORCE",
        "RL.CHECK_RO KEY 'SLIDING 5 1h' 1",
        "RL.ACQUIRE KEY 5 1h ann",
        "CL.THROTTLE KEY 5 5 5",
        "RL.TAKE KEY 5/hour ID a",
        "RL.BAN KEY 1h",
        "RL.GRANT KEY g 5",
        "RL.INSPECT KEY VERBOSE",
    ] {
        for key in ["log", "foreign"] {
            client.check_error(&call.replace("KEY", key), "WRONGTYPE");
        }
    }
    assert!(peak_bytes(&server) < before + HUGE / 10);

    // The gauge does see a copy.
    client.check("COPY foreign copy", "1");
    assert!(peak_bytes(&server) > before + HUGE / 2);
}

#[test]
fn a_hundred_thousand_limits_are_refused_before_any_key_is_read() {
    let (_server, mut client) = Server::start();
    let limits = |count| (0..count).map(|n| format!(" k{n} 'GCRA 1 1s' 1")).collect::<String>();
    for command in ["RL.CHECK", "RL.CHECK_RO"] {
        client.check_error(&format!("{command}{}", limits(100_000)), "at most 64");
    }
    client.check_error(&format!("RL.CHECK{}", limits(65)), "at most 64");
    client.check_error(&format!("RL.MTAKE 1/s{}", " k".repeat(1_001)), "1 to 1000 keys");
    client.check_error(&format!("RL.GCRA k 1 1s{}", " SHADOW".repeat(100_000)), "repeats");
    client.check("DBSIZE", "0");
    assert_eq!(client.figure("stats", "keyspace_misses"), 0);

    client.run(&format!("RL.CHECK_RO{}", limits(64)));
    assert_eq!(client.figure("stats", "keyspace_misses"), 64);
}

#[test]
fn long_keys_that_differ_only_at_the_end_are_told_apart() {
    let (_server, mut client) = Server::start();
    let call = |last: usize| {
        let keys =
            (0..63).chain([last]).map(|key| format!(" {}{key:02} 1/s 1", "k".repeat(250_000)));
        format!("RL.CHECK{}", keys.collect::<String>())
    };
    client.check_error(&call(7), "limit 64: key 'kkk");
    assert_eq!(client.run(&call(63)).five()[0], 0);
    client.check("DBSIZE", "64");
}

#[test]
fn huge_policies_are_refused_and_the_old_ones_stay() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'free: GCRA 10 1s'", "OK");
    let reply = call_with(&mut client, "CONFIG SET ratelimit.policies HUGE", &vec![b';'; HUGE]);
    assert!(reply.error().contains("policies must fit in 1048576 bytes"), "{reply}");
    assert_eq!(client.run("RL.CHECK k free 1").five()[2], 9);
}

#[test]
fn the_reports_do_not_keep_a_huge_key() {
    let (server, mut client) = Server::start();
    let before = peak_bytes(&server);
    let reply = call_with(&mut client, "RL.GCRA HUGE 1 1s COST 2", &vec![b'k'; HUGE]);
    assert_eq!(reply.five(), [1, 1, 1, -1, 0]);
    assert!(peak_bytes(&server) < before + HUGE + HUGE / 2);
    for report in ["RL.TOP", "RL.EVENTS 0"] {
        let text = client.run(report).to_string();
        assert!(text.contains("kkk") && text.len() < 300, "{report}");
    }
}
