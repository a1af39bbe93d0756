//! `RL.EVENTS`.

use std::collections::BTreeSet;

use support::{Connection, Random, Reply, Server, Session};

/// The next cursor, and the events.
fn read(client: &mut Connection, arguments: &str) -> (String, Vec<Reply>) {
    let reply = client.run(&format!("RL.EVENTS {arguments}"));
    (reply.items()[0].to_string(), reply.items()[1].items().to_vec())
}

fn refuse(client: &mut Connection, keys: impl IntoIterator<Item = impl ToString>) {
    client.pipeline(keys.into_iter().map(|key| format!("RL.GCRA '{}' 0 1m", key.to_string())));
}

/// Has a rule ban each key for an hour.
fn ban(client: &mut Connection, keys: impl IntoIterator<Item = impl ToString>) {
    let calls = keys.into_iter().map(|key| format!("RL.GCRA '{}' 1 1m BAN 1h", key.to_string()));
    client.pipeline(calls.flat_map(|call| [call.clone(), call]));
}

/// The keys of the events that a read returns.
fn keys(client: &mut Connection, arguments: &str) -> Vec<String> {
    read(client, arguments).1.iter().map(|event| event.field("key").to_string()).collect()
}

#[test]
fn each_kind_of_event_is_reported_with_its_key_as_data() {
    let (server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'login: FIXED 1 1m BAN 1h'", "OK");
    server.at(1.5);
    client.repeat(4, "RL.CHECK ann login 1");
    client.repeat(2, "RL.GCRA bob 0 1m SHADOW");
    refuse(&mut client, ["bob", "%s\r\n\0"]);
    let events: Vec<_> = read(&mut client, "0").1.iter().map(Reply::to_string).collect();
    assert_eq!(
        events,
        [
            "time_ms 1800000000000 type policies key nil policy nil",
            "time_ms 1800000001500 type banned key ann policy login",
            "time_ms 1800000001500 type shadowed key bob policy nil",
            "time_ms 1800000001500 type limited key bob policy nil",
            "time_ms 1800000001500 type limited key %s\r\n\0 policy nil",
        ]
    );
    assert!(
        !client.run("INFO ratelimit").to_string().contains("bob") && !server.log().contains("bob")
    );
}

#[test]
fn a_key_that_stays_limited_gives_an_event_a_minute_even_in_a_crowd() {
    let (server, mut client) = Server::start();
    for second in 0..180 {
        server.at(second.into());
        refuse(&mut client, (0..50).map(|key| format!("{second}.{key}")).chain(["stuck".into()]));
    }
    let times: Vec<_> = read(&mut client, "0 MATCH stuck")
        .1
        .iter()
        .map(|event| event.field("time_ms").integer())
        .collect();
    assert_eq!(times, [1_800_000_000_000, 1_800_000_060_000, 1_800_000_120_000]);
}

#[test]
fn a_consumer_gets_each_event_once_and_in_order() {
    let (_server, mut client) = Server::start();
    refuse(&mut client, ["before"]);
    let (mut cursor, mut seen) = read(&mut client, "$");
    let (mut random, mut made) = (Random(1), 0);
    while made < 25_000 {
        let more = random.below(900);
        refuse(&mut client, made..made + more);
        made += more;
        let (next, events) =
            read(&mut client, &format!("{cursor} COUNT {}", 1 + random.below(1_000)));
        cursor = next;
        seen.extend(events);
    }
    seen.extend(read(&mut client, &format!("{cursor} COUNT 10000")).1);
    assert!(
        seen.iter()
            .map(|event| event.field("key").to_string())
            .eq((0..made).map(|key| key.to_string()))
    );
}

#[test]
fn a_cursor_that_has_lost_events_says_so() {
    let (mut server, mut client) = Server::start();
    let (cursor, _) = read(&mut client, "$");
    refuse(&mut client, 0..10_000);
    assert_eq!(read(&mut client, &cursor).1.len(), 100);
    refuse(&mut client, ["one too many"]);
    client.check_error(&format!("RL.EVENTS {cursor}"), "events were lost");
    assert_eq!(read(&mut client, "0 COUNT 1").1[0].field("key").to_string(), "1");
    server.restart().check_error(&format!("RL.EVENTS {cursor}"), "events were lost");
}

#[test]
fn a_filtered_read_moves_past_the_events_that_do_not_match() {
    let (_server, mut client) = Server::start();
    refuse(&mut client, ["a1", "b1", "a2", "b2"]);
    let (cursor, _) = read(&mut client, "0 MATCH a* COUNT 1");
    let (cursor, events) = read(&mut client, &format!("{cursor} MATCH a*"));
    assert_eq!((events.len(), cursor), (1, read(&mut client, "$").0));
}

#[test]
fn type_picks_events_and_combines_with_match() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET ratelimit.policies 'free: GCRA 1 1m'", "OK");
    refuse(&mut client, ["a1"]);
    ban(&mut client, ["a2", "b1"]);
    client.run("RL.GCRA b2 0 1m SHADOW");
    for (options, expected) in [
        ("TYPE limited", "a1"),
        ("TYPE banned", "a2 b1"),
        ("TYPE unbanned,warned,assigned,unassigned,granted,revoked,reset", ""),
        ("TYPE policies,shadowed", "nil b2"),
        ("type 'Banned, LIMITED,banned'", "a1 a2 b1"),
        ("MATCH b* TYPE banned", "b1"),
        ("TYPE banned COUNT 1", "a2"),
    ] {
        assert_eq!(keys(&mut client, &format!("0 {options}")).join(" "), expected, "{options}");
    }
}

