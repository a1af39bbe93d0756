//! A real server in a scratch directory, with a clock that the test sets.
//!
//! `REDIS_SERVER` names the program and `RATELIMIT_MODULE` the library. The defaults are
//! `redis-server` and the library that cargo built beside this test.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

use crate::connection::Connection;
use crate::reply::{Reply, SECOND, START, Session};

pub fn server_program() -> OsString {
    env::var_os("REDIS_SERVER").unwrap_or("redis-server".into())
}

pub fn module_path() -> PathBuf {
    let built = || beside_test(&format!("libratelimit.{}", env::consts::DLL_EXTENSION));
    env::var_os("RATELIMIT_MODULE").map_or_else(built, PathBuf::from)
}

fn beside_test(name: &str) -> PathBuf {
    env::current_exe().expect("the test's own path").with_file_name(name)
}

/// Polls until `done`, for what a server does in its own time.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[derive(Clone)]
pub struct Builder {
    /// The server, after any program that wraps it.
    command: Vec<OsString>,
    module: Option<PathBuf>,
    config: String,
    environment: Vec<(String, OsString)>,
    fake_clock: bool,
    tcp: bool,
}

impl Builder {
    pub fn program(mut self, program: impl Into<OsString>) -> Self {
        self.command = vec![program.into()];
        self
    }

    /// Runs the server under another program, such as valgrind.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.command.splice(..0, wrapper.iter().map(OsString::from));
        self
    }

    pub fn module(self, library: impl Into<PathBuf>) -> Self {
        Self { module: Some(library.into()), ..self }
    }

    pub fn without_module(self) -> Self {
        Self { module: None, ..self }
    }

    /// Adds a line to the configuration file.
    pub fn config(mut self, line: &str) -> Self {
        self.config += &format!("{line}\n");
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Lets the clock run. Otherwise it stands at [`START`] until the test sets it.
    pub fn real_clock(self) -> Self {
        Self { fake_clock: false, ..self }
    }

    /// Listens on a loopback port too. That port plus 10,000 is free for a cluster bus.
    pub fn tcp(self) -> Self {
        Self { tcp: true, ..self }
    }

    /// Follows `primary`, which must listen on TCP, however far either clock jumps.
    pub fn replica_of(self, primary: &Server) -> Self {
        const NEVER: &str = "repl-timeout 2000000000";
        primary.connect().check(&format!("CONFIG SET {NEVER} repl-diskless-sync-delay 0"), "OK");
        self.config(NEVER).config(&format!("replicaof 127.0.0.1 {}", primary.port))
    }

    pub fn start(self) -> Server {
        self.try_start().unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }

    /// The server, or its log if it exited.
    pub fn try_start(self) -> Result<Server, String> {
        let directory = tempfile::tempdir().expect("a scratch directory");
        fs::write(directory.path().join("clock"), START.to_ne_bytes()).expect("a clock file");
        let port = if self.tcp { free_port() } else { 0 };
        let mut server = Server { builder: self, directory, port, process: None };
        server.write_config();
        server.launch().map(|()| server)
    }
}

pub struct Server {
    builder: Builder,
    directory: TempDir,
    port: u16,
    process: Option<Child>,
}

impl Server {
    pub fn builder() -> Builder {
        Builder {
            command: vec![server_program()],
            module: Some(module_path()),
            config: String::new(),
            environment: Vec::new(),
            fake_clock: true,
            tcp: false,
        }
    }

    /// A server with the module and a stopped clock, and a connection to it.
    pub fn start() -> (Self, Connection) {
        Self::builder().start().connected()
    }

    pub fn connected(self) -> (Self, Connection) {
        let connection = self.connect();
        (self, connection)
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.socket()).unwrap_or_else(|error| panic!("{error}\n{}", self.log()))
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn socket(&self) -> PathBuf {
        self.directory().join("socket")
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a running server").id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.directory().join("log")).unwrap_or_default()).into()
    }

    /// Sets the clock to `seconds` after [`START`].
    pub fn at(&self, seconds: f64) {
        self.set_clock(START.saturating_add_signed((seconds * SECOND as f64).round() as i64));
    }

    /// Sets the clock in Unix microseconds.
    pub fn set_clock(&self, micros: u64) {
        assert!(self.builder.fake_clock, "this server runs on the real clock");
        // In place, because the server has the file mapped.
        let file = File::options().write(true).open(self.directory().join("clock"));
        file.and_then(|file| file.write_all_at(&micros.to_ne_bytes(), 0)).expect("a clock file");
    }

    /// The clock, in Unix microseconds.
    pub fn clock(&self) -> u64 {
        let bytes = fs::read(self.directory().join("clock")).expect("a clock file");
        u64::from_ne_bytes(bytes.try_into().expect("eight bytes"))
    }

