//! Runs `rlctl`, always with the URL of a server that the test started.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use support::Server;

/// A key that would clear the screen, break a line and upset a reader of UTF-8, and how it is shown.
pub const NASTY: &[u8] = b"a\x1b[2J\nb\xff*";
pub const NASTY_SHOWN: &str = r"a\x1b[2J\nb\xff*";

pub fn url(server: &Server) -> String {
    format!("unix://{}", server.socket().display())
}

pub fn address(server: &Server) -> String {
    format!("127.0.0.1:{}", server.port())
}

/// With a timeout that a busy machine does not reach.
pub fn command(url: &str, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rlctl"));
    let words = support::split(line).into_iter().map(|word| str::from_utf8(word).unwrap());
    command.env("REDIS_URL", url).args(["--timeout", "100"]).args(words);
    command
}

#[track_caller]
pub fn rlctl(server: &Server, line: &str) -> Run {
    Run::of(&mut command(&url(server), line))
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Every run also checks that the output is UTF-8, with no control character but line ends.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| {
            let text = String::from_utf8(bytes).unwrap();
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
            text
        });
        Self { status: output.status.code().unwrap(), stdout, stderr }
    }

    /// The output of a run that had nothing to complain of.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!((self.status, self.stderr.as_str()), (0, ""), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Vec<Value> {
        objects(&self.text())
    }

    /// The sorted `key` of each line.
    #[track_caller]
    pub fn keys(self) -> Vec<String> {
        let mut keys = field(&self.json(), "key");
        keys.sort();
        keys
    }

    /// Checks for this status, and for one line on standard error that holds `part`.
    #[track_caller]
    pub fn complains(self, status: i32, part: &str) -> Self {
        assert_eq!((self.status, self.stderr.lines().count()), (status, 1), "{self:?}");
        assert!(self.stderr.contains(part), "{self:?}");
        self
    }
}

pub fn objects(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn field(objects: &[Value], name: &str) -> Vec<String> {
    objects.iter().map(|object| object[name].as_str().unwrap().into()).collect()
}

/// A running `events --follow --json`.
pub struct Follower {
    process: Child,
    lines: Receiver<String>,
}

impl Follower {
    pub fn start(server: &Server) -> Self {
        let mut command = command(&url(server), "events --follow --json");
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { process, lines }
    }

    /// The next line's type and its key, or for a notice its node.
    #[track_caller]
    pub fn next(&self) -> String {
        let line = self.lines.recv_timeout(Duration::from_secs(120)).unwrap();
        let object = &objects(&line)[0];
        let subject = object["key"].as_str().or(object["node"].as_str());
        format!("{} {}", object["type"].as_str().unwrap(), subject.unwrap())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}