#[test]
fn verbose_adds_a_bans_end_and_an_id_to_resume_from() {
    let (_server, mut client) = Server::start();
    ban(&mut client, ["ann"]);
    refuse(&mut client, ["bob"]);
    let (cursor, events) = read(&mut client, "0 VERBOSE");
    let id = events[0].field("id");
    assert_eq!(
        events.iter().map(Reply::to_string).collect::<Vec<_>>(),
        [
            format!(
                "type banned key ann policy nil until_ms 1800003600000 user nil id {id} \
                 rule GCRA 1 1m BAN 1h cost 1 wait_ms 3600000"
            ),
            format!(
                "type limited key bob policy nil until_ms nil user nil id {cursor} \
                 rule GCRA 0 1m cost 1 wait_ms -1"
            ),
        ]
        .map(|fields| format!("time_ms 1800000000000 {fields} percent nil grant nil unit nil"))
    );
    assert_eq!(keys(&mut client, &id.to_string()), ["bob"]);
}

#[test]
fn a_flood_of_refusals_pushes_out_no_ban_or_policy_change() {
    let (_server, mut client) = Server::start();
    let (start, _) = read(&mut client, "$");
    ban(&mut client, ["early"]);
    client.check("CONFIG SET ratelimit.policies 'free: GCRA 1 1m'", "OK");
    refuse(&mut client, 0..25_000);
    ban(&mut client, ["late"]);

    let audit = "TYPE banned,unbanned,policies";
    assert_eq!(keys(&mut client, &format!("0 {audit}")), ["early", "nil", "late"]);
    let (second, _) = read(&mut client, &format!("{start} {audit} COUNT 1"));
    assert_eq!(keys(&mut client, &format!("{second} {audit}")), ["nil", "late"]);
    for wider in ["", "TYPE banned,limited"] {
        client.check_error(&format!("RL.EVENTS {start} {wider}"), "events were lost");
    }
    let (next, _) = read(&mut client, "0 COUNT 1");
    assert_eq!(keys(&mut client, &format!("{next} COUNT 3")), ["nil", "15000", "15001"]);
    assert_eq!(keys(&mut client, "0 TYPE banned,limited COUNT 2"), ["early", "15000"]);
}

