use std::io::{BufRead, BufReader};
use std::process::Stdio;

use support::{Connection, Server, Session};

use crate::program::{NASTY, NASTY_SHOWN, Run, command, rlctl, url};
use crate::terminal::Terminal;

fn crowd(size: usize) -> (Server, Connection) {
    let (server, mut client) = Server::start();
    client.pipeline((0..size).map(|n| format!("RL.FIXED user:{n:04} 10 1h")));
    (server, client)
}

#[test]
fn each_option_narrows_the_list() {
    let (server, mut client) = Server::start();
    client.pipeline([
        "RL.TAKE org:full 'GCRA 900 1s, FIXED 100 1h' COST 80",
        "RL.TAKE org:nearly 'FIXED 1000 1h' COST 799",
        "RL.TAKE user:booked 'FIXED 10 1h' COST 5",
        "RL.TAKE user:booked 'FIXED 10 1h' COST 6 RESERVE 2h",
        "RL.TAKE user:shadow '1/hour SHADOW'",
        "RL.TAKE user:banned 1/hour",
        "RL.BAN user:banned 1m",
        "RL.ASSIGN org:vip api 9/second FOR 1d",
        "RL.GRANT org:vip order-1 tokens=5000",
    ]);
    let keys = |options| rlctl(&server, &format!("list --json {options}")).keys();
    assert_eq!(keys("").len(), 6);
    assert_eq!(keys("--banned"), ["user:banned"]);
    assert_eq!(keys("--assigned"), ["org:vip"]);
    assert_eq!(keys("--used 80%"), ["org:full", "user:banned", "user:booked"]);
    assert_eq!(keys("--used 79 --match org:*"), ["org:full", "org:nearly"]);
    assert_eq!(keys("--banned --assigned"), [""; 0]);
    assert_eq!(keys("--match nobody"), [""; 0]);

    let row = |options| rlctl(&server, options).text().lines().nth(1).unwrap().to_owned();
    assert_eq!(
        row("list --banned"),
        "user:banned               100%  banned for 1m; 1 of 1 in SLIDING 1h"
    );
    assert_eq!(
        row("list --assigned"),
        "org:vip                     0%  credit 5,000 tokens; api is SLIDING 9 1s for 1d"
    );
    assert_eq!(rlctl(&server, "list --used 999").text(), "Found no such account in 6 keys.\n");
    assert_eq!(rlctl(&server, "list --used 0.8").status, 2);
}

#[test]
fn credit_counts_as_room_and_only_this_windows_spending_as_use() {
    let (server, mut client) = Server::start();
    client.pipeline([
        "RL.GRANT prepaid o 1000",
        "RL.TAKE prepaid 'GCRA 9000 1d, FIXED 0 1mo CREDIT' COST 995",
        "RL.GRANT rich o 100000",
        "RL.TAKE rich 'FIXED 10 1mo CREDIT' COST 10",
        "RL.GRANT other-unit o tokens=100000",
        "RL.TAKE other-unit 'FIXED 10 1mo' COST 10",
        "RL.GRANT rate o 100000",
        "RL.TAKE rate 'FIXED 10 1h, FIXED 500 1mo CREDIT' COST 10",
        "RL.GRANT low o 900",
        "RL.TAKE low 'FIXED 100 1d CREDIT' COST 900",
        "RL.GRANT spent o 900",
        "RL.TAKE spent 'FIXED 100 1d CREDIT' COST 1000",
    ]);
    let percent =
        |key| rlctl(&server, &format!("list --json --match {key}")).json()[0]["percent"].as_u64();
    let nearly_out = || rlctl(&server, "list --json --used 80%").keys();
    assert_eq!(nearly_out(), ["low", "other-unit", "prepaid", "rate", "spent"]);
    assert_eq!(["prepaid", "rich", "low", "spent"].map(percent), [99, 0, 90, 100].map(Some));

    server.at(86_401.0);
    assert_eq!(percent("spent"), None);
    client.pipeline(
        ["low", "spent"].map(|key| format!("RL.TAKE {key} 'FIXED 100 1d CREDIT' COST 10")),
    );
    assert_eq!(["low", "spent"].map(percent), [5, 10].map(Some));
    assert_eq!(nearly_out(), ["other-unit", "prepaid"]);
}

