//! Holds the manual to the product.
//!
//! Each `console` block is replayed through redis-cli on an empty server. A line `> COMMAND` is
//! followed by its output, a line `# N seconds later` moves the clock, and `  # ...` is a label.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use support::mistakes::CUSTOMERS;
use support::{Reply, Server, Session};

fn page(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// The blocks of `page` that are fenced as `language`.
fn blocks(page: &Path, language: &str) -> Vec<String> {
    let (text, fence) = (fs::read_to_string(page).unwrap(), format!("{language}\n"));
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(&fence))
        .map(String::from)
        .collect()
}

fn redis_cli(server: &Server, format: &str, line: &str) -> String {
    let mut command = Command::new("redis-cli");
    command.arg(format).arg("-s").arg(server.socket()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let cli = command.spawn().expect("redis-cli, which `make test` installs");
    writeln!(cli.stdin.as_ref().unwrap(), "{line}").unwrap();
    String::from_utf8(cli.wait_with_output().unwrap().stdout).unwrap()
}

/// Returns the number of commands replayed.
fn replay(page: &Path, format: &str) -> usize {
    let mut replayed = 0;
    for block in blocks(page, "console") {
        let (server, mut seconds) = (Server::builder().start(), 0.0);
        let (mut written, mut printed) = (String::new(), String::new());
        for line in block.lines() {
            if let Some(command) = line.strip_prefix("> ") {
                printed += &redis_cli(&server, format, command);
                replayed += 1;
            } else if let Some(later) = line.strip_prefix("# ") {
                seconds += later.split(' ').next().unwrap().parse::<f64>().unwrap();
                server.at(seconds);
            } else {
                written += &format!("{}\n", line.split("  #").next().unwrap().trim_end());
            }
        }
        assert_eq!(without_cursors(&printed), without_cursors(&written), "{page:?}:\n{block}");
    }
    replayed
}

/// Drops the random half of each `RL.EVENTS` cursor.
fn without_cursors(text: &str) -> String {
    let is_run = |run: &str| run.len() > 6 && run.bytes().all(|byte| byte.is_ascii_digit());
    let parts = text.split('"').map(|part| {
        part.split_once('-').filter(|(run, _)| is_run(run)).map_or(part, |cursor| cursor.1)
    });
    parts.collect::<Vec<_>>().join("\"")
}

#[test]
fn the_readmes_exchange_is_real() {
    assert!(replay(&page("README.md"), "--no-raw") > 0);
}

#[test]
fn every_exchange_in_the_docs_is_real() {
    let docs = fs::read_dir(page("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    assert!(pages.map(|page| replay(&page, "--json")).sum::<usize>() > 30);
}

/// An argument of `COMMAND DOCS` in the manual's notation.
fn syntax(argument: &Reply) -> String {
    let field = |name: &str| {
        argument.items().chunks(2).find(|pair| pair[0].to_string() == name).map(|pair| &pair[1])
    };
    let parts = |separator| {
        field("arguments").unwrap().items().iter().map(syntax).collect::<Vec<_>>().join(separator)
    };
    let body = match argument.field("type").to_string().as_str() {
        "pure-token" => None,
        "oneof" => Some(parts(" | ")),
        "block" => Some(parts(" ")),
        _ => Some(argument.field("name").to_string()),
    };
    let again = body.clone().unwrap_or_default();
    let text =
        field("token").map(Reply::to_string).into_iter().chain(body).collect::<Vec<_>>().join(" ");
    match field("flags").map(Reply::to_string).as_deref() {
        Some("optional") => format!("[{text}]"),
        Some("multiple") => format!("{text} [{text} ...]"),
        Some("optional multiple") => format!("[{text} [{again} ...]]"),
        _ => text,
    }
}

#[test]
fn the_reference_agrees_with_command_docs() {
    let syntax_blocks = blocks(&page("docs/commands.md"), "text").concat();
    let (terms, commands): (Vec<_>, Vec<_>) =
        syntax_blocks.lines().partition(|line| line.contains(": "));
    let terms: BTreeMap<_, _> = terms.iter().filter_map(|line| line.split_once(": ")).collect();
    let expand = |line: &str| {
        line.replace("[limit options]", terms["limit options"])
            .replace("[call options]", terms["call options"])
            .replace("[mode]", &format!("[{}]", terms["mode"]))
    };
    let mut written: Vec<_> = commands.into_iter().map(expand).collect();

    let (_server, mut client) = Server::start();
    let names = client.run("COMMAND LIST FILTERBY MODULE ratelimit");
    let mut served: Vec<_> = (names.items().iter().map(Reply::to_string))
        .filter(|name| !name.contains('|'))
        .map(|name| {
            let prefix = format!("{name}|");
            let all = names.items().iter().map(Reply::to_string);
            let mut subcommands: Vec<_> =
                all.filter_map(|other| other.strip_prefix(&prefix).map(String::from)).collect();
            if !subcommands.is_empty() {
                subcommands.sort();
                return format!("{name} {}", subcommands.join(" | ")).to_uppercase();
            }
            let docs = client.run(&format!("COMMAND DOCS {name}"));
            let arguments = docs.items()[1].field("arguments").items().iter().map(syntax);
            assert!(docs.items()[1].field("summary").to_string().ends_with('.'));
            [name.to_uppercase()].into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
        })
        .collect();
    written.sort();
    served.sort();
    assert_eq!(served, written);
}

#[test]
fn commands_declare_their_flags_and_keys() {
    let (_server, mut client) = Server::start();
    for (names, flags, keys) in [
        (
            "rl.take rl.ban rl.gcra rl.fixed rl.sliding rl.token rl.leaky rl.acquire cl.throttle",
            "write denyoom module fast",
            "1 1 1",
        ),
        ("rl.check", "write denyoom module fast", "1 -3 3"),
        ("rl.assign rl.grant", "write denyoom module fast", "1 1 1"),
        ("rl.check_ro", "readonly module fast", "1 -3 3"),
        ("rl.mtake", "write denyoom module fast", "2 -1 1"),
        ("rl.release rl.unban rl.unassign rl.revoke rl.reset", "write module fast", "1 1 1"),
        ("rl.inspect", "readonly module fast", "1 1 1"),
        ("rl.policy|list", "readonly module loading stale", "0 0 0"),
        ("rl.policy|load", "module admin noscript loading stale", "0 0 0"),
        ("rl.usage rl.policy|help", "module loading stale", "0 0 0"),
        ("rl.top rl.events", "module admin loading stale", "0 0 0"),
    ] {
        for name in names.split(' ') {
            let info = client.run(&format!("COMMAND INFO {name}")).items()[0].items().to_vec();
            assert_eq!(
                (info[2].to_string(), Reply::Array(info[3..6].into()).to_string()),
                (flags.into(), keys.into()),
                "{name}"
            );
        }
    }
    for mode in ["", "PEEK", "REFUND 1s"] {
        client.check(&format!("COMMAND GETKEYS RL.CHECK a free 1 b pro 2 {mode}"), "a b");
    }
    for call in ["RL.GCRA k 1 1"].iter().chain(CUSTOMERS) {
        client.check(&format!("COMMAND GETKEYSANDFLAGS {call}"), "[k [RW access update]]");
    }
    client.check("COMMAND GETKEYSANDFLAGS RL.CHECK_RO k free 1", "[k [RO access]]");
}
