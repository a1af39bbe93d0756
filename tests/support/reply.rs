//! Calls written as in redis-cli, and replies that can be compared as text.

use std::fmt::{self, Display};

/// Test clocks count Unix microseconds.
pub const SECOND: u64 = 1_000_000;

/// Where every test clock starts: Friday 2027-01-15 08:00:00 UTC.
pub const START: u64 = 1_800_000_000 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Integer(i64),
    Bytes(Vec<u8>),
    Null,
    /// An array, or a map as flat pairs.
    Array(Vec<Reply>),
    Error(String),
}

impl Reply {
    #[track_caller]
    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(value) => *value,
            other => panic!("expected an integer, got {other}"),
        }
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            other => panic!("expected a string, got {other}"),
        }
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) => items,
            other => panic!("expected an array, got {other}"),
        }
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        match self {
            Self::Error(text) => text,
            other => panic!("expected an error, got {other}"),
        }
    }

    /// `limited`, `limit`, `remaining`, `wait_ms` and `reset_ms`.
    #[track_caller]
    pub fn five(&self) -> [i64; 5] {
        let items = self.items();
        std::array::from_fn(|index| items[index].integer())
    }

    /// The value after `name` in a map.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Self {
        let pair = self.items().chunks(2).find(|pair| pair[0] == Self::Bytes(name.into()));
        &pair.unwrap_or_else(|| panic!("no field {name} in {self}"))[1]
    }
}

/// Elements are joined by spaces, and inner arrays stand in brackets.
impl Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Bytes(bytes) => write!(f, "{}", String::from_utf8_lossy(bytes)),
            Self::Null => write!(f, "nil"),
            Self::Error(text) => write!(f, "{text}"),
            Self::Array(items) => {
                let show = |item: &Self| match item {
                    Self::Array(_) => format!("[{item}]"),
                    _ => item.to_string(),
                };
                write!(f, "{}", items.iter().map(show).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

/// Splits a line at spaces, except inside single or double quotes.
pub fn split(line: &str) -> Vec<&[u8]> {
    let mut words = Vec::new();
    let mut rest = line.trim_start_matches(' ');
    while let Some(first) = rest.chars().next() {
        let (word, tail) = match first {
            '"' | '\'' => rest[1..].split_once(first).expect("a closing quote"),
            _ => rest.split_once(' ').unwrap_or((rest, "")),
        };
        words.push(word.as_bytes());
        rest = tail.trim_start_matches(' ');
    }
    words
}

/// Something that runs commands: a connection to a server, or the module in memory.
pub trait Session {
    fn call(&mut self, words: &[&[u8]]) -> Reply;

    fn run(&mut self, line: &str) -> Reply {
        self.call(&split(line))
    }

    /// Runs `line` so many times, and returns the last reply.
    fn repeat(&mut self, times: usize, line: &str) -> Reply {
        (0..times).map(|_| self.run(line)).reduce(|_, last| last).expect("at least one call")
    }

    #[track_caller]
    fn check(&mut self, line: &str, expected: &str) {
        assert_eq!(self.run(line).to_string(), expected, "{line}");
    }

    /// Checks that `line` gives an error that holds `part`.
    #[track_caller]
    fn check_error(&mut self, line: &str, part: &str) {
        let reply = self.run(line);
        assert!(
            matches!(&reply, Reply::Error(text) if text.contains(part)),
            "{line} gave: {reply}"
        );
    }
}