#[test]
fn it_passes_over_other_keys_and_leaves_them_as_they_were() {
    let (server, mut client) = crowd(1);
    client.pipeline([
        "SET visits 12345",
        "SET name ann EX 100",
        "HSET cart a 1",
        "ZADD scores 1 a",
        "CL.THROTTLE cell 1 1 60",
        "RL.ACQUIRE exports 1 1m job",
    ]);
    let mut state = || {
        let questions = ["OBJECT ENCODING", "DUMP", "PTTL"];
        let keys = ["visits", "name", "cart", "scores"];
        client.pipeline(keys.iter().flat_map(|key| questions.map(|each| format!("{each} {key}"))))
    };
    let before = state();
    assert_eq!(rlctl(&server, "list --json").keys(), ["user:0000"]);
    assert_eq!(state(), before);
    assert_eq!(client.info("ratelimit")["ratelimit_errors"], "0");
}

#[test]
fn it_reads_every_page() {
    let (server, _) = crowd(3_000);
    let all: Vec<_> = (0..3_000).map(|n| format!("user:{n:04}")).collect();
    assert_eq!(rlctl(&server, "list --json").keys(), all);
}

#[test]
fn a_key_is_shown_as_text() {
    let (server, mut client) = Server::start();
    client.call(&[b"RL.BAN", NASTY, b"1h"]);
    client.run("RL.BAN \u{1b}\u{9b}\né 1h");
    assert!(rlctl(&server, "list").text().contains(NASTY_SHOWN));
    assert_eq!(rlctl(&server, "list --json").keys(), ["\u{1b}\u{9b}\né", NASTY_SHOWN]);
}

#[test]
fn keys_that_cannot_be_read_are_reported() {
    let (server, mut client) = crowd(3);
    client.run("ACL SETUSER ann on >pw +@all ~user:0000");
    let mut list = command(&format!("{}?user=ann&pass=pw", url(&server)), "list --json");
    let run = Run::of(&mut list).complains(1, "could not read 2 keys");
    assert!(run.stdout.starts_with(r#"{"key":"user:0000""#), "{run:?}");

    let account = client.run("GET user:0001");
    client.call(&[b"SET", b"user:0001", &account.bytes()[..4]]);
    rlctl(&server, "list").complains(1, "could not read 1 key, such as user:0001");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (server, mut client) = crowd(3_000);
    client.run("RL.BAN user:0000 1h");
    for line in ["list --json", "events --follow"] {
        let mut command = command(&url(&server), line);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let output = process.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{line}");
    }
}

#[test]
fn a_terminal_gets_colour_and_progress_that_is_wiped_at_the_end() {
    let (server, mut client) = crowd(3_000);
    client.run("RL.BAN user:0000 1h");
    for (setting, is_red) in [("NO_COLOR=", true), ("NO_COLOR=1", false)] {
        // The pause holds the program until the terminal's bytes are being copied.
        server.signal("STOP");
        let terminal =
            Terminal::open(&[setting], &url(&server), &["--timeout=100", "list", "--banned"]);
        let copy = server.directory().join(setting);
        terminal.tmux(&["pipe-pane", &format!("cat >'{}'", copy.display())]);
        server.signal("CONT");

        let screen = terminal.shows("exit 0");
        assert!(
            screen.starts_with(
                "KEY USED STATE\nuser:0000 10% banned for 1h; 1 of 10 in FIXED 1h\nexit 0"
            ),
            "{screen}"
        );
        assert_eq!(terminal.styled().contains('\x1b'), is_red);
        support::wait_until("progress has been shown", || {
            std::fs::read_to_string(&copy).is_ok_and(|raw| raw.contains("3,000 keys read, 1 found"))
        });
    }
}