#[test]
fn a_reader_of_bans_is_told_when_newer_bans_have_replaced_one() {
    let (_server, mut client) = Server::start();
    let (start, _) = read(&mut client, "$");
    refuse(&mut client, ["refused"]);
    ban(&mut client, 0..10_000);
    let (after_first, _) = read(&mut client, &format!("{start} TYPE banned COUNT 1"));
    ban(&mut client, ["one too many"]);
    client.check_error(&format!("RL.EVENTS {start} TYPE banned"), "events were lost");
    assert_eq!(keys(&mut client, &format!("{after_first} TYPE banned COUNT 1")), ["1"]);
}

#[test]
fn match_agrees_with_the_servers_own_keys_command() {
    const PARTS: [&str; 14] =
        ["a", "b", "-", "]", "*", "*", "?", "[ab]", "[^a]", "[b-a]", r"[\]c]", r"\*", "[]", "[^]"];
    let (_server, mut client) = Server::start();
    let mut random = Random(2);
    let mut text =
        |parts: &[&str]| (0..=random.below(5)).map(|_| *random.pick(parts)).collect::<String>();
    let keys: BTreeSet<_> = (0..300).map(|_| text(&["a", "a", "b", "c", "-", "]", "*"])).collect();
    client.pipeline(keys.iter().map(|key| format!("SET {key} 1")));
    refuse(&mut client, &keys);

    let mut matched = 0;
    for pattern in (0..1_000).map(|_| text(&PARTS)) {
        let expected: BTreeSet<_> =
            client.run(&format!("KEYS {pattern}")).items().iter().map(Reply::to_string).collect();
        let (_, events) = read(&mut client, &format!("0 COUNT 1000 MATCH {pattern}"));
        assert_eq!(
            events.iter().map(|event| event.field("key").to_string()).collect::<BTreeSet<_>>(),
            expected,
            "{pattern}"
        );
        matched += expected.len();
    }
    assert!(matched > 1_000);
}

#[test]
fn a_pattern_that_would_backtrack_for_ever_is_answered() {
    let (_server, mut client) = Server::start();
    refuse(&mut client, (0..10_000).map(|key| format!("{key:a>128}")));
    let (_, events) = read(&mut client, &format!("0 MATCH {}*9999", "*a".repeat(60)));
    assert_eq!(events.len(), 1);
}

#[test]
fn bad_cursors_types_and_patterns_are_clear_errors() {
    let (_server, mut client) = Server::start();
    let (cursor, _) = read(&mut client, "$");
    for (arguments, error) in [
        ("17", "invalid cursor '17': expected 0, $ or a cursor"),
        ("1-2-3", "invalid cursor"),
        ("1.65536-3", "invalid cursor"),
        ("''", "invalid cursor"),
        (&format!("{cursor}9"), "past the latest event"),
        ("0 MATCH [ab", "a ] to close each ["),
        (&format!("0 MATCH {}", "?".repeat(128)), "at most 127 bytes"),
        (&format!("0 MATCH {}", "*".repeat(1_025)), "at most 1024 bytes"),
        ("0 MATCH", "missing MATCH pattern"),
        ("0 COUNT 0", "invalid COUNT '0'"),
        ("0 COUNT 1 COUNT 2", "repeats"),
        ("0 TYPE", "missing TYPE: expected limited, shadowed, banned, unbanned, policies, warned"),
        ("0 TYPE banned,ban", "invalid TYPE 'ban': expected limited,"),
        ("0 TYPE banned,", "invalid TYPE ''"),
        (&format!("0 TYPE {}banned", "banned,".repeat(20)), "invalid TYPE"),
        ("0 TYPE banned TYPE limited", "repeats"),
        ("0 VERBOSE VERBOSE", "repeats"),
        ("0 TYPE banned unbanned", "invalid option 'unbanned'"),
    ] {
        client.check_error(&format!("RL.EVENTS {arguments}"), error);
    }
}
