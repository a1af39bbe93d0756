//! Exact, atomic rate limiting inside Redis.
//!
//! This crate is a server module: load `libratelimit.so` and call `RL.GCRA` and its relatives
//! from any client. It has no Rust API.
//!
//! Every limiting command takes one path, and can fail only before its one commit. To follow a
//! call, read `command::limits::take`, `command::serve` and then `engine::call`.
//! `docs/architecture.md` has every step, the folders and a glossary.

mod account;
mod algorithm;
mod command;
mod engine;
mod error;
mod hash;
#[allow(unsafe_code)]
mod host;
mod keyspace;
mod standalone;
mod stats;
mod stored;
mod units;
mod words;

/// What this repository's tests, benchmarks, fuzz targets and `rlctl` need to run commands without
/// a server. Internal: any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::account::Id;
    pub use crate::command::{Client, Held, Module, Output, Policies, Standing};
    pub use crate::error::Error;
    pub use crate::keyspace::{Change, Key, Keyspace, SortedSet, Value, Write};
    pub use crate::stored::WriteKind;
    pub use crate::units::Instant;
}