    /// Moves the clock on by so many microseconds.
    pub fn advance(&self, micros: u64) {
        self.set_clock(self.clock() + micros);
    }

    /// Sends the server a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        let kill =
            Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.pid())).status();
        assert!(kill.expect("a shell").success(), "cannot send {name}");
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).expect("the server ends");
        }
    }

    /// `SHUTDOWN NOSAVE`, for a wrapper that reports when the server exits.
    pub fn shut_down(&mut self) {
        let mut connection = self.connect();
        connection.send("SHUTDOWN NOSAVE");
        self.process.take().expect("a running server").wait().expect("the server ends");
    }

    /// Kills the server and starts it again, with the same files, port and clock.
    pub fn restart(&mut self) -> Connection {
        self.kill();
        self.launch().unwrap_or_else(|log| panic!("the server did not restart:\n{log}"));
        self.connect()
    }

    /// As [`Self::restart`], from a new configuration file.
    pub fn restart_with(&mut self, change: impl FnOnce(Builder) -> Builder) -> Connection {
        self.builder = change(self.builder.clone());
        self.write_config();
        self.restart()
    }

    /// Restarts as `other` would if it were killed now: from its append-only file, at its time.
    pub fn restart_from_the_aof_of(&mut self, other: &Self) -> Connection {
        self.kill();
        for file in other.directory().join("appendonlydir").read_dir().expect("an AOF") {
            let file = file.expect("an AOF");
            let copy = self.directory().join("appendonlydir").join(file.file_name());
            fs::copy(file.path(), copy).expect("a place for the AOF");
        }
        self.set_clock(other.clock());
        self.restart()
    }

    fn write_config(&self) {
        let Builder { module, config, .. } = &self.builder;
        let (port, socket) = (self.port, self.socket());
        let mut text = format!("bind 127.0.0.1\nport {port}\nunixsocket {socket:?}\nsave ''\n");
        if self.builder.fake_clock {
            // A replica's first sync would otherwise wait for a clock that stands still.
            text += "repl-diskless-sync-delay 0\n";
        }
        text += config;
        text.extend(module.iter().map(|module| format!("loadmodule {module:?}\n")));
        fs::write(self.directory().join("redis.conf"), text).expect("a configuration file");
    }

    fn launch(&mut self) -> Result<(), String> {
        let log = || File::options().create(true).append(true).open(self.directory().join("log"));
        let (program, arguments) = self.builder.command.split_first().expect("a program");
        let mut command = Command::new(program);
        command
            .args(arguments)
            .arg(self.directory().join("redis.conf"))
            .current_dir(self.directory());
        command.stdin(Stdio::null()).stdout(log().expect("a log")).stderr(log().expect("a log"));
        command.envs(self.builder.environment.iter().cloned());
        if self.builder.fake_clock {
            command
                .env("LD_PRELOAD", clock_library())
                .env("CLOCK_FILE", self.directory().join("clock"));
        }
        let process = command.spawn().unwrap_or_else(|error| {
            panic!("cannot run {program:?}: {error}; `make test` installs it")
        });

        let socket = self.socket();
        let process = self.process.insert(process);
        let mut exited = false;
        wait_until("the server answers", || {
            exited = process.try_wait().expect("the server's status").is_some();
            let loading =
                |reply| matches!(reply, Reply::Error(text) if text.starts_with("LOADING"));
            exited
                || Connection::open(&socket)
                    .is_ok_and(|mut connection| !loading(connection.run("DBSIZE")))
        });
        if exited { Err(self.log()) } else { Ok(()) }
    }
}

/// Every test that starts a server also checks that nothing reached the panic guard.
impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if log.contains("panicked") || log.contains("BUG REPORT") {
            eprintln!("{log}");
            assert!(thread::panicking(), "the module panicked or the server crashed");
        }
    }
}

/// A port below the ephemeral range, which no other test of this process has had.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let next = |_| {
        12_000
            + ((std::process::id() % 100 * 100 + TRIED.fetch_add(1, Ordering::Relaxed)) % 10_000)
                as u16
    };
    (0..10_000)
        .map(next)
        .find(|port| is_free(*port) && is_free(port + 10_000))
        .expect("a free port")
}

fn clock_library() -> &'static Path {
    static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
    LIBRARY.get_or_init(|| compile("fake-clock"))
}

/// Builds `tests/support/NAME.c` as a shared library.
pub fn compile(name: &str) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("{name}.c"));
    let library = beside_test(&format!("{name}.so"));
    // Built apart and renamed into place, since another test may be building or loading it too.
    let scratch = tempfile::tempdir_in(beside_test(".")).expect("a scratch directory");
    let building = scratch.path().join("library.so");
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"])
        .args([&building, &source])
        .arg("-ldl");
    assert!(cc.status().expect("a C compiler").success(), "cannot compile {source:?}");
    fs::rename(building, &library).expect("a place for the library");
    library
}
