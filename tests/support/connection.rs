//! A connection to a real server.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use redis::Value;

use crate::reply::{Reply, Session, split};
use crate::server::wait_until;

/// Only a server that hangs takes this long.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The protocol under test: 2 unless `RESP` says 3.
pub fn protocol() -> u8 {
    std::env::var("RESP").map_or(2, |version| version.parse().expect("RESP is 2 or 3"))
}

pub struct Connection(pub redis::Connection);

impl Connection {
    pub fn open(socket: &Path) -> redis::RedisResult<Self> {
        let url = format!("redis+unix://{}?protocol={}", socket.display(), protocol());
        let connection = redis::Client::open(url)?.get_connection()?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        Ok(Self(connection))
    }

    /// Sends a call without waiting for its reply.
    pub fn send(&mut self, line: &str) {
        self.0.send_packed_command(&pack(&split(line))).expect("the server takes a command");
    }

    pub fn receive(&mut self) -> Reply {
        self.0.recv_response().expect("the server replies").into()
    }

    /// Runs the calls in pipelined batches, and returns their replies.
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Reply> {
        let calls: Vec<_> = lines.into_iter().map(|line| pack(&split(line.as_ref()))).collect();
        let mut replies = Vec::new();
        for batch in calls.chunks(500) {
            self.0.send_packed_command(&batch.concat()).expect("the server takes a batch");
            replies.extend(batch.iter().map(|_| self.receive()));
        }
        replies
    }

    pub fn info(&mut self, section: &str) -> HashMap<String, String> {
        let text = self.run(&format!("INFO {section}")).to_string();
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        fields.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Such as `Redis 7.0.15`.
    pub fn version(&mut self) -> String {
        let info = self.info("server");
        match info.get("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", info["redis_version"]),
        }
    }

    /// Waits until this replica has applied all that `primary` has written so far.
    pub fn catch_up_with(&mut self, primary: &mut Self) {
        let written = primary.figure("replication", "master_repl_offset");
        wait_until("the replica catches up", || {
            self.info("replication").get("master_link_status").is_some_and(|link| link == "up")
                && self.figure("replication", "slave_repl_offset") >= written
        });
    }

    /// A whole number from `INFO`.
    #[track_caller]
    pub fn figure(&mut self, section: &str, name: &str) -> u64 {
        let info = self.info(section);
        info.get(name)
            .and_then(|value| value.parse().ok())
            .unwrap_or_else(|| panic!("no {name} in {info:?}"))
    }
}

impl Session for Connection {
    fn call(&mut self, words: &[&[u8]]) -> Reply {
        self.0.send_packed_command(&pack(words)).expect("the server takes a command");
        self.receive()
    }
}

fn pack(words: &[&[u8]]) -> Vec<u8> {
    redis::Cmd::new().arg(words).get_packed_command()
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        let list = |items: Vec<Value>| Self::Array(items.into_iter().map(Self::from).collect());
        match value {
            Value::Nil => Self::Null,
            Value::Int(value) => Self::Integer(value),
            Value::Okay => Self::Bytes("OK".into()),
            Value::BulkString(bytes) => Self::Bytes(bytes),
            Value::SimpleString(text) | Value::VerbatimString { text, .. } => {
                Self::Bytes(text.into())
            }
            Value::Double(value) => Self::Bytes(value.to_string().into()),
            Value::Array(items) | Value::Set(items) => list(items),
            Value::Map(pairs) => list(pairs.into_iter().flat_map(<[Value; 2]>::from).collect()),
            Value::Push { kind, data } => {
                list([vec![Value::SimpleString(kind.to_string())], data].concat())
            }
            Value::ServerError(error) => {
                Self::Error(format!("{} {}", error.code(), error.details().unwrap_or_default()))
            }
            other => panic!("unexpected reply {other:?}"),
        }
    }
}
