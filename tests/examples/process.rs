//! The programs that the tests run, and where to find them.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use tempfile::TempDir;

use support::{Server, wait_until};

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn in_tools(path: &str) -> PathBuf {
    Path::new(&env::var_os("TOOLS").expect("`make test-examples` sets TOOLS")).join(path)
}

pub fn url(redis: &Server) -> String {
    format!("redis://127.0.0.1:{}", redis.port())
}

/// The server keeps its connections and accepts new ones, but answers nothing until [`wake`].
pub fn hang(redis: &Server) {
    signal(redis.pid(), "STOP");
}

pub fn wake(redis: &Server) {
    signal(redis.pid(), "CONT");
}

fn signal(pid: u32, name: &str) {
    let status = Command::new("sh").arg("-c").arg(format!("kill -s {name} {pid}")).status();
    assert!(status.expect("a shell").success(), "cannot send {name} to {pid}");
}

/// A program that listens on a loopback port, in a scratch directory of its own.
pub struct Daemon {
    process: Child,
    directory: TempDir,
    pub port: u16,
}

impl Daemon {
    pub fn start(command: &mut Command, port: u16) -> Self {
        let directory = tempfile::tempdir().expect("a scratch directory");
        let log = File::create(directory.path().join("log")).expect("a log");
        command.current_dir(&directory).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("a log")).stderr(log);
        let process = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));

        let mut daemon = Self { process, directory, port };
        wait_until("the program listens", || {
            assert!(daemon.is_running(), "{command:?} exited");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        daemon
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.file("log")).expect("a log")
    }

    fn is_running(&mut self) -> bool {
        self.process.try_wait().expect("the program's status").is_none()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.is_running() {
            // KILL would leave nginx's workers behind.
            signal(self.process.id(), "TERM");
            self.process.wait().expect("the program ends");
        }
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
