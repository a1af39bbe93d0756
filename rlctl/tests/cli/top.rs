use std::fs;
use std::process::Command;

use support::{Server, Session, wait_until};

use crate::program::{NASTY, NASTY_SHOWN, address, rlctl, url};
use crate::terminal::Terminal;

const RED: &str = "\x1b[31m";

fn top(server: &Server, settings: &[&str]) -> Terminal {
    let terminal = Terminal::open(settings, &url(server), &["--timeout=100", "top"]);
    terminal.shows("q quit");
    terminal
}

/// tmux spells a colour as the program did.
fn has_red(styled: &str) -> bool {
    styled.contains(RED) || styled.contains("\x1b[38;5;1m")
}

#[test]
fn it_shows_calls_as_they_come_and_opens_a_key() {
    let (server, mut client) = Server::start();
    client.run("CONFIG SET ratelimit.policies 'free: 4/hour; pro: FIXED 10 1d WARN 50%'");
    let terminal = top(&server, &[]);
    terminal.shows("all calls 0 0 0.0%");

    client.repeat(7, "RL.TAKE ann free");
    client.repeat(6, "RL.TAKE acme pro");
    for _ in 0..2 {
        client.call(&[b"RL.TAKE", NASTY, b"1/hour BAN 1h"]);
    }
    server.at(1.0);
    for part in [
        "allowed 11 █",
        "refused 4 █",
        "all calls 11 4 26.7%\nfree 4 3 42.9% SLIDING 4 1h\npro 6 0 0.0% FIXED 10 1d WARN 50%",
        &format!("ann 3 >acme 6\n{NASTY_SHOWN} 1 ann 4"),
        &format!("08:00:00Z banned {NASTY_SHOWN} for 1h"),
        "08:00:00Z warned acme at 50% of pro",
    ] {
        terminal.shows(part);
    }

    terminal.tmux(&["send-keys", "Left", "Down", "Enter"]);
    terminal.shows(&format!("{NASTY_SHOWN} is banned for 59m 59s"));
    client.call(&[b"RL.UNBAN", NASTY]);
    terminal.shows("unbanned by user default");
    terminal.tmux(&["send-keys", "Escape"]);
    terminal.shows(&format!(">{NASTY_SHOWN} 1"));

    client.repeat(8, "RL.TAKE tenant:0123456789:user:0123456789:upload 0/hour");
    terminal.shows("tenant:01234567…3456789:upload 8");
    client.repeat(9, "RL.TAKE bob 0/hour");
    assert!(terminal.shows("bob 9").contains(&format!(">{NASTY_SHOWN} 1")));
    for (width, height) in [("1", "1"), ("20", "5"), ("200", "60")] {
        terminal.tmux(&["resize-window", "-x", width, "-y", height]);
        terminal.shows(if width == "200" { "last 184 seconds" } else { "" });
    }
}

#[test]
fn the_line_for_the_nodes_turns_red() {
    let primary = Server::builder().real_clock().tcp().start();
    let mut replica = Server::builder().real_clock().tcp().replica_of(&primary).start();
    replica.connect().catch_up_with(&mut primary.connect());
    let terminal = top(&primary, &[]);
    let is_red = |words: &str| {
        terminal.shows(words);
        has_red(terminal.styled().lines().next().unwrap())
    };
    let name = address(&replica);

    assert!(!is_red("2 nodes, all up"));
    replica.connect().run("CONFIG SET ratelimit.policies 'free: 1/s'");
    assert!(is_red(&format!("other policies: {name}")));
    replica.kill();
    assert!(is_red(&format!("down: {name}")));
    replica.restart();
    assert!(!is_red("2 nodes, all up"));
    replica.restart_with(|builder| builder.without_module());
    assert!(is_red(&format!("no module: {name}")));
}

#[test]
fn no_color_leaves_only_bold_dim_and_reverse() {
    let (server, mut client) = Server::start();
    client.run("RL.BAN ann 1h");
    assert!(has_red(&top(&server, &[]).styled()));
    let styled = top(&server, &["NO_COLOR=1"]).styled();
    let codes =
        styled.split("\x1b[").skip(1).flat_map(|rest| rest.split('m').next().unwrap().split(';'));
    for code in codes {
        assert!(["0", "1", "2", "7", "39", "49"].contains(&code), "{styled:?}");
    }
}

#[test]
fn any_exit_restores_the_terminal() {
    let (server, _) = Server::start();
    for (exit, status) in [("q", 0), ("C-c", 0), ("-TERM", 143), ("-HUP", 129), ("-INT", 130)] {
        let terminal = top(&server, &[]);
        let state = || terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]);
        wait_until("it has the screen", || state() == "1 0\n");
        if exit.starts_with('-') {
            let kill = format!("kill {exit} {}", terminal.pid());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        } else {
            terminal.tmux(&["send-keys", exit]);
        }
        terminal.shows(&format!("exit {status}, modes restored"));
        assert_eq!(state(), "0 1\n");
    }
}

#[test]
fn it_ends_when_its_terminal_goes() {
    let (server, _) = Server::start();
    let status = format!("/proc/{}/status", top(&server, &[]).pid());
    wait_until("it has ended", || {
        !fs::read_to_string(&status).is_ok_and(|text| !text.contains("zombie"))
    });
}

#[test]
fn it_needs_a_terminal_and_its_permissions() {
    let (server, mut client) = Server::start();
    rlctl(&server, "top").complains(1, "top needs a terminal");
    rlctl(&server, "top --json").complains(1, "top has no --json");
    client.check("ACL SETUSER default -rl.top", "OK");
    let terminal = Terminal::open(&[], &url(&server), &["--timeout=100", "top"]);
    let screen = terminal.shows("exit 1, modes restored");
    assert!(screen.contains("denies rl.top"), "{screen}");
}
