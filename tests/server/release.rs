//! What each release answered and stored, which every later version must still answer and open.
//!
//! `release/0.1/` was recorded from a build of commit 45bd83f, and `release/0.2/` from one of
//! ea19241, both on Redis 7.0.15. Only a corrected wrong result may change a reply in them. To add
//! to them, write the calls and run, for 0.2:
//!
//!     RECORD=0.2 RATELIMIT_MODULE=path/to/that/build.so cargo test --test server release::
//!
//! A blank line starts a new server at 2027-01-15 08:00:00 UTC. A line is a call, then `=>` and its
//! reply, or an error's first word. The call may follow `+1.5`, which first moves the clock on by so
//! many seconds, and then `x20`, which does both twenty times, with 1 to 20 in place of any `%`.
//!
//! A line that starts with `- ` only builds a state for `STORED`, so it is played only to record.
//! These words are not commands:
//!
//! | word | meaning |
//! |---|---|
//! | `HELD seconds call` | the call blocks, and is answered when the clock has moved on so far |
//! | `STORED` | replaces the key `k` with what the release had stored: an expiry, and a `DUMP` in hex |
//! | `STORED file` | the same, with a large `DUMP` in a file beside the transcript |
//! | `AGAIN` | goes back to the time and the key of the last `STORED` |
//! | `GIVEN expiry hex` | replaces `k` with a `DUMP` from an earlier release |
//!
//! A map in a reply may gain fields at its end. A reply that `CHANGELOG.md` has corrected since is
//! written `right | was recorded`, and recording changes only the second part. A single corrected
//! value may instead be `_`, which stands for any value, or `>=5`, which sets a bound. Recording
//! keeps both.

use std::path::{Path, PathBuf};
use std::{env, fs};

use support::mistakes::from_hex;
use support::{Connection, Reply, SECOND, Server, Session, wait_until};

const CORRECTED: &str = " | was ";

#[test]
fn calls_get_the_replies_of_0_1() {
    play("0.1", "calls.txt");
}

#[test]
fn states_of_0_1_keep_their_balances() {
    play("0.1", "states.txt");
}

#[test]
fn calls_get_the_replies_of_0_2() {
    play("0.2", "calls.txt");
}

#[test]
fn states_of_0_2_keep_their_balances() {
    play("0.2", "states.txt");
}

#[test]
fn large_states_of_0_2_keep_their_balances() {
    play("0.2", "large.txt");
}

#[test]
fn a_faster_rate_hands_out_no_turn_of_0_2_again() {
    play("0.2", "turns.txt");
}

fn play(release: &str, name: &str) {
    let recording = match env::var("RECORD") {
        Ok(wanted) if wanted != release => return,
        wanted => wanted.is_ok(),
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/server/release").join(release);
    let text = fs::read_to_string(folder.join(name)).unwrap();
    let (mut player, mut played, mut differences) = (None, String::new(), String::new());
    for (line, number) in text.lines().zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            player.take_if(|_| line.is_empty());
            played += &format!("{line}\n");
            continue;
        }
        let (call, replies) = line.split_once(" =>").unwrap_or((line, ""));
        let right = replies.split(CORRECTED).next().unwrap().trim();
        let recorded = replies.split(CORRECTED).last().unwrap().trim();
        let player = player.get_or_insert_with(|| Player::start(folder.clone(), recording));
        let reply = player.play(call, recorded);
        if !agrees(call, &reply, right) {
            differences += &format!("{release}/{name}:{number}: {line}\n    but got {reply}\n");
        }
        let correction =
            if right == recorded { String::new() } else { [right, CORRECTED].concat() };
        played += format!("{call} => {correction}{}", with_patterns(&reply, recorded)).trim_end();
        played += "\n";
    }
    if recording {
        fs::write(folder.join(name), played).unwrap();
    } else {
        assert!(differences.is_empty(), "\n{differences}");
    }
}

/// `INFO` may gain fields anywhere, and other maps at their end.
fn agrees(call: &str, reply: &str, recorded: &str) -> bool {
    if call.starts_with("INFO") {
        return recorded.split(' ').all(|field| reply.split(' ').any(|other| other == field));
    }
    let has_maps = call.contains("VERBOSE") || call.contains("RL.INSPECT");
    Item::parse(recorded).admits(&Item::parse(reply), has_maps)
}

/// `reply`, with each `_` and `>=` of `recorded` in its place.
fn with_patterns(reply: &str, recorded: &str) -> String {
    let mut old = recorded.split(' ');
    let words = reply
        .split(' ')
        .map(|word| old.next().filter(|old| *old == "_" || old.starts_with(">=")).unwrap_or(word));
    words.collect::<Vec<_>>().join(" ")
}

/// A reply's text, nested as its brackets are.
enum Item {
    Word(String),
    List(Vec<Item>),
}

impl Item {
    fn parse(text: &str) -> Self {
        Self::list(&mut text.replace('[', "[ ").replace(']', " ]").split_whitespace())
    }

