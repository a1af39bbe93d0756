//! Replays `cases.txt`, which describes its own format, and the cases that need a verbose reply.

use support::{Reply, Server, Session};

#[test]
fn every_case_gets_its_right_answer() {
    let (server, mut client) = Server::start();
    let (mut checked, mut differences) = (0, String::new());
    for block in include_str!("cases.txt").split("\n\n") {
        client.check("FLUSHALL", "OK");
        client.check("CONFIG SET ratelimit.policies ''", "OK");
        for line in block.lines().filter(|line| !line.starts_with('#')) {
            let (call, expected) =
                line.split_once(" => ").map_or((line, None), |(a, b)| (a, Some(b)));
            let [seconds, times, command] = call.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("bad line: {line}");
            };
            server.at(seconds.parse().unwrap());
            let answer = match client.repeat(times[1..].parse().unwrap(), command) {
                Reply::Error(text) => text.split(' ').next().unwrap().to_owned(),
                Reply::Array(mut items) => {
                    items.retain(|item| matches!(item, Reply::Integer(_)));
                    Reply::Array(items).to_string()
                }
                other => other.to_string(),
            };
            let passed =
                answer == "OK" || answer.starts_with("0 ") || answer.parse::<u64>().is_ok();
            if !expected.map_or(passed, |expected| answer == expected) {
                let title = block.lines().next().unwrap();
                differences += &format!("{title}\n{line}\n    but got {answer}\n");
            }
            checked += usize::from(expected.is_some());
        }
    }
    assert!(differences.is_empty(), "\n{differences}");
    assert_eq!(checked, include_str!("cases.txt").matches(" => ").count());
}

#[test]
fn under_a_ban_the_next_rise_is_when_a_unit_can_first_be_taken() {
    let (_server, mut client) = Server::start();
    for (key, cost, next_ms) in [("some", 9, 30_000), ("none", 10, 3_600_000)] {
        client.run(&format!("RL.FIXED {key} 10 1h COST {cost}"));
        client.run(&format!("RL.BAN {key} 30s"));
        let reply = client.run(&format!("RL.FIXED {key} 10 1h VERBOSE"));
        assert_eq!(reply.field("limits").items()[0].field("next_ms").integer(), next_ms);
    }
}

#[test]
fn under_a_closed_limit_upto_is_refused_as_a_cost_of_one() {
    let (_server, mut client) = Server::start();
    client.run("RL.FIXED k 10 1h");
    let take = "RL.TAKE k 'FIXED 0 1h, GCRA 10 1s' VERBOSE";
    assert_eq!(client.run(&format!("{take} COST 5 UPTO")), client.run(take));
}