    fn list<'a>(words: &mut impl Iterator<Item = &'a str>) -> Self {
        let mut items = Vec::new();
        loop {
            match words.next() {
                None | Some("]") => return Self::List(items),
                Some("[") => items.push(Self::list(words)),
                Some(word) => items.push(Self::Word(word.into())),
            }
        }
    }

    fn admits(&self, got: &Self, has_maps: bool) -> bool {
        match (self, got) {
            (Self::Word(word), Self::Word(got)) => match word.strip_prefix(">=") {
                Some(least) => got.parse().is_ok_and(|got: i64| got >= least.parse().unwrap()),
                None => word == "_" || word == got,
            },
            (Self::List(items), Self::List(got)) => {
                let is_map = has_maps && matches!(items[..], [Self::Word(_), _, ..]);
                (got.len() == items.len() || is_map && got.len() > items.len())
                    && items.iter().zip(got).all(|(item, got)| item.admits(got, has_maps))
            }
            _ => false,
        }
    }
}

struct Player {
    server: Server,
    client: Connection,
    folder: PathBuf,
    recording: bool,
    stored: Stored,
}

/// The key `k` at the last `STORED`.
#[derive(Default)]
struct Stored {
    clock: u64,
    expiry: String,
    dump: Vec<u8>,
}

impl Player {
    fn start(folder: PathBuf, recording: bool) -> Self {
        let (server, client) = Server::start();
        Self { server, client, folder, recording, stored: Stored::default() }
    }

    fn play(&mut self, line: &str, recorded: &str) -> String {
        if let Some(file) = line.strip_prefix("STORED") {
            return self.store(file.trim(), recorded);
        }
        let (builds, line) = line.strip_prefix("- ").map_or((false, line), |line| (true, line));
        let (seconds, line) = number_after("+", line).unwrap_or((0.0, line));
        let (times, call) = number_after("x", line).unwrap_or((1.0, line));
        if builds && !self.recording {
            self.advance(seconds * times);
            return recorded.into();
        }
        let replies = (1..=times as usize).map(|number| {
            self.advance(seconds);
            show(call, self.call(&call.replace('%', &number.to_string())))
        });
        replies.reduce(|_, last| last).unwrap()
    }

    fn call(&mut self, call: &str) -> Reply {
        if call == "AGAIN" {
            self.restore()
        } else if let Some(state) = call.strip_prefix("GIVEN ") {
            self.stored = self.read("", state);
            self.restore()
        } else if let Some((seconds, call)) = number_after("HELD ", call) {
            self.client.send(call);
            let mut observer = self.server.connect();
            wait_until(call, || observer.figure("clients", "blocked_clients") == 1);
            self.advance(seconds);
            self.client.receive()
        } else {
            self.client.run(call)
        }
    }

    fn advance(&self, seconds: f64) {
        let micros = (seconds * SECOND as f64).round() as i64;
        self.server.set_clock(self.server.clock().saturating_add_signed(micros));
    }

    fn store(&mut self, file: &str, recorded: &str) -> String {
        let state = if self.recording { self.write(file) } else { recorded.into() };
        self.stored = self.read(file, &state);
        assert_eq!(self.restore().to_string(), "OK");
        state
    }

    /// The expiry of `k`, and its `DUMP` in hex unless that goes to a file.
    fn write(&mut self, file: &str) -> String {
        let (expiry, dump) = (self.client.run("PEXPIRETIME k"), self.client.run("DUMP k"));
        if file.is_empty() {
            let hex = dump.bytes().iter().map(|byte| format!("{byte:02x}"));
            return format!("{expiry} {}", hex.collect::<String>());
        }
        fs::write(self.folder.join(file), dump.bytes()).unwrap();
        expiry.to_string()
    }

    fn read(&self, file: &str, state: &str) -> Stored {
        let (expiry, dump) = match state.split_once(' ') {
            Some((expiry, hex)) => (expiry, from_hex(hex)),
            None => (state, fs::read(self.folder.join(file)).unwrap()),
        };
        Stored { clock: self.server.clock(), expiry: expiry.into(), dump }
    }

    fn restore(&mut self) -> Reply {
        let Stored { clock, expiry, dump } = &self.stored;
        self.server.set_clock(*clock);
        self.client.call(&[b"RESTORE", b"k", expiry.as_bytes(), dump, b"REPLACE", b"ABSTTL"])
    }
}

/// The number between `prefix` and the next space, and the rest of the line.
fn number_after<'a>(prefix: &str, line: &'a str) -> Option<(f64, &'a str)> {
    let (number, rest) = line.strip_prefix(prefix)?.split_once(' ')?;
    Some((number.parse().ok()?, rest))
}

/// The part of a reply that is promised.
fn show(call: &str, reply: Reply) -> String {
    match reply {
        Reply::Error(text) => text.split(' ').next().unwrap().into(),
        _ if call.starts_with("INFO") => counters(&reply.to_string()).join(" "),
        // The cursor differs from run to run, and events may gain fields.
        _ if call.starts_with("RL.EVENTS") => {
            let fields = |event: &Reply| {
                let names = ["time_ms", "type", "key", "policy"];
                Reply::Array(names.map(|name| event.field(name).clone()).into())
            };
            Reply::Array(reply.items()[1].items().iter().map(fields).collect()).to_string()
        }
        _ => reply.to_string(),
    }
}

/// `ratelimit_policy_free:allowed=1,limited=0` gives `policy_free:allowed=1` and `policy_free:limited=0`.
fn counters(info: &str) -> Vec<String> {
    let fields = info.lines().filter_map(|line| line.strip_prefix("ratelimit_")?.split_once(':'));
    fields
        .filter(|(name, _)| *name != "version")
        .flat_map(|(name, values)| values.split(',').map(move |value| format!("{name}:{value}")))
        .collect()
}
